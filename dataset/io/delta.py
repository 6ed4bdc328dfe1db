"""Delta tables, whose log says which of the files in their folder count."""

import json
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from fleetfeed.dataset.io.file import File, Storage, errors_named, folders_above
from fleetfeed.dataset.io.hive import Partition, partition_of
from fleetfeed.dataset.io.pipe import Command, run
from fleetfeed.errors import ConfigError, DataError

LOG = "_delta_log"
_COPIES_AT_ONCE = 4
_COMMIT_OR_CHECKPOINT = re.compile(r"(\d{20})\.(json|checkpoint\..*)")
_ABSOLUTE = re.compile(r"/|[a-z][a-z0-9+.-]*:/")
_SCRIPT = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from fleetfeed.dataset.io.delta_log import main; main(sys.argv[1])"
)


class DeltaTable:
    def __init__(self, columns: frozenset[str], partitions: Mapping[str, Partition]) -> None:
        """There is a partition for each live file, by its name in the storage."""
        self.columns, self.partitions = columns, partitions
        self.files_under: dict[str, list[str]] = {}
        for name in partitions:
            for folder in folders_above(name):
                self.files_under.setdefault(folder, []).append(name)


def read_delta(root: str, storage: Storage) -> DeltaTable:
    """deltalake gets a local copy of the log, so it needs no credentials and no store's client."""
    path = storage.path_of(root)
    if not (find_spec("deltalake") and find_spec("pyarrow")):
        raise ConfigError(f"{path} is a Delta table, which needs fleetfeed[delta]")
    log = storage.walk([f"{root}/{LOG}"], lambda name: name.startswith("."))
    log = {name.removeprefix(f"{root}/{LOG}/"): file for name, file in log.items()}
    with errors_named(path), tempfile.TemporaryDirectory() as folder:
        with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
            list(pool.map(lambda name: _copy(log[name], Path(folder, LOG, name)), _needed(log)))
        arguments = [sys.executable, "-c", _SCRIPT, folder, *map(str, sys.path)]
        table = json.loads(run(Command("the reader of the Delta log", arguments), path))
    if any(map(_ABSOLUTE.match, table.get("files", ()))):
        table["refused"] = "files outside its folder, as a shallow clone does"
    if refused := table.get("refused"):
        raise DataError(
            f"this Delta table uses {refused}, so its files cannot be read as they are; "
            "write its rows to a new table or to plain Parquet",
            path=path,
        )
    columns = frozenset(table["columns"])
    outer = {name: value for name, value in partition_of(f"{path}/").items() if name not in columns}
    files = table["files"].items()
    return DeltaTable(columns, {f"{root}/{unquote(name)}": outer | own for name, own in files})


def _needed(log: Mapping[str, File]) -> list[str]:
    """The last checkpoint and the commits since. The history before it may be far longer."""
    versions = {name: int(m[1]) for name in log if (m := _COMMIT_OR_CHECKPOINT.fullmatch(name))}
    checkpoints = [version for name, version in versions.items() if ".checkpoint." in name]
    # The newest may still lack some of its parts, so the one before it comes along.
    first = sorted({0, *checkpoints})[-2:][0]
    sidecars = [name for name in log if re.fullmatch(r"_sidecars/[^/]+\.parquet", name)]
    return [name for name, version in versions.items() if version >= first] + sidecars


def _copy(file: File, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with file.open(threading.Event()) as source, target.open("wb") as copy:
        shutil.copyfileobj(source, copy)
