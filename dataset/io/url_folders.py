"""The folders of one fsspec file system, each listed to its last page, or else an error.

fsspec's shortcuts would lose rows: `glob` and `walk` pass over a folder whose listing fails, and
`info` takes a first page without keys for a folder that is not there.
"""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Entry = Mapping[str, Any]
_FOLDER: Entry = {"type": "directory"}
_FLAT = {"s3", "gs", "abfs"}  # Stores that list all keys with a prefix in one go.


@dataclass
class Folder:
    """What is right in it, by those last parts of the names."""

    files: dict[str, Entry] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)

    def add(self, name: str, entry: Entry) -> None:
        if entry["type"] == "directory":
            self.folders.add(name)
        else:
            self.files[name] = entry
        # Some tools mark a folder with an empty object of its name.
        if name in self.folders and not self.files.get(name, {}).get("size"):
            self.files.pop(name, None)


class Folders:
    """Remembers what it has listed. A folder that is not there is empty."""

    def __init__(self, system: Any) -> None:
        system.invalidate_cache()
        self._system, self._is_flat = system, bool(_FLAT & protocols_of(system))
        self._whole: dict[str, Folder] = {}
        self._deep: set[str] = set()  # All under these is listed too.

    def listed(self, name: str, stem: str = "", deep: bool = False) -> Folder:
        """At least what begins with `stem`. `deep` says that all under it will be asked for."""
        if self._is_flat and name and deep and name not in self._deep:
            return self._list_keys(name, "")
        if name not in self._whole:
            if self._is_flat and name and stem:
                return self._list_keys(name, stem)
            self._whole[name] = self._list_level(name)
        return self._whole[name]

    def is_folder(self, name: str) -> bool:
        parent, last = posixpath.split(name)
        if parent in self._whole or (self._is_flat and parent):
            try:
                return last in self.listed(parent, f"{last}/").folders
            except PermissionError:  # A table's log may be locked, and yet be seen from above.
                return last in self.listed(parent).folders
        try:
            return bool(self._followed(self._system.info(name))["type"] == "directory")
        except (FileNotFoundError, NotADirectoryError):
            return False

    def _list_level(self, name: str) -> Folder:
        folder = Folder()
        try:
            entries = self._system.ls(name, detail=True)
        except (FileNotFoundError, NotADirectoryError):
            return folder
        for entry in entries:
            # A file lists itself, and so does the object that marks a folder.
            if (path := entry["name"].rstrip("/")).strip("/") != name.strip("/"):
                is_marker = path != entry["name"]
                folder.add(
                    posixpath.basename(path), _FOLDER if is_marker else self._followed(entry)
                )
        return folder

    def _list_keys(self, name: str, stem: str) -> Folder:
        found = {name: Folder()}
        for key, entry in self._system.find(name, prefix=stem, detail=True).items():
            if key.startswith(f"{name}/{stem}"):
                parent, (*middle, last) = name, key.removeprefix(f"{name}/").split("/")
                for part in middle:
                    found[parent].add(part, _FOLDER)
                    found.setdefault(parent := f"{parent}/{part}", Folder())
                if last:
                    found[parent].add(last, entry)
        top = found.pop(name) if stem else found[name]
        self._whole |= found
        self._deep |= found.keys()
        return top

    def _followed(self, entry: Entry) -> Entry:
        return self._system.info(entry["name"]) if entry.get("islink") else entry


def protocols_of(system: Any) -> set[str]:
    return {system.protocol} if isinstance(system.protocol, str) else set(system.protocol)
