"""Named expressions, which a dataset computes for each batch."""

import os
import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import Any

from numpy.typing import ArrayLike

from fleetfeed.common import checks
from fleetfeed.common.frames import caller_level
from fleetfeed.dataset.batching.room import Room
from fleetfeed.dataset.features import saving
from fleetfeed.dataset.features.compiler import compile_features
from fleetfeed.dataset.features.constants import integers_of
from fleetfeed.dataset.features.expression import Expression, operands_first
from fleetfeed.dataset.features.serving import slot_of, variable_of
from fleetfeed.dataset.features.vocabulary import Vocabulary
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.computed import Compiled
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.strings import packed_rows
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import ConfigError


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
        self._expressions = expressions
        self._slots: Mapping[str, Variable] = {}  # Of the dataset that last used it.
        self._programs: dict[object, Compiled] = {}

    def __repr__(self) -> str:
        return f"Features({', '.join(self._expressions)})"

    def __getstate__(self) -> bytes:
        """As `save` writes them, which names no private class."""
        return saving.encoded(saving.Saved(self._expressions, self._slots))

    def __setstate__(self, state: bytes | dict[str, Any]) -> None:
        """A pickle of release 0.2 holds the attributes."""
        if isinstance(state, dict):
            self._expressions, self._slots = state["_expressions"], state["_slots"]
        else:
            saved = saving.decoded(state)
            self._expressions, self._slots = dict(saved.expressions), saved.slots
        self._programs = {}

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

    def __call__(
        self, batch: Mapping[str, Any], group_offsets: ArrayLike | None = None
    ) -> dict[str, Any]:
        """Computes the features without a dataset, as a server must.

        Args:
            batch: A batch of a dataset without features, or a mapping from the slots' names to
                arrays, `Ragged`s or lists. The slots of the last `set_features` say how to read
                those: their types, shapes, buckets, defaults, separators and units, and which hold
                strings to hash.
            group_offsets: For `history` in a mapping: where each group starts, and the last ends.

        Returns:
            The entries of `batch`, with the features in or after them.

        Raises:
            ConfigError: A slot is missing or does not fit, or is a feature already.

        Examples:
            >>> ff.Features(last=ff.col("tags").pad(1, "left"))({"tags": [[7, 8], [9]]})["last"]
            array([[8],
                   [9]])
        """
        entries = self._entries_of(batch)
        slots = [entries[name] for name in self._names_read]
        if len(sizes := {len(slot) for slot in slots} or {0}) > 1:
            found = dict(zip(self._names_read, map(len, slots), strict=True))
            raise ConfigError(f"the slots differ in their number of rows: {found}")
        rows = real_rows = sizes.pop()
        if isinstance(batch, Batch):
            real_rows = min(rows, int(batch.mask.sum()))
            group_offsets = batch.group_offsets if group_offsets is None else group_offsets
        groups = None if group_offsets is None else integers_of("group_offsets", group_offsets)
        declared = batch._variables if isinstance(batch, Batch) else self._slots
        schema = Schema.of([variable_of(n, entries[n], declared.get(n)) for n in self._names_read])
        given_as = schema if groups is None else schema.in_groups(None)
        program, output, _ = self._compiled(given_as, is_request=True)
        assert program
        packed = (
            packed_rows(s) if schema.variables[n].dtype == "string" else s
            for n, s in zip(self._names_read, slots, strict=True)
        )
        given = [(s.values, s.offsets) if isinstance(s, Ragged) else (s, None) for s in packed]
        try:
            run = partial(program.run, given, real_rows, rows, groups)
            columns = Columns(output, Room().made(run))
        except ValueError:
            raise ConfigError(f"group_offsets must rise from 0 to {rows}: {groups}") from None
        return entries | {name: columns.slot(output.slots[name]) for name in self._expressions}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file, whole or not at all, with the vocabularies and side tables in it.

        Only you can read a new file. One that replaces another keeps that one's permissions.

        Args:
            path: A local path.

        Raises:
            DataError: The file cannot be written.

        Examples:
            >>> ds.set_features(features := ff.Features(count=ff.col("tags").length()))
            >>> features.save("clicks.features")
            >>> ff.Features.load("clicks.features")
            Features(count)
        """
        if not self._slots:
            warnings.warn(
                "these features were never set on a dataset, so the file will not say which slots "
                "are hashed or have buckets: save after set_features",
                RuntimeWarning,
                stacklevel=caller_level(),
            )
        saving.write(checks.path("path", path), saving.Saved(self._expressions, self._slots))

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
        saved = saving.read(checks.path("path", path))
        features = cls(**saved.expressions)
        features._slots = saved.slots
        return features

    @cached_property
    def _digest(self) -> str:
        return saving.digest(self._expressions)

    @cached_property
    def _names_read(self) -> list[str]:
        parts = operands_first(self._expressions.values())
        return sorted({part._arguments[0] for part in parts if part._operation == "col"})

    def _adopt(self, schema: Schema) -> Compiled:
        compiled = self._compiled(schema)
        self._note_slots(schema.variables.values())
        return compiled

    def _note_slots(self, variables: Iterable[Variable]) -> None:
        slots = {
            each.name: each for each in variables if each.used and -1 not in (each.shape or ())
        }
        for name in self._names_read:
            old, new = self._slots.get(name), slots.get(name)
            if old and new and (old.buckets, old.hashed) != (new.buckets, new.hashed):
                warnings.warn(
                    f"slot {name!r} has other buckets or hashing than where these features were "
                    "used before, and requests will be read in the new way",
                    RuntimeWarning,
                    stacklevel=caller_level(),
                )
        self._slots = slots

    def _compiled(self, schema: Schema, is_request: bool = False) -> Compiled:
        """Programs are kept, since indexing a side table takes time."""
        hashed = [each.hashed for each in schema.variables.values()]
        groups = schema.members is not None, schema.order_by, schema.cut_times
        key = *schema.descriptions, *hashed, schema.line_is_batch, *groups, is_request
        if key not in self._programs:
            self._programs[key] = compile_features(self._expressions, schema, is_request)
        return self._programs[key]

    def _entries_of(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(batch, Mapping):
            raise ConfigError(f"batch must map the slots' names to rows, not be {batch!r:.200}")
        for name in self._names_read:
            if name not in batch:
                raise ConfigError(f"the features read the slot {name!r}, which the batch lacks")
            if isinstance(batch, Batch) and name in batch._computed:
                raise ConfigError(f"{name!r} is a feature already, computed by the batch's dataset")
        declared = {} if isinstance(batch, Batch) else self._slots
        return {
            name: slot_of(name, value, declared.get(name))
            if name in declared or name in self._names_read
            else value
            for name, value in batch.items()
        }
