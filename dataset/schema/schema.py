"""How the fields of a record in a file map to the columns of a packed row."""

from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError


class Column(NamedTuple):
    name: str
    kind: int
    place: int  # Among all columns.
    ragged_place: int | None  # Among those whose rows differ in length, if it is one.
    # A dense column's shape in a batch, where -1 is whatever fits. None if it is ragged.
    dims: tuple[int, ...] | None = None
    sizes: "Column | None" = None  # Holds the values of the -1s, if there are several.


class Field(NamedTuple):
    """What a parser meets in a record."""

    name: str
    input: _native.Input
    columns: tuple[str, ...] = ()  # Its names in a file that has them.
    is_text: bool = False
    hashed: bool = False


class Schema:
    """The columns in the order of a record: text fields, then the slots that are used."""

    def __init__(self, settings: Settings, has_names: bool = True) -> None:
        """Where records have no names, a parser must count its way past the unused slots."""
        self._settings, self._has_names = settings, has_names
        self.line_is_batch = settings.input_type == 1
        self.drop_zeros = settings.drop_zeros
        self.texts: dict[str, Column] = {}
        self.slots: dict[str, Column] = {}
        self.fields: list[Field] = []
        self._layouts: list[tuple[int, int, int, int]] = []
        self._ragged_count = 0
        wanted = {
            "ins_id": settings.parse_ins_id or settings.merges,
            "content": settings.parse_content,
            "logkey": settings.parse_logkey,
        }
        for name in filter(wanted.get, wanted):
            self.texts[name] = self._add_column(name, _native.TEXT)
            text = _native.Input(_native.TEXT, logkey=name == "logkey")
            self.fields.append(Field(name, text, (name,), is_text=True))
        variables = [each.in_batches_of(settings.batch_size) for each in settings.use_var]
        for variable in variables:
            self._add_slot(variable, settings.binary)
        self.native = _native.Schema(self._layouts)
        self.descriptions = [*self.texts, *(str(each) for each in variables if each.used)]

    def __reduce__(self) -> tuple[type["Schema"], tuple[Settings]]:
        return Schema, (self._settings,)

    def require_batchable(self, settings: Settings) -> None:
        """These settings may be newer than the rows."""
        if self.line_is_batch and settings.batch_size != 1:
            raise ConfigError("the data was loaded with input_type=1, so batch_size must be 1")
        unshaped = any(unit for _, _, unit, _ in self._layouts)
        if settings.last_batch == "pad" and (self.line_is_batch or unshaped):
            raise ConfigError('last_batch="pad" needs input_type=0 and dense slots of fixed shape')

    @property
    def ins_id(self) -> Column | None:
        """As in Paddle, a logkey takes the place of the instance id."""
        return self.texts.get("logkey") or self.texts.get("ins_id")

    def slot(self, argument: str, name: object) -> Column:
        if not isinstance(name, str) or name not in self.slots:
            raise ConfigError(f"{argument} names {name!r}, but the slots are {list(self.slots)}")
        return self.slots[name]

    def id_slot(self, argument: str, name: object) -> Column:
        if (column := self.slot(argument, name)).kind != _native.ID:
            raise ConfigError(f"{argument} names {name!r}, which holds floats and not ids")
        return column

    def _add_slot(self, variable: Variable, binary: bool) -> None:
        kind = _native.ID if variable.dtype == "int64" else _native.FLOAT
        if not variable.used:
            if not self._has_names:
                self.fields.append(Field(variable.name, _native.Input(kind, used=False)))
            return
        if variable.hashed and not self._has_names:
            raise ConfigError(
                f"slot {variable.name!r} is hashed, but this format holds only numbers"
            )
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
        column = self._add_column(variable.name, kind, width, unit, variable.buckets or 0)
        self.slots[variable.name] = column._replace(dims=dims, sizes=sizes)
        read = _native.Input(kind, width, unit, sizes=unknown, hashed=variable.hashed)
        sources = variable.columns or (variable.name,)
        self.fields.append(Field(variable.name, read, sources, hashed=variable.hashed))

    def _add_column(
        self, name: str, kind: int, width: int = 0, unit: int = 0, buckets: int = 0
    ) -> Column:
        column = Column(name, kind, len(self._layouts), None if width else self._ragged_count)
        self._layouts.append((kind, width, unit, buckets))
        self._ragged_count += width == 0
        return column
