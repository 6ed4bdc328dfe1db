"""Named expressions, which a dataset computes for each batch."""

import os
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from fleetfeed.common import checks
from fleetfeed.dataset.features import saving
from fleetfeed.dataset.features.compiler import compile_features
from fleetfeed.dataset.features.constants import integers_of
from fleetfeed.dataset.features.expression import Expression, col, operands_first
from fleetfeed.dataset.features.histories import read_by_histories
from fleetfeed.dataset.features.known_slots import KnownSlots, Slots
from fleetfeed.dataset.features.request_cells import columns_of, guessed_slot
from fleetfeed.dataset.features.serving import Server, computed_for_batch, names_read, order_for
from fleetfeed.dataset.features.vocabulary import Vocabulary
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.computed import Compiled
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.slot import Slot
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import ConfigError


class _Prepared(NamedTuple):
    slots: Slots
    guesses: dict[str, Variable]
    server: Server


class _Programs:
    """They are kept, since indexing a side table takes time."""

    def __init__(self, expressions: Mapping[str, Expression]) -> None:
        self._expressions = expressions
        self._kept: dict[object, Compiled] = {}

    def __call__(self, schema: Schema, is_request: bool = False) -> Compiled:
        hashed = [each.hashed for each in schema.variables.values()]
        groups = bool(schema.members), schema.order_by, schema.cut_times, schema.has_partial_groups
        key = *schema.descriptions, *hashed, schema.line_is_batch, *groups, is_request
        if key not in self._kept:
            self._kept[key] = compile_features(self._expressions, schema, is_request)
        return self._kept[key]


class Features:
    """What to compute for each batch. Pass it to a dataset's `set_features`.

    Every expression reads the slots as they are stored, and never another feature. Integers and
    truth values come out as int64, and floats as float32.

    Args:
        **expressions: Each feature's name and its expression.

    Raises:
        ConfigError: A value is not an expression.

    Examples:
        >>> ds.set_features(ff.Features(tags=ff.col("tags") % 5, count=ff.col("tags").length()))
        >>> batch = next(iter(ds))
        >>> batch["tags"].tolist(), batch["count"]
        ([[2, 3], []], array([2, 0]))
    """

    __module__ = "fleetfeed"  # Pickles then hold the public name.

    def __init__(self, /, **expressions: Expression) -> None:
        for name, expression in expressions.items():
            if not (name and isinstance(expression, Expression)):
                raise ConfigError(
                    f"feature {name!r} needs a name and an expression, such as ff.col({name!r}), "
                    f"not {expression!r:.200}"
                )
        self._begin(saving.Saved(expressions, Slots()))

    def __repr__(self) -> str:
        return f"Features({', '.join(self._expressions)})"

    def __getstate__(self) -> bytes:
        """As `save` writes them, which names no private class."""
        return saving.encoded(saving.Saved(self._expressions, self._known.united))

    def __setstate__(self, state: bytes | dict[str, Any]) -> None:
        """A pickle of release 0.2 holds the attributes."""
        if isinstance(state, dict):
            self._begin(saving.Saved(state["_expressions"], Slots(state["_slots"])))
        else:
            self._begin(saving.decoded(state))

    @property
    def inputs(self) -> dict[str, Slot]:
        """Each slot that the features read, as their dataset declared it.

        Raises:
            ConfigError: They were never set on a dataset, or on some whose slots do not agree.

        Examples:
            >>> ds.set_features(features := ff.Features(count=ff.col("tags").length()))
            >>> features.inputs
            {'tags': Slot('tags', 'int64')}
        """
        slots = self._whole_slots().variables
        return {name: slot.as_slot() for name, slot in slots.items() if name in self._names_read}

    @property
    def vocabularies(self) -> dict[str, Vocabulary]:
        """For each feature that looks ids up, its vocabulary: the last, if it has several.

        Examples:
            >>> features = ff.Features(tags=ff.col("tags").lookup(ff.Vocabulary([7, 8])).pad(2))
            >>> len(features.vocabularies["tags"])
            3
        """
        return {
            name: part._arguments[1]
            for name, expression in self._expressions.items()
            for part in operands_first([expression])
            if part._operation == "lookup"
        }

    def select(self, *names: str) -> "Features":
        """Returns only these features, which need only the inputs that they read.

        Args:
            *names: Of features, or of slots that the model takes as they are.

        Raises:
            ConfigError: There is no name, or one is unknown.

        Examples:
            >>> both = ff.Features(count=ff.col("tags").length(), twice=ff.col("label") * 2)
            >>> ds.set_features(both)
            >>> list(both.select("twice").inputs)
            ['label']
        """
        slots = self._known.united
        known = {name: col(name) for name in slots.variables} | self._expressions
        if not names:
            raise ConfigError(f"select needs the names of some features, of {list(known)}")
        for name in names:
            if checks.text("each argument of select", name) not in known:
                nearest = get_close_matches(name, known, n=1, cutoff=0)
                raise ConfigError(f"there is no feature {name!r}; the nearest is {nearest}")
        expressions = {name: known[name] for name in names}
        orders = slots.orders if read_by_histories(expressions.values()) else ()
        kept = {*names_read(expressions.values()), *orders}
        variables = {name: slot for name, slot in slots.variables.items() if name in kept}
        return self._of(saving.Saved(expressions, Slots(variables, orders)))

    def __call__(
        self,
        batch: Any,
        group_offsets: ArrayLike | None = None,
        *,
        shared: Mapping[str, Any] | None = None,
        past: Any = None,
    ) -> dict[str, Any]:
        """Computes the features without a dataset, as a server must. Threads may call it at once.

        Cells are read as those of the features' dataset were, so a cell as it was logged gives the
        values of training.

        Args:
            batch: A data frame, an Arrow table, or a mapping from names to lists, arrays or
                `Ragged`s of cells. Or a batch of a dataset without features.
            group_offsets: For `history` among these rows: where each group starts, and the last
                ends. The dataset's `order_by` is then an input too.
            shared: By name, one cell for all the rows.
            past: The rows before these, oldest first, in any form that `batch` has but a dataset's.
                Every row's `history` sees them. `{}` has no rows.

        Returns:
            The entries of `batch` and `shared`, with slots as a dataset's batch has them, and the
            features in or after them.

        Raises:
            ConfigError: An input is missing, or a cell does not fit its slot.
            DataError: A feature has no value for a row, or the system lacks the memory.

        Examples:
            >>> ff.Features(last=ff.col("tags").pad(1, "left"))({"tags": [[7, 8], [9]]})["last"]
            array([[8],
                   [9]])
            >>> gap = ff.Features(gap=ff.col("item") - ff.col("user"))
            >>> gap({"item": [7, 9]}, shared={"user": 5})["gap"]
            array([2, 4])
            >>> seen = ff.Features(seen=ff.col("item").history(2))
            >>> seen({"item": [7, 9]}, past={"item": [1, 2, 3]})["seen"].tolist()
            [[2, 3], [2, 3]]
        """
        groups = None if group_offsets is None else integers_of("group_offsets", group_offsets)
        if type(batch) is not dict:
            if isinstance(batch, Batch) and shared is None and past is None:
                return self._for_batch(batch, groups)
            batch = columns_of("batch", batch)
        if past is not None:
            if groups is not None:
                raise ConfigError("a history sees either past= or the groups of group_offsets=")
            past = columns_of("past", past)
        if shared is None:
            shared = {}
        elif not isinstance(shared, Mapping):
            raise ConfigError(f"shared must map names to one cell each, not be {shared!r:.200}")
        server = self._server_for(batch, shared, past or {})
        return server(batch, shared, past, None if groups is None else groups.tolist())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file, whole or not at all, with the vocabularies and side tables in it.

        Only you can read a new file. One that replaces another keeps that one's permissions.

        Args:
            path: A local path.

        Raises:
            ConfigError: They were never set on a dataset, or on some whose slots do not agree.
            DataError: The file cannot be written.

        Examples:
            >>> ds.set_features(features := ff.Features(count=ff.col("tags").length()))
            >>> features.save("clicks.features")
            >>> ff.Features.load("clicks.features")
            Features(count)
        """
        path = checks.path("path", path)
        saving.write(path, saving.Saved(self._expressions, self._whole_slots()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Features":
        """Reads what `save` wrote. It runs no code from the file.

        Args:
            path: A local path.

        Raises:
            DataError: The file is missing, damaged, or not one of features.

        Examples:
            >>> ds.set_features(features := ff.Features(count=ff.col("tags").length()))
            >>> features.save("clicks.features")
            >>> ff.Features.load("clicks.features")({"tags": [[7, 8]]})["count"]
            array([2])
        """
        return cls._of(saving.read(checks.path("path", path)))

    @classmethod
    def _of(cls, saved: saving.Saved) -> "Features":
        features = cls.__new__(cls)
        features._begin(saved)
        return features

    def _begin(self, saved: saving.Saved) -> None:
        self._expressions, self._known = dict(saved.expressions), KnownSlots(saved.slots)
        self._compiled = _Programs(self._expressions)
        self._last: _Prepared | None = None

    @cached_property
    def _digest(self) -> str:
        return saving.digest(self._expressions)

    @cached_property
    def _names_read(self) -> list[str]:
        return names_read(self._expressions.values())

    def _check(self, schema: Schema) -> Compiled:
        compiled = self._compiled(schema)
        self._known.require_same_ids(schema.variables, self._names_read)
        return compiled

    def _adopt(self, schema: Schema) -> Compiled:
        compiled = self._check(schema)
        self._known.use(Slots.of(schema.variables.values(), schema.order_by))
        return compiled

    def _plan(
        self, dataset: object, slots: Iterable[Variable], order_by: str | None, keeps_last: bool
    ) -> None:
        self._known.plan(dataset, Slots.of(slots, order_by), keeps_last)

    def _whole_slots(self) -> Slots:
        slots = self._known.united
        if unknown := [name for name in self._names_read if name not in slots.variables]:
            raise ConfigError(
                f"these features do not know how slot {unknown[0]!r} is read, such as whether it "
                "is hashed or has buckets: first pass them to set_features of the dataset"
            )
        slots.require_alike(self._names_read)
        order_for(self._expressions.values(), slots)
        return slots

    def _server_for(self, batch: Any, shared: Mapping[str, Any], past: Any) -> Server:
        """The request itself must tell what the slots are that no dataset has declared."""
        slots, last = self._known.united, self._last
        if last and last.slots is slots and not last.guesses:
            return last.server
        tables = batch, {name: [cell] for name, cell in shared.items()}, past
        unknown = (name for name in self._names_read if name not in slots.variables)
        guesses = {n: guessed_slot(n, [t[n] for t in tables if n in t]) for n in unknown}
        if not (last and last.slots is slots and last.guesses == guesses):
            whole = slots._replace(variables={**slots.variables, **guesses})
            server = Server(self._expressions, whole, partial(self._compiled, is_request=True))
            last = self._last = _Prepared(slots, guesses, server)
        return last.server

    def _for_batch(self, batch: Batch, groups: Any) -> dict[str, Any]:
        slots = {name: s for name, s in batch._variables.items() if name not in batch._computed}
        self._known.require_same_ids(slots, self._names_read)
        groups = batch.group_offsets if groups is None else groups
        order_by, results = None, self._expressions.values()
        if groups is not None and read_by_histories(results):
            order_by = batch._order_by or order_for(results, self._known.united)
        compile = partial(self._compiled, is_request=True)
        return computed_for_batch(self._expressions, batch, groups, order_by, compile)
