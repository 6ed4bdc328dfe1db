"""Expressions give the same values, however their rows are cut into parts."""

import numpy as np
import pytest

import fleetfeed as ff

SLOTS = [
    ff.Slot("user", "int64", shape=[]),
    ff.Slot("ids", "int64"),
    ff.Slot("reals", "float32"),
    ff.Slot("words", "string"),
    ff.Slot("pair", "float32", shape=[2]),
]


def table_of(users):
    random, rows = np.random.default_rng(1), len(users)
    lengths = random.integers(0, 4, rows) * (np.arange(rows) // 5000 != 1)  # A long gap too.
    ids = [random.integers(1, 99, length).tolist() for length in lengths]
    return {
        "user": users,
        "ids": ids,
        "reals": [[each / 2 for each in row] for row in ids],
        "words": [[f"w{each}" for each in row] for row in ids],
        "pair": random.integers(0, 9, (rows, 2)).astype(np.float32),
    }


def dataset_of(table, **settings):
    dataset = ff.InMemoryDataset()
    dataset.init(use_var=SLOTS, **settings)
    dataset.set_data(table)
    dataset.load_into_memory()
    return dataset


def histories(rows, users, most):
    seen = {}
    for row, user in zip(rows, users, strict=True):
        yield (before := seen.get(user, np.zeros(0)))
        seen[user] = np.append(before, row)[-most:]


@pytest.mark.parametrize("rows", [4097, 9000])
def test_a_large_batch_has_each_rows_own_values(rows):
    table = table_of(np.arange(rows))
    dataset = dataset_of(table, batch_size=rows + 3, last_batch="pad")
    ids, known = ff.col("ids"), ff.col("words").isin(["w7", "w8"])
    shrunk = ff.cross(ids.pad(700), ids.first(1), buckets=5).length()
    dataset.set_features(
        ff.Features(sum=ids + ids / 2, known=known, pair=-ff.col("pair"), shrunk=shrunk)
    )
    (batch,), blank = dataset, [[]] * 3
    assert batch["words"].tolist() == table["words"] + blank
    assert batch["sum"].tolist() == [[1.5 * id for id in row] for row in table["ids"]] + blank
    assert batch["known"].tolist() == [[id in (7, 8) for id in row] for row in table["ids"]] + blank
    assert batch["pair"].tolist() == (-table["pair"]).tolist() + [[0, 0]] * 3
    assert batch["shrunk"].tolist() == [700 * bool(row) for row in table["ids"]] + [0] * 3


@pytest.mark.parametrize("most", [3, 600])
def test_a_history_goes_on_from_part_to_part(most):
    """The longer one is too large to keep, and so is computed twice."""
    sizes = [4096, 1, 2, 8000, 30]
    table = table_of(users := np.repeat(range(len(sizes)), sizes))
    seen, offsets = ff.col("ids").history(most), np.cumsum([0, *sizes])
    features = ff.Features(seen=seen, nested=ff.col("reals").history(2).history(5))
    found = features({name: table[name] for name in ("ids", "reals")}, offsets)
    inner = histories(table["reals"], users, 2)
    for name, rows, length in ("seen", table["ids"], most), ("nested", inner, 5):
        expected = list(histories(rows, users, length))
        assert found[name].lengths.tolist() == list(map(len, expected))
        assert np.array_equal(found[name].values, np.concatenate(expected))


@pytest.mark.parametrize("ahead", [0, 2])
def test_large_batches_come_in_their_turn(ahead):
    table = table_of(np.arange(50))
    dataset = dataset_of(table, batch_size=10, prefetch_batches=ahead)
    dataset.set_features(ff.Features(wide=ff.col("ids").pad(250_000)))
    found = [row for batch in dataset for row in batch["wide"][:, :3].tolist()]
    assert found == [[*row, 0, 0, 0][:3] for row in table["ids"]]
    whole = dataset.to_arrow()
    assert whole["ids"].num_chunks > 1
    assert whole["ids"].to_pylist() == table["ids"]


def test_one_rows_values_draw_on_the_limit():
    table = table_of(np.arange(4))
    holds = ff.cross(ff.col("ids").pad(3_000_000), ff.col("ids").first(1), buckets=2).length() >= 0
    with pytest.raises(ff.DataError, match=r"one row, would need 240\d{5} more .*memory_limit="):
        dataset_of(table, memory_limit=10**6).filter(holds)
    assert dataset_of(table).filter(holds).get_memory_data_size() == 4
