"""Trains a logistic model on the tutorial's log, and saves it: python train.py logs/train model"""

import sys
from pathlib import Path

import numpy as np

import fleetfeed as ff

logs, model = sys.argv[1], Path(sys.argv[2])
slots = [
    ff.Slot("clicked", "float32", shape=[]),
    ff.Slot("time", "time", shape=[]),
    ff.Slot("ad", "int64", shape=[], hashed=True),
    ff.Slot("interests", "int64", hashed=True),
]
log = ff.read(logs, slots, fleet=ff.ALONE, list_separator="|", batch_size=256)
known = log.build_vocabulary(["ad", "interests"], min_count=2)
features = ff.Features(
    ad=ff.col("ad").lookup(known["ad"]),
    interests=ff.col("interests").lookup(known["interests"]).pad(4),
    hour=ff.col("time").hour(),
)
log.set_features(features)

# Each index of each feature has a weight.
weights = {name: np.zeros(len(known[name])) for name in known} | {"hour": np.zeros(24)}
for batch in ff.Loader(log, seed=7):
    indices = {name: batch[name].reshape(batch.size, -1) for name in weights}
    logits = sum(weights[name][indices[name]].sum(axis=1) for name in weights)
    errors = 1 / (1 + np.exp(-logits)) - batch["clicked"]
    for name, table in weights.items():
        uses = np.bincount(indices[name].ravel())[indices[name]]
        np.subtract.at(table, indices[name], 0.2 * errors[:, None] / uses)

model.mkdir(exist_ok=True)
features.save(model / "features")
np.savez(model / "weights.npz", **weights)
