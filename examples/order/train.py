"""Prints a digest of the global order, which is the same under any launcher and on any number of
trainers: python train.py FILE, where each line is "1 <id>"."""

import hashlib
import logging
import sys

import numpy as np

import fleetfeed as ff


def main(path: str) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with ff.init() as fleet:
        slots = [ff.Slot("id", "int64", shape=[])]
        dataset = ff.read(path, slots, data_format="multislot", batch_size=64)
        dataset.global_shuffle(seed=7)
        shards = fleet.util.all_gather(np.concatenate([batch["id"] for batch in dataset]))
        order = np.empty(sum(map(len, shards)), np.int64)
        for rank, shard in enumerate(shards):
            order[rank :: len(shards)] = shard
        if fleet.is_first_worker():
            digest = hashlib.sha256(order.tobytes()).hexdigest()[:16]
            print(f"order {digest} on {len(shards)} trainers", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
