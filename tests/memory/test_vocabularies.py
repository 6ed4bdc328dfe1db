"""The peak memory of vocabularies, and their refusal where the system has too little."""

import re
from pathlib import Path

import numpy as np
import pytest
from cluster import outcome_of, own_rank

import fleetfeed as ff
from fleetfeed.dataset.store import memory
from fleetfeed.proto.coordinator_pb2 import Headroom

MIB = 1 << 20


def random_ids(rows, width, seed, **settings):
    ids = np.random.default_rng(seed).integers(0, 2**62, (rows, width))
    dataset = ff.InMemoryDataset()
    dataset.init(use_var=[ff.Slot("ids", "int64", shape=[width])], **settings)
    dataset.set_data({"ids": ids})
    dataset.load_into_memory()
    return dataset


def status(name):
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def rise_beside_the_result(folder):
    fleet = ff.init()
    rows = 200_000 // fleet.worker_num()
    dataset = random_ids(
        rows, 10, own_rank(), spill_dir=folder, memory_limit=16 * MIB, thread_num=32
    )
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    vocabulary = dataset.build_vocabulary("ids", fleet)["ids"]
    return status("VmHWM") - before - vocabulary.ids.nbytes * 2, len(vocabulary.ids)


@pytest.mark.parametrize("world_size", [1, 2])
def test_a_large_vocabulary_takes_little_more_than_itself(cluster, tmp_path, world_size):
    for rise, size in cluster.run(rise_beside_the_result, world_size, folder=str(tmp_path)):
        assert size == 2_000_000
        assert rise < 45 * MIB


def leave(patch, available):
    shared = {"name": "the cgroup", "pool": "pod", "available": available}
    patch.setattr(memory, "headrooms", lambda held: [Headroom(**shared)])


def build_in_one_cgroup(folder):
    """Either rank alone would have room for its counts, or for the vocabulary."""
    fleet, rows = ff.init(), 50_000
    in_memory, spilling = (
        random_ids(rows, 10, own_rank()),
        random_ids(rows, 10, own_rank(), spill_dir=folder),
    )
    leave(pytest.MonkeyPatch(), 24 * MIB)
    return [
        outcome_of(lambda: len(in_memory.build_vocabulary("ids", fleet, max_size=9)["ids"])),
        outcome_of(lambda: len(spilling.build_vocabulary("ids", fleet)["ids"])),
        outcome_of(lambda: len(spilling.build_vocabulary("ids", fleet, max_size=9)["ids"])),
    ]


def test_trainers_in_one_cgroup_count_together(cluster, tmp_path):
    for counts, result, small in cluster.run(build_in_one_cgroup, 2, folder=str(tmp_path)):
        for outcome, work in (counts, "counting the ids"), (result, "the vocabularies"):
            assert (outcome["error"], outcome["ranks"]) == ("FleetError", [0, 1])
            assert re.search(rf"{work} on .* need \d{{8}} more .* the cgroup", outcome["message"])
        assert small["value"] == 9


def test_a_table_for_lookups_is_refused_before_it_takes_its_memory(monkeypatch):
    dataset, vocabulary = random_ids(1, 1, 0), ff.Vocabulary(np.arange(10**6) << 32)
    features = ff.Features(ids=ff.col("ids").lookup(vocabulary))
    leave(monkeypatch, 40 * MIB)
    with pytest.raises(ff.DataError, match=r"looking up 1000000 ids would need 32000\d+ more"):
        dataset.set_features(features)
