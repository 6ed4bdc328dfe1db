"""Iceberg tables as pyiceberg writes them."""

import datetime
import gzip
import json
import shutil
import zlib
from decimal import Decimal
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import NO_TEXT, dataset_of, rows_of

import fleetfeed as ff
from fleetfeed.dataset.io.listing import find_files
from fleetfeed.dataset.settings import Settings

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("iceberg")]
CLICKS = pa.table({"id": [1, 2, 3, 4], "day": [5, 5, 5, 6], "item": [10, 20, 30, 40]})


def read(path, *names):
    slots = [ff.Slot(name, "int64") for name in names or ["id"]]
    dataset = dataset_of(path, ff.QueueDataset, use_var=slots, data_format="parquet", **NO_TEXT)
    return sorted(rows_of(dataset))


def ids_in(path):
    return [number for ((number,),) in read(path)]


def folder_of(table):
    return Path(table.location().removeprefix("file://"))


def edit_metadata(table, change):
    """For what pyiceberg cannot write."""
    path = Path(table.metadata_location.removeprefix("file://"))
    change(metadata := json.loads(path.read_text()))
    path.write_text(json.dumps(metadata))


@pytest.fixture
def catalog(tmp_path):
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("test", uri="sqlite:///:memory:", warehouse=f"file://{tmp_path}/lake")
    catalog.create_namespace("db")
    return catalog


@pytest.fixture
def table(catalog):
    """The ids 1 and 2 are live on day 5, and 4 on day 6."""
    table = catalog.create_table("db.clicks", CLICKS.schema)
    with table.update_spec() as spec:
        spec.add_identity("day")
    table.append(CLICKS)
    table.delete("id = 3")
    return table


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_only_the_current_snapshot_is_read_however_the_table_is_reached(table, tmp_path, scheme):
    folder = folder_of(table).rename(tmp_path / "lake/moved %20")
    (tmp_path / "link").symlink_to(folder / "data/day=5")
    for path, ids in [
        (folder, [1, 2, 4]),
        (folder / "data", [1, 2, 4]),
        (tmp_path / "lake", [1, 2, 4]),
        (tmp_path / "lake/**/*.parquet", [1, 2, 4]),
        (folder / "data/day=5", [1, 2]),
        (tmp_path / "link", [1, 2]),
    ]:
        assert ids_in(f"{scheme}{path}") == ids


def test_the_data_may_lie_in_a_folder_of_any_name(catalog, tmp_path):
    files = tmp_path / "lake/db/t/files"
    properties = {"write.data.path": files.as_uri()}
    table = catalog.create_table("db.t", CLICKS.schema, properties=properties)
    table.append(CLICKS)
    table.delete("id = 3")
    assert ids_in(files) == ids_in(tmp_path / "**/*.parquet") == [1, 2, 4]


def test_a_metadata_file_names_its_version(table, monkeypatch):
    earlier = table.metadata_location
    table.overwrite(CLICKS.slice(2, 1))
    assert (ids_in(earlier), ids_in(table.metadata_location)) == ([1, 2, 4], [3])
    unstated = ff.read(earlier, [ff.Slot("id", "int64", [])], fleet=ff.ALONE)
    assert unstated.to_arrow()["id"].to_pylist() == [1, 2, 4]
    monkeypatch.chdir(folder_of(table))
    assert ids_in(f"metadata/{Path(earlier).name}") == [1, 2, 4]
    table.manage_snapshots().create_tag(table.snapshots()[0].snapshot_id, "first").commit()
    assert ids_in(table.location()) == [3]


def test_hadoops_numbered_and_compressed_metadata_is_read(table):
    for path in (folder_of(table) / "metadata").glob("*.metadata.json"):
        name = f"v{int(path.name[:5]) + 8}.gz.metadata.json"
        path.with_name(name).write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert ids_in(folder_of(table)) == [1, 2, 4]


def test_rival_metadata_is_left_to_the_catalog(table):
    current = Path(table.metadata_location.removeprefix("file://"))
    shutil.copy(current, current.with_name(f"{current.name[:5]}-{uuid4()}.metadata.json"))
    with pytest.raises(ff.DataError, match=r"several metadata files.*metadata_location"):
        ids_in(folder_of(table))
    assert ids_in(current) == [1, 2, 4]


def test_metadata_without_numbers_is_left_to_the_catalog(table):
    folder, current = folder_of(table), Path(table.metadata_location).name
    for path in (folder / "metadata").glob("*.metadata.json"):
        path.rename(path.with_name(path.name.partition("-")[2]))
    with pytest.raises(ff.DataError, match="several metadata files"):
        ids_in(folder / "data")
    assert ids_in(folder / "metadata" / current.partition("-")[2]) == [1, 2, 4]


def test_a_dropped_table_does_not_pass_for_the_new_one_in_its_folder(catalog, table):
    catalog.drop_table("db.clicks")
    catalog.create_table("db.clicks", CLICKS.schema).append(CLICKS.slice(0, 1))
    with pytest.raises(ff.DataError, match="several metadata files"):
        ids_in(folder_of(table))


def test_added_columns_and_fields_are_missing_or_have_their_default(catalog):
    old, new = pa.table({"user": [{"a": 1}]}), pa.table({"user": [{"a": 2, "b": 3}], "n": [4]})
    table = catalog.create_table("db.users", old.schema)
    table.append(old)
    with table.update_schema() as schema:
        schema.union_by_name(new.schema)
    table.append(new)
    assert read(folder_of(table), "user.a", "user.b", "n") == [[[1], [], []], [[2], [3], [4]]]
    edit_metadata(table, lambda it: it["schemas"][-1]["fields"][-1].update({"initial-default": 9}))
    assert read(folder_of(table), "user.a", "n") == [[[1], [9]], [[2], [4]]]


def test_fields_that_lists_and_maps_gained_are_missing_in_older_files(catalog):
    old = pa.table({"items": [[{"a": 1}]]})
    counts = pa.array([[("k", 4)]], pa.map_(pa.string(), pa.int64()))
    new = pa.table({"items": [[{"a": 2, "b": 3}]], "counts": counts})
    table = catalog.create_table("db.carts", old.schema)
    table.append(old)
    table.update_schema().union_by_name(new.schema).commit()
    table.append(new)
    rows = read(folder_of(table), "items.a", "items.b", "counts.values")
    assert rows == [[[1], [], []], [[2], [3], [4]]]


def test_a_column_that_is_written_under_another_name_is_never_missing(catalog):
    rows = pa.table({"id": [1], "user-id": [2], "site": [{"1st": 3}]})
    (table := catalog.create_table("db.names", rows.schema)).append(rows)
    for name, written in {"user-id": "user_x2Did", "site.1st": "site._1st"}.items():
        with pytest.raises(ff.DataError, match=f"the column '{name}' as '{written}': use that"):
            read(folder_of(table), name)
    assert read(folder_of(table), "id", "user_x2Did", "site._1st") == [[[1], [2], [3]]]


def test_a_column_that_was_renamed_to_ins_id_is_refused(table):
    table.update_schema().rename_column("item", "ins_id").commit()
    with pytest.raises(ff.DataError, match=r"renamed or dropped \('ins_id'\)"):
        find_files([table.location()], Settings(parse_ins_id=True))


def test_partition_values_come_from_the_manifests(catalog):
    at = datetime.datetime(2024, 1, 2, 3, 4, 5, 6)
    typed = {"flag": [True], "day": [at.date()], "at": [at], "money": [Decimal("12.00")]}
    table = catalog.create_table("db.typed", (rows := pa.table(typed)).schema)
    with table.update_spec() as spec:
        for name in typed:
            spec.add_identity(name)
    table.append(rows)
    (file,) = find_files([table.location()], Settings())
    assert file.partition == {
        "flag": "1",
        "day": "2024-01-02",
        "at": "2024-01-02T03:04:05.000006",
        "money": "12",
    }
    settings = Settings().updated({"use_var": [ff.Slot("at", "string")]})
    with pytest.raises(ff.DataError, match="'at' of this Iceberg table holds fractions or times"):
        find_files([table.location()], settings)


@pytest.mark.parametrize("keeps_history", [True, False])
@pytest.mark.parametrize("change", ["renamed", "dropped and added"])
def test_a_name_that_moved_is_refused_until_the_files_are_rewritten(table, change, keeps_history):
    from pyiceberg.types import LongType

    name = "product" if change == "renamed" else "item"
    if change == "renamed":
        table.update_schema().rename_column("item", name).commit()
    else:
        table.update_schema().delete_column("item").commit()
        table.update_schema().add_column(name, LongType()).commit()
    if not keeps_history:
        edit_metadata(table, lambda it: it.update(schemas=it["schemas"][-1:]))
    with pytest.raises(ff.DataError, match=rf"renamed or dropped \('{name}'\)"):
        read(folder_of(table), name)
    assert ids_in(folder_of(table)) == [1, 2, 4]
    if keeps_history:
        table.overwrite(pa.table({"id": [7], "day": [5], name: [70]}))
        assert read(folder_of(table), name) == [[[70]]]


def test_delete_files_are_refused(table):
    from pyiceberg.manifest import DataFile, DataFileContent

    live = next(iter(table.scan().plan_files())).file
    path = folder_of(table) / "data/deletes.parquet"
    pq.write_table(pa.table({"file_path": [live.file_path], "pos": [0]}), path)
    deletes = DataFile.from_args(
        content=DataFileContent.POSITION_DELETES,
        file_path=path.as_uri(),
        file_format=live.file_format,
        partition=live.partition,
        record_count=1,
        file_size_in_bytes=path.stat().st_size,
    )
    deletes.spec_id = live.spec_id
    with table.transaction() as change, change.update_snapshot().fast_append() as append:
        append.append_data_file(deletes)
    with pytest.raises(ff.DataError, match="this Iceberg table uses delete files"):
        ids_in(folder_of(table))


def test_added_files_are_read_inside_the_folder_and_refused_outside(catalog, tmp_path):
    table = catalog.create_table("db.added", CLICKS.schema)
    for path in folder_of(table) / "a", folder_of(table) / "orphan", tmp_path / "elsewhere":
        pq.write_table(CLICKS, path)
    table.add_files([f"{table.location()}/a"])
    assert ids_in(folder_of(table)) == [1, 2, 3, 4]
    table.add_files([f"file://{tmp_path}/elsewhere"])
    with pytest.raises(ff.DataError, match="uses files outside its folder"):
        ids_in(folder_of(table))


def test_a_file_that_was_added_twice_is_not_read_once(catalog):
    table = catalog.create_table("db.added", CLICKS.schema)
    pq.write_table(CLICKS, folder_of(table) / "a")
    for _ in range(2):
        table.add_files([f"{table.location()}/a"], check_duplicate_files=False)
    with pytest.raises(ff.DataError, match="uses one file twice"):
        ids_in(folder_of(table))


def test_a_wild_length_in_a_manifest_does_not_end_the_process(table):
    path = Path(table.current_snapshot().manifest_list.removeprefix("file://"))
    whole = path.read_bytes()
    header = whole[: whole.index(whole[-16:]) + 16]
    # One record, which begins with text of 2**30 bytes. Avro doubles each number.
    block = zlib.compress(b"\x80\x80\x80\x80\x08")[2:-4]
    path.write_bytes(header + bytes([2, 2 * len(block)]) + block + whole[-16:])
    with pytest.raises(ff.DataError, match="cannot read the metadata of this Iceberg"):
        ids_in(folder_of(table))


def test_missing_files_and_damaged_metadata_are_errors(table):
    folder, snapshot = folder_of(table), table.current_snapshot()
    live = next(each for each in snapshot.manifests(table.io) if each.added_files_count)
    for location in snapshot.manifest_list, live.manifest_path, table.metadata_location:
        whole = (path := Path(location.removeprefix("file://"))).read_bytes()
        # An Avro file's header ends as each of its blocks does.
        for size in 10, whole.index(whole[-16:]) + 15, whole.index(whole[-16:]) + 20:
            path.write_bytes(whole[: min(size, len(whole) - 1)])
            with pytest.raises(ff.DataError, match="cannot read the metadata of this Iceberg"):
                ids_in(folder)
        path.write_bytes(whole)
    shutil.rmtree(folder / "data/day=6")
    with pytest.raises(ff.DataError, match=r"day=6/.*Iceberg table lists this file"):
        ids_in(folder)
