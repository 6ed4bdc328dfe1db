"""What tells a local file from all that it held before, and will hold later."""

import fcntl
import os
import re
import struct
import time
from contextlib import suppress
from pathlib import Path

from fleetfeed import _native

_TICK_SECONDS, _COARSEST_TICK_SECONDS = 0.02, 2
_BLOCK_BYTES = 256 << 10
# Their servers date each write that reaches them.
_SERVED = {"nfs", "nfs4", "lustre", "gpfs", "ceph"}
# Linux's request for a file's place on its disk: for none of its extents, but after a write-back.
_FIEMAP, _AFTER_WRITE_BACK = 0xC020660B, struct.pack("=QQIIII", 0, 1, 1, 0, 0, 0)


def times_of(status: os.stat_result) -> str:
    """A copy can keep a file's size and its time of modification, but not its time of change."""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def stamp_of(path: str) -> str:
    """Its times where every later write will move them, and otherwise a checksum of all of it."""
    with open(path, "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        if _dates_later_writes(file.fileno(), status.st_ctime_ns):
            return times_of(status)
        checksum = 0
        while block := file.read(_BLOCK_BYTES):
            checksum = _native.xxh64(block, checksum)
        return f"{status.st_size} {checksum:016x}"


def _dates_later_writes(descriptor: int, changed: int) -> bool:
    """A write through a memory map moves the times only if its page was clean, so this cleans all.

    That cannot be done in memory (tmpfs), and FUSE and images may show any times that they like.
    """
    is_served, has_fine_times = _type_of_mount(descriptor) in _SERVED, changed % 10**9 != 0
    if not (is_served or has_fine_times):
        return False
    # A write within the same tick of the file system's clock would get the same time.
    tick = _TICK_SECONDS if has_fine_times else _COARSEST_TICK_SECONDS
    time.sleep(min(tick, max(0, changed / 1e9 + tick - time.time())))
    try:
        if is_served:
            os.fdatasync(descriptor)
        else:
            fcntl.ioctl(descriptor, _FIEMAP, _AFTER_WRITE_BACK)
    except OSError:
        return False
    return True


def _type_of_mount(descriptor: int) -> str:
    device = os.fstat(descriptor).st_dev
    line = rf"^\d+ \d+ {os.major(device)}:{os.minor(device)} .* - (\S+)"
    with suppress(OSError):
        mounts = Path("/proc/self/mountinfo").read_text(errors="replace")
        if found := re.search(line, mounts, re.MULTILINE):
            return found[1]
    return ""
