"""Logistic regression on Criteo rows: fleetfeed launch -n 3 train.py FILES"""

import sys

import numpy as np

import fleetfeed as ff

CATEGORIES = [f"C{i}" for i in range(1, 27)]
LEARNING_RATE = 0.02


def set_features(dataset: ff.InMemoryDataset) -> int:
    """Gives each frequent id a weight of its own after the dense ones, and returns how many."""
    features, weights = {"dense": ff.col("dense").clip(0, None).log1p()}, 13
    for name, vocabulary in dataset.build_vocabulary(CATEGORIES, min_count=5).items():
        features[name] = ff.col(name).lookup(vocabulary).pad(1) + weights
        weights += len(vocabulary)
    dataset.set_features(ff.Features(**features))
    return weights


def main(files: str) -> None:
    dataset = ff.read(files, ff.criteo_slots(), data_format="criteo", batch_size=32)
    fleet = ff.init()
    print(f"loaded {dataset.get_memory_data_size()} rows")
    total = dataset.get_memory_data_size(fleet)

    weights = np.zeros(set_features(dataset))
    loader = ff.Loader(dataset, seed=7)
    for epoch in range(2):
        rows, clicks, loss = 0, 0, 0.0
        # Every rank takes the same number of steps, so a step may hold collective calls.
        for batch in loader:
            labels, ids = batch["label"][:, 0], np.hstack([batch[name] for name in CATEGORIES])
            logits = batch["dense"] @ weights[:13] + weights[ids].sum(1)
            errors = 1 / (1 + np.exp(-logits)) - labels
            gradient = np.bincount(ids.ravel(), errors.repeat(len(CATEGORIES)), len(weights))
            gradient[:13] = errors @ batch["dense"]
            weights -= (
                LEARNING_RATE * fleet.util.all_reduce(gradient) / fleet.util.all_reduce(batch.size)
            )
            rows, clicks = rows + batch.size, clicks + int(labels.sum())
            loss += (np.logaddexp(0, logits) - labels * logits).sum()
        print(f"epoch {epoch}: {rows} rows, {clicks} clicks")
        clicks, loss = fleet.util.all_reduce(clicks), fleet.util.all_reduce(loss) / total
        if fleet.is_first_worker():
            print(f"epoch {epoch}, all trainers: {total} rows, {clicks} clicks, loss {loss:.3f}")
    fleet.close()


if __name__ == "__main__":
    main(sys.argv[1])
