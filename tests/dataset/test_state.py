"""A dataset's state changes whole or not at all, whatever threads, forks and Ctrl-C do."""

import copy
import json
import linecache
import os
import sys
import threading
from itertools import count

import pytest
from cluster import outcome_of, wait_until
from keyed_samples import draw_fragments
from samples import dataset_of, global_order, loaded, rows_of, write_parts, write_rows

import fleetfeed as ff
from fleetfeed.dataset.loading import inputs
from fleetfeed.dataset.shuffle import alone, protocol


def interrupted(action, line_number):
    """Raises Ctrl-C at that line of fleetfeed's, counted as they run. Whether there was one."""
    lines = count()

    def trace(frame, event, argument):
        # To interrupt a comprehension or generated code is to interrupt the line that runs it.
        is_part_of_line = frame.f_code.co_name[0] == "<" or frame.f_code.co_filename[0] == "<"
        if is_part_of_line or not frame.f_globals["__name__"].startswith("fleetfeed"):
            return None
        if event == "line" and may_take_signal(frame) and next(lines) == line_number:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


def may_take_signal(frame):
    """Python handles none as it enters a `try` or leaves a `with`, where nothing is guarded."""
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
    return not line.lstrip().startswith(("with ", "try:"))


@pytest.mark.parametrize("prepared", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_ctrl_c_at_any_line_of_a_shuffle_keeps_the_resume_point(tmp_path, prepared):
    paths, rows = write_parts(tmp_path, [40])
    saved = loaded(paths)
    saved.global_shuffle(seed=3, epoch=5)
    state = saved.state_dict(next(iter(saved)))
    source, rest = loaded(paths), global_order(rows, 3, 5)[16:]
    for line in count():
        dataset = copy.copy(source)
        dataset.load_state_dict(state)
        if prepared:
            dataset.prepare_shuffle()
        if not interrupted(dataset.global_shuffle, line):
            break
        assert dataset.state_dict() == state, f"after Ctrl-C at line {line}"
        if not dataset.get_shuffle_data_size():
            dataset.global_shuffle()
        assert rows_of(dataset) == rest
        assert dataset.global_shuffle().epoch == 6
    assert line > 50


@pytest.mark.slow
def test_ctrl_c_at_any_line_of_a_load_leaves_the_old_rows_or_the_new(tmp_path):
    paths, rows = write_parts(tmp_path, [5, 7])
    for line in count():
        dataset = loaded(paths[:1])
        dataset.set_filelist(paths[1:])
        if not interrupted(dataset.load_into_memory, line):
            break
        assert rows_of(dataset) in (rows[:5], rows[5:])
        dataset.load_into_memory()
        assert rows_of(dataset) == rows[5:]
    assert line > 50


def change_routing(dataset):
    dataset.update_settings(uid_slot="id", shuffle_by_uid=True)


DISCARDS = [
    change_routing,
    ff.InMemoryDataset.load_into_memory,
    lambda dataset: (dataset.preload_into_memory(), dataset.wait_preload_done()),
    lambda dataset: (dataset.release_memory(), dataset.load_into_memory()),
    lambda dataset: outcome_of(lambda: dataset.prepare_shuffle(seed=-1)),
    lambda dataset: outcome_of(lambda: dataset.global_shuffle(epoch=-1)),
]


@pytest.mark.parametrize("discard", DISCARDS)
def test_a_discarded_preparation_leaves_no_seed_or_epoch_behind(tmp_path, discard):
    dataset = loaded(write_parts(tmp_path, [30])[0])
    dataset.global_shuffle(seed=1)
    dataset.prepare_shuffle(seed=99, epoch=50)
    discard(dataset)
    report = dataset.global_shuffle()
    assert (report.seed, report.epoch) == (1, 1)


def test_no_load_comes_between_a_preparation_and_its_rows(tmp_path, monkeypatch):
    paths, rows = write_parts(tmp_path, [10, 20])
    dataset, prepare, loads = loaded(paths[:1]), alone._Alone.prepare, []

    def prepare_while_another_thread_loads(peers, work):
        work = prepare(peers, work)
        loader = threading.Thread(target=lambda: loads.append(outcome_of(dataset.load_into_memory)))
        loader.start()
        loader.join()
        return work

    monkeypatch.setattr(alone._Alone, "prepare", prepare_while_another_thread_loads)
    dataset.set_filelist(paths[1:])
    dataset.prepare_shuffle(seed=1)
    assert "this dataset is in prepare_shuffle" in loads[0]["message"]
    dataset.load_into_memory()
    dataset.global_shuffle(seed=1)
    assert rows_of(dataset) == global_order(rows[10:], 1, 0)


def in_a_child(action):
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        os.write(writer, json.dumps(outcome_of(action)).encode())
        os._exit(0)
    os.close(writer)
    with open(reader) as answer:
        outcome = json.load(answer)
    os.waitpid(pid, 0)
    return outcome


def held_on_other_threads(owner, name):
    """Makes background calls of the function wait for the event that this returns."""
    original, go = getattr(owner, name), threading.Event()

    def held(*arguments):
        assert threading.current_thread() is threading.main_thread() or go.wait(60)
        return original(*arguments)

    setattr(owner, name, held)
    return go


def fork_during_background_work(path):
    dataset = loaded([path])

    def shuffled():
        dataset.global_shuffle()
        return rows_of(dataset)

    go = held_on_other_threads(protocol, "agree")
    dataset.prepare_shuffle(seed=4)
    shuffled_in_child = in_a_child(shuffled)["value"]
    go.set()
    shuffled_here = shuffled()

    go = held_on_other_threads(inputs, "find_files")
    dataset.preload_into_memory()
    refusal = in_a_child(dataset.wait_preload_done)["message"]
    go.set()
    dataset.wait_preload_done()
    return shuffled_in_child, shuffled_here, refusal, rows_of(dataset)


def test_a_forked_child_never_waits_for_its_parents_threads(cluster, tmp_path):
    (path,), rows = write_parts(tmp_path, [50])
    [(in_child, here, refusal, preloaded)] = cluster.run(fork_during_background_work, 1, path=path)
    assert in_child == here == global_order(rows, 4, 0)
    assert "a forked child cannot wait for the preload" in refusal
    assert preloaded == rows


def test_a_preload_lists_its_files_on_another_thread(tmp_path, monkeypatch):
    paths, rows = write_parts(tmp_path, [5])
    dataset, find_files, listers = dataset_of(paths), inputs.find_files, []

    def noting_thread(*arguments):
        listers.append(threading.current_thread())
        return find_files(*arguments)

    monkeypatch.setattr(inputs, "find_files", noting_thread)
    dataset.preload_into_memory()
    wait_until(lambda: listers, "the listing")
    dataset.wait_preload_done()
    assert threading.current_thread() not in listers
    assert rows_of(dataset) == rows


@pytest.mark.parametrize("prepared", [False, True])
def test_a_merge_without_a_fleet_obeys_the_memory_limit(tmp_path, prepared):
    dataset = loaded([write_rows(tmp_path / "rows", rows := draw_fragments(1))], merge_size=2)
    dataset.update_settings(memory_limit=1000)
    if prepared:
        dataset.prepare_shuffle()
    with pytest.raises(ff.FleetError, match=r"would need \d+ more bytes.*memory_limit=1000"):
        dataset.global_shuffle()
    assert [row[0] for row in rows_of(dataset)] == [row[0] for row in rows]
