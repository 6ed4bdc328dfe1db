"""What a user gives to tell some rows from the others: an expression, or a function of a batch."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fleetfeed import _native
from fleetfeed.dataset.batching.room import Room
from fleetfeed.dataset.features import saving
from fleetfeed.dataset.features.compiler import compile_condition
from fleetfeed.dataset.features.expression import Expression
from fleetfeed.dataset.features.histories import needs_groups
from fleetfeed.dataset.features.scan import Scan, draws_with
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.computed import Compiled
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.errors import ConfigError, DataError

Predicate = Expression | Callable[[Batch], ArrayLike]
Test = Callable[[_native.Store], NDArray[np.bool_]]


class Condition:
    def __init__(self, name: str, given: Predicate, scan: Scan) -> None:
        self._name, self._given, self._schema = name, given, scan.schema
        self.is_of_groups = isinstance(given, Expression) and needs_groups([given])
        work = f"{name}, for one {'group' if self.is_of_groups else 'row'},"
        cure = "shorten its histories, pads and crosses, or raise memory_limit"
        self._room = partial(Room, work=work, cure=cure)
        self._compiled = Compiled(None, scan.schema)
        if isinstance(given, Expression):
            stored = scan.schema_of_groups() if self.is_of_groups else scan.schema
            self._compiled = compile_condition(name, given, stored)
        elif not callable(given):
            raise ConfigError(
                f'{name} must be an expression, such as ff.col("label") == 0, or a function of a '
                f"batch, not {given!r:.200}"
            )

    def __repr__(self) -> str:
        """The same on ranks that were given the same."""
        if isinstance(self._given, Expression):
            return saving.digest({self._name: self._given})
        return "a function"

    def test_for(self, schema: Schema, piece_starts: Sequence[int], budget: Budget) -> Test:
        """For stores of that schema. One of groups gives an answer for each of their members."""
        program, output, needs_draws = self._compiled
        draws = draws_with(piece_starts) if needs_draws else None
        maker = _native.BatchMaker(schema.native, 0, program, draws)
        room, is_function = self._room(budget.for_work()), not isinstance(self._given, Expression)
        answer_for = self._called if is_function else self._computed

        def holds(rows: _native.Store) -> NDArray[np.bool_]:
            parts = room.in_parts(maker, rows, makes_objects=is_function)
            answers = [answer_for(Columns(output, part)) for part in parts]
            return np.concatenate(answers) if answers else np.zeros(0, bool)

        return holds

    def _called(self, columns: Columns) -> NDArray[np.bool_]:
        assert not isinstance(self._given, Expression)
        answer, size = np.asarray(self._given(Batch(self._schema, columns))), columns.size
        if answer.dtype != bool or answer.shape not in ((size,), (size, 1)):
            raise ConfigError(
                f"{self._name} must return a bool for each of the batch's {size} rows, not "
                f"{answer.dtype} of shape {answer.shape}"
            )
        return answer.flatten()  # A copy, since a view may be of a far larger array.

    def _computed(self, columns: Columns) -> NDArray[np.bool_]:
        answer = columns.slot(self._compiled.schema.slots[self._name])
        if not isinstance(answer, Ragged):
            return answer.ravel().astype(bool)
        if (odd := answer.lengths[answer.lengths != 1]).size:
            raise DataError(
                f"{self._name} compares a ragged slot, in which a row has {odd[0]} values in "
                "place of one; pad(1) gives every row one"
            )
        return np.asarray(answer.values, bool)
