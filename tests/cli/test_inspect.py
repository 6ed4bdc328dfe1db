import json
import os
import subprocess
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest
from format_samples import TEXT_FORMATS, draw_rows, hashes, table_of, text_of
from samples import NO_TEXT, loaded, make_rows, rows_of

import fleetfeed as ff
from fleetfeed.cli import main


def inspected(capsys, *arguments):
    status = main(["inspect", "--json", *map(str, arguments)])
    report = json.loads(capsys.readouterr().out)
    return status, report, {slot.pop("name"): slot for slot in report["slots"]}


def rows_of_printed_call(capsys, path):
    assert main(["inspect", str(path)]) == 0
    _, call = capsys.readouterr().out.split("\nff.read")
    with ff.init():
        return rows_of(eval(f"ff.read{call}"))


def test_the_figures_are_those_of_the_file_and_of_a_real_load(tmp_path, capsys):
    (path := tmp_path / "a").write_text("2 5 -1 2 .5 nan\n0 2 -2 3\n1 NULL 2 0 0\n\n1 9 2 1 1\n")
    flags = ["--slot", "tags:int64", "--slot", "pair:float32:2", "--trainers", "2"]
    status, report, slots = inspected(capsys, path, *flags)
    assert (status, report["format"], report["rows"], report["bad_lines"]) == (1, "multislot", 3, 1)
    assert [(bad["line"], bad["slot"]) for bad in report["first_bad_lines"]] == [(3, "tags")]
    keys = "shortest", "longest", "mean_length", "empty_share", "least", "greatest", "not_finite"
    assert [slots["tags"][key] for key in keys] == [0, 2, 1, 1 / 3, 5, 2**64 - 1, 0]
    assert [slots["pair"][key] for key in keys] == [2, 2, 2, 0, -2, 3, 1]
    declared = [ff.Slot("tags", "int64"), ff.Slot("pair", "float32", [2])]
    with pytest.warns(RuntimeWarning, match="skipped"):
        dataset = loaded([path], use_var=declared, on_error="skip", **NO_TEXT)
    assert report["bytes_per_trainer"]["held"] == -(
        -dataset._state.now.shard.rows.store.memory // 2
    )

    (tmp_path / "desc").write_text(dataset._desc())
    assert main(["inspect", str(path), "--desc", str(tmp_path / "desc")]) == 1
    text = " ".join(capsys.readouterr().out.split())
    assert f"tags int64 0 to 2 1.00 33.3% 5 to {2**64 - 1}" in text
    assert "bad lines: 1" in text


@pytest.mark.parametrize("kind", TEXT_FORMATS[1:])
def test_formats_with_names_need_no_slots(tmp_path, capsys, kind):
    rows = draw_rows(30)
    text = text_of(rows, kind)
    (tmp_path / "a").write_text(f"A title\n{text.replace('I13', 'I99')}" if kind == "csv" else text)
    status, report, slots = inspected(capsys, tmp_path)
    assert (status, report["format"], report["rows"]) == (0, kind.removesuffix(".csv"), 30)
    assert slots["C26"]["greatest"] == max(max(row[-1], default=0) for row in rows)


def test_parquets_columns_become_slots(tmp_path, capsys):
    pq.write_table(table_of(make_rows(20)), tmp_path / "a")
    _, report, slots = inspected(capsys, tmp_path / "a", "--set", "thread_num=1")
    assert (report["format"], report["rows"]) == ("parquet", 20)
    assert [name for name in slots if slots[name]["dtype"] == "float32"] == ["dense", "weights"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",a,b\n0,1,2\n1,3,4\n", ["a", "b"]),
        ("a;b\n1,5;2,5\n3,5;4,5\n", ["a", "b"]),
        (("\t" * 13 + "0000000a\t" * 25 + "\n") * 2, ["dense", *(f"C{i}" for i in range(1, 27))]),
    ],
)
def test_headers_are_told_from_rows(tmp_path, capsys, text, names):
    (tmp_path / "a").write_text(text)
    _, report, slots = inspected(capsys, tmp_path / "a")
    assert (list(slots), report["rows"]) == (names, 2)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a", "give --slot"),
        ("missing", "No such file"),
        ("pipe", "only once"),
        ("rows", "no header"),
    ],
)
def test_what_cannot_be_inspected_is_explained(tmp_path, capsys, name, words):
    (tmp_path / "a").write_text("1 5\n")
    (tmp_path / "rows").write_text("1,2\n3,4\n")
    os.mkfifo(tmp_path / "pipe")
    assert main(["inspect", str(tmp_path / name)]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "types"),
    [
        ("click,place\n1,77_1\n0,78_1\n", {"click": "int64", "place": "hashed"}),
        ("click,101\n1,7\n0,9\n", {"click": "int64", "101": "int64"}),
        ("a::b\nTrue::2024-01-01\nFalse::2024-01-02\n", {"a": "int64", "b": "time"}),
        (
            "user:token\tstars:float\tseen:token_seq\n1\t3\t4 5\n2\t4\t6\n",
            {"user:token": "int64", "stars:float": "float32", "seen:token_seq": "int64"},
        ),
    ],
)
def test_the_types_of_ordinary_tables(tmp_path, capsys, text, types):
    (tmp_path / "a").write_text(text)
    status, report, slots = inspected(capsys, tmp_path / "a")
    found = {name: "hashed" if slot["hashed"] else slot["dtype"] for name, slot in slots.items()}
    assert (status, found, report["rows"]) == (0, types, 2)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_the_printed_call_reads_the_file(tmp_path, capsys, suffix):
    frame = pd.DataFrame(
        {
            "user": pd.array([7, None], "Int64"),
            "seen": ["3|14|15", "9"],
            "ts": [1_700_000_000_123, 1_700_000_001_000],
            "day": ["31/01/2024", "01/02/2024"],
            "it's": ["red", "blue"],
        }
    )
    path = tmp_path / f"a'b.{suffix}"
    {
        "csv": lambda: frame.to_csv(path, sep=";", index=False),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "parquet": lambda: frame.to_parquet(path),
    }[suffix]()
    assert rows_of_printed_call(capsys, path) == [
        [[7], [3, 14, 15], [1_700_000_000_123_000], [1_706_659_200 * 10**6], hashes("red")],
        [[-1], [9], [1_700_000_001_000_000], [1_706_745_600 * 10**6], hashes("blue")],
    ]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_printed_call_alters_no_id(tmp_path, capsys, suffix):
    frame = pd.DataFrame(
        {"user": [29_999_999, None], "item_id": [17, None], "tags": ["[red, blue]", "[red]"]}
    )
    getattr(frame, f"to_{suffix}")(path := tmp_path / f"a.{suffix}", index=False)
    assert rows_of_printed_call(capsys, path) == [
        [[29_999_999], [17], hashes("red", "blue")],
        [[-1], [-1], hashes("red")],
    ]


def test_a_date_with_two_readings_is_left_to_the_user(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("n,day\n1,01/02/2024\n2,03/02/2024\n")
    _, report, slots = inspected(capsys, tmp_path / "a.csv")
    assert slots["day"]["dtype"] == "string"
    assert "'%d/%m/%Y' or '%m/%d/%Y'" in report["call"]


@pytest.mark.parametrize(
    ("contents", "name"),
    [(b"Obj\x01\x04\x14avro.codec\x08null\0", "an Avro file"), (b'[\n{"a": 1}]', "one JSON array")],
)
def test_a_format_that_is_not_read_is_named(tmp_path, capsys, contents, name):
    (tmp_path / "a").write_bytes(contents)
    assert main(["inspect", str(tmp_path / "a")]) == 2
    assert f"this is {name}" in capsys.readouterr().err


def test_it_is_quiet_when_its_reader_leaves(tmp_path):
    (tmp_path / "a").write_text("a,b\n1,2\n")
    command = [sys.executable, "-m", "fleetfeed", "inspect", tmp_path / "a"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
