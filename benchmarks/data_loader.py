"""A pass through a torch DataLoader: python data_loader.py WORKLOAD FILE WORKERS

It includes starting the workers. With EMPTY as a fourth argument the items are empty, which shows
what the DataLoader itself costs.
"""

import json
import sys
import time
from statistics import median

import torch
from load import fleetfeed_reader
from torch.utils.data import DataLoader
from workloads import WORKLOADS, bit_sum

import fleetfeed as ff
import fleetfeed.torch

REPEATS = 3


def main(workload: str, path: str, workers: str, empty: str = "") -> None:
    torch.set_num_threads(1)
    dataset, _ = fleetfeed_reader(WORKLOADS[workload])
    dataset.set_filelist(path)
    dataset.load_into_memory()
    dataset.global_shuffle()
    items = [{}] * len(dataset) if empty else fleetfeed.torch.IterableDataset(dataset)
    loader, times = DataLoader(items, batch_size=None, num_workers=int(workers)), []
    for _ in range(REPEATS):
        total, started = 0, time.perf_counter()
        for batch in loader:
            for slot in batch.values():
                total += bit_sum((slot.values if isinstance(slot, ff.Ragged) else slot).numpy())
        times.append(time.perf_counter() - started)
    print(json.dumps({"seconds": median(times), "bit_sum": None if empty else total % 2**64}))


if __name__ == "__main__":
    main(*sys.argv[1:])
