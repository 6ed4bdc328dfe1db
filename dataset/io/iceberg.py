"""Which of the metadata files in an Iceberg table's folder is the current one."""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping
from importlib.util import find_spec

from fleetfeed.common.messages import describe
from fleetfeed.dataset.io.file import File, Storage
from fleetfeed.dataset.io.hidden import is_hidden
from fleetfeed.dataset.io.table import Table, contents_of
from fleetfeed.errors import ConfigError, DataError, FleetFeedError

FOLDER = "metadata"
METADATA_FILE = re.compile(rf"/{FOLDER}/[^/]+\.metadata\.json(\.gz)?$")
_MANIFEST_LIST = re.compile(r"/snap-\d+-[^/]*\.avro$")
_NUMBERED = re.compile(
    rf"/{FOLDER}/(?:v(\d+)|(\d+)-[-0-9a-f]{{36}})(?:\.gz)?\.metadata\.json(?:\.gz)?$"
)


def metadata_in(root: str, storage: Storage) -> dict[str, File]:
    """All files of the table's metadata, or none if the folder is no table."""
    folder = f"{root}/{FOLDER}"
    try:
        # Anybody may have a large folder of that name, so only Iceberg's stems are listed.
        signs = storage.files_starting([folder], ("0", "v", "snap-"))
    except DataError as error:
        # It may be somebody else's, and merely lie beside the data.
        if not storage.existing([f"{root}/data"]):
            return {}
        raise DataError(
            f"this may be an Iceberg table, but its folder {FOLDER} cannot be listed ({error}); "
            "mend that, or name each file to read",
            path=storage.path_of(root),
        ) from None
    if not (_numbers_of(root, signs) or any(map(_MANIFEST_LIST.search, signs))):
        return {}
    return {name: file for name, file in storage.walk([folder], is_hidden).items() if file}


def read_iceberg(
    root: str,
    storage: Storage,
    files: Mapping[str, File],
    wanted: Collection[str],
    version: str = "",
) -> Table:
    """`wanted` are the columns that will be read. `version` is the name of a metadata file."""
    path = storage.path_of(root)
    if not (find_spec("pyiceberg") and find_spec("pyarrow")):
        raise ConfigError(f"{path} is an Iceberg table, which needs fleetfeed[iceberg]")
    from fleetfeed.dataset.io.iceberg_snapshot import Snapshot

    try:
        metadata = contents_of(files[version or _current(root, files, path)])
        return Snapshot(root, storage, files, metadata).table(wanted)
    except FleetFeedError:
        raise
    except Exception as error:  # pyiceberg has no type of its own for damage.
        problem = f"cannot read the metadata of this Iceberg table: {describe(error):.500}"
        raise DataError(f"{problem}; restore it, or name the files to read", path=path) from None


def _numbers_of(root: str, files: Mapping[str, File]) -> dict[str, int]:
    found = {name: _NUMBERED.match(name, len(root)) for name in files}
    return {name: int(each[1] or each[2]) for name, each in found.items() if each}


def _current(root: str, files: Mapping[str, File], path: str) -> str:
    """The one with the highest number. Only a catalog could choose between rivals."""
    if numbers := _numbers_of(root, files):
        counts, ordered = Counter(numbers.values()), sorted(numbers, key=numbers.__getitem__)
        # Lost races share their numbers with the winners, and a new table with a dropped one.
        rivals = {ordered[0], ordered[-1], *(name for name in numbers if counts[numbers[name]] > 1)}
        tables = {json.loads(contents_of(files[name])).get("table-uuid") for name in rivals}
        if counts[numbers[ordered[-1]]] == 1 and len(tables - {None}) <= 1:
            return ordered[-1]
    raise DataError(
        "several metadata files could be the current one of this Iceberg table; in place of the "
        "folder, name the .metadata.json file that its catalog gives as metadata_location",
        path=path,
    )
