"""What has moved comes first, and what chance explains has not moved."""

import numpy as np
import pytest
from tables import table

import fleetfeed as ff
from fleetfeed.dataset.profiling import drift

SLOTS = [
    ff.Slot("request", "int64", shape=[]),
    ff.Slot("time", "time", shape=[], unit="s"),
    ff.Slot("sparse", "int64", shape=[]),
    ff.Slot("price", "float32", shape=[]),
    ff.Slot("dense", "float32", shape=[13]),
    ff.Slot("tags", "int64"),
    ff.Slot("user", "int64", shape=[], default=0),
]


def scrambled(ids):
    return (ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)).view(np.int64)


def day(number, rows, slots=SLOTS, **changes):
    draw = np.random.default_rng(number)
    lengths = draw.integers(0, 4, rows)
    columns = {
        "request": scrambled(np.arange(rows) + number * 10**6),
        "time": 86400 * number + draw.integers(0, 86400, rows),
        "sparse": scrambled(draw.zipf(1.1, rows)),
        "price": draw.lognormal(size=rows),
        "dense": draw.poisson(5, (rows, 13)),
        "tags": ff.Ragged(draw.integers(1, 50, lengths.sum()), np.append(0, lengths.cumsum())),
        "user": scrambled(draw.integers(1, rows, rows) * (draw.random(rows) < 0.7)),
    }
    for name, change in changes.items():
        columns[name] = change(columns[name])
    return table(slots, **columns)


@pytest.mark.parametrize(("before", "now"), [(400, 400), (9000, 9000), (30_000, 1500)])
def test_ids_that_have_all_changed_come_first_and_sparse_ones_do_not(before, now):
    changed = day(2, now, user=lambda ids: ids * 999_983, price=lambda prices: prices * 3)
    profile = changed.profile(against=day(1, before))
    assert list(profile)[:4] == ["user", "price", "request", "time"]
    assert profile["user"].drift == profile["time"].drift == 1
    assert max(profile[name].drift for name in ("request", "sparse", "dense", "tags")) < 0.02


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("dense", lambda rows: rows * ([1] * 12 + [1000]), "column 12"),
        ("price", lambda prices: np.where(np.arange(len(prices)) % 2, prices, np.nan), "missing"),
        ("tags", lambda tags: [each * 2 for each in tags.tolist()], "lengths"),
        ("sparse", lambda ids: np.where(np.arange(len(ids)) % 3, ids, 7), "values"),
    ],
)
def test_each_kind_of_change_is_found(name, change, cause):
    profile = day(2, 2000, **{name: change}).profile(against=day(1, 2000).profile())
    assert next(iter(profile)) == name
    assert f"{profile[name].drift:.2f} {cause}" in str(profile).splitlines()[3]
    assert "1 of 7 has moved" in str(profile)


def test_ids_that_have_become_unknown_come_first_even_if_none_repeats():
    before, now = day(1, 500), day(2, 500)
    vocabulary = before.build_vocabulary("request")["request"]
    for each in before, now:
        each.set_features(ff.Features(request=ff.col("request").lookup(vocabulary)))
    name, entry = next(iter(now.profile(against=before).items()))
    assert (name, entry.against.unknown, entry.unknown, entry.drift) == ("request", 0, 1, 1)


@pytest.mark.parametrize(
    ("rate", "times", "causes"),
    [
        (0.04, lambda times: times + 9 * 86400, []),
        (0.03, lambda times: times - np.arange(len(times)) * 20_000, []),
        (0, lambda times: times // 1000, ["far times", "rate"]),
        (0.004, lambda times: np.where(times % 2, times, times * 2), ["rate", "far times"]),
    ],
)
def test_a_rare_label_and_times_in_a_wrong_unit_have_moved(rate, times, causes):
    def log(seed, rate, change):
        draw, slots = np.random.default_rng(seed), [SLOTS[1], ff.Slot("y", "float32", shape=[])]
        time = change(1772323200 + draw.integers(0, 86400, 10_000))
        return table(slots, time=time, y=1.0 * (draw.random(10_000) < rate))

    profile = log(1, rate, times).profile(against=log(2, 0.04, np.array))
    assert f": {len(causes)} of 2 have moved" in str(profile)
    for line, cause in zip(str(profile).splitlines()[3:], causes, strict=False):
        assert f" {cause} " in line


def test_slots_may_come_go_and_change_their_type():
    as_floats = [ff.Slot("tags", "float32"), ff.Slot("sparse", "string", shape=[]), SLOTS[3]]
    profile = day(1, 300, as_floats).profile(against=day(1, 300, [*SLOTS[:3], SLOTS[5]]))
    found = [(name, entry.drift) for name, entry in profile.items()]
    assert found == [("sparse", 1), ("price", None), ("tags", 0)]
    assert str(profile).endswith("no longer there: request, time")


def test_a_profile_does_not_keep_all_those_before_it():
    second = day(2, 10).profile(against=day(1, 10))
    assert day(3, 10).profile(against=second)["dense"].columns["0"].against.against is None


def test_with_many_values_it_is_the_total_variation_distance():
    draw = np.random.default_rng(0)
    for size in 10**8, 10**12:
        first, second = draw.dirichlet(np.ones(30), 2)
        found = drift.of_bins(draw.multinomial(10**10, first), draw.multinomial(size, second))
        assert found == pytest.approx(abs(first - second).sum() / 2, abs=0.001)
