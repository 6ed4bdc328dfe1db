"""A small log of clicks as Python values, for the tests of features, selections and groups."""

import inspect
import random

import pytest
from cluster import function_in

import fleetfeed as ff

SLOTS = [
    *(ff.Slot(name, "int64", shape=[]) for name in ("n", "user", "item", "time", "label")),
    ff.Slot("dense", "float32", shape=[2]),
    ff.Slot("tags", "int64"),
]
# Each has the number of trainers, their transport, and whether their rows are on disk.
every_setup = pytest.mark.parametrize(
    "setup",
    [
        (1, "auto", False),
        (1, "auto", True),
        (2, "grpc", False),
        (3, "auto", False),
        (3, "auto", True),
        (2, "grpc", True),
    ],
    ids=lambda setup: "{}-{}-{}".format(*setup[:2], "spilled" if setup[2] else "memory"),
)


def draw_rows(count=3000, seed=0):
    """`n` is the instance number."""
    draw = random.Random(seed)
    return [
        {
            "n": n,
            "user": (int(draw.paretovariate(0.4)) % 300 - 5) * 0x0101010101,
            "item": draw.choice([draw.randrange(20), draw.randrange(-(2**63), 2**63)]),
            "time": draw.randrange(-50, 50) * 40000,
            "label": int(draw.random() < 0.3),
            "dense": [draw.randrange(-8, 4000) / 4, draw.randrange(10)],
            "tags": [draw.randrange(-3, 60) for _ in range(draw.randrange(5))],
        }
        for n in range(count)
    ]


def write_log(folder, rows, files=3):
    folder.mkdir(exist_ok=True)
    for part in range(files):
        lines = []
        for row in rows[len(rows) * part // files : len(rows) * (part + 1) // files]:
            fields = [value if isinstance(value, list) else [value] for value in row.values()]
            lines.append(" ".join(str(x) for values in fields for x in [len(values), *values]))
        (folder / f"part-{part}").write_text("".join(f"{line}\n" for line in lines))
    return str(folder)


def log_dataset(folder, fleet=None, kind=ff.InMemoryDataset, **settings):
    dataset = kind()
    dataset.init(**{"batch_size": 64, "use_var": SLOTS, **settings})
    dataset.set_filelist(folder, share_among=fleet)
    if kind is ff.InMemoryDataset:
        dataset.load_into_memory()
    return dataset


def run_in(cluster, setup, function, folder, **arguments):
    """Each rank's result of `function(folder, options, ...)`."""
    world_size, transport, spills = setup
    settings = {"transport": transport}
    if spills:
        settings |= {"spill_dir": f"{folder}-spill", "memory_limit": 24_000}
    call = inspect.getfile(function), function.__name__
    arguments |= {"folder": folder, "options": settings}
    return cluster.run(_call_in_few_rounds, world_size, call=call, **arguments)


def use_large_slices():
    """For the rest of a trainer's life. A limit that spills so few rows would move 25 a round.

    The same rows spill as before, and a shuffle of them still takes several rounds.
    """
    pytest.MonkeyPatch().setattr("fleetfeed.dataset.shuffle.rounds._SLICES_HELD", 1)


def _call_in_few_rounds(call, **arguments):
    use_large_slices()
    return function_in(*call)(**arguments)


def rows_in(batches):
    """Without padding."""
    rows = []
    for batch in batches:
        columns = {name: batch[name].tolist() for name in batch}
        real = range(int(batch.mask.sum()))
        rows += [{name: values[row] for name, values in columns.items()} for row in real]
    return rows
