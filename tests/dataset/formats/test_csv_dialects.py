"""CSV as R, pandas, Spark, Hive and plain logs write it."""

import csv
import io
import random

import pytest
from cluster import outcome_of, own_rank
from format_samples import NAMES, hashes, read
from samples import NO_TEXT, dataset_of, loaded, rows_of

import fleetfeed as ff
from fleetfeed.dataset.formats import lines
from fleetfeed.dataset.io import pieces

ID, ITEM, TITLE = (
    ff.Slot("id", "int64"),
    ff.Slot("item", "int64"),
    ff.Slot("title", "int64", hashed=True),
)


def read_csv(tmp_path, text, *slots, **settings):
    return read(tmp_path / "a", text, "csv", use_var=slots, **settings)


@pytest.mark.parametrize(
    "dialect",
    [
        {"escapechar": "\\", "doublequote": False, "quoting": csv.QUOTE_ALL},
        {"quotechar": "'"},
        {"escapechar": "\\", "quotechar": None, "quoting": csv.QUOTE_NONE},
    ],
)
def test_cells_are_what_pythons_writer_meant_in_each_dialect(tmp_path, monkeypatch, dialect):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 30)
    draw, out = random.Random(1), io.StringIO()
    titles = ["a" + "".join(draw.choices(",;\"'\n\\b", k=n % 7)) + "z" for n in range(300)]
    csv.writer(out, lineterminator="\n", **dialect).writerows([["id", "title"], *enumerate(titles)])
    settings = {
        "quote": dialect.get("quotechar", '"') or "",
        "escape": dialect.get("escapechar", ""),
    }
    assert read_csv(tmp_path, out.getvalue(), ID, TITLE, multiline=True, **settings) == [
        [[number], hashes(title)] for number, title in enumerate(titles)
    ]


@pytest.mark.parametrize(
    ("text", "cure", "titles"),
    [
        ('id\ttitle\n0\t"Quiet" fan\n', {"quote": ""}, ['"Quiet" fan']),
        ('id\ttitle\n0\t"red\n1\tlamp\n', {"quote": ""}, ['"red', "lamp"]),
        ('id\ttitle\n0\t"red\n1\t24"\n', {"quote": ""}, ['"red', '24"']),
        ('id\ttitle\n0\t"red\n\n1\t24"\n', {"quote": ""}, ['"red', '24"']),
        ('id,title\n0,"red\n1,24"\n', {"quote": ""}, ['"red', '24"']),
        ('id,title\n0,"a\n1,b\n2,c\n3,d"\n', {"quote": ""}, ['"a', "b", "c", 'd"']),
        ('id\ttitle\n0\t"red\n1\t24"\n', {"multiline": True}, ["red\n1\t24"]),
        ('id,title\n0,"a \\"b\\" c"\n', {"escape": "\\"}, ['a "b" c']),
        ('id,title\n0,"a\\",b"\n', {"escape": "\\"}, ['a",b']),
    ],
)
def test_quotes_that_could_mean_two_things_name_their_setting(tmp_path, text, cure, titles):
    with pytest.raises(ff.DataError, match=f"line 2: .*{next(iter(cure))}="):
        read_csv(tmp_path, text, ID, TITLE)
    expected = [[[number], hashes(title)] for number, title in enumerate(titles)]
    assert read_csv(tmp_path, text, ID, TITLE, **cure) == expected


def test_an_address_of_two_lines_is_one_cell(tmp_path):
    rows = read_csv(tmp_path, 'id,title\n1,"Main St\nRome, Italy"\n', ID, TITLE)
    assert rows == [[[1], hashes("Main St\nRome, Italy")]]


@pytest.mark.parametrize("piece_bytes", [1 << 20, 9])
@pytest.mark.parametrize("row", ['"{}",7{},90{}', "{},7{},90{}"])
@pytest.mark.parametrize("start", [0, 1])
def test_an_index_without_a_name_is_left_out_only_on_request(
    tmp_path, monkeypatch, piece_bytes, row, start
):
    monkeypatch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    text = "\n".join(['"id","item"', *(row.format(n + start, n, n) for n in range(5))])
    for settings in {}, {"extra_tokens": "ignore"}:
        with pytest.raises(ff.DataError, match="index_column=True"):
            read_csv(tmp_path, text, ID, ITEM, **settings)
    rows = read_csv(tmp_path, text, ID, ITEM, index_column=True)
    assert rows == [[[70 + n], [900 + n]] for n in range(5)]


@pytest.mark.parametrize("rows", ["3,70,900\n17,71,901", "0,70,900", "1,70,\n2,71,"])
def test_a_cell_without_a_name_that_could_be_first_or_last_is_refused(tmp_path, rows):
    cells = [line.split(",") for line in rows.splitlines()]
    with pytest.raises(ff.DataError, match=r"index_column=True if .* extra_tokens=\"ignore\" if"):
        read_csv(tmp_path, text := f"id,item\n{rows}", ID)
    assert read_csv(tmp_path, text, ID, index_column=True) == [[[int(c[1])]] for c in cells]
    last = {"index_column": False, "extra_tokens": "ignore"}
    assert read_csv(tmp_path, text, ID, **last) == [[[int(c[0])]] for c in cells]


def test_a_stray_delimiter_gets_no_advice_that_would_shift_cells(tmp_path):
    with pytest.raises(ff.DataError, match="line 3: the line has 3 cells") as raised:
        read_csv(tmp_path, "title,id\nlamp,1\nchair, 4,2\n", TITLE, ID)
    assert "extra_tokens" not in str(raised.value)


def test_a_header_is_no_row_of_hashed_slots_under_column_names(tmp_path):
    names = {"column_names": ["title", "mine"]}
    assert read_csv(tmp_path, "\nTitle,theirs\n5,x\n", TITLE, **names) == [[hashes(5)]]


@pytest.mark.parametrize(
    ("text", "names", "readings"),
    [
        ("name,theirs\n5,x\n", ["title", "mine"], {"once": [5], "none": ["name", 5]}),
        ("no,Name\n0,x\n", ["id", "title"], {"once": ["x"], "none": ["Name", "x"]}),
        ("title\nx\ntitle\n", [], {"once": ["x", "title"], "repeated": ["x"]}),
        ("Films\ntitle\nx\n", [], {"once": ["x"]}),
    ],
)
def test_a_line_that_may_be_a_header_or_a_row_is_refused(tmp_path, text, names, readings):
    with pytest.raises(ff.DataError) as raised:
        read_csv(tmp_path, text, TITLE, column_names=names, on_error="skip")
    for header, titles in readings.items():
        assert f'header="{header}"' in str(raised.value)
        rows = read_csv(tmp_path, text, TITLE, column_names=names, header=header)
        assert rows == [[hashes(title)] for title in titles]


def test_a_blank_line_that_may_be_a_missing_value_is_refused(tmp_path):
    with pytest.raises(ff.DataError, match="line 3: in a file of one column"):
        read_csv(tmp_path, "id\n1\n\n2\n", ID)
    assert read_csv(tmp_path, 'id\n1\n""\n2\n', ID) == [[[1]], [[]], [[2]]]
    assert read_csv(tmp_path, "id\n1\n\n2\n", ff.Slot("id", "int64", [])) == [[[1]], [[2]]]


@pytest.mark.parametrize("delimiter", ["::", "|~|", "\t\t"])
def test_delimiters_of_several_characters(tmp_path, delimiter):
    text = f'1{delimiter}a:b|c\n2{delimiter}"d{delimiter}e"\n'
    rows = read_csv(tmp_path, text, ID, TITLE, delimiter=delimiter, column_names=["id", "title"])
    assert rows == [[[1], hashes("a:b|c")], [[2], hashes(f"d{delimiter}e")]]


def test_the_delimiter_is_found_beside_very_long_cells(tmp_path):
    options = {"column_names": ["id", "item"], "list_separator": "|"}
    rows = read_csv(tmp_path, "1\t" + "1234|" * 40_000 + "1\n", ID, ITEM, **options)
    assert rows == [[[1], [1234] * 40_000 + [1]]]


def test_a_cell_of_many_lines_is_not_parsed_again_for_each_read():
    text, tried = b'"' + b"line\n" * 100_000 + b'"\n', []

    class Trickle(io.BytesIO):
        def readinto(self, buffer):
            return super().readinto(buffer[:1000])

    def parse(buffer, size):
        tried.append(size)
        return (1, size) if size == len(text) else (0, 0)

    assert sum(lines.parse_in_chunks(Trickle(text), parse)) == 1
    assert sum(tried) < 4 * len(text)


@pytest.mark.parametrize(
    ("ids", "base"), [(["1475", "9"], 10), (["00001475", "12345678"], 16), (["1475", "a9"], 16)]
)
def test_criteos_ids_are_decimal_where_the_first_rows_show_it(tmp_path, ids, base):
    text = "\n".join([",".join(NAMES), *(",".join(["1", *["0.5"] * 13, *[i] * 26]) for i in ids)])
    rows = read(tmp_path / "a", text, "criteo", use_var=[ff.Slot("C26", "int64")])
    assert rows == [[[int(each, base)]] for each in ids]


def criteo_files(folder):
    for name, other in ("decimal", "11"), ("hexadecimal", "1a"):
        (folder / name).write_text("\t".join(["1", *["0"] * 13, "10", *[other] * 25]))
    return [str(folder / "decimal"), str(folder / "hexadecimal")]


CRITEO = {"data_format": "criteo", "use_var": [ff.Slot("C1", "int64")], **NO_TEXT}


def test_one_load_has_one_base_for_criteos_ids(tmp_path):
    paths = criteo_files(tmp_path)
    with pytest.raises(ff.DataError, match="id_base"):
        loaded(paths, **CRITEO)
    with pytest.raises(ff.DataError, match="id_base"):
        list(dataset_of(paths, ff.QueueDataset, **CRITEO))
    assert rows_of(loaded(paths, id_base=16, **CRITEO)) == [[[16]], [[16]]]


def read_own_file(paths):
    fleet, own = ff.init(), [paths[own_rank()]]
    stream = dataset_of(own, ff.QueueDataset, **CRITEO)
    actions = (
        lambda: loaded(own, **CRITEO).global_shuffle(fleet),
        lambda: list(stream.equal_steps(fleet)),
    )
    return [outcome_of(action)["message"] for action in actions]


def test_ranks_whose_ids_have_other_bases_are_refused(cluster, tmp_path):
    for messages in cluster.run(read_own_file, 2, paths=criteo_files(tmp_path)):
        assert ["id_base" in message for message in messages] == [True, True]


@pytest.mark.parametrize(
    ("data_format", "text"),
    [
        ("csv", "label\n1\n"),
        ("slot:value", "label:1\n"),
        ("libsvm", "1 2:3\n"),
        ("jsonl", '{"label": 1}\n'),
    ],
)
def test_hives_folders_are_columns(tmp_path, data_format, text):
    for folder in "day=1970-01-02/Site=a%2Fb", "day=__HIVE_DEFAULT_PARTITION__/Site=7":
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "part-0").write_text(text)
    slots = [
        ff.Slot("label", "int64"),
        ff.Slot("day", "int64"),
        ff.Slot("site", "int64", hashed=True),
    ]
    assert rows_of(loaded([tmp_path], data_format=data_format, use_var=slots, **NO_TEXT)) == [
        [[1], [86400], hashes("a/b")],
        [[1], [], hashes(7)],
    ]


def test_a_line_of_numbers_is_never_a_repeat_of_the_header(tmp_path):
    numbered = [ff.Slot(name, "int64") for name in "01"]
    assert read_csv(tmp_path, "0,1\n0,1\n1,0\n", *numbered) == [[[0], [1]], [[1], [0]]]


def test_stray_quotes_around_a_bad_line_are_never_skipped_as_one_row(tmp_path):
    text = 'id\ttitle\n1\t"a\n' + "2\tb\n" * 9 + 'short\n3\tc"\n'
    with pytest.raises(ff.DataError, match="joins 11 lines"):
        read_csv(tmp_path, text, ID, TITLE, on_error="skip")


def test_two_delimiters_that_both_fit_are_refused(tmp_path):
    with pytest.raises(ff.DataError, match="set delimiter"):
        read_csv(tmp_path, "u\ta,b\nv\tc,d\n", TITLE, column_names=["title", "tags"])


def test_a_list_of_ids_is_not_taken_for_a_decimal_comma(tmp_path):
    with pytest.raises(ff.DataError, match="a blank after each comma"):
        read_csv(tmp_path, "id;x\n[1,0];1\n", ID, decimal=",")


def test_a_gap_does_not_make_criteos_decimal_ids_hexadecimal(tmp_path):
    text = ",".join(["1", *["0"] * 13, "10", *["NA", "-1", "7.0", "\\N", "3"] * 5])
    assert read(tmp_path / "a", text, "criteo", use_var=[ff.Slot("C1", "int64")]) == [[[10]]]
