import asyncio
import resource
import warnings
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from cluster import outcome_of, own_rank
from injection import wrap
from samples import NO_TEXT, dataset_of, loaded, rows_of, shards, write_parts

import fleetfeed as ff
from fleetfeed.client.exchange.fetcher import Fetcher
from fleetfeed.dataset.shuffle import syncs
from fleetfeed.dataset.shuffle.plan import encode_tallies
from fleetfeed.dataset.store import memory
from fleetfeed.proto.coordinator_pb2 import Contribution, Count, Headroom
from fleetfeed.server.data.supply import Supply
from fleetfeed.server.wire import limits

IDS = {"use_var": [ff.Slot("ids", "int64")], **NO_TEXT}
REPEATS = 3_300_000  # Of 21 bytes each: a line of over 64 MiB.


def shuffle_huge_instances(path):
    fleet = ff.init()
    dataset = loaded([path] * (own_rank() == 0), **IDS)
    report = dataset.global_shuffle(fleet, seed=0)
    (batch,) = dataset
    ids = batch["ids"].values.view("uint64")
    expected = np.tile(np.array([int(ids[0]), 2**64 - 1, 2**64 - 2], "uint64"), REPEATS // 3)
    return int(ids[0]), np.array_equal(ids, expected), report.messages_sent


@pytest.mark.slow
def test_row_21_an_instance_far_larger_than_a_message_arrives_whole(cluster, tmp_path, transport):
    path = tmp_path / "huge"
    with path.open("w") as file:
        for row in range(3):
            file.write(f"{REPEATS}{f' {10**19 + row} {2**64 - 1} {2**64 - 2}' * (REPEATS // 3)}\n")
    assert path.stat().st_size > 3 * (64 << 20)
    heads, intact, messages = zip(
        *cluster.run(shuffle_huge_instances, 3, path=str(path)), strict=True
    )
    assert (sorted(heads), intact) == ([10**19 + row for row in range(3)], (True,) * 3)
    assert messages[0] > 50 if transport == "grpc" else messages[0] == 2


def shuffle_with_few_files(paths, hard_limit):
    resource.setrlimit(resource.RLIMIT_NOFILE, (16, hard_limit))
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        fleet = ff.init()
    dataset = loaded([paths[own_rank()]])
    dataset.global_shuffle(fleet, seed=0)
    return rows_of(dataset), [str(each.message) for each in warned]


@pytest.mark.parametrize("hard_limit", [1000, 60])
def test_the_limit_on_open_files_is_raised_for_the_sockets(
    cluster, tmp_path, transport, hard_limit
):
    paths, rows = write_parts(tmp_path, [50] * 4)
    results = cluster.run(shuffle_with_few_files, 4, paths=paths, hard_limit=hard_limit)
    assert [held for held, _ in results] == shards(rows, 0, 0, 4)
    for _, warned in results:
        assert any("may open only 60 files" in each for each in warned) == (hard_limit == 60)


def shuffle_one_chunk_at_a_time(paths):
    """Also returns the most chunks that this rank was writing at once, and who sent it each."""
    limits.MAX_CHUNKS_AT_ONCE, writing, senders = 1, [0], []

    @wrap(Supply, "answer")
    def answer(original, self, ask, write):
        async def write_slowly(message):
            writing.append(writing[-1] + 1)
            await asyncio.sleep(0.002)
            await write(message)
            writing.append(writing[-1] - 1)

        return original(self, ask, write_slowly)

    @wrap(Fetcher, "_accept")
    def accept(original, self, chunk, inbox):
        senders.append(self.sender)
        return original(self, chunk, inbox)

    fleet = ff.init()
    dataset = loaded([paths[own_rank()]], transport="grpc", fleet_send_batch_size=5)
    dataset.global_shuffle(fleet, thread_num=3 if own_rank() else 1, seed=0)
    return rows_of(dataset), max(writing), senders


def test_chunks_and_senders_take_turns(cluster, tmp_path):
    paths, rows = write_parts(tmp_path, [400] * 4)
    held, writing, senders = zip(
        *cluster.run(shuffle_one_chunk_at_a_time, 4, paths=paths), strict=True
    )
    assert (list(held), writing) == (shards(rows, 0, 0, 4), (1,) * 4)
    assert [sender for sender, _ in groupby(senders[0])] == [1, 2, 3]


def load_under_a_cap(path, extra_bytes):
    dataset = dataset_of([path], **IDS)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + extra_bytes,) * 2)
    return outcome_of(dataset.load_into_memory)["message"]


def test_row_21_an_endless_line_is_refused_in_bounded_memory(cluster):
    (message,) = cluster.run(load_under_a_cap, 1, path="/dev/zero", extra_bytes=600 << 20)
    assert message == "/dev/zero, line 1: the line is longer than the limit of 128 MiB"


def test_a_huge_count_allocates_nothing(cluster, tmp_path):
    (tmp_path / "liar").write_text("2000000000 1 2\n")
    (message,) = cluster.run(
        load_under_a_cap, 1, path=str(tmp_path / "liar"), extra_bytes=200 << 20
    )
    assert "fewer values left than the count '2000000000'" in message


def send_too_much():
    util = ff.init().util
    largest = np.ones(8 << 20)
    outcomes = [
        outcome_of(lambda: util.all_reduce(np.broadcast_to(1.0, 10**12))),
        outcome_of(lambda: util.all_gather(bytes(65 << 20 if own_rank() else 1))),
        outcome_of(lambda: util.all_gather(bytes(40 << 20))),
    ]
    assert np.array_equal(util.all_reduce(largest), 2 * largest)
    return [outcome["message"] for outcome in outcomes]


@pytest.mark.slow
def test_collective_values_have_a_limit(cluster):
    for messages in cluster.run(send_too_much, 2):
        assert all("over the limit of 64 MiB" in message for message in messages)


def test_a_load_past_memory_limit_fails_and_keeps_the_old_data(tmp_path):
    paths, rows = write_parts(tmp_path, [1000, 1000])
    dataset = loaded(paths[:1], memory_limit=100_000)
    dataset.set_filelist(paths[1:])
    with pytest.raises(ff.DataError, match="bytes of memory that memory_limit=100000 leaves"):
        dataset.load_into_memory()
    assert rows_of(dataset) == rows[:1000]
    dataset.release_memory()
    dataset.load_into_memory()
    assert rows_of(dataset) == rows[1000:]


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/job/task\n",
            "sys/fs/cgroup/job/task/memory.max": "max\n",
            "sys/fs/cgroup/job/memory.max": "1000\n",
            "sys/fs/cgroup/job/memory.current": "700\n",
            "sys/fs/cgroup/job/memory.stat": "anon 400\nactive_file 100\ninactive_file 200\n",
        },
        {
            # In a container, the path is the host's and the container's own group is the root.
            "proc/self/cgroup": "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": "700\n",
            "sys/fs/cgroup/memory/memory.stat": "total_active_file 0\ntotal_inactive_file 300\n",
        },
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_the_budget_leaves_out_what_is_only_cache(tmp_path, files):
    machine = {"proc/meminfo": "MemAvailable: 5 kB\n", "proc/sys/kernel/random/boot_id": "x\n"}
    for name, text in {**machine, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    budgets = [(each.name, each.available) for each in memory.headrooms(0, tmp_path)]
    assert budgets == [("the machine", 5120), ("the cgroup", 600)]


def test_ranks_on_one_machine_must_fit_together():
    def contributions(pools):
        outgoing = encode_tallies([(1, 92)] * 3)
        budgets = (Headroom(name="the machine", pool=pool, available=500) for pool in pools)
        counts = (Count(outgoing=outgoing, headrooms=[each], copies=1) for each in budgets)
        return [Contribution(count=count) for count in counts]

    syncs.complete(contributions("abc"))
    with pytest.raises(ff.FleetError, match="ranks 0, 2 would need 600 more bytes"):
        syncs.complete(contributions("aba"))
