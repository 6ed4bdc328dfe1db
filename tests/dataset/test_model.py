"""Random sequences of public calls do what a plain model of the docs does.

To search further, give a range of seeds, as in WALK_SEEDS=100-400.
"""

import os
import random
import warnings

import pytest
from model.rows import lines_of
from walk import datasets, loaders, selections
from walk.sides import FILES, Walk

import fleetfeed as ff

STEPS = 32
# Most walks leave some kinds of step out, and so go deeper into the others.
THEMES = [
    selections.STEPS | datasets.GROUP_STEPS | loaders.STEPS,
    {},
    selections.STEPS,
    {},
    datasets.GROUP_STEPS | loaders.STEPS,
    selections.STEPS | loaders.STEPS,
    {},
]
SECONDS_PER_WALK = 10  # A deadline, and far more than one takes.
SEEDS = os.environ.get("WALK_SEEDS")


def take_walk(walk, seed):
    draw, weights = random.Random(seed), datasets.STEPS | THEMES[seed % len(THEMES)]
    for step in datasets.choose_data, *draw.choices(list(weights), weights.values(), k=STEPS):
        if step not in datasets.STEPS:
            datasets.restock(walk, draw)
        step(walk, draw)
    loaders.leave(walk, draw)
    for dataset in walk.datasets:
        walk.turn_to(dataset)
        datasets.read_all(walk, draw)


def take_walks(folder, seeds):
    os.chdir(folder)
    warnings.filterwarnings("ignore", "a part of the split by .* is empty")
    with ff.init() as fleet:
        for seed in seeds:
            walk = Walk(fleet, spills=seed % 3 == 2)
            try:
                take_walk(walk, seed)
            except Exception:
                print(f"The walk with seed {seed}:", *walk.calls, sep="\n")
                raise


@pytest.mark.timeout(0)  # The trainers have deadlines, which grow with the seeds.
@pytest.mark.parametrize(
    ("ranks", "seeds", "transport"),
    [
        (1, "0-28", "auto"),
        (3, "0-10", "grpc"),
        pytest.param(3, "0-14", "auto", marks=pytest.mark.slow),
    ],
    indirect=["transport"],
)
def test_random_calls_do_what_the_docs_say(cluster, tmp_path, transport, ranks, seeds):
    for name, ids in {**FILES, "damaged": range(3)}.items():
        (tmp_path / name).write_text(lines_of(ids) + "oops" * (name == "damaged"))
    seeds = list(range(*map(int, (SEEDS or seeds).split("-"))))
    trainers = cluster.start_all(take_walks, ranks, folder=str(tmp_path), seeds=seeds)
    for trainer in trainers:
        trainer.result(deadline=60 + SECONDS_PER_WALK * len(seeds))
    assert [trainer.output for trainer in trainers] == [""] * ranks
