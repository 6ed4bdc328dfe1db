"""A trainer for torchrun, which notes each step's rows: restarted_trainer.py STEPS_BEFORE_DEATH"""

import json
import os
import signal
import sys
from pathlib import Path

from click_log import log_dataset, rows_in

import fleetfeed as ff
from fleetfeed.dataset.formats import registry

SAVE_EVERY = 3


def forbid_parsing():
    def read(*arguments):
        raise AssertionError("a restarted trainer parsed what the cache holds")

    for reader in registry.READERS.values():
        reader.read = read


def main(steps_before_death):
    attempt, checkpoint = int(os.environ["TORCHELASTIC_RESTART_COUNT"]), Path("checkpoint")
    if attempt:
        forbid_parsing()
    with ff.init() as fleet:
        rank, step = fleet.worker_index(), 0
        loader = ff.Loader(
            log_dataset("log", fleet, batch_size=16, cache_dir="cache"), fleet, seed=7
        )
        if checkpoint.exists():
            step, state = json.loads(checkpoint.read_text())
            loader.load_state_dict(state)
        for _ in range(loader.epoch, 3):
            for batch in loader:
                Path(f"rows-{attempt}-{rank}-{step:02}").write_text(json.dumps(rows_in([batch])))
                step += 1
                fleet.barrier_worker()  # As a gradient's all-reduce would.
                if rank == 0 and step % SAVE_EVERY == 0:
                    Path("draft").write_text(json.dumps([step, loader.state_dict()]))
                    Path("draft").rename(checkpoint)
                if (attempt, rank, step) == (0, 1, steps_before_death):
                    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]))
