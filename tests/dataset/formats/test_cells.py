"""A cell means the same in every format."""

import datetime
import json
import math
import random
import re

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from format_samples import example_of, hashes, read, tfrecord_of
from samples import NO_TEXT, dataset_of, loaded, rows_of

import fleetfeed as ff

EPOCH = datetime.datetime(1970, 1, 1)


def in_every_format(tmp_path, text, slot, **settings):
    """The values or the error that this cell gives, which must be the same everywhere."""
    results = []
    pyarrow.csv.write_csv(table := pa.table({"n": [1], "x": [text]}), tmp_path / "csv")
    pq.write_table(table, tmp_path / "parquet")
    (tmp_path / "jsonl").write_text(json.dumps({"x": text}))
    (tmp_path / "tfrecord").write_bytes(tfrecord_of([example_of(x=[text])]))
    (tmp_path / "slot:value").write_text(f"n:1 x:{text}")
    formats = ["csv", "parquet", "jsonl"] + ["slot:value"] * (text.split() == [text])
    for data_format in formats + ["tfrecord"] * bool(slot.separator):
        options = {"data_format": data_format, "use_var": [slot], **NO_TEXT, **settings}
        try:
            [[values]] = rows_of(loaded([tmp_path / data_format], **options))
            results.append(values)
        except ff.DataError as error:
            results.append(error.args[0].partition("; the line")[0])
    assert results == results[:1] * len(results)
    return results[0]


def x(dtype, *shape, **arguments):
    return ff.Slot("x", dtype, *shape, **arguments)


IDS, FLOATS, HASHED, TIMES = x("int64"), x("float32"), x("int64", hashed=True), x("time")
STRINGS = "007", "7.0", "NULL", "[1, 2]", "a|b", " é ", "2024-01-01"


@pytest.mark.parametrize(
    ("text", "slot", "settings", "expected"),
    [
        *((text, IDS, {}, []) for text in ["", "\\N", "NA", "NULL", "null", "N/A", "nan", "[]"]),
        *((text, FLOATS, {}, []) for text in ["\\N", "NA", "None", "<NA>", "#N/A"]),
        *((text, HASHED, {}, hashes(text)) for text in ["NA", "NULL", "007", "[deleted]"]),
        ("\\N", HASHED, {}, []),
        ("NA", HASHED, {"null_values": ["NA"]}, []),
        ("-", FLOATS, {"null_values": ["-"]}, []),
        ("-1.0", IDS, {"null_values": ["-1"]}, []),
        *((text, IDS, {}, [100000]) for text in ["100000.0", "1e+05", "1.0E5", " 100000 "]),
        ("1.234567890120000000e+11", IDS, {}, [123456789012]),
        ("1001-10-12", IDS, {"list_separator": "-"}, [1001, 10, 12]),
        ("[none of ... it]", HASHED, {"list_separator": " "}, hashes("none", "of", "...", "it")),
        ("[red, null]", HASHED, {"list_separator": ","}, hashes("red")),
        *((text, HASHED, {}, hashes(text)) for text in ["[-]", "[...]", "[1 ...]"]),
        ("[TRUE, false]", IDS, {}, [1, 0]),
        ("True", FLOATS, {}, [1]),
        ("[[1. 2.]\n [3. 4.]]", FLOATS, {}, [1, 2, 3, 4]),
        ("[np.int64(1), None, np.float64(2.0)]", IDS, {}, [1, 2]),
        *((text, HASHED, {}, hashes(41, 42)) for text in ["[41 42]", "[41,42]", "['41' '42']"]),
        ("[42]", HASHED, {"list_separator": "|"}, hashes(42)),
        ("['a|b', 'None', None, '']", HASHED, {"list_separator": "|"}, hashes("a|b", "None")),
        ('["\\u00e9\\ud83d\\ude00\\nz"]', HASHED, {}, hashes("é😀\nz")),
        ("[red, dark blue]", HASHED, {"list_separator": ","}, hashes("red", "dark blue")),
        ("[a] lamp [b]", HASHED, {"list_separator": ","}, hashes("[a] lamp [b]")),
        ("a^^b^\\N^", HASHED, {"list_separator": "^"}, hashes("a", "b")),
        ("1||NA|2", IDS, {"list_separator": "|"}, [1, 2]),
        (
            "1||3",
            ff.Slot("x", "float32", [3]),
            {"list_separator": "|", "missing_value": 9},
            [1, 9, 3],
        ),
        ("NA", ff.Slot("x", "float32", [2]), {"missing_value": 9}, [9, 9]),
        ("1970-01-02", IDS, {}, [86400]),
        ("1970/01/02 00:01", IDS, {"list_separator": " "}, [86460]),
        ("1969-12-31T23:59:59.9Z", IDS, {}, [-1]),
        ("2024-02-29T01:00:00+01:00", IDS, {}, [1709164800]),
        ("2024-02-29 00:00:00 UTC", IDS, {}, [1709164800]),
        ("29/02/2024", IDS, {"time_format": "%d/%m/%Y"}, [1709164800]),
        ("29", IDS, {"time_format": "%d/%m/%Y"}, [29]),
        (
            "29 Feb 24 1:00:05.25 AM -0100",
            IDS,
            {"time_format": "%d %b %y %I:%M:%S.%f %p %z"},
            [1709172005],
        ),
        ("24022901", IDS, {"time_format": {"x": "%y%m%d%H"}}, [1709168400]),
        (" red\t", HASHED, {}, hashes("red")),
        ("7.0", x("int64", hashed="text"), {}, hashes("7.0")),
        ("a|b", x("int64", [], hashed=True), {"list_separator": "|"}, hashes("a|b")),
        ("1;2", x("int64", separator=";"), {"list_separator": "|"}, [1, 2]),
        ("1;;2", x("int64", separator=";", default=-1), {}, [1, -1, 2]),
        ("1;;2", x("int64", separator=";", default=-1, skip_missing=True), {}, [1, 2]),
        ("", x("int64", separator=";", default="4;5"), {}, [4, 5]),
        ("NULL", x("float32", [2], default=[1, 2]), {"missing_value": 9}, [1, 2]),
        ("-1", x("int64", [], default=-1), {"null_values": ["-1"]}, [-1]),
        ("", x("int64", [], hashed=True, default="nobody"), {}, hashes("nobody")),
        ("", x("int64", [], buckets=10, default=17), {}, [7]),
        ("", x("time", [], default=datetime.date(1970, 1, 2)), {}, [86400 * 10**6]),
        ("1969-12-31T23:59:59.999999Z", TIMES, {}, [-1]),
        ("9999-12-31", TIMES, {}, [253402214400 * 10**6]),
        (
            "1/1/1970 1:00:00.25 PM",
            TIMES,
            {"time_format": "%d/%m/%Y %I:%M:%S.%f %p"},
            [46800250000],
        ),
        ("1700000000.123456", x("time", unit="s"), {}, [1700000000123456]),
        ("1700000000123456789", x("time", unit="ns"), {}, [1700000000123456]),
        ("1970-01-02", x("time", unit="ms"), {}, [86400 * 10**6]),
        *((text, x("string", []), {"list_separator": "|"}, [text]) for text in STRINGS),
        ("a| é", x("string", separator="|"), {}, ["a", " é"]),
    ],
)
def test_what_a_text_means(tmp_path, text, slot, settings, expected):
    assert in_every_format(tmp_path, text, slot, **settings) == expected


@pytest.mark.parametrize(
    ("text", "slot", "settings", "words"),
    [
        ("1.5", IDS, {}, "expected an integer id"),
        ("9007199254740993.0", IDS, {}, "may have rounded"),
        *(
            (text, IDS, {}, "may have rounded")
            for text in ["1.23457E+11", "1.23456789e+09", "12e3"]
        ),
        ("12.000", IDS, {}, "expected an integer id"),
        ("[1 2 3 ... 7 8 9]", HASHED, {}, "numpy left out"),
        ("-", FLOATS, {}, "null_values="),
        ("NA", IDS, {"null_values": []}, "null_values="),
        ("01/02/2024", IDS, {}, "time_format="),
        ("2023-02-29", IDS, {}, "time_format="),
        ("01/02/24", IDS, {"time_format": "%d/%m/%Y"}, "time_format="),
        ("2024-01-01", FLOATS, {}, 'the type "time"'),
        ("red", IDS, {}, "hashed=True"),
        ("1700000000", TIMES, {}, "unit="),
        ("1700000000123", x("time", unit="s"), {}, "in the slot's unit"),
        ("", x("time", []), {}, "default="),
        ("99", IDS, {"time_format": {"x": "%Y%m%d"}}, "time_format does not fit"),
        ("1,234", IDS, {}, "thousands"),
    ],
)
def test_a_text_without_one_meaning_is_refused(tmp_path, text, slot, settings, words):
    assert words in in_every_format(tmp_path, text, slot, **settings)


@pytest.mark.parametrize(("text", "value"), [("7.0", 7), ("1e+05", 100000), ("True", 1)])
def test_text_that_may_spell_another_value_is_hashed_only_when_told_how(tmp_path, text, value):
    with pytest.raises(ff.DataError, match=r'hashed="text" .* hashed="value"'):
        read(tmp_path / "a", f"x\n{text}", "csv", use_var=[HASHED])
    for how, word in ("text", text), ("value", value):
        rows = read(tmp_path / "a", f"x\n{text}", "csv", use_var=[x("int64", hashed=how)])
        assert rows == [[hashes(word)]]


@pytest.mark.parametrize("slot", [HASHED, x("string")])
def test_text_in_another_encoding_is_refused(tmp_path, slot):
    with pytest.raises(ff.DataError, match="UTF-8"):
        read(tmp_path / "a", "x\ncafé".encode("latin-1"), "csv", use_var=[slot])


def test_times_agree_with_python(tmp_path):
    draw = random.Random(0)
    seconds = [draw.randrange(-(5 * 10**10), 25 * 10**10) for _ in range(2000)]
    text = "\n".join(["x", *(str(EPOCH + datetime.timedelta(seconds=each)) for each in seconds)])
    assert read(tmp_path / "a", text, "csv", use_var=[IDS]) == [[[each]] for each in seconds]


@pytest.mark.parametrize(
    ("column", "slot", "settings", "expected"),
    [
        (pa.array([7.0, None, math.nan]), HASHED, {}, [hashes(7), [], []]),
        (np.array([7.0, math.nan]), IDS, {}, [[7], []]),
        (np.array([-1, 3]), IDS, {"null_values": ["-1"]}, [[], [3]]),
        (np.array([-0.1, 3], "float32"), FLOATS, {"null_values": ["-0.1"]}, [[], [3]]),
        (np.array([19700102]), IDS, {"time_format": {"x": "%Y%m%d"}}, [[86400]]),
        (np.array(["1970-01-02", "NaT"], "datetime64[D]"), IDS, {}, [[86400], []]),
        ([datetime.date(1970, 1, 2)], IDS, {"time_format": {"x": "%Y%m%d"}}, [[86400]]),
        (pa.array([-1, 1999], pa.timestamp("ms", "Asia/Tokyo")), IDS, {}, [[-1], [1]]),
        (pa.array(["a", None], pa.string_view()), HASHED, {}, [hashes("a"), []]),
        (np.array([1, -1], "datetime64[ns]"), TIMES, {}, [[0], [-1]]),
        (np.array([1.5, math.nan]), x("time", unit="s"), {}, [[1500000], []]),
        ([7, None], x("string", [], default=""), {}, [["7"], [""]]),
        (["", "\\N"], x("string", []), {}, [[""], ["\\N"]]),
        (["0.5", "NA"], FLOATS, {}, [[0.5], []]),
    ],
)
def test_what_a_typed_value_means(column, slot, settings, expected):
    dataset = dataset_of([], ff.QueueDataset, use_var=[slot], **NO_TEXT, **settings)
    dataset.set_data({"x": column})
    assert rows_of(dataset) == [[values] for values in expected]


@pytest.mark.parametrize(
    ("data_format", "text", "settings"),
    [
        ("multislot", "1 5", {"delimiter": "|"}),
        ("slot:value", "label:5", {"delimiter": ";"}),
        ("libsvm", "5 1:1", {"extra_tokens": "ignore"}),
        ("jsonl", '{"label": 5}', {"decimal": ","}),
        ("jsonl", '{"label": 5}', {"column_names": ["a"]}),
    ],
)
def test_a_setting_that_a_format_does_not_use_gets_a_warning(tmp_path, data_format, text, settings):
    with pytest.warns(RuntimeWarning, match=f"the setting {next(iter(settings))} has no effect"):
        rows = read(
            tmp_path / "a", text, data_format, use_var=[ff.Slot("label", "int64")], **settings
        )
    assert rows == [[[5]]]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"time_format": "%Y%m%d"}, "fits ids too"),
        ({"time_format": "%Y-%m-%d %Z"}, "only the directives"),
        ({"time_format": "%H:%M"}, "must have a year"),
        ({"time_format": {"y": "%Y%m%d"}}, "names 'y'"),
        ({"time_format": "%Y-%m-%d %I:%M"}, "%p"),
        ({"null_values": "NA"}, "must be a list"),
        ({"quote": "ab"}, "one mark"),
        ({"delimiter": "'", "quote": "'"}, "must not hold the quote"),
    ],
)
def test_wrong_settings_are_named(settings, words):
    with pytest.raises(ff.ConfigError, match=re.escape(words)):
        dataset_of([], use_var=[IDS], **settings)
