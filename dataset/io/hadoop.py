"""HDFS and AFS, through the `hadoop` command. A path is an argument, never part of a script."""

import html
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from fleetfeed.dataset.io.file import File, folders_above
from fleetfeed.dataset.io.hidden import hides
from fleetfeed.dataset.io.pipe import PRIVATE_FILE, Command, run, shell_command
from fleetfeed.dataset.io.redaction import has_password, redacted
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError

_SERVER = re.compile(r"hdfs:(//[^/]*)?")
_GLOB_CHARACTER = re.compile(r"[\\*?\[\]{}]")
# The permissions, replication, owner and group, then the size, the time and the path.
_LS_LINE = re.compile(r"^([-d])[-rwxtT]{9}.*? (\d+) \d{4}-\d\d-\d\d \d\d:\d\d (hdfs:.*)$", re.M)
_NOT_THERE = re.compile(r"No such file or directory|Permission denied")
_PATHS_PER_CALL = 500  # Each call starts a JVM, but a command line cannot be of any length.


def is_downloaded(path: str) -> bool:
    return path.startswith(("hdfs:", "afs:"))


def server_to_list(path: str, settings: Settings) -> str | None:
    """None where only downloads are known to work: on AFS, and under a download_cmd."""
    _require_no_password(path)
    server = _SERVER.match(path)
    return server[0] if server and not _has_download_cmd(settings) else None


def download(path: str, settings: Settings, size: int | None = None, argument: str = "") -> File:
    if _has_download_cmd(settings):
        command = shell_command("download_cmd", settings.download_cmd, path)
    else:
        command = _hadoop(settings, ["-text" if path.endswith(".gz") else "-cat", argument or path])
    return File(redacted(path), size, command, url=path)


class HadoopStorage:
    """Its names are the paths on one server."""

    def __init__(self, server: str, paths: Iterable[str], settings: Settings) -> None:
        """Looks up together all of the `paths` that are no globs, as there may be thousands."""
        self._server, self._settings = server, settings
        plain = [path for path in paths if not _GLOB_CHARACTER.search(path)]
        self._sizes = self._list("-d", plain, forgives=lambda _: True)

    def match(self, path: str) -> dict[str, File | None]:
        if _GLOB_CHARACTER.search(path):
            sizes = self._list("-d", [path])
            return {
                name: None if size is None else self._file(name, size)
                for name, size in sizes.items()
                if not hides(path, name)
            }
        name = _name_of(path)
        if name in self._sizes and self._sizes[name] is None:
            return {name: None}
        # If it could not be listed, its download either says why, or works: old clients lack -d.
        return {name: download(path, self._settings, self._sizes.get(name))}

    def walk(self, folders: Sequence[str], skips: Callable[[str], bool]) -> dict[str, File | None]:
        found, tops = {}, set(folders)
        for name, size in self._list("-R", list(map(self._argument, folders))).items():
            top = next((folder for folder in folders_above(name) if folder in tops), "")
            if not any(map(skips, name.removeprefix(top).split("/"))):
                found[name] = None if size is None else self._file(name, size)
        return found

    def existing(self, folders: Sequence[str]) -> set[str]:
        sizes = self._list("-d", list(map(self._argument, folders)), forgives=_is_not_there)
        return {name for name, size in sizes.items() if size is None}

    def files_starting(self, folders: Sequence[str], stems: tuple[str, ...]) -> dict[str, File]:
        globs = [f"{self._argument(folder)}/{stem}*" for folder in folders for stem in stems]
        sizes = self._list("-d", globs, forgives=_is_not_there)
        return {name: self._file(name, size) for name, size in sizes.items() if size is not None}

    def links_along(self, name: str) -> list[tuple[str, str]]:
        return []

    def name_of(self, path: str) -> str:
        return _name_of(path)

    def path_of(self, name: str) -> str:
        return redacted(self._server + name)

    def _file(self, name: str, size: int) -> File:
        return download(self._server + name, self._settings, size, self._argument(name))

    def _argument(self, name: str) -> str:
        """Hadoop takes every path for a glob."""
        return self._server + _GLOB_CHARACTER.sub(r"\\\g<0>", name)

    def _list(
        self, option: str, paths: list[str], forgives: Callable[[str], bool] = lambda _: False
    ) -> dict[str, int | None]:
        """The size of each file, and None for each folder."""
        sizes = {}
        for first in range(0, len(paths), _PATHS_PER_CALL):
            some = paths[first : first + _PATHS_PER_CALL]
            output = run(
                _hadoop(self._settings, ["-ls", option, *some]), redacted(some[0]), forgives
            )
            for kind, size, path in _LS_LINE.findall(output):
                sizes[_name_of(path)] = None if kind == "d" else int(size)
        return sizes


def _require_no_password(path: str) -> None:
    if is_downloaded(path) and has_password(path):
        raise ConfigError(
            f"{redacted(path)} holds a password, which every user of this host could read on the "
            'command line of its download: leave it out, and set fs_ugi="user,password"'
        )


def _has_download_cmd(settings: Settings) -> bool:
    # `cat`, which is Paddle's default, could never read such a path.
    return settings.download_cmd.strip() not in ("", "cat")


def _hadoop(settings: Settings, request: list[str]) -> Command:
    home = os.environ.get("HADOOP_HOME")
    arguments = [os.path.join(home, "bin", "hadoop") if home else "hadoop", "fs"]
    private = {"hadoop.job.ugi": settings.fs_ugi}
    if has_password(settings.fs_name):
        private["fs.default.name"] = settings.fs_name
    elif settings.fs_name:  # A wrapper that loses the file must still read the right cluster.
        arguments += ["-D", f"fs.default.name={settings.fs_name}"]
    if configuration := _configuration(private):
        arguments += ["-conf", PRIVATE_FILE]
    arguments += ["-Ddfs.client.block.write.retries=15", "-Ddfs.rpc.timeout=500000", *request]
    secrets = settings.fs_ugi, html.escape(settings.fs_ugi)
    return Command(arguments[0], arguments, private_file=configuration, secrets=secrets)


def _configuration(properties: Mapping[str, str]) -> bytes:
    """As in core-site.xml. It is empty if none is set."""
    entries = "".join(
        f"<property><name>{name}</name><value>{html.escape(value)}</value></property>"
        for name, value in properties.items()
        if value
    )
    return os.fsencode(entries and f"<configuration>{entries}</configuration>")


def _name_of(path: str) -> str:
    return posixpath.normpath("/" + _SERVER.sub("", path, count=1).lstrip("/"))


def _is_not_there(stderr: str) -> bool:
    complaints = [line for line in stderr.splitlines() if line.startswith("ls: ")]
    return bool(complaints) and all(map(_NOT_THERE.search, complaints))
