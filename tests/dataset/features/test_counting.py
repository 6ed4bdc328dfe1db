"""Vocabularies and statistics against plain Python and numpy."""

import csv
import math
import statistics
from collections import Counter

import numpy as np
import pytest
from click_log import draw_rows, every_setup, log_dataset, run_in, write_log

import fleetfeed as ff
from fleetfeed.dataset.features import counting, scan
from fleetfeed.dataset.shuffle import collectives

ROWS = draw_rows()
NAMES = ["user", "item", "tags"]
SHARES = [0, 0.001, 0.25, 0.5, 0.9, 1]


def values_of(name, rows=ROWS):
    return [x for row in rows for x in (row[name] if name == "tags" else [row[name]])]


def ranked(values, min_count=1):
    counts = [[each, count] for each, count in Counter(values).items() if count >= min_count]
    return sorted(counts, key=lambda entry: (-entry[1], entry[0] % 2**64))


def entries(vocabularies):
    return {n: np.stack([v.ids, v.counts], 1).tolist() for n, v in vocabularies.items()}


def figures(described):
    parts = "count", "mean", "std", "min", "max"
    return {
        name: [*(getattr(each, part).tolist() for part in parts), each.quantiles(SHARES).tolist()]
        for name, each in described.items()
    }


def expected_figures(values):
    quantiles = np.quantile(np.array(values, float), SHARES, method="inverted_cdf").tolist()
    spread = pytest.approx(statistics.pstdev(values), rel=1e-15)
    return [
        len(values),
        float(statistics.mean(values)),
        spread,
        min(values),
        max(values),
        quantiles,
    ]


def count_in_every_way(folder, options):
    # Small rounds and steps, so that counts and results each take several.
    counting._BYTES_PER_ROUND, scan._SLICE_BYTES, collectives._BYTES_PER_SYNC = 9000, 20_000, 9000
    fleet = ff.init()
    dataset = log_dataset(folder, fleet, thread_num=2, **options)
    stream = log_dataset(folder, fleet, ff.QueueDataset, transport=options["transport"])
    results = []
    for each in dataset, stream, dataset:
        start = {"tags": ff.Vocabulary([1000, 59, 2], [7, 7, 7])}
        results.append(
            {
                "all": entries(each.build_vocabulary(NAMES, fleet)),
                "some": entries(each.build_vocabulary(NAMES, fleet, min_count=2, max_size=31)),
                "extended": entries(
                    each.build_vocabulary("tags", fleet, max_size=10, extend=start)
                ),
                "described": figures(each.describe(fleet=fleet)),
            }
        )
        dataset.global_shuffle(fleet)
    return results


@every_setup
def test_counts_are_those_of_all_rows_whoever_holds_them(cluster, tmp_path, setup):
    ranks = run_in(cluster, setup, count_in_every_way, write_log(tmp_path / "log", ROWS))
    found = ranks[0][0]
    assert ranks == [[found] * 3] * setup[0]
    assert found["all"] == {name: ranked(values_of(name)) for name in NAMES}
    assert found["some"] == {name: ranked(values_of(name), 2)[:30] for name in NAMES}
    tags = values_of("tags")
    old = [[each, 7 + tags.count(each)] for each in (1000, 59, 2)]
    assert found["extended"]["tags"] == old + ranked([t for t in tags if t not in (59, 2)])[:6]
    for name in "n", "user", "item", "time", "label", "tags":
        assert found["described"][name] == expected_figures(values_of(name))
    *moments, quantiles = found["described"]["dense"]
    for column in 0, 1:
        own = [*(part[column] for part in moments), [each[column] for each in quantiles]]
        assert own == expected_figures([row["dense"][column] for row in ROWS])


def described(values, dtype="float32"):
    dataset = ff.InMemoryDataset()
    dataset.init(use_var=[ff.Slot("x", dtype, shape=[])], missing_value=math.nan)
    dataset.set_data({"x": np.array(values, dtype)})
    dataset.load_into_memory()
    return dataset.describe("x")["x"]


def test_nan_is_no_value():
    found = described([math.nan, 1, 3])
    assert (found.count, found.mean, found.std, found.quantiles(0.5)) == (2, 2, 1, 1)
    none = described([math.nan])
    assert none.count == 0
    assert np.isnan([none.mean, none.std, none.min, none.max, *none.quantiles([0, 0.5])]).all()


def test_criteo_is_counted_as_the_csv_module_reads_it(criteo_csv):
    with open(criteo_csv, newline="") as file:
        rows = list(csv.DictReader(file))
    names = [f"C{number}" for number in range(1, 27)]
    dense = ff.Slot("dense", "float32", [13], columns=[f"I{number}" for number in range(1, 14)])
    slots = [dense, *(ff.Slot(name, "int64", hashed=True) for name in names)]
    dataset = log_dataset(criteo_csv, use_var=slots, data_format="csv", missing_value=math.nan)
    vocabularies = dataset.build_vocabulary(names, min_count=2)
    for name in names:
        ids = [ff._native.xxh64(row[name].encode(), 0) for row in rows if row[name]]
        assert [[i % 2**64, n] for i, n in entries(vocabularies)[name]] == ranked(ids, 2)
    *moments, quantiles = figures(dataset.describe("dense"))["dense"]
    for column, name in enumerate(dense.columns):
        own = [*(part[column] for part in moments), [each[column] for each in quantiles]]
        assert own == expected_figures([float(row[name]) for row in rows if row[name]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"slots": ["dense"]}, "holds floats"),
        ({"slots": ["nobody"]}, "the slots are"),
        ({"slots": ["user", "user"]}, "twice"),
        ({"slots": "user", "min_count": 0}, "min_count"),
        ({"slots": "user", "extend": ff.Vocabulary([1])}, "extend must map"),
        ({"slots": NAMES, "extend": {"user": ff.Vocabulary([1])}}, "extend lacks 'item'"),
    ],
)
def test_wrong_arguments_are_named(tmp_path, arguments, message):
    with pytest.raises(ff.ConfigError, match=message):
        log_dataset(write_log(tmp_path / "log", ROWS[:9])).build_vocabulary(**arguments)


def count_with_own_arguments(folder):
    fleet = ff.init()
    dataset, rank = log_dataset(folder, fleet), fleet.worker_index()
    with pytest.raises(ff.FleetError, match="differ in the argument min_count"):
        dataset.build_vocabulary("user", fleet, min_count=1 + rank)
    with pytest.raises(ff.ConfigError if rank else ff.FleetError, match="nobody"):
        dataset.describe("nobody" if rank else "user", fleet)
    assert dataset.describe(fleet=ff.ALONE)["n"].count == dataset.get_memory_data_size()
    return int(dataset.describe()["n"].count)


def test_ranks_that_disagree_all_fail_and_can_go_on(cluster, tmp_path):
    folder = write_log(tmp_path / "log", ROWS)
    assert cluster.run(count_with_own_arguments, 2, folder=folder) == [len(ROWS)] * 2
