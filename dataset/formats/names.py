"""The columns that the slots want, and finding them among those of a file or a table."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from fleetfeed import _native
from fleetfeed.dataset.io.file import File
from fleetfeed.dataset.schema.schema import Field
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import DataError


class NoColumn(Exception):
    def __init__(self, problem: str, slot: str) -> None:
        super().__init__(problem)
        self.slot = slot

    def in_file(self, path: str) -> DataError:
        return DataError(str(self), path=path or None, slot=self.slot)


class Names:
    """Finds a name among some. The exact name wins, and otherwise case does not matter."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._folded: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(names):
            self._exact[name].append(index)
            self._folded[name.strip().casefold()].append(index)

    def index_of(self, name: str, field: Field) -> int | None:
        found = self._exact.get(name) or self._folded.get(name.casefold())
        if not found and field.is_text and name == "ins_id":
            found = self._folded.get("id")
        if found and len(found) > 1:
            raise NoColumn(f"{len(found)} columns are named {name!r}", field.name)
        return found[0] if found else None


class WantedColumns:
    """The fields' columns in one row, as the native parsers number them."""

    def __init__(self, fields: Sequence[Field], settings: Settings) -> None:
        self.columns = [(field, name) for field in fields for name in field.columns]
        self.names = [name for _, name in self.columns]
        self.targets = [_target_of(field, settings.time_format) for field in fields]
        self.rules = _native.CellRules(
            settings.missing_value,
            settings.null_values,
            settings.list_separator,
            settings.decimal == ",",
        )

    def find(self, available: Sequence[str], file: File) -> list[int | None]:
        """Each column's index, or None if the file's folder or its table stands in for it."""
        names, elsewhere = Names(available), Names({*file.partition, *file.absent})
        indices = []
        for field, name in self.columns:
            indices.append(index := names.index_of(name, field))
            if index is None and elsewhere.index_of(name, field) is None:
                shown = ", ".join(map(repr, available[:60])) + ", ..." * (len(available) > 60)
                problem = f"there is no column {name!r} (Slot(columns=[...]) picks others) among"
                raise NoColumn(f"{problem} {shown:.900}", field.name)
        return indices

    def partition_cells(self, file: File) -> list[bytes]:
        """For each column, the value that the file's folders give it. Most have none."""
        values = {name.casefold(): value for name, value in file.partition.items()}
        cells = (values.get(name.casefold()) or "" for name in self.names)
        return [cell.encode(errors="surrogateescape") for cell in cells]

    def unseen(self, seen: Iterable[object]) -> set[str]:
        return {name for name, is_seen in zip(self.names, seen, strict=True) if not is_seen}


def _target_of(field: Field, time_format: str | Mapping[str, str]) -> _native.Target:
    is_by_slot = isinstance(time_format, Mapping)
    own = time_format.get(field.name, "") if isinstance(time_format, Mapping) else time_format
    holds_only_times = is_by_slot and bool(own)
    return _native.Target(field.input, field.hashed, len(field.columns), own, holds_only_times)
