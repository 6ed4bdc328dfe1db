"""Third-party launchers, run where they can reach nothing, and the script that each is given."""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from checkout import ROOT
from cluster import wait_until
from samples import global_order

ORDER_SCRIPT = ROOT / "examples/order/train.py"
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
_IDS = range(1000)
# The end of a process namespace's first process is the end of all in it.
_OWN_PROCESSES = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
_LOOPBACK_ONLY = [
    "unshare",
    "--net",
    "--uts",
    "sh",
    "-c",
    'ip link set lo up; hostname localhost; exec "$@"',
    "-",
]


def write_ids(folder):
    (folder / "ids.txt").write_text("".join(f"1 {number}\n" for number in _IDS))
    return folder / "ids.txt"


def order_line(trainers):
    """What examples/order prints for those ids."""
    order = np.array(global_order(list(_IDS), 7, 0), np.int64)
    return f"order {hashlib.sha256(order.tobytes()).hexdigest()[:16]} on {trainers} trainers"


class Job:
    """Leaving the block kills it, with everything that it started."""

    def __init__(self, folder, command, *, host=_LOOPBACK_ONLY, **variables):
        descriptor, self._log = tempfile.mkstemp(".log", dir=folder)
        self._process = subprocess.Popen(
            [*host, *_OWN_PROCESSES, *command],
            cwd=folder,
            env={**os.environ, "OMP_NUM_THREADS": "1", "HOME": str(folder), **variables},
            stdin=subprocess.DEVNULL,
            stdout=descriptor,
            stderr=descriptor,
        )
        os.close(descriptor)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()
        print(self.output)

    @property
    def output(self):
        return Path(self._log).read_text()

    def await_output(self, text):
        wait_until(lambda: text in self.output or self._process.poll() is not None, repr(text), 200)
        assert text in self.output

    def finish(self):
        assert self._process.wait(200) == 0
        return self.output
