"""Delta tables as deltalake writes them, and the folders of Spark, Databricks, Hive and Hudi."""

import datetime
import json
import os
import shutil
import sys
from decimal import Decimal
from importlib.metadata import version
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from packaging.version import Version
from samples import NO_TEXT, dataset_of, rows_of

import fleetfeed as ff
from fleetfeed.dataset.io import delta, listing
from fleetfeed.dataset.io.listing import find_files
from fleetfeed.dataset.settings import Settings

IDS = {"use_var": [ff.Slot("id", "int64", shape=[1])], "data_format": "parquet", **NO_TEXT}


def ids_in(paths):
    return sorted(row[0][0] for row in rows_of(dataset_of(paths, ff.QueueDataset, **IDS)))


def commit(table, *actions):
    number = len(list((table / "_delta_log").glob("*.json")))
    (table / f"_delta_log/{number:020}.json").write_text("\n".join(map(json.dumps, actions)))


def action_in(table, kind):
    lines = (table / f"_delta_log/{0:020}.json").read_text().splitlines()
    return next(action[kind] for action in map(json.loads, lines) if kind in action)


@pytest.fixture
def table(tmp_path):
    """The ids 1 and 2 are live on day 5, and 4 on day 6."""
    path = tmp_path / "lake/table"
    options = {"partition_by": ["day"], "configuration": {"delta.enableChangeDataFeed": "true"}}
    write_deltalake(path, pa.table({"id": [1, 2, 3, 4], "day": [5, 5, 5, 6]}), **options)
    DeltaTable(path).delete("id = 3")
    return path


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["", "file://"])
def test_removed_files_are_not_read_however_the_table_is_reached(table, scheme):
    pq.write_table(pa.table({"id": [9]}), table.parent / "plain")
    table = table.rename(table.with_name("a%20b #"))
    for pattern, ids in [
        (table, [1, 2, 4]),
        (table.parent, [1, 2, 4, 9]),
        (table.parent / "**/*.parquet", [1, 2, 4]),
        (table / "day=5", [1, 2]),
    ]:
        assert ids_in(f"{scheme}{pattern}") == ids


def test_named_files_and_hidden_folders_are_read_as_they_are(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert ids_in(list((table / "day=5").iterdir())) == [1, 1, 2, 2, 3]
    assert ids_in(table / "_change_data") == [3]
    with pytest.raises(ff.ConfigError, match=r"table is a Delta table, .* fleetfeed\[delta\]"):
        ids_in(table)


def test_a_table_is_read_from_inside_and_in_a_forked_child(table, monkeypatch):
    monkeypatch.chdir(table / "day=5")
    assert ids_in(".") == [1, 2]
    if not (child := os.fork()):
        try:
            os._exit(len(find_files(["."], Settings())))
        finally:
            os._exit(99)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1


def test_partitions_and_columns_come_from_the_log(tmp_path):
    path, day = tmp_path / "zone=eu/table", datetime.date(2024, 1, 2)
    rows = {"id": [1, 2], "city": ["a b/c%20é", None], "day": [day, day]}
    write_deltalake(path, pa.table(rows), partition_by=["city", "day"])
    more = pa.table({"id": [3], "city": ["x"], "day": [day], "new": [0.5]})
    write_deltalake(path, more, mode="append", schema_mode="merge")
    files = find_files([str(tmp_path)], Settings())
    assert {pq.ParquetFile(f.path).read()["id"][0].as_py(): f.partition for f in files} == {
        number: {"zone": "eu", "city": city, "day": "2024-01-02"}
        for number, city in [(1, "a b/c%20é"), (2, None), (3, "x")]
    }
    assert {file.absent for file in files} == {frozenset(["id", "city", "day", "new"])}


def test_only_the_recent_log_is_needed(tmp_path):
    for number in range(6):
        write_deltalake(tmp_path, pa.table({"id": [number]}), mode="overwrite")
        if number in (1, 3):
            DeltaTable(tmp_path).create_checkpoint()
    (tmp_path / f"_delta_log/{0:020}.json").write_text("never read")
    assert ids_in(tmp_path) == [5]


@pytest.mark.parametrize("pattern", ["", pytest.param("*/*.parquet", marks=pytest.mark.slow)])
def test_a_commit_during_the_listing_is_read_whole(table, monkeypatch, pattern):
    def read_after_a_commit(*arguments, read=delta.read_delta):
        write_deltalake(table, pa.table({"id": [7], "day": [8]}), mode="overwrite")
        return read(*arguments)

    monkeypatch.setattr(delta, "read_delta", read_after_a_commit)
    assert ids_in(table / pattern) == [7]


def test_a_missing_live_file_and_a_damaged_log_are_errors(table):
    shutil.rmtree(table / "day=6")
    with pytest.raises(ff.DataError, match=r"day=6/part.*lists this file, but it is not there"):
        ids_in(table.parent)
    assert ids_in(table / "day=5") == [1, 2]
    (table / f"_delta_log/{1:020}.json").write_text("{")
    with pytest.raises(ff.DataError, match="table: the reader of the Delta log exited"):
        ids_in(table)
    (table / f"_delta_log/{1:020}.json").write_text("")
    with pytest.raises(ff.DataError, match=r"01\.json: this part of a Delta log is empty"):
        ids_in(table)


def with_features(*names):
    features = {"readerFeatures": names, "writerFeatures": names}
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}


def test_deletion_vectors_are_refused_once_a_file_has_one(table):
    commit(table, with_features("deletionVectors"))
    if Version(version("deltalake")) >= Version("1.7"):
        assert ids_in(table) == [1, 2, 4]
    added = action_in(table, "add")
    vector = {"storageType": "u", "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^", "offset": 4}
    vector |= {"sizeInBytes": 40, "cardinality": 1}
    commit(table, {"add": added | {"deletionVector": vector}})
    with pytest.raises(ff.DataError, match="table: this Delta table uses deletion vectors"):
        ids_in(table)


def test_column_mapping_is_refused(table):
    metadata = action_in(table, "metaData")
    schema = json.loads(metadata["schemaString"])
    for number, field in enumerate(schema["fields"], 1):
        names = {"id": number, "physicalName": field["name"]}
        field["metadata"] = {f"delta.columnMapping.{key}": each for key, each in names.items()}
    settings = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "2"}
    metadata |= {"schemaString": json.dumps(schema), "configuration": settings}
    commit(table, with_features("columnMapping"), {"metaData": metadata})
    with pytest.raises(ff.DataError, match=r"(?i)column ?mapping"):
        ids_in(table)


def test_unknown_features_and_files_elsewhere_are_refused(table):
    commit(table, {"add": action_in(table, "add") | {"path": "file:///other/a.parquet"}})
    with pytest.raises(ff.DataError, match="uses files outside its folder"):
        ids_in(table)
    commit(table, with_features("timeMachine"))
    with pytest.raises(ff.DataError, match="timeMachine"):
        ids_in(table)


def test_a_clone_without_files_of_its_own_is_not_passed_over(table, tmp_path):
    shutil.copytree(table / "_delta_log", (clone := tmp_path / "lake/clone") / "_delta_log")
    added = action_in(table, "add")
    commit(clone, {"add": added | {"path": f"{table.as_uri()}/{added['path']}"}})
    with pytest.raises(ff.DataError, match=r"clone: .* as a shallow clone does"):
        ids_in(tmp_path / "lake")


def test_a_whole_path_inside_the_table_is_followed(table):
    put(table / "day=5/more", 7)
    commit(table, {"add": action_in(table, "add") | {"path": f"file:{table}/day=5/more"}})
    assert ids_in(table) == [1, 2, 4, 7]


def test_partition_values_are_read_as_the_same_columns_in_a_file(tmp_path):
    at = datetime.datetime(2024, 1, 2, 3, 4, 5, tzinfo=datetime.timezone.utc)
    typed = {"id": [1], "flag": [True], "whole": [7.0], "part": [0.25], "at": [at]}
    typed |= {"money": pa.array([Decimal("12.00")]), "cents": pa.array([Decimal("0.50")])}
    typed |= {"raw": [b"ab"]}
    write_deltalake(tmp_path, pa.table(typed), partition_by=list(typed)[1:])
    (file,) = find_files([str(tmp_path)], Settings())
    assert file.partition == {
        "flag": "1",
        "whole": "7",
        "part": "0.25",
        "at": "2024-01-02T03:04:05+00:00",
        "money": "12",
        "cents": "0.50",
        "raw": "ab",
    }


@pytest.mark.parametrize("value", [0.1, datetime.datetime(2024, 1, 2, 3)])
def test_a_partition_without_one_spelling_is_not_hashed(tmp_path, value):
    write_deltalake(tmp_path, pa.table({"id": [1], "part": [value]}), partition_by=["part"])
    settings = IDS | {"use_var": [ff.Slot("Part", "int64", hashed=True)]}
    with pytest.raises(ff.DataError, match="'Part' of this Delta table holds fractions or times"):
        rows_of(dataset_of(tmp_path, ff.QueueDataset, **settings))


def test_a_field_that_was_added_is_missing_in_older_files(tmp_path):
    write_deltalake(tmp_path, pa.table({"user": [{"a": 1}], "items": [[{"a": 4}]]}))
    counts = pa.array([[("k", 7)]], pa.map_(pa.string(), pa.int64()))
    grown = pa.table({"user": [{"a": 2, "b": 3}], "items": [[{"a": 5, "b": 6}]], "counts": counts})
    write_deltalake(tmp_path, grown, mode="append", schema_mode="merge")
    slots = [ff.Slot(name, "int64") for name in ("user.a", "user.b", "items.b", "counts.values")]
    rows = rows_of(dataset_of(tmp_path, ff.QueueDataset, **IDS | {"use_var": slots}))
    assert sorted(rows) == [[[1], [], [], []], [[2], [3], [6], [7]]]


def put(path, *ids):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"id": ids}), path)
    return path


def log_batch(stream, name, *paths, action="add"):
    """As Spark writes it, on a cluster that knows the folder by another name."""
    uris = (quote(f"/cluster/{stream.name}/{path}", safe="/=") for path in paths)
    entries = [json.dumps({"path": f"s3a://b{uri}", "action": action}) for uri in uris]
    (stream / "_spark_metadata").mkdir(exist_ok=True)
    (stream / "_spark_metadata" / name).write_text("\n".join(["v1", *entries]))


@pytest.fixture
def stream(tmp_path):
    """The ids 1 and 2 are committed on day 5, and 4 on day 6."""
    path = tmp_path / "lake/zone=eu"
    for number, name in enumerate(["day=5/a b%", "day=5/b", "day=5/failed", "day=6/c"], 1):
        put(path / name, number)
    log_batch(path, "8", "day=5/failed")  # The compaction after it has the last word.
    log_batch(path, "9.compact", "day=5/a b%", "day=5/b")
    log_batch(path, "10", "day=6/c")
    log_batch(path, ".11.5f2f8166.tmp", "day=5/failed")
    return path


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_sparks_streaming_log_says_which_files_count(stream, scheme):
    for pattern in "", "/*", "/**", "/*/*":
        assert ids_in(f"{scheme}{stream}{pattern}") == [1, 2, 4]
    assert ids_in(f"{scheme}{stream}/day=5") == [1, 2]
    files = find_files([f"{scheme}{stream}/day=6"], Settings())
    assert [file.partition for file in files] == [{"zone": "eu", "day": "6"}]
    log_batch(stream, "11", "day=5/b", action="delete")
    assert ids_in(f"{scheme}{stream.parent}") == [1, 4]


def test_a_folder_of_which_the_log_lists_nothing_is_an_error_that_says_so(stream):
    file = put(stream / "export/a", 9)
    with pytest.raises(ff.DataError, match="export: the log of its Spark stream lists no file"):
        ids_in(file.parent)
    assert ids_in(file) == [9]


def test_a_streaming_log_with_a_gap_or_damage_is_an_error(stream):
    log_batch(stream, "12")
    with pytest.raises(ff.DataError, match="lacks batch 11"):
        ids_in(stream)
    (stream / "_spark_metadata/11").write_text('v1\n{"path": "s3a')
    with pytest.raises(ff.DataError, match="11: this batch of Spark's streaming log is damaged"):
        ids_in(stream)


@pytest.mark.parametrize("pattern", ["", "/*/*", "/day=5/[b-z]*", "/**/b"])
def test_a_live_file_that_a_glob_would_match_must_be_there(stream, pattern):
    put(stream / "day=6/b", 9)
    (stream / "day=5/b").unlink()
    with pytest.raises(ff.DataError, match=r"day=5/b: the log of its Spark stream lists this"):
        ids_in(f"{stream}{pattern}")
    assert ids_in(f"{stream}/*/[ac]*") == [1, 4]


@pytest.mark.parametrize("entry", ["t/day={}", "t/day={}/*", "link/day={}"])
def test_an_entry_is_not_compared_with_all_of_its_table(tmp_path, monkeypatch, entry):
    days, compared = range(10, 40), []
    for day in days:
        put(tmp_path / f"t/day={day}/a", day)
    log_batch(tmp_path / "t", "0", *(f"day={day}/a" for day in days))
    (tmp_path / "link").symlink_to("t")
    monkeypatch.setattr(listing, "covers", lambda pattern, name: compared.append(name))
    assert (ids_in([tmp_path / entry.format(day) for day in days]), compared) == (list(days), [])


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_table_is_followed_through_links(stream, tmp_path, scheme):
    for name in "folders", "files":
        (tmp_path / name).mkdir()
    (tmp_path / "folders/day=5").symlink_to(stream / "day=5")
    for file in stream.glob("day=5/*"):
        (tmp_path / "files" / file.name).symlink_to(file)
    for pattern in "folders", "folders/day=5", "folders/*/*", "files", "files/*":
        assert ids_in(f"{scheme}{tmp_path}/{pattern}") == [1, 2]
    assert ids_in(tmp_path / "folders/day=5/../day=6") == [4]
    (tmp_path / "latest").symlink_to(stream)
    assert ids_in(f"{scheme}{tmp_path}/latest") == [1, 2, 4]
    # The table's own files may be links too, as under DVC.
    blob = (stream / "day=5/b").rename(tmp_path / "blob")
    (stream / "day=5/b").symlink_to(blob)
    for pattern in "folders", "files":
        assert ids_in(f"{scheme}{tmp_path}/{pattern}") == [1, 2]
    (stream / "day=5").symlink_to((stream / "day=5").rename(tmp_path / "other disk"))
    for pattern in "folders", "files":
        assert ids_in(f"{scheme}{tmp_path}/{pattern}") == [1, 2]
    (stream / "day=5/b").unlink()
    with pytest.raises(ff.DataError, match="folders/day=5/b: the log"):
        ids_in(f"{scheme}{tmp_path}/folders")


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_databricks_markers_say_which_files_count(tmp_path, scheme):
    folder = tmp_path / "t/day=5"
    writes = {"vacuumed": 10, "replaced": 11, "kept": 12, "retried": 12, "running": 13}
    names = {what: f"part-0-tid-{write}-{what}.parquet" for what, write in writes.items()}
    for number, name in enumerate([*names.values(), "older.parquet", "other.parquet"]):
        put(folder / name, number)
    for write in 12, 13:
        (folder / f"_started_{write}").touch()
    for write, added, removed in [
        (11, [names["replaced"]], []),
        (12, [names["kept"]], [names["replaced"]]),
        ("vacuum14", [], ["older.parquet"]),
    ]:
        marker = folder / f"_committed_{write}"
        marker.write_text(json.dumps({"added": added, "removed": removed}))
    (tmp_path / "links").mkdir()
    for file in folder.glob("*.parquet"):
        (tmp_path / "links" / file.name).symlink_to(file)
    for pattern in "t", "t/*/*.parquet", "links":
        assert ids_in(f"{scheme}{tmp_path}/{pattern}") == [0, 2, 6]
    (folder / "_committed_13").touch()
    with pytest.raises(ff.DataError, match=r"_committed_13: .* damaged or still being written"):
        ids_in(f"{scheme}{folder}")


@pytest.mark.parametrize("scheme", ["", "file://"])
@pytest.mark.parametrize(
    ("mark", "name", "kind"),
    [
        (".hoodie/hoodie.properties", "a", "a Hudi"),
        ("day=5/.hoodie_partition_metadata", "a", "a Hudi"),
        ("_SUCCESS", "base_0000002/a", "a transactional Hive"),
        ("_SUCCESS", "delta_0000001_0000001_0000/a", "a transactional Hive"),
        ("_SUCCESS", "delete_delta_0000003_0000004_v0000019/a", "a transactional Hive"),
        ("_SUCCESS", "delta_12345678_12345679/bucket_00000", "a transactional Hive"),
    ],
)
def test_hudi_and_hives_transactions_are_refused_by_name(tmp_path, scheme, mark, name, kind):
    file = put(tmp_path / "lake/table/day=5" / name, 1)
    (tmp_path / "lake/table" / mark).parent.mkdir(exist_ok=True)
    (tmp_path / "lake/table" / mark).touch()
    (tmp_path / "link").symlink_to(file.parent)
    for pattern in "lake", "lake/table/day=5", "lake/*/**", "link":
        with pytest.raises(ff.DataError, match=f"/lake/table.*: this is {kind} table"):
            ids_in(f"{scheme}{tmp_path}/{pattern}")
    assert ids_in(f"{scheme}{file}") == [1]


def test_dated_folders_are_not_hives(tmp_path):
    names = "base_20240101", "base_20240101_0930", "delta_20240101_20240102", "base_1"
    for number, name in enumerate(names):
        put(tmp_path / name / "a", number)
    assert ids_in(tmp_path) == [0, 1, 2, 3]
    put(tmp_path / "base_1000000/a", 4)
    with pytest.raises(ff.DataError, match=r"If base_1000000/a only looks like .* name each file"):
        ids_in(tmp_path)


def test_an_iceberg_table_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyiceberg", None)
    put(tmp_path / "metadata/v1.metadata.json", 0)
    with pytest.raises(ff.ConfigError, match=r"is an Iceberg table, .* fleetfeed\[iceberg\]"):
        ids_in(put(tmp_path / "data/a", 1).parent)


def test_other_metadata_beside_the_data_is_no_table(tmp_path):
    for name in "data", "metadata":
        (tmp_path / name).mkdir()
    (tmp_path / "metadata/clicks.metadata.json").write_text("{}")
    pq.write_table(pa.table({"id": [1]}), tmp_path / "data/a")
    assert ids_in(tmp_path / "data") == [1]
    assert len(find_files([f"{tmp_path}/metadata/clicks.metadata.json"], Settings())) == 1
    (tmp_path / "metadata/v2").symlink_to("nowhere")
    with pytest.raises(ff.DataError, match=r"may be an Iceberg table.*metadata/v2.*name each file"):
        ids_in(tmp_path / "data")
