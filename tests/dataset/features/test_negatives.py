"""Negatives against their specification in docs/order.md, and against pandas' counts."""

import struct
from bisect import bisect_right
from itertools import accumulate, islice

import numpy as np
import pandas as pd
import pytest
import xxhash
from click_log import draw_rows, every_setup, log_dataset, rows_in, run_in, write_log
from cluster import outcome_of

import fleetfeed as ff
from fleetfeed import col

ROWS = draw_rows(400)
COUNTS = pd.DataFrame(ROWS)["tags"].explode().value_counts()
TAGS = ff.Vocabulary(COUNTS.index.tolist(), COUNTS.tolist())
FEATURES = ff.Features(other=ff.negatives(TAGS, 3, exclude=col("tags").lookup(TAGS)))


def specified(row, seed, epoch):
    counts, hash_of, mask = TAGS.counts, xxhash.xxh64_intdigest, 2**64 - 1
    weights = np.float32((counts / counts.max()) ** 0.75).astype(float)
    points = np.ceil(weights * 2.0 ** (62 - len(counts).bit_length())).astype(int).tolist()
    bounds = list(
        accumulate(p * (t not in row["tags"]) for p, t in zip(points, COUNTS.index, strict=True))
    )
    key = hash_of(struct.pack("<3Q", seed, epoch, row["n"]))
    state = hash_of(struct.pack("<Q", key), hash_of(TAGS.ids.tobytes(), hash_of(b"3 0.75")))
    drawn = []
    for _ in range(3):
        x = state = (state + 0x9E3779B97F4A7C15) & mask
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & mask
        x = (x ^ x >> 27) * 0x94D049BB133111EB & mask
        drawn.append(1 + bisect_right(bounds, (x ^ x >> 31) * bounds[-1] >> 64))
    return drawn


def drawn_in(batches):
    return [(row["n"], row["other"]) for row in rows_in(batches)]


def draw_in_every_way(folder, options):
    def new_dataset(kind=ff.InMemoryDataset):
        dataset = log_dataset(folder, ff.init(), kind, **options, batch_size=16, last_batch="pad")
        dataset.set_features(FEATURES)
        return dataset

    def resumed(dataset, **settings):
        first, second = (ff.Loader(dataset, seed=7, **settings) for _ in range(2))
        first.set_epoch(1)
        batches = iter(first)
        drawn = drawn_in(islice(batches, 2))
        second.load_state_dict(first.state_dict())
        batches.close()
        return drawn + drawn_in(second)

    dataset = new_dataset()
    ways = {"unnumbered": str(outcome_of(lambda: next(iter(dataset))))}
    ways["in order"] = resumed(dataset, shuffle=False)
    ways["loader"] = resumed(dataset)
    dataset.global_shuffle(seed=7, epoch=1)
    ways["shuffle"] = drawn_in(dataset)
    ways["table"] = [(row["n"], row["other"]) for row in dataset.to_arrow().to_pylist()]
    dataset.update_settings(group_by="time")
    ways["groups"] = resumed(dataset)
    ways["stream"] = resumed(new_dataset(ff.QueueDataset))
    return ways


@every_setup
def test_they_depend_only_on_the_seed_the_epoch_and_the_row(cluster, tmp_path, setup):
    folder = write_log(tmp_path / "log", ROWS)
    ranks = run_in(cluster, setup, draw_in_every_way, folder)
    expected = [(row["n"], specified(row, 7, 1)) for row in ROWS]

    def found(way):
        return sorted((n, list(other)) for ways in ranks for n, other in ways[way])

    for way in "in order", "loader", "shuffle", "table", "groups":
        assert found(way) == expected, way
    assert ("through a loader" in ranks[0]["unnumbered"]) == (setup[0] > 1)
    stream = log_dataset(folder, kind=ff.QueueDataset)
    stream.set_features(FEATURES)
    epochs = [sorted(drawn_in(loader)) for loader in [ff.Loader(stream, seed=7)] * 2]
    assert epochs[0] != epochs[1] == found("stream")


def draws_of(expression, rows=2000):
    dataset = ff.InMemoryDataset()
    dataset.init(batch_size=rows, use_var=[ff.Slot("item", "int64", [])])
    dataset.set_data({"item": np.arange(rows) % 4})
    dataset.load_into_memory()
    dataset.set_features(ff.Features(other=expression))
    return next(iter(dataset))["other"]


@pytest.mark.parametrize("power", [0, 0.75, 1])
def test_their_frequencies_are_the_log_probabilities(power):
    chances = np.append(0, COUNTS**power / (COUNTS**power).sum())
    assert np.allclose(np.exp(TAGS.log_probabilities(power)), chances)
    drawn = draws_of(ff.negatives(TAGS, 50, power))
    assert (drawn.dtype, drawn.shape, drawn.min()) == (np.int64, (2000, 50), 1)
    expected = chances[1:] * drawn.size
    chi_square = ((np.bincount(drawn.ravel())[1:] - expected) ** 2 / expected).sum()
    assert 25 < chi_square < 110  # It has about 60 degrees of freedom.


def test_exclusion_holds_even_of_an_item_that_is_nearly_all():
    items = ff.Vocabulary([1, 2, 3, 9], counts=[10**15, 1, 1, 0])
    own = col("item").lookup(items)
    drawn = draws_of(
        ff.negatives(items, 20, power=1, exclude=[own, (col("item") * 0 + 2).lookup(items)])
    )
    assert [np.unique(drawn[item::4]).tolist() for item in range(4)] == [[1], [3], [1], [1]]


def test_two_vocabularies_draw_apart():
    first, second = (draws_of(ff.negatives(ff.Vocabulary(ids), 5, 0)) for ids in ([1, 2], [3, 4]))
    assert 0.45 < (first == second).mean() < 0.55


def test_what_cannot_be_drawn_is_refused():
    one = ff.Vocabulary([1], counts=[5])
    for arguments, error, message in [
        ((ff.Vocabulary([1, 2]), 1), ff.ConfigError, "their counts"),
        ((ff.Vocabulary([]), 1, 0), ff.ConfigError, "their counts"),
        ((one, 1, 1, col("item")), ff.ConfigError, "indices of the same vocabulary"),
        ((one, 1, 1, col("item").lookup(TAGS)), ff.ConfigError, "of the same vocabulary"),
        ((one, 1, 1, col("item").lookup(one)), ff.DataError, "excludes all"),
        ((TAGS, 1, 1, col("item") % 9), ff.ConfigError, "of the same vocabulary"),
        ((one, 1, 1, col("item").lookup(ff.Vocabulary([2], [5]))), ff.ConfigError, "of the same"),
        ((one, 1, float("nan")), ff.ConfigError, "power must be"),
    ]:
        with pytest.raises(error, match=message):
            draws_of(ff.negatives(*arguments))
