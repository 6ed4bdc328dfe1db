"""Parquet, and tables in memory."""

import datetime
import json
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from cluster import own_rank
from format_samples import hashes, table_of
from samples import NO_TEXT, SLOTS, dataset_of, loaded, make_rows, rows_of, shards

import fleetfeed as ff
from fleetfeed.dataset.formats import tables
from fleetfeed.dataset.io import pieces


def from_data(data, slots, kind=ff.InMemoryDataset, **settings):
    dataset = dataset_of([], kind, use_var=slots, **{**NO_TEXT, **settings})
    dataset.set_data(data)
    getattr(dataset, "load_into_memory", lambda: None)()
    return dataset


@pytest.mark.parametrize("kind", [ff.InMemoryDataset, ff.QueueDataset])
def test_parquet_and_arrow_give_the_rows_of_the_text(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(tables, "ROWS_PER_CHUNK", 37)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 3000)
    rows = make_rows(500)
    pq.write_table(table_of(rows), tmp_path / "a", row_group_size=60)
    dataset = dataset_of([tmp_path / "a"], kind, data_format="parquet", thread_num=3)
    getattr(dataset, "load_into_memory", lambda: None)()
    assert rows_of(dataset) == rows
    sliced = pa.concat_tables([table_of(rows[:90]), table_of(rows[90:])]).slice(7)
    assert (
        rows_of(from_data(sliced, SLOTS, kind, parse_ins_id=True, parse_content=True)) == rows[7:]
    )


def test_numpy_arrays_raggeds_and_lists_are_columns_too():
    data = {
        "grid": np.arange(12, dtype=np.float16).reshape(3, 2, 2)[::-1],
        "big": np.array([0, 2**63, 2**64 - 1], np.uint64),
        "flag": np.array([True, False, True]),
        "tags": ff.Ragged(np.array([9, 1, 2, 3], np.int8), np.array([1, 3, 3, 4])),
        "more": [[2**64 - 1, 5], [], [7]],
    }
    slots = [
        ff.Slot("grid", "float32", [2, 2]),
        ff.Slot("pair", "int64", [2], columns=["big", "flag"]),
        ff.Slot("all", "int64", columns=["tags", "more"]),
    ]
    assert rows_of(from_data(data, slots)) == [
        [[8, 9, 10, 11], [0, 1], [1, 2, -1, 5]],
        [[4, 5, 6, 7], [-(2**63), 0], []],
        [[0, 1, 2, 3], [-1, 1], [3, 7]],
    ]


def test_a_column_that_no_slot_reads_may_hold_anything():
    frame = pd.DataFrame({"x": [1, 2], "y": [1, "a"]})
    assert rows_of(from_data(frame, [ff.Slot("x", "int64")])) == [[[1]], [[2]]]


@pytest.mark.parametrize("scale", [0, 2, 18])
def test_whole_decimals_are_exact_ids(scale):
    table = pa.table({"x": pa.array([Decimal(2**64 - 2), None], pa.decimal128(38, scale))})
    slots = [ff.Slot("x", "int64"), ff.Slot("word", "int64", columns=["x"], hashed=True)]
    assert rows_of(from_data(table, slots)) == [[[-2], hashes(2**64 - 2)], [[], []]]


def test_a_uuid_is_its_text_and_bytes_are_hashed_whole(tmp_path):
    key, raw = uuid.UUID(int=2**100 + 255), [b"[1 2]", b"\\N", b" \xff|"]
    table = pa.table({"key": pa.array([key.bytes] * 3, pa.uuid()), "raw": raw})
    pq.write_table(table, tmp_path / "a", store_schema=False)
    slots = [ff.Slot(name, "int64", hashed=True) for name in ("key", "raw")]
    slots.append(ff.Slot("text", "string", columns=["key"]))
    options = {"use_var": slots, "data_format": "parquet", "list_separator": "|", **NO_TEXT}
    assert rows_of(loaded([tmp_path / "a"], **options)) == [
        [hashes(key), hashes(each), [str(key)]] for each in raw
    ]


def test_a_map_is_read_as_its_keys_and_its_values(tmp_path):
    maps = [{"a": 0.5, "b": 2.0}, None, {}]
    pq.write_table(
        pa.table({"m": pa.array(maps, pa.map_(pa.string(), pa.float32()))}), tmp_path / "parquet"
    )
    (tmp_path / "jsonl").write_text("".join(json.dumps({"m": each}) + "\n" for each in maps))
    slots = [ff.Slot("m.keys", "string"), ff.Slot("m.values", "float32")]
    for kind in "parquet", "jsonl":
        options = {"data_format": kind, **NO_TEXT}
        rows = rows_of(loaded([tmp_path / kind], use_var=slots, **options))
        assert rows == [[["a", "b"], [0.5, 2]], [[], []], [[], []]]
        with pytest.raises(ff.DataError, match=r"a\.keys and a\.values"):
            loaded([tmp_path / kind], use_var=[ff.Slot("m", "float32", default=0)], **options)


def test_an_object_is_never_a_map_in_some_rows_only(tmp_path):
    both = [ff.Slot("m.keys", "string"), ff.Slot("m.values", "int64")]

    def rows(*objects, slots=both):
        (tmp_path / "a").write_text("".join(json.dumps({"m": each}) + "\n" for each in objects))
        return rows_of(loaded([tmp_path / "a"], use_var=slots, data_format="jsonl", **NO_TEXT))

    structs = {"keys": ["a"], "values": [1]}, {"keys": None}, {"values": [2]}, {}, {"keys": 7}
    assert rows(*structs) == [[["a"], [1]], [[], []], [[], [2]], [[], []], [["7"], []]]
    for objects in [structs[0], {"a": 1}], [{"a": 1}, {"keys": 1}]:
        with pytest.raises(ff.DataError, match=r"line 2.* others look like maps"):
            rows(*objects)
    with pytest.raises(ff.DataError, match="read the keys too"):
        rows({"a": 1}, slots=both[1:])


def test_no_default_stands_in_for_an_index_that_pandas_saved_as_a_range(tmp_path):
    frame = pd.DataFrame({"y": [0, 1, 0]}, pd.RangeIndex(10, 16, 2, name="user"))
    slots = [ff.Slot("user", "int64", [], default=-1)]
    frame.to_parquet(path := tmp_path / "a.parquet")
    with pytest.raises(ff.DataError, match=r"slot 'user'.* reset_index"):
        ff.read(path, slots, fleet=ff.ALONE)
    assert rows_of(ff.read(path, [ff.Slot("y", "int64", [])], fleet=ff.ALONE)) == [
        [[0]],
        [[1]],
        [[0]],
    ]
    dataset = ff.QueueDataset()
    dataset.init(use_var=slots)
    dataset.set_data(pq.read_table(path))
    assert rows_of(dataset) == [[[10]], [[12]], [[14]]]


def test_far_timestamps_are_exact_or_refused(tmp_path):
    table = pa.table({"x": [datetime.datetime(9999, 12, 31)]})
    options = {"use_var": [ff.Slot("x", "time")], **NO_TEXT}
    pq.write_table(table, tmp_path / "parquet", use_deprecated_int96_timestamps=True)
    rows = rows_of(loaded([tmp_path / "parquet"], data_format="parquet", **options))
    assert rows == [[[253_402_214_400 * 10**6]]]
    pyarrow.orc.write_table(table, tmp_path / "orc")
    with pytest.raises((ff.DataError, ff.ConfigError), match="1678 to 2261"):
        loaded([tmp_path / "orc"], data_format="orc", **options)


def test_strings_hash_alike_in_every_format(tmp_path):
    expected = [[hashes("é"), hashes(12)], [[], hashes(-3)], [[], []]]
    slots = [ff.Slot("word", "int64", hashed=True), ff.Slot("code", "int64", hashed=True)]
    data = {"word": ["é", "", None], "code": [12, -3, None]}
    assert rows_of(from_data(data, slots)) == expected
    assert rows_of(from_data(pa.table(data), slots)) == expected
    assert rows_of(from_data({"word": np.array([["a", "b"]])}, slots[:1])) == [[hashes("a", "b")]]
    for kind, text in (
        ("csv", "word,code\né,12\n,-3\n,\n"),
        ("slot:value", "word:é code:12\ncode:-3\nz:1"),
    ):
        (tmp_path / "a").write_text(text)
        assert (
            rows_of(loaded([tmp_path / "a"], use_var=slots, data_format=kind, **NO_TEXT))
            == expected
        )


@pytest.mark.parametrize(
    ("slot", "column", "words"),
    [
        (ff.Slot("x", "int64"), [1.0, 0.9], "expected an integer id, found '0.9'"),
        (ff.Slot("x", "int64"), [1.0, 2.0**60], "may have rounded"),
        (ff.Slot("x", "int64", [2]), [[1, 2], [2, None]], "is missing"),
        (ff.Slot("x", "int64", [1]), [1, None], "is missing"),
        (ff.Slot("x", "float32", [1]), [1.0, None], "default="),
        (ff.Slot("x", "float32", [2]), [[1, 2], [3]], "width 2, but its count is 1"),
        (ff.Slot("x", "float32"), [1.0, 1e39], "float32 cannot hold"),
    ],
)
def test_a_bad_row_is_named_by_its_number_or_skipped(tmp_path, monkeypatch, slot, column, words):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 300)
    pq.write_table(pa.table({"x": column[:1] * 40 + column}), tmp_path / "a", row_group_size=7)
    options = {"use_var": [slot], "data_format": "parquet", **NO_TEXT}
    with pytest.raises(ff.DataError, match=f"a, line 42, slot 'x': .*{words}"):
        loaded([tmp_path / "a"], **options)
    with pytest.warns(RuntimeWarning, match="skipped 1 bad lines and kept 41"):
        loaded([tmp_path / "a"], on_error="skip", **options)


@pytest.mark.parametrize(
    ("data", "error", "words"),
    [
        ({"y": [1]}, ff.DataError, "no column 'x' .* among 'y'"),
        ({"x": [1], "y": [1, 2]}, ff.ConfigError, r"have \[1, 2\] rows"),
        ({"x": np.array([123456789], "float32")}, ff.DataError, "may have rounded"),
        ({"x": [2**64]}, ff.DataError, "does not fit in 64 bits"),
        ({"x": np.array([1], "timedelta64[s]")}, ff.DataError, "neither numbers, strings nor"),
        (pd.DataFrame({"x": pd.period_range("2024", periods=1)}), ff.DataError, "pandas.period"),
        ({"x": np.array([1j])}, ff.DataError, "cannot use the column 'x'"),
        ({"x": [1, "a", {}]}, ff.DataError, "cannot use the column 'x'"),
        ({"x": np.array([[1], 2], object)}, ff.DataError, "cannot use the column 'x'"),
        ({"x": np.array(1)}, ff.ConfigError, "must be an array or a list"),
        ({"x": "123"}, ff.ConfigError, "must be an array or a list"),
        ({"x": ["seven"]}, ff.DataError, "expected an integer id, found 'seven'"),
        ({"x": ff.Ragged(np.array([1]), np.array([0, 2]))}, ff.DataError, "offsets do not fit"),
        ([1, 2], ff.ConfigError, "must be a table"),
    ],
)
def test_a_table_that_cannot_be_used_is_named(data, error, words):
    with pytest.raises(error, match=words):
        from_data(data, [ff.Slot("x", "int64")])


def test_parquet_is_recognised_and_its_damage_named(tmp_path):
    pq.write_table(table_of(make_rows(50)), path := tmp_path / "a")
    with pytest.raises(ff.DataError, match='data_format="parquet"'):
        loaded([path])
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ff.DataError, match="Parquet data is damaged"):
        loaded([path], data_format="parquet")


def shuffle_tables():
    rows = make_rows(30, first=30 * own_rank())
    dataset = from_data(table_of(rows), SLOTS, parse_ins_id=True, parse_content=True)
    dataset.global_shuffle(ff.init(), seed=7)
    return rows_of(dataset)


def test_tables_in_memory_are_numbered_by_rank(cluster):
    assert cluster.run(shuffle_tables, 2) == shards(make_rows(60), 7, 0, 2)


@pytest.mark.parametrize("nested", [False, True])
def test_integers_of_mixed_sign_keep_their_values(nested):
    numbers = [-1, 2**63, 5]

    def read(slot):
        return rows_of(from_data({"x": [[n] for n in numbers] if nested else numbers}, [slot]))

    assert read(ff.Slot("x", "float32")) == [[[float(n)]] for n in numbers]
    assert read(ff.Slot("x", "int64")) == [[[-1]], [[-(2**63)]], [[5]]]
    hashed = ff.Slot("x", "int64", hashed=True)
    assert read(hashed) == rows_of(from_data({"x": list(map(str, numbers))}, [hashed]))


@pytest.mark.parametrize("offsets", [[-2, -1, 3], [0, 2, 1], [0, 1, 4], [0, 1.5, 3]])
def test_offsets_that_do_not_fit_their_values_are_refused(tmp_path, offsets):
    slots, data = [ff.Slot("x", "int64")], {"x": ff.Ragged(np.arange(3), np.array(offsets))}
    with pytest.raises(ff.DataError, match="offsets do not fit"):
        from_data(data, slots)
    with pytest.raises(ff.ConfigError, match="offsets do not fit"):
        ff.FileInstantDataset.write(tmp_path / "records", slots, [data])
