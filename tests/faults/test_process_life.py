"""Forking, Ctrl-C, exit and leaks."""

import ctypes
import gc
import gzip
import multiprocessing
import os
import signal
import sys
import threading
import time
from pathlib import Path

import cluster as marks
import pytest
from cluster import (
    INTERRUPT_SECONDS,
    await_mark,
    is_running,
    mark,
    outcome_of,
    own_rank,
    wait_until,
)
from injection import wrap
from samples import NO_TEXT, dataset_of, loaded, rows_of, shards, write_parts

import fleetfeed as ff
from fleetfeed.client.control import joining
from fleetfeed.client.exchange.handover import Handover
from fleetfeed.client.exchange.transfer import Transfer
from fleetfeed.dataset.shuffle import protocol


@pytest.fixture
def fresh(cluster):
    """For the tests of forks and exits, where the order of imports decides that of the hooks."""
    cluster.fresh = True


def fork_between_shuffles(paths):
    fleet = ff.init()
    dataset = loaded([paths[own_rank()]])

    def read_in_child(name):
        errors = [
            outcome_of(action)["message"]
            for action in (fleet.barrier_worker, lambda: dataset.global_shuffle(fleet), ff.init)
        ]
        fleet.close()
        gc.collect()
        mark(name, {"rows": rows_of(dataset), "errors": errors, "rank": fleet.worker_index()})

    for epoch in range(6):
        dataset.global_shuffle(fleet, seed=7)
        name = f"child-{own_rank()}-{epoch}"
        if epoch % 2:
            child = multiprocessing.get_context("fork").Process(target=read_in_child, args=[name])
            child.start()
            child.join()
            assert child.exitcode == 0
        elif pid := os.fork():
            assert os.waitpid(pid, 0)[1] == 0
        else:
            read_in_child(name)
            sys.exit()  # With atexit hooks and finalizers, unlike a multiprocessing child.
    total = dataset.get_memory_data_size(fleet)
    fleet.close()
    if (pid := os.fork()) == 0:
        sys.exit("forked child cannot form a fleet" not in outcome_of(ff.init)["message"])
    assert os.waitpid(pid, 0)[1] == 0
    return total


@pytest.mark.slow
@pytest.mark.usefixtures("fresh")
def test_a_forked_child_reads_batches_and_cannot_touch_the_fleet(cluster, tmp_path):
    paths, rows = write_parts(tmp_path, [30, 20, 10])
    assert cluster.run(fork_between_shuffles, 3, paths=paths) == [60] * 3
    for epoch in range(6):
        for rank, share in enumerate(shards(rows, 7, epoch, 3)):
            child = await_mark(f"child-{rank}-{epoch}")
            assert (child["rank"], child["rows"]) == (rank, share)
            assert all("forked child" in message for message in child["errors"])


def fork_during_a_load(old, new):
    fleet = ff.init()
    dataset = loaded([old])
    dataset.set_filelist([new])
    started, go = (marks.folder / f"{name}-{own_rank()}" for name in ("started", "go"))
    dataset.update_settings(
        pipe_command=f"touch '{started}'; until [ -e '{go}' ]; do sleep 0.01; done; cat"
    )
    loading = threading.Thread(target=dataset.load_into_memory)
    loading.start()
    wait_until(started.exists, "the command to start")
    if (pid := os.fork()) == 0:
        mark(f"child-{own_rank()}", rows_of(dataset))
        await_mark(f"loaded-{own_rank()}")  # It outlives the load, with whatever it inherited.
        os._exit(0)
    go.touch()
    loading.join()
    mark(f"loaded-{own_rank()}")
    assert os.waitpid(pid, 0)[1] == 0
    fleet.barrier_worker()
    return rows_of(dataset)


@pytest.mark.usefixtures("fresh")
def test_a_fork_during_a_load(cluster, tmp_path):
    (old, new), rows = write_parts(tmp_path, [5, 5000])
    Path(f"{new}.gz").write_bytes(gzip.compress(Path(new).read_bytes()))
    assert cluster.run(fork_during_a_load, 2, old=old, new=f"{new}.gz") == [rows[5:]] * 2
    assert await_mark("child-1") == rows[:5]


def block_in(call, path):
    if own_rank() != 0:
        ff.init()
        mark(f"joined-{own_rank()}")
        return await_mark("finish")
    if call == "init":
        wrap(joining, "join")(lambda original, *a: (mark("blocked"), original(*a))[1])
        return outcome_of(ff.init)
    fleet = ff.init()
    command = f"sleep 600 & echo $! > '{path}.pid'; touch '{marks.folder}/blocked'; wait"
    dataset = dataset_of([path], pipe_command=command)
    if call == "load":
        return outcome_of(dataset.load_into_memory)
    if call == "close":
        await_mark("frozen")
    action = {
        "barrier": fleet.barrier_worker,
        "all_reduce": lambda: fleet.util.all_reduce(1),
        "size": lambda: dataset.get_memory_data_size(fleet),
        "close": fleet.close,
    }[call]
    return outcome_of(lambda: (mark("blocked"), action()))


@pytest.mark.parametrize("call", ["init", "load", "barrier", "all_reduce", "size", "close"])
def test_row_18_ctrl_c_in_any_blocking_call(cluster, tmp_path, call):
    (path,), _ = write_parts(tmp_path, [1])
    size = 4 if call == "init" else 3
    first, second, _ = (
        cluster.start(block_in, rank, size, call=call, path=path) for rank in range(3)
    )
    if call == "close":
        await_mark("joined-1")
        second.signal(signal.SIGSTOP)
        mark("frozen")
    wait_until(lambda: marks.is_marked("blocked"), "the call to begin")
    wait_until(lambda: marks.process_state(first.process.pid) == "S", "the call to block")
    sent = time.monotonic()
    first.signal(signal.SIGINT)
    outcome = first.result()
    assert (outcome["error"], first.output) == ("KeyboardInterrupt", "")
    assert outcome["time"] - sent < INTERRUPT_SECONDS
    if call == "load":
        wait_until(lambda: not is_running(int(Path(f"{path}.pid").read_text())), "its end", 5)


def exit_with_a_thread_in_a_barrier():
    fleet = ff.init()
    if own_rank() == 2:
        return await_mark("finish")
    threading.Thread(target=outcome_of, args=[fleet.barrier_worker], daemon=True).start()
    wait_until(fleet._grpc._call_lock.locked, "the barrier to begin")
    # Once either rank has left, the other's barrier would fail before it was seen to begin.
    mark(f"in-barrier-{own_rank()}")
    await_mark(f"in-barrier-{1 - own_rank()}")


@pytest.mark.usefixtures("fresh")
def test_exit_neither_hangs_nor_prints(cluster):
    *leaving, staying = cluster.start_all(exit_with_a_thread_in_a_barrier, 3)
    assert [(trainer.wait(), trainer.output) for trainer in leaving] == [(0, "")] * 2
    mark("finish")
    assert (staying.wait(), staying.output) == (0, "")


def exit_while_a_thread_loads(path):
    dataset = dataset_of([path], pipe_command=f"sleep 600 & echo $! > '{path}.pid'; wait")
    threading.Thread(target=outcome_of, args=[dataset.load_into_memory], daemon=True).start()
    return wait_until(
        lambda: outcome_of(lambda: int(Path(f"{path}.pid").read_text())).get("value"), "the command"
    )


@pytest.mark.usefixtures("fresh")
def test_exit_leaves_no_pipe_command(cluster, tmp_path):
    (pid,) = cluster.run(exit_while_a_thread_loads, 1, path=write_parts(tmp_path, [1])[0][0])
    wait_until(lambda: not is_running(pid), "the command to end", 5)


class Mallinfo(ctypes.Structure):
    _fields_ = [("before", ctypes.c_int * 4), ("mapped", ctypes.c_int)]
    _fields_ += [("between", ctypes.c_int * 2), ("used", ctypes.c_int), ("after", ctypes.c_int * 2)]


def resources():
    libc = ctypes.CDLL("libc.so.6")
    libc.malloc_trim(0)  # Its free lists fill up to some 20 MB, at a pace that varies.
    libc.mallinfo.restype = Mallinfo
    heap = libc.mallinfo()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return {
        "bytes": resident,
        "allocated": heap.used + heap.mapped,
        "threads": len(os.listdir("/proc/self/task")),
        "descriptors": len(os.listdir("/proc/self/fd")),
    }


ABORT_POINTS = {
    "vote": [(protocol, "_vote")],
    "transfer": [(Transfer, "_watch"), (Handover, "_fetch")],
}


def load_shuffle_release(path, aborts, rounds):
    if aborts and own_rank() == 1:
        for point in ABORT_POINTS[aborts]:
            wrap(*point)(lambda *_: 1 / 0)
    fleet, errors, seen = ff.init(), [], []
    dataset = dataset_of([path], use_var=[ff.Slot("a", "float32")], thread_num=2, **NO_TEXT)
    gc.freeze()  # So that a collection looks only at what the rounds made.
    gc.disable()  # Memory must return on release, not whenever a collection happens to run.
    for _ in range(rounds):
        dataset.load_into_memory()
        try:
            dataset.global_shuffle(fleet)
        except (ff.FleetError, ZeroDivisionError) as error:
            errors.append(error)  # Kept, with their tracebacks, as a logger might.
        dataset.release_memory()
        fleet.barrier_worker()
        if aborts == "transfer":
            gc.collect()  # gRPC leaves a cancelled stream and its last chunk in a reference cycle.
        seen.append(resources())
    return len(errors), seen


def growth_of_each_trainer(cluster, folder, aborts, rounds):
    """From the least of ten early rounds to the least of the last ten. A share is 4 MB."""
    paths = [folder / f"part-{rank}" for rank in range(3)]
    for path in paths:
        path.write_text(f"1000{' 0.5' * 1000}\n" * 1000)
    trainers = [
        cluster.start(load_shuffle_release, rank, 3, path=str(path), aborts=aborts, rounds=rounds)
        for rank, path in enumerate(paths)
    ]
    for errors, seen in (trainer.result(100) for trainer in trainers):
        assert errors == rounds * bool(aborts)
        early, late = (
            {k: min(each[k] for each in part) for k in seen[0]} for part in (seen[5:15], seen[-10:])
        )
        yield {name: late[name] - early[name] for name in early}


@pytest.mark.parametrize(
    "aborts", [None, *(pytest.param(at, marks=pytest.mark.slow) for at in ABORT_POINTS)]
)
def test_row_23_fifty_rounds_leak_nothing(cluster, tmp_path, transport, aborts):
    for growth in growth_of_each_trainer(cluster, tmp_path, aborts, 50):
        # A leak of each round's rows, thread or socket would be 30 times one round's.
        assert growth["bytes"] < 20_000_000
        assert growth["threads"] <= 2
        assert growth["descriptors"] <= 1


@pytest.mark.slow
def test_aborted_transfers_leave_no_chunks_inside_grpc(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("FLEETFEED_TRANSPORT", "grpc")
    for growth in growth_of_each_trainer(cluster, tmp_path, "transfer", 200):
        # About one abort in five meets a read whose chunk of 1 MiB has come.
        assert growth["allocated"] < 8_000_000


def exit_while_a_thread_reads(path):
    dataset, reading = loaded([path], batch_size=5000), threading.Event()

    def prefetch():
        while True:
            list(dataset)
            dataset.local_shuffle()
            reading.set()

    threading.Thread(target=prefetch, daemon=True).start()
    reading.wait()


@pytest.mark.usefixtures("fresh")
def test_exit_while_a_daemon_thread_is_in_a_kernel(cluster, tmp_path):
    (path,), _ = write_parts(tmp_path, [5000])
    assert cluster.run(exit_while_a_thread_reads, 4, path=path) == [None] * 4


def close_under_other_hooks():
    sys.excepthook = own = lambda *failure: None
    ff.init().close()
    is_restored = sys.excepthook is own
    fleet = ff.init()
    sys.excepthook = later = lambda *failure: None
    fleet.close()
    return is_restored, sys.excepthook is later


def test_closing_restores_the_excepthook_and_leaves_a_later_one(cluster):
    assert cluster.run(close_under_other_hooks, 2) == [[True, True]] * 2
