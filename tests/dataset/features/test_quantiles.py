"""The bound on a quantile's rank, and that nothing but the values decides it."""

import math
import os
import statistics
import threading
import zlib

import numpy as np
import pytest
from click_log import use_large_slices

import fleetfeed as ff
from fleetfeed import _native
from fleetfeed.client.control.call import Call
from fleetfeed.common import metrics
from fleetfeed.dataset.features import describing, scan
from fleetfeed.dataset.store import budget, memory
from fleetfeed.proto.coordinator_pb2 import Headroom

ROWS = 40_000
SHARES = np.concatenate([np.linspace(0, 1, 3001), [1e-9, 1 - 1e-9]])
DAY = 86_400 * 10**6


def with_strays(rng, values, strays):
    values[rng.choice(len(values), len(strays), replace=False)] = strays
    return values


def any_ids(rng, count):
    return rng.integers(-(2**63), 2**63, count)


def stray_clocks(rng, rows=ROWS, strays=15_000):
    """With so many strays, the first pass finds all other times in one cell."""
    return with_strays(rng, 20_000 * DAY + rng.integers(0, DAY, rows), any_ids(rng, strays))


DRAWS = {
    "stray clocks": stray_clocks,
    "few stray clocks": lambda rng: stray_clocks(rng, strays=240),
    "beyond 2^53": lambda rng: with_strays(
        rng, 2**62 + rng.integers(0, 20_000, ROWS), [-(2**63), 2**63 - 1, *any_ids(rng, 15_000)]
    ),
    "clusters in clusters": lambda rng: np.concatenate(
        [-(2**62) + rng.integers(0, 2**bits, 14_000) for bits in (61, 46, 31, 16)]
    ),
    "many clusters": lambda rng: (
        rng.choice(any_ids(rng, 400) // 2, ROWS) + rng.integers(0, 99, ROWS)
    ),
    "heavy ties": lambda rng: with_strays(
        rng, rng.choice([-1, 0, 2**40, 2**40 + 1], ROWS), any_ids(rng, 15_000) >> 20
    ),
    "long tail": lambda rng: (rng.pareto(0.2, ROWS).clip(0, 2**62)).astype(np.int64),
    "just inexact": lambda rng: np.arange(4097),
    "normal": lambda rng: rng.normal(0, 1, ROWS).astype("f4"),
    "any size": lambda rng: (rng.choice([-1, 1], ROWS) * 10 ** rng.uniform(-45, 38, ROWS)).astype(
        "f4"
    ),
    "infinities": lambda rng: with_strays(
        rng,
        rng.uniform(1, 1.001, ROWS),
        [*rng.choice([-np.inf, np.inf, -0.0, 0, np.nan], 999), *rng.lognormal(0, 9, 15_000)],
    ).astype("f4"),
}


def dataset_of(values, kind=ff.InMemoryDataset):
    dataset = kind()
    slot = ff.Slot("x", str(values.dtype), shape=values.shape[1:])
    dataset.init(use_var=[slot], missing_value=math.nan)
    dataset.set_data({"x": values})
    if kind is ff.InMemoryDataset:
        dataset.load_into_memory()
    return dataset


def described(values):
    return dataset_of(values).describe("x")["x"]


def figures(found):
    parts = found.count, found.mean, found.std, found.min, found.max, found.quantiles(SHARES)
    return [zlib.crc32(np.asarray(part).tobytes()) for part in parts]


def rank_error(values, quantiles):
    """The farthest that a share is from those for which its quantile would be exact."""
    rising = np.sort(values[values == values].astype(quantiles.dtype))
    assert np.isin(quantiles, rising).all()
    below, at_most = (np.searchsorted(rising, quantiles, side) for side in ("left", "right"))
    return np.maximum(below / len(rising) - SHARES, SHARES - at_most / len(rising)).max()


@pytest.fixture
def passes(monkeypatch):
    """The number of columns that each pass has counted."""
    counted, count = [], describing._Reader.count

    def noting(*arguments):
        counted.append(len(result := count(*arguments)))
        return result

    monkeypatch.setattr(describing._Reader, "count", noting)
    return counted


@pytest.mark.parametrize("name", DRAWS)
def test_the_rank_is_within_a_thousandth_in_any_order(name):
    values = DRAWS[name](np.random.default_rng(1))
    found = described(values)
    assert rank_error(values, found.quantiles(SHARES)) < 0.001
    assert (found.min, found.max) == (np.nanmin(values), np.nanmax(values))
    assert name == "infinities" or found.mean == float(statistics.mean(values.tolist()))
    assert figures(found) == figures(described(np.sort(values)))
    assert sum(array.nbytes for array in found._columns[0]) < 17_000


def test_up_to_4096_values_are_exact_even_beyond_what_float64_tells_apart():
    rng = np.random.default_rng(2)
    values = rng.choice(np.append(2**60 + np.arange(4000), any_ids(rng, 96)), ROWS)
    exact = np.sort(values)[np.ceil(SHARES * ROWS).clip(1).astype(int) - 1]
    assert described(values).quantiles(SHARES).tolist() == exact.tolist()


@pytest.mark.parametrize("name", ["few stray clocks", "beyond 2^53"])
def test_a_filter_by_a_quantile_keeps_that_share(name):
    dataset = dataset_of(DRAWS[name](np.random.default_rng(3)))
    late = dataset.filter(ff.col("x") >= dataset.describe()["x"].quantiles(0.7))
    assert late.get_memory_data_size() / ROWS == pytest.approx(0.3, abs=0.001)


def test_rare_outliers_stay_beyond_the_quantiles_that_clip_them():
    values = np.random.default_rng(4).normal(0, 1, 100_000).astype("f4")
    values[:3] = 1e9
    assert 3.5 < described(values).quantiles(0.9999) < 4


def test_only_columns_whose_values_crowd_are_counted_again(passes):
    rng = np.random.default_rng(5)
    counts = [rng.lognormal(mean, 2, 200_000).astype(np.int64) for mean in (0, 4, 8)]
    described(np.stack([*counts, any_ids(rng, 200_000), stray_clocks(rng, 200_000)], 1))
    assert passes == [5, 1]


def test_columns_that_do_not_fit_at_once_are_counted_in_turn(passes, monkeypatch, tmp_path):
    values = np.random.default_rng(6).normal(0, 1, (5000, 3, 4)).astype("f4")
    dataset = dataset_of(values)
    at_once = figures(dataset.describe()["x"])
    monkeypatch.setattr(budget, "LEAST_BUFFER_BYTES", 1_500_000)
    dataset.update_settings(memory_limit=1)
    assert figures(dataset.describe()["x"]) == at_once
    assert passes == [12, 5, 5, 2]


def test_statistics_that_the_system_has_no_room_for_are_refused(monkeypatch):
    dataset = dataset_of(np.arange(4000))
    monkeypatch.setattr(
        memory, "headrooms", lambda _: [Headroom(name="the cgroup", available=9000)]
    )
    with pytest.raises(ff.DataError, match=r"statistics would need 40512 more bytes.*the cgroup"):
        dataset.describe()


def test_a_refusal_comes_early_and_gives_the_need_of_all_columns(passes, monkeypatch):
    dataset = dataset_of(np.arange(200_000, dtype="f4").reshape(1000, 200))
    cgroup = {"name": "the cgroup", "available": 400_000}
    monkeypatch.setattr(memory, "headrooms", lambda _: [Headroom(**cgroup)])
    needed = 200 * (1000 * (4 + 2) + 512)
    with pytest.raises(ff.DataError, match="the statistics would need") as raised:
        dataset.describe()
    assert needed * 0.98 <= int(str(raised.value).split()[4]) <= needed
    assert sum(passes) < 60


def test_large_first_columns_do_not_get_small_later_ones_refused(monkeypatch):
    values = np.arange(200_000, dtype="f4").reshape(1000, 200)
    values[:, 10:] = 0
    expected = figures((dataset := dataset_of(values)).describe()["x"])
    cgroup = {"name": "the cgroup", "available": 400_000}
    monkeypatch.setattr(memory, "headrooms", lambda _: [Headroom(**cgroup)])
    assert figures(dataset.describe()["x"]) == expected


def test_summaries_leave_the_system_room_for_the_result(passes, monkeypatch):
    dataset = dataset_of(np.random.default_rng(6).normal(0, 1, (5000, 12)).astype("f4"))
    cgroup = {"name": "the cgroup", "available": 4_000_000}
    monkeypatch.setattr(memory, "headrooms", lambda _: [Headroom(**cgroup)])
    dataset.describe()
    assert passes == [5, 5, 2]


@pytest.mark.parametrize("dtype", ["i8", "f4"])
def test_a_summary_that_is_cut_short_or_damaged_is_refused(dtype):
    kind = _native.IdSummary if dtype == "i8" else _native.FloatSummary
    none = np.zeros(0, dtype)
    (summary := kind(none, none)).add(np.arange(5, dtype=dtype), 0, 1)
    packed = summary.packed()
    for damaged in packed[:-1], packed[:9], b"\xff" + packed[1:], packed[:-8] + bytes(8):
        with pytest.raises(ValueError, match="damaged"):
            kind(none, none).merge(damaged)


def stream_of(path, **settings):
    return ff.read(
        str(path), [ff.Slot("x", "int64")], stream=True, data_format="multislot", **settings
    )


def lines_of(values):
    return "".join(f"1 {value}\n" for value in values)


def test_a_stream_may_change_its_order_but_not_its_rows(tmp_path):
    values = stray_clocks(np.random.default_rng(7))
    (path := tmp_path / "times").write_text(lines_of(values))
    assert figures(stream_of(path, pipe_command="shuf").describe()["x"]) == figures(
        described(values)
    )
    with pytest.raises(ff.DataError, match=r"gave other rows.*InMemoryDataset"):
        stream_of(path, pipe_command='sed "1s/.*/1 $$/"').describe()


def test_a_named_pipe_is_not_waited_for_a_second_time(tmp_path):
    os.mkfifo(path := tmp_path / "times")
    text = lines_of(stray_clocks(np.random.default_rng(7)))
    threading.Thread(target=path.write_text, args=[text], daemon=True).start()
    with pytest.raises(ff.DataError, match=r"no regular file.*InMemoryDataset"):
        stream_of(path).describe()


SLOTS = [ff.Slot("ids", "int64", [3]), ff.Slot("x", "float32", [2]), ff.Slot("times", "int64")]


def describe_in_every_way(folder):
    fleet = ff.init()
    spills = {"spill_dir": f"{folder}-spill", "memory_limit": 1 << 20}
    results = []
    for settings in {"thread_num": 2}, {"stream": True}, spills:
        dataset = ff.read(folder, SLOTS, data_format="multislot", **settings)
        if settings is spills:
            use_large_slices()
            dataset.global_shuffle()
            # Small parts and rounds, so that there are several, and ranks with unlike room.
            scan._SLICE_BYTES, budget.LEAST_BUFFER_BYTES = 300_000, (3 + fleet.worker_index()) << 19
            describing._BYTES_PER_ROUND, describing._SENDERS_PER_ROUND = 10**6, 2
        results.append({name: figures(each) for name, each in dataset.describe().items()})
    return results


def test_trainers_shuffles_spills_and_streams_change_nothing(cluster, tmp_path):
    rng = np.random.default_rng(8)
    ids = np.stack([DRAWS[name](rng) for name in ("beyond 2^53", "heavy ties", "long tail")], 1)
    floats = np.stack([DRAWS["any size"](rng), rng.integers(0, 9, ROWS).astype("f4")], 1)
    times = [
        each.tolist() for each in np.split(stray_clocks(rng), np.sort(rng.choice(ROWS, ROWS - 1)))
    ]
    rows = zip(ids.tolist(), floats.tolist(), times, strict=True)
    lines = (" ".join(str(x) for slot in row for x in [len(slot), *slot]) for row in rows)
    (path := tmp_path / "log").write_text("\n".join(lines))
    alone = ff.read(str(path), SLOTS, data_format="multislot").describe()
    assert rank_error(np.concatenate(times), alone["times"].quantiles(SHARES)) < 0.001
    expected = {name: figures(each) for name, each in alone.items()}
    assert cluster.run(describe_in_every_way, 3, folder=str(path)) == [[expected] * 3] * 3


def describe_and_count_bytes():
    fleet = ff.init()
    dataset = dataset_of(np.random.default_rng(fleet.worker_index()).random((5000, 8), "f4"))
    sizes, sync, add = [], Call.sync, metrics.add

    def counting_sync(call, contribution):
        result = sync(call, contribution)
        sizes.append(contribution.ByteSize() + result.ByteSize())
        return result

    def counting_add(**amounts):
        sizes.append(amounts.get("received_bytes", 0) * (fleet.worker_index() == 0))
        add(**amounts)

    Call.sync, metrics.add = counting_sync, counting_add
    found = dataset.describe(fleet=fleet)["x"]
    return sum(sizes), sum(column.values.nbytes for column in found._columns)


def test_rank_0_gets_little_more_than_one_result_from_the_whole_fleet(cluster):
    sizes, results = zip(*cluster.run(describe_and_count_bytes, 4), strict=True)
    assert results[0] < sum(sizes) < 1.5 * results[0]
