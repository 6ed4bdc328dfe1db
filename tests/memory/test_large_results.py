"""What is handed to the caller takes little more than its size, or is refused before it is made."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from peaks import MIB, confine, rise_during

import fleetfeed as ff

ITEM, USER = ff.Slot("item", "int64", shape=[]), ff.Slot("user", "int64", shape=[])


def dataset_of(rows, kind=ff.InMemoryDataset, **settings):
    dataset = kind()
    dataset.init(use_var=[ITEM, USER], **settings)
    dataset.set_data({"item": np.arange(rows), "user": np.broadcast_to(0, rows)})
    if kind is ff.InMemoryDataset:
        dataset.load_into_memory(is_shuffle="group_by" in settings)
    return dataset


def with_history(most, **settings):
    dataset = dataset_of(20_000, group_by="user", order_by="item", **settings)
    dataset.set_features(ff.Features(seen=ff.col("item").history(most)))
    return dataset


def padded(kind):
    dataset = dataset_of(0, kind)
    dataset.update_settings(use_var=[ff.Slot("item", "int64")])
    dataset.set_data({"item": np.arange(100_000)})
    if kind is ff.InMemoryDataset:
        dataset.load_into_memory()
    dataset.set_features(ff.Features(wide=ff.col("item").pad(1000)))
    return dataset


def outcomes_of_histories():
    found = []
    dataset_of(1).to_arrow()  # For its imports.
    confine(180 * MIB)
    for ahead, read in (0, list), (2, list), (0, ff.InMemoryDataset.to_arrow):
        fits, too_large = (with_history(n, prefetch_batches=ahead) for n in (600, 3000))
        found.append([rise_during(lambda: len(read(fits)))[0], *refusal(lambda: read(too_large))])  # noqa: B023
    return found


def refusal(work):
    """By how much the memory rose, and the bytes that the error asks for."""

    def message():
        with pytest.raises(ff.DataError) as raised:
            work()
        return str(raised.value)

    rise, text = rise_during(message)
    needed = re.search(r"would need (\d+) more bytes of memory, and the cgroup", text)
    return rise, int(needed[1])


def test_a_history_is_held_once_or_not_at_all(cluster):
    for rise, refused_rise, needed in cluster.start(outcomes_of_histories, 0, 1).result():
        assert 20_000 * 550 * 8 < rise < 20_000 * 600 * 8 + 45 * MIB
        assert refused_rise < 50 * MIB
        assert needed == pytest.approx(20_000 * 2775 * 8, rel=0.2)  # From the first rows.


def other_refusals():
    chunk = pa.record_batch({"item": np.arange(MIB)})
    copies = (chunk.take(np.arange(MIB)) for _ in range(100))
    frame = pd.DataFrame({"item": np.full(100_000, "a" * 4000, object)}, dtype=object)
    confine(100 * MIB)
    works = [
        padded(ff.InMemoryDataset).to_arrow,
        lambda: ff.InMemoryDataset().set_data(frame),
        lambda: list(dataset_of(1, batch_size=10**8, last_batch="pad")),
        padded(ff.QueueDataset).to_arrow,
        lambda: ff.QueueDataset().set_data(pa.RecordBatchReader.from_batches(chunk.schema, copies)),
    ]
    return list(map(refusal, works))


@pytest.mark.slow
def test_tables_and_batches_that_cannot_fit_are_refused(cluster):
    rises, needs = zip(*cluster.start(other_refusals, 0, 1).result(), strict=True)
    assert max(rises[:3]) < 20 * MIB  # Their sizes are known beforehand.
    assert needs[:3] == pytest.approx([8e8, 4e8, 8e8], rel=0.05)
    assert max(rises) < 100 * MIB


def stream_in_one_batch():
    stream = ff.QueueDataset()
    stream.init(batch_size=10**9, use_var=[ff.Slot("wide", "float32", shape=[100])])
    stream.set_data({"wide": np.broadcast_to(np.float32(1), (10**6, 100))})
    confine(100 * MIB)
    return refusal(lambda: list(stream))


@pytest.mark.slow
def test_a_stream_does_not_gather_a_batch_that_cannot_fit(cluster):
    rise, _ = cluster.start(stream_in_one_batch, 0, 1).result()
    assert rise < 100 * MIB
