"""Online learning, a day at a time: fleetfeed launch -n 2 train.py DAY [DAY ...]

Each day is a file, glob or directory of Criteo rows. It is scored before it is trained on, while
the next day loads.
"""

import sys

import numpy as np

import fleetfeed as ff

BUCKETS, LEARNING_RATE = 4096, 0.1
SLOTS = ff.criteo_slots(buckets=BUCKETS)


class LogisticRegression:
    def __init__(self) -> None:
        self.weights = np.zeros(BUCKETS)

    def log_loss(self, batch: ff.Batch) -> float:
        logits = self._logits(*self._features(batch), batch.size)
        return float((np.logaddexp(0, logits) - batch["label"][:, 0] * logits).sum())

    def learn(self, batch: ff.Batch, fleet: ff.Fleet) -> None:
        rows, ids = self._features(batch)
        errors = 1 / (1 + np.exp(-self._logits(rows, ids, batch.size))) - batch["label"][:, 0]
        gradient = fleet.util.all_reduce(np.bincount(ids, errors[rows], BUCKETS))
        self.weights -= LEARNING_RATE * gradient / fleet.util.all_reduce(batch.size)

    def _logits(self, rows: np.ndarray, ids: np.ndarray, size: int) -> np.ndarray:
        return np.bincount(rows, self.weights[ids], size)

    def _features(self, batch: ff.Batch) -> tuple[np.ndarray, np.ndarray]:
        slots = [slot for slot in batch.values() if isinstance(slot, ff.Ragged)]
        rows = [np.repeat(np.arange(batch.size), slot.lengths) for slot in slots]
        return np.concatenate(rows), np.concatenate([slot.values for slot in slots])


def preloading(day: str, fleet: ff.Fleet) -> ff.InMemoryDataset:
    dataset = ff.InMemoryDataset()
    dataset.init(batch_size=16, use_var=SLOTS, data_format="criteo")
    dataset.set_filelist(day, share_among=fleet)
    dataset.preload_into_memory()
    return dataset


def main(days: list[str]) -> None:
    with ff.init() as fleet:
        model, upcoming = LogisticRegression(), preloading(days[0], fleet)
        for number in range(len(days)):
            today = upcoming
            today.wait_preload_done()
            today.global_shuffle(fleet, seed=7, epoch=number)
            if number + 1 < len(days):
                upcoming = preloading(days[number + 1], fleet)
            rows = today.get_memory_data_size(fleet)
            loss = fleet.util.all_reduce(sum(map(model.log_loss, today), 0.0)) / rows
            if fleet.is_first_worker():
                print(f"day {number}: {rows} rows, loss before training on them {loss:.4f}")
            for batch in today:
                model.learn(batch, fleet)
            today.release_memory()


if __name__ == "__main__":
    main(sys.argv[1:])
