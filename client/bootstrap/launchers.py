"""What the launcher that started this process says of it. docs/cluster.md has the precedence."""

import os
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fleetfeed.client.bootstrap import endpoint, process_group, terminal
from fleetfeed.errors import ConfigError

# Slurm numbers the batch script and an interactive shell as steps from here on.
_SLURM_SPECIAL_STEPS = 0xFFFFFFF0
_PADDLE_FLEETS = (
    "paddle.distributed.fleet",
    "paddle.incubate.distributed.fleet.collective",
    "paddle.incubate.distributed.fleet.parameter_server.distribute_transpiler",
    "paddle.incubate.distributed.fleet.parameter_server.pslib",
)


@dataclass(frozen=True)
class Launch:
    launcher: str
    rank: int
    world_size: int
    one_machine: bool = False
    job: str = ""  # The same on all ranks, and on no other job's.
    first_host: str = ""  # Rank 0's.
    uses_torch_store: bool = False
    group_store: Any = None  # That of torch's process group.
    several_machines: bool = False  # Both this and `one_machine` are false if it does not say.


def detect() -> Launch | None:
    """torch's process group or the launcher, whichever spans more processes."""
    if not (group := _group()):
        return from_variables()
    with suppress(ConfigError):  # Programs that start their own group leave any variables behind.
        launch = from_variables()
        # In a tie, a launcher that names its job is surely the one that started these processes.
        if launch and (launch.world_size, bool(launch.job)) > (group.world_size, False):
            return launch
    return group


def from_variables() -> Launch | None:
    """The innermost launcher, since each leaves the variables of those around it in place."""
    alone = None
    for launch in _launches():
        # A pod is given rank 0 of 1 whatever it goes on to start, and then no job is named.
        if (launch.rank, launch.world_size) != (0, 1) or launch.job or _has_group_of_one():
            return launch
        alone = alone or launch
    return alone


def kubernetes_index() -> int | None:
    """An Indexed Job says nothing more."""
    return _number("JOB_COMPLETION_INDEX") if _text("JOB_COMPLETION_INDEX") else None


def of_group(launcher: str, group: process_group.ProcessGroup) -> Launch:
    one_machine = _text("LOCAL_WORLD_SIZE") == str(process_group.world_size())
    return Launch(launcher, group.rank, group.world_size, one_machine, group_store=group.store)


def _launches() -> Iterator[Launch]:
    return filter(None, (family() for family in (_torch, _paddle, _open_mpi, _mpich, _slurm)))


def _group() -> Launch | None:
    if not (group := process_group.current()) or group.world_size == 1:
        return None
    return of_group("torch.distributed", group)


def _has_group_of_one() -> bool:
    """Then the program trains alone, as its variables say."""
    return bool((group := process_group.current()) and group.world_size == 1)


def _torch() -> Launch | None:
    if _text("WORLD_SIZE") and not _text("RANK"):
        # Job scripts export the size for torch, and leave the rank to srun or mpirun.
        outer = _paddle() or _open_mpi() or _mpich() or _slurm()
        if outer and outer.world_size == _number("WORLD_SIZE"):
            return None
    advice = "call init() once torch's process group exists (with Lightning, in setup); "
    if not (found := _rank_and_size("torchrun", "RANK", "WORLD_SIZE", advice)):
        return None
    one_machine = _text("LOCAL_WORLD_SIZE") == _text("WORLD_SIZE")
    job = _text("TORCHELASTIC_RUN_ID")
    several = bool(_text("LOCAL_WORLD_SIZE")) and not one_machine
    return Launch(
        "torchrun", *found, one_machine, job, uses_torch_store=True, several_machines=several
    )


def _paddle() -> Launch | None:
    if fleet := _paddles_fleet():  # Its role maker may have been given its place in code.
        if fleet.is_server():
            raise ConfigError(
                "this is a parameter server, and only Paddle's trainers join the fleet"
            )
        found = fleet.worker_index(), fleet.worker_num()
        trainers, servers = fleet.worker_endpoints(), fleet.server_endpoints()
        return _paddle_launch(*found, ",".join(trainers or ()), ",".join(servers or ()))
    if (role := _text("TRAINING_ROLE")) not in ("", "TRAINER") and _text("PADDLE_TRAINERS_NUM"):
        raise ConfigError(f"TRAINING_ROLE is {role}, and only Paddle's trainers join the fleet")
    if not (place := _rank_and_size("Paddle", "PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM")):
        return None
    endpoints = _text("PADDLE_TRAINER_ENDPOINTS"), _text("PADDLE_PSERVERS_IP_PORT_LIST")
    return _paddle_launch(*place, *endpoints)


def _paddles_fleet() -> Any:
    """The one that has been initialised for several trainers, if any."""
    for name in _PADDLE_FLEETS:
        fleet: Any = getattr(sys.modules.get(name), "fleet", None)
        if getattr(fleet, "_role_maker", None) and fleet.worker_num() > 1:
            return fleet
    return None


def _paddle_launch(rank: int, world_size: int, trainers: str, servers: str) -> Launch:
    """The endpoints' ports are Paddle's own, but tell this job from others."""
    hosts = _hosts_of(trainers)
    if trainers:
        one_machine = len(set(hosts)) == 1
    else:  # Then only servers that no other host could reach tell.
        one_machine = bool(servers) and all(map(endpoint.is_loopback, _hosts_of(servers)))
    one_machine &= _text("PADDLE_NNODES") in ("", "1")
    job = (trainers or _text("PADDLE_MASTER")) + servers
    return Launch("Paddle", rank, world_size, one_machine, job, hosts[0])


def _hosts_of(endpoints: str) -> list[str]:
    return [each.rpartition(":")[0].strip("[]") for each in endpoints.split(",")]


def _open_mpi() -> Launch | None:
    if not (found := _rank_and_size("Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")):
        return None
    one_machine = _text("OMPI_COMM_WORLD_LOCAL_SIZE") == _text("OMPI_COMM_WORLD_SIZE")
    # Release 4 has short namespaces, and a random key for each job besides.
    job = _text("PMIX_NAMESPACE") + _text("OMPI_MCA_orte_precondition_transports")
    return Launch("Open MPI", *found, one_machine, job)


def _mpich() -> Launch | None:
    if _text("SLURM_STEP_NUM_TASKS") and not _text("MPI_LOCALNRANKS"):
        return None  # srun sets these too.
    if not (found := _rank_and_size("MPICH", "PMI_RANK", "PMI_SIZE")):
        return None
    one_machine = _text("MPI_LOCALNRANKS") == _text("PMI_SIZE")
    job = f"proxy {_hydra_proxy()}" if one_machine else _slurm_step()
    return Launch("MPICH", *found, one_machine, job)


def _slurm() -> Launch | None:
    """A batch script has the task variables too, but is one process."""
    if not _text("SLURM_STEP_ID") and not _text("SLURM_STEP_NUM_TASKS"):
        return None
    if _text("SLURM_STEP_ID") and not 0 <= _number("SLURM_STEP_ID") < _SLURM_SPECIAL_STEPS:
        return None
    if _is_in_slurm_terminal():
        return None
    size = "SLURM_STEP_NUM_TASKS" if _text("SLURM_STEP_NUM_TASKS") else "SLURM_NTASKS"
    if not (found := _rank_and_size("Slurm", "SLURM_PROCID", size)):
        return None
    one_machine = _text("SLURM_STEP_NUM_NODES") == "1"
    host = first_host(_text("SLURM_STEP_NODELIST"))
    return Launch("Slurm", *found, one_machine, _slurm_step(), host)


def _is_in_slurm_terminal() -> bool:
    """Of the tasks of `srun --pty bash` only the first has input, and the others end at once.

    The port alone does not tell: `srun --pty python train.py` has it, as do steps started within.
    """
    if not (_text("SLURM_PTY_PORT") and _text("SLURM_TASK_PID") and _text("SLURM_PROCID") == "0"):
        return False
    return terminal.is_typed_within(_number("SLURM_TASK_PID"))


def first_host(host_list: str) -> str:
    """Of a list such as node[001,007-015],host2."""
    return re.sub(r"\[([^],-]*)[^]]*\]", r"\1", host_list).partition(",")[0]


def _slurm_step() -> str:
    names = "SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID"
    return " ".join(map(_text, names)) if _text("SLURM_JOB_ID") else ""


def _hydra_proxy() -> int:
    """The process that made the PMI socket, which a wrapper script would hide from getppid."""
    family = socket.AF_UNIX, socket.SOCK_STREAM
    with suppress(OSError, ValueError), socket.fromfd(int(_text("PMI_FD")), *family) as link:
        return link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)  # Its first field.
    return os.getppid()


def _rank_and_size(
    launcher: str, rank: str, world_size: str, advice: str = ""
) -> tuple[int, int] | None:
    if not _text(rank) and _text(world_size) in ("", "1"):
        return None
    for present, missing in (rank, world_size), (world_size, rank):
        if not _text(missing):
            raise ConfigError(
                f"{present}={_text(present)} says that this is one of several trainers under "
                f"{launcher}, but {missing} is not set; {advice}to run alone, pass world_size=1"
            )
    return _number(rank), _number(world_size)


def _text(variable: str) -> str:
    return os.environ.get(variable, "")


def _number(variable: str) -> int:
    try:
        return int(_text(variable))
    except ValueError:
        raise ConfigError(f"{variable}={_text(variable)!r} is not a number") from None
