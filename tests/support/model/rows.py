"""The model's rows, whose values all follow from an id."""

import math
import random
from collections import namedtuple
from functools import cache

import samples

import fleetfeed as ff

SLOTS = [*samples.SLOTS, ff.Slot("user", "int64", shape=[1]), ff.Slot("time", "float32", shape=[1])]
BLANK = [[0], [], [0.0, 0.0], [], [0], [0.0]]
_PLACES = {slot.name: place for place, slot in enumerate(SLOTS)}


class Row(namedtuple("Row", "number id weight")):
    """Until a fleet has numbered the rows, `number` only sorts them as docs/order.md does.

    `weight` is None in a dataset without that slot.
    """

    def __getattr__(self, slot):
        if slot not in _PLACES:
            raise AttributeError(slot)
        values = values_of(self.id)[_PLACES[slot]]
        return values[0] if SLOTS[_PLACES[slot]].shape == (1,) else values

    @property
    def values(self):
        return values_of(self.id) + [[self.weight]] * (self.weight is not None)


@cache
def values_of(id):
    """A third of the rows are one user's, and many users have one row. Times have ties."""
    draw = random.Random(f"row {id}")
    user = draw.choices([7, -1, 2**40, draw.randrange(30)], [4, 2, 1, 5])[0]
    time = draw.choice([math.nan, -1.5, 0.0, 0.0, 2.0, draw.randrange(99) / 4])
    return [*samples.make_rows(1, first=id)[0][2:], [user], [time]]


def table_of(ids):
    return {name: [values_of(id)[place] for id in ids] for name, place in _PLACES.items()}


def lines_of(ids):
    tokens = ([token for each in values_of(id) for token in (len(each), *each)] for id in ids)
    return "".join(" ".join(map(str, line)) + "\n" for line in tokens)


def joined(lists):
    return [item for each in lists for item in each]
