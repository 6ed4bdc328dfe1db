"""Rows that move into memory files, for spawned workers."""

import multiprocessing
import os
import threading

import pytest
from samples import NO_TEXT, load_text, loaded, rows_of, write_parts

import fleetfeed as ff
from fleetfeed import _native
from fleetfeed.dataset.store import sharing


def inodes_of(store):
    sharing.seal(store)
    return [os.fstat(each.fileno()).st_ino for each in _native.export_store(store)[1:]]


def read_in_worker(workers_pass, results):
    with open("/proc/self/maps") as maps:
        inodes = {int(line.split()[4]) for line in maps if "fleetfeed-rows" in line}
    results.put((rows_of(workers_pass.batches(0, 1)), sorted(inodes)))


@pytest.mark.parametrize("rows", [0, 3000])
def test_a_spawned_worker_maps_the_trainers_own_files_in_every_epoch(tmp_path, rows):
    dataset = loaded(write_parts(tmp_path, [rows, rows])[0], thread_num=2)
    dataset._workers.open()
    context, seen = multiprocessing.get_context("spawn"), []
    for seed in range(2):
        dataset.global_shuffle(seed=seed)
        results = context.Queue()
        worker = context.Process(target=read_in_worker, args=[dataset._for_workers(), results])
        worker.start()
        held, inodes = results.get(timeout=60)
        worker.join(60)
        assert (held, inodes) == (rows_of(dataset), inodes_of(dataset._state.now.shard.rows.store))
        seen.append(inodes)
    assert seen[0] == seen[1]


def test_a_pass_goes_on_while_its_rows_move(tmp_path):
    lines = (f"500 {' '.join([str(2**60 + row)] * 500)}\n" for row in range(3000))
    dataset = load_text(tmp_path, "".join(lines), [ff.Slot("ids", "int64")], **NO_TEXT)
    expected = [[[2**60 + row] * 500] for row in range(3000)]
    mover = threading.Thread(target=sharing.seal, args=[dataset._state.now.shard.rows.store])
    batches = iter(dataset)
    first = next(batches)
    mover.start()
    assert rows_of([first, *batches]) == expected
    mover.join(60)
    assert rows_of(dataset) == expected


def test_shared_rows_cannot_be_changed(tmp_path):
    store = loaded(write_parts(tmp_path, [10])[0])._state.now.shard.rows.store
    sharing.seal(store)
    for file in _native.export_store(store):
        with pytest.raises(PermissionError):
            os.pwrite(file.fileno(), b"x", 0)
        with pytest.raises(PermissionError):
            os.ftruncate(file.fileno(), 0)
