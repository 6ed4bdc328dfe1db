"""A cgroup in each hierarchy, below this process's own so that the machine's limits still hold."""

import os
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cluster import wait_until

_MOUNTS = Path("/sys/fs/cgroup")


@contextmanager
def own_cgroups():
    """Gives a prefix that runs a command in them, and removes them with all that was made below."""
    assert (_MOUNTS / "memory").is_dir(), "the test cluster needs cgroup v1"
    with ExitStack() as stack:
        joins = []
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:
                continue
            parent = _MOUNTS / controllers.removeprefix("name=") / path.lstrip("/")
            (folder := parent / f"fleetfeed-test-{os.getpid()}").mkdir()
            stack.callback(wait_until, lambda f=folder: _remove(f), f"{folder} to be empty")
            if controllers == "cpuset":  # It takes no process until it has these.
                for name in ("cpuset.cpus", "cpuset.mems"):
                    (folder / name).write_text((parent / name).read_text())
            joins.append(f"echo $$ >'{folder}/cgroup.procs'")
        yield ["sh", "-c", " && ".join([*joins, 'exec "$@"']), "-"]


def _remove(folder):
    with suppress(OSError):
        for below, _, _ in os.walk(folder, topdown=False):
            os.rmdir(below)
    return not folder.exists()
