"""Steps that make selections, and go on with one of them."""

from model import selections
from model.rows import SLOTS

import fleetfeed as ff
from walk import datasets
from walk.sides import Both

SHARES = [[0.5, 0.5], [0.9, 0.1], [0.25, 0.0, 0.75], [0.3, 0.3, 0.4], [1.0]]
CONDITIONS = [
    Both(ff.col("id") >= 5, lambda row: row.id >= 5),
    Both(ff.col("user") != 7, lambda row: row.user != 7),
    Both(ff.col("time") >= 0, lambda row: row.time >= 0),
    Both(ff.col("tags").length() > 0, lambda row: len(row.tags) > 0),
    Both(lambda batch: batch["id"] % 3 != 0, lambda row: row.id % 3 != 0),
    Both(lambda batch: batch["weights"].lengths < 2, lambda row: len(row.weights) < 2),
]
SEEDS = [None, 2**64 - 1]
MOST_ROWS = 80


def split(walk, draw):
    _split(walk, draw, draw.choice(SEEDS), draw.choice([None, None, "user"]))


def split_again(walk, draw):
    """A part remembers its hashes, also through other selections."""
    seed, by = draw.choice(SEEDS), draw.choice(["user", "id"])
    _split(walk, draw, seed, by)
    draw.choice([filter, concat, datasets.shuffle])(walk, draw)
    _split(walk, draw, seed, by)


def _split(walk, draw, seed, by):
    """Now and then the parts are put together again, in another order or with repeats."""
    shares = draw.choice(SHARES)
    if parts := _select(walk, draw, "split", shares, seed=seed, by=by):
        parts = [Both(*each) for each in zip(*parts, strict=True)]
        for part in draw.sample(parts, len(parts)):
            _look_at(walk, draw, part)
        if draw.random() < 0.5:
            _concat(walk, draw, draw.choices(parts, k=2) + parts[1:])
        else:
            walk.turn_to(parts[shares.index(max(shares))])


def filter(walk, draw):
    _look_at(walk, draw, _select(walk, draw, "filter", draw.choice(CONDITIONS)))


def downsample(walk, draw):
    rate, where = draw.choice([0.3, 0.5, 0.75, 1]), draw.choice([None, *CONDITIONS])
    options = {"seed": draw.choice(SEEDS), "weight": draw.choice([None, "weight"])}
    _look_at(walk, draw, _select(walk, draw, "downsample", rate, where, **options))


def join(walk, draw):
    """The other side is a sample of ids, whose weight is the one slot that the model can add."""
    ids = range(walk.rank, 200, walk.ranks) if draw.random() < 0.7 else range(30)
    table = ff.InMemoryDataset()
    table.init(use_var=SLOTS[:1], batch_size=len(ids))
    table.set_data({"id": list(ids)})
    table.load_into_memory()
    (batch,) = other = table.downsample(0.5, None, ff.ALONE, weight="weight")
    functions = Both(
        lambda left, fleet: left.join(other, "id", fleet),
        lambda left, fleet: selections.join(left, batch["id"].ravel().tolist(), fleet),
    )
    fleet = _fleet_for(walk, draw, [walk.dataset])
    _look_at(walk, draw, walk.apply("join", functions, walk.dataset, fleet))


def concat(walk, draw):
    """The datasets at hand mostly come from one another, so their rows overlap."""
    _concat(walk, draw, draw.choices(walk.datasets, k=draw.randrange(1, 4)))


def roll(walk, draw):
    """Days of a job that keeps some of its rows and adds new ones, so its selections go deep."""
    for _ in range(draw.choice([1, 3, 8])):
        draw.choice([split, filter, downsample, datasets.shuffle])(walk, draw)
        kept, first = walk.dataset, 100 + 10 * draw.randrange(9)
        today = datasets.from_table(walk, first, draw.choices(range(4), k=walk.ranks))
        _concat(walk, draw, draw.choice([[kept, today], [kept, today], [today, kept]]))


def go_back(walk, draw):
    """Nothing that was done to a dataset's source, or to its selections, may have changed it."""
    walk.turn_to(draw.choice(walk.datasets))
    datasets.read_all(walk, draw)


def _concat(walk, draw, sources):
    if walk.rows_in(sources) <= MOST_ROWS:
        fleet = _fleet_for(walk, draw, sources)
        whole = walk.apply("concat", Both(ff.concat, selections.concat), sources, fleet)
        _look_at(walk, draw, whole, sources)


def _select(walk, draw, name, *args, **kwargs):
    functions = Both(getattr(ff.InMemoryDataset, name), getattr(selections, name))
    fleet = _fleet_for(walk, draw, [walk.dataset])
    return walk.apply(name, functions, walk.dataset, *args, fleet, **kwargs)


def _fleet_for(walk, draw, sources):
    """All ranks must go on with the same datasets, so none may be refused alone."""
    fleet, models = walk.some_fleet(draw), [each.model for each in sources]
    if fleet is ff.ALONE and not walk.everywhere(all(m.shard or not m.source for m in models)):
        return walk.fleet
    return fleet


def _look_at(walk, draw, selection, sources=()):
    """It must outlive its sources. Some are left unread, since a pass might mend a fault."""
    if selection:
        source = draw.choice(sources or [walk.dataset])
        walk.turn_to(selection)
        if draw.random() < 0.1:
            walk.call("release_memory", on=source)
        if draw.random() < 0.5:
            datasets.read_all(walk, draw)


STEPS = {
    split: 8,
    split_again: 3,
    filter: 4,
    downsample: 8,
    concat: 7,
    join: 5,
    roll: 2,
    go_back: 3,
}
