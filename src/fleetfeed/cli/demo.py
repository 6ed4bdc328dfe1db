"""`fleetfeed demo`: uneven, label-sorted files become even, well-mixed shards."""

import hashlib
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fleetfeed as ff
from fleetfeed.cli.launch import launch

_SLOTS = [
    ff.Slot("label", "int64", shape=[1]),
    ff.Slot("dense", "float32", shape=[4]),
    ff.Slot("user", "int64"),
    ff.Slot("tags", "int64"),
]
_CLICK_RATE = 0.25
_ROWS_PER_WRITE = 50_000


class _Summary(NamedTuple):
    rows: int
    clicks: int
    batches: int
    checksum: int


def run_demo(world_size: int, rows: int) -> int:
    print(f"Starting {world_size} trainers.", flush=True)
    return launch(
        world_size, [sys.executable, "-m", "fleetfeed", "demo", "--trainer", f"--rows={rows}"]
    )


def run_trainer(rows: int) -> int:
    """One of the demo's trainers, under any launcher."""
    with ff.init() as fleet, tempfile.TemporaryDirectory(prefix="fleetfeed-demo-") as folder:
        rank, count = fleet.worker_index(), fleet.worker_num()
        if rank == 0:
            print(f"Writing {rows:,} instances, sorted by label, in {count} uneven files.")
        # A relative path, since the order follows the paths.
        os.chdir(folder)
        _write_file(path := Path(f"part-{rank:05}.txt"), rank, count, rows)
        return _train(fleet, path)


def _write_file(path: Path, index: int, count: int, rows: int) -> None:
    random = np.random.default_rng(index)
    # Each file is half the size of the one before, and the clicks all come last.
    ends = np.cumsum([0, *0.5 ** np.arange(count)])
    start, end = np.rint(ends / ends[-1] * rows).astype(int)[index : index + 2]
    with path.open("w") as file:
        for first in range(start, end, _ROWS_PER_WRITE):
            numbers = range(first, min(first + _ROWS_PER_WRITE, end))
            labels = [int(number >= rows * (1 - _CLICK_RATE)) for number in numbers]
            file.writelines(_lines(random, labels))


def _lines(random: np.random.Generator, labels: list[int]) -> list[str]:
    dense = random.random((len(labels), 4)).tolist()
    users = random.integers(0, 2**64, len(labels), dtype=np.uint64).tolist()
    tags = random.integers(0, 10**6, (len(labels), 8)).tolist()
    counts = random.integers(0, 9, len(labels)).tolist()
    return [
        f"1 {label} 4 {a:.6f} {b:.6f} {c:.6f} {d:.6f} 1 {user} "
        + " ".join(map(str, [count, *row_tags[:count]]))
        + "\n"
        for label, (a, b, c, d), user, row_tags, count in zip(
            labels, dense, users, tags, counts, strict=True
        )
    ]


def _summarise(dataset: ff.InMemoryDataset) -> _Summary:
    """The checksum adds up a hash of each row as batches give it, so order does not matter."""
    rows = clicks = checksum = 0
    for batch in dataset:
        rows += batch.size
        clicks += int(np.asarray(batch["label"]).sum())
        for row in zip(*(values.tolist() for values in batch.values()), strict=True):
            digest = hashlib.blake2b(repr(row).encode(), digest_size=8).digest()
            checksum += int.from_bytes(digest, "little")
    return _Summary(rows, clicks, len(dataset), checksum)


def _train(fleet: ff.Fleet, path: Path) -> int:
    dataset = ff.InMemoryDataset()
    dataset.init(batch_size=1024, thread_num=2, use_var=_SLOTS, transport="grpc")
    dataset.set_filelist([path])
    started = time.perf_counter()
    dataset.load_into_memory()
    load_seconds = fleet.util.all_reduce(time.perf_counter() - started, "max")
    before = [_Summary(*each) for each in fleet.util.all_gather(_summarise(dataset))]

    report = dataset.global_shuffle(fleet, seed=7)
    seconds = fleet.util.all_reduce(report.seconds, "max")
    sent = fleet.util.all_reduce(report.bytes_sent)
    after = [_Summary(*each) for each in fleet.util.all_gather(_summarise(dataset))]
    total = dataset.get_memory_data_size(fleet)
    text_mb = fleet.util.all_reduce(path.stat().st_size) / 1e6

    checksums = [sum(each.checksum for each in side) % 2**64 for side in (before, after)]
    intact = checksums[0] == checksums[1]
    if fleet.is_first_worker():
        _print_table(before, after)
        print(f"load      {total / load_seconds:12,.0f} instances/s, {text_mb:.1f} MB of text")
        print(f"shuffle   {total / seconds:12,.0f} instances/s, {sent / 1e6:.1f} MB over gRPC")
        verdict = "identical" if intact else "DIFFERENT"
        print(f"checksum  {checksums[0]:016x} before, {checksums[1]:016x} after: {verdict}")
    return 0 if intact else 1


def _print_table(before: list[_Summary], after: list[_Summary]) -> None:
    print(f"{'':4}{'before the shuffle':>30}{'after':>30}")
    print("rank" + f"{'instances':>13}{'clicks':>8}{'batches':>9}" * 2)
    for rank, sides in enumerate(zip(before, after, strict=True)):
        cells = (f"{c.rows:13,}{c.clicks / max(c.rows, 1):8.1%}{c.batches:9}" for c in sides)
        print(f"{rank:4}{''.join(cells)}")
