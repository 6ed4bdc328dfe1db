"""Online learning, a day at a time: fleetfeed launch -n 2 train.py DAY [DAY ...]

Each day is a file, glob or directory of Criteo rows. It is scored before it is trained on, while
the next day loads. Its frequent ids join the vocabularies, in which the old ones keep their places.
"""

import sys

import numpy as np

import fleetfeed as ff

CATEGORIES = [f"C{i}" for i in range(1, 27)]
MOST_IDS, LEARNING_RATE = 256, 0.1  # For each slot.
SLOTS, SETTINGS = ff.criteo_slots(), {"data_format": "criteo", "batch_size": 16}


class LogisticRegression:
    def __init__(self) -> None:
        self.weights = np.zeros((MOST_IDS, len(CATEGORIES)))

    def log_loss(self, batch: ff.Batch) -> float:
        logits = self._logits(batch)
        return float((np.logaddexp(0, logits) - batch["label"][:, 0] * logits).sum())

    def learn(self, batch: ff.Batch, fleet: ff.Fleet) -> None:
        errors = 1 / (1 + np.exp(-self._logits(batch))) - batch["label"][:, 0]
        own = np.stack([np.bincount(batch[name][:, 0], errors, MOST_IDS) for name in CATEGORIES], 1)
        self.weights -= (
            LEARNING_RATE * fleet.util.all_reduce(own) / fleet.util.all_reduce(batch.size)
        )

    def _logits(self, batch: ff.Batch) -> np.ndarray:
        indices = np.hstack([batch[name] for name in CATEGORIES])
        return np.take_along_axis(self.weights, indices, 0).sum(1)


def preloading(day: str, fleet: ff.Fleet) -> ff.InMemoryDataset:
    """The steps of `ff.read`, with the last one in the background."""
    dataset = ff.InMemoryDataset()
    dataset.init(use_var=SLOTS, **SETTINGS)
    dataset.set_filelist(day, share_among=fleet)
    dataset.preload_into_memory()
    return dataset


def main(days: list[str]) -> None:
    with ff.init() as fleet:
        today = ff.read(days[0], SLOTS, **SETTINGS)
        model, known = LogisticRegression(), {}
        for number, next_day in enumerate([*days[1:], None]):
            today.global_shuffle(seed=7, epoch=number)
            tomorrow = preloading(next_day, fleet) if next_day else None
            known = today.build_vocabulary(CATEGORIES, min_count=5, max_size=MOST_IDS, extend=known)
            today.set_features(ff.Features(**{n: ff.col(n).lookup(known[n]).pad(1) for n in known}))
            rows = today.get_memory_data_size(fleet)
            loss = fleet.util.all_reduce(sum(map(model.log_loss, today), 0.0)) / rows
            if fleet.is_first_worker():
                print(f"day {number}: {rows} rows, loss before training on them {loss:.4f}")
            for batch in today:
                model.learn(batch, fleet)
            today.release_memory()
            if tomorrow is not None:
                tomorrow.wait_preload_done()
                today = tomorrow


if __name__ == "__main__":
    main(sys.argv[1:])
