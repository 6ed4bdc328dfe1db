"""Loading from a cache and writing binary records, beside parsing the same rows on one thread."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from load import fleetfeed_reader
from measuring import measure_in_turn, script, show
from workloads import WORKLOADS, bit_sum, generate

import fleetfeed as ff


def load(workload: str, path: str, cache_dir: str | None = None) -> None:
    dataset, arrays = fleetfeed_reader(WORKLOADS[workload], cache_dir=cache_dir)
    dataset.set_filelist(path)
    started = time.perf_counter()
    dataset.load_into_memory()
    result = {"seconds": time.perf_counter() - started}
    if cache_dir is None:
        with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
            slots, started = [ff.Slot(*s) for s in WORKLOADS[workload].slots], time.perf_counter()
            ff.FileInstantDataset.write(Path(folder, "records"), slots, dataset)
            result["write_seconds"] = time.perf_counter() - started
    print(json.dumps({**result, "bit_sum": sum(map(bit_sum, arrays())) % 2**64}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    for name, workload in WORKLOADS.items():
        path, expected = generate(name, options.data)
        parse = script("cache.py", "load", name, path)
        with tempfile.TemporaryDirectory(dir=options.data) as folder:
            filling = measure_in_turn({"filling the cache": [*parse, folder]}, [path], expected, 1)
            commands = {"cached": [*parse, folder], "parsed": parse}
            files = [path, *Path(folder).iterdir()]
            results = measure_in_turn(commands, files, expected, options.rounds)
        print(workload.title)
        show("load, seconds", results | filling, "seconds")
        show("writing the parsed rows as binary records, seconds", results, "write_seconds")


if __name__ == "__main__":
    if sys.argv[1:2] == ["load"]:
        load(*sys.argv[2:])
    else:
        main()
