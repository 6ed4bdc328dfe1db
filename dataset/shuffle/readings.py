"""The ranks tell each other how their files were read, since any of them may save the features."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace

from fleetfeed.dataset.schema.reading import Reading
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import Variable, in_all_ways
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.proto.coordinator_pb2 import Contribution, SyncResult

_DEFAULTS = {each.name: each.default for each in fields(Reading)}


def sync_with_readings(exchange: Exchange, own: Contribution, schema: Schema) -> SyncResult:
    """Afterwards the schema's slots have the ways of all ranks."""
    own.readings.extend(encoded_readings(schema) if exchange.world_size > 1 else ())
    result = exchange.sync(own)
    if wider := slots_read_as(schema, result.readings):
        for each in filter(None, (schema, schema.members)):
            each.note_readings(wider)
    return result


def encoded_readings(schema: Schema) -> Iterator[str]:
    for way in (way for slot in schema.variables.values() for way in slot.ways):
        if way.reading:
            facts = {k: value for k, value in vars(way.reading).items() if value != _DEFAULTS[k]}
            yield json.dumps([way.name, ascii(way.cell_rules), facts])


def slots_read_as(schema: Schema, readings: Iterable[str]) -> list[Variable]:
    """Those that the readings name, in these ways too."""
    wider: dict[str, Variable] = {}
    for name, rules, facts in map(json.loads, readings):
        slot = wider.get(name, schema.variables[name])
        reading = Reading.from_json(facts)
        alike = [replace(w, reading=reading) for w in slot.ways if ascii(w.cell_rules) == rules]
        wider[name] = in_all_ways([slot, *alike])
    return list(wider.values())
