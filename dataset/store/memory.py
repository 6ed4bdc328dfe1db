"""How much more memory this process may take."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fleetfeed.common.messages import printable
from fleetfeed.proto.coordinator_pb2 import Budget


class _CgroupFiles(NamedTuple):
    mount: str
    limit: str
    usage: str
    cache: tuple[str, str]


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
        boot = (root / "proc/sys/kernel/random/boot_id").read_text().strip()
        free = _table(root / "proc/meminfo")["MemAvailable:"] * 1024
    except (OSError, KeyError):
        return []  # Not Linux: a failed allocation is the only limit.
    # Restored snapshots of one virtual machine share a boot id, and clones share a host name.
    machine = printable(f"{socket.gethostname()} {boot}")
    return [
        Budget(name="the machine", pool=machine, available=free),
        *_cgroup_budgets(root, machine),
    ]


def tightest_budget(memory_limit: int | None, held: int) -> Budget | None:
    return min(budgets(memory_limit, held), key=lambda budget: budget.available, default=None)


def _cgroup_budgets(root: Path, machine: str) -> Iterator[Budget]:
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
            # A level has no such files, or "max" in them, unless it sets a limit.
            with suppress(OSError, ValueError, KeyError):
                limit = int((folder / files.limit).read_text())
                stat = _table(folder / "memory.stat")
                used = int((folder / files.usage).read_text()) - sum(stat[k] for k in files.cache)
                pool = f"{machine} {folder.stat().st_ino}"
                yield Budget(name="the cgroup", pool=pool, available=max(0, limit - used))


def _table(path: Path) -> dict[str, int]:
    return {words[0]: int(words[1]) for words in map(str.split, path.read_text().splitlines())}
