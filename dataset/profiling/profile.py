"""The result of `profile`."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.dataset.io.atomic import written_whole
from fleetfeed.dataset.io.redaction import redacted
from fleetfeed.dataset.profiling import charts, page
from fleetfeed.dataset.profiling.comparison import Comparison, Source
from fleetfeed.dataset.profiling.slot_profile import SlotProfile
from fleetfeed.dataset.profiling.table import table_of
from fleetfeed.errors import ConfigError

_PAGE_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+)?html\b", re.IGNORECASE)


class Profile(Mapping[str, SlotProfile]):
    """Maps the name of each slot and feature to its figures. It prints as a table.

    With `against`, the names begin with what has moved most. A notebook shows the page that
    `save` writes.

    Attributes:
        rows (int): The number of rows on all trainers.

    Examples:
        >>> print(ds.profile())
        5 rows
        <BLANKLINE>
        name   type     missing  unknown  distinct  length        most frequent
        label  int64    0%       -        2         1             0 (60.0%)
        tags   int64[]  20.0%    -        3         1.2 (0 to 2)  7 (33.3%)
    """

    def __init__(self, shown: Comparison) -> None:
        self._shown, self.rows = shown, shown.source.rows

    def __getitem__(self, name: str) -> SlotProfile:
        return self._shown.entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._shown.entries)

    def __len__(self) -> int:
        return len(self._shown.entries)

    def __repr__(self) -> str:
        return table_of(self._shown)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Draws one HTML file, whole or not at all, which has no scripts and needs no network.

        It shows frequent values, so only you can read a new file. One that replaces another keeps
        that one's permissions.

        Args:
            path: A local path.

        Raises:
            ConfigError: `fleetfeed[plot]` is not installed, or the file has other data than a page.
            DataError: The file cannot be written.

        Examples:
            >>> ds.profile().save("report.html")
        """
        path, sources = checks.path("path", path), (self._shown.source, self._shown.against)
        require_replaceable(path, (file for each in sources if each for file in each.files))
        text = page.document(self._shown)
        with written_whole(path) as file:
            file.write(text.encode())

    def _repr_html_(self) -> str | None:
        """With None, a notebook shows the table."""
        try:
            charts.require_matplotlib()
        except ConfigError:
            return None
        return page.fragment(self._shown)

    @classmethod
    def _of(cls, entries: Mapping[str, SlotProfile], files: Iterable[str]) -> "Profile":
        rows = max((int(each._gaps.rows) for each in entries.values()), default=0)
        return cls(Comparison(entries, Source(rows, tuple(map(redacted, files)))))

    def _beside(self, other: "Profile") -> "Profile":
        return Profile(self._shown.beside(other._shown))

    @property
    def _summary(self) -> str:
        """The same on ranks that have the same profile."""
        facts = sorted((name, each._gaps, each._values.top) for name, each in self.items())
        return f"a profile of {self.rows} rows (hash {_native.xxh64(ascii(facts).encode(), 0):x})"


def require_replaceable(path: str, inputs: Iterable[str]) -> None:
    """With `--html *.csv`, a shell makes the first log the page's path."""
    if not os.path.exists(path) or os.path.isdir(path):
        return
    if any(os.path.exists(each) and os.path.samefile(each, path) for each in inputs):
        problem = "is one of the files to profile"
    elif not _is_page_or_empty(path):
        problem = "is no HTML page"
    else:
        return
    raise ConfigError(
        f"the page would replace {path!r}, which {problem}: give it a path of its own, such as "
        "report.html"
    )


def _is_page_or_empty(path: str) -> bool:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return not (start := file.read(1024)) or bool(_PAGE_START.match(start))
    return False
