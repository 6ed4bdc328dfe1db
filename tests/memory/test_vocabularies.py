"""The peak memory of vocabularies, and their refusal where the system has too little."""

import re
from pathlib import Path

import numpy as np
import pytest
from cluster import outcome_of, own_rank
from injection import wrap

import fleetfeed as ff
from fleetfeed.dataset.features import ranking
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
    leave(pytest.MonkeyPatch(), 36 * MIB)
    return [
        outcome_of(lambda: len(in_memory.build_vocabulary("ids", fleet, max_size=9)["ids"])),
        outcome_of(lambda: len(spilling.build_vocabulary("ids", fleet)["ids"])),
        outcome_of(lambda: len(spilling.build_vocabulary("ids", fleet, max_size=9)["ids"])),
    ]


def test_trainers_in_one_cgroup_count_together(cluster, tmp_path):
    for counts, result, small in cluster.run(build_in_one_cgroup, 2, folder=str(tmp_path)):
        for outcome, work in (counts, "counting the ids"), (result, "the vocabularies"):
            assert (outcome["error"], outcome["ranks"]) == ("FleetError", [0, 1])
            assert re.search(
                rf"need \d{{8}} more .* for {work}, and the cgroup", outcome["message"]
            )
        assert small["value"] == 9


def build_with_the_least_that_is_granted(folder, dtype, old_size):
    """Raises the cgroup's headroom until it is enough, and returns the peak after the count."""
    fleet, patch = ff.init(), pytest.MonkeyPatch()
    ids = np.random.default_rng(own_rank()).integers(
        0, 2**62, 10**6 if dtype == "int64" else 60_000
    )
    dataset = ff.InMemoryDataset()
    dataset.init(use_var=[ff.Slot("ids", dtype, shape=[])], spill_dir=folder)
    dataset.set_data(
        {"ids": ids if dtype == "int64" else [f"{each:0400}" for each in ids.tolist()]}
    )
    dataset.load_into_memory()
    extend = {"ids": ff.Vocabulary(np.arange(old_size) << 32)}
    refusals = []

    @wrap(ranking._Choosing, "shares")
    def shares(original, self, old):
        Path("/proc/self/clear_refs").write_text("5")
        before.append(status("VmRSS"))
        return original(self, old)

    before = []
    for available in range(90 * MIB, 400 * MIB, 45 * MIB):
        leave(patch, available)
        try:
            built = dataset.build_vocabulary("ids", fleet, max_size=len(ids), extend=extend)
        except ff.FleetError as error:
            refusals.append(str(error))
        else:
            return refusals, len(built["ids"]) == len(ids), status("VmHWM") - before[-1], available
    raise AssertionError(refusals)


@pytest.mark.parametrize(("dtype", "old_size"), [("int64", 0), ("int64", 500_000), ("string", 0)])
def test_a_fleet_is_refused_unless_the_gathering_fits_too(cluster, tmp_path, dtype, old_size):
    refusals, are_full, rises, available = zip(
        *cluster.run(
            build_with_the_least_that_is_granted,
            3,
            folder=str(tmp_path),
            dtype=dtype,
            old_size=old_size,
        ),
        strict=True,
    )
    assert all(are_full)
    assert refusals[0] == refusals[1] == refusals[2] != []
    assert all(re.search(r"would need \d+ more bytes", each) for each in refusals[0])
    assert sum(rises) < available[0]


def test_a_table_for_lookups_is_refused_before_it_takes_its_memory(monkeypatch):
    dataset, vocabulary = random_ids(1, 1, 0), ff.Vocabulary(np.arange(10**6) << 32)
    features = ff.Features(ids=ff.col("ids").lookup(vocabulary))
    leave(monkeypatch, 40 * MIB)
    with pytest.raises(ff.DataError, match=r"looking up 1000000 ids would need 32000\d+ more"):
        dataset.set_features(features)
