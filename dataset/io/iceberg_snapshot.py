"""The live files of one version of an Iceberg table. Importing this takes pyiceberg, and a second.

pyiceberg gets the bytes of each file from us, so it needs no credentials and no store's client.
"""

import io
import posixpath
import threading
from collections.abc import Collection, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import pyarrow.parquet
from pyiceberg.manifest import DataFileContent, FileFormat, read_manifest_list
from pyiceberg.table.metadata import TableMetadataUtil
from pyiceberg.transforms import IdentityTransform

from fleetfeed.dataset.io import iceberg_avro
from fleetfeed.dataset.io import iceberg_columns as columns
from fleetfeed.dataset.io.file import File, Storage, errors_named
from fleetfeed.dataset.io.table import Table, contents_of, refusal, within
from fleetfeed.dataset.io.typed_values import cell_of, has_one_spelling
from fleetfeed.errors import DataError


class Snapshot:
    def __init__(self, root: str, storage: Storage, files: Mapping[str, File], text: bytes) -> None:
        self._root, self._storage, self._files = root, storage, files
        self._metadata = TableMetadataUtil.parse_raw(text.decode())
        self._schema = self._metadata.schema()
        self._written = columns.fields_as_written(self._schema)
        self._fields = {**self._written, **columns.fields_of(self._schema)}

    def table(self, wanted: Collection[str]) -> Table:
        defaults = {
            name: columns.value_of(field.initial_default, field.field_type)
            for name, field in self._fields.items()
            if field.initial_default is not None
        }
        if nested := [name for name in defaults if "." in name and columns.is_among(name, wanted)]:
            raise self._refusal(f"a default value for the nested field {nested[0]!r}")
        listed = list(self._data_files())
        live = {self._name_of(each): (each, spec) for each, spec in listed}
        if len(live) < len(listed):  # Its rows count twice there, and a listing has it once.
            raise self._refusal("one file twice")
        self._require_names_kept(live, wanted)
        partitions, unspelled = {}, set[str]()
        for name, each in live.items():
            values = defaults | self._partition_of(*each)
            partitions[name] = {key: cell_of(value) for key, value in values.items()}
            unspelled.update(key for key, value in values.items() if not has_one_spelling(value))
        names = frozenset(self._fields)
        folders = {field.name for spec in self._metadata.partition_specs for field in spec.fields}
        return Table("Iceberg table", partitions, names, names | folders, frozenset(unspelled))

    def new_input(self, location: str) -> Any:
        """All that pyiceberg asks of its `FileIO`."""
        iceberg_avro.require_sound(data := contents_of(self._file_at(location)))
        return SimpleNamespace(location=location, open=lambda: io.BytesIO(data))

    def _data_files(self) -> Iterator[tuple[Any, Any]]:
        """Each with its partition spec. An Avro file that is cut between blocks looks whole."""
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

    def _partition_of(self, data_file: Any, spec: Any) -> dict[str, object]:
        """Files that were added to the table, and not written by it, may lack these columns."""
        return {
            name: columns.value_of(
                data_file.partition[place], self._schema.find_type(field.source_id)
            )
            for place, field in enumerate(spec.fields)
            if isinstance(field.transform, IdentityTransform)
            and (name := self._schema.find_column_name(field.source_id))
        }

    def _require_names_kept(self, live: Mapping[str, Any], wanted: Collection[str]) -> None:
        """Iceberg finds a column by its id, and we by the name that it has in each file."""
        schemas = self._metadata.schemas
        has_whole_history = len(schemas) > max(each.schema_id for each in schemas)
        earlier = [*map(columns.fields_of, schemas), *map(columns.fields_as_written, schemas)]
        if has_whole_history and not any(columns.misread(f, self._fields, wanted) for f in earlier):
            return
        # The files may have been rewritten since, so they decide.
        for name, file in self._storage.walk([self._root], lambda _: False).items():
            if file and name in live:
                if live[name][0].file_format != FileFormat.PARQUET:
                    raise self._refusal("ORC files, and columns that were renamed or dropped")
                self._require_names_in(file, wanted)

    def _require_names_in(self, file: File, wanted: Collection[str]) -> None:
        from pyiceberg.io.pyarrow import pyarrow_to_schema

        with errors_named(file.path), file.open(threading.Event()) as source:
            schema = pyarrow.parquet.read_schema(io.BufferedReader(source))
        mapping = self._metadata.name_mapping()
        stored = columns.fields_of(
            pyarrow_to_schema(schema, mapping, downcast_ns_timestamp_to_us=True)
        )
        if (name := columns.misread(stored, self._fields, wanted)) is None:
            return
        for written, field in self._written.items():
            if field is self._fields.get(name) and written != name and written in stored:
                problem = f"Iceberg has written the column {name!r} as {written!r}"
                raise DataError(f"{problem}: use that name in Slot(columns=[...])", path=file.path)
        raise self._refusal(f"a column that was renamed or dropped ({name!r})")

    def _refusal(self, feature: str) -> DataError:
        return refusal("Iceberg", feature, self._storage.path_of(self._root))
