"""Steps that make a loader, read it, and move its position."""

import copy
from functools import partial

from model import loader
from model.passes import State

import fleetfeed as ff
from walk import datasets
from walk.sides import Both, attempt


def make(walk, draw):
    seed, shuffle = draw.choice([None, 0, 7]), draw.random() < 0.65
    _make(walk, draw.choices([walk.fleet, None], [5, 1])[0], walk.dataset, seed, shuffle)


def read_all(walk, draw):
    leave(walk, draw)
    _begin(walk, draw)
    while _take(walk):
        pass


def read_some(walk, draw):
    """The pass stays open, whatever later steps do to the dataset."""
    if not walk.loaders_pass:
        _begin(walk, draw)
    for _ in range(draw.randrange(3)):
        _take(walk)


def leave(walk, draw):
    if passes := walk.loaders_pass:
        walk.loaders_pass = None
        walk.call("close", on=passes)


def go_on(walk, draw):
    """After a pass that was left early, and perhaps a change of the dataset's order or settings."""
    read_some(walk, draw)
    leave(walk, draw)
    if draw.random() < 0.5:
        steps = datasets.shuffle_locally, datasets.shuffle, datasets.change_settings
        draw.choices(steps, [2, 1, 1])[0](walk, draw)
    draw.choice([read_some, read_all])(walk, draw)


def evaluate(walk, draw):
    """Rows that lie unevenly, so that the loader must spread them to avoid empty batches."""
    walk.turn_to(
        datasets.from_table(walk, 0, draw.choices([0, 1, 3, 8], [1, 2, 4, 1], k=walk.ranks))
    )
    walk.call("update_settings", batch_size=draw.choice([1, 2]))
    _make(walk, walk.fleet, walk.dataset, None, False)
    go_on(walk, draw)


def peek(walk, draw):
    """Also while a pass is open. A peek that finds no batch ends that one."""
    if draw.random() < 0.5:
        read_some(walk, draw)
    earlier = walk.loaders_pass
    _begin(walk, draw)
    is_peek = bool(walk.loaders_pass)
    leave(walk, draw)
    walk.loaders_pass = earlier
    if not is_peek:
        leave(walk, draw)


def set_epoch(walk, draw):
    leave(walk, draw)
    if walk.loader:
        walk.call("set_epoch", draw.choice([0, 1, 5]), on=walk.loader)


def save(walk, draw):
    place = draw.choice([{}, {}, {"batch": walk.loaders_batch}, {"steps": draw.randrange(3)}])
    if walk.loader:
        datasets.keep(walk, walk.call("state_dict", on=walk.loader, **place))


def resume(walk, draw):
    """Mostly as a restarted job does, with a fresh state and a new loader."""
    if draw.random() < 0.8:
        read_some(walk, draw)
        save(walk, draw)
    leave(walk, draw)
    if not (walk.loader and walk.saved):
        return
    seed, epoch, shuffle = (walk.saved[name] for name in ("seed", "epoch", "shuffle"))
    if draw.random() < 0.3:
        datasets.change_settings(walk, draw)
    if draw.random() < 0.6:
        _make(walk, walk.fleet, walk.loaders_dataset, draw.choice([None, seed]), shuffle)
    walk.call("load_state_dict", walk.saved, on=walk.loader)
    if draw.random() < 0.3:
        walk.call("set_epoch", epoch + draw.choice([0, 0, 1]), on=walk.loader)
    draw.choice([read_some, read_all])(walk, draw)


def _make(walk, fleet, dataset, seed, shuffle):
    leave(walk, None)
    functions = Both(ff.Loader, partial(loader.Loader, has_moved=partial(_lies_in, dataset.real)))
    if made := walk.apply("Loader", functions, dataset, fleet, seed=seed, shuffle=shuffle):
        walk.loader, walk.loaders_dataset, walk.loaders_batch = made, dataset, None
        walk.call("__len__", on=made)


def _begin(walk, draw):
    """Takes the first batch. The docs do not say whether that works during a preload."""
    if not walk.loader or (draw.random() < 0.5 and not walk.loaders_pass and _is_stale(walk)):
        make(walk, draw)
    if walk.loader:
        walk.turn_to(walk.loaders_dataset)
        walk.call("wait_preload_done")
        walk.loaders_pass = walk.call("__iter__", on=walk.loader)
        if _take(walk):
            walk.call("__len__", on=walk.loader)


def _is_stale(walk):
    return walk.loaders_dataset.real is not walk.dataset.real


def _take(walk):
    if walk.loaders_pass and (batch := walk.take(walk.loaders_pass)):
        walk.loaders_batch = batch
        return True
    walk.loaders_pass = None
    return False


def _lies_in(dataset, layout):
    """A dataset that a loader reads gives no state, but its copy does."""
    state = attempt(copy.copy(dataset).state_dict)
    if isinstance(state, Exception):
        return False
    seed, epoch, *_, basis = State.parse(state)
    return (seed, epoch, basis["instances"]) == (layout.seed, layout.epoch, sum(layout.sizes))


STEPS = {
    make: 3,
    read_all: 3,
    read_some: 4,
    go_on: 6,
    evaluate: 3,
    peek: 4,
    set_epoch: 2,
    save: 1,
    resume: 5,
}
