"""What a slot says about its whole column: gaps in lists, absent columns, and its own arguments."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from format_samples import example_of, hashes, read, tfrecord_of
from samples import NO_TEXT, dataset_of, load_text, loaded, rows_of

import fleetfeed as ff

FORMATS = ["csv", "jsonl", "parquet", "tfrecord", "slot:value"]
LABEL = ff.Slot("label", "int64", [])


def save(path, data_format, **row):
    if data_format == "parquet":
        pq.write_table(pa.Table.from_pylist([row]), path)
    elif data_format == "tfrecord":
        path.write_bytes(tfrecord_of([example_of(**{name: [v] for name, v in row.items()})]))
    else:
        texts = {
            "csv": "\n".join(",".join(map(str, line)) for line in (row, row.values())),
            "jsonl": json.dumps(row),
            "slot:value": " ".join(f"{name}:{value}" for name, value in row.items()),
        }
        path.write_text(texts[data_format])
    return path


def rows_in(paths, data_format, *slots):
    """From both kinds of dataset."""
    options = {"data_format": data_format, "use_var": slots, **NO_TEXT}
    rows = rows_of(loaded(paths, **options))
    assert rows_of(dataset_of(paths, ff.QueueDataset, **options)) == rows
    return rows


@pytest.mark.parametrize("data_format", FORMATS)
def test_a_default_stands_for_a_column_that_came_later(tmp_path, data_format):
    days = [save(tmp_path / "1", data_format, label=1)]
    days.append(save(tmp_path / "2", data_format, label=0, device="tv"))
    with pytest.raises(ff.DataError, match="default="):
        rows_in(days, data_format, LABEL, ff.Slot("device", "int64", [], hashed=True))
    device = ff.Slot("device", "int64", [], hashed=True, default="unknown")
    assert rows_in(days, data_format, LABEL, device) == [
        [[1], hashes("unknown")],
        [[0], hashes("tv")],
    ]


@pytest.mark.parametrize("data_format", FORMATS)
def test_a_name_that_no_record_has_needs_a_default(tmp_path, data_format):
    paths = [save(tmp_path / "a", data_format, label=1, tags=7)]
    options = {"data_format": data_format, "use_var": [LABEL, ff.Slot("tgas", "int64")], **NO_TEXT}
    with pytest.raises(ff.DataError, match=r"'tgas'.*default"):
        loaded(paths, **options)
    with pytest.raises(ff.DataError, match=r"'tgas'.*default"):
        list(dataset_of(paths, ff.QueueDataset, **options))
    assert rows_in(paths, data_format, LABEL, ff.Slot("tgas", "int64", default=[])) == [[[1], []]]


@pytest.mark.parametrize("data_format", FORMATS)
def test_a_name_in_another_case_is_not_absent(tmp_path, data_format):
    tags = ff.Slot("tags", "int64", default=-1)
    other = save(tmp_path / "a", data_format, Label=1, TAGS=7)
    assert rows_in([other], data_format, LABEL, tags) == [[[1], [7]]]
    both = save(tmp_path / "b", data_format, label=1, TAGS=7, tags=8)
    assert rows_in([both], data_format, LABEL, tags) == [[[1], [8]]]


@pytest.mark.parametrize("data_format", ["csv", "jsonl", "parquet"])
def test_a_gap_never_pairs_ids_with_the_wrong_weights(tmp_path, data_format):
    def read_lists(ids, *others, **rule):
        lists = {"ids": ids, "weights": [0.5, 1.0, 2.0]}
        if data_format == "csv":
            lists = {name: f'"{values}"' for name, values in lists.items()}
        path = save(tmp_path / "a", data_format, **lists)
        return rows_in([path], data_format, ff.Slot("ids", "int64", **rule), *others)[0][0]

    weights = ff.Slot("weights", "float32")
    with pytest.raises(ff.DataError, match=r"slot 'ids'.* default=.* skip_missing=True"):
        read_lists([7, None, 9], weights)
    assert read_lists([7, None, 9], weights, default=0) == [7, 0, 9]
    assert read_lists([7, None, 9], weights, skip_missing=True) == [7, 9]
    assert read_lists([7, None, 9]) == [7, 9]
    assert read_lists([7, 8, None], weights) == [7, 8]


@pytest.mark.parametrize("data_format", ["jsonl", "parquet"])
@pytest.mark.parametrize("dtype", ["int64", "string"])
def test_a_missing_list_in_a_list_is_a_missing_item(tmp_path, data_format, dtype):
    spelt = {"int64": int, "string": str}[dtype]
    lists = [None, [spelt(1), None], [], None, [spelt(2)]]
    path = save(tmp_path / "part", data_format, x=lists)
    slot = ff.Slot("x", dtype, default=spelt(0))
    assert rows_in([path], data_format, slot)[0][0] == list(map(spelt, [0, 1, 0, 0, 2]))


def test_the_rules_hold_in_multislot_text(tmp_path):
    slots = [
        ff.Slot("request", "string", []),
        ff.Slot("time", "time", [], unit="ms"),
        ff.Slot("words", "int64", hashed=True),
        ff.Slot("user", "int64", [], default=-1),
    ]
    text = "1 007 1 1500 2 red 7 1 5\n1 é 1 1970-01-02 0 0\n1 x 1 0 0 1 NULL\n"
    assert rows_of(load_text(tmp_path, text, slots)) == [
        [["007"], [1_500_000], hashes("red", 7), [5]],
        [["é"], [86400 * 10**6], [], [-1]],
        [["x"], [0], [], [-1]],
    ]


def test_one_slots_rule_does_not_change_how_multislot_text_gives_another(tmp_path):
    (path := tmp_path / "a").write_text("1 -1 1 5\n")
    for default in None, 0:
        slots = [ff.Slot("a", "int64"), ff.Slot("b", "int64", default=default)]
        assert rows_of(loaded([path], use_var=slots, null_values=["-1"], **NO_TEXT)) == [[[], [5]]]


@pytest.mark.parametrize("data_format", FORMATS)
def test_case_does_not_matter_beyond_ascii(tmp_path, data_format):
    path = save(tmp_path / "a", data_format, **{"ÉTÉ": 2, "Цена": 3})
    slots = [ff.Slot(name, "int64", default=0) for name in ("été", "цена")]
    assert rows_in([path], data_format, *slots) == [[[2], [3]]]


@pytest.mark.parametrize("data_format", FORMATS)
def test_a_value_has_one_id_even_if_it_was_saved_as_a_string(tmp_path, data_format):
    path = save(tmp_path / "a", data_format, a="7.0", b="True")
    slots = [ff.Slot(name, "int64", hashed="value") for name in "ab"]
    assert rows_in([path], data_format, *slots) == [[hashes(7), hashes(1)]]


def test_numpys_header_is_no_comment(tmp_path):
    (path := tmp_path / "a").write_text("# user,label\n1,2\n# user,label\nuser,label\n3,4\n")
    user = ff.Slot("user", "int64", [], default=-1)
    assert rows_in([path], "csv", user, LABEL) == [[[1], [2]], [[3], [4]]]


def test_strings_of_blanks_are_kept_or_refused_in_csv(tmp_path):
    (path := tmp_path / "a").write_text('s,"Price, USD"\n a ,1\n , \n,\n')
    slot = ff.Slot("s", "string", [])
    assert rows_in([path], "csv", slot) == [[[" a "]], [[" "]]]
    path.write_text('s\n" "\n\na\n')
    assert rows_in([path], "csv", slot) == [[[" "]], [["a"]]]
    path.write_text("s\na\n \n")
    with pytest.raises(ff.DataError, match=r"line 3.* a blank line may be a value"):
        rows_in([path], "csv", slot)


def test_a_folder_gives_a_time_or_a_string(tmp_path):
    (folder := tmp_path / "day=1970-01-02" / "site=a%2Fb").mkdir(parents=True)
    slots = [LABEL, ff.Slot("day", "time", []), ff.Slot("site", "string", [])]
    assert read(folder / "a", "label\n1", "csv", use_var=slots) == [[[1], [86400 * 10**6], ["a/b"]]]


@pytest.mark.parametrize(
    ("dtype", "arguments", "words"),
    [
        ("int64", {"default": "red"}, "default.*expected an integer id"),
        ("int64", {"shape": [3], "default": [1, 2]}, "default.*width 3"),
        ("int64", {"default": {}}, "must be a number, text, a time or a list"),
        ("time", {"default": 5}, "default.*unit="),
        ("time", {"unit": "h"}, "'ms' or 'us'"),
        ("int64", {"unit": "s"}, 'only the type "time"'),
        ("string", {"hashed": True}, "only ids"),
        ("int64", {"separator": ""}, "must not be empty"),
    ],
)
def test_a_slot_that_cannot_be_read_is_refused_even_if_no_cell_needs_its_rule(
    tmp_path, dtype, arguments, words
):
    with pytest.raises(ff.ConfigError, match=words):
        read(tmp_path / "a", "x\n", "csv", use_var=[ff.Slot("x", dtype, **arguments)])
