"""Prints as JSON what deltalake reads in a log. It runs in a process of its own.

That is because deltalake panics in a process forked from one that has used it, as a DataLoader's
workers would be.
"""

import json
from collections.abc import Iterator
from typing import Any

from fleetfeed.dataset.io.hive import cell_of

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
        name: actions["partition"].combine_chunks().field(name).to_pylist()
        for name in (table.metadata().partition_columns if paths else ())
    }
    return {
        "columns": list(_names_in(json.loads(table.schema().to_json()))),
        "files": {
            path: {name: cell_of(values[row]) for name, values in partitions.items()}
            for row, path in enumerate(paths)
        },
    }


def _names_in(struct: dict[str, Any], above: str = "") -> Iterator[str]:
    """Not those in lists, where a field that is absent would have to be a null for each item."""
    for field in struct["fields"]:
        yield above + field["name"]
        if isinstance(kind := field["type"], dict) and kind["type"] == "struct":
            yield from _names_in(kind, f"{above}{field['name']}.")


def _may_have_deletions(actions: Any) -> bool:
    """Before 1.7, deltalake does not tell which files have a deletion vector."""
    name = "deletion_vector"
    return name not in actions.column_names or actions[name].null_count < actions.num_rows
