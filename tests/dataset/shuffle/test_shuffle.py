import hashlib
import json
import re
from dataclasses import asdict

import pytest
from checkout import FIXTURES
from cluster import own_rank
from samples import dataset_of, loaded, rows_of, shards, write_parts

import fleetfeed as ff


def shuffle_epochs(paths, epochs, settings_of_dataset, streams=12, seed=7):
    fleet = ff.init()
    # Reversed, since the order must follow the paths and not the list.
    dataset = loaded(fleet.util.get_file_shard(paths[::-1]), **settings_of_dataset)
    before = rows_of(dataset)
    sizes = [dataset.get_memory_data_size(fleet), dataset.get_shuffle_data_size(fleet)]
    after = []
    for _ in range(epochs):
        dataset.local_shuffle()
        report = dataset.global_shuffle(fleet, streams, seed=seed)
        batches = [batch.size for batch in dataset]
        assert len(batches) == len(dataset)
        after.append({"rows": rows_of(dataset), "batches": batches, **asdict(report)})
    sizes += [dataset.get_memory_data_size(fleet), dataset.get_shuffle_data_size(fleet)]
    return {"before": before, "after": after, "sizes": sizes}


@pytest.mark.parametrize("world_size", [1, 2, 3, 5])
@pytest.mark.parametrize(("threads", "message_rows"), [(1, "auto"), (3, 1), (12, 17), (2, None)])
def test_one_order_whatever_the_cluster(cluster, tmp_path, world_size, threads, message_rows):
    paths, rows = write_parts(tmp_path, [700, 3, 0, 250, 48, 200])
    messages = {"transport": "grpc", "fleet_send_batch_size": message_rows} if message_rows else {}
    results = cluster.run(
        shuffle_epochs,
        world_size,
        paths=paths,
        epochs=3,
        streams=threads,
        settings_of_dataset={"thread_num": threads, **messages},
    )
    assert sorted(row for result in results for row in result["before"]) == sorted(rows)
    assert all(result["sizes"] == [1201, 0, 1201, 1201] for result in results)
    for epoch in range(3):
        after = [result["after"][epoch] for result in results]
        assert [each["rows"] for each in after] == shards(rows, 7, epoch, world_size)
        assert len({len(each["batches"]) for each in after}) == 1

    order = [results[i % world_size]["after"][0]["rows"][i // world_size][0] for i in range(1201)]
    golden = json.loads((FIXTURES / "order-v1.json").read_text())["fleet"]
    assert order[:8] == golden["first"]
    assert hashlib.sha256(" ".join(order).encode()).hexdigest() == golden["sha256"]


@pytest.mark.parametrize(
    ("counts", "batch_size", "batches"),
    [
        ([], 2, [[], [], []]),
        ([0, 0, 0], 2, [[], [], []]),
        ([2], 2, [[1], [1], [0]]),
        ([0, 13], 4, [[4, 1], [3, 1], [3, 1]]),
        ([4], 1, [[1, 1], [1, 0], [1, 0]]),
    ],
)
def test_row_19_few_rows_and_empty_ranks(cluster, tmp_path, transport, counts, batch_size, batches):
    paths, rows = write_parts(tmp_path, counts)
    settings = {"batch_size": batch_size}
    results = cluster.run(shuffle_epochs, 3, paths=paths, epochs=2, settings_of_dataset=settings)
    for epoch in range(2):
        assert [result["after"][epoch]["rows"] for result in results] == shards(rows, 7, epoch, 3)
        assert [result["after"][epoch]["batches"] for result in results] == batches
    assert all(result["sizes"] == [len(rows), 0, len(rows), len(rows)] for result in results)


def test_the_report_and_a_seed_drawn_by_rank_0(cluster, tmp_path):
    paths, rows = write_parts(tmp_path, [90])
    settings = {"transport": "grpc", "fleet_send_batch_size": 7, "fleet_send_sleep_seconds": 0.02}
    results = cluster.run(
        shuffle_epochs, 3, paths=paths, epochs=2, seed=None, settings_of_dataset=settings
    )
    (seed,) = {report["seed"] for result in results for report in result["after"]}
    assert [result["after"][1]["rows"] for result in results] == shards(rows, seed, 1, 3)
    reports = [result["after"][0] for result in results]
    fields = "epoch", "instances", "instances_sent", "instances_received", "messages_sent"
    assert [[report[field] for field in fields] for report in reports] == [
        [0, 30, 60, 0, 10],
        [0, 30, 0, 30, 0],
        [0, 30, 0, 30, 0],
    ]
    assert [report["bytes_sent"] > 0 for report in reports] == [True, False, False]
    assert reports[0]["seconds"] >= 5 * 0.02


def shuffle_alone_in_between(paths):
    with ff.init() as fleet:
        if fleet.is_first_worker():
            dataset_of([])  # One rank's extra dataset must not count as a mismatch.
        dataset = loaded([paths[own_rank()]])
        dataset.global_shuffle(ff.ALONE, seed=1)
        dataset.global_shuffle(fleet, seed=7, epoch=0)
        share = rows_of(dataset)
        dataset.global_shuffle(ff.ALONE)
        assert sorted(rows_of(dataset)) == sorted(share)
        dataset.global_shuffle(fleet, epoch=0)
        assert rows_of(dataset) == share
        return share


def test_a_shuffle_alone_does_not_change_the_global_order(cluster, tmp_path):
    paths, rows = write_parts(tmp_path, [10, 5])
    assert cluster.run(shuffle_alone_in_between, 2, paths=paths) == shards(rows, 7, 0, 2)


def shard_different_lists(paths):
    fleet = ff.init()
    dataset = loaded(fleet.util.get_file_shard(paths[:2] if fleet.is_first_worker() else paths))
    with pytest.raises(ff.FleetError) as raised:
        dataset.global_shuffle(fleet)
    return str(raised.value)


def test_ranks_that_listed_different_files_are_refused(cluster, tmp_path):
    paths, _ = write_parts(tmp_path, [1] * 4)
    for message in cluster.run(shard_different_lists, 2, paths=paths):
        assert re.search(r"get_file_shard .* 2 files .* on rank 0; 4 files .* on rank 1", message)
