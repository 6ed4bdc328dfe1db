"""What a dataset was told to read, and the files or parts of files that this comes to."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fleetfeed.dataset.formats.instant import InstantReader
from fleetfeed.dataset.formats.reader import Reader
from fleetfeed.dataset.formats.registry import READERS
from fleetfeed.dataset.formats.tables import TableReader
from fleetfeed.dataset.io.file import File
from fleetfeed.dataset.io.listing import find_files
from fleetfeed.dataset.io.pieces import Piece
from fleetfeed.dataset.io.redaction import unsigned
from fleetfeed.dataset.io.sharing import share_of
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError


class Inputs(NamedTuple):
    reader_type: type[Reader]
    pieces: list[Piece]  # One for each file.
    # Describes the files that were shared out, if they were. Ranks that differ would lose rows.
    shared_files: str = ""
    listed: tuple[str, ...] = ()  # As they were given.
    files: Sequence[File] = ()  # Those of all trainers.

    @property
    def folder(self) -> str:
        """Where relative paths begin."""
        is_relative = (each.file.version and not os.path.isabs(each.path) for each in self.pieces)
        return os.getcwd() if any(is_relative) else ""


@dataclass(frozen=True)
class Listing:
    paths: tuple[str, ...] = field(default=(), repr=False)  # A URL may hold a secret.
    place: tuple[int, int] | None = None  # This rank and the world size, under `share_among`.
    table: dict[str, Any] | None = None

    def __bool__(self) -> bool:
        return bool(self.paths) or self.table is not None

    def resolve(self, settings: Settings) -> Inputs:
        if self.table is not None:
            if settings.binary:
                raise ConfigError("a dataset of binary files cannot read a table")
            return Inputs(TableReader, [Piece(File("", None), data=self.table)])
        reader_type = InstantReader if settings.binary else READERS[settings.data_format]
        files = find_files(self.paths, settings)
        pieces = [Piece(file) for file in files]
        if self.place is None:
            return Inputs(reader_type, pieces, listed=self.paths, files=files)
        answers: list[bool] = []

        def can_split(piece: Piece) -> bool:
            answers.append(reader_type.can_split(piece, settings))
            return answers[-1]

        own = share_of(pieces, *self.place, can_split)
        # Without folders and signatures: each rank may have mounts and credentials of its own.
        names = (os.path.basename(unsigned(file.key)) for file in files)
        facts = list(names), [file.size for file in files], answers, self.place[1]
        digest = hashlib.sha256(ascii(facts).encode()).hexdigest()[:8]
        size = sum(file.size or 0 for file in files)
        shared = f"{len(files)} files of {size} bytes (hash {digest})"
        return Inputs(reader_type, own, shared, files=files)
