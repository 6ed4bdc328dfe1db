"""A request has the cells of both sides, so no name in it may feed a slot of each."""

from collections.abc import Iterable, Sequence

from fleetfeed.dataset.schema.variables import Variable


def told_apart(left: Sequence[Variable], added: Sequence[Variable]) -> list[Variable]:
    """The slots of both sides. The left ones keep their columns wherever they can."""
    names = {slot.name: _folded([slot.name, *_columns_of(slot)]) for slot in left}
    taken = set().union(*names.values())
    slots = {slot.name: slot for slot in [*left, *added]}
    for slot in added:
        # Even its own name would not tell it from these.
        rivals = [each for each in left if _folded([slot.name]) & names[each.name]]
        if rivals or taken & _folded(_columns_of(slot)):
            slots[slot.name] = slot.only_by_name(each.name for each in rivals)
        for each in rivals:
            slots[each.name] = slots[each.name].only_by_name([each.name])
    return list(slots.values())


def _columns_of(slot: Variable) -> list[str]:
    return [name for way in slot.ways for name in way.columns_read]


def _folded(names: Iterable[str]) -> set[str]:
    return {name.strip().casefold() for name in names}
