"""What the system leaves, and how trainers that share it count together."""

import numpy as np
import pytest
from cluster import outcome_of
from spill_files import spill_files

import fleetfeed as ff
from fleetfeed.dataset.shuffle.pools import grants
from fleetfeed.dataset.store import memory
from fleetfeed.proto.coordinator_pb2 import Headroom, Need

MIB = 1 << 20
V2 = {
    "proc/meminfo": "MemAvailable: 5000 kB\n",
    "proc/sys/kernel/random/boot_id": "x\n",
    "proc/self/status": "Name: python\nGroups:\nVmRSS: 1 kB\n",
    "proc/self/cgroup": "0::/\n",
    "sys/fs/cgroup/memory.max": "9000\n",
    "sys/fs/cgroup/memory.high": "max\n",
    "sys/fs/cgroup/memory.current": "7000\n",
    "sys/fs/cgroup/memory.stat": "anon 4000\nactive_file 1000\ninactive_file 2000\n",
}


def left_of_cgroups(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            (root / name).mkdir()  # Not even root can read that.
        else:
            (root / name).write_text(text)
    machine, *cgroups = memory.headrooms(0, root)
    assert machine.available > 0
    return [each.available for each in cgroups]


@pytest.mark.parametrize(
    ("changes", "left"),
    [
        ({}, 5000),
        ({"sys/fs/cgroup/memory.high": "6000\n"}, 2000),
        ({"sys/fs/cgroup/memory.high": "6000\n", "sys/fs/cgroup/memory.max": "max\n"}, 2000),
        ({"sys/fs/cgroup/memory.high": "6000\n", "sys/fs/cgroup/memory.max": None}, 2000),
        ({"sys/fs/cgroup/memory.high": None}, 5000),
        ({"proc/meminfo": None}, 5000),
        ({"proc/meminfo": "MemTotal: 5 kB\nodd\n"}, 5000),
        ({"proc/sys/kernel/random/boot_id": None}, 5000),
        ({"proc/self/cgroup": None}, 5000),
        # The process's own memory stands for what is in use.
        ({"sys/fs/cgroup/memory.stat": None}, 9000 - 1024),
        ({"sys/fs/cgroup/memory.current": None}, 9000 - 1024),
    ],
    ids=str,
)
def test_the_lowest_limit_counts_whichever_file_is_hidden(tmp_path, changes, left):
    assert left_of_cgroups(tmp_path, V2 | changes) == [left]


def test_a_controller_that_shares_its_hierarchy_counts(tmp_path):
    files = {
        "proc/self/cgroup": "4:hugetlb,memory:/job\n",
        "sys/fs/cgroup/memory/job/memory.limit_in_bytes": "1000\n",
    }
    assert left_of_cgroups(tmp_path, files) == [1000]


def test_ranks_that_may_spill_make_room_for_those_that_may_not():
    def granted(*needs):
        shared = [Headroom(name="the cgroup", pool="pod", available=100)]
        return grants(
            [Need(bytes=n, may_spill=s, headrooms=shared, work="it", cure="act") for n, s in needs]
        )

    assert [each.fits for each in granted((60, True), (40, False))] == [True, True]
    assert [each.fits for each in granted((60, True), (60, False))] == [False, True]
    assert [each.portion.available for each in granted((0, False), (0, True))] == [50, 50]
    message = "ranks 0-2 would need 120 more bytes of memory for it, and the cgroup leaves 100; act"
    with pytest.raises(ff.FleetError, match=message):
        granted((60, False), (60, False), (1, True))


def dense_rows(count, fraction=0.5, **settings):
    dataset = ff.InMemoryDataset()
    dataset.init(batch_size=1000, use_var=[ff.Slot("x", "float32", [50])], **settings)
    dataset.set_data({"x": np.arange(count * 50, dtype=np.float32).reshape(count, 50) + fraction})
    dataset.load_into_memory()
    return dataset


def leave_in_cgroup(patch, available):
    patch.setattr(
        memory,
        "headrooms",
        lambda held: [Headroom(name="the pod", pool="a", available=available())],
    )


def _sample_in_one_cgroup(spill_dir):
    """Each copy takes about 1 MB, and the cgroup has room for one."""
    fleet = ff.init()
    dataset = dense_rows(
        4000, 0.25 + fleet.worker_index(), spill_dir=spill_dir, memory_limit=1 << 30
    )
    leave_in_cgroup(pytest.MonkeyPatch(), lambda: 2 * MIB)

    def sample():
        weighted = dataset.downsample(1, fleet=fleet, weight="weight")
        assert np.array_equal(*(np.vstack([b["x"] for b in each]) for each in (weighted, dataset)))
        return len(spill_files(spill_dir))

    return outcome_of(sample)


def test_trainers_in_one_cgroup_are_refused_together(cluster):
    for outcome in cluster.run(_sample_in_one_cgroup, 2, spill_dir=None):
        assert outcome["error"] == "FleetError"
        assert "ranks 0, 1 would need 1" in outcome["message"]
        assert "for a copy with weights, and the pod leaves" in outcome["message"]


def test_trainers_in_one_cgroup_spill_together(cluster, tmp_path):
    outcomes = cluster.run(_sample_in_one_cgroup, 2, spill_dir=str(tmp_path / "spill"))
    assert [each.get("value") for each in outcomes] == [1, 1]


@pytest.mark.parametrize("memory_limit", [None, 1 << 30])
def test_a_load_notices_that_others_take_the_memory(tmp_path, monkeypatch, memory_limit):
    path = tmp_path / "rows.txt"
    path.write_text("".join(f"50{f' {row}.5' * 50}\n" for row in range(30_000)))

    def load(**settings):
        looks = iter([64 * MIB] * (1 + bool(settings)))
        leave_in_cgroup(monkeypatch, lambda: next(looks, MIB))
        slots = [ff.Slot("x", "float32", [50])]
        settings |= {"memory_limit": memory_limit, "batch_size": 1000, "data_format": "multislot"}
        return ff.read(path, slots, **settings)

    with pytest.raises(ff.DataError, match=r"that the pod leaves, and [67]\d{6} or more in all"):
        load()
    dataset = load(spill_dir=tmp_path / "spill")
    assert spill_files(tmp_path / "spill")
    assert np.array_equal(np.vstack([b["x"] for b in dataset])[:, 0], np.arange(30_000) + 0.5)


def test_marks_that_do_not_fit_go_to_disk(tmp_path, monkeypatch):
    dataset = dense_rows(3000, spill_dir=tmp_path, memory_limit=1 << 30)
    expected = [part.to_arrow() for part in dataset.split([0.5, 0.3, 0.2])]
    monkeypatch.setattr("fleetfeed.dataset.shuffle.marks.reserve", lambda *_: False)
    assert [part.to_arrow() for part in dataset.split([0.5, 0.3, 0.2])] == expected
    assert not spill_files(tmp_path)
