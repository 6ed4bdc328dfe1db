"""Prints as JSON what deltalake reads in a log. It runs in a process of its own.

That is because deltalake panics in a process forked from one that has used it, as a DataLoader's
workers would be.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from fleetfeed.dataset.io.typed_values import cell_of, has_one_spelling

# Features that leave each live file a plain Parquet file. For the first two, that is checked.
_READABLE = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
}


def main(folder: str) -> None:
    try:
        print(json.dumps(_describe(folder)))
    except Exception as error:
        raise SystemExit(str(error)) from None


def _describe(folder: str) -> dict[str, Any]:
    import pyarrow
    from deltalake import DeltaTable

    table = DeltaTable(folder)
    features = set(table.protocol().reader_features or ())
    if unknown := features - _READABLE:
        return {"refused": f"the features {sorted(unknown)}"}
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        return {"refused": "column mapping"}
    actions = pyarrow.table(table.get_add_actions())
    paths = actions["path"].to_pylist() if actions.num_rows else []
    if paths and "deletionVectors" in features and _may_have_deletions(actions):
        return {"refused": "deletion vectors"}
    partitions = {
        name: list(map(_unescaped, actions["partition"].combine_chunks().field(name).to_pylist()))
        for name in (table.metadata().partition_columns if paths else ())
    }
    return {
        "columns": list(_names_in(json.loads(table.schema().to_json()))),
        "unspelled": [
            name for name, values in partitions.items() if not all(map(has_one_spelling, values))
        ],
        "files": {
            path: {name: cell_of(values[row]) for name, values in partitions.items()}
            for row, path in enumerate(paths)
        },
    }


def _names_in(kind: Any, above: str = "") -> Iterator[str]:
    """As slots name them: without the steps into lists, and with a map's keys and values."""
    match kind:
        case {"fields": fields}:
            parts = {field["name"]: field["type"] for field in fields}
        case {"keyType": keys, "valueType": values}:
            parts = {"keys": keys, "values": values}
        case {"elementType": items}:
            yield from _names_in(items, above)
            return
        case _:
            return
    for name, part in parts.items():
        yield above + name
        yield from _names_in(part, f"{above}{name}.")


def _unescaped(value: object) -> object:
    r"""deltalake writes each byte of a binary partition as \u0061, and reads that text back."""
    if isinstance(value, bytes) and re.fullmatch(rb"(\\u00[0-9A-Fa-f]{2})+", value):
        return value.decode("unicode_escape").encode("latin-1")
    return value


def _may_have_deletions(actions: Any) -> bool:
    """Before 1.7, deltalake does not tell which files have a deletion vector."""
    name = "deletion_vector"
    return name not in actions.column_names or actions[name].null_count < actions.num_rows
