"""What a join refuses, since its result could be wrong."""

import datetime
import re

import pytest
from click_log import rows_in
from join_tables import Table
from tables import table
from thread_fleet import on_every_rank, thread_fleets

import fleetfeed as ff
from fleetfeed import Slot, col
from fleetfeed.dataset.store.budget import Budget

KEY, VALUE = Slot("key", "int64", shape=[]), Slot("value", "int64", shape=[], default=-1)


def left_of(keys, key=KEY, **settings):
    return Table([key], [{"key": each} for each in keys]).dataset(**settings)


def right_of(keys, key=KEY, value=VALUE, **settings):
    """A row's value is its number."""
    rows = [{"key": each, value.name: number} for number, each in enumerate(keys)]
    return Table([key, value], rows).dataset(**settings)


def values_in(joined):
    return [row["value"] for row in rows_in(joined)]


def errors_on(ranks, work):
    return [outcome.get("message") for outcome in on_every_rank(work, thread_fleets(ranks))]


@pytest.mark.parametrize(
    ("key", "cell", "shown"),
    [
        (KEY, -5, "key=-5"),
        (Slot("key", "string", shape=[]), "r-1", "key='r-1'"),
        (Slot("key", "time", shape=[]), "2024-01-31", "key=2024-01-31T00:00:00.000000"),
    ],
)
def test_a_repeated_key_is_shown_even_if_no_row_asks_for_it(key, cell, shown):
    with pytest.raises(ff.DataError, match=f"rows 0 and 1 both have the key {shown}; pass keep="):
        left_of([], key).join(right_of([cell, cell], key), "key")


def test_a_key_that_repeats_only_across_trainers_fails_on_all():
    def work(fleet):
        left_of([1]).join(right_of([[1, 9], [2], [9, 3]][fleet.rank]), "key", fleet)

    assert all("rows 1 and 3 both have the key key=9" in each for each in errors_on(3, work))


def test_a_dense_slot_needs_a_default_only_for_a_row_without_a_match():
    right = right_of([4, 5], value=Slot("value", "float32", shape=[]))
    assert values_in(left_of([5, 4, 5]).join(right, "key")) == [1, 0, 1]
    with pytest.raises(ff.DataError, match=r"'value'.*the key key=6, .* give the slot a default="):
        left_of([5, 6]).join(right, "key")
    with pytest.raises(ff.DataError, match="a row has no key"):
        left_of([[]], Slot("key", "int64")).join(right, "key")


def test_missing_value_is_the_default_that_the_other_dataset_was_read_with():
    right = right_of([4], value=Slot("value", "float32", shape=[]), missing_value=-2)
    right.update_settings(missing_value=-3)
    assert values_in(left_of([4, 5], missing_value=-4).join(right, "key")) == [0, -2]


@pytest.mark.parametrize(
    "other",
    [
        Slot("key", "int64", shape=[]),
        Slot("key", "string", shape=[]),
        Slot("key", "time", shape=[], unit="us"),
        Slot("key", "int64", shape=[], hashed="text"),
        Slot("key", "int64", shape=[], hashed="value"),
    ],
    ids=repr,
)
def test_keys_of_different_kinds(other):
    left = left_of([1], Slot("key", "int64", shape=[], hashed=True))
    with pytest.raises(ff.ConfigError, match=r"int64 with hashed=True here, and .* declare the"):
        left.join(right_of([1], other), "key")


def test_keys_are_compared_before_their_buckets():
    left = left_of([3, 13, 4], Slot("key", "int64", shape=[], buckets=10))
    right = right_of([13, 14], Slot("key", "int64", shape=[], buckets=5))
    assert values_in(left.join(right, "key")) == [-1, 0, -1]


def test_times_that_lost_their_fractions_are_no_keys_and_order_no_history():
    moment = datetime.datetime(2024, 1, 31, 10, 0, 0, 250_000)
    with pytest.raises(ff.ConfigError, match='the type "time"'):
        left_of([moment]).join(right_of([moment.replace(microsecond=0)]), "key")
    joined = left_of([1]).join(Table([KEY, VALUE], [{"key": 1, "value": moment}]).dataset(), "key")
    joined.update_settings(group_by="key", order_by="value")
    with pytest.raises(ff.ConfigError, match="fraction"):
        joined.set_features(ff.Features(seen=col("key").history(2)))


@pytest.mark.parametrize(
    ("kind", "default", "cell"),
    [({}, 0, 7), ({"hashed": True}, "none", "a"), ({"dtype": "string"}, "", "a")],
)
def test_missing_keys_do_not_match_each_other(kind, default, cell):
    real = Slot("key", **{"dtype": "int64", "shape": [], **kind})
    key = Slot("key", **{"dtype": "int64", "shape": [], "default": default, **kind})
    left, right = left_of([cell, None], key), right_of([None, cell, None], key)
    with pytest.raises(ff.DataError, match="stands for a missing key; filter those rows out"):
        left.join(right, "key")
    assert values_in(left.join(right.filter(col("key") != default), "key")) == [1, -1]
    assert values_in(left_of([cell], key).join(right, "key")) == [1]
    known = right_of([default, cell], real)
    assert values_in(left_of([cell, default], real).join(known, "key")) == [1, 0]
    for doubtful in left, ff.concat([left_of([cell], real), left]):
        with pytest.raises(ff.DataError, match="in this one that may be the slot's default"):
            doubtful.join(known, "key")


def test_a_default_that_a_join_filled_in_matches_nothing_in_the_next():
    first = left_of([5, 6]).join(right_of([5]), "key")
    key = Slot("value", "int64", shape=[])
    with pytest.raises(ff.DataError, match="value=-1, but in this one"):
        first.join(table([key, Slot("x", "int64")], value=[0, -1], x=[1, 2]), "value")


def days_in(folder, **keys_by_name):
    """A row's value is its file's place among these."""
    for place, (name, keys) in enumerate(keys_by_name.items()):
        (folder / f"{name}.csv").write_text("key,value\n" + "".join(f"{k},{place}\n" for k in keys))
    return [folder / f"{name}.csv" for name in keys_by_name]


@pytest.mark.parametrize("ranks", [1, 2])
def test_keep_does_not_choose_among_files_whose_order_is_in_doubt(ranks, tmp_path):
    numbered = days_in(tmp_path, d8=[1, 2, 2], d9=[2, 3], d10=[4, 4, 5, 3])
    listed = days_in(tmp_path, old=[1, 3], new=[3, 2])

    def work(fleet):
        def read(paths):
            return ff.read(paths, [KEY, VALUE], fleet=fleet)

        def last_of(right):
            return values_in(left_of([2, 3, 4]).join(right, "key", fleet, keep="last"))

        def refusal_of(right):
            with pytest.raises(ff.FleetFeedError) as refusal:
                last_of(right)
            return str(refusal.value)

        shuffled = read(tmp_path / "d*.csv")
        shuffled.global_shuffle(seed=1)
        assert last_of(shuffled.filter(col("key") != 3)) == [1, -1, 2]
        assert last_of(ff.concat(map(read, numbered))) == [1, 2, 2]
        assert last_of(read(sorted(listed))) == [1, 0, -1]
        some = ff.concat([read(numbered[0]), shuffled.filter(col("key") == 3)])
        for right in read(numbered), shuffled, some:
            assert re.search(r"d10.csv' sorts before .*d8.csv.* pad those", refusal_of(right))
        assert re.search(r"key=3.*new.csv' sorts before .*the list", refusal_of(read(listed)))

    assert errors_on(ranks, work) == [None] * ranks


def test_keep_does_not_pass_over_order_by_in_silence():
    right = table(
        [KEY, VALUE], {"group_by": "key", "order_by": "value"}, key=[1] * 3, value=[5, 9, 2]
    )
    with pytest.raises(ff.DataError, match=r"not by order_by='value'.*later_rows"):
        left_of([1]).join(right, "key", keep="last")
    latest = right.filter(ff.later_rows() == 0)
    assert values_in(left_of([1]).join(latest, "key", keep="last")) == [9]


def test_a_share_of_the_other_dataset_is_not_joined_alone(tmp_path):
    paths = days_in(tmp_path, a=[1], b=[2])

    def work(fleet):
        shuffled = right_of([fleet.rank])
        shuffled.global_shuffle(fleet, seed=1)
        for right in ff.read(paths, [KEY, VALUE], fleet=fleet), shuffled:
            with pytest.raises(ff.ConfigError, match="only a share of the other dataset"):
                left_of([1, 2]).join(right, "key", ff.ALONE)

    assert errors_on(2, work) == [None] * 2


def test_slots_in_another_order_are_refused_with_a_cure():
    left, right = left_of([1, 2]), right_of([1])
    with pytest.raises(ff.ConfigError, match="downsample with a weight after any join"):
        ff.concat([left.downsample(0.5, weight="w").join(right, "key"), left.join(right, "key")])
    parts = [left.join(right, "key").downsample(0.5, weight="w"), left.join(right, "key")]
    assert [row["w"] for row in rows_in(ff.concat(parts))] == [2, 1, 1]


def priced(name, column, cell):
    slot = Slot(name, "int64", shape=[], columns=[column], default=0)
    return table([KEY, slot], **{"key": [1], column: [cell]})


def served_by(joined, folder, **expressions):
    joined.set_features(features := ff.Features(**expressions))
    features.save(folder / "features")
    return ff.Features.load(folder / "features")


@pytest.mark.parametrize("own", ["paid", "price"])
def test_a_column_of_both_sides_is_the_left_ones_in_a_request(own, tmp_path):
    joined = priced(own, "price", 3).join(priced("listed", "Price", 20), "key")
    joined = joined.join(priced("cost", "price", 100), "key")
    served = served_by(joined, tmp_path, d=col("cost") + col("listed") - col(own), x=col("listed"))
    assert [row["d"] for row in rows_in(joined)] == [117]
    for name in "price", own:
        assert served({name: [3], "listed": [20], "COST": [100]})["d"].tolist() == [117]
    assert served({"price": [3]})["d"].tolist() == [-3]
    assert served.select("x")({"price": [3]})["x"].tolist() == [0]
    assert [slot.columns for slot in served.inputs.values()] == [("price",), ("listed",), ("cost",)]


@pytest.mark.parametrize(("own", "added"), [("paid", "price"), ("price", "Price")])
def test_a_name_that_may_mean_either_side_is_not_guessed(own, added, tmp_path):
    joined = priced(own, "price", 3).join(priced(added, added, 20), "key")
    served = served_by(joined, tmp_path, left=col(own), right=col(added))
    for name, both, alone in ("left", 3, 3), ("right", 20, 0):
        for features in served, served.select(name):
            assert features({own: [3], added: [20]})[name].tolist() == [both]
            assert features({own: [3], added: [None]})[name].tolist() == [alone]
            with pytest.raises(ff.ConfigError, match="either side of a join"):
                features({added: [20]})
    assert served({own: [3]})["right"].tolist() == [0]


def test_a_ragged_key_has_one_value_or_none():
    key = Slot("key", "int64")
    assert values_in(left_of([[], [0]], key).join(right_of([[], [0], []], key), "key")) == [-1, 1]
    for left, right in ([[1, 2]], [[1]]), ([[1]], [[1, 2]]):
        with pytest.raises(ff.DataError, match=r"'key'.*a row has 2 values"):
            left_of(left, key).join(right_of(right, key), "key")


def test_with_drop_zeros_a_lone_zero_is_an_empty_list():
    key, value = Slot("key", "int64"), Slot("value", "int64")
    right = right_of([[], [], [3]], key, value, drop_zeros=True)
    joined = left_of([[], [0, 3]], key, drop_zeros=True).join(right, "key")
    assert values_in(joined) == [[0], [2]]


def stream():
    queue = ff.QueueDataset()
    queue.init(use_var=[KEY, VALUE])
    return queue


def not_loaded():
    dataset = ff.InMemoryDataset()
    dataset.init(use_var=[KEY, VALUE])
    dataset.set_filelist("absent.txt")
    return dataset


@pytest.mark.parametrize(
    ("make_other", "arguments", "problem"),
    [
        (stream, {}, "read it without stream=True"),
        (dict, {}, "join takes an InMemoryDataset"),
        (not_loaded, {}, "not loaded"),
        (lambda: left_of([1]), {}, "would add nothing"),
        (lambda: right_of([1], input_type=1), {}, "input_type=1"),
        (lambda: right_of([1]), {"on": "value"}, "on names 'value', but the slots are ['key']"),
        (lambda: right_of([1]), {"on": []}, "on must name one slot"),
        (lambda: right_of([1]), {"on": {"key": "value"}}, "not a mapping"),
        (lambda: right_of([1]), {"on": {"key"}}, "on must be a list, not set"),
        (lambda: right_of([1]), {"keep": "any"}, "keep must be 'first' or 'last'"),
        (lambda: right_of([1], Slot("key", "float32", shape=[])), {}, "holds floats"),
        (lambda: right_of([[1, 2]], Slot("key", "int64", shape=[2])), {}, "a key is one value"),
    ],
)
def test_wrong_arguments(make_other, arguments, problem):
    with pytest.raises(ff.ConfigError, match=re.escape(problem)):
        left_of([1]).join(make_other(), **{"on": "key", **arguments})


def test_a_name_on_both_sides():
    with pytest.raises(ff.ConfigError, match=r"both datasets have the slots \['value'\]"):
        left_of([1]).join(right_of([1]), "key").join(right_of([1]), "key")


def test_the_left_sides_features_stay_and_none_changes_an_added_slot_in_silence():
    left, right = left_of([5, 6]), right_of([6])
    left.set_features(ff.Features(key=col("key") + 1))
    joined = left.join(right, "key")
    assert rows_in(joined) == [{"key": 6, "value": -1}, {"key": 7, "value": 0}]
    joined.set_features(ff.Features(value=col("key") * col("value")))
    assert values_in(joined) == [-5, 0]
    for side, problem in (right, "would be lost"), (left, "would hide"):
        side.set_features(ff.Features(value=col("key") + 1))
        with pytest.raises(ff.ConfigError, match=rf"the features \['value'\] .*{problem}"):
            left.join(right, "key")


@pytest.mark.parametrize(
    ("right_on_rank_1", "arguments", "problem"),
    [
        ({}, {"keep": "last"}, "the argument keep"),
        ({"value": Slot("value", "int64", shape=[], default=0)}, {}, "the argument defaults"),
        ({"value": Slot("other", "int64", shape=[], default=-1)}, {}, "field 2"),
    ],
)
def test_ranks_that_differ(right_on_rank_1, arguments, problem):
    def work(fleet):
        other, own = (right_on_rank_1, arguments) if fleet.rank else ({}, {})
        left_of([1]).join(right_of([fleet.rank], **other), "key", fleet, **own)

    assert all(f"the ranks differ in {problem}" in each for each in errors_on(2, work))


def test_side_tables_must_be_the_same_on_all_trainers_and_shares_of_one_fleet(tmp_path):
    for rank in range(2):
        (tmp_path / f"{rank}.csv").write_text(f"key,value\n1,{rank}\n")

    def with_side_table(fleet):
        other = ff.read(tmp_path / f"{fleet.rank}.csv", [KEY, VALUE], fleet=ff.ALONE)
        assert values_in(left_of([1]).join(other, "key", ff.ALONE)) == [fleet.rank]
        left_of([1]).join(other, "key", fleet)

    def with_strangers(fleet):
        other = ff.read(tmp_path, [KEY, VALUE], fleet=thread_fleets(3)[0])
        left_of([1]).join(other, "key", fleet)

    assert all("they have different rows" in each for each in errors_on(2, with_side_table))
    assert "another fleet" in errors_on(1, with_strangers)[0]


def test_a_server_reads_each_slot_as_its_own_side_did(tmp_path):
    (tmp_path / "right.csv").write_text("key;value\n1;2,5\n")
    slots, settings = [KEY, Slot("value", "float32", shape=[])], {"delimiter": ";", "decimal": ","}
    right = ff.read(tmp_path / "right.csv", slots, fleet=ff.ALONE, missing_value=-1, **settings)
    joined = left_of([1, 2]).join(right, "key")
    joined.set_features(features := ff.Features(value=col("value") * col("key")))
    features.save(tmp_path / "features")
    served = ff.Features.load(tmp_path / "features")({"key": [1, 2], "value": ["2,5", None]})
    assert served["value"].tolist() == values_in(joined) == [2.5, -2]


def test_parts_with_different_defaults():
    other = Slot("value", "int64", shape=[], default=0)
    with pytest.raises(ff.ConfigError, match="different defaults for the slot 'value'"):
        left_of([3]).join(ff.concat([right_of([1]), right_of([2], value=other)]), "key")


def test_a_lack_of_memory_on_one_rank_fails_all_alike():
    def work(fleet):
        left = left_of(range(fleet.rank, 6000, 2), memory_limit=[None, 120_000][fleet.rank])
        left.join(right_of([fleet.rank]), "key", fleet)

    for outcome in on_every_rank(work, thread_fleets(2)):
        assert outcome["error"] == "FleetError"
        assert "rank 1: the join would need" in outcome["message"]


def test_a_right_side_beyond_the_budget_needs_a_disk(monkeypatch):
    monkeypatch.setattr("fleetfeed.dataset.store.budget.LEAST_BUFFER_BYTES", 4000)
    with pytest.raises(ff.DataError, match=r"need \d+ more bytes.*set spill_dir on its left side"):
        left_of([1], memory_limit=9000).join(right_of(range(2000)), "key")


def test_a_refusal_tells_the_limit_from_the_buffers_on_top_of_it():
    work = Budget(9000, name="memory_limit=9000").for_work().holding(1).for_work()
    with pytest.raises(ff.DataError, match="and the room for buffers on top of memory_limit=9000 "):
        work.require(1 << 30, "the join")


def test_without_a_disk_the_refusal_names_a_limit_that_is_enough():
    left, right = left_of(range(20_000), memory_limit=800_000), right_of(range(9))
    with pytest.raises(ff.DataError, match=r"the join would need .* set spill_dir") as refusal:
        left.join(right, "key")
    needed, spare = map(int, re.search(r"need (\d+) .* leaves (\d+)", str(refusal.value)).groups())
    left.update_settings(memory_limit=800_000 + needed - spare)
    assert left.join(right, "key").get_memory_data_size() == 20_000
