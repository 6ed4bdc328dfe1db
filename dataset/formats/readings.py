"""Notes on each slot how a load reads its cells, and makes the parser that reads a request so."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fleetfeed import _native
from fleetfeed.dataset.formats import criteo
from fleetfeed.dataset.formats.findings import Findings
from fleetfeed.dataset.formats.targets import rules_of, target_of
from fleetfeed.dataset.formats.user_tables import BatchColumns
from fleetfeed.dataset.schema.reading import Reading, Source
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import Variable, distinct_ways, in_all_ways
from fleetfeed.dataset.settings import Settings

_SOURCES: dict[str, Source] = {
    **dict.fromkeys(["multislot", "slot:value", "value:slot", "libsvm", "libffm"], "tokens"),
    **dict.fromkeys(["parquet", "orc", "arrow"], "table"),
    **dict.fromkeys(["csv", "criteo"], "csv"),
    "jsonl": "json",
    "tfrecord": "tfrecord",
}


def with_readings(settings: Settings, table: object = None) -> Settings:
    """The same, with slots that know how they are read: from files, or else from this table."""
    data_format = "arrow" if table is not None or settings.binary else settings.data_format
    cell_settings = Settings(drop_zeros=settings.drop_zeros) if settings.binary else settings
    slots = [each.in_batches_of(settings.batch_size) for each in settings.use_var]
    readings = [_reading_of(slot, cell_settings, data_format) for slot in slots]
    has_lists = [
        slot.used and (slot.shape is None or slot.width != len(reading.columns))
        for slot, reading in zip(slots, readings, strict=True)
    ]
    has_several = sum(has_lists) > 1
    # A batch's values were read from cells before.
    earlier = table.variables if isinstance(table, BatchColumns) else {}
    noted = []
    for slot, reading, is_list in zip(settings.use_var, readings, has_lists, strict=True):
        if (source := earlier.get(slot.name)) and source.reading and source.kind == slot.kind:
            noted.append(replace(slot, reading=source.reading, other_ways=source.ways))
        else:
            noted.append(
                replace(slot, reading=replace(reading, minds_gaps=is_list and has_several))
            )
    return replace(settings, use_var=tuple(noted))


def _reading_of(slot: Variable, settings: Settings, data_format: str) -> Reading:
    formats, columns = settings.time_format, slot.columns or (slot.name,)
    time_format = formats if isinstance(formats, str) else formats.get(slot.name, "")
    source = _SOURCES[data_format]
    reading = Reading(
        source,
        (slot.name,) if data_format == "multislot" else columns,
        settings.null_values,
        settings.list_separator,
        "." if source == "json" else settings.decimal,
        time_format,
        settings.missing_value,
        settings.drop_zeros,
        holds_only_times=bool(time_format) and not isinstance(formats, str),
        is_spaced=None if source == "csv" and slot.dtype == "string" else False,
        has_text=None if source == "table" else True,
        has_nan=None if slot.dtype == "float32" else False,
    )
    if data_format == "criteo":
        return replace(
            reading,
            columns=criteo.COUNTS if columns == ("dense",) else columns,
            missing_value=settings.missing_value or 0,
            id_base=settings.id_base if criteo.reads_ids(slot, columns) else 10,
        )
    if data_format in ("libsvm", "libffm"):
        if {name.casefold() for name in columns} <= {"label", "qid"}:
            return replace(reading, list_separator=",")
        # These lists are never missing, and neither are their items.
        return replace(reading, source="json", null_values=())
    return reading


def as_found(schema: Schema, findings: Findings, is_whole: bool) -> list[Variable]:
    """The slots that left something for their files to tell, as far as those have."""
    told: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for name, field, value in sorted(findings.readings):
        told[name][field].append(value)
    found = []
    for name, slot in schema.variables.items():
        if slot.reading and None in slot.reading.found.values():
            own = told[name] | {"id_base": [findings.id_base]}
            # Only all of the rows can show that none has a NaN.
            own.setdefault("has_nan", [False] * is_whole)
            found.append(in_all_ways(_settled(slot, **own)))
    return found


def _settled(slot: Variable, **found: Sequence[Any]) -> list[Variable]:
    if slot.reading is None:
        return [slot]
    return [replace(slot, reading=each) for each in slot.reading.settled(**found)]


def settings_of(reading: Reading, name: str) -> Settings:
    """Those that read the cells of the slot with this name so."""
    formats = {name: reading.time_format} if reading.holds_only_times else reading.time_format
    return Settings(
        null_values=reading.null_values,
        list_separator=reading.list_separator,
        decimal="," if reading.decimal == "," else ".",
        missing_value=reading.missing_value,
        time_format=formats,
    )


def request_parsers(slot: Variable) -> list[tuple[Variable, _native.RequestParser]]:
    """One for each way in which it may have been read."""
    ways = [
        w for way in slot.ways for w in _settled(way, id_base=[16, 10], is_spaced=[False, True])
    ]
    nans = {way.reading.has_nan if way.reading else None for way in ways}
    has_nan = True if True in nans else None if None in nans else False
    ways = distinct_ways(
        replace(way, reading=way.reading and replace(way.reading, has_nan=has_nan)) for way in ways
    )
    has_text = [not way.reading or way.reading.has_text is not False for way in ways]
    # Text is left to the datasets that had some, such as a CSV file beside Parquet's lists.
    return [
        (way, _request_parser(way, takes_text or not any(has_text), has_nan))
        for way, takes_text in zip(ways, has_text, strict=True)
    ]


def _request_parser(
    slot: Variable, takes_text: bool, has_nan: bool | None
) -> _native.RequestParser:
    """Without a reading, only the slot's own rules apply. With none, cells are taken as given."""
    reading = slot.reading or Reading("table", (slot.name,))
    has_rules = slot.hashed == "value" or not replace(slot, hashed=False).is_plain
    settings = settings_of(reading, slot.name)
    return _native.RequestParser(
        target_of(Schema.of([slot]).fields[0], settings, len(reading.columns)),
        rules_of(settings),
        reading.source if slot.reading or has_rules else "plain",
        [reading.id_base == 16 and name.upper() in criteo.CATEGORIES for name in reading.columns],
        bool(reading.is_spaced),
        reading.minds_gaps,
        reading.drop_zeros,
        takes_text,
        has_nan,
    )
