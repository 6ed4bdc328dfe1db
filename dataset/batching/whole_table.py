"""`to_arrow`: all of a trainer's rows as one table."""

from collections.abc import Callable, Iterable
from typing import Any

from fleetfeed import _native
from fleetfeed.dataset.batching.room import Room
from fleetfeed.dataset.schema.arrow_table import pyarrow
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.computed import Compiled, Computed
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.store.budget import Budget, Gauge, shortage
from fleetfeed.errors import DataError

_WORK, _CURE = "to_arrow", "write the rows batch by batch, with batch.to_arrow()"


def whole_table(
    stored: Schema,
    stores: Iterable[_native.Store],
    count: int,
    features: Computed | None,
    budget: Budget,
    draws: Callable[[], _native.Draws],
) -> Any:
    """Its chunks are the kernels' own buffers. `count` is 0 if the rows have yet to be read."""
    program, schema, needs_draws = features._adopt(stored) if features else Compiled(None, stored)
    maker = _native.BatchMaker(stored.native, 0, program, draws() if needs_draws else None)
    schema, budget = schema.members or schema, budget.for_result()
    budget.require(count * schema.least_batch_bytes, _WORK, _CURE)

    def table_of(transposed: "_native._Transposed") -> Any:
        return Batch(schema, Columns(schema, transposed, is_kept_whole=True)).to_arrow()

    room, gauge = Room(budget, _WORK, _CURE), Gauge(budget)
    has_strings = any(each.dtype == "string" for each in schema.variables.values())
    tables, taken, done = [], 0, 0
    for rows in stores:
        done += len(rows)
        for transposed in room.in_parts(maker, rows, makes_objects=has_strings):
            tables.append(table_of(transposed))
            taken += tables[-1].get_total_buffer_size()
            if headroom := gauge.exceeded(taken):
                raise DataError(shortage(_WORK, taken * max(count, done) // done, headroom, _CURE))
    return pyarrow().concat_tables(tables) if tables else table_of(maker.make([]))
