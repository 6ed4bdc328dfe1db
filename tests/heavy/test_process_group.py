"""The fleet is that of torch's process group, however the group was started."""

import os
import sys

import pytest
from checkout import SUPPORT
from cluster import TOKEN, await_mark, mark, outcome_of
from jobs import ORDER_SCRIPT, Job, order_line, write_ids

import fleetfeed as ff
from fleetfeed.client.bootstrap.config import resolve

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(300)]
UNSET = dict.fromkeys(["rank", "world_size", "coordinator", "token"], "")
UNKNOWN_HOST = ["unshare", "--net", "--uts", "sh", "-c"]
UNKNOWN_HOST += ['ip link set lo up; hostname unknown; exec "$@"', "-"]


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("file://{}/store", {"host": UNKNOWN_HOST}),
        ("tcp://localhost:29500", {"RANK": "0", "WORLD_SIZE": "1"}),
    ],
    ids=["file, on a host whose name is unknown", "tcp, in a pod"],
)
def test_spawned_processes(tmp_path, method, options):
    command = [sys.executable, SUPPORT / "torch_group.py", method.format(tmp_path)]
    command += [ORDER_SCRIPT, write_ids(tmp_path)]
    with Job(tmp_path, command, GLOO_SOCKET_IFNAME="lo", **options) as job:
        assert order_line(2) in job.finish()
        assert "joined as rank 1 of 2 (from torch.distributed" in job.output


def join_group(method, place, interface="lo", size=2):
    from torch import distributed

    os.environ["GLOO_SOCKET_IFNAME"] = interface
    distributed.init_process_group("gloo", method, rank=place, world_size=size)


def gather_in_group(method, place):
    join_group(method, place, "eth0")
    with ff.init() as fleet:
        return fleet.util.all_gather(place), fleet._grpc._node.config.coordinator.host


def test_a_group_on_two_hosts(cluster, hosts):
    options = {"settings": {**UNSET, "token": TOKEN}, "method": "tcp://192.0.2.1:29500"}
    trainers = [
        cluster.start(gather_in_group, rank, 2, prefix=hosts[rank], place=rank, **options)
        for rank in range(2)
    ]
    assert [trainer.result(200) for trainer in trainers] == [[[0, 1], "192.0.2.1"]] * 2


SLURM = "SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_STEP_NUM_NODES=1 SLURM_STEP_NUM_TASKS"
MASTER = "MASTER_ADDR=127.0.0.1 MASTER_PORT=1"
GROUP = ["torch.distributed", 1, 2]
# What rank 1 of a group of 2 is, under each set of variables.
PLACES = {
    "": GROUP,
    f"WORLD_SIZE=2 LOCAL_RANK=1 NODE_RANK=0 {MASTER}": GROUP,  # Lightning
    f"WORLD_SIZE=2 RANK=0 {MASTER}": GROUP,  # Lightning, in a pod
    f"{SLURM}=1": GROUP,
    "PMI_RANK=1 PMI_SIZE=2": GROUP,  # MPICH on several hosts has no way to meet.
    "FLEETFEED_RANK=1 FLEETFEED_WORLD_SIZE=2": GROUP,
    "FLEETFEED_COORDINATOR=127.0.0.1:1": GROUP,
    f"WORLD_SIZE=2 RANK=1 TORCHELASTIC_RUN_ID=a {MASTER}": ["torchrun", 1, 2],
    f"{SLURM}=2": ["Slurm", 0, 2],
    f"{SLURM}=4": ["Slurm", 0, 4],
    f"{SLURM}=1 FLEETFEED_WORLD_SIZE=1": ["its settings", 0, 1],
    "FLEETFEED_RANK=2 FLEETFEED_WORLD_SIZE=3 FLEETFEED_DIRECTORY=d": ["its settings", 2, 3],
}


def place_under(variables=""):
    with pytest.MonkeyPatch.context() as patch:
        for assignment in variables.split():
            patch.setenv(*assignment.split("="))
        config = resolve(dict.fromkeys([*UNSET, "directory"]))
    return [config.launcher, config.rank, config.world_size]


def look_around(method, place):
    from torch import distributed
    from torch.utils.data import DataLoader

    join_group(method, place)
    places = {variables: place_under(variables) for variables in PLACES}
    (in_worker,) = DataLoader([""], None, num_workers=1, collate_fn=place_under)
    distributed.destroy_process_group()
    after = place_under()
    join_group(f"{method}-{place}", 0, size=1)
    return places, in_worker, after, place_under(f"{SLURM}=2 RANK=0 WORLD_SIZE=1")


def start_pair(cluster, function, tmp_path):
    options = {"settings": {**UNSET, "listen": "127.0.0.1"}, "method": f"file://{tmp_path}/store"}
    return [cluster.start(function, rank, 2, place=rank, **options) for rank in range(2)]


def test_what_the_group_gives_way_to(cluster, tmp_path):
    _, second = start_pair(cluster, look_around, tmp_path)
    alone = ["no launcher", 0, 1]
    assert second.result(200) == [PLACES, alone, alone, ["torchrun", 0, 1]]


def init_at_the_wrong_times(method, place):
    with ff.init() as early:
        join_group(method, place)
        for use in ff.init, early.barrier_worker, early.worker_num:
            with pytest.raises(ff.ConfigError, match="came before torch's process group of 2"):
                use()
    with ff.init(world_size=1) as meant:
        meant.barrier_worker()
    for turn in range(2):
        if turn == place:
            mark(f"turn-{turn}", outcome_of(lambda: ff.init(join_timeout=0.5))["message"])
        await_mark(f"turn-{turn}")
    with ff.init() as fleet:
        return await_mark(f"turn-{place}"), fleet.util.all_gather(place)


def test_an_init_before_the_group_or_on_one_rank_says_so(cluster, tmp_path):
    awaited = ["rank 1", "rank 0 to answer in the store of torch's process group"]
    for rank, trainer in enumerate(start_pair(cluster, init_at_the_wrong_times, tmp_path)):
        assert trainer.result(200) == [
            "init failed: gave up after the join_timeout of 0.5 s, still waiting for "
            f"{awaited[rank]}; every rank of torch's process group must call init(), or pass "
            "world_size=1",
            [0, 1],
        ]
