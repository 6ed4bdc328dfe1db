"""Logistic regression on Criteo rows: fleetfeed launch -n 3 train.py FOLDER"""

import shlex
import sys
from pathlib import Path

import numpy as np

import fleetfeed as ff

CATEGORIES = [f"C{i}" for i in range(1, 27)]
SLOTS = [
    ff.Slot("label", "int64", shape=[1]),
    ff.Slot("dense", "float32", shape=[13]),
    *(ff.Slot(name, "int64") for name in CATEGORIES),
]
BUCKETS = 1024
LEARNING_RATE = 0.02


def features(batch: ff.Batch) -> np.ndarray:
    counts = np.zeros((batch.size, BUCKETS))
    for name in CATEGORIES:
        rows = np.repeat(np.arange(batch.size), batch[name].lengths)
        np.add.at(counts, (rows, batch[name].values % BUCKETS), 1)
    return np.hstack([batch["dense"], counts])


def main(folder: Path) -> None:
    fleet = ff.init()
    dataset = ff.InMemoryDataset()
    generator = shlex.join([sys.executable, str(Path(__file__).with_name("generator.py"))])
    dataset.init(batch_size=32, use_var=SLOTS, pipe_command=generator, parse_ins_id=True)
    dataset.set_filelist(fleet.util.get_file_shard(sorted(folder.glob("*.csv"))))
    dataset.load_into_memory()
    print(f"loaded {dataset.get_memory_data_size()} rows")
    total = dataset.get_memory_data_size(fleet)

    weights = np.zeros(13 + BUCKETS)
    for epoch in range(2):
        report = dataset.global_shuffle(fleet, seed=7, epoch=epoch)
        clicks, loss = 0, 0.0
        # Every rank takes the same number of steps, so a step may hold collective calls.
        for batch in dataset:
            inputs, labels = features(batch), batch["label"][:, 0]
            logits = inputs @ weights
            gradient = fleet.util.all_reduce((1 / (1 + np.exp(-logits)) - labels) @ inputs)
            weights -= LEARNING_RATE * gradient / fleet.util.all_reduce(batch.size)
            clicks += int(labels.sum())
            loss += (np.logaddexp(0, logits) - labels * logits).sum()
        print(f"epoch {epoch}: {report.instances} rows, {clicks} clicks")
        clicks, loss = fleet.util.all_reduce(clicks), fleet.util.all_reduce(loss) / total
        if fleet.is_first_worker():
            print(f"epoch {epoch}, all trainers: {total} rows, {clicks} clicks, loss {loss:.3f}")
    fleet.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
