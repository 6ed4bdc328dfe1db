"""One trainer of a measured shuffle. Rank 0 prints JSON; times are those of the slowest rank."""

import argparse
import json
import time
from collections.abc import Callable
from statistics import median

from load import fleetfeed_reader
from measuring import open_sockets, process_status, reset_peak_memory
from workloads import WORKLOADS, bit_sum

import fleetfeed as ff

BARRIERS, PASSES = 20, 3
SETTINGS = "merge_size", "fleet_send_batch_size", "transport"


def main(options: argparse.Namespace) -> None:
    began = time.perf_counter()
    fleet = ff.init()
    init_seconds = time.perf_counter() - began
    reduce = fleet.util.all_reduce

    def timed(action: Callable[[], object]) -> float:
        fleet.barrier_worker()
        started = time.perf_counter()
        action()
        return reduce(time.perf_counter() - started, "max")

    settings = {name: value for name in SETTINGS if (value := getattr(options, name))}
    dataset, arrays = fleetfeed_reader(WORKLOADS[options.workload], **settings)
    if options.on_rank_0:
        dataset.set_filelist(options.files if fleet.is_first_worker() else [])
    else:
        dataset.set_filelist(options.files, share_among=fleet)
    idle = process_status("VmRSS")
    result = {"load_seconds": timed(dataset.load_into_memory)}
    held, rows = process_status("VmRSS") - idle, dataset.get_memory_data_size(fleet)

    reports, sums = [], []
    reset_peak_memory()
    result["first_seconds"] = timed(lambda: reports.append(dataset.global_shuffle(fleet)))
    result["pass_seconds"] = timed(lambda: sums.append(sum(map(bit_sum, arrays()))))
    result["whole_seconds"] = sum(result.values())
    result["first_epoch_seconds"] = result["first_seconds"] + result["pass_seconds"]
    if options.repeats:
        processor = time.process_time()
        times = [
            timed(lambda: reports.append(dataset.global_shuffle(fleet)))
            for _ in range(options.repeats)
        ]
        result["cpu_seconds"] = reduce(time.process_time() - processor) / options.repeats
        result["seconds"] = median(times)
        passes = [timed(lambda: sums.append(sum(map(bit_sum, arrays())))) for _ in range(PASSES)]
        result["epoch_seconds"] = result["seconds"] + median(passes)
    peak = process_status("VmHWM") - idle
    messages = max(1, reduce(reports[-1].messages_sent))
    barriers = timed(lambda: [fleet.barrier_worker() for _ in range(BARRIERS)])
    result |= {
        "rows": rows,
        "init_seconds": reduce(init_seconds, "min"),  # The other also waited for it to start.
        "held": reduce(held, "max"),
        "peak": reduce(peak, "max"),
        "bytes_sent": reduce(reports[-1].bytes_sent),
        "rows_per_message": reduce(reports[-1].instances_sent) / messages,
        "bytes_per_message": reduce(reports[-1].bytes_sent) // messages,
        "barrier_seconds": barriers / BARRIERS,
        "threads": reduce(process_status("Threads"), "max"),
        "sockets": reduce(open_sockets(), "max"),
        "bit_sum": sum(fleet.util.all_gather(sums[-1] % 2**64)) % 2**64,
    }
    if fleet.is_first_worker():
        print(json.dumps(result))
    fleet.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("files", nargs="+")
    parser.add_argument("--repeats", type=int, default=5, help="shuffles after the first")
    for setting in SETTINGS:
        parser.add_argument(f"--{setting}", type=lambda text: int(text) if text.isdigit() else text)
    parser.add_argument("--on-rank-0", action="store_true", help="it loads every file")
    main(parser.parse_args())
