import os
import threading

import pytest
from cluster import is_running, wait_until
from samples import dataset_of, global_order, loaded, rows_of, write_parts

import fleetfeed as ff


def test_one_dataset_preloads_while_another_shuffles_and_trains(tmp_path):
    paths, rows = write_parts(tmp_path, [40, 60])
    os.mkfifo(gate := tmp_path / "gate")
    first = loaded(paths[:1])
    second = dataset_of(paths[1:], pipe_command=f"cat; cat {gate}")
    second.preload_into_memory(thread_num=2)
    first.global_shuffle(seed=1)
    assert rows_of(first) == global_order(rows[:40], 1, 0)
    for action in second.__iter__, second.global_shuffle, second.preload_into_memory:
        with pytest.raises(ff.ConfigError, match="wait_preload_done"):
            action()
    gate.write_text("")
    second.wait_preload_done()
    second.wait_preload_done()
    assert rows_of(second) == rows[40:]


def test_the_files_are_read_before_the_wait_and_used_after_it(tmp_path):
    paths, rows = write_parts(tmp_path, [5, 7])
    dataset = loaded(paths[:1])
    dataset.update_settings(pipe_command=f"cat; touch {tmp_path}/read")
    dataset.set_filelist(paths[1:])
    dataset.preload_into_memory()
    wait_until((tmp_path / "read").exists, "the preload")
    assert rows_of(dataset) == rows[:5]
    dataset.wait_preload_done()
    assert rows_of(dataset) == rows[5:]


@pytest.mark.parametrize(("text", "words"), [(None, "No such file"), ("1 a 1 b x", "line 1")])
def test_an_error_surfaces_at_the_wait_and_loses_nothing(tmp_path, text, words):
    paths, rows = write_parts(tmp_path, [5])
    dataset = loaded(paths)
    if text:
        (tmp_path / "bad").write_text(text)
    dataset.set_filelist([*paths, tmp_path / "bad"])
    dataset.preload_into_memory()
    with pytest.raises(ff.DataError, match=words):
        dataset.wait_preload_done()
    assert rows_of(dataset) == rows


def test_release_ends_a_preload(tmp_path):
    threads, pid = set(threading.enumerate()), tmp_path / "pid"
    command = f"echo $$ > {pid}.new; mv {pid}.new {pid}; exec sleep 600"
    dataset = dataset_of(write_parts(tmp_path, [5])[0], pipe_command=command)
    dataset.preload_into_memory()
    wait_until(pid.exists, "the command")
    dataset.release_memory()
    wait_until(lambda: not is_running(int(pid.read_text())), "the command's end")
    wait_until(lambda: set(threading.enumerate()) <= threads, "the threads' end")
    assert dataset.get_memory_data_size() == 0
