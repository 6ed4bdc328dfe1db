import pytest
from cluster import outcome_of, own_rank
from samples import dataset_of, load_text, loaded, rows_of, shards, write_parts

import fleetfeed as ff

BLANK = ["", "", [0], [], [0, 0], []]
MODES = ["keep", "drop", "pad"]
BY_UID = {"uid_slot": "id", "shuffle_by_uid": True}


def described(batches):
    return [[rows_of([batch]), batch.mask.tolist()] for batch in batches]


def real_rows(batches, batch_size, mode):
    """Checks the form of each batch on the way."""
    real = []
    for rows, mask in batches:
        count = sum(mask)
        assert mask == [True] * count + [False] * (len(rows) - count)
        assert rows[count:] == [BLANK] * (len(rows) - count)
        assert len(rows) <= batch_size if mode == "keep" else len(rows) == batch_size
        assert mode == "pad" or all(mask)
        real += rows[:count]
    return real


def read_each_way(cases):
    fleet, results = ff.init(), []
    for paths, options in cases:
        dataset = loaded(fleet.util.get_file_shard(paths), **options)
        dataset.global_shuffle(fleet, seed=7)
        results.append({})
        for mode in MODES:
            dataset.update_settings(last_batch=mode)
            left_out = [dataset.get_left_out_size(), dataset.get_left_out_size(fleet)]
            results[-1][mode] = len(dataset), described(dataset), left_out
    return results


@pytest.mark.parametrize("ranks", [2, 4])
def test_every_rank_takes_the_same_steps(cluster, tmp_path, ranks):
    grid = [([count], size) for count in (0, 1, ranks - 1, ranks + 1, 5) for size in (1, 2)]
    grid += [([900, 1200, 1000, 1101], 50), ([8 * ranks + 1], 4)]
    cases, contents = [], []
    for number, (counts, size) in enumerate(grid):
        (tmp_path / str(number)).mkdir()
        paths, rows = write_parts(tmp_path / str(number), counts)
        cases += [(paths, {"batch_size": size}), (paths, {"batch_size": size, **BY_UID})]
        contents += [rows, rows]
    results = zip(*cluster.run(read_each_way, ranks, cases=cases), strict=True)
    for (_, options), rows, by_rank in zip(cases, contents, results, strict=True):
        size = options["batch_size"]
        held = [real_rows(own["keep"][1], size, "keep") for own in by_rank]
        assert sorted(row for own in held for row in own) == sorted(rows)
        assert "uid_slot" in options or held == shards(rows, 7, 0, ranks)
        full, most = min(map(len, held)) // size, -(-max(map(len, held)) // size)
        for own, result in zip(held, by_rank, strict=True):
            for mode, (length, batches, left_out) in result.items():
                assert length == len(batches) == (full if mode == "drop" else most)
                kept = full * size if mode == "drop" else len(own)
                assert real_rows(batches, size, mode) == own[:kept]
                assert left_out == [len(own) - kept, (len(rows) - kept * ranks) * (mode == "drop")]
            assert sum(not rows for rows, _ in result["keep"][1]) == max(0, most - len(own))


def stream_each_way(paths, bad):
    fleet, results = ff.init(), {}
    for mode in MODES:
        queue = dataset_of([paths[own_rank()]], ff.QueueDataset, batch_size=4, last_batch=mode)
        batches = []
        for batch in queue.equal_steps(fleet):
            fleet.barrier_worker()
            batches += described([batch])
        results[mode] = batches, queue.get_left_out_size(), queue.get_left_out_size(fleet)
    queue.set_filelist([paths[own_rank()], bad if own_rank() == 1 else paths[own_rank()]])
    return results, outcome_of(lambda: len(list(queue.equal_steps(fleet))))


@pytest.mark.parametrize("counts", [[70, 33, 101], [64, 0, 3]])
def test_streams_end_together(cluster, tmp_path, counts):
    paths, _ = write_parts(tmp_path, counts)
    (tmp_path / "bad").write_text("oops")
    results = cluster.run(stream_each_way, 3, paths=paths, bad=str(tmp_path / "bad"))
    for path, (by_mode, failure) in zip(paths, results, strict=True):
        own = rows_of(loaded([path]))
        for mode, (batches, left_out, all_left_out) in by_mode.items():
            assert len(batches) == (min(counts) // 4 if mode == "drop" else -(-max(counts) // 4))
            kept = 4 * len(batches) if mode == "drop" else len(own)
            assert (real_rows(batches, 4, mode), left_out) == (own[:kept], len(own) - kept)
            assert all_left_out == (sum(counts) - 3 * kept) * (mode == "drop")
        assert "bad, line 1" in failure["message"]


def test_a_stream_alone_drops_or_pads_its_last_batch(tmp_path):
    paths, rows = write_parts(tmp_path, [20, 17])
    dropping, padding = (dataset_of(paths, ff.QueueDataset, last_batch=mode) for mode in MODES[1:])
    assert (rows_of(dropping.equal_steps(None)), dropping.get_left_out_size()) == (rows[:32], 5)
    assert rows_of(padding) == rows + [BLANK] * 11


def test_a_seed_and_an_epoch_fix_the_order_of_a_streams_files(tmp_path):
    paths, rows = write_parts(tmp_path, [2] * 12)
    queue, orders = dataset_of(paths, ff.QueueDataset), []
    for seed, epoch in (1, 0), (1, 1), (0, 1), (1, 0):
        queue.shuffle_files(seed, epoch)
        orders.append(rows_of(queue))
        assert sorted(orders[-1]) == sorted(rows)
    assert orders[0] == orders[3]
    assert len({repr(order) for order in [rows, *orders]}) == 4


def test_lines_that_are_batches_cannot_be_padded(tmp_path):
    dataset = load_text(tmp_path, "1 1", [ff.Slot("a", "int64")], input_type=1, batch_size=1)
    dataset.update_settings(last_batch="pad")
    with pytest.raises(ff.ConfigError, match="needs input_type=0"):
        iter(dataset)
