"""How much memory a call takes, and how much the system seems to have."""

import ctypes
from pathlib import Path

from fleetfeed.dataset.store import memory
from fleetfeed.proto.coordinator_pb2 import Headroom

MIB = 1 << 20


def resident(field="VmRSS"):
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) << 10


def rise_during(work):
    """By how many bytes the resident set rose at its peak, and what the work returned."""
    ctypes.CDLL(None).malloc_trim(0)  # Or the work could use freed heap unseen.
    Path("/proc/self/clear_refs").write_text("5")
    before = resident()
    result = work()
    return resident("VmHWM") - before, result


def confine(more):
    """This process now sees a cgroup that leaves it so many more bytes. None enforces that."""
    limit = resident() + more
    memory.headrooms = lambda held: [
        Headroom(name="the cgroup", pool="test", available=max(0, limit - resident()))
    ]
