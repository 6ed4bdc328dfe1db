"""Raw logs into memory: fleetfeed's parsers beside Paddle's generators and pyarrow's CSV reader.

Each load runs in a process of its own, and its values are checked.
"""

import argparse
import json
import shlex
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from load import fleetfeed_reader, paddle_reader
from measuring import measure_in_turn, script, show
from workloads import ROWS_PER_BLOCK, Workload, bit_sum

ROWS = 500_000
SLOTS: list[Any] = [("label", "int64", [1]), ("dense", "float32", [13])]
SLOTS += [(f"C{number}", "int64", None) for number in range(1, 27)]
READERS = {
    "slot:value": ["fleetfeed", "paddle"],
    "criteo": ["fleetfeed", "cached", "paddle", "pyarrow"],
}


def generate(data_format: str, folder: Path) -> tuple[Path, int]:
    """A tenth of the ids are missing, and so are the counts that are 0."""
    path = folder / f"{data_format.replace(':', '-')}-{ROWS}.log"
    if not (record := path.with_suffix(".sum")).exists():
        folder.mkdir(parents=True, exist_ok=True)
        random, total = np.random.default_rng(0), 0
        with path.open("w") as file:
            for _ in range(ROWS // ROWS_PER_BLOCK):
                labels = random.integers(0, 2, ROWS_PER_BLOCK)
                counts = (random.lognormal(2, 2, (ROWS_PER_BLOCK, 13)) % 10**6).astype(int)
                ids = random.integers(1, 2**32, (ROWS_PER_BLOCK, 26))
                ids[random.random(ids.shape) < 0.1] = 0
                rows = zip(labels.tolist(), counts.tolist(), ids.tolist(), strict=True)
                file.writelines(line_of(data_format, *row) for row in rows)
                total += bit_sum(labels) + bit_sum(counts.astype(np.float32)) + bit_sum(ids)
        record.write_text(str(total % 2**64))
    return path, int(record.read_text())


def line_of(data_format: str, label: int, counts: list[int], ids: list[int]) -> str:
    if data_format == "criteo":
        cells = [
            str(label),
            *(str(c or "") for c in counts),
            *(f"{i:08x}" if i else "" for i in ids),
        ]
        return "\t".join(cells) + "\n"
    pairs = [f"label:{label}", *(f"dense:{count}" for count in counts)]
    return " ".join([*pairs, *(f"C{n}:{i}" for n, i in enumerate(ids, 1) if i)]) + "\n"


def load(reader: str, data_format: str, path: str) -> dict[str, float]:
    if reader == "pyarrow":
        return load_with_pyarrow(path)
    if reader == "paddle":
        script = Path(__file__).with_name("paddle_generator.py")
        command = shlex.join([sys.executable, str(script), data_format])
        dataset, arrays = paddle_reader(Workload(data_format, ROWS, SLOTS), command)
    else:
        cache_dir = f"{path}.cache" if reader == "cached" else None
        dataset, arrays = fleetfeed_reader(
            Workload(data_format, ROWS, SLOTS), data_format=data_format, cache_dir=cache_dir
        )
    dataset.set_filelist([path])
    if reader == "cached":
        dataset.load_into_memory()
        dataset.release_memory()
    started = time.perf_counter()
    dataset.load_into_memory()
    return {
        "seconds": time.perf_counter() - started,
        "bit_sum": sum(map(bit_sum, arrays())) % 2**64,
    }


def load_with_pyarrow(path: str) -> dict[str, float]:
    """It is spared the conversion of hexadecimal ids, which stay strings while it is timed."""
    import pyarrow as pa
    from pyarrow import csv

    types = [pa.int64(), *[pa.float32()] * 13, *[pa.binary()] * 26]
    names = [str(place) for place in range(len(types))]
    started = time.perf_counter()
    table = csv.read_csv(
        path,
        csv.ReadOptions(column_names=names, use_threads=False),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types=dict(zip(names, types, strict=True))),
    )
    seconds = time.perf_counter() - started
    total = sum(bit_sum(column.fill_null(0).to_numpy()) for column in table.columns[:14])
    total += sum(
        int(cell or b"0", 16) for column in table.columns[14:] for cell in column.to_pylist()
    )
    return {"seconds": seconds, "bit_sum": total % 2**64}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(load(*options.one)))
        return
    for data_format, readers in READERS.items():
        path, expected = generate(data_format, options.data)
        print(f"\n{data_format}: {ROWS:,} rows, {path.stat().st_size / 1e6:.0f} MB, one thread")
        commands = {
            reader: script("formats.py", "--one", reader, data_format, path) for reader in readers
        }
        show(
            "load, seconds", measure_in_turn(commands, [path], expected, options.repeats), "seconds"
        )


if __name__ == "__main__":
    main()
