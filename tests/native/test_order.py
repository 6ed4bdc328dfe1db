import hashlib
import json
import math
import random
from collections import Counter

import numpy as np
import pytest
import reference
import xxhash
from checkout import FIXTURES

from fleetfeed import _native

GOLDEN = json.loads((FIXTURES / "order-v1.json").read_text())
TRIALS = 6000


def positions(size, seed, epoch=0):
    return _native.Permutation(size, seed, epoch).positions(range(size))


def assert_uniform(counts, cells, freedom=None):
    """Two-sided at about one in 10^5: too even is as suspect as too uneven."""
    counts = np.array([*counts, *[0] * (cells - len(counts))])
    assert len(counts) == cells
    freedom = freedom or cells - 1
    statistic = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    # The cube root of a chi-square variable is close to normal.
    spread = 2 / (9 * freedom)
    assert abs(((statistic / freedom) ** (1 / 3) - 1 + spread) / math.sqrt(spread)) < 4.5


def pair_counts(first, second):
    return Counter(zip(first.tolist(), second.tolist(), strict=True)).values()


@pytest.mark.parametrize("case", GOLDEN["positions"], ids=lambda case: str(case["size"]))
def test_golden_positions(case):
    key = case["size"], case["seed"], case["epoch"]
    assert _native.Permutation(*key).positions(case["numbers"]) == case["positions"]
    assert [reference.position(number, *key) for number in case["numbers"]] == case["positions"]


@pytest.mark.parametrize("size", [40, 10**6, 2**32 + 1, 2**40, 2**61 - 5, 2**61 + 5, 2**62])
def test_whole_groups_and_the_rest_follow_the_specification(size):
    """Vector instructions take groups of 32, and plain ones what is left."""
    draw = random.Random(size)
    numbers = [size - 1, 0, *(draw.randrange(size) for _ in range(200))]
    expected = [reference.position(number, size, 7, 3) for number in numbers]
    assert _native.Permutation(size, 7, 3).positions(numbers) == expected


def test_golden_digest_of_a_whole_order():
    case = GOLDEN["digest"]
    order = np.array(positions(case["size"], case["seed"], case["epoch"]), "<u8")
    assert hashlib.sha256(order.tobytes()).hexdigest() == case["sha256"]


@pytest.mark.parametrize("size", [*range(9), 1023, 1024, 1025, 2047, 2049, 4097, 65537])
def test_every_position_is_taken_once(size):
    assert sorted(positions(size, seed=size)) == list(range(size))


def test_seed_and_epoch_are_separate_inputs():
    orders = [np.array(positions(1000, *key)) for key in [(1, 0), (0, 1), (0, 0), (1, 1)]]
    for i, order in enumerate(orders):
        assert all((order == other).sum() < 10 for other in orders[:i])


@pytest.mark.parametrize("size", [2, 3, 4, 5])
@pytest.mark.parametrize("varied", ["seed", "epoch"])
def test_all_orders_of_a_few_rows_are_equally_likely(size, varied):
    keys = ({"seed": 0, varied: trial} for trial in range(TRIALS))
    counts = Counter(tuple(positions(size, **key)) for key in keys)
    assert_uniform(counts.values(), math.factorial(size))


@pytest.mark.parametrize("size", [3, 7, 12])
def test_position_destination_and_neighbour_among_a_few_rows(size):
    trials = np.array([positions(size, seed) for seed in range(TRIALS)])
    for number in 0, size - 1:
        assert_uniform(np.bincount(trials[:, number]), size)
    assert_uniform(pair_counts(trials[:, 0], trials[:, 1]), size * (size - 1))
    # Which row comes first on each of two ranks.
    orders = trials.argsort(axis=1)
    assert_uniform(pair_counts(orders[:, 0], orders[:, 1]), size * (size - 1))


@pytest.mark.parametrize("size", [20_000, 2**18, 300_007])
def test_position_destination_and_neighbour_among_many_rows(size):
    numbers, places = np.arange(size), np.array(positions(size, seed=7))
    order = places.argsort()

    def band(values):
        return values * 20 // size

    assert_uniform(pair_counts(band(numbers), band(places)), 400, 19 * 19)
    next_epoch = np.array(positions(size, seed=7, epoch=1))
    assert_uniform(pair_counts(band(places), band(next_epoch)), 400, 19 * 19)
    for ranks in 2, 5, 16:
        assert_uniform(pair_counts(band(numbers), places % ranks), 20 * ranks, 19 * (ranks - 1))
    # Distances include the grid's widths, where a weak network would show.
    for distance in 1, 2, 128, 512:
        for values in places, order:
            assert_uniform(np.bincount(band((values[distance:] - values[:-distance]) % size)), 20)
            assert_uniform(np.bincount((values[distance:] - values[:-distance]) % 16), 16)


def test_numbers_above_32_bits_spread_over_the_whole_range():
    size = 4_400_000_000
    places = np.array(_native.Permutation(size, 7, 0).positions(range(size - 50_000, size)))
    assert len(set(places.tolist())) == 50_000
    assert_uniform(np.bincount(places * 100 // size), 100)
    assert_uniform(np.bincount(places % 64), 64)


def test_xxh64_matches_the_xxhash_package():
    draw = random.Random(0)
    for size in [*range(130), 100_003]:
        data, seed = draw.randbytes(size), draw.getrandbits(64)
        assert _native.xxh64(data, seed) == xxhash.xxh64_intdigest(data, seed)
