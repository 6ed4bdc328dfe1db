import gzip
import os
import shlex
import sys
import threading
from pathlib import Path

import pytest
from cluster import is_running, wait_until
from samples import (
    NO_TEXT,
    dataset_of,
    load_text,
    loaded,
    make_rows,
    rows_of,
    write_parts,
    write_rows,
)

import fleetfeed as ff
from fleetfeed.dataset.formats import lines
from fleetfeed.dataset.io import pieces

IDS = [ff.Slot("ids", "int64")]


def zipped(path):
    target = Path(f"{path}.gz")
    target.write_bytes(gzip.compress(Path(path).read_bytes()))
    return target


@pytest.mark.parametrize("thread_num", [1, 2, 7])
@pytest.mark.parametrize(("piece_bytes", "chunk_bytes"), [(7, 16), (61, 4), (1000, 300)])
def test_threads_and_cuts_change_nothing(
    tmp_path, monkeypatch, thread_num, piece_bytes, chunk_bytes
):
    monkeypatch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    monkeypatch.setattr(lines, "CHUNK_BYTES", chunk_bytes)
    paths, rows = write_parts(tmp_path, [40, 0, 1, 25])
    os.truncate(paths[0], os.path.getsize(paths[0]) - 1)
    dataset = loaded([*paths[:3], zipped(paths[3])], thread_num=thread_num)
    assert rows_of(dataset) == rows
    assert [batch.size for batch in dataset] == [16, 16, 16, 16, 2]


@pytest.mark.parametrize("thread_num", [1, 4])
def test_the_first_bad_line_is_reported_by_its_number_in_the_file(
    tmp_path, monkeypatch, thread_num
):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 50)
    text = ["1 5", "", "2 6 7"] * 100
    text[171] = text[172] = text[250] = "1 x"
    with pytest.raises(ff.DataError) as raised:
        load_text(tmp_path, "\n".join(text), IDS, thread_num=thread_num)
    assert raised.value.line == 172


def test_files_are_read_in_list_order_and_paths_stay_text(tmp_path):
    names = ["z $HOME; `touch pwned`.txt", 'a "b" *.txt', os.fsdecode(b"\xff.txt")]
    paths = [write_rows(tmp_path / name, make_rows(2, 2 * i)) for i, name in enumerate(names)]
    for command in "cat", "", "cat | cat":
        assert rows_of(loaded(paths, pipe_command=command)) == make_rows(6)


def test_cat_starts_no_process(tmp_path, monkeypatch):
    paths, rows = write_parts(tmp_path, [3])
    monkeypatch.setenv("PATH", "")
    assert rows_of(loaded([zipped(paths[0])])) == rows


def test_a_named_pipe_is_read_to_its_end(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    writer = threading.Thread(target=write_rows, args=(tmp_path / "fifo", make_rows(2000)))
    writer.start()
    assert rows_of(loaded([tmp_path / "fifo"])) == make_rows(2000)
    writer.join()


def test_a_pipe_command_runs_once_per_file_after_gunzip(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 100)
    paths, rows = write_parts(tmp_path, [5, 9000, 0])
    runs = tmp_path / "runs"
    command = f"echo run >> {shlex.quote(str(runs))}; sed s/id-/key-/"
    dataset = loaded([paths[0], zipped(paths[1]), paths[2]], pipe_command=command, thread_num=2)
    assert rows_of(dataset) == [[row[0].replace("id-", "key-"), *row[1:]] for row in rows]
    assert runs.read_text() == "run\n" * 3


def test_a_pipe_command_may_stop_reading(tmp_path):
    paths, rows = write_parts(tmp_path, [9000])
    assert rows_of(loaded([zipped(paths[0])], pipe_command="head -n 2")) == rows[:2]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("cat; yes noise | head -n 50000 >&2; echo the cause >&2; exit 3", r"(?s)status 3.*cause$"),
        ("false | cat", "exited with status 1"),
        ("printf '3 1'; kill -9 $$", "killed by signal 9"),
        ("no-such-program", r"(?s)status 127.*not found"),
        ("echo debug; cat", "line 1, slot 'ids': in the output of pipe_command, .*'debug'"),
    ],
)
def test_a_failing_pipe_command_raises(tmp_path, capfd, command, words):
    with pytest.raises(ff.DataError, match=words) as raised:
        load_text(tmp_path, "1 5\n", IDS, pipe_command=command)
    capfd.readouterr()  # Keeps the noise out of the log.
    assert raised.value.path == str(tmp_path / "data.txt")


def test_a_failed_load_leaves_no_command_running(tmp_path):
    pid_file = tmp_path / "pid"
    with pytest.raises(ff.DataError):
        load_text(tmp_path, "", IDS, pipe_command=f"sleep 600 & echo $! > {pid_file}; echo x; wait")
    wait_until(lambda: not is_running(int(pid_file.read_text())), "the command to end")


@pytest.mark.parametrize("command", ["cat", "cat | cat"])
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:-3], "cut short"),
        (lambda data: b"", "cut short"),
        (lambda data: data[:-8] + bytes(4) + data[-4:], "damaged: CRC"),
        (lambda data: data[:10] + b"\xff" * 99 + data[109:], "damaged"),
        (lambda data: data + b"more text than a header", "damaged: Not a gzipped file"),
    ],
)
@pytest.mark.parametrize("library", ["isal", "zlib"])
def test_a_damaged_gz_raises(tmp_path, monkeypatch, command, damage, words, library):
    if library == "zlib":
        monkeypatch.setitem(sys.modules, "isal", None)
    path = zipped(write_parts(tmp_path, [300])[0][0])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ff.DataError, match=words) as raised:
        loaded([path], pipe_command=command)
    assert raised.value.path == str(path)


def test_a_file_that_shrinks_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 100)
    (first, second), _ = write_parts(tmp_path, [1, 50])
    os.mkfifo(tmp_path / "fifo")

    def shrink_once_the_load_is_under_way():
        with open(tmp_path / "fifo", "w"):
            os.truncate(second, Path(second).read_bytes().index(b"\n") + 1)

    threading.Thread(target=shrink_once_the_load_is_under_way).start()
    with pytest.raises(ff.DataError, match="became shorter"):
        loaded([first, tmp_path / "fifo", second])


@pytest.mark.parametrize(
    ("name", "words"),
    [("missing", "No such file"), ("none-*", "no file is there"), ("bad", "line 1")],
)
def test_a_failed_load_leaves_the_dataset_as_it_was(tmp_path, name, words):
    paths, _ = write_parts(tmp_path, [20, 30])
    (tmp_path / "bad").write_text("nonsense")
    dataset = loaded(paths[:1])
    dataset.global_shuffle(seed=1)
    before = rows_of(dataset)
    dataset.set_filelist([paths[1], tmp_path / name])
    with pytest.raises(ff.DataError, match=words) as raised:
        dataset.load_into_memory()
    assert raised.value.path == str(tmp_path / name)
    assert rows_of(dataset) == before
    assert dataset.get_shuffle_data_size() == 20


def test_loading_again_replaces_the_data(tmp_path):
    paths, rows = write_parts(tmp_path, [20, 30])
    dataset = dataset_of([])
    for path, expected in (paths[0], rows[:20]), (paths[1], rows[20:]):
        dataset.set_filelist([path])
        dataset.load_into_memory()
        assert rows_of(dataset) == expected


def test_a_command_that_prints_nothing_is_refused(tmp_path):
    with pytest.raises(ff.DataError, match=r"data.txt: pipe_command printed nothing"):
        load_text(tmp_path, "1 5\n", IDS, pipe_command="true")
    assert rows_of(load_text(tmp_path, "1 5\n", IDS, pipe_command="echo")) == []


def test_an_error_does_not_wait_for_a_later_file(tmp_path):
    (tmp_path / "bad").write_text("1 5\n" * 2_000_000 + "x")
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(ff.DataError, match="line 2000001"):
        loaded([tmp_path / "bad", tmp_path / "fifo"], use_var=IDS, thread_num=2, **NO_TEXT)
    os.close(os.open(tmp_path / "fifo", os.O_RDWR))  # Frees the reader that was left behind.
