import numpy as np
import pytest

import fleetfeed as ff


def fed(samples, shape, dtype="int64", lod_level=0):
    return ff.DataFeeder([ff.FeedVar("x", shape, dtype, lod_level)]).feed(zip(samples))["x"]


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int32", "int64", "float16", "float32", "float64"]
)
def test_level_0_stacks_in_every_dtype(dtype):
    expected = np.array([[[1, 0], [2, 3]], [[0, 0], [1, 1]]], dtype)
    actual = fed([[1, 0, 2, 3], [0, 0, 1, 1]], [None, 2, 2], dtype)
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert fed([], [-1, 1], dtype).shape == (0, 1)


def test_levels_1_and_2_join_and_keep_empty_sequences():
    words = fed([[1, 2], [], [3]], [-1, 1], lod_level=1)
    assert (words.values.tolist(), words.offsets.tolist()) == ([[1], [2], [3]], [0, 2, 2, 3])
    texts = fed([[[1, 2], [3]], [[4]]], [-1], lod_level=2)
    assert (texts.offsets.tolist(), texts.values.offsets.tolist()) == ([0, 2, 3], [0, 2, 3, 4])
    assert texts.tolist() == [[[1, 2], [3]], [[4]]]


def test_the_batch_dimension_need_not_be_the_first():
    assert fed([range(6), range(6, 12)], [3, -1, 2]).tolist() == (
        np.arange(12).reshape(3, 2, 2).tolist()
    )
    assert fed([[1, 2, 3]], [-1, -1, 1]).shape == (1, 3)


def test_slots_give_what_a_batch_would():
    feeder = ff.DataFeeder([ff.Slot("tags", "int64"), ff.Slot("label", "float32", [1])], None)
    batch = feeder.feed([([1, 2], 1), ([], 0)])
    assert (batch["tags"].tolist(), batch["label"].tolist()) == ([[1, 2], []], [[1], [0]])


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: fed([[1, 2], [3]], [-1, 2]), ValueError, "do not fit 'x'"),
        (lambda: fed([[1, 2, 3]], [-1, 2, 2]), ValueError, "cannot reshape"),
        (lambda: fed([2**63], [-1, 1]), ValueError, "too large"),
        (lambda: fed([[1, 2]], [-1, 2], lod_level=1), ValueError, "1 rows of 2 sequence elements"),
        (lambda: fed([1], [-1, 1], lod_level=1), ValueError, "lod_level 1"),
        (lambda: fed([], [1], "text"), ValueError, "unknown dtype"),
        (lambda: ff.DataFeeder([ff.Slot("a", "int64")]).feed([(1, 2)]), ValueError, "has 2 fields"),
        (lambda: ff.DataFeeder([3]), TypeError, "must hold variables"),
        (lambda: ff.DataFeeder(["a"]), ValueError, "no Paddle program"),
    ],
)
def test_what_does_not_fit_is_named(action, error, words):
    with pytest.raises(error, match=words) as raised:
        action()
    assert isinstance(raised.value, ff.ConfigError)
