import os
from itertools import islice

import pytest
from cluster import wait_until
from samples import loaded, rows_of, write_parts

from fleetfeed import _native
from fleetfeed.dataset.batching.prefetch import columns_ahead


def threads():
    return set(os.listdir("/proc/self/task"))


@pytest.mark.parametrize("last_batch", ["keep", "drop", "pad"])
@pytest.mark.parametrize("depth", [1, 2, 1000])
def test_batches_are_the_same_however_far_ahead_they_are_made(tmp_path, last_batch, depth):
    paths, _ = write_parts(tmp_path, [203])
    dataset = loaded(paths, last_batch=last_batch, prefetch_batches=0)
    dataset.local_shuffle()
    expected = [(rows_of([batch]), batch.mask.tolist()) for batch in dataset]
    dataset.update_settings(prefetch_batches=depth)
    assert [(rows_of([batch]), batch.mask.tolist()) for batch in dataset] == expected


def test_a_pass_that_is_let_go_ends_its_thread(tmp_path):
    paths, _ = write_parts(tmp_path, [200])
    dataset = loaded(paths)
    before, batches = threads(), iter(dataset)
    next(batches)
    (worker,) = threads() - before
    del batches
    wait_until(lambda: worker not in threads(), "the thread's end")


def test_no_more_is_ordered_than_the_depth_and_an_error_comes_in_its_turn(tmp_path):
    paths, _ = write_parts(tmp_path, [10])
    share = loaded(paths)._holding.share
    spans = iter([(0, 1), (1, 3), (3, 11), (3, 7), (7, 10)])
    columns = columns_ahead(share.schema, share.store, spans, 0, depth=2)
    assert [each.size for each in islice(columns, 2)] == [1, 2]
    assert list(spans) == [(7, 10)]
    with pytest.raises(IndexError, match="no such rows"):
        next(columns)
    with pytest.raises(IndexError):
        _native.Lookahead(share.schema.native, 0).take()
