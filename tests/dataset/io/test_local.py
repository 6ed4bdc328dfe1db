"""Local files that another process changes while they are being read."""

import os
from pathlib import Path

import pytest
from samples import dataset_of, make_rows, read_ahead, rows_of, write_rows

import fleetfeed as ff
from fleetfeed.dataset.formats import lines
from fleetfeed.dataset.io import pieces

OLD = make_rows(3000)


@pytest.fixture(autouse=True)
def _no_reading_ahead(monkeypatch):
    read_ahead(monkeypatch, 1)


def other_rows_of_equal_size(path):
    return Path(path).read_bytes().replace(b"id-", b"ID-")


def replace(path):
    Path(f"{path}.new").write_bytes(other_rows_of_equal_size(path))
    os.replace(f"{path}.new", path)


def overwrite(path, more=b""):
    text = other_rows_of_equal_size(path) + more
    with open(path, "r+b") as file:
        file.write(text)


def overwrite_and_grow(path):
    overwrite(path, b"1 a 1 b 1 1 0 2 1 1 0\n")


def truncate(path):
    os.truncate(path, 1000)


def append(path):
    with open(path, "ab") as file:
        file.write(b"1 a 1 b 1 1 0 2 1 1 0\n")


def stream_with_a_change(path, change):
    """The rows that came, and the error that ended them, if any."""
    os.utime(path, (1, 1))  # A change within one tick of the clock would not show in the time.
    batches = iter(dataset_of([path], ff.QueueDataset, prefetch_batches=0))
    rows = rows_of([next(batches)])
    change(path)
    try:
        for batch in batches:
            rows += rows_of([batch])
    except ff.DataError as error:
        return rows, error
    return rows, None


@pytest.fixture(params=[10**9, 20_000], ids=["whole", "in pieces"])
def is_cut(request, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", request.param)
    monkeypatch.setattr(lines, "CHUNK_BYTES", 4000)
    return request.param < 10**9


@pytest.mark.parametrize("change", [replace, overwrite, overwrite_and_grow, truncate])
def test_no_row_of_another_version_is_handed_out(tmp_path, is_cut, change):
    rows, error = stream_with_a_change(path := write_rows(tmp_path / "log", OLD), change)
    if change is replace and not is_cut:  # The open file keeps the old version.
        assert (rows, error) == (OLD, None)
    else:
        assert (rows, error.path) == (OLD[: len(rows)], path)
        assert "while it was being read" in str(error)


def test_a_log_may_grow(tmp_path, is_cut):
    rows, error = stream_with_a_change(write_rows(tmp_path / "log", OLD), append)
    assert (rows, error) == ([*OLD, ["a", "b", [1], [], [1, 1], []]], None)


def test_a_line_that_is_still_being_written_is_not_a_row(tmp_path, is_cut):
    def append_a_line_and_a_part(path):
        with open(path, "ab") as file:
            file.write(b"1 a 1 b 1 1 0 2 1 1 0\n1 c 1 d 1 1 0 2 1 1 1 12")

    rows, error = stream_with_a_change(write_rows(tmp_path / "log", OLD), append_a_line_and_a_part)
    assert (rows, error) == ([*OLD, ["a", "b", [1], [], [1, 1], []]], None)


def test_a_binary_file_that_is_rewritten_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr("fleetfeed.dataset.formats.instant.CHUNK_BYTES", 1000)
    slots, path = [ff.Slot("id", "int64", [1])], tmp_path / "records"
    ff.FileInstantDataset.write(path, slots, [{"id": [[1]] * 5000}])
    os.utime(path, (1, 1))
    dataset = ff.FileInstantDataset()
    dataset.init(batch_size=10, use_var=slots)
    dataset.set_filelist([path])
    next(batches := iter(dataset))
    with open(path, "r+b") as file:
        file.write(b"\1\0\2\0\0\0\0\0\0\0" * 5000)
    with pytest.raises(ff.DataError, match="changed while"):
        assert all((batch["id"] == 1).all() for batch in batches)
