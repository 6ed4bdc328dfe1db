"""The columns that the slots want, and finding them among those of a file or a table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from fleetfeed.dataset.formats.targets import rules_of, target_of
from fleetfeed.dataset.io.file import File
from fleetfeed.dataset.schema.schema import Field
from fleetfeed.dataset.schema.variables import Variable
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
        # numpy writes its header as a comment.
        self._uncommented = next(iter(self._folded), "").removeprefix("#").strip()

    def index_of(self, name: str, slot: Variable) -> int | None:
        found = self._exact.get(name) or self._folded.get(name.casefold())
        if not found and name.casefold() == self._uncommented:
            found = [0]
        if not found and slot.dtype == "field" and name == "ins_id":
            found = self._folded.get("id")
        if found and len(found) > 1:
            raise NoColumn(f"{len(found)} columns are named {name!r}", slot.name)
        return found[0] if found else None


class WantedColumns:
    """The fields' columns in one row, as the native parsers number them."""

    def __init__(self, fields: Sequence[Field], settings: Settings) -> None:
        self.columns = [(field.slot, name) for field in fields for name in field.slot.columns]
        self.names = [name for _, name in self.columns]
        self.targets = [target_of(field, settings, len(field.slot.columns)) for field in fields]
        self.rules = rules_of(settings)

    def find(self, available: Sequence[str], file: File) -> list[int | None]:
        """Each column's index, or None if a default, a folder or the file's table stands in."""
        names, elsewhere = Names(available), Names({*file.partition, *file.absent})
        indices = [names.index_of(name, slot) for slot, name in self.columns]
        for (slot, name), index in zip(self.columns, indices, strict=True):
            if index is None and slot.default is None and elsewhere.index_of(name, slot) is None:
                shown = ", ".join(map(repr, available[:60])) + ", ..." * (len(available) > 60)
                advice = "Slot(columns=[...]) picks others, and default= stands in for it"
                raise NoColumn(
                    f"there is no column {name!r} ({advice}) among {shown:.900}", slot.name
                )
        return indices

    def partition_cells(self, file: File) -> list[bytes]:
        """For each column, the value that the file's folders give it. Most have none."""
        values = {name.casefold(): value for name, value in file.partition.items()}
        cells = (values.get(name.casefold()) or "" for name in self.names)
        return [cell.encode(errors="surrogateescape") for cell in cells]

    def unseen(self, seen: Iterable[object]) -> set[str]:
        """The names that no record had, and that no default stands in for."""
        columns = zip(self.columns, seen, strict=True)
        return {name for (slot, name), is_seen in columns if not is_seen and slot.default is None}
