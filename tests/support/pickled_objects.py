"""One of each public object whose stored pickles stay readable.

Run with a release installed, this writes that release's fixture to the path given.
"""

import base64
import json
import pickle  # noqa: TID251
import sys
from pathlib import Path

import numpy as np

import fleetfeed as ff

SLOTS = [ff.Slot("id", "int64", [-1, 1], buckets=99), ff.Slot("weights", "float32")]
TABLE = {"id": np.arange(5), "weights": [[0.5], [], [1, 2], [3], []]}


def public_objects():
    dataset = ff.InMemoryDataset()
    dataset.init(batch_size=3, use_var=SLOTS)
    dataset.set_data(TABLE)
    dataset.load_into_memory()
    vocabulary = ff.Vocabulary([4, 2])
    features = ff.Features(index=ff.col("id").lookup(vocabulary), more=ff.col("weights") + 1)
    dataset.set_features(features)
    ragged = next(iter(dataset))["weights"]
    return {"slots": SLOTS, "ragged": ragged, "vocabulary": vocabulary, "features": features}


if __name__ == "__main__":
    encoded = {
        name: base64.b64encode(pickle.dumps(each, 4)).decode()
        for name, each in public_objects().items()
    }
    Path(sys.argv[1]).write_text(json.dumps(encoded, indent=1) + "\n")
