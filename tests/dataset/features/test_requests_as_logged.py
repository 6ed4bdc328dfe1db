"""Random tables in each format: a row that is sent as a request gives its values of training."""

import csv
import json
import math
import random
import warnings
from collections import Counter
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet
import pytest
from format_samples import NAMES, example_of, tfrecord_of

import fleetfeed as ff

ROWS, TABLES = 12, 12
HALFWAY = (1 + float(np.nextafter(np.float32(1), 2))) / 2  # Its 17 digits round another way.
MISSING = [("", None), ("\\N", None)]
# How a log spells a value, and the value.
SPELLINGS = {
    "id": [
        *((str(each), each) for each in (7, 0, -1, 12, 2**62 + 1, 2**64 - 1)),
        ("7.0", 7.0),
        ("true", True),
        ("2026-03-01T08:00:00", datetime(2026, 3, 1, 8)),
    ],
    "float": [(repr(each), each) for each in (0.5, 9.99, 1e-7, -1.0, 0.0, HALFWAY, math.inf, 3)]
    + [("nan", math.nan)],
    "time": [
        ("1772323200123", 1772323200123),
        ("2026-03-01T08:00:00.25", datetime(2026, 3, 1, 8, 0, 0, 250000)),
        ("01/03/2026", "01/03/2026"),
    ],
    "word": [
        *((each, each) for each in ("news", " news", "é", "NULL", "a b", "AC|DC", "7.0", "-")),
        ("['a', 'b']", "['a', 'b']"),
        ("7", 7),
        ("-1", -1),
        ("7.0", 7.0),
        ("True", True),
    ],
}
KINDS = [
    ("id", {"dtype": "int64"}, 5),
    ("id", {"dtype": "int64", "buckets": 5}, 6),
    ("float", {"dtype": "float32"}, 2.5),
    ("time", {"dtype": "time", "unit": "ms"}, "1970-01-02"),
    ("word", {"dtype": "int64", "hashed": True}, "other"),
    ("word", {"dtype": "int64", "hashed": "text", "buckets": 1000}, "other"),
    ("word", {"dtype": "int64", "hashed": "value"}, "other"),
    ("word", {"dtype": "string"}, "other"),
]
SETTINGS = {
    "list_separator": "|",
    "null_values": ["-1", "-"],
    "missing_value": -5.0,
    "drop_zeros": True,
    "time_format": "%d/%m/%Y",
    "decimal": ",",
}
TYPED = "jsonl", "parquet", "orc", "arrow", "tfrecord", "table"
TOKENS = "multislot", "slot:value", "value:slot"


class Cell(NamedTuple):
    logged: Any  # As a reader of the format, such as the module csv, gives it.
    value: Any


def draw_slot(draw, name, data_format):
    kind, options, default = draw.choice(KINDS)
    options = options | {"shape": draw.choice([[], [], None, None, [2]])}
    if draw.random() < 0.4:
        options["default"] = default
    if draw.random() < 0.3 and options["shape"] != []:
        options["separator"] = ";"
    if draw.random() < 0.2:
        options["skip_missing"] = True
    if draw.random() < 0.25 and data_format != "multislot":
        options["columns"] = [f"{name}{i}" for i in range(1 if options["shape"] == [] else 2)]
    return kind, ff.Slot(name, **options)


def draw_column(draw, kind, slot, data_format, settings):
    spellings = SPELLINGS[kind]
    if settings.get("decimal") and kind == "float":
        spellings = [(text.replace(".", ","), value) for text, value in spellings]
    is_text = data_format not in TYPED or draw.random() < 0.4
    if data_format in TOKENS:
        spellings = [each for each in spellings if " " not in each[0]]
    elif not is_text:
        # A column has one type, and most formats lack some.
        types = {type(value) for _, value in spellings}
        types -= {datetime} if data_format in ("jsonl", "tfrecord") else set()
        wanted = draw.choice(sorted(types, key=str))
        spellings = [e for e in spellings if type(e[1]) is wanted and e[1] != 2**64 - 1]
        if data_format == "tfrecord" and wanted is float:
            spellings = [(text, float(np.float32(value))) for text, value in spellings]
    has_lists = slot.shape != () and len(slot.columns) == 1
    separator = slot.separator or settings.get("list_separator")

    def draw_item():
        return draw.choice(MISSING if draw.random() < 0.08 else spellings)

    def draw_cell():
        if not has_lists or draw.random() < 0.1:
            text, value = draw_item()
            if data_format in TYPED:  # A string is a value there.
                return Cell(text, text) if is_text else Cell(*[None if has_lists else value] * 2)
            return Cell(text, value)
        items = [draw_item() for _ in range(2 if slot.shape else draw.randrange(4))]
        texts, values = [text for text, _ in items], [value for _, value in items]
        if data_format in TOKENS:
            return Cell([text or "\\N" for text in texts], values)
        if not is_text:
            return Cell(values, values)
        text = separator.join(texts) if separator else json.dumps(texts, ensure_ascii=False)
        if data_format in TYPED:
            return Cell(text, text)
        # A bare cell is a list of one, and quotes make a word of any text.
        is_list = separator and not (len(items) == 1 and (text[:1] == "[" or values == [None]))
        return Cell(text, values if is_list else text if separator else texts)

    return [draw_cell() for _ in range(ROWS)]


def write(path, data_format, columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if data_format == "csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([columns, *(row.values() for row in rows)])
    elif data_format == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif data_format in TOKENS:
        path.write_text("".join(line_of(row, data_format) + "\n" for row in rows))
    elif data_format == "tfrecord":
        lists = [{name: feature_of(cell) for name, cell in row.items()} for row in rows]
        present = ({name: each for name, each in row.items() if each is not None} for row in lists)
        path.write_bytes(tfrecord_of(example_of(**row) for row in present))
    else:
        writers = {
            "parquet": pyarrow.parquet.write_table,
            "orc": pyarrow.orc.write_table,
            "arrow": pyarrow.feather.write_feather,
        }
        table = pa.table(columns)
        fields = [(f.name, str(f.type).endswith(("null", "null>"))) for f in table.schema]
        for name in (name for name, is_untyped in fields if is_untyped):
            is_list = pa.types.is_list(table[name].type)
            typed = table[name].cast(pa.list_(pa.int64()) if is_list else pa.int64())
            table = table.set_column(table.column_names.index(name), name, typed)
        writers[data_format](table, str(path))


def line_of(row, data_format):
    tokens = {n: c if isinstance(c, list) else [str(c)] * (c != "") for n, c in row.items()}
    if data_format == "multislot":
        return " ".join(" ".join([str(len(each)), *each]) for each in tokens.values())
    form = "{0}:{1}" if data_format == "slot:value" else "{1}:{0}"
    return " ".join(form.format(name, token) for name in tokens for token in tokens[name])


def feature_of(cell):
    items = cell if isinstance(cell, list) else [cell]
    return None if cell is None else [int(v) if isinstance(v, bool) else v for v in items]


def trained(path, slots, data_format, settings, table=None):
    """The saved features, and the values of each row that could be read."""
    dataset = ff.InMemoryDataset()
    dataset.init(batch_size=1, use_var=slots, on_error="skip", **settings)
    if data_format == "table":
        dataset.set_data(table)
    else:
        dataset.update_settings(data_format=data_format)
        dataset.set_filelist(path)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "skipped|the setting")
        dataset.load_into_memory()
    dataset.set_features(features := ff.Features(**{s.name: ff.col(s.name) for s in slots}))
    features.save(path.with_suffix(".features"))
    lines = {error.line for error in dataset.get_skipped_lines().first}
    first = 2 if data_format == "csv" else 1
    batches = map(contents, dataset)
    values = {row: next(batches) for row in range(ROWS) if row + first not in lines}
    return ff.Features.load(path.with_suffix(".features")), values


def contents(batch, names=None):
    """As text, so that NaN equals NaN."""
    return {name: repr(batch[name].tolist()) for name in names or batch}


def served_as_trained(served, expected, request, tally, form):
    try:
        found = contents(served(request), expected)
    except ff.ConfigError as error:
        tally[form, str(error).partition(": ")[2][:30]] += 1
    else:
        assert found == expected, (form, request, served.inputs)
        tally[form] += 1


def send_each_row(served, values, columns, tally):
    cells = {name: [cell.value for cell in column] for name, column in columns.items()}
    for row, expected in values.items():
        logged = {name: [column[row].logged] for name, column in columns.items()}
        own = {name: column[row : row + 1] for name, column in cells.items()}
        # Beside a missing value, pandas makes floats of integers.
        frame = pd.DataFrame({name: [*column, None] for name, column in own.items()})[:1]
        for form, request in ("logged", logged), ("values", own), ("frame", frame):
            served_as_trained(served, expected, request, tally, form)
        shared = {name: column[0] for name, column in own.items()}
        served_as_trained(lambda cells: served({}, shared=cells), expected, shared, tally, "shared")
        tally["rows"] += 1


@pytest.mark.parametrize("data_format", ["csv", *TOKENS, *TYPED])
def test_a_random_table(data_format, tmp_path):
    tally = Counter()
    for seed in range(TABLES):
        draw = random.Random(f"{data_format} {seed}")
        settings = {name: value for name, value in SETTINGS.items() if draw.random() < 0.3}
        slots = [draw_slot(draw, name, data_format) for name in "xy"]
        columns = {"n": [Cell(str(row), row) for row in range(ROWS)]}
        for kind, slot in slots:
            for name in slot.columns:
                columns[name] = draw_column(draw, kind, slot, data_format, settings)
        if data_format == "tfrecord":  # Its lists have no missing items.
            columns = {name: list(map(without_gaps, cells)) for name, cells in columns.items()}
        table = {name: [cell.logged for cell in cells] for name, cells in columns.items()}
        if data_format != "table":
            write(tmp_path / f"{seed}", data_format, table)
        declared = [ff.Slot("n", "int64", []), *(slot for _, slot in slots)]
        served, values = trained(tmp_path / f"{seed}", declared, data_format, settings, table)
        send_each_row(served, values, columns, tally)
    assert tally["rows"] >= 3 * TABLES
    # CSV drops the blanks around a cell only if it has no quotes, which a request cannot tell.
    assert tally["logged"] + tally["logged", "CSV keeps the blanks around a "] == tally["rows"], (
        tally
    )
    assert min(tally["values"], tally["frame"], tally["shared"]) >= 0.6 * tally["rows"], tally


def without_gaps(cell):
    is_list = isinstance(cell.logged, list)
    return Cell(*[[each for each in cell.logged if each is not None]] * 2) if is_list else cell


@pytest.mark.parametrize("base", [16, 10])
def test_criteo(base, tmp_path):
    draw, tally = random.Random(base), Counter()
    spelt = "{:08x}" if base == 16 else "{}"

    def draw_cell(name):
        if name != "label" and draw.random() < 0.2:
            return Cell("", None)
        value = draw.choice([draw.getrandbits(32), 0x12345678, 16])
        return Cell(spelt.format(value), value) if name[0] == "C" else Cell(*[value % 99] * 2)

    columns = {name: [draw_cell(name) for _ in range(ROWS)] for name in NAMES}
    lines = (
        "\t".join(str(cell.logged) for cell in row) for row in zip(*columns.values(), strict=True)
    )
    (tmp_path / "day").write_text("\n".join(lines))
    label, _, *ids = ff.criteo_slots(buckets=1000)
    slots = [label, ff.Slot("dense", "float32", [13]), *ids]
    send_each_row(*trained(tmp_path / "day", slots, "criteo", {}), columns, tally)
    assert set(tally.values()) == {ROWS}


@pytest.mark.parametrize("data_format", ["libsvm", "libffm"])
def test_libsvm(data_format, tmp_path):
    draw, tally, lines = random.Random(data_format), Counter(), []
    columns = {"label": [], "indices": [], "values": []}
    for _ in range(ROWS):
        labels = draw.sample([-1, 0, 1], draw.randrange(1, 3))
        indices = draw.sample(range(9), draw.randrange(3))
        values = [draw.choice([-1, 0.5, HALFWAY]) for _ in indices]
        columns["label"].append(Cell(",".join(map(str, labels)), labels))
        for name, items in ("indices", indices), ("values", values):
            columns[name].append(Cell(list(map(str, items)), items))
        field = "3:" * (data_format == "libffm")
        pairs = (f"{field}{index}:{value}" for index, value in zip(indices, values, strict=True))
        lines.append(" ".join([columns["label"][-1].logged, *pairs]))
    (tmp_path / "rows").write_text("\n".join(lines))
    slots = [
        ff.Slot("label", "int64", default=9),
        ff.Slot("indices", "int64", default=9),
        ff.Slot("values", "float32"),
    ]
    served, values = trained(tmp_path / "rows", slots, data_format, {"null_values": ["-1"]})
    send_each_row(served, values, columns, tally)
    assert set(tally.values()) == {ROWS}
