"""Time and memory of a streamed pass in each format, at 1 and 10 times each dimension of its input.

Both must grow no faster than the input. Prints the ratios, and exits with 1 if one is above 20.
"""

import argparse
import json
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
import pyarrow as pa
from measuring import process_status, reset_peak_memory, script
from pyarrow import feather, orc, parquet

import fleetfeed as ff
from fleetfeed.proto.example_pb2 import Example

Cell = list[int] | list[str]


class Shape(NamedTuple):
    rows: int = 100  # In each file.
    files: int = 1
    slots: int = 2
    groups: int = 1  # Row groups, stripes or record batches.
    length: int = 1  # The values in a cell.
    letters: int = 0  # Of each value, which is then a string and no id.


# For each dimension: the input at 1 times, and the fields that grow with it.
DIMENSIONS = {
    "rows": (Shape(rows=100_000), ["rows"]),
    "files": (Shape(files=200), ["files"]),
    "slots": (Shape(slots=300, files=5), ["slots"]),
    "groups": (Shape(rows=150_000, slots=20, groups=150), ["rows", "groups"]),
    "length": (Shape(rows=10, length=30_000), ["length"]),
    "texts": (Shape(rows=50_000, letters=20), ["rows"]),
    "words": (Shape(rows=10, length=20_000, letters=5), ["length"]),
    "letters": (Shape(rows=10, length=4, letters=50_000), ["letters"]),
}
TEXT_FORMATS = ["multislot", "slot:value", "csv", "libsvm", "jsonl"]
COLUMNAR_FORMATS = ["parquet", "orc", "arrow"]
WORST_RATIO = 20


def write(path: Path, data_format: str, shape: Shape) -> None:
    names, ids = [f"s{n}" for n in range(shape.slots)], list(range(1000, 1000 + shape.length))
    cell = [str(each).ljust(shape.letters, "x") for each in ids] if shape.letters else ids
    if data_format in COLUMNAR_FORMATS:
        # Random ids do not compress, so a file of many groups is read in many pieces.
        values = np.random.default_rng(0).integers(0, 2**62, shape.rows * shape.length)
        values = cell * shape.rows if shape.letters else values
        column = pa.LargeListArray.from_arrays(np.arange(shape.rows + 1) * shape.length, values)
        table, rows = pa.table(dict.fromkeys(names, column)), shape.rows // shape.groups
        if data_format == "parquet":
            parquet.write_table(table, path, row_group_size=rows)
        elif data_format == "orc":
            orc.write_table(table, path, batch_size=rows, stripe_size=1)
        else:
            feather.write_feather(table, path, "uncompressed", chunksize=rows)
    elif data_format == "tfrecord":
        path.write_bytes(record_of(names, cell) * shape.rows)
    else:
        header = ",".join(names) + "\n" if data_format == "csv" else ""
        path.write_text(header + f"{line_of(data_format, names, cell)}\n" * shape.rows)


def line_of(data_format: str, names: list[str], cell: Cell) -> str:
    if data_format == "multislot":
        return " ".join(map(str, [len(cell), *cell] * len(names)))
    if data_format == "slot:value":
        return " ".join(f"{name}:{each}" for name in names for each in cell)
    if data_format == "libsvm":
        return " ".join(["1", *(f"{each}:1" for each in cell)])
    if data_format == "csv":  # As numpy prints a list, over many lines.
        return ",".join(['"[' + "\n ".join(map(repr, cell)) + ']"'] * len(names))
    return json.dumps(dict.fromkeys(names, cell))


def record_of(names: list[str], cell: Cell) -> bytes:
    example = Example()
    for name in names:
        feature = example.features.by_name[name]
        feature.integers.values.extend(each for each in cell if isinstance(each, int))
        if strings := [each.encode() for each in cell if isinstance(each, str)]:
            feature.strings.values.extend(strings)
    payload, record = example.SerializeToString(), b""
    for data in struct.pack("<Q", len(payload)), payload:
        crc = google_crc32c.value(data)
        record += data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
    return record


def one_pass(path: str, data_format: str, command: str, shape: Shape) -> dict[str, float]:
    columns = ["indices"] if data_format == "libsvm" else None
    dtype: Any = "string" if shape.letters else "int64"
    slots = [ff.Slot(f"s{number}", dtype, columns=columns) for number in range(shape.slots)]
    dataset = ff.QueueDataset()
    batch_size = max(1, 1000 // shape.length)
    dataset.init(batch_size, use_var=slots, data_format=data_format, pipe_command=command)
    dataset.set_filelist([path] * shape.files)
    reset_peak_memory()
    idle, times = process_status("VmRSS"), []
    for _ in range(3):
        started = time.process_time()
        if (
            sum(len(batch["s0"].values) for batch in dataset)
            != shape.rows * shape.files * shape.length
        ):
            sys.exit("values were lost")
        times.append(time.process_time() - started)
    return {"seconds": min(times), "MB": max(1, (process_status("VmHWM") - idle) / 1e6)}


def measure(data_format: str, command: str, shape: Shape) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "data"), data_format, shape)
        arguments = script(
            "growth.py", "--one", json.dumps([str(path), data_format, command, shape])
        )
        return json.loads(subprocess.check_output(list(map(str, arguments))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "formats", nargs="*", default=[*TEXT_FORMATS, "tfrecord", *COLUMNAR_FORMATS]
    )
    parser.add_argument("--one", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(one_pass(*options.one[:3], Shape(*options.one[3]))))
        return
    worst = 0.0
    for data_format in options.formats:
        for command in ["cat", "cat -"][: 1 + (data_format in TEXT_FORMATS)]:
            for dimension, (shape, growing) in DIMENSIONS.items():
                if dimension == "groups" and data_format not in COLUMNAR_FORMATS:
                    continue
                larger = shape._replace(**{name: 10 * getattr(shape, name) for name in growing})
                small, large = (measure(data_format, command, each) for each in (shape, larger))
                ratios = {key: large[key] / small[key] for key in small}
                shown = (
                    f"{small[k]:7.3g} to {large[k]:7.3g} {k} {ratios[k]:5.1f} x" for k in small
                )
                way = "through a pipe" * (command != "cat")
                print(f"{data_format:11}{way:15}{dimension:7}", *shown, sep="  ", flush=True)
                worst = max(worst, *ratios.values())
    sys.exit(worst > WORST_RATIO)


if __name__ == "__main__":
    main()
