"""Steps that load, shuffle, group, read and resume one dataset."""

from model.rows import table_of

from walk.sides import FILES, SIZES

SETTINGS = {
    "batch_size": [0, 1, 2, 3, 5],
    "last_batch": ["keep", "drop", "pad"],
    "prefetch_batches": [0, 1, 3],
}
GROUPINGS = [("user", None), ("user", "time"), ("user", "time"), ("user", "id"), ("id", None)]


def choose_data(walk, draw):
    paths = draw.sample(list(FILES), draw.choice([0, 1, 3, 4, 5, 5]))
    own = paths[walk.rank :: walk.ranks]
    kind = draw.choice(["table", "shared", "own", "own", "broken"])
    victim, broken = draw.randrange(walk.ranks), draw.choice(["damaged", "missing"])
    if kind == "table":
        walk.call("set_data", table_of(range(9 * walk.rank, 10 * walk.rank + 4)))
    elif kind == "shared":
        walk.call("set_filelist", paths, share_among=walk.fleet)
    else:
        if walk.dataset.model.is_selection:
            walk.call("release_memory")  # Or a rank without files would keep its rows.
        walk.call("set_filelist", own + [broken] * (kind == "broken" and walk.rank == victim))
    if draw.random() < 0.8:
        load(walk, draw)


def from_table(walk, first, sizes):
    """A new dataset, of which each rank holds so many rows."""
    dataset, first = walk.new_dataset(), first + sum(sizes[: walk.rank])
    walk.call("set_data", table_of(range(first, first + sizes[walk.rank])), on=dataset)
    walk.call("load_into_memory", on=dataset)
    return dataset


def restock(walk, draw):
    """Most of the time, since little can go wrong in selecting or grouping next to nothing."""
    if draw.random() < 0.9 and walk.rows_in([walk.dataset]) < 3:
        walk.call("release_memory")
        walk.call("set_filelist", list(FILES), share_among=walk.fleet)
        load(walk, draw)


def load(walk, draw):
    walk.call("load_into_memory")


def preload(walk, draw):
    walk.call("preload_into_memory")


def wait(walk, draw):
    walk.call("wait_preload_done")


def release(walk, draw):
    walk.call("release_memory")
    if draw.random() < 0.7:
        (load if walk.everywhere(not walk.dataset.model.is_selection) else choose_data)(walk, draw)


def change_settings(walk, draw):
    names = draw.sample(list(SETTINGS), 2)
    walk.call("update_settings", **{name: draw.choice(SETTINGS[name]) for name in names})


def change_routing(walk, draw):
    """Groups do not go with a key."""
    keyed = not walk.dataset.model.settings["shuffle_by_uid"]
    walk.call("update_settings", shuffle_by_uid=keyed, group_by=None, order_by=None)


def form_groups(walk, draw):
    group_by, order_by = draw.choice(GROUPINGS)
    walk.call("update_settings", group_by=group_by, order_by=order_by, shuffle_by_uid=False)
    _regroup(walk, draw)


def leave_groups(walk, draw):
    walk.call("update_settings", group_by=None, order_by=None)
    _regroup(walk, draw)


def _regroup(walk, draw):
    """The settings take effect only in a shuffle. A global one makes local groups whole."""
    for step in draw.choice([[shuffle], [shuffle_locally], [shuffle_locally, shuffle], []]):
        step(walk, draw)
    read_all(walk, draw)


def shuffle(walk, draw):
    walk.call("global_shuffle", walk.some_fleet(draw), **_seed_and_epoch(draw))


def prepare(walk, draw):
    """Only a shuffle with no seed or epoch shows whether a preparation has survived."""
    fleet = walk.some_fleet(draw)
    walk.call("prepare_shuffle", fleet, **_seed_and_epoch(draw))
    if draw.random() < 0.8:
        steps = change_routing, choose_data, release, read_some, shuffle_locally, resume
        draw.choice(steps)(walk, draw)
        walk.call("global_shuffle", fleet)


def shuffle_locally(walk, draw):
    walk.call("local_shuffle", draw.randrange(3))


def read_all(walk, draw):
    if passes := walk.call("__iter__"):
        while batch := walk.take(passes):
            walk.last_batch = batch


def read_some(walk, draw):
    if draw.random() < 0.4 or not walk.open_pass:
        passes, walk.open_pass = walk.open_pass, walk.call("__iter__")
        if passes:
            walk.call("close", on=passes)
    for _ in range(draw.randrange(4)):
        if walk.open_pass and (batch := walk.take(walk.open_pass)):
            walk.last_batch = batch
        else:
            walk.open_pass = None


def count(walk, draw):
    walk.call(draw.choice(SIZES), walk.fleet)


def save(walk, draw):
    keep(walk, walk.call("state_dict", draw.choice([walk.last_batch, None])))


def keep(walk, states):
    """Rank 0 saves for all, as in a training script."""
    walk.saved = walk.fleet.util.all_gather(states and states.real)[0] or walk.saved


def resume(walk, draw):
    """Most states are fresh and are taken up at once, or few would ever fit."""
    if draw.random() < 0.8:
        walk.saved = None
        read_some(walk, draw)
        save(walk, draw)
    if walk.saved:
        walk.call("load_state_dict", walk.saved)
        if draw.random() < 0.8:
            walk.call("global_shuffle", walk.some_fleet(draw))
            read_some(walk, draw)


def _seed_and_epoch(draw):
    return {"seed": draw.choice([None, None, 0, 2**64 - 1]), "epoch": draw.choice([None, 0, 5])}


STEPS = {
    choose_data: 2,
    load: 1,
    preload: 1,
    wait: 4,
    release: 1,
    change_settings: 4,
    change_routing: 1,
    shuffle: 5,
    prepare: 5,
    shuffle_locally: 2,
    read_all: 3,
    read_some: 6,
    count: 1,
    save: 2,
    resume: 5,
}
GROUP_STEPS = {form_groups: 10, leave_groups: 2}
