"""libsvm, libffm, JSON lines, TFRecord, Parquet, ORC and Arrow: whole, in pieces and shared."""

import contextlib
import gzip
import json
import random
import struct

import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from cluster import outcome_of
from format_samples import example_of, hashes, read, tfrecord_of
from samples import NO_TEXT, dataset_of, loaded, rows_of, shards

import fleetfeed as ff
from fleetfeed.cli import main
from fleetfeed.dataset.formats import columnar, lines
from fleetfeed.dataset.io import pieces
from fleetfeed.proto.example_pb2 import Example

SLOTS = [ff.Slot("label", "int64", [1]), ff.Slot("indices", "int64"), ff.Slot("values", "float32")]
NAMES = [slot.name for slot in SLOTS]
FORMATS = ["libsvm", "libffm", "jsonl", "tfrecord", "parquet", "orc", "arrow"]
X = ff.Slot("x", "int64")


def draw_rows(count):
    draw = random.Random(count)
    sizes = [draw.randrange(5) for _ in range(count)]
    return [
        [[n], [draw.getrandbits(50) for _ in range(k)], [draw.randrange(99) / 4 for _ in range(k)]]
        for n, k in enumerate(sizes)
    ]


def write(path, rows, data_format):
    records = [dict(zip(NAMES, row, strict=True)) for row in rows]
    if data_format in ("libsvm", "libffm"):
        pair = "{}:{}" if data_format == "libsvm" else "3:{}:{}"
        words = ([",".join(map(str, label)), *map(pair.format, *rest)] for label, *rest in rows)
        path.write_text("".join(" ".join(line) + "\n" for line in words))
    elif data_format == "jsonl":
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    elif data_format == "tfrecord":
        path.write_bytes(tfrecord_of(example_of(**record) for record in records))
    elif data_format == "parquet":
        pq.write_table(pa.Table.from_pylist(records), path, row_group_size=30)
    elif data_format == "orc":
        pyarrow.orc.write_table(pa.Table.from_pylist(records), path, batch_size=30, stripe_size=1)
    else:
        pyarrow.feather.write_feather(pa.Table.from_pylist(records), path, chunksize=30)
    return str(path)


def options_for(data_format, **settings):
    return {"data_format": data_format, "use_var": SLOTS, **NO_TEXT, **settings}


@pytest.mark.parametrize("piece_bytes", [1 << 20, 700])
@pytest.mark.parametrize("data_format", FORMATS)
def test_both_datasets_read_every_row_and_name_a_bad_one(
    tmp_path, monkeypatch, data_format, piece_bytes
):
    monkeypatch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    monkeypatch.setattr(lines, "CHUNK_BYTES", piece_bytes // 2)
    rows, options = draw_rows(300), options_for(data_format, thread_num=2)
    path = write(tmp_path / "a", rows, data_format)
    assert rows_of(loaded([path], **options)) == rows
    assert rows_of(dataset_of([path], ff.QueueDataset, **options)) == rows
    write(tmp_path / "a", [*rows[:250], [[1, 2], [], []], *rows[250:]], data_format)
    with pytest.raises(ff.DataError, match=r"a, line 251, slot 'label': .* its count is 2"):
        loaded([path], **options)
    with pytest.warns(RuntimeWarning, match="(?s)skipped 1 bad lines.*line 251"):
        assert rows_of(loaded([path], on_error="skip", **options)) == rows


def share_each(paths):
    fleet, results = ff.init(), {}
    for data_format, path in paths.items():
        dataset = dataset_of([], **options_for(data_format))
        dataset.set_filelist([path], share_among=fleet)
        error = outcome_of(dataset.load_into_memory).get("message", "")
        dataset.update_settings(on_error="skip")
        with pytest.warns(RuntimeWarning) if error else contextlib.nullcontext():
            dataset.load_into_memory()
        size = dataset.get_memory_data_size()
        dataset.global_shuffle(fleet, seed=1)
        results[data_format] = size, error, rows_of(dataset)
    return results


def test_one_file_is_shared_among_ranks(cluster, tmp_path):
    rows = draw_rows(600)
    spoilt = [*rows[:590], [[1, 2], [], []], *rows[590:]]
    paths = {each: write(tmp_path / each, spoilt, each) for each in FORMATS}
    for rank, results in enumerate(cluster.run(share_each, 3, paths=paths)):
        for data_format, (size, error, held) in results.items():
            assert 140 < size < 260, data_format
            assert ("line 591," in error) == (rank == 2), data_format
            assert held == shards(rows, 1, 0, 3)[rank]


@pytest.mark.parametrize("data_format", FORMATS)
def test_each_is_recognised_by_inspect_and_by_errors(tmp_path, capsys, data_format):
    path = write(tmp_path / "a", draw_rows(41)[1:], data_format)
    assert main(["inspect", "--json", path]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["format"], report["rows"]) == (data_format, 40)
    types = {slot["name"]: slot["dtype"] for slot in report["slots"] if slot["name"] != "fields"}
    assert types == {slot.name: slot.dtype for slot in SLOTS}
    for declared in {"multislot", "csv", "jsonl", "tfrecord", "parquet"} - {data_format}:
        with pytest.raises(ff.DataError, match=f'looks like data_format="{data_format}"'):
            loaded([path], **options_for(declared))


@pytest.mark.parametrize("data_format", ["tfrecord", "parquet", "orc", "arrow"])
def test_damage_is_an_error_and_never_a_crash(tmp_path, data_format):
    rows, draw = draw_rows(60), random.Random(0)
    write(path := tmp_path / "a", rows, data_format)
    whole = path.read_bytes()
    with pytest.raises(ff.DataError, match=r"damaged|cut short"):
        read(path, whole[:-5], **{"kind": data_format, "use_var": SLOTS})
    for at in draw.sample(range(len(whole)), 60):
        spoilt = whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]
        outcome = outcome_of(lambda: read(path, spoilt, data_format, use_var=SLOTS))  # noqa: B023
        # The other three have no checksum unless their writer was asked for one.
        assert outcome["error"] == "DataError" or (
            not outcome["error"] and data_format != "tfrecord"
        )


def test_libsvm_as_its_writers_save_it(tmp_path):
    text = "# made by hand\n+1 qid:7 0:1e-2\t3:-4 # a note\r\n\n-1.0\n1,2 5:.5\n 6:1\n"
    slots = [ff.Slot(name, "int64") for name in ("label", "qid", "indices")] + SLOTS[2:]
    assert read(tmp_path / "a", text, "libsvm", use_var=slots) == [
        [[1], [7], [0, 3], [pytest.approx(0.01), -4]],
        [[-1], [], [], []],
        [[1, 2], [], [5], [0.5]],
        [[], [], [6], [1]],
    ]
    slots = [ff.Slot("fields", "int64"), ff.Slot("indices", "int64", hashed=True)]
    rows = read(tmp_path / "a", "1 0:red:1 4:9:2", "libffm", use_var=slots)
    assert rows == [[[0, 4], hashes("red", 9)]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1 2:3 4", "expected index:value, found '4'"),
        ("1 2:", "expected index:value"),
        ("1 2:NA", "expected a float"),
        ("1 0:2:3", 'looks like data_format="libffm"'),
        ("1 2:3\r0 4:5\n", "lone CR"),
    ],
)
def test_a_broken_libsvm_line_is_named(tmp_path, text, words):
    with pytest.raises(ff.DataError, match=words):
        read(tmp_path / "a", text, "libsvm", use_var=SLOTS)


def test_tfrecords_of_every_kind_plain_or_compressed(tmp_path):
    unpacked = bytes.fromhex("0a0d0a0b0a0178" + "12061a0408070808")
    payloads = [
        example_of(x=[-1, 2**62], word=["é", "b"], f=[0.5]),
        b"",
        unpacked,
        example_of(x=["9"]),
    ]
    # The size of this one begins with the two bytes that mark gzip.
    payloads.insert(0, example_of(pad=["p" * 35590]))
    assert struct.pack("<H", len(payloads[0])) == b"\x1f\x8b"
    slots = [X, ff.Slot("word", "int64", hashed=True), ff.Slot("f", "float32", [1])]
    for encode in bytes, gzip.compress:
        data = encode(tfrecord_of(payloads))
        assert read(tmp_path / "a", data, "tfrecord", use_var=slots, missing_value=3) == [
            [[], [], [3]],
            [[-1, 2**62], hashes("é", "b"), [0.5]],
            [[], [], [3]],
            [[7, 8], [], [3]],
            [[9], [], [3]],
        ]


def test_a_sequence_examples_steps_are_one_list(tmp_path):
    example = Example.FromString(example_of(user=[7]))
    for step in [1, 2], [3]:
        example.sequences.by_name["x"].steps.add().integers.values.extend(step)
    data, slots = tfrecord_of([example.SerializeToString()]), [ff.Slot("user", "int64", []), X]
    assert read(tmp_path / "a", data, "tfrecord", use_var=slots) == [[[7], [1, 2, 3]]]


def test_records_inside_records_are_never_read_as_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 300)
    inner = tfrecord_of([example_of(x=[666])] * 50)
    with pytest.raises(ff.DataError):
        read(tmp_path / "a", tfrecord_of([b"\x12\x94\x0a" + inner[:1300]]), "tfrecord", use_var=[X])


def test_fields_of_structs_and_sparks_vectors(tmp_path):
    sparse = {"type": 0, "size": 3, "indices": [2], "values": [0.5]}
    dense = {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]}
    table = {
        "v": [sparse, dense, None],
        "user": [{"seen": [{"id": 1}, None, {"id": 2}], "age": 30}, None, {"seen": [], "age": 4}],
        "user.age": [5, 6, 7],
    }
    (tmp_path / "day=5").mkdir()
    pq.write_table(pa.table(table), tmp_path / "day=5/a")
    slots = [ff.Slot("v", "float32", [3]), ff.Slot("v.values", "float32")]
    slots += [ff.Slot("v.indices", "int64"), ff.Slot("user.seen.id", "int64", skip_missing=True)]
    slots += [ff.Slot("user.age", "int64"), ff.Slot("day", "int64")]
    assert rows_of(
        loaded([tmp_path], **options_for("parquet", use_var=slots, missing_value=9))
    ) == [
        [[0, 0, 0.5], [0.5], [2], [1, 2], [5], [5]],
        [[1, 2, 3], [1, 2, 3], [0, 1, 2], [], [6], [5]],
        [[9, 9, 9], [], [], [], [7], [5]],
    ]
    with pytest.raises(ff.DataError, match="name one of its fields"):
        loaded([tmp_path], **options_for("parquet", use_var=[ff.Slot("user", "int64")]))


def test_a_stray_file_in_a_folder_of_parquet_is_named(tmp_path):
    write(tmp_path / "part.parquet", draw_rows(3), "parquet")
    (tmp_path / "schema.pbtxt").write_text("feature {}")
    with pytest.raises(ff.DataError, match=r"schema.pbtxt.* list only \*.parquet"):
        loaded([tmp_path], **options_for("parquet"))


def test_a_thread_parses_a_footer_once_for_all_its_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 500)
    footers, open_file = [], columnar.ParquetReader._open
    noting = lambda source, footer: footers.append(footer) or open_file(source, footer)  # noqa: E731
    monkeypatch.setattr(columnar.ParquetReader, "_open", staticmethod(noting))
    rows = draw_rows(300)
    assert (
        rows_of(loaded([write(tmp_path / "a", rows, "parquet")], **options_for("parquet"))) == rows
    )
    assert (footers.count(None), len(footers) > 10) == (1, True)


@pytest.mark.parametrize("value", [[1] * 20_000, "x" * 200_000], ids=["list", "string"])
def test_long_rows_are_decoded_a_few_at_a_time(tmp_path, monkeypatch, value):
    pq.write_table(pa.table({"x": [value] * 200}), tmp_path / "a")
    sizes, parse = [], columnar.ParquetReader._parse
    noting = lambda self, batch, *rest: sizes.append(len(batch)) or parse(self, batch, *rest)  # noqa: E731
    monkeypatch.setattr(columnar.ParquetReader, "_parse", noting)
    loaded([tmp_path / "a"], **options_for("parquet", use_var=[ff.Slot("x", "int64", hashed=True)]))
    assert (sum(sizes), max(sizes) < 40) == (200, True)


def test_one_of_our_own_batches_is_a_table(tmp_path):
    slots = [
        *ff.criteo_slots(buckets=99)[:3],
        ff.Slot("word", "int64", columns=["C2"], hashed=True),
    ]
    options = {"use_var": slots, "last_batch": "pad", "parse_ins_id": True, "parse_content": False}
    (tmp_path / "a").write_text("\t".join(["k", "1", *"1234567890123", *["0000abcd"] * 26]))
    (batch,) = loaded([tmp_path / "a"], data_format="criteo", **options)
    copy = dataset_of([], ff.QueueDataset, **{**options, "last_batch": "keep"})
    copy.set_data(batch)
    assert rows_of(copy) == rows_of([batch])[:1]
    copy.update_settings(use_var=slots[:3], parse_ins_id=False)
    copy.set_data(dict(batch))
    assert rows_of(copy)[0] == rows_of([batch])[0][1:4]
