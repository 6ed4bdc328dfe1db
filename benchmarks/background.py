"""Work in the background beside a busy Python loop: python background.py WORK WORKLOAD FILE

WORK is a transport, for `prepare_shuffle` on two trainers, or "preload", or a pipe command for one.
The loop runs on the last rank's main thread, which takes the GIL, or in another process, which
only takes a core.
"""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from statistics import median

from load import fleetfeed_reader
from workloads import WORKLOADS, bit_sum

import fleetfeed as ff

REPEATS = 5
SPIN = "print(flush=True)\nwhile True: pass"


def seconds(start: Callable[[], object], finish: Callable[[], object], is_busy: bool) -> float:
    done, started = threading.Event(), time.perf_counter()
    start()
    threading.Thread(target=lambda: (finish(), done.set())).start()
    while not done.wait(0 if is_busy else None):
        for _ in range(10_000):
            pass
    return time.perf_counter() - started


def main(work: str, workload: str, path: str) -> None:
    fleet = ff.init()
    is_last = fleet.worker_index() == fleet.worker_num() - 1
    dataset, arrays = fleetfeed_reader(WORKLOADS[workload])
    dataset.set_filelist(path, share_among=fleet)
    start, finish = dataset.preload_into_memory, dataset.wait_preload_done
    if work in ("auto", "grpc"):
        dataset.update_settings(transport=work)
        dataset.load_into_memory()
        start, finish = (
            lambda: dataset.prepare_shuffle(fleet),
            lambda: dataset.global_shuffle(fleet),
        )
    elif work != "preload":
        dataset.update_settings(pipe_command=work)

    def measure(is_busy: bool) -> float:
        fleet.barrier_worker()
        times = [seconds(start, finish, is_busy) for _ in range(REPEATS)]
        return fleet.util.all_reduce(median(times), "max")

    result = {"idle": measure(False), "beside_thread": measure(is_last)}
    with subprocess.Popen([sys.executable, "-c", SPIN * is_last], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        result["beside_process"] = measure(False)
        other.kill()
    result["over_idle"] = result["beside_thread"] / result["idle"]
    result["over_process"] = result["beside_thread"] / result["beside_process"]
    total = sum(fleet.util.all_gather(sum(map(bit_sum, arrays())) % 2**64))
    if fleet.is_first_worker():
        print(json.dumps({**result, "bit_sum": total % 2**64}))


if __name__ == "__main__":
    main(*sys.argv[1:])
