"""`ff.read`, and the fleet that a dataset knows."""

import copy
import gzip
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click_log import SLOTS, draw_rows, log_dataset, rows_in, write_log
from cluster import outcome_of, own_rank
from loader_runs import by_number
from samples import global_order, shards

import fleetfeed as ff

ROWS = draw_rows(120)
NUMBER = [ff.Slot("n", "int64", shape=[])]
WRITERS = {
    "a.csv": lambda path: path.write_text("n\n1\n2\n"),
    "A.TSV.gz": lambda path: path.write_bytes(gzip.compress(b"n\tx\n1\t0\n2\t0\n")),
    "a.ndjson": lambda path: path.write_text('{"n": 1}\n{"n": 2}\n'),
    "a.snappy.parquet": lambda path: pq.write_table(pa.table({"n": [1, 2]}), path),
}


def numbers_in(files, **settings):
    return [row["n"] for row in rows_in(ff.read(files, NUMBER, fleet=ff.ALONE, **settings))]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("stream", [False, True])
def test_the_suffix_decides_the_format(tmp_path, name, stream):
    WRITERS[name](tmp_path / name)
    (tmp_path / "_SUCCESS").touch()
    for files in tmp_path, tmp_path / "*", [tmp_path / name]:
        assert numbers_in(files, stream=stream) == [1, 2]


def test_a_table_is_not_taken_for_a_list_of_files():
    with pytest.raises(ff.ConfigError, match="a table goes to set_data"):
        numbers_in({"a.csv": [1]})


def test_a_format_is_never_guessed(tmp_path):
    for name in "a.csv", "a.ndjson":
        WRITERS[name](tmp_path / name)
    with pytest.raises(ff.ConfigError, match="several formats"):
        numbers_in(tmp_path)
    with pytest.raises(ff.ConfigError, match="what pipe_command prints"):
        numbers_in(tmp_path / "a.csv", pipe_command="tac")
    path = (tmp_path / "a.csv").rename(tmp_path / "a.txt")
    with pytest.raises(ff.ConfigError, match="pass data_format"):
        numbers_in(path)
    assert numbers_in(path, data_format="csv") == [1, 2]


def test_a_file_that_is_found_twice_is_read_once_and_one_named_twice_twice(tmp_path):
    (tmp_path / "a.csv").write_text("n\n1\n")
    (tmp_path / "b.csv").write_text("n\n2\n")
    assert numbers_in([tmp_path / "a*", tmp_path / "*.csv", tmp_path / "b.csv"]) == [1, 2]
    (tmp_path / "0-latest.csv").symlink_to("b.csv")
    os.link(tmp_path / "a.csv", tmp_path / "c.csv")
    assert numbers_in(tmp_path) == [1, 2]
    assert numbers_in([tmp_path / "a.csv", tmp_path / "a.csv"]) == [1, 1]


def test_a_copy_is_a_dataset_of_its_own(tmp_path):
    dataset = log_dataset(write_log(tmp_path / "log", ROWS))
    for twin in copy.copy(dataset), copy.deepcopy(dataset):
        twin.update_settings(batch_size=7)
        twin.global_shuffle(seed=7)
        assert rows_in(twin) == global_order(ROWS, 7, 0)
        twin.release_memory()
        assert (rows_in(dataset), len(dataset)) == (ROWS, 2)


def the_shortest_job(folder):
    def read(**options):
        return ff.read(folder, SLOTS, data_format="multislot", batch_size=16, **options)

    log, side_table = read(), read(fleet=ff.ALONE)
    clicks = ff.concat([log.filter(ff.col("label") == 1)]).downsample(1)
    with pytest.raises(ff.ConfigError, match="belong to different fleets"):
        ff.concat([log, side_table])
    (stream := read(stream=True)).set_filelist(folder)
    return {
        "later files": [rows_in(stream)],
        "clicks": rows_in(ff.Loader(clicks, seed=7)),
        "stream": list(map(rows_in, zip(ff.Loader(read(stream=True))))),
        "counted": [int(each.describe("n")["n"].count) for each in (log, side_table)],
        "users": log.build_vocabulary("user")["user"].ids.tolist(),
        "sizes": [log.get_memory_data_size(), log.get_memory_data_size(ff.init())],
        "side table": rows_in(ff.Loader(side_table, seed=7)),
    }


def test_no_call_needs_the_fleet_again(cluster, tmp_path):
    ranks = cluster.run(the_shortest_job, 3, folder=write_log(tmp_path / "log", ROWS))
    clicks = [row for row in ROWS if row["label"]]
    assert [rank["clicks"] for rank in ranks] == shards(clicks, 7, 0, 3)
    for name in "stream", "later files":
        assert by_number(rank[name] for rank in ranks) == ROWS
    assert sum(rank["sizes"][0] for rank in ranks) == len(ROWS)
    for rank in ranks:
        assert [*rank["counted"], rank["sizes"][1]] == [len(ROWS)] * 3
        assert sorted(rank["users"]) == sorted({row["user"] for row in ROWS})
        assert rank["side table"] == global_order(ROWS, 7, 0)


def leave_the_fleet_out(folder, joins):
    if joins:
        ff.init()
    path = f"{folder}/part-{own_rank()}"
    dataset, stream = log_dataset(path), log_dataset(path, kind=ff.QueueDataset)
    calls = [
        dataset.global_shuffle,
        dataset.prepare_shuffle,
        dataset.describe,
        lambda **fleet: dataset.build_vocabulary("user", **fleet),
        lambda **fleet: dataset.split([0.5, 0.5], **fleet),
        lambda **fleet: dataset.filter(ff.col("label") == 1, **fleet),
        lambda **fleet: dataset.downsample(0.5, **fleet),
        lambda **fleet: ff.concat([dataset], **fleet),
        lambda **fleet: list(ff.Loader(dataset, **fleet)),
        lambda **fleet: list(ff.Loader(stream, **fleet)),
        lambda **fleet: list(stream.equal_steps(**fleet)),
        lambda **fleet: ff.metrics.auc([0, 1], [0.2, 0.4], **fleet),
    ]
    for call in calls:
        with pytest.raises(ff.ConfigError, match=r"one of several trainers.*ff\.ALONE"):
            call()
        call(fleet=ff.ALONE)
    return [rows_in(dataset)]


@pytest.mark.parametrize("joins", [False, True])
def test_one_of_several_trainers_must_say_whose_rows_it_means(cluster, tmp_path, joins):
    folder = write_log(tmp_path / "log", ROWS, files=2)
    assert by_number(cluster.run(leave_the_fleet_out, 2, folder=folder, joins=joins)) == ROWS


def read_files_in_common(folder):
    fleet, rank = ff.init(), own_rank()
    os.chdir(folder)
    table = ff.InMemoryDataset()
    table.init(use_var=NUMBER)
    table.set_data({"n": [1, 2]})
    table.load_into_memory()
    common = [f"part-{rank}", "part-2" if rank else f"{folder}/part-2"]
    refused = [
        lambda: log_dataset(common).global_shuffle(fleet),
        lambda: log_dataset(common).split([0.5, 0.5], fleet),
        lambda: log_dataset(common).describe(fleet=fleet),
        lambda: list(ff.Loader(log_dataset(common), fleet, shuffle=False)),
        lambda: list(ff.Loader(log_dataset(common, kind=ff.QueueDataset), fleet)),
        lambda: table.global_shuffle(fleet),
    ]
    messages = [outcome_of(lambda call=call: bool(call()))["message"] for call in refused]
    # A command may pick each rank's rows from all files, and each host may have its own file.
    picked = log_dataset(folder, pipe_command=f"awk 'NR % 2 == {rank}'")
    os.chdir(f"../host-{rank}")
    datasets = picked, log_dataset("part-0")
    return messages, [[rows_in(ff.Loader(each, fleet))] for each in datasets]


def test_ranks_are_refused_only_if_their_rows_would_come_twice(cluster, tmp_path):
    for rank in range(2):
        write_log(tmp_path / f"host-{rank}", ROWS[rank::2], files=1)
    folder = write_log(tmp_path / "log", ROWS)
    messages, rows = zip(*cluster.run(read_files_in_common, 2, folder=folder), strict=True)
    for *of_files, of_table in messages:
        assert all("ranks 0, 1 read the same file" in each for each in of_files)
        assert "ranks 0, 1 hold the same rows" in of_table
    assert [by_number(each) for each in zip(*rows, strict=True)] == [ROWS, ROWS]
