"""The one pass that a profile makes over the rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fleetfeed import _native
from fleetfeed.dataset.features.counting import Counting, Pieces
from fleetfeed.dataset.features.expression import Expression
from fleetfeed.dataset.features.features import Features
from fleetfeed.dataset.features.scan import Scan
from fleetfeed.dataset.features.values import Values, picked_from
from fleetfeed.dataset.profiling.defaults import default_of
from fleetfeed.dataset.profiling.frequencies import SAMPLE_SIZE
from fleetfeed.dataset.profiling.lookups import Lookups
from fleetfeed.dataset.profiling.series import Series
from fleetfeed.dataset.profiling.slot_profile import LookedUp, SlotProfile
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.reserving import reserve

_GIVE_IDS = "lookup", "cross", "negatives"
_BYTES_PER_KEY, _BYTES_PER_TALLY = 32, 4 << 10  # Of a result.


def measure(exchange: Exchange, scan: Scan, against: str) -> dict[str, SlotProfile]:
    """The slots, and then the features. `against` is only for the ranks to agree on."""
    given = scan.settings.features
    one_pass = _Pass(scan, given._expressions if isinstance(given, Features) else {})
    one_pass.values.agree(exchange, against=against)
    counting = Counting(exchange, one_pass.values, one_pass.are_strings)
    try:
        counting.run(lambda rows: one_pass.ids_in(rows, counting))
        collectives.compare(exchange, scan.terms()[0])
        counting.finish(frees_memory=False)
        _reserve_result(exchange, scan, counting)
        return one_pass.profiles(exchange, counting)
    finally:
        counting.release()


def _reserve_result(exchange: Exchange, scan: Scan, counting: Counting) -> None:
    has_spilled = counting.overflow.is_used
    sizes = [SAMPLE_SIZE if has_spilled else len(each.table) for each in counting.owned]
    keys = sum(min(size * exchange.world_size, SAMPLE_SIZE) for size in sizes)
    needed = keys * _BYTES_PER_KEY + len(sizes) * _BYTES_PER_TALLY
    budget = scan.budget.for_result()
    reserve(exchange, budget, needed, "the profile", "read fewer slots")


class _Pass:
    def __init__(self, scan: Scan, features: Mapping[str, Expression]) -> None:
        self._scan, self._lookups = scan, Lookups(features)
        self._probes = {f"\0lookup {n}": each for n, each in enumerate(self._lookups.probes)}
        self._looked_up = np.zeros((len(self._probes), len(LookedUp._fields)), np.uint64)
        self.values = Values(scan, {**features, **self._probes})
        self.are_strings: list[bool] = []  # For each tally.
        self._defaults = {name: default_of(slot) for name, slot in scan.schema.variables.items()}
        self._slots = {
            name: Series.of_slot(slot, self._new_tally, self._defaults[name])
            for name, slot in scan.schema.variables.items()
        }
        self._features = {
            name: Series(self.values.schema.variables[name], self._new_tally, self._are_ids(name))
            for name in features
            if not self.values.is_slot(name, name)
        }

    def ids_in(self, rows: _native.Store, counting: Counting) -> Pieces:
        stored = Columns.of(self.values.stored, rows)
        for name, series in self._slots.items():
            yield from series.add(stored, self._scan.schema.slots[name], counting)
        del stored
        columns = self.values.schema.slots
        for part in self.values.of(rows) if self._features else ():
            for name, series in self._features.items():
                yield from series.add(part, columns[name], counting)
            for counts, name in zip(self._looked_up, self._probes, strict=True):
                found = part.flat(columns[name])
                counts += np.array([len(found) - np.count_nonzero(found), len(found)], np.uint64)

    def profiles(self, exchange: Exchange, counting: Counting) -> dict[str, SlotProfile]:
        collectives.add_up(exchange, self._looked_up.reshape(-1))
        found = {}
        for name, series in self._slots.items():
            profile = self._in_words(series.profile(exchange, counting, self._default_word(name)))
            found[name] = replace(profile, _looked_up=self._worst(self._lookups.of_slots.get(name)))
        for name, series in self._features.items():
            looked_up = self._worst(self._lookups.of_features[name])
            profile = series.profile(exchange, counting, {})
            if slot := found.get(name):
                found[name] = replace(
                    slot, feature=profile, _looked_up=looked_up or slot._looked_up
                )
            else:
                found[name] = replace(profile, _looked_up=looked_up, _is_feature=True)
        return found

    def _new_tally(self, is_of_strings: bool) -> int:
        self.are_strings.append(is_of_strings)
        return len(self.are_strings) - 1

    def _are_ids(self, feature: str) -> bool:
        if slot := self.values.source(feature):
            return bool(slot.hashed or slot.buckets)
        return picked_from(self.values.expressions[feature])._operation in _GIVE_IDS

    def _worst(self, probes: list[int] | None) -> LookedUp | None:
        """A sum would hide a lookup that knows nothing among others that know all."""
        found = (LookedUp(*self._looked_up[number].tolist()) for number in probes or ())
        return max(found, key=lambda each: each.share, default=None)

    def _default_word(self, name: str) -> dict[int, str]:
        slot, default = self._scan.schema.variables[name], self._defaults[name]
        if default and slot.hashed and not slot.buckets and isinstance(default.given, str):
            return {int(default.values[0]): default.given}
        return {}

    def _in_words(self, profile: SlotProfile) -> SlotProfile:
        """A hashed slot's words are gone, but its vocabularies may have them."""
        if not profile._slot.hashed or profile._slot.buckets:
            return profile
        values = profile._values
        words: dict[int, str] = {}
        for vocabulary in self._lookups.vocabularies.get(profile.name, ()):
            if vocabulary.strings is not None:
                top = np.array(list(values.top), np.int64)
                indices = vocabulary._table.look_up(top)
                known = vocabulary.strings[indices[indices > 0] - 1]
                words.update(zip(top[indices > 0].tolist(), known, strict=True))
        return replace(profile, _values=replace(values, strings={**words, **values.strings}))
