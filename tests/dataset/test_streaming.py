import os
import threading
from pathlib import Path

import pytest
from cluster import is_running, wait_until
from samples import NO_TEXT, dataset_of, loaded, read_ahead, rows_of, write_parts

import fleetfeed as ff
from fleetfeed.dataset.formats import lines
from fleetfeed.dataset.io import pieces
from fleetfeed.dataset.loading import stream

ONE_SLOT = {"use_var": [ff.Slot("a", "int64")], **NO_TEXT}


def queue_of(paths, **settings):
    return dataset_of(paths, ff.QueueDataset, **settings)


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("ahead", [0, 3])
@pytest.mark.parametrize("reads_ahead", [True, False])
def test_one_order_and_one_short_batch_in_every_pass(
    tmp_path, monkeypatch, threads, ahead, reads_ahead
):
    if not reads_ahead:
        read_ahead(monkeypatch, 1)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 3000)
    monkeypatch.setattr(lines, "CHUNK_BYTES", 500)
    paths, rows = write_parts(tmp_path, [300, 0, 1, 99, 5])
    queue = queue_of(paths, thread_num=threads, queue_num=ahead)
    kept = list(queue)
    assert [batch.size for batch in kept] == [16] * 25 + [5]
    assert rows_of(queue) == rows_of(kept) == rows
    assert rows_of(first for first, _ in zip(queue, queue, strict=True)) == rows
    assert list(queue_of([])) == []


def test_readers_wait_for_a_slow_consumer_and_end_when_it_leaves(tmp_path, monkeypatch):
    """The commands never end, so only a bound on the reading can bring all readers to rest."""
    resting, rooms, threads = set(), [], set(threading.enumerate())
    may_add = stream.Stream._may_add

    def noting_rest(self, task):
        rooms.append(self._room)
        if not (allowed := may_add(self, task)):
            resting.add(threading.current_thread())
        return allowed

    monkeypatch.setattr(stream.Stream, "_may_add", noting_rest)
    read_ahead(monkeypatch, 300_000)
    paths, _ = write_parts(tmp_path, [1] * 5)
    command = f"echo $$ >> {tmp_path}/pids; exec yes 1 7"
    for batch in queue_of(paths, pipe_command=command, thread_num=3, **ONE_SLOT):
        assert batch["a"].tolist() == [[7]] * 16
        wait_until(lambda: len(resting) == 3, "the readers to rest")
        break
    assert -3 * 4 * lines.CHUNK_BYTES * 6 < min(rooms) <= 0
    pids = (tmp_path / "pids").read_text().split()
    assert len(pids) == 3
    wait_until(lambda: not any(map(is_running, pids)), "the commands' end")
    wait_until(lambda: set(threading.enumerate()) <= threads, "the threads' end")


@pytest.mark.parametrize(
    ("settings", "free", "mebibytes"),
    [
        ({"thread_num": 2, "memory_limit": 1}, 2**40, 32),
        ({"thread_num": 2, "memory_limit": 2**40}, 2**40, 32),
        ({"thread_num": 8}, 2**40, 48),
        ({"thread_num": 8, "pipe_command": "cat -u"}, 2**40, 128),
        ({"thread_num": 8, "pipe_command": "cat -u"}, 80 << 20, 10),
    ],
)
def test_how_far_readers_go_ahead(tmp_path, settings, free, mebibytes):
    queue = queue_of(write_parts(tmp_path, [1] * 8)[0], **settings)
    inputs = queue._listing.resolve(queue._settings)
    assert stream.Stream(inputs, queue._settings, free)._room == mebibytes << 20


def test_leaving_wakes_a_pass_that_waits_for_a_silent_command(tmp_path):
    threads = set(threading.enumerate())
    paths, _ = write_parts(tmp_path, [1])
    batches = iter(queue_of(paths, batch_size=1, pipe_command="echo 1 7; sleep 600", **ONE_SLOT))
    assert next(batches)["a"].tolist() == [[7]]
    del batches
    wait_until(lambda: set(threading.enumerate()) <= threads, "the threads' end")


@pytest.mark.parametrize("ahead", [0, 2])
def test_an_error_comes_after_the_batches_before_it(tmp_path, ahead):
    paths, rows = write_parts(tmp_path, [32, 5])
    (tmp_path / "bad").write_text(Path(paths[0]).read_text() + "\n1 a 1 b 1 NULL\n")
    seen = []
    with pytest.raises(ff.DataError, match="bad, line 34, slot 'id'"):
        seen.extend(queue_of([paths[0], tmp_path / "bad", paths[1]], thread_num=3, queue_num=ahead))
    assert rows_of(seen) == rows[:32] * 2
    with pytest.raises(ff.DataError, match="No such file"):
        iter(queue_of([*paths, tmp_path / "missing"]))
    with pytest.raises(ff.ConfigError, match="need an InMemoryDataset"):
        iter(queue_of(paths, merge_size=2))


def go_on_in_a_child(paths):
    outcomes = []
    for dataset in loaded(paths), queue_of(paths), queue_of(paths, prefetch_batches=0):
        batches = iter(dataset)
        next(batches)
        if (child := os.fork()) == 0:
            try:
                os._exit(0 if rows_of(batches) == rows_of(dataset)[16:] else 1)
            except ff.ConfigError:
                os._exit(2)
        outcomes.append([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), rows_of(batches)])
    return outcomes


def test_a_forked_child_goes_on_in_memory_and_is_refused_a_stream(cluster, tmp_path):
    paths, rows = write_parts(tmp_path, [200])
    outcomes = cluster.start(go_on_in_a_child, 0, 1, paths=paths).result()
    assert outcomes == [[0, rows[16:]], [2, rows[16:]], [2, rows[16:]]]
