"""One of each public object that users may have pickled.

Run with a release installed, this writes that release's fixture to the path given.
"""

import base64
import json
import pickle  # noqa: TID251
import sys
import tempfile
from pathlib import Path

import numpy as np

import fleetfeed as ff

SLOTS = [ff.Slot("id", "int64", [-1, 1], buckets=99), ff.Slot("weights", "float32")]
TABLE = {"id": np.arange(5), "weights": [[0.5], [], [1, 2], [3], []]}
DESCRIPTOR = 'batch_size: 7 multi_slot_desc { slots { name: "a" type: "uint64" is_used: true } }'


def public_objects(folder):
    dataset = dataset_of(ff.InMemoryDataset())
    dataset.load_into_memory()
    loaded_batch = next(iter(dataset))
    report = dataset.global_shuffle(seed=1)
    (folder / "descriptor").write_text(DESCRIPTOR)
    feed_var = ff.FeedVar("x", [-1, 1], "int64", lod_level=1)
    bad_line = ff.DataError("bad", path="part-0", line=3, slot="id")
    return {
        "slots": SLOTS,
        "loaded batch": loaded_batch,
        "shuffled batch": next(iter(dataset)),
        "ragged": loaded_batch["weights"],
        "report": report,
        "skipped lines": ff.SkippedLines(1, (bad_line,)),
        "errors": [ff.ConfigError("a"), ff.FleetError("b", ranks=[2]), ff.ShuffleInDoubt("c")],
        "feed var": feed_var,
        "feeder": ff.DataFeeder([feed_var]),
        "descriptor": ff.DataFeedDesc(folder / "descriptor"),
        "generator": ff.MultiSlotStringDataGenerator(),
        "queue": dataset_of(ff.QueueDataset()),
        "legacy queue": dataset_of(ff.DatasetFactory().create_dataset()),
    }


def dataset_of(dataset):
    dataset.init(batch_size=3, use_var=SLOTS)
    dataset.set_data(TABLE)
    return dataset


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        objects = public_objects(Path(folder))
    encoded = {
        name: base64.b64encode(pickle.dumps(each, 4)).decode() for name, each in objects.items()
    }
    Path(sys.argv[1]).write_text(json.dumps(encoded, indent=1) + "\n")
