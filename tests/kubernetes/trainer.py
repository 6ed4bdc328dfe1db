"""A pod's trainer, which saves checkpoints and notes each step's rows: trainer.py [STEP ...]

The first fleet stops before the first STEP until it breaks up, the second before the second, and so
on. Each notes its steps in fleets/NUMBER/RANK.
"""

import json
import logging
import sys
import time
from pathlib import Path

import fleetfeed as ff

EPOCHS, BATCH_SIZE, SAVE_EVERY = 2, 25, 4
CHECKPOINT, FLEETS = Path("checkpoint"), Path("fleets")


def new_folder(fleet):
    if fleet.is_first_worker():
        (FLEETS / str(len(list(FLEETS.glob("*"))))).mkdir(parents=True)
    fleet.barrier_worker()
    return max(FLEETS.iterdir())


def stand_still(fleet, folder):
    (folder / f"stopped-{fleet.worker_index()}").touch()
    while True:
        time.sleep(0.2)
        # As if in a long step, a rank can be kept from learning that the fleet has broken up.
        if Path(f"busy-{fleet.worker_index()}").exists():
            Path(f"is-busy-{fleet.worker_index()}").touch()
        else:
            fleet.barrier_worker()


def main(stops):
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    with ff.init() as fleet:
        folder, step = new_folder(fleet), 0
        slots = [ff.Slot("id", "int64", shape=[])]
        dataset = ff.read("ids.txt", slots, data_format="multislot", batch_size=BATCH_SIZE)
        loader = ff.Loader(dataset, seed=7)
        if CHECKPOINT.exists():
            step, state = json.loads(CHECKPOINT.read_text())
            loader.load_state_dict(state)
        for epoch in range(loader.epoch, EPOCHS):
            for batch in loader:
                if (int(folder.name), step) in enumerate(stops):
                    stand_still(fleet, folder)
                with (folder / str(fleet.worker_index())).open("a") as notes:
                    print(json.dumps([step, epoch, batch["id"].tolist()]), file=notes)
                step += 1
                fleet.barrier_worker()  # As a gradient's all-reduce would.
                if fleet.is_first_worker() and step % SAVE_EVERY == 0:
                    Path("draft").write_text(json.dumps([step, loader.state_dict()]))
                    Path("draft").rename(CHECKPOINT)
        fleet.barrier_worker()  # No pod succeeds before rank 0 has saved.


if __name__ == "__main__":
    main([int(step) for step in sys.argv[1:]])
