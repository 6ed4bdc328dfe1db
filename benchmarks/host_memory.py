"""The peak memory of all trainers through a load, shuffles and a pass.

python host_memory.py WORKLOAD FILE TRANSPORT

A trainer's resident set counts shared pages in full, so another process samples them all.
"""

import json
import multiprocessing
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from load import fleetfeed_reader
from workloads import WORKLOADS, bit_sum

import fleetfeed as ff

SHUFFLES = 5


def bytes_used(pids: list[int]) -> int:
    """The PSS of anonymous memory, and each memory file once: PSS misses one that is not mapped."""
    anonymous, files = 0, {}
    for process in (Path(f"/proc/{pid}") for pid in pids):
        for path in (process / "fd").iterdir():
            with suppress(OSError):  # It has just been closed.
                if os.readlink(path).startswith("/memfd:"):
                    status = path.stat()
                    files[status.st_ino] = status.st_blocks * 512
    # After the files, so that rows on their way into one are not counted twice.
    for pid in pids:
        words = Path(f"/proc/{pid}/smaps_rollup").read_text().split()
        anonymous += int(words[words.index("Pss_Anon:") + 1]) * 1024
    return anonymous + sum(files.values())


def sample(pids: list[int], trainer: Any) -> None:
    idle = peak = bytes_used(pids)
    trainer.send("ready")
    while not trainer.poll():
        peak = max(peak, bytes_used(pids))
    trainer.send(peak - idle)


def main(workload: str, path: str, transport: str) -> None:
    fleet = ff.init()
    dataset, arrays = fleetfeed_reader(WORKLOADS[workload], transport=transport)
    dataset.set_filelist(path, share_among=fleet)
    pids = fleet.util.all_gather(os.getpid())
    if fleet.is_first_worker():
        sampler, far_end = multiprocessing.Pipe()
        multiprocessing.get_context("spawn").Process(target=sample, args=[pids, far_end]).start()
        far_end.close()
        sampler.recv()
    fleet.barrier_worker()
    dataset.load_into_memory()
    for _ in range(SHUFFLES):
        dataset.global_shuffle(fleet)
    total = sum(fleet.util.all_gather(sum(map(bit_sum, arrays())) % 2**64))
    held = fleet.util.all_reduce(dataset._state.memory)
    if fleet.is_first_worker():
        sampler.send("stop")
        print(json.dumps({"peak_over_held": sampler.recv() / held, "bit_sum": total % 2**64}))
    fleet.barrier_worker()


if __name__ == "__main__":
    main(*sys.argv[1:])
