"""How much more memory this process may take."""

import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fleetfeed.common.messages import printable
from fleetfeed.dataset.store import ecs
from fleetfeed.proto.coordinator_pb2 import Budget


class _CgroupFiles(NamedTuple):
    mount: str
    limit: str
    usage: str
    cache: tuple[str, str]


class _Cgroup(NamedTuple):
    inode: int
    limit: int | None
    used: int  # Without the cache, which gives way.


_CGROUPS = {
    "": _CgroupFiles("", "memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": _CgroupFiles(
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def budgets(memory_limit: int | None, held: int, root: Path = Path("/")) -> list[Budget]:
    """What is left of `memory_limit` for a dataset that holds `held` bytes, else of the system."""
    if memory_limit is not None:
        return [Budget(name=f"memory_limit={memory_limit}", available=max(0, memory_limit - held))]
    try:
        machine = machine_name(root)
        free = _table(root / "proc/meminfo")["MemAvailable:"] * 1024
    except (OSError, KeyError):
        return []  # Not Linux: a failed allocation is the only limit.
    found = [Budget(name="the machine", pool=machine, available=free)]
    cgroups = list(_cgroups(root))
    for inode, limit, used in cgroups:
        if limit is not None:
            pool = f"{machine} {inode}"
            found.append(Budget(name="the cgroup", pool=pool, available=max(0, limit - used)))
    if task := ecs.limited_task():
        # What the task's other containers use cannot be seen from this one.
        left = task.memory_limit - (cgroups[0].used if cgroups else held)
        found.append(Budget(name="the ECS task", pool=printable(task.arn), available=max(0, left)))
    return found


def tightest_budget(memory_limit: int | None, held: int) -> Budget | None:
    return min(budgets(memory_limit, held), key=lambda budget: budget.available, default=None)


def safe_limit(held: int, trainers_on_host: int) -> int:
    """Half of this trainer's part of the memory. The rest is for its model, and a margin."""
    budget = tightest_budget(None, held)
    return max(1, (budget.available // trainers_on_host + held) // 2) if budget else sys.maxsize


def machine_name(root: Path = Path("/")) -> str:
    """Restored snapshots of one virtual machine share a boot id, and clones share a host name."""
    boot = (root / "proc/sys/kernel/random/boot_id").read_text().strip()
    return printable(f"{socket.gethostname()} {boot}")


def _cgroups(root: Path) -> Iterator[_Cgroup]:
    """Those that this process is in and can see, the innermost first."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controller, path = membership.split(":", 2)
        if (files := _CGROUPS.get(controller)) is None:
            continue
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / files.mount / group
            with suppress(OSError, ValueError, KeyError):  # Not every level has these files.
                yield _read_cgroup(folder, files)


def _read_cgroup(folder: Path, files: _CgroupFiles) -> _Cgroup:
    stat, limit = _table(folder / "memory.stat"), (folder / files.limit).read_text().strip()
    used = int((folder / files.usage).read_text()) - sum(stat[name] for name in files.cache)
    # cgroup v1 also tells the tightest limit of the groups above, which a container cannot see.
    tightest = stat.get("hierarchical_memory_limit", None if limit == "max" else int(limit))
    return _Cgroup(folder.stat().st_ino, tightest, used)


def _table(path: Path) -> dict[str, int]:
    return {words[0]: int(words[1]) for words in map(str.split, path.read_text().splitlines())}
