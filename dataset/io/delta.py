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

from fleetfeed.dataset.io.file import File, Storage, errors_named
from fleetfeed.dataset.io.pipe import Command, run
from fleetfeed.dataset.io.table import Table, is_absolute, refusal, within
from fleetfeed.errors import ConfigError, DataError

LOG = "_delta_log"
_COPIES_AT_ONCE = 4
_COMMIT_OR_CHECKPOINT = re.compile(r"(\d{20})\.(json|checkpoint\..*)")
_SCRIPT = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from fleetfeed.dataset.io.delta_log import main; main(sys.argv[1])"
)


def read_delta(root: str, storage: Storage) -> Table:
    """deltalake gets a local copy of the log, so it needs no credentials and no store's client."""
    path = storage.path_of(root)
    if not (find_spec("deltalake") and find_spec("pyarrow")):
        raise ConfigError(f"{path} is a Delta table, which needs fleetfeed[delta]")
    found = storage.walk([f"{root}/{LOG}"], lambda name: name.startswith("."))
    log = {name.removeprefix(f"{root}/{LOG}/"): file for name, file in found.items() if file}
    with errors_named(path), tempfile.TemporaryDirectory() as folder:
        with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
            list(pool.map(lambda name: _copy(log[name], Path(folder, LOG, name)), _needed(log)))
        arguments = [sys.executable, "-c", _SCRIPT, folder, *map(str, sys.path)]
        table = json.loads(run(Command("the reader of the Delta log", arguments), path))
    if refused := table.get("refused"):
        raise refusal("Delta", refused, path)
    partitions = {}
    for uri, partition in table["files"].items():
        if (name := within(unquote(uri), [root]) if is_absolute(uri) else unquote(uri)) is None:
            raise refusal("Delta", "files outside its folder, as a shallow clone does", path)
        partitions[f"{root}/{name}"] = partition
    columns = frozenset(table["columns"])
    return Table("Delta table", partitions, columns, columns, frozenset(table["unspelled"]))


def _needed(log: Mapping[str, File]) -> list[str]:
    """The last checkpoint and the commits since. The history before it may be far longer."""
    versions = {name: int(m[1]) for name in log if (m := _COMMIT_OR_CHECKPOINT.fullmatch(name))}
    checkpoints = [version for name, version in versions.items() if ".checkpoint." in name]
    # The newest may still lack some of its parts, so the one before it comes along.
    first = sorted({0, *checkpoints})[-2:][0]
    sidecars = [name for name in log if re.fullmatch(r"_sidecars/[^/]+\.parquet", name)]
    return [name for name, version in versions.items() if version >= first] + sidecars


def _copy(file: File, target: Path) -> None:
    if file.size == 0:  # deltalake would take it for a commit that changes nothing.
        problem = "this part of a Delta log is empty, so it is cut short or still being written"
        raise DataError(problem, path=file.path)
    target.parent.mkdir(parents=True, exist_ok=True)
    with file.open(threading.Event()) as source, target.open("wb") as copy:
        shutil.copyfileobj(source, copy)
