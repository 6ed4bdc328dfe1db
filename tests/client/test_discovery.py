"""How ranks find each other, without the launchers themselves."""

import socket
import sys
from pathlib import Path

import pytest
from cluster import gather_through_marks, own_rank
from network import listening_hosts

import fleetfeed as ff
from fleetfeed.client.bootstrap.config import resolve
from fleetfeed.client.bootstrap.launchers import first_host

ARGUMENTS = dict.fromkeys(
    ["rank", "world_size", "coordinator", "directory", "all_gather", "token", "listen", "advertise"]
)
TORCH = "RANK=1 WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=1"
PADDLE = "PADDLE_TRAINER_ID=2 PADDLE_TRAINERS_NUM=3 PADDLE_TRAINER_ENDPOINTS=a:1,b:1,b:2"
OPEN_MPI = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 PMIX_NAMESPACE=7"
MPICH = "PMI_RANK=4 PMI_SIZE=5 MPI_LOCALNRANKS=5"
BATCH = "SLURM_JOB_ID=9 SLURM_PROCID=5 SLURM_NTASKS=8"
SLURM = f"{BATCH} SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=6 SLURM_STEP_NODELIST=n[01,07-15],b"
POD = "JOB_COMPLETION_INDEX=6"
OWN = "FLEETFEED_WORLD_SIZE=7 FLEETFEED_COORDINATOR=a:1 FLEETFEED_TOKEN=t"


@pytest.fixture
def config_under(monkeypatch):
    def resolved(*assignments):
        with monkeypatch.context() as patch:
            for assignment in " ".join(assignments).split():
                patch.setenv(*assignment.split("="))
            return resolve(ARGUMENTS)

    return resolved


def test_the_innermost_launcher_wins(config_under):
    families = [f"{OWN} FLEETFEED_RANK=0", TORCH, PADDLE, OPEN_MPI, MPICH, SLURM]
    found = [config_under(*families[first:], POD) for first in range(len(families))]
    found += [
        config_under(OWN, POD),
        config_under(BATCH),
        config_under(TORCH, "FLEETFEED_WORLD_SIZE=1"),
    ]
    assert [(each.launcher, each.rank, each.world_size) for each in found] == [
        ("its settings", 0, 7),
        ("torchrun", 1, 2),
        ("Paddle", 2, 3),
        ("Open MPI", 3, 4),
        ("MPICH", 4, 5),
        ("Slurm", 5, 6),
        ("Kubernetes", 6, 7),
        ("no launcher", 0, 1),
        ("its settings", 0, 1),
    ]


def test_a_stray_size_of_one_hides_no_launcher_and_arguments_may_repeat_one(config_under):
    assert config_under("WORLD_SIZE=1", OPEN_MPI).world_size == 4
    assert config_under(TORCH, "FLEETFEED_RANK=1 FLEETFEED_WORLD_SIZE=2") == config_under(TORCH)
    first = config_under(OWN, "FLEETFEED_RANK=0 FLEETFEED_LISTEN=:70-79")
    assert first.addresses_to_bind == ["[::]:1"]


@pytest.mark.parametrize("inner", [PADDLE, OPEN_MPI, MPICH, SLURM])
def test_a_pods_rank_0_of_1_hides_no_launcher_but_torchruns_own_does(config_under, inner):
    pod, expected = "RANK=0 WORLD_SIZE=1", config_under(inner)
    assert config_under(pod, inner) == expected
    assert config_under("PADDLE_TRAINER_ID=0 PADDLE_TRAINERS_NUM=1", inner) == expected
    assert config_under(pod, "TORCHELASTIC_RUN_ID=none", inner).world_size == 1
    assert config_under(pod, POD).world_size == 1


@pytest.mark.parametrize("launcher", [PADDLE, OPEN_MPI, MPICH, SLURM])
def test_a_world_size_without_a_rank_may_repeat_the_launchers(config_under, launcher):
    expected = config_under(launcher)
    assert config_under(f"WORLD_SIZE={expected.world_size}", launcher) == expected
    with pytest.raises(ff.ConfigError, match=r"RANK is not set; call init\(\) once torch"):
        config_under("WORLD_SIZE=16", launcher)


def join_and_look_for_torch():
    with ff.init() as fleet:
        fleet.barrier_worker()
    return "torch" in sys.modules


def test_looking_for_a_process_group_imports_no_torch(cluster):
    settings = dict.fromkeys(["rank", "world_size", "coordinator"], "")
    assert cluster.run(join_and_look_for_torch, 1, settings=settings) == [False]


def test_where_ranks_on_several_machines_meet(config_under):
    assert config_under(SLURM).rendezvous.path.parent == Path.home() / ".cache/fleetfeed"
    assert config_under(SLURM).rendezvous != config_under(SLURM, "SLURM_STEP_ID=1").rendezvous
    assert config_under(SLURM, "FLEETFEED_TOKEN=t").coordinator.host == "n01"
    assert (
        str(config_under(PADDLE, "FLEETFEED_TOKEN=t FLEETFEED_LISTEN=:70-79").coordinator) == "a:70"
    )
    assert str(config_under(OPEN_MPI, "FLEETFEED_COORDINATOR=[::1]:5").coordinator) == "[::1]:5"
    lists = "node[001,007-015],host2", "a,b[1-2]", "r[2-3]n[08-11]", "solo"
    assert list(map(first_host, lists)) == ["node001", "a", "r2n08", "solo"]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ("RANK=0", "WORLD_SIZE is not set"),
        ("RANK=3 WORLD_SIZE=1", "rank must be from 0 to 0"),
        ("RANK=0 WORLD_SIZE=2", "MASTER_ADDR and MASTER_PORT"),
        (f"{TORCH} RANK=2", "rank must be from 0 to 1"),
        (f"{TORCH} FLEETFEED_RANK=1", "set world_size"),
        ("PADDLE_TRAINERS_NUM=2", "PADDLE_TRAINER_ID is not set"),
        (f"{PADDLE} TRAINING_ROLE=PSERVER", "only Paddle's trainers join"),
        ("OMPI_COMM_WORLD_RANK=x OMPI_COMM_WORLD_SIZE=2", "RANK='x' is not a number"),
        ("PMI_RANK=0 PMI_SIZE=4 MPI_LOCALNRANKS=2", "MPICH does not say where rank 0 is"),
        ("SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID is not set"),
        (POD, "by Kubernetes: set world_size"),
        ("FLEETFEED_DIRECTORY=d", "set rank"),
        (f"{POD} {OWN} FLEETFEED_DIRECTORY=d", "only one of coordinator and directory"),
        (f"{TORCH} FLEETFEED_LISTEN=a:9-1", "listen must look like"),
        (
            f"{MPICH} FLEETFEED_COORDINATOR=[::1]:5 FLEETFEED_LISTEN=0.0.0.0",
            "not a loopback address",
        ),
    ],
)
def test_a_partial_set_of_variables_is_an_error(config_under, variables, words):
    with pytest.raises(ff.ConfigError, match=words):
        config_under(variables)


def meet_twice(directory):
    """The second fleet finds what the first left in the directory, or what a dead one did."""
    results = []
    for way in (
        {"directory": directory},
        {"directory": directory},
        {"all_gather": gather_through_marks},
    ):
        with ff.init(**way) as fleet:
            results.append([fleet.util.all_gather(own_rank()), fleet._grpc._node.config.token])
    return results


def test_ranks_meet_in_a_directory_or_through_a_function_and_share_a_fresh_token(cluster, tmp_path):
    (tmp_path / "meet").mkdir()
    (tmp_path / "meet/ask-1").write_text("stale")
    (tmp_path / "meet/answer-2").write_text('["stale", "127.0.0.1", 1, "old", true]')
    settings = {"token": "", "listen": "127.0.0.1"}
    first, *others = cluster.run(meet_twice, 3, settings=settings, directory=str(tmp_path / "meet"))
    assert others == [first, first]
    assert [ranks for ranks, _ in first] == [[0, 1, 2]] * 3
    assert len({token for _, token in first if len(token) == 64}) == 3
    assert list((tmp_path / "meet").iterdir()) == []


def test_a_rank_that_meets_nobody_says_where_it_waited(tmp_path):
    with pytest.raises(ff.FleetError, match=f"rank 0 to answer in the directory {tmp_path}"):
        ff.init(rank=1, world_size=2, directory=tmp_path, join_timeout=0.2)


def report_addresses():
    with ff.init() as fleet:
        hosts = listening_hosts()
        fleet.barrier_worker()
        return hosts, {rank: list(each) for rank, each in fleet._grpc._node._endpoints.items()}


def test_listening_and_announced_addresses_can_be_set(cluster, proxy):
    with socket.create_server(("127.0.0.2", 0)) as taken:
        port = taken.getsockname()[1]
        forwarded = proxy(target=cluster.port)
        by_rank = [
            {},
            {"listen": f"127.0.0.2:{port}-{port + 20}"},
            {"listen": "::1"},
            {"listen": f"127.0.0.1:{cluster.port}", "advertise": f"localhost:{forwarded.port}"},
        ]
        by_rank = [{"coordinator": f"127.0.0.3:{cluster.port}", **each} for each in by_rank]
        trainers = [
            cluster.start(report_addresses, r, 4, settings=s) for r, s in enumerate(by_rank)
        ]
        hosts, endpoints = zip(*(trainer.result() for trainer in trainers), strict=True)
    assert hosts == (["127.0.0.3"], ["127.0.0.2"], ["::1"], ["127.0.0.1"])
    assert endpoints[0] == endpoints[1]
    assert port < endpoints[0]["1"][1] <= port + 20
    assert (endpoints[0]["2"][0], endpoints[0]["3"]) == ("::1", ["127.0.0.1", forwarded.port])
