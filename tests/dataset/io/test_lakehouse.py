"""Delta tables as deltalake writes them, and the folders of Iceberg and Hudi."""

import datetime
import json
import os
import shutil
import sys
from importlib.metadata import version

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from packaging.version import Version
from samples import NO_TEXT, dataset_of, rows_of

import fleetfeed as ff
from fleetfeed.dataset.io import delta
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


def test_a_commit_during_the_listing_is_read_whole(table, monkeypatch):
    def read_after_a_commit(*arguments, read=delta.read_delta):
        write_deltalake(table, pa.table({"id": [7], "day": [8]}), mode="overwrite")
        return read(*arguments)

    monkeypatch.setattr(delta, "read_delta", read_after_a_commit)
    assert ids_in(table) == [7]


def test_a_missing_live_file_and_a_damaged_log_are_errors(table):
    shutil.rmtree(table / "day=6")
    with pytest.raises(ff.DataError, match=r"day=6/part.*lists this file, but it is not there"):
        ids_in(table.parent)
    assert ids_in(table / "day=5") == [1, 2]
    (table / f"_delta_log/{1:020}.json").write_text("{")
    with pytest.raises(ff.DataError, match="table: the reader of the Delta log exited"):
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


@pytest.mark.parametrize("scheme", ["", "file://"])
@pytest.mark.parametrize("pattern", ["", "/table", "/table/data", "/*/data/day=5/*.parquet"])
@pytest.mark.parametrize(
    ("mark", "kind"),
    [
        (".hoodie/hoodie.properties", "a Hudi"),
        ("metadata/v1.metadata.json", "an Iceberg"),
        ("metadata/00001-5f2f8166-244c-4eae-ac36-384ecdec81fc.gz.metadata.json", "an Iceberg"),
    ],
)
def test_iceberg_and_hudi_are_refused_by_name(tmp_path, scheme, pattern, mark, kind):
    for name in mark, "data/day=5/a.parquet":
        (tmp_path / "table" / name).parent.mkdir(parents=True)
        (tmp_path / "table" / name).write_text("x")
    with pytest.raises(ff.DataError, match=f"this is {kind} table") as raised:
        ids_in(f"{scheme}{tmp_path}{pattern}")
    assert raised.value.path == f"{scheme}{tmp_path}/table"


def test_other_metadata_beside_the_data_is_no_table(tmp_path):
    for name in "data", "metadata":
        (tmp_path / name).mkdir()
    (tmp_path / "metadata/clicks.metadata.json").write_text("{}")
    pq.write_table(pa.table({"id": [1]}), tmp_path / "data/a")
    assert ids_in(tmp_path / "data") == [1]
