"""What iterating over a dataset yields."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.schema import logkey
from fleetfeed.dataset.schema.arrow_table import arrow_table
from fleetfeed.dataset.schema.columns import Columns, Span
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.schema import Column, Schema


class Batch(Mapping[str, NDArray[Any] | Ragged]):
    """A mapping from each slot's name to a numpy array, or to a `Ragged` for a ragged slot.

    Times are int64 microseconds, and strings are `str`s in an array of objects.

    Datasets make batches. The arrays are writable, and no later batch, shuffle or release changes
    them. The ragged slots of a batch share buffers, so copy one that you keep for long.

    Attributes:
        size (int): The number of rows, including any padding. `len(batch)` counts the slots.

    Examples:
        >>> batch = next(iter(ds))
        >>> batch.size, batch["label"], batch["tags"].values
        (2, array([1, 0]), array([7, 8]))
    """

    def __init__(self, schema: Schema, columns: Columns, position: Any = None) -> None:
        self.size = columns.size
        self._slots: dict[str, Any] = schema.slots  # Each one's column, unless it was `_put`.
        self._texts, self._ins_id, self._variables = schema.texts, schema.ins_id, schema.variables
        self._columns, self._computed = columns, schema.computed
        self._order_by, self._cut_times = schema.order_by, schema.cut_times
        self._position = position  # Where its epoch stands after it.
        self._built: dict[str, NDArray[Any] | Ragged] = {}

    # A mapping's comparison of values makes no sense for arrays.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __getitem__(self, name: str) -> NDArray[Any] | Ragged:
        if (built := self._built.get(name)) is None:
            built = self._built[name] = self._columns.slot(self._slots[name])
        return built

    def __contains__(self, name: object) -> bool:
        return name in self._slots

    def __iter__(self) -> Iterator[str]:
        return iter(self._slots)

    def __len__(self) -> int:
        return len(self._slots)

    def __repr__(self) -> str:
        return f"Batch(size={self.size}, slots={list(self)})"

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        """A bool for each row: True for a real one, and False for padding.

        Examples:
            >>> ds.update_settings(last_batch="pad")
            >>> list(ds)[-1].mask.tolist()
            [True, False]
        """
        return np.arange(self.size) < self._columns.real_size

    @property
    def group_offsets(self) -> NDArray[np.int64] | None:
        """Where each group's rows start, and then where the last one's end. None without groups.

        Examples:
            >>> ds.update_settings(group_by="label")
            >>> report = ds.global_shuffle(fleet, seed=7)
            >>> sorted(np.diff(next(iter(ds)).group_offsets).tolist())
            [2, 3]
        """
        return self._columns.group_offsets

    @cached_property
    def ins_ids(self) -> list[str] | None:
        """Each row's instance id, or None if it is not parsed.

        With `parse_logkey` these are the logkeys, as in Paddle. In all text fields, bytes that are
        not UTF-8 are kept by `surrogateescape`.

        Examples:
            >>> ds.update_settings(parse_ins_id=True)
            >>> ds.set_data({"ins_id": ["a", "b"], "label": [1, 0], "tags": [[7], []]})
            >>> ds.load_into_memory()
            >>> next(iter(ds)).ins_ids
            ['a', 'b']
        """
        return self._strings(self._ins_id)

    @cached_property
    def line_ids(self) -> list[str] | None:
        """Each row's instance id, even with `parse_logkey`. None without `parse_ins_id`."""
        return self._strings(self._texts.get("ins_id"))

    @cached_property
    def contents(self) -> list[str] | None:
        """Each row's content field, or None without `parse_content`."""
        return self._strings(self._texts.get("content"))

    @cached_property
    def search_ids(self) -> NDArray[np.int64] | None:
        """The search id in each row's logkey, or None without `parse_logkey`."""
        return self._logkey_part(logkey.SEARCH_ID)

    @cached_property
    def cmatches(self) -> NDArray[np.int64] | None:
        """The cmatch in each row's logkey, or None without `parse_logkey`."""
        return self._logkey_part(logkey.CMATCH)

    @cached_property
    def ranks(self) -> NDArray[np.int64] | None:
        """The ad's rank in each row's logkey, or None without `parse_logkey`."""
        return self._logkey_part(logkey.RANK)

    def to_arrow(self) -> Any:
        """Returns the rows as a `pyarrow.Table`, to write to Parquet or turn into a data frame.

        The text fields come first, and padding rows are left out. A dense slot of one value is a
        plain column, a wider one holds lists of a fixed size, and a ragged one holds large lists.
        Times are UTC timestamps. The table may share the batch's memory.

        Raises:
            ConfigError: pyarrow is missing, or the slots do not have one entry for each row.
            DataError: A text field is not UTF-8.

        Examples:
            >>> batch.to_arrow().to_pydict()
            {'label': [1, 0], 'tags': [[7, 8], []]}
        """
        texts = {name: self._columns.ragged(column) for name, column in self._texts.items()}
        return arrow_table(texts, self, self._variables, self.size).slice(
            0, self._columns.real_size
        )

    def _put(self, name: str, values: NDArray[Any] | Ragged) -> None:
        """Replaces a slot, or adds one."""
        self._slots, self._built[name] = self._slots | {name: self._slots.get(name)}, values

    def _ragged_spans(self, name: str) -> list[Span] | None:
        """Where a ragged slot lies, without building it. One that is built may be replaced."""
        return None if name in self._built else self._columns.ragged_spans(self._slots[name])

    def _logkey_part(self, characters: range) -> NDArray[np.int64] | None:
        column = self._texts.get("logkey")
        return logkey.read_number(self._columns.ragged(column), characters) if column else None

    def _strings(self, column: Column | None) -> list[str] | None:
        if column is None:
            return None
        ragged = self._columns.ragged(column)
        text = ragged.values.tobytes()
        return [
            text[start:end].decode(errors="surrogateescape")
            for start, end in pairwise(ragged.offsets.tolist())
        ]
