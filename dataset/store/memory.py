"""How much more memory the system would give this process."""

import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fleetfeed.common.messages import printable
from fleetfeed.dataset.store import ecs
from fleetfeed.proto.coordinator_pb2 import Headroom


class _CgroupFiles(NamedTuple):
    mount: str
    limits: tuple[str, ...]
    usage: str
    cache: tuple[str, str]


class _Cgroup(NamedTuple):
    inode: int
    limit: int | None
    used: int  # Without the cache, which gives way.


# Above memory.high the kernel does not kill a process, but all but stops it.
_V2 = _CgroupFiles(
    "", ("memory.max", "memory.high"), "memory.current", ("active_file", "inactive_file")
)
_V1 = _CgroupFiles(
    "memory",
    ("memory.limit_in_bytes",),
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)


def headrooms(held: int, root: Path = Path("/")) -> list[Headroom]:
    """What is left of the machine, and of each limit that the process is under.

    A sandbox may hide any file. If it hides how much is in use, this process's own memory stands
    for that, or else the `held` bytes that it is known to have.
    """
    machine, page = machine_name(root), os.sysconf("SC_PAGE_SIZE")
    own = _table(root / "proc/self/status").get("VmRSS:", 0) * 1024 or held
    unused = os.sysconf("SC_PHYS_PAGES") * page - own
    free = _table(root / "proc/meminfo").get("MemAvailable:", unused // 1024) * 1024
    found = [Headroom(name="the machine", pool=machine, available=max(0, free))]
    cgroups = list(_cgroups(root, own))
    for inode, limit, used in cgroups:
        if limit is not None:
            pool = f"{machine} {inode}"
            found.append(Headroom(name="the cgroup", pool=pool, available=max(0, limit - used)))
    if task := ecs.limited_task():
        # What the task's other containers use cannot be seen from this one.
        left = max(0, task.memory_limit - (cgroups[0].used if cgroups else own))
        found.append(Headroom(name="the ECS task", pool=printable(task.arn), available=left))
    return found


def machine_name(root: Path = Path("/")) -> str:
    """Restored snapshots of one virtual machine share a boot id, and clones share a host name."""
    boot = _text(root / "proc/sys/kernel/random/boot_id")
    return printable(f"{socket.gethostname()} {boot}")


def _cgroups(root: Path, own: int) -> Iterator[_Cgroup]:
    """Those that this process is in and can see, the innermost first."""
    # A container has its own cgroup at the top of the mount.
    memberships = _text(root / "proc/self/cgroup") or "0::/\n1:memory:/"
    for membership in memberships.splitlines():
        _, controllers, path = membership.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        files, innermost = _V1 if controllers else _V2, Path(path.lstrip("/"))
        for group in (innermost, *innermost.parents):
            if cgroup := _read_cgroup(root / "sys/fs/cgroup" / files.mount / group, files, own):
                yield cgroup


def _read_cgroup(folder: Path, files: _CgroupFiles, own: int) -> _Cgroup | None:
    stat, usage = _table(folder / "memory.stat"), _text(folder / files.usage)
    limits = [int(text) for name in files.limits if (text := _text(folder / name)).isdigit()]
    # cgroup v1 also tells the tightest limit of the groups above, which a container cannot see.
    if "hierarchical_memory_limit" in stat:
        limits.append(stat["hierarchical_memory_limit"])
    if not limits and not usage:
        return None  # Not every level has these files.
    is_known = usage.isdigit() and all(name in stat for name in files.cache)
    used = int(usage) - sum(stat[name] for name in files.cache) if is_known else own
    return _Cgroup(folder.stat().st_ino, min(limits, default=None), used)


def _table(path: Path) -> dict[str, int]:
    lines = map(str.split, _text(path).splitlines())
    return {words[0]: int(words[1]) for words in lines if words[1:] and words[1].isdigit()}


def _text(path: Path) -> str:
    """Empty if the file cannot be read."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
