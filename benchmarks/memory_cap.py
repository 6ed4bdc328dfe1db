"""Runs a command in a new cgroup below this one: python memory_cap.py BYTES COMMAND...

The page cache counts against the cap, so the disk is really read. It needs the right to make one.
"""

import os
import subprocess
import sys
from pathlib import Path

_MEMBERSHIPS = Path("/proc/self/cgroup").read_text().splitlines()
_PATHS = dict(line.split(":", 2)[1:] for line in _MEMBERSHIPS)  # By controller.
_IS_V1 = "memory" in _PATHS
_OWN = Path(f"/sys/fs/cgroup/memory{_PATHS['memory']}" if _IS_V1 else f"/sys/fs/cgroup{_PATHS['']}")


def is_possible() -> bool:
    if not os.access(_OWN, os.W_OK):
        return False
    return _IS_V1 or "memory" in (_OWN / "cgroup.subtree_control").read_text()


if __name__ == "__main__":
    (group := _OWN / f"fleetfeed-{os.getpid()}").mkdir()
    try:
        (group / ("memory.limit_in_bytes" if _IS_V1 else "memory.max")).write_text(sys.argv[1])
        enter = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs"]
        sys.exit(subprocess.run([*enter, *sys.argv[2:]]).returncode)
    finally:
        group.rmdir()
