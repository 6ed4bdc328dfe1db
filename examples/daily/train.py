"""Online learning, a day at a time: fleetfeed launch -n 2 train.py DAY DAY [DAY ...]

Each day is a folder such as make_days.py writes. Its clicks are labelled with the purchases of that
day and the next, and scored before they are trained on, while the next day's load. Its frequent
values join the vocabularies, in which the old ones keep their places.
"""

import sys
from itertools import pairwise

import numpy as np

import fleetfeed as ff

CATEGORIES = ["ad", "device"]
MOST_IDS, LEARNING_RATE = 256, 1.0  # For each slot.
REQUEST = ff.Slot("request", "string", shape=[])
CLICKS = [
    REQUEST,
    ff.Slot("ad", "string", shape=[]),
    ff.Slot("device", "string", shape=[], default="unknown"),  # The first days' files lack it.
]
PURCHASES = [REQUEST, ff.Slot("revenue", "float32", shape=[], default=0)]


class LogisticRegression:
    def __init__(self) -> None:
        self.weights = np.zeros((MOST_IDS, len(CATEGORIES)))

    def log_loss(self, batch: ff.Batch) -> float:
        logits = self._logits(batch)
        return float((np.logaddexp(0, logits) - batch["bought"] * logits).sum())

    def learn(self, batch: ff.Batch, fleet: ff.Fleet) -> None:
        errors = 1 / (1 + np.exp(-self._logits(batch))) - batch["bought"]
        own = np.stack([np.bincount(batch[name], errors, MOST_IDS) for name in CATEGORIES], 1)
        self.weights -= (
            LEARNING_RATE * fleet.util.all_reduce(own) / fleet.util.all_reduce(batch.size)
        )

    def _logits(self, batch: ff.Batch) -> np.ndarray:
        indices = np.stack([batch[name] for name in CATEGORIES], 1)
        return np.take_along_axis(self.weights, indices, 0).sum(1)


def main(days: list[str]) -> None:
    with ff.init() as fleet:
        clicks = ff.read(f"{days[0]}/clicks.csv", CLICKS, batch_size=32)
        model, known = LogisticRegression(), {}
        for number, (day, next_day) in enumerate(pairwise(days)):
            purchases = ff.read([f"{day}/purchases.csv", f"{next_day}/purchases.csv"], PURCHASES)
            today = clicks.join(purchases, on="request", keep="first")
            clicks.set_filelist(f"{next_day}/clicks.csv")
            clicks.preload_into_memory()

            known = today.build_vocabulary(CATEGORIES, min_count=5, max_size=MOST_IDS, extend=known)
            indices = {name: ff.col(name).lookup(known[name]) for name in CATEGORIES}
            today.set_features(ff.Features(bought=ff.col("revenue") > 0, **indices))
            rows = today.get_memory_data_size(fleet)
            bought = fleet.util.all_reduce(sum(int(batch["bought"].sum()) for batch in today))
            loss = fleet.util.all_reduce(sum(map(model.log_loss, today), 0.0)) / rows
            if fleet.is_first_worker():
                print(
                    f"day {number}: {rows} clicks, {bought} bought, loss before training {loss:.4f}"
                )

            today.global_shuffle(seed=7, epoch=number)
            for batch in today:
                model.learn(batch, fleet)
            clicks.wait_preload_done()


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit("usage: train.py DAY DAY [DAY ...]\nA day's labels need the next day's purchases.")
    main(sys.argv[1:])
