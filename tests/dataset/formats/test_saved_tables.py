"""A random table gives the same rows however it is saved."""

import datetime
import json
import random

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from format_samples import hashes
from samples import NO_TEXT, dataset_of, loaded, rows_of

import fleetfeed as ff

ROWS, MISSING = 25, -7.0
EPOCH = datetime.datetime(1970, 1, 1)


def draw_word(draw):
    letters = "".join(draw.choices("abé,;|'\"\\ [\t😀", k=draw.randrange(6)))
    return draw.choice([f"w{letters}z", "NA", "null", "None", "007", "[deleted]"])


def draw_text(draw):
    return draw.choice([draw_word(draw), "1.0", "True"])


def draw_time(draw):
    since = datetime.timedelta(seconds=draw.randrange(-(10**9), 4 * 10**9), microseconds=500_001)
    return EPOCH + since


def hash_of(word):
    return hashes(word)[0]


def micros_of(time):
    return (time - EPOCH) // datetime.timedelta(microseconds=1)


def draw_id(draw):
    return draw.randrange(-(2**40), 2**40)


# For each kind of column: its slot's arguments, a random value, and what a batch must hold for it.
KINDS = {
    "id": ({"dtype": "int64"}, draw_id, int),
    "flag": ({"dtype": "int64"}, lambda d: d.random() < 0.5, int),
    "price": ({"dtype": "float32"}, lambda d: d.randrange(-4000, 4000) / 16, float),
    "word": ({"dtype": "int64", "hashed": True}, draw_word, hash_of),
    "text": ({"dtype": "int64", "hashed": "text"}, draw_text, hash_of),
    "code": ({"dtype": "int64", "hashed": "value"}, draw_id, hash_of),
    "name": ({"dtype": "string"}, draw_text, str),
    "second": ({"dtype": "int64"}, draw_time, lambda v: micros_of(v) // 10**6),
    "time": ({"dtype": "time"}, draw_time, micros_of),
    "clock": ({"dtype": "time", "unit": "ms"}, draw_id, lambda v: v * 1000),
}


def draw_columns(draw, name, arguments, draw_value, meaning):
    """Columns of one kind with gaps: of values, of lists, and of lists in text.

    Yields each one's slot, its cells, and the values that those must give.
    """
    gaps, default = draw.choice([0, 0.3, 0.9]), draw.choice([None, draw_value(draw)])
    # In a list of text, the default would be read as a list too.
    default = "none" if isinstance(default, str) else default

    def maybe():
        return None if draw.random() < gaps else draw_value(draw)

    def meant(values):
        filled = (default if value is None else value for value in values)
        return [meaning(value) for value in filled if value is not None]

    cells, shape = [maybe() for _ in range(ROWS)], None if default is None else []
    slot = ff.Slot(name, **arguments, shape=shape, default=[] if default is None else default)
    yield slot, cells, [meant([cell]) for cell in cells]
    if draw_value is draw_time:
        return
    rule = {"skip_missing": True, "default": []} if default is None else {"default": default}
    lists = [[maybe() for _ in range(draw.randrange(4))] for _ in range(ROWS)]
    lists = [None if draw.random() < gaps / 3 else each for each in lists]
    expected = [meant([None] if each is None else each) for each in lists]
    yield ff.Slot(f"{name}s", **arguments, **rule), lists, expected
    lists = [[maybe() for _ in range(draw.randrange(2, 4))] for _ in range(ROWS)]
    lists = [["x" if value == "[deleted]" else value for value in each] for each in lists]
    texts = ["^".join("" if value is None else str(value) for value in each) for each in lists]
    yield ff.Slot(f"joined {name}s", **arguments, **rule, separator="^"), texts, map(meant, lists)


def draw_table(seed):
    """Columns with gaps, their slots, and the rows that those must give."""
    draw, numbers = random.Random(seed), list(range(ROWS))
    drawn = [(ff.Slot("row", "int64", [1]), numbers, [[number] for number in numbers])]
    for name, kind in KINDS.items():
        drawn += draw_columns(draw, name, *kind)
    pairs = [[draw.choice([None, 0.5, 2.0]), draw.choice([None, -1.0])] for _ in numbers]
    pairs = [draw.choice([None, pair, pair]) for pair in pairs]
    filled = [[MISSING if v is None else v for v in pair or [None, None]] for pair in pairs]
    drawn.append((ff.Slot("pair", "float32", [2]), pairs, filled))
    columns = {slot.name: cells for slot, cells, _ in drawn}
    drawn.append((ff.Slot("added later", "string", [], default="old"), None, [["old"]] * ROWS))
    slots, _, expected = zip(*drawn, strict=True)
    return columns, slots, list(map(list, zip(*expected, strict=True)))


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
    ("csv", lambda c, path: pd.DataFrame(c).to_csv(path, sep="\t", index=False)),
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
            path, orient="records", lines=True, date_format="iso", date_unit="us"
        ),
    ),
]


@pytest.mark.parametrize("seed", range(12))
def test_a_random_table_gives_the_same_rows_however_it_is_saved(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("fleetfeed.dataset.formats.lines.CHUNK_BYTES", 900 if seed % 2 else 1 << 19)
    columns, slots, expected = draw_table(seed)
    options = {"use_var": slots, "missing_value": MISSING, **NO_TEXT}
    for number, (data_format, write) in enumerate(WRITERS):
        if data_format == "orc" and pa.cpp_version_info.major < 25:
            continue  # Its timestamps are refused.
        write(columns, path := tmp_path / str(number))
        assert rows_of(loaded([path], data_format=data_format, **options)) == expected, number
    for data in columns, pd.DataFrame(columns), pa.table(columns):
        dataset = dataset_of([], ff.QueueDataset, **options)
        dataset.set_data(data)
        assert rows_of(dataset) == expected
