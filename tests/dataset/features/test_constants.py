"""A constant means what the same text in a cell would, or it is an error."""

import copy
import pickle  # noqa: TID251
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from checkout import FIXTURES

import fleetfeed as ff
from fleetfeed import col

PRICES = [0.7, 4.99, 9.99, 19.99, 16777217]
CODES = [7, 0, -3, 4006381333931, 2**63 + 5]


def column(cells, dtype="int64", shape=(), **rules):
    dataset = ff.InMemoryDataset()
    dataset.init(batch_size=100, use_var=[ff.Slot("x", dtype, shape, **rules)])
    dataset.set_data({"x": cells})
    dataset.load_into_memory()
    return dataset


def computed(dataset, expression):
    dataset.set_features(ff.Features(y=expression))
    return next(iter(dataset))["y"].tolist()


def test_a_float_is_compared_as_its_slot_holds_it():
    prices, x = column(PRICES, "float32"), col("x")
    for bounded in x, x.clip(np.float64(0), None), x.fill_nan(np.float64(1)):
        assert computed(prices, bounded.bucketize(PRICES)) == [1, 2, 3, 4, 5]
    assert computed(prices, x.bucketize([16777217])) == [0, 0, 0, 0, 1]
    assert computed(prices, sum(x >= each for each in np.array(PRICES))) == [1, 2, 3, 4, 5]
    assert computed(prices, x == np.float64(9.99)) == [0, 0, 1, 0, 0]
    assert computed(column([PRICES], "float32", [5]), x == PRICES) == [[1] * 5]
    padded = x.pad(2, value=np.float64(0.7)).bucketize(PRICES)
    assert computed(column([[9.99]], "float32", None), padded) == [[3, 1]]


def test_a_computed_value_reaches_the_quantile_that_it_is():
    counts, logarithm = column(np.arange(100)), col("x").log1p()
    edges = counts.describe({"x": logarithm})["x"].quantiles(np.arange(100) / 100 + 0.005)
    for given in edges, edges.tolist():
        assert computed(counts, logarithm.bucketize(given)) == list(range(1, 101))


def test_a_slot_of_floats_equals_the_same_number_in_a_side_table():
    prices, listed = column(PRICES, "float32"), col("x").bucketize(PRICES).join(range(1, 6), PRICES)
    assert computed(prices, (col("x") == listed) & (listed <= col("x"))) == [1] * 5


def test_integers_do_not_pass_through_floats():
    times, x = column([2**60 - 1, 2**60, 2**60 + 1]), col("x")
    assert computed(times, x == 2.0**60) == [0, 1, 0]
    assert computed(times, x.bucketize([2.0**60])) == [0, 1, 1]
    assert computed(column([1, 2]), x >= 1.5) == [0, 1]


@pytest.mark.parametrize("rules", [{"hashed": True}, {"hashed": "text"}, {"dtype": "string"}])
def test_integers_find_the_cells_with_their_digits(rules):
    codes, x = column([*map(str, CODES), "other"], **rules), col("x")
    places = [1, 2, 3, 4, 5, 0]
    assert computed(codes, x.lookup(ff.Vocabulary(CODES))) == places
    assert computed(codes, x.join(CODES, places[:-1])) == places
    assert computed(codes, x.isin(CODES[2:])) == [0, 0, 1, 1, 1, 0]
    assert computed(codes, sum((x == c) * p for c, p in zip(CODES, places, strict=False))) == places
    assert computed(codes, x != 7.0) == [0, 1, 1, 1, 1, 1]
    hashes = ff.Vocabulary(list(map(str, CODES))).ids
    assert computed(codes, x.lookup(ff.Vocabulary(hashes))) == places
    assert computed(codes, x.join(hashes, places[:-1])) == places


def test_padded_ids_are_still_their_slots():
    tags, padded = column([["0", "7"], []], shape=None, hashed=True), col("x").pad(2)
    assert computed(tags, padded != 0) == [[1, 1], [0, 0]]
    assert computed(tags, padded == 7) == computed(tags, padded == "7") == [[0, 1], [0, 0]]
    assert computed(tags, padded.lookup(ff.Vocabulary([0, 7]))) == [[1, 2], [0, 0]]
    buckets = column([[15], []], shape=None, buckets=10)
    assert computed(buckets, col("x").pad(1, value=-1) == -1) == [[0], [1]]


def test_strings_are_hashed_as_their_slot_hashes_cells():
    cells = ["7.0", " True", "1e+05", "12e4", "1.5"]
    values = column(cells, hashed="value")
    assert computed(values, col("x").lookup(ff.Vocabulary(cells))) == [1, 2, 3, 4, 5]
    assert computed(values, col("x").join(pa.array(cells), range(1, 6))) == [1, 2, 3, 4, 5]
    assert computed(values, col("x") == "true") == [0, 1, 0, 0, 0]


def test_a_built_vocabulary_fits_only_slots_like_its_own():
    words = column(["a", "b", "b"], hashed=True, buckets=1000)
    built = pickle.loads(pickle.dumps(words.build_vocabulary("x")["x"]))
    assert computed(words, col("x").lookup(built)) == [2, 1, 1]
    for other in column(["a"], hashed=True), column(["a"], hashed=True, buckets=2000):
        with pytest.raises(ff.ConfigError, match="built from hashes in 1000 buckets"):
            computed(other, col("x").lookup(built))
    hashes = column([7], hashed=True).build_vocabulary("x")["x"]
    rests = column([7]).build_vocabulary(col("x") % 3)["x"]
    for vocabulary, origin in (hashes, "hashes"), (rests, "an expression"):
        with pytest.raises(ff.ConfigError, match=f"built from {origin}, and slot 'x' holds ids"):
            computed(column([7]), col("x").lookup(vocabulary))


def test_slots_of_hashes_and_of_ids_are_not_compared():
    dataset, slots = (
        ff.InMemoryDataset(),
        [ff.Slot("x", "int64", hashed=True), ff.Slot("y", "int64", [])],
    )
    dataset.init(use_var=slots)
    with pytest.raises(ff.ConfigError, match="equal cells would differ"):
        dataset.set_features(ff.Features(same=col("x") == col("y")))


@pytest.mark.parametrize(
    ("rules", "expression", "message"),
    [
        ({"buckets": 10}, col("x").lookup(ff.Vocabulary([15])), "so no id is 15"),
        ({"buckets": 10}, col("x").isin([15]), "so no id is 15"),
        ({"buckets": 10, "hashed": True}, col("x") == 7, "a value or a bucket"),
        ({"buckets": 10, "hashed": True}, col("x").lookup(ff.Vocabulary([7])), "or a bucket"),
        ({"buckets": 1, "hashed": True}, col("x").join(["a", "b"], [1, 2]), "must be distinct"),
        ({"hashed": True}, col("x") == 2.5, "give its values as strings"),
        ({"hashed": True}, col("x") >= 18, "do not rise with its cells"),
        ({"hashed": True}, col("x").bucketize([18]), "do not rise with its cells"),
        ({"hashed": True}, col("x").clip(18), "do not rise with its cells"),
        ({"buckets": 10}, col("x") >= 18, "do not rise with its cells"),
        ({"buckets": 10}, col("x").hour(), "do not rise with its cells"),
        ({}, col("x") == "15", "with hashed=True"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_keys_that_could_go_unmatched_are_refused(rules, expression, message):
    with pytest.raises(ff.ConfigError, match=message):
        computed(column([15], **rules), expression)


def test_a_side_tables_ids_stay_integers():
    shops = [123456789, 123456790, None]
    for gappy in (
        pd.Series(shops),
        pd.Series(shops, dtype="Int64"),
        pd.Series([1, 2, None], dtype="Int64"),
        pd.Series(shops, dtype="category"),
        pa.array([1, 2, None]),
        pd.DataFrame({"shop": np.uint64([2**63 + 1, 2**63 + 2, 1]), "city": 1}),
        pd.DataFrame({"shop": [123456789, 123456790, 1], "price": 0.5}),
        ff.Ragged(np.array(shops, float), np.arange(4)),
        np.ma.masked_equal([1, 2, 3], 3),
    ):
        with pytest.raises(ff.ConfigError, match="gaps"):
            col("x").join([1, 2, 3], gappy)
    filled = pd.Series(shops, dtype="Int64").fillna(0)
    assert computed(column([1, 2]), col("x").join([1, 2, 3], filled)) == shops[:2]
    assert computed(column([1]), col("x").join([1, 2], [3.0, np.nan]).fill_nan(0)) == [3.0]


@pytest.mark.parametrize("count", [1772352900000, 1772352900000000, -(10**12)])
def test_a_number_that_cannot_be_seconds_has_no_hour(count):
    for expression in col("x").hour(), col("x").weekday():
        with pytest.raises(ff.DataError, match=f"{count} of them .* unit="):
            computed(column([0, count]), expression)


def test_a_time_is_not_compared_with_a_number_in_its_logs_unit():
    times, x, count = column([1772323199, 1772323200], "time", unit="s"), col("x"), 1772323200
    for cutoff in count, np.int64(count * 1000), count * 10**9:
        for wrong in x >= cutoff, x.bucketize([cutoff]), x.isin([cutoff]), x.join([cutoff], [1]):
            with pytest.raises(ff.DataError, match="looks like a time in another unit"):
                computed(times, wrong)
    for cutoff in np.datetime64(count, "s"), datetime(2026, 3, 1), count * 10**6:
        for right in x >= cutoff, x.bucketize([cutoff]), x.isin([cutoff]), x.join([cutoff], [1]):
            assert computed(times, right) == [0, 1]
    assert computed(column([100, 2000], "time", unit="s"), x >= count) == [0, 1]


def test_ids_that_become_floats_are_not_rounded():
    shop = col("x").join([1, 2], [7, 123456789])
    for floats in shop.clip(0, 1e12), shop.fill_nan(0.0), shop.pad(1, value=0.0).clip(0):
        assert computed(column([[1]], shape=None), floats) == [[7.0]]
        assert computed(column([[2]], shape=None), floats * 1.0) == [[123456792.0]]
        with pytest.raises(ff.DataError, match="would round 123456789"):
            computed(column([[2]], shape=None), floats)


def test_a_column_without_values_is_named():
    found = column([[1, np.nan]], "float32", [2]).describe()["x"]
    with pytest.raises(ff.ConfigError, match="column 1 has no values"):
        col("x").standardize(found.mean, found.std)
    with pytest.raises(ff.ConfigError, match="column 1 has no values"):
        col("x").bucketize(found.quantiles([0.5]))


def test_division_is_numpys_at_every_extreme():
    extremes = np.float32([0, -0.0, 3, -3, 0.1, np.inf, -np.inf, np.nan])
    x, y = (each.ravel() for each in np.meshgrid(extremes, extremes))
    found = ff.Features(q=col("x") // col("y"), r=col("x") % col("y"))({"x": x, "y": y})
    with np.errstate(all="ignore"):
        assert str([found["q"].tolist(), found["r"].tolist()]) == str(
            np.array(divmod(x, y)).tolist()
        )


def test_a_long_expression_is_shown_and_copied():
    long = sum(col("x") == each for each in range(2000))
    assert repr(long).startswith("add(add(")
    assert repr(col("x") > 1) == "greater(col('x'), 1)"
    for twin in pickle.loads(pickle.dumps(long)), copy.deepcopy(long):
        assert computed(column([7, -1]), twin) == [1, 0]


def test_features_of_version_1_keep_their_meaning():
    """Commit 3b5a3a1 wrote the file, and gave these values. Models were trained on them."""
    request = {"price": [0.7, 19.99], "time": [1772352900000] * 2, "site": ["7", "4006381333931"]}
    old = ff.Features.load(FIXTURES / "features-v1-constants.bin")
    expected = {"bucket": [0, 1], "reached": [0, 1], "hour": [18, 18], "index": [0, 0]}
    expected |= {"code": [0, 0], "seen": [[], [float(np.float32(0.7))]]}
    found = old(request, group_offsets=[0, 2])
    assert {name: found[name].tolist() for name in expected} == expected
