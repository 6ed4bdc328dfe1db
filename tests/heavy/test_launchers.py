"""One unchanged script gives one order under each real launcher."""

import re
import secrets
import sys

import pytest
from checkout import ROOT, SUPPORT
from cluster import TOKEN
from jobs import ORDER_SCRIPT, TORCHRUN, Job, order_line, write_ids

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(300)]
WRAPPER = SUPPORT / "launched.py"


@pytest.fixture
def script(tmp_path):
    return [ORDER_SCRIPT, write_ids(tmp_path)]


@pytest.mark.parametrize(
    ("name", "launcher"),
    [
        ("its settings", [sys.executable, "-m", "fleetfeed", "launch", "-n", "3"]),
        ("Paddle", [sys.executable, "-m", "paddle.distributed.launch", "--nproc_per_node=3"]),
        (
            "Open MPI",
            ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", "3", sys.executable],
        ),
        # Through a shell that stays, so that the ranks have different parents.
        ("MPICH", ["mpirun.mpich", "-n", "3", "sh", "-c", '"$@"; exit $?', "-", sys.executable]),
    ],
    ids=["fleetfeed", "paddle", "open-mpi", "mpich"],
)
def test_one_machine(tmp_path, script, name, launcher):
    """In a pod, whose own variables say that it is alone."""
    with Job(tmp_path, [*launcher, *script], RANK="0", WORLD_SIZE="1") as job:
        assert order_line(3) in job.finish()
        assert f"joined as rank 0 of 3 (from {name}" in job.output


def test_torchrun_before_and_after_the_process_group_and_after_a_restart(tmp_path, script):
    command = [
        *TORCHRUN,
        "--standalone",
        "--nproc-per-node=2",
        "--max-restarts=1",
        WRAPPER,
        "torch",
        *script,
    ]
    with Job(tmp_path, command) as job:
        assert job.finish().count(order_line(2)) == 3
        assert "(from torchrun, through torch's store" in job.output


def test_torchs_variables_without_an_agent(tmp_path, script):
    ranks = 'RANK=1 "$@" & RANK=0 "$@" && wait $!'
    variables = {
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "29500",
    }
    with Job(
        tmp_path, ["sh", "-c", ranks, "-", sys.executable, WRAPPER, "torch", *script], **variables
    ) as job:
        assert job.finish().count(order_line(2)) == 2


def test_torchrun_on_two_hosts_with_rank_0_away_from_the_master_address(tmp_path, script, hosts):
    """The master address is the second host's, which passes the store's port on to the first."""
    options = ["--nnodes=2", "--nproc-per-node=1", "--master-addr=192.0.2.2", "--master-port=29500"]
    forward = [
        "socat",
        "TCP-LISTEN:29500,fork,reuseaddr",
        "TCP:192.0.2.1:29500,retry=200,interval=0.1",
    ]

    def node(rank):
        command = [*TORCHRUN, *options, f"--node-rank={rank}", *script]
        return Job(tmp_path, command, host=hosts[rank], FLEETFEED_TOKEN=TOKEN)

    with Job(tmp_path, forward, host=hosts[1]), node(0) as first, node(1) as second:
        assert order_line(2) in first.finish()
        assert re.search("joined as rank 1 of 2 .*, encrypted", second.finish())


SLURM_CONFIGURATION = """ClusterName={name}
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={0}/munge.socket
StateSaveLocation={0}
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd.pid
ProctrackType=proctrack/pgid
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=localhost CPUs=4 State=UNKNOWN
PartitionName=all Nodes=ALL Default=YES State=UP
"""
SLURM_START = """set -e
# Slurm resolves no name where the only address is loopback's.
ip address add 192.0.2.9/32 dev lo
mungekey --create --keyfile=$PWD/munge.key
munged --force --socket=$PWD/munge.socket --key-file=$PWD/munge.key --pid-file=$PWD/munge.pid \
    --log-file=$PWD/munge.log --seed-file=$PWD/munge.seed
slurmctld -D -L $PWD/slurmctld.log 2>/dev/null & slurmd -D -L $PWD/slurmd.log 2>/dev/null &
until sinfo --noheader --format=%T | grep -q idle; do sleep 0.2; done
"""
SLURM_STEPS = """recipe=$1; shift
srun --mpi=pmi2 -n 3 "$@"
salloc -n 4 srun -n 2 "$@"
salloc -n 4 "$@"
salloc -n 4 bash "$recipe" "$@"
"""
# socat lends srun a terminal, and types its own input there.
SLURM_TERMINAL = """echo "$@" > train.sh
terminal() { socat -t 200 - "EXEC:srun -n 3 --pty $1,pty,setsid,ctty,stderr"; }
"""
SLURM_TORCH = """export WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 GLOO_SOCKET_IFNAME=lo
srun -n 2 "$@"
"""


@pytest.fixture
def under_slurm(tmp_path_factory):
    def output_of(session, *arguments, until=None):
        folder = tmp_path_factory.mktemp("s")  # A socket's path must be short.
        # Each cluster counts its jobs from 1, so only its name keeps those of two tests apart.
        name = f"test{secrets.token_hex(4)}"
        (folder / "slurm.conf").write_text(SLURM_CONFIGURATION.format(folder, name=name))
        command = ["sh", "-c", SLURM_START + session, "-", *arguments]
        with Job(folder, command, SLURM_CONF=str(folder / "slurm.conf")) as job:
            if until is None:
                return job.finish()
            job.await_output(until)
            return job.output

    return output_of


def orders_in(output):
    return re.findall(r"order \w+ on \d+ trainers", output)


def test_slurm_counts_the_step_and_not_the_allocation(under_slurm, script):
    output = under_slurm(SLURM_STEPS, ROOT / "deploy/slurm/train.sbatch", sys.executable, *script)
    assert orders_in(output) == list(map(order_line, [3, 2, 1, 4]))
    assert "joined as rank 2 of 3 (from Slurm" in output


@pytest.mark.parametrize(
    ("session", "sizes"),
    [
        ('echo "sh train.sh; srun --overlap -n 2 sh train.sh" | terminal "bash --norc"', [1, 2]),
        ('true | terminal "sh train.sh"', [3]),
    ],
    ids=["typed", "started"],
)
def test_only_what_is_typed_into_a_slurm_terminal_runs_alone(under_slurm, script, session, sizes):
    # On a busy machine Slurm may not close the terminal, so this waits only for the output.
    expected = list(map(order_line, sizes))
    output = under_slurm(SLURM_TERMINAL + session, sys.executable, *script, until=expected[-1])
    assert orders_in(output) == expected


def test_slurm_with_torchs_world_size_and_no_rank(under_slurm, script):
    output = under_slurm(SLURM_TORCH, sys.executable, SUPPORT / "torch_group.py", "slurm", *script)
    assert orders_in(output) == [order_line(2)]


def test_ray_actors(tmp_path, script):
    with Job(
        tmp_path, [sys.executable, WRAPPER, "ray", *script], RAY_USAGE_STATS_ENABLED="0"
    ) as job:
        assert job.finish().count(order_line(2)) == 2
