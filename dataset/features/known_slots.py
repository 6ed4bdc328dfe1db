"""The slots of the datasets that some features were set on, which say how to read a request."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import NamedTuple

from fleetfeed.dataset.schema.variables import Variable, distinct_ways, in_all_ways
from fleetfeed.errors import ConfigError

_CURE = "declare it alike in all of them, or make new Features for each"


class Slots(NamedTuple):
    """Those of any number of datasets. Each has its `ways`."""

    variables: Mapping[str, Variable] = {}
    orders: tuple[str, ...] = ()  # The `order_by` of those that have one.

    @classmethod
    def of(cls, variables: Iterable[Variable], order_by: str | None) -> "Slots":
        fixed = {each.name: each for each in variables if each.used and each.has_fixed_shape}
        return cls(fixed, (order_by,) if order_by else ())

    def require_alike(self, names: Iterable[str]) -> None:
        """One program must fit all the ways of a slot."""
        for name in names:
            first, *others = self.variables[name].ways
            for other in others:
                if other.kind != first.kind:
                    raise _unlike(first, other)


class KnownSlots:
    def __init__(self, saved: Slots) -> None:
        self._used = saved  # Batches were made from these.
        self._planned: dict[object, Slots] = {}  # By dataset. Its next batches would be.

    @cached_property
    def united(self) -> Slots:
        return _united([self._used, *self._planned.values()])

    def plan(self, dataset: object, slots: Slots, keeps_last: bool) -> None:
        if keeps_last and dataset in self._planned:
            self.use(self._planned[dataset])
        self._planned[dataset] = slots
        vars(self).pop("united", None)

    def use(self, slots: Slots) -> None:
        self._used = _united([self._used, slots])
        vars(self).pop("united", None)

    def require_same_ids(self, slots: Mapping[str, Variable], names: Collection[str]) -> None:
        """Other ids would make other features of the same cells, in a dataset too."""
        for name in names:
            old, new = self._used.variables.get(name), slots.get(name)
            if old and new and (old.buckets, old.hashed) != (new.buckets, new.hashed):
                raise _unlike(old, new)


def differences(ways: Sequence[Variable]) -> str:
    """The rules in which they differ, for an error."""
    rules = [
        {each.name: getattr(way.reading, each.name) for each in fields(way.reading)}
        if way.reading
        else {}
        for way in ways
    ]
    rules = [each | way.cell_rules for each, way in zip(rules, ways, strict=True)]
    names = dict.fromkeys(name for each in rules for name in each)
    values = {name: dict.fromkeys(repr(each.get(name)) for each in rules) for name in names}
    return ", ".join(
        f"{name} {' or '.join(each)}" for name, each in values.items() if len(each) > 1
    )


def _united(parts: Sequence[Slots]) -> Slots:
    ways: dict[str, list[Variable]] = {}
    for part in parts:
        for name, slot in part.variables.items():
            ways.setdefault(name, []).append(slot)
    variables = {}
    for name, found in ways.items():
        distinct = distinct_ways(found)
        variables[name] = in_all_ways(way for way in distinct if not _is_outdated(way, distinct))
    return Slots(variables, tuple(dict.fromkeys(name for each in parts for name in each.orders)))


def _is_outdated(way: Variable, ways: Sequence[Variable]) -> bool:
    """Whether another knows what this one left open."""
    if len(ways) == 1:
        return False
    if way.reading is None:
        return any(other.reading and other.kind == way.kind for other in ways)
    told = (other.reading.found for other in ways if other.reading and other is not way)
    filled = (way.reading.settled(**{name: [found[name]] for name in found}) for found in told)
    keys = {replace(way, reading=reading).way_key for (reading,) in filled} - {way.way_key}
    return any(other.way_key in keys for other in ways)


def _unlike(one: Variable, other: Variable) -> ConfigError:
    return ConfigError(
        f"these features were set on a dataset with {one.as_slot()!r} and on one with "
        f"{other.as_slot()!r}, which give a cell different values: {_CURE}"
    )
