"""Spilled groups of very different sizes, with less room for a pile than there really is."""

import re

import numpy as np
import pytest

import fleetfeed as ff
from fleetfeed.dataset.store import spill_space

LIMIT = 400_000
GIANT = 3000  # Rows of about 45 bytes, so that one such group fits and two together do not.


@pytest.fixture(autouse=True)
def _no_room_on_top(monkeypatch):
    monkeypatch.setattr(spill_space.SpillSpace, "room_to_gather", LIMIT)
    monkeypatch.setattr(spill_space.SpillSpace, "room_to_read", LIMIT // 4)


def log_of(users, kind="int64", **settings):
    slots = [ff.Slot("user", kind, []), ff.Slot("n", "int64", []), ff.Slot("x", "float32", [8])]
    order = np.random.default_rng(0).permutation(len(users))
    users = np.asarray(users)[order].tolist()
    dataset = ff.InMemoryDataset()
    dataset.init(batch_size=500, use_var=slots, group_by="user", order_by="n", **settings)
    dataset.set_data({"user": users, "n": order // 2, "x": np.repeat(order[:, None], 8, 1) + 0.5})
    dataset.load_into_memory()
    return dataset


def test_large_groups_that_fall_into_one_pile_are_parted(tmp_path):
    users = np.append(np.arange(20 * GIANT) // GIANT, 100 + np.arange(30_000) // 3)
    spilled, whole = log_of(users, spill_dir=tmp_path, memory_limit=LIMIT), log_of(users)
    for epoch in range(2):
        for dataset in spilled, whole:
            dataset.global_shuffle(seed=3, epoch=epoch)
        assert spilled.to_arrow() == whole.to_arrow()
        piles = spilled._state.now.shard.rows.piles()
        assert all(len(pile) == 1 or pile.bytes < LIMIT // 4 for pile in piles)


@pytest.mark.parametrize(("kind", "key"), [("int64", -7), ("string", "anonymous")])
def test_the_group_that_does_not_fit_is_named_with_its_size(tmp_path, kind, key):
    others = [type(key)(number // 3) for number in range(9000)]
    users = [key] * 2 * GIANT + others
    dataset = log_of(users, kind, spill_dir=tmp_path, memory_limit=LIMIT)
    with pytest.raises(ff.DataError, match=f"the {2 * GIANT} rows with the key {key!r}") as caught:
        dataset.global_shuffle()
    group = log_of(users, kind).filter(lambda batch: np.array(batch["user"].tolist()) == key)
    size = group._state.now.shard.rows.bytes + 8 * 2 * GIANT
    assert re.search(r"take (\d+) bytes", str(caught.value))[1] == str(size)
    assert caught.value.slot == "user"
    assert dataset.get_memory_data_size() == len(users)


@pytest.mark.parametrize("shuffle", ["global_shuffle", "local_shuffle"])
def test_rows_in_memory_make_way_for_a_large_group(tmp_path, monkeypatch, shuffle):
    monkeypatch.setattr(spill_space.SpillSpace, "room_to_gather", spill_space.SpillSpace.room)
    users = np.append(np.zeros(GIANT, int), np.arange(1, GIANT))
    tight, whole = log_of(users, spill_dir=tmp_path, memory_limit=LIMIT + 50_000), log_of(users)
    assert tight._state.now.shard.rows.store is not None
    for dataset in tight, whole:
        getattr(dataset, shuffle)(seed=3)
    assert tight.to_arrow() == whole.to_arrow()
