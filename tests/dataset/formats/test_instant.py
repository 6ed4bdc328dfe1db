"""FileInstantDataset and its writer."""

import struct

import numpy as np
import pytest
from checkout import FIXTURES
from samples import NO_TEXT, SLOTS, dataset_of, loaded, rows_of, write_parts

import fleetfeed as ff

FIXTURE = FIXTURES / "instant-v1.bin"
FIXTURE_SLOTS = [
    ff.Slot("tags", "int64"),
    ff.Slot("pair", "float32", [2]),
    ff.Slot("label", "int64", [-1, 1]),
]
FIXTURE_ROWS = [[[0, -1], [0.5, 0], [1]], [[], [-2, 3], [0]]]


def instant(paths, **settings):
    return dataset_of(paths, ff.FileInstantDataset, **NO_TEXT, **settings)


def test_the_stored_file_opens_and_is_written_alike(tmp_path):
    assert FIXTURE.read_bytes() == (
        struct.pack("<H2Q H2f H2Q", 2, 0, 2**64 - 1, 2, 0.5, 0, 2, 2, 1)
        + struct.pack("<H H2f H2Q", 0, 2, -2, 3, 2, 2, 0)
    )
    assert rows_of(instant([FIXTURE], use_var=FIXTURE_SLOTS)) == FIXTURE_ROWS
    batch = {"tags": [[0, 2**64 - 1], []], "pair": [[0.5, 0], [-2, 3]], "label": [1, 0]}
    assert ff.FileInstantDataset.write(tmp_path / "a", FIXTURE_SLOTS, [batch]) == 2
    assert (tmp_path / "a").read_bytes() == FIXTURE.read_bytes()


def test_any_dataset_can_be_written_and_read_back(tmp_path, monkeypatch):
    monkeypatch.setattr("fleetfeed.dataset.formats.instant.CHUNK_BYTES", 1000)
    texts, rows = write_parts(tmp_path, [500, 0, 21])
    paths = [f"{text}.bin" for text in texts]
    for text, path in zip(texts, paths, strict=True):
        ff.FileInstantDataset.write(path, SLOTS, loaded([text]))
    expected = [row[2:] for row in rows]
    dataset = instant(paths, thread_num=2)
    assert rows_of(dataset) == rows_of(dataset) == expected
    in_memory = loaded(paths, data_feed_type="MultiSlotFileInstantDataFeed", **NO_TEXT)
    assert rows_of(in_memory) == expected


def test_unused_slots_are_skipped_and_records_state_unknown_sizes(tmp_path):
    (tmp_path / "desc").write_text("""batch_size: 2 multi_slot_desc {
        slots { name: "skipped" type: "float" }
        slots { name: "grid" type: "float" is_dense: true is_used: true shape: [-1, -1, 2] } }""")

    def record(rows):
        values = range(2 * rows)
        return struct.pack(f"<Hf H2Q{len(values)}f", 1, 9, 2 + len(values), 2, rows, *values)

    dataset = ff.FileInstantDataset()
    dataset.init(data_feed_desc=tmp_path / "desc")
    dataset.set_filelist([tmp_path / "a"])
    (tmp_path / "a").write_bytes(record(3) * 2 + record(1))
    assert [batch["grid"].tolist() for batch in dataset] == [
        [[[0, 1], [2, 3], [4, 5]]] * 2,
        [[[0, 1]]],
    ]
    (tmp_path / "a").write_bytes(record(1) + record(3))
    with pytest.raises(ff.DataError, match="slot 'grid': the records of one batch do not all fit"):
        [batch["grid"] for batch in dataset]


def test_a_file_cut_anywhere_inside_a_record_is_an_error(tmp_path):
    whole = FIXTURE.read_bytes()
    for size in set(range(1, len(whole))) - {46}:
        (tmp_path / "a").write_bytes(whole[:size])
        with pytest.raises(ff.DataError, match="ends inside this record") as raised:
            list(instant([tmp_path / "a"], use_var=FIXTURE_SLOTS))
        assert raised.value.line == 1 + (size > 46)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"use_var": [ff.Slot("tags", "int64", [3])]}, ff.DataError, "width 3, but its count is 2"),
        ({"use_var": [ff.Slot("tags", "int64", [-1, 2])]}, ff.DataError, "declared as -1"),
        ({"pipe_command": "sort"}, ff.ConfigError, "no pipe_command"),
        ({"parse_ins_id": True}, ff.ConfigError, "no ins_id field"),
    ],
)
def test_settings_that_do_not_fit_the_file(change, error, words):
    dataset = instant([FIXTURE], use_var=FIXTURE_SLOTS)
    dataset.update_settings(**change)
    with pytest.raises(error, match=words):
        list(dataset)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tags": [[1.5]]}, "ids must be integers"),
        ({"tags": [[2**64]]}, "does not fit in 64 bits"),
        ({"tags": [[1], [2]]}, r"have \[1, 2\] rows"),
        ({"tags": [[1] * 65536]}, "more than 65535 values"),
        ({"tags": ff.Ragged(np.array([1]), np.array([0, 2]))}, "offsets do not fit"),
        ({"pair": [[1, 2, 3]]}, "cannot write slot 'pair'"),
        ({"pair": [[1e50, 0]]}, "overflow"),
        ({"pair": [["a", "b"]]}, "cannot write slot 'pair'"),
    ],
)
def test_a_failed_write_leaves_the_old_file(tmp_path, change, words):
    good = {"tags": [[1]], "pair": [[1, 2]], "label": [[1]]}
    (tmp_path / "a").write_text("old")
    with pytest.raises(ff.ConfigError, match=words):
        ff.FileInstantDataset.write(tmp_path / "a", FIXTURE_SLOTS, [good, {**good, **change}])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_padding_is_not_written(tmp_path):
    slots = [ff.Slot("id", "int64", []), ff.Slot("tags", "int64")]
    source, records = ff.InMemoryDataset(), ff.FileInstantDataset()
    source.init(batch_size=2, use_var=slots, last_batch="pad")
    source.set_data(rows := {"id": [1, 2, 3], "tags": [[4], [], [5, 6]]})
    source.load_into_memory()
    assert ff.FileInstantDataset.write(tmp_path / "rows", slots, source) == 3
    records.init(batch_size=9, use_var=slots)
    records.set_filelist(tmp_path / "rows")
    assert {name: slot.tolist() for name, slot in next(iter(records)).items()} == rows
