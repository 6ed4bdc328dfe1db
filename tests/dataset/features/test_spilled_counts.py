"""Vocabularies of more ids than memory holds, with the sizes scaled down."""

import os
import re
import resource
from collections import Counter
from functools import cache
from itertools import chain

import numpy as np
import pytest
from cluster import outcome_of, own_rank
from injection import wrap
from spill_files import bytes_moved, spill_files

import fleetfeed as ff
from fleetfeed.dataset.features import counting, ledger, overflow, ranking, seen_strings, tally
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.store import budget

ROWS, LIMIT = 6000, 40_000
SLOTS = [
    ff.Slot("narrow", "int64", shape=[]),
    ff.Slot("widening", "int64", shape=[]),
    ff.Slot("few", "int64", shape=[]),
    ff.Slot("words", "string", separator="|"),
]
NAMES = [slot.name for slot in SLOTS]
OLD = {"narrow": [3, 10**6, 1], "widening": [], "few": [2], "words": ["never", "é1"]}
CALLS = [{}, {"min_count": 2, "max_size": 700}, {"min_count": 2, "max_size": 900, "extend": OLD}]


@cache
def draw_columns():
    draw = np.random.default_rng(0)
    narrow, late, words = (draw.zipf(1.1, (3, ROWS)) % 50_000).tolist()
    return {
        "narrow": narrow,
        "widening": [each if row < ROWS // 2 else -each for row, each in enumerate(late)],
        "few": draw.integers(5, size=ROWS).tolist(),
        "words": [[f"é{each}", "long" * (1 + each % 9) ** 3][: each % 3] for each in words],
    }


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder, columns = tmp_path_factory.mktemp("log"), draw_columns()
    lines = [
        ",".join(map(str, [*row[:3], "|".join(row[3])]))
        for row in zip(*columns.values(), strict=True)
    ]
    for part in range(3):
        (folder / f"{part}.csv").write_text("\n".join([",".join(NAMES), *lines[part::3], ""]))
    return str(folder)


def expected(min_count=1, max_size=10**9, extend=None):
    found = {}
    for name, column in draw_columns().items():
        counts = Counter(chain(*column) if name == "words" else column)
        old = (extend or {}).get(name, [])

        def order(each, counts=counts):
            is_text = isinstance(each, str)
            return -counts[each], ff._native.xxh64(each.encode(), 0) if is_text else each % 2**64

        new = sorted((k for k, n in counts.items() if n >= min_count and k not in old), key=order)
        found[name] = [[each, counts[each]] for each in (old + new)[: max_size - 1]]
    return found


def built(dataset, extend=None, **arguments):
    old = extend and {name: ff.Vocabulary(entries) for name, entries in extend.items()}
    return {
        name: [list(pair) for pair in zip(v._entries.tolist(), v.counts.tolist(), strict=True)]
        for name, v in dataset.build_vocabulary(NAMES, extend=old, **arguments).items()
    }


def scale_down(patch):
    """A section is then too large as well, and is divided again."""
    patch.setattr(budget, "LEAST_BUFFER_BYTES", 0)
    patch.setattr(ledger, "_LEAST_BYTES", 8000)
    patch.setattr(tally, "_TABLE_BYTES_PER_SECTION", 4000)
    patch.setattr(tally, "_TABLE_BYTES_AT_ONCE", 9000)
    patch.setattr(ranking, "LEAST_SECTION_BYTES", 20_000)
    patch.setattr(ranking, "_ENTRIES_AT_ONCE", 100)
    patch.setattr(seen_strings, "_MOST_BLOCK_BYTES", 1000)
    patch.setattr(counting, "_LEAST_BUFFER_BYTES", 400_000)
    patch.setattr(counting, "_LEAST_RUN_BYTES", 4000)
    patch.setattr(collectives, "_BYTES_PER_SYNC", 5000)


def count_each_way(log, folder, transport):
    """Rank 1 has no limit. Also returns whether each call wrote to the disk."""
    scale_down(pytest.MonkeyPatch())
    spills = []

    @wrap(overflow.Overflow, "finish")
    def finish(original, self):
        spills.append(self.file is not None)
        original(self)

    settings = {} if own_rank() == 1 else {"spill_dir": folder, "memory_limit": LIMIT}
    results = []
    for more, calls in (
        ({"thread_num": 1}, CALLS[:1]),
        ({"thread_num": 3, "stream": True}, CALLS[1:]),
    ):
        dataset = ff.read(log, SLOTS, transport=transport, **settings, **more)
        results += [built(dataset, **each) for each in calls]
    del dataset
    return results, sum(spills), spill_files(folder)


@pytest.mark.parametrize(("world_size", "transport"), [(1, "auto"), (2, "grpc"), (3, "auto")])
def test_the_result_is_that_of_memory(cluster, log, tmp_path, world_size, transport):
    ranks = cluster.run(
        count_each_way, world_size, log=log, folder=f"{tmp_path}/spill", transport=transport
    )
    right = [expected(**each) for each in CALLS]
    for rank, (results, spills, files_left) in enumerate(ranks):
        assert results == right
        # Each call spills, and alone so do some of their sections.
        assert spills == 0 if rank == 1 else spills >= len(CALLS) + (world_size == 1)
        assert files_left == []


def need_in(message):
    return int(re.search(r"needs? (?:about )?(\d+)", message)[1])


@pytest.mark.parametrize("thread_num", [1, 3])
def test_without_a_disk_the_error_tells_a_limit_that_is_enough(log, monkeypatch, thread_num):
    scale_down(monkeypatch)

    def stream(limit):
        return ff.read(log, SLOTS, stream=True, memory_limit=limit, thread_num=thread_num)

    with pytest.raises(
        ff.DataError, match=r"counting the ids .*memory_limit.*set spill_dir"
    ) as error:
        built(stream(LIMIT))
    needed = need_in(str(error.value))
    assert built(stream(needed)) == expected()
    with pytest.raises(ff.DataError, match="counting the ids"):
        built(stream(needed // 2))


def count_with_one_rank_short(log, folder):
    scale_down(pytest.MonkeyPatch())
    settings = {"memory_limit": LIMIT} | ({} if own_rank() else {"spill_dir": folder})
    dataset = ff.read(log, SLOTS, stream=True, **settings)
    return outcome_of(lambda: built(dataset)), len(dataset.build_vocabulary("few")["few"])


def test_ranks_that_disagree_about_a_disk_are_all_refused(cluster, log, tmp_path):
    for outcome, size in cluster.run(
        count_with_one_rank_short, 2, log=log, folder=f"{tmp_path}/spill"
    ):
        assert (outcome["error"], outcome["ranks"], size) == ("FleetError", [1], 6)
        assert need_in(outcome["message"]) > LIMIT


def count_on_a_full_disk(log, folder):
    scale_down(pytest.MonkeyPatch())
    dataset = ff.read(log, SLOTS, stream=True, spill_dir=folder, memory_limit=LIMIT, thread_num=1)
    sizes = []

    @wrap(overflow.Overflow, "finish")
    def finish(original, self):
        if self.file:
            sizes.append(os.fstat(self.file.fileno()).st_size)
        original(self)

    built(dataset)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
    outcome = outcome_of(lambda: built(dataset))
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    return sizes[0], outcome, spill_files(folder)


def test_a_full_disk_tells_the_whole_need(cluster, log, tmp_path):
    ((size, outcome, files_left),) = cluster.run(
        count_on_a_full_disk, 1, log=log, folder=f"{tmp_path}/spill"
    )
    assert (outcome["error"], files_left) == ("DataError", [])
    assert "File too large" in outcome["message"]
    assert need_in(outcome["message"]) == pytest.approx(size, rel=0.1)
    assert size > 3 * 20_000


@pytest.mark.parametrize("slot", ["narrow", "words"])
def test_damage_is_detected(log, tmp_path, monkeypatch, slot):
    scale_down(monkeypatch)
    finish = overflow.Overflow.finish

    def damage(self):
        if self.file and self.file not in damaged:
            # The first block of a slot of strings has strings.
            os.pwrite(self.file.fileno(), b"\xfe" * 4, 5)
            damaged.append(self.file)
        finish(self)

    damaged = []
    monkeypatch.setattr(overflow.Overflow, "finish", damage)
    dataset = ff.read(log, SLOTS, stream=True, spill_dir=tmp_path, memory_limit=LIMIT)
    with pytest.raises(ff.DataError, match="the counts spilled here are damaged"):
        dataset.build_vocabulary(slot)


def test_paddles_distinct_ids_spill_too(log, tmp_path, monkeypatch):
    scale_down(monkeypatch)
    columns = draw_columns()
    ids = sorted({each % 2**64 for name in NAMES[:3] for each in columns[name]})
    dataset = ff.read(log, SLOTS[:3], spill_dir=tmp_path, memory_limit=LIMIT)
    dataset._set_generate_unique_feasigns(True, 300)
    written = bytes_moved()[1]
    shards = dataset._generate_local_tables_unlock()
    assert bytes_moved()[1] - written > 8 * len(ids)
    assert [each.view("uint64").tolist() for each in shards] == [
        [each for each in ids if each % 300 == shard] for shard in range(300)
    ]
    dataset = ff.read(log, SLOTS[:3])
    dataset.update_settings(memory_limit=LIMIT)
    dataset._set_generate_unique_feasigns(True, 3)
    with pytest.raises(ff.DataError, match=r"counting the ids would need \d+ more bytes"):
        dataset._generate_local_tables_unlock()
