"""A name that no record has is more likely misspelt than always missing."""

import threading
from contextlib import closing, suppress

from fleetfeed import _native
from fleetfeed.dataset.formats.findings import Findings
from fleetfeed.dataset.formats.lines import BadText
from fleetfeed.dataset.io.pieces import Piece
from fleetfeed.dataset.loading.inputs import Inputs
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import DataError

_MOST_FILES, _MOST_BYTES = 64, 64 << 20


def require_seen(unseen: set[str], inputs: Inputs, schema: Schema, settings: Settings) -> None:
    """`unseen` are the names that this reader's part of the files lacked."""
    if unseen and inputs.pieces != [Piece(file) for file in inputs.files]:
        unseen = _unseen_elsewhere(unseen, inputs, schema, settings)
    for field in schema.fields:
        if names := [name for name in field.slot.columns if name in unseen]:
            advice = "give the slot a default, such as default=[], if the files may lack it"
            if names[0].endswith(".values"):
                advice = "read the keys too, if they are the values of a map"
            raise DataError(
                f"no record has a value named {names[0]!r}: check its spelling, or {advice}",
                slot=field.slot.name,
            )


def _unseen_elsewhere(
    unseen: set[str], inputs: Inputs, schema: Schema, settings: Settings
) -> set[str]:
    """A small part may lack a rare name by chance, so this looks at the start of every file."""
    # A named pipe would give up rows that belong to another trainer.
    files = [file for file in inputs.files if file.size is not None or not file.is_local]
    files = files[:: 1 + len(files) // _MOST_FILES]
    writer = _native.RowWriter(schema.native, False)
    reader = inputs.reader_type(schema, settings, writer, Findings())
    for file in files:
        chunks = reader.read(Piece(file), threading.Event())
        # The trainer that owns a bad line reports it.
        with suppress(_native.BadLine, BadText, DataError), closing(chunks):
            for chunk in chunks:
                writer.take()
                if not (unseen := unseen & reader.unseen_names()):
                    return unseen
                if chunk.piece_bytes * len(files) > _MOST_BYTES:
                    break
    return unseen
