"""The live files of one version of an Iceberg table. Importing this takes pyiceberg, and a second.

pyiceberg gets the bytes of each file from us, so it needs no credentials and no store's client.
"""

import io
import posixpath
import threading
from collections.abc import Collection, Iterator, Mapping
from types import SimpleNamespace
from typing import Any
from uuid import UUID

import pyarrow.parquet
from pyiceberg import types
from pyiceberg.manifest import DataFileContent, FileFormat, read_manifest_list
from pyiceberg.table.metadata import TableMetadataUtil
from pyiceberg.transforms import IdentityTransform
from pyiceberg.utils import datetime as times

from fleetfeed.dataset.io.file import File, Storage, errors_named
from fleetfeed.dataset.io.hive import Partition, cell_of
from fleetfeed.dataset.io.table import Table, contents_of, refusal, within
from fleetfeed.errors import DataError


class Snapshot:
    def __init__(self, root: str, storage: Storage, files: Mapping[str, File], text: bytes) -> None:
        self._root, self._storage, self._files = root, storage, files
        self._metadata = TableMetadataUtil.parse_raw(text.decode())
        self._schema = self._metadata.schema()

    def table(self, wanted: Collection[str]) -> Table:
        fields = dict(_struct_fields(self._schema.fields))
        defaults = {
            name: _cell_of(field.initial_default, field.field_type)
            for name, field in fields.items()
            if field.initial_default is not None
        }
        if nested := [name for name in defaults if "." in name and _is_among(name, wanted)]:
            raise self._refusal(f"a default value for the nested field {nested[0]!r}")
        live = {self._name_of(each): (each, spec) for each, spec in self._data_files()}
        self._require_names_kept(live, wanted)
        partitions = {name: defaults | self._partition_of(*each) for name, each in live.items()}
        folders = {field.name for spec in self._metadata.partition_specs for field in spec.fields}
        return Table("Iceberg table", partitions, frozenset(fields), frozenset({*fields, *folders}))

    def new_input(self, location: str) -> Any:
        """All that pyiceberg asks of its `FileIO`."""
        data = contents_of(self._file_at(location))
        return SimpleNamespace(location=location, open=lambda: io.BytesIO(data))

    def _data_files(self) -> Iterator[tuple[Any, Any]]:
        """Each with its partition spec. pyiceberg reads an Avro file that is cut as a short one."""
        if (snapshot := self._metadata.current_snapshot()) is None:
            return
        specs, count = self._metadata.specs(), 0
        for manifest in read_manifest_list(self.new_input(snapshot.manifest_list)):
            entries = manifest.fetch_manifest_entry(self, discard_deleted=True)
            listed = (manifest.added_files_count or 0) + (manifest.existing_files_count or 0)
            if len(entries) < listed:
                raise ValueError(f"{posixpath.basename(manifest.manifest_path)} is cut short")
            count += len(entries)
            yield from ((each.data_file, specs[manifest.partition_spec_id]) for each in entries)
        if count < int((snapshot.summary and snapshot.summary["total-data-files"]) or 0):
            raise ValueError(f"{posixpath.basename(snapshot.manifest_list)} is cut short")

    def _file_at(self, location: str) -> File:
        if file := self._files.get(self._inside(location, "metadata")):
            return file
        problem = "the metadata of its Iceberg table lists this file, but it is not there"
        raise DataError(problem, path=self._storage.path_of(self._inside(location, "metadata")))

    def _name_of(self, data_file: Any) -> str:
        if data_file.content != DataFileContent.DATA:
            raise self._refusal("delete files (merge-on-read)")
        if data_file.key_metadata:
            raise self._refusal("encryption")
        if data_file.file_format not in (FileFormat.PARQUET, FileFormat.ORC):
            raise self._refusal(f"{data_file.file_format.name.title()} files")
        return self._inside(data_file.file_path, "files")

    def _inside(self, location: str, what: str) -> str:
        """The folder may have been copied from where the table says it is."""
        if (path := within(location, [self._metadata.location, self._root])) is None:
            raise self._refusal(f"{what} outside its folder")
        return f"{self._root}/{path}"

    def _partition_of(self, data_file: Any, spec: Any) -> Partition:
        """Files that were added to the table, and not written by it, may lack these columns."""
        return {
            name: _cell_of(data_file.partition[place], self._schema.find_type(field.source_id))
            for place, field in enumerate(spec.fields)
            if isinstance(field.transform, IdentityTransform)
            and (name := self._schema.find_column_name(field.source_id))
        }

    def _require_names_kept(self, live: Mapping[str, Any], wanted: Collection[str]) -> None:
        """Iceberg finds a column by its id, and we by the name that it has in each file."""
        now, schemas = _ids_by_name(self._schema), self._metadata.schemas
        has_whole_history = len(schemas) > max(each.schema_id for each in schemas)
        if has_whole_history and not any(_moved(_ids_by_name(s), now, wanted) for s in schemas):
            return
        # The files may have been rewritten since, so they decide.
        from pyiceberg.io.pyarrow import pyarrow_to_schema

        for name, file in self._storage.walk([self._root], lambda _: False).items():
            if not (file and name in live):
                continue
            if live[name][0].file_format != FileFormat.PARQUET:
                raise self._refusal("ORC files, and columns that were renamed or dropped")
            with errors_named(file.path), file.open(threading.Event()) as source:
                stored = pyarrow.parquet.read_schema(io.BufferedReader(source))
            mapping = self._metadata.name_mapping()
            schema = pyarrow_to_schema(stored, mapping, downcast_ns_timestamp_to_us=True)
            if moved := _moved(_ids_by_name(schema), now, wanted):
                raise self._refusal(f"a column that was renamed or dropped ({moved!r})")

    def _refusal(self, feature: str) -> DataError:
        return refusal("Iceberg", feature, self._storage.path_of(self._root))


def _struct_fields(fields: Any, above: str = "") -> Iterator[tuple[str, Any]]:
    """Not those in lists, where a field that is absent would have to be a null for each item."""
    for field in fields:
        yield above + field.name, field
        if field.field_type.is_struct:
            yield from _struct_fields(field.field_type.fields, f"{above}{field.name}.")


def _ids_by_name(schema: Any) -> dict[str, int]:
    return dict(_ids_in(schema.as_struct(), ""))


def _ids_in(kind: Any, above: str) -> Iterator[tuple[str, int]]:
    """By the names that slots have for them, which leave out the steps into lists and maps."""
    if kind.is_struct:
        for field in kind.fields:
            yield (name := above + field.name.casefold()), field.field_id
            yield from _ids_in(field.field_type, f"{name}.")
    elif isinstance(kind, types.ListType):
        yield from _ids_in(kind.element_type, above)
    elif isinstance(kind, types.MapType):
        yield from _ids_in(kind.value_type, f"{above}values.")


def _moved(then: Mapping[str, int], now: Mapping[str, int], wanted: Collection[str]) -> str | None:
    """A wanted name that stood for another column, or whose column had another name."""
    by_id = {number: name for name, number in now.items()}
    for name, number in then.items():
        if now.get(name) != number:
            for each in filter(None, (by_id.get(number), name)):
                if _is_among(each, wanted):
                    return each
    return None


def _is_among(name: str, wanted: Collection[str]) -> bool:
    """A slot may name a struct for its fields, or a part of a map or a vector."""
    own, others = f"{name.casefold()}.", (f"{each.casefold()}." for each in wanted)
    return any(own.startswith(other) or other.startswith(own) for other in others)


def _cell_of(value: Any, kind: Any) -> str | None:
    if isinstance(kind, types.UUIDType) and isinstance(value, bytes):
        value = UUID(bytes=value)
    elif isinstance(value, int):
        if isinstance(kind, types.DateType):
            value = times.days_to_date(value)
        elif isinstance(kind, types.TimeType):
            value = times.micros_to_time(value)
        elif isinstance(kind, (types.TimestampType, types.TimestamptzType)):
            value = times.micros_to_timestamp(value)
        elif isinstance(kind, (types.TimestampNanoType, types.TimestamptzNanoType)):
            value = times.micros_to_timestamp(value // 1000)
    return cell_of(value)
