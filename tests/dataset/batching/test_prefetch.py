import os
import random
from itertools import islice

import pytest
from cluster import wait_until
from samples import NO_TEXT, loaded, rows_of, write_parts

import fleetfeed as ff
from fleetfeed import _native
from fleetfeed.dataset.batching.passes import Pass, Step
from fleetfeed.dataset.settings import Settings


def threads():
    return set(os.listdir("/proc/self/task"))


@pytest.mark.parametrize("last_batch", ["keep", "drop", "pad"])
@pytest.mark.parametrize(("depth", "count"), [(1, 1), (2, 1), (1000, 1), (2, 8), (1000, 3)])
def test_batches_are_the_same_however_far_ahead_they_are_made(tmp_path, last_batch, depth, count):
    paths, _ = write_parts(tmp_path, [203])
    dataset = loaded(paths, last_batch=last_batch, prefetch_batches=0)
    dataset.local_shuffle()
    expected = [(rows_of([batch]), batch.mask.tolist()) for batch in dataset]
    dataset.update_settings(prefetch_batches=depth, thread_num=count)
    assert [(rows_of([batch]), batch.mask.tolist()) for batch in dataset] == expected


@pytest.mark.parametrize(("thread_num", "expected"), [(1, 1), (8, 2)])
def test_a_pass_that_is_let_go_ends_its_threads(tmp_path, thread_num, expected):
    paths, _ = write_parts(tmp_path, [200])
    dataset = loaded(paths, thread_num=thread_num, prefetch_batches=2)
    before, batches = threads(), iter(dataset)
    next(batches)
    workers = threads() - before
    assert len(workers) == expected
    del batches
    wait_until(lambda: not workers & threads(), "the threads' end")


@pytest.mark.parametrize("batch_size", [1, 33, 100, 500])
def test_slots_of_one_id_or_none_come_out_whole_beside_a_rare_list(tmp_path, batch_size):
    draw = random.Random(0)
    rows = [
        [
            [draw.getrandbits(draw.choice([7, 63]))] * (draw.random() < share)
            for share in (0.5, 0.9, 0)
        ]
        for _ in range(500)
    ]
    rows[250][1] = [1, 2]
    lines = (" ".join(str(n) for ids in row for n in (len(ids), *ids)) for row in rows)
    (path := tmp_path / "rows").write_text("\n".join(lines))
    slots = [ff.Slot(name, "int64") for name in "abc"]
    assert rows_of(loaded([path], use_var=slots, batch_size=batch_size, **NO_TEXT)) == rows


class ListedPass(Pass):
    left_out = 0

    def __init__(self, shard, spans, depth, is_ready=True):
        super().__init__(shard.schema, Settings(prefetch_batches=depth), draws=None)
        self.store, self.spans, self.is_ready = shard.rows.store, iter(spans), is_ready

    def _steps(self):
        return (Step([(self.store, *span)]) for span in self.spans)

    def _next_step_is_ready(self):
        return self.is_ready


def test_no_more_is_ordered_than_the_depth_and_an_error_comes_in_its_turn(tmp_path):
    paths, rows = write_parts(tmp_path, [10])
    shard = loaded(paths)._state.now.shard
    one_pass = ListedPass(shard, [(0, 1), (1, 3), (3, 11), (3, 7), (7, 10)], depth=2)
    batches = one_pass.batches()
    assert rows_of(islice(batches, 2)) == rows[:3]
    assert list(one_pass.spans) == [(7, 10)]
    with pytest.raises(IndexError, match="no such rows"):
        next(batches)
    with pytest.raises(IndexError):
        _native.Lookahead(_native.BatchMaker(shard.schema.native, 0, None), 1).take()


def test_a_batch_never_waits_for_the_rows_of_later_ones(tmp_path):
    paths, rows = write_parts(tmp_path, [10])
    one_pass = ListedPass(loaded(paths)._state.now.shard, [(0, 4), (4, 10)], 5, is_ready=False)
    assert rows_of([next(one_pass.batches())]) == rows[:4]
    assert list(one_pass.spans) == [(4, 10)]
