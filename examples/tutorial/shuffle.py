"""Shows each trainer's shard before and after a global shuffle."""

import clicks

import fleetfeed as ff


def describe(ds):
    rows = ds.get_memory_data_size()
    rate = sum(batch["clicked"].sum() for batch in ds) / rows
    return f"{rows} rows, {len(ds)} batches, {rate:.0%} clicks"


with ff.init():
    ds = clicks.load("logs/train", batch_size=120)
    before = describe(ds)
    ds.global_shuffle(seed=7, epoch=0)
    print(before, "->", describe(ds))
