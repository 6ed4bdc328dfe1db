"""The job of spill.py in DuckDB, on two threads: python peer_spill.py LIMIT PARQUET_FILE..."""

import json
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import pyarrow  # noqa: F401 - so that importing it is neither timed nor counted as memory.
from measuring import process_status
from workloads import bit_sum

BATCH_ROWS = 16_384


def main(limit: str, *files: str) -> None:
    """Through a relation, which streams its result. With `execute` it runs out of memory."""
    with tempfile.TemporaryDirectory(dir=Path(files[0]).parent) as folder:
        settings = {"threads": 2, "memory_limit": f"{limit}B", "temp_directory": f"{folder}/spill"}
        connection = duckdb.connect(config={**settings, "preserve_insertion_order": False})
        idle, started = process_status("RssAnon"), time.perf_counter()
        query = "SELECT * EXCLUDE (number) FROM log ORDER BY hash(number, 1)"
        rows = connection.read_parquet(list(files)).query("log", query)
        columns = (column for batch in rows.to_arrow_reader(BATCH_ROWS) for column in batch.columns)
        total = sum(bit_sum(column.to_numpy()) for column in columns) % 2**64
        seconds = time.perf_counter() - started
        peak = process_status("VmHWM") - process_status("RssFile") - idle
    print(json.dumps({"seconds": seconds, "peak": peak, "bit_sum": total}))


if __name__ == "__main__":
    main(*sys.argv[1:])
