"""How the fields of a record in a file map to the columns of a packed row."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import ConfigError

_KINDS = {"int64": _native.ID, "time": _native.ID, "float32": _native.FLOAT, "string": _native.TEXT}


class Column(NamedTuple):
    name: str
    kind: int
    number: int  # Its index among all columns.
    ragged_number: int | None  # Its index among the ragged columns, if it is one.
    # A dense column's shape in a batch, where -1 is whatever fits. None if it is ragged.
    dims: tuple[int, ...] | None = None
    sizes: "Column | None" = None  # Holds the values of the -1s, if there are several.


class Field(NamedTuple):
    """One field of a record in a file: a text, or a slot whether it is used or not."""

    slot: Variable  # That of a text has the dtype "field".
    input: _native.Input

    def reading(self, columns: Sequence[str]) -> "Field":
        return self._replace(slot=replace(self.slot, columns=tuple(columns)))


class Schema:
    """The columns in the order of a record: text fields, then the slots that are used."""

    def __init__(
        self,
        texts: Sequence[str],
        variables: Sequence[Variable],
        has_names: bool,
        binary: bool,
        line_is_batch: bool,
        drop_zeros: bool,
    ) -> None:
        """Where records have no names, a parser must count its way past the unused slots."""
        self._arguments = texts, variables, has_names, binary, line_is_batch, drop_zeros
        self.variables = {each.name: each for each in variables if each.used}
        self.computed: frozenset[str] = frozenset()  # The slots that are features.
        self.members: Schema | None = None  # Set if each stored row is a group of such rows.
        self.order_by: str | None = None  # The slot by which a group's rows rise.
        self.has_partial_groups = False  # Other trainers may hold more of a group's rows.
        # The slots of ids whose times lost fractions of a second, as far as this trainer knows.
        self.cut_times: frozenset[str] = frozenset()
        self._has_names, self.line_is_batch, self.drop_zeros = has_names, line_is_batch, drop_zeros
        self.texts: dict[str, Column] = {}
        self.slots: dict[str, Column] = {}
        self.fields: list[Field] = []
        self._layouts: list[tuple[int, int, int, int, int | None]] = []
        self._ragged_count = 0
        for name in texts:
            self.texts[name] = self._add_column(name, _native.TEXT)
            text = _native.Input(_native.TEXT, logkey=name == "logkey")
            self.fields.append(Field(Variable(name, "field", None, columns=(name,)), text))
        for variable in variables:
            self._add_slot(variable, binary)
        self.native = _native.Schema(self._layouts)
        self.descriptions = [*self.texts, *(str(each) for each in variables if each.used)]

    @classmethod
    def of(cls, variables: Sequence[Variable]) -> "Schema":
        """For rows that no file holds."""
        return cls([], variables, True, False, False, False)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"cut_times": self.cut_times, "has_partial_groups": self.has_partial_groups}
        if self.members:
            return Schema.in_groups, (self.members, self.order_by), state
        return Schema, self._arguments, state

    def in_groups(self, order_by: str | None) -> "Schema":
        """Its batches have the same slots."""
        groups = Schema(*self._arguments)
        groups.members, groups.native = self, _native.Schema.of_groups(self.native)
        groups.order_by, groups.cut_times = order_by, self.cut_times
        return groups

    def with_slots(self, added: Sequence[Variable]) -> "Schema":
        """Each replaces the slot of its name, or comes last."""
        texts, _, _, *rest = self._arguments
        variables = self.variables | {each.name: each for each in added}
        wider = Schema(texts, list(variables.values()), True, *rest)
        return wider.with_cut_times(self.cut_times)

    def note_readings(self, slots: Sequence[Variable]) -> None:
        """Of the same slots, once their files have told more."""
        texts, declared, *rest = self._arguments
        self.variables = self.variables | {each.name: each for each in slots}
        self._arguments = texts, [self.variables.get(v.name, v) for v in declared], *rest  # type: ignore[assignment]

    def with_cut_times(self, names: Iterable[str]) -> "Schema":
        """For the same rows, among which others have come."""
        twin = object.__new__(Schema)
        vars(twin).update(vars(self), cut_times=self.cut_times.union(names))
        return twin

    @property
    def can_pad(self) -> bool:
        """A padding row is all zeros, so its shape must be known."""
        return not self.line_is_batch and not any(unit for _, _, unit, *_ in self._layouts)

    @property
    def least_batch_bytes(self) -> int:
        """What a row takes in a batch if its ragged slots are empty."""
        return sum(
            4 * width if kind == _native.FLOAT and width else 8 * (width or 1)
            for kind, width, *_ in self._layouts
        )

    @property
    def ins_id(self) -> Column | None:
        """As in Paddle, a logkey takes the place of the instance id."""
        return self.texts.get("logkey") or self.texts.get("ins_id")

    def slot(self, argument: str, name: object) -> Column:
        if not isinstance(name, str) or name not in self.slots:
            raise ConfigError(f"{argument} names {name!r}, but the slots are {list(self.slots)}")
        return self.slots[name]

    def numeric_slot(self, argument: str, name: object) -> Column:
        if (column := self.slot(argument, name)).kind == _native.TEXT:
            raise ConfigError(f"{argument} names {name!r}, which holds strings and not numbers")
        return column

    def key_slot(self, argument: str, name: object) -> Column:
        """One of ids, times or strings."""
        if (column := self.slot(argument, name)).kind == _native.FLOAT:
            raise ConfigError(f"{argument} names {name!r}, which holds floats and not ids")
        return column

    def key(self, argument: str, name: object) -> Column:
        """Such a slot, or else the search id in the logkey."""
        if name != "search_id" or name in self.slots:
            return self.key_slot(argument, name)
        if (logkey := self.texts.get("logkey")) is None:
            raise ConfigError("the search id is in the logkey: set parse_logkey before the load")
        return logkey._replace(name="search_id", number=logkey.number + _native.SEARCH_ID_OF)

    def _add_slot(self, variable: Variable, binary: bool) -> None:
        kind = _KINDS[variable.dtype]
        if not variable.used:
            if not self._has_names:
                self.fields.append(Field(variable, _native.Input(kind, used=False)))
            return
        if kind == _native.TEXT and self.line_is_batch:
            raise ConfigError(f"slot {variable.name!r} holds strings, which input_type=1 cannot")
        unknown = (variable.dims or ()).count(-1)
        if unknown > 1 and not binary:
            raise ConfigError(f"the shape of slot {variable.name!r} has more than one -1")
        width, unit, dims = 0, 0, None
        if variable.shape is not None:
            dims = variable.dims if -1 in variable.shape else (-1, *variable.shape)
            if self.line_is_batch or -1 in variable.shape:
                unit = variable.width
            else:
                width = variable.width
        sizes = self._add_column(variable.name, _native.ID, unknown) if unknown > 1 else None
        if kind == _native.TEXT:
            column = self._add_column(variable.name, kind, strings=width)
        else:
            column = self._add_column(variable.name, kind, width, unit, variable.buckets or 0)
        self.slots[variable.name] = column._replace(dims=dims, sizes=sizes)
        field = Field(variable, _native.Input(kind, width, unit, sizes=unknown))
        self.fields.append(field.reading(variable.columns or [variable.name]))

    def _add_column(
        self,
        name: str,
        kind: int,
        width: int = 0,
        unit: int = 0,
        buckets: int = 0,
        strings: int | None = None,
    ) -> Column:
        column = Column(name, kind, len(self._layouts), None if width else self._ragged_count)
        self._layouts.append((kind, width, unit, buckets, strings))
        self._ragged_count += width == 0
        return column
