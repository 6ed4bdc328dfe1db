"""Pairs, Criteo's files and CSV: what they mean, saved tidily or not."""

import bz2
import csv
import gzip
import io
import math
import random
import re

import pytest
import xxhash
from format_samples import (
    TEXT_FORMATS,
    as_float32,
    draw_rows,
    lines_of,
    read,
    settings_for,
    text_of,
)
from samples import dataset_of, loaded, rows_of

import fleetfeed as ff
from fleetfeed.dataset.formats import delimited, lines
from fleetfeed.dataset.io import decoding, pieces

ROWS = draw_rows(25)
zstd = decoding._import_zstd("")


def signed(number):
    return (number + 2**63) % 2**64 - 2**63


def test_criteos_csv_and_its_tab_separated_form_hold_what_python_reads(criteo_csv, tmp_path):
    with criteo_csv.open() as file:
        table = list(csv.reader(file))[1:]
    expected = [
        [
            row[0],
            [int(row[1])],
            list(map(as_float32, row[2:15])),
            *([int(c, 16)] if c else [] for c in row[15:]),
        ]
        for row in table
    ]
    options = settings_for("criteo", use_var=ff.criteo_slots(), parse_ins_id=True)
    assert rows_of(loaded([criteo_csv], **options)) == expected
    for first, slots in (1, ff.criteo_slots()), (2, ff.criteo_slots()[1:]):
        text = "".join("\t".join(row[first:]) + "\n" for row in table)
        assert read(tmp_path / "day", text, "criteo", use_var=slots) == [
            r[first:] for r in expected
        ]


def test_criteos_pairs_hold_what_python_reads(criteo_pairs):
    slots = [ff.Slot("click", "int64", [1]), ff.Slot("dense_feature", "float32", [13])]
    slots += [ff.Slot(str(number), "int64") for number in range(1, 27)]
    expected = [
        [
            [(int if slot.dtype == "int64" else as_float32)(v) for n, v in pairs if n == slot.name]
            for slot in slots
        ]
        for line in criteo_pairs.read_text().splitlines()
        for pairs in [[pair.split(":") for pair in line.split()]]
    ]
    queue = dataset_of([criteo_pairs], ff.QueueDataset, **settings_for("slot:value", use_var=slots))
    assert (rows_of(queue), len(expected)) == (expected, 80)


@pytest.mark.parametrize("kind", ["slot:value", "value:slot"])
def test_hundreds_of_slots_in_any_order_with_undeclared_ones(tmp_path, kind):
    draw, text, expected = random.Random(1), "", []
    for _ in range(40):
        pairs = [(draw.randrange(330), draw.getrandbits(64)) for _ in range(draw.randrange(1, 500))]
        text += (
            " ".join(f"{n}:{v}" if kind == "slot:value" else f"{v}:{n}" for n, v in pairs) + "\n"
        )
        expected.append([*([signed(v) for n, v in pairs if n == slot] for slot in range(300)), []])
    slots = [ff.Slot(str(name), "int64") for name in range(300)]
    slots.append(ff.Slot("absent", "int64", default=[]))
    assert read(tmp_path / "a", text, kind, use_var=slots) == expected


def requoted(text, **options):
    out = io.StringIO()
    csv.writer(out, **options).writerows(csv.reader(io.StringIO(text)))
    return out.getvalue()


UNTIDY = {
    "bom": lambda text: "\ufeff" + text,
    "joined boms": lambda text: text.replace("\n", "\n\ufeff", 3),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n  \r\n"),
    "no final newline": lambda text: text[:-1],
    "spaces": lambda text: re.sub(r"([ ,\t])", r"  \1 ", text).replace("\n", " \n"),
    "tabs": lambda text: text.replace(" ", "\t").replace(",", "\t"),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: b"".join(gzip.compress(h.encode()) for h in (text[:99], text[99:])),
    "zstd": lambda text: b"".join(zstd.compress(h.encode()) for h in (text[:99], text[99:])),
    "zstd of utf-16": lambda text: zstd.compress(text.encode("utf-16")),
}
UNTIDY_CSV = {
    "semicolons": lambda text: text.replace(",", ";"),
    "quotes": lambda text: "\ufeff" + requoted(text, quoting=csv.QUOTE_ALL, delimiter=";"),
    "case": lambda text: text.swapcase(),
    "title": lambda text: f"sep=,\nClicks, exported today{',' * 38}\n\n{text}",
    "blank rows": lambda text: text.replace("\n", f"\n{',' * 39}\n", 2),
    "joined": lambda text: text + text.partition("\n")[0].upper(),
    "lone cr": lambda text: text.replace("\n", "\r"),
    "double colons": lambda text: text.replace(",", "::"),
    "many blank lines": lambda text: "\n" * 300 + ",,\n" * 300 + text,
    "gaps as words": lambda text: re.sub(r",(?=[,\n])", ",NULL", text),
}


@pytest.mark.parametrize("piece_bytes", [1 << 20, 97])
@pytest.mark.parametrize("kind", TEXT_FORMATS)
def test_untidy_files_give_the_clean_result(tmp_path, monkeypatch, kind, piece_bytes):
    monkeypatch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    monkeypatch.setattr(lines, "CHUNK_BYTES", piece_bytes)
    path = tmp_path / 'it\'s a "file" of $HOME [1]'
    for name, spoil in (UNTIDY | UNTIDY_CSV if "csv" in kind else UNTIDY).items():
        assert read(path, spoil(text_of(ROWS, kind)), kind, thread_num=2) == ROWS, name
    for empty in "", "\n \n", text_of([], kind):
        assert read(path, empty, kind) == []


def test_csv_cells_are_what_pythons_writer_meant(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 40)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 100)
    draw = random.Random(2)
    words = ["".join(draw.choices('ab,;"\n é]', k=draw.randrange(9))).strip() for _ in range(300)]
    lists = [[draw.getrandbits(64) for _ in range(draw.randrange(4))] for _ in words]
    out = io.StringIO()
    table = [
        [word, ids, word, "0.5", "", f"k{len(word)}"]
        for word, ids in zip(words, lists, strict=True)
    ]
    csv.writer(out).writerows([["Word", "ids", "unused", "x", "y", "ID"], *table])
    slots = [
        ff.Slot("word", "int64", hashed=True),
        ff.Slot("ids", "int64"),
        ff.Slot("pair", "float32", [2], columns=["y", "x"]),
    ]
    options = {"use_var": slots, "missing_value": -1, "parse_ins_id": True}
    assert read(tmp_path / "a", out.getvalue(), "csv", **options) == [
        [
            f"k{len(w)}",
            [signed(xxhash.xxh64_intdigest(w.encode()))] if w else [],
            list(map(signed, ids)),
            [-1, 0.5],
        ]
        for w, ids in zip(words, lists, strict=True)
    ]
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 10)
    with pytest.raises(ff.DataError, match="needs multiline=True"):
        read(tmp_path / "a", out.getvalue(), "csv", **options)
    assert len(read(tmp_path / "a", out.getvalue(), "csv", multiline=True, **options)) == 300


@pytest.mark.parametrize(
    ("text", "words", "cure", "expected"),
    [
        ("id;x\n1;0,5\n", 'set decimal=","', {"decimal": ","}, [[1], [0.5]]),
        ("id,x\n1|2,3\n", "separator='|'", {"list_separator": "|"}, [[1, 2], [3]]),
        ("id,x\n1  2,3\n", "separator=' '", {"list_separator": " "}, [[1, 2], [3]]),
        ("id,x\n1,\n", "default=", {"missing_value": math.inf}, [[1], [math.inf]]),
        ("1,2\n", "set column_names", {"column_names": ["id", "x"]}, [[1], [2]]),
        ("id,x\n1,2,3\n", 'extra_tokens="ignore"', {"extra_tokens": "ignore"}, [[1], [2]]),
        ("id^x\n1^2\n", "no column 'id'", {"delimiter": "^"}, [[1], [2]]),
    ],
)
def test_what_is_ambiguous_names_the_setting_that_resolves_it(
    tmp_path, text, words, cure, expected
):
    slots = [ff.Slot("id", "int64"), ff.Slot("x", "float32", [1])]
    with pytest.raises(ff.DataError, match=re.escape(words)):
        read(tmp_path / "a", text, "csv", use_var=slots)
    assert read(tmp_path / "a", text, "csv", use_var=slots, **cure) == [expected]


def with_line(kind, place, change):
    text = lines_of(ROWS, kind)
    text[place] = change(text[place])
    return "\n".join(text)


def replacing_last_id(kind, token):
    pattern = r"\w+(?=:C\d+$)" if kind == "value:slot" else r"\w+$"
    return lambda line: re.sub(pattern, token, line)


@pytest.mark.parametrize("kind", TEXT_FORMATS)
def test_broken_lines_are_named_or_skipped_on_request(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1000)
    assert ROWS[-2][-1]
    path, count = tmp_path / "a", len(lines_of(ROWS, kind))
    too_large = format(2**64, "x" if "criteo" in kind else "d")
    changes = [(-2, replacing_last_id(kind, token)) for token in ("oops", "0.9", too_large)]
    changes += [
        (-1, lambda line: line[:25]),
        (9, lambda line: "DEBUG: starting"),
        (9, lambda line: "a:b"),
    ]
    for place, change in changes:
        with pytest.raises(ff.DataError) as raised:
            read(path, with_line(kind, place, change), kind, thread_num=2)
        assert (raised.value.path, raised.value.line) == (str(path), place % count + 1)
        with pytest.warns(RuntimeWarning, match="skipped 1 bad lines and kept 24"):
            dataset = loaded([path], **settings_for(kind, on_error="skip", thread_num=2))
        lost = (place - count if place > 0 else place) % len(ROWS)
        assert rows_of(dataset) == ROWS[:lost] + ROWS[lost + 1 :]
        skipped = dataset.get_skipped_lines()
        assert (skipped.count, list(map(str, skipped.first))) == (1, [str(raised.value)])


def test_max_errors_bounds_what_is_skipped(tmp_path):
    (tmp_path / "a").write_text("1 5\n" + "2 1\n-1 1\n" * 15 + "1 6\n")
    options = settings_for("multislot", use_var=[ff.Slot("a", "int64")], on_error="skip")
    with pytest.raises(ff.DataError, match=r"line 2, slot 'a': .* than max_errors=29"):
        loaded([tmp_path / "a"], max_errors=29, **options)
    queue = dataset_of([tmp_path / "a"], ff.QueueDataset, max_errors=30, **options)
    with pytest.warns(RuntimeWarning, match="(?s)skipped 30 .*line 2.*line 3.*line 4"):
        assert rows_of(queue) == [[[5]], [[6]]]
    assert [error.line for error in queue.get_skipped_lines().first] == list(range(2, 22))


@pytest.mark.parametrize("actual", TEXT_FORMATS)
@pytest.mark.parametrize("declared", ["multislot", "slot:value", "value:slot", "criteo", "parquet"])
def test_a_file_of_another_format_is_recognised(tmp_path, actual, declared):
    text, meant = text_of(ROWS, actual), actual.removesuffix(".csv")
    if meant == declared:
        return
    if actual == "csv":
        text = "user,clicks\n1,2\n"
    with pytest.raises(ff.DataError, match=f'looks like data_format="{meant}"'):
        read(tmp_path / "a", text, declared)


@pytest.mark.parametrize(
    ("kind", "text", "line", "words"),
    [
        ("csv", "1,2\na,b\n3,4\n", 1, "stands above the header"),
        ("csv", "1,2\na,b,c\n", 1, "stands above the header"),
        ("csv", "PAR1\x15\r\n", 1, 'data_format="parquet"'),
        ("multislot", bz2.compress(b"1 1 1 2\n"), 1, 'pipe_command="bzcat"'),
        ("csv", "a,b\n1,2\r3,4\n", 2, "lone CR"),
        ("csv", 'a,b\n1,2\n"3,4\n5,6\n', 3, "never closed"),
        ("csv", 'a,b,c\n1,2,"x\n\ny"\n"3"4,5,6\n', 5, "goes on after its closing quote"),
        ("csv", "a,A,b\n1,2,3\nuser,5,6\n", 3, "hashed=True"),
        ("csv", "a,a,b\n", 1, "2 columns are named 'a'"),
        ("csv", "1 1 1 2\n", 1, 'data_format="multislot"'),
        ("slot:value", "a:1\rb:2\r", 1, "lone CR"),
        ("slot:value", "a:1\n1:a 2:b\n", 2, "none of the declared slots"),
        ("slot:value", "a:1 b:\n", 1, "expected slot:value"),
    ],
)
def test_what_could_pass_for_rows_does_not(tmp_path, kind, text, line, words):
    with pytest.raises(ff.DataError, match=words) as raised:
        read(tmp_path / "a", text, kind, use_var=[ff.Slot("a", "int64"), ff.Slot("b", "int64")])
    assert raised.value.line == line


@pytest.mark.parametrize("encode", [zstd.compress, lambda data: data.decode().encode("utf-16")])
def test_cut_zstd_or_utf_16_is_an_error(tmp_path, encode):
    with pytest.raises(ff.DataError, match=r"cut short|is damaged"):
        read(tmp_path / "a", encode(text_of(ROWS, "criteo").encode())[:-1], "criteo")


def test_a_pipe_command_still_gets_what_it_can_decompress_itself(tmp_path):
    data = gzip.compress(text_of(ROWS, "csv").encode())
    assert read(tmp_path / "a", data, "csv", pipe_command="zcat") == ROWS


def test_a_slots_columns_give_the_order_of_its_pairs(tmp_path):
    options = {"use_var": [ff.Slot("d", "float32", [2], columns=["a", "b"])]}
    assert read(tmp_path / "a", "b:2 a:1\na:3 b:4", "slot:value", **options) == [[[1, 2]], [[3, 4]]]
    with pytest.raises(ff.DataError, match="no pair named 'b'"):
        read(tmp_path / "a", "a:1 a:1", "slot:value", **options)


def test_hashed_slots_take_no_header_or_list_for_a_word(tmp_path):
    def hashed(text, **options):
        slots = [ff.Slot(name, "int64", hashed=True) for name in "ab"]
        return read(tmp_path / "a", text, "csv", use_var=slots, **options)

    ((x, y),) = hashed("a,b\nx,y\n")
    assert hashed("a,b\nx,y\n", column_names=["a", "b"]) == [[x, y]]
    assert hashed("a,b\n\"['x', 'y']\",[]\n", list_separator=",") == [[x + y, []]]
    for text, words in ("a,b\nB,a\n", "another order"), ('a,b\n"[x, y]",y\n', "separator="):
        with pytest.raises(ff.DataError, match=words):
            hashed(text)


@pytest.mark.parametrize(
    ("kind", "text"), [("csv", 'a\n"1\n2\n3"\n4\n'), ("multislot", "1 1\r1 2\n")]
)
def test_what_may_hide_many_rows_is_not_skipped_as_one(tmp_path, kind, text):
    with pytest.raises(ff.DataError, match=r"line [12]"):
        read(tmp_path / "a", text, kind, use_var=[ff.Slot("a", "int64")], on_error="skip")
