"""A cell means the same in every format."""

import datetime
import json
import math
import random
import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from format_samples import hashes, read
from samples import NO_TEXT, dataset_of, loaded, rows_of

import fleetfeed as ff

MISSING = -7.0
EPOCH = datetime.datetime(1970, 1, 1)


def draw_word(draw):
    letters = "".join(draw.choices("abé,;|'\"\\ [\t😀", k=draw.randrange(6)))
    return draw.choice([f"w{letters}z", "NA", "null", "None", "007", "1.0", "True", "[deleted]"])


def draw_time(draw):
    return EPOCH + datetime.timedelta(seconds=draw.randrange(-(10**9), 4 * 10**9), milliseconds=500)


# For each kind of column: its slot's arguments, a random value, and what a batch must hold for it.
KINDS = {
    "id": ({"dtype": "int64"}, lambda d: d.randrange(-(2**40), 2**40), lambda v: v),
    "flag": ({"dtype": "int64"}, lambda d: d.random() < 0.5, int),
    "price": ({"dtype": "float32"}, lambda d: d.randrange(-4000, 4000) / 16, float),
    "word": ({"dtype": "int64", "hashed": True}, draw_word, lambda v: hashes(v)[0]),
    "time": ({"dtype": "int64"}, draw_time, lambda v: math.floor((v - EPOCH).total_seconds())),
}


def draw_table(seed):
    """Columns with gaps, their slots, and the rows that those must give."""
    draw, count = random.Random(seed), 25
    columns, slots = {"row": list(range(count))}, [ff.Slot("row", "int64", [1])]
    expected = [[[number]] for number in range(count)]
    for name, (arguments, draw_value, meaning) in KINDS.items():
        gaps = draw.choice([0, 0.3, 0.9])

        def maybe(draw_value=draw_value, gaps=gaps):
            return None if draw.random() < gaps else draw_value(draw)

        columns[name] = [maybe() for _ in range(count)]
        slots.append(ff.Slot(name, **arguments))
        cells = [[[value] for value in columns[name]]]
        if name != "time":
            lists = [[maybe() for _ in range(draw.randrange(4))] for _ in range(count)]
            columns[f"{name}s"] = [None if draw.random() < gaps / 3 else each for each in lists]
            slots.append(ff.Slot(f"{name}s", **arguments))
            cells.append(columns[f"{name}s"])
        for row, *own in zip(expected, *cells, strict=True):
            row += [[meaning(v) for v in values or [] if v is not None] for values in own]
    pairs = [[draw.choice([None, 0.5, 2.0]), draw.choice([None, -1.0])] for _ in range(count)]
    columns["pair"] = [draw.choice([None, pair, pair]) for pair in pairs]
    slots.append(ff.Slot("pair", "float32", [2]))
    for row, pair in zip(expected, columns["pair"], strict=True):
        row.append([MISSING if value is None else value for value in pair or [None, None]])
    return columns, slots, expected


def write_stream(table, path):
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=7)


def write_json(columns, path):
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    present = ({name: v for name, v in row.items() if v is not None} for row in rows)
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in present))


def write_orc(columns, path):
    """ORC has no type for a column of nothing but nulls."""
    table = pa.table(columns)
    types = {"null": pa.int8(), "list<item: null>": pa.list_(pa.int8())}
    schema = pa.schema((each.name, types.get(str(each.type), each.type)) for each in table.schema)
    pyarrow.orc.write_table(table.cast(schema), path)


def with_json_lists(columns):
    return {
        name: [json.dumps(v) if isinstance(v, list) else v for v in values]
        for name, values in columns.items()
    }


WRITERS = [
    ("csv", lambda c, path: pd.DataFrame(c).to_csv(path)),
    ("csv", lambda c, path: pd.DataFrame(c).to_csv(path, sep="\t", index_label=False)),
    ("csv", lambda c, path: pd.DataFrame(c).to_csv(path, sep=";", index=False, na_rep="\\N")),
    ("csv", lambda c, path: pyarrow.csv.write_csv(pa.table(with_json_lists(c)), path)),
    ("parquet", lambda c, path: pd.DataFrame(c).to_parquet(path)),
    ("parquet", lambda c, path: pq.write_table(pa.table(c), path, row_group_size=4)),
    ("arrow", lambda c, path: pyarrow.feather.write_feather(pa.table(c), path, chunksize=6)),
    ("arrow", lambda c, path: write_stream(pa.table(c), path)),
    ("orc", write_orc),
    ("jsonl", write_json),
    (
        "jsonl",
        lambda c, path: pd.DataFrame(c).to_json(
            path, orient="records", lines=True, date_format="iso"
        ),
    ),
]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.filterwarnings("ignore:no record has a value", "ignore:each row has one cell more")
def test_a_random_table_gives_the_same_rows_however_it_is_saved(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("fleetfeed.dataset.formats.lines.CHUNK_BYTES", 900 if seed % 2 else 1 << 19)
    columns, slots, expected = draw_table(seed)
    options = {"use_var": slots, "missing_value": MISSING, **NO_TEXT}
    for number, (data_format, write) in enumerate(WRITERS):
        write(columns, path := tmp_path / str(number))
        assert rows_of(loaded([path], data_format=data_format, **options)) == expected, number
    for data in columns, pd.DataFrame(columns), pa.table(columns):
        dataset = dataset_of([], ff.QueueDataset, **options)
        dataset.set_data(data)
        assert rows_of(dataset) == expected


def in_every_format(tmp_path, text, slot, **settings):
    """The values or the error that this cell gives, which must be the same everywhere."""
    results = []
    pyarrow.csv.write_csv(table := pa.table({"n": [1], "x": [text]}), tmp_path / "csv")
    pq.write_table(table, tmp_path / "parquet")
    (tmp_path / "jsonl").write_text(json.dumps({"x": text}))
    (tmp_path / "slot:value").write_text(f"n:1 x:{text}")
    for data_format in "csv", "parquet", "jsonl", "slot:value":
        if data_format == "slot:value" and text.split() != [text]:
            continue
        options = {"use_var": [slot], "parse_strings": True, **NO_TEXT, **settings}
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "no record has a value")
                [[values]] = rows_of(
                    loaded([tmp_path / data_format], data_format=data_format, **options)
                )
            results.append(values)
        except ff.DataError as error:
            results.append(error.args[0].partition("; the line")[0])
    assert results == results[:1] * len(results)
    return results[0]


IDS, FLOATS, HASHED = (
    ff.Slot("x", "int64"),
    ff.Slot("x", "float32"),
    ff.Slot("x", "int64", hashed=True),
)


@pytest.mark.parametrize(
    ("text", "slot", "settings", "expected"),
    [
        *((text, IDS, {}, []) for text in ["", "\\N", "NA", "NULL", "null", "N/A", "nan", "[]"]),
        *((text, FLOATS, {}, []) for text in ["\\N", "NA", "None", "<NA>", "#N/A"]),
        *((text, HASHED, {}, hashes(text)) for text in ["NA", "NULL", "7.0", "True", "[deleted]"]),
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
        ('["\\u00e9\\ud83d\\ude00\\n"]', HASHED, {}, hashes("é😀\n")),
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
        ("2024-01-01", FLOATS, {}, "needs an int64 slot"),
        ("99", IDS, {"time_format": {"x": "%Y%m%d"}}, "time_format does not fit"),
        ("1,234", IDS, {}, "thousands"),
    ],
)
def test_a_text_without_one_meaning_is_refused(tmp_path, text, slot, settings, words):
    assert words in in_every_format(tmp_path, text, slot, **settings)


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
        ("multislot", "1 5", {"list_separator": "|"}),
        ("multislot", "1 5", {"missing_value": 0}),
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
        ({"null_values": "NA"}, "must be a list"),
        ({"quote": "ab"}, "one mark"),
        ({"delimiter": "'", "quote": "'"}, "must not hold the quote"),
    ],
)
def test_wrong_settings_are_named(settings, words):
    with pytest.raises(ff.ConfigError, match=re.escape(words)):
        dataset_of([], use_var=[IDS], **settings)
