"""The job of spill.py in DuckDB, on two threads: python peer_spill.py LIMIT PARQUET_FILE..."""

import json
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import pyarrow  # noqa: F401 - so that importing it is neither timed nor counted as memory.
from measuring import process_status, reset_peak_memory
from workloads import bit_sum

BATCH_ROWS = 16_384
# Times the limit. DuckDB gets the first that is enough, which the limit itself is not.
ALLOWANCES = 1.25, 1.5, 2


def shuffle_and_pass(limit: int, files: list[str]) -> dict[str, float]:
    """Through a relation, which streams its result. With `execute` it runs out of memory."""
    settings = {"threads": 2, "memory_limit": f"{limit}B", "preserve_insertion_order": False}
    with (
        tempfile.TemporaryDirectory(dir=Path(files[0]).parent) as folder,
        duckdb.connect(config={**settings, "temp_directory": f"{folder}/spill"}) as connection,
    ):
        started = time.perf_counter()
        query = "SELECT * EXCLUDE (number) FROM log ORDER BY hash(number, 1)"
        rows = connection.read_parquet(files).query("log", query)
        columns = (column for batch in rows.to_arrow_reader(BATCH_ROWS) for column in batch.columns)
        total = sum(bit_sum(column.to_numpy()) for column in columns) % 2**64
        return {"seconds": time.perf_counter() - started, "bit_sum": total}


def main(limit: str, *files: str) -> None:
    idle = process_status("RssAnon")
    for allowance in ALLOWANCES:
        reset_peak_memory()
        try:
            result = shuffle_and_pass(int(int(limit) * allowance), list(files))
        except (duckdb.OutOfMemoryException, OSError) as error:  # Arrow's reader raises the latter.
            print(error, file=sys.stderr)
        else:
            peak = process_status("VmHWM") - process_status("RssFile") - idle
            print(json.dumps(result | {"peak": peak, "allowance": allowance}))
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
