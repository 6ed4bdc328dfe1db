"""Expressions that give 0 for each value that a feature's vocabulary or side table lacks."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from fleetfeed.dataset.features.expression import Expression, operands_first
from fleetfeed.dataset.features.recipes import unpadded
from fleetfeed.dataset.features.values import picked_from
from fleetfeed.dataset.features.vocabulary import Vocabulary
from fleetfeed.errors import ConfigError

_LOOKUPS = "lookup", "join"


class Lookups:
    """`probes` has those expressions. Each slot and feature has the numbers of its own."""

    def __init__(self, features: Mapping[str, Expression]) -> None:
        self.probes: list[Expression] = []
        self.of_features: dict[str, list[int]] = {name: [] for name in features}
        self.of_slots: dict[str, list[int]] = {}
        self.vocabularies: dict[str, list[Vocabulary]] = {}  # In which each slot is looked up.
        self._numbers: dict[tuple[object, int], int] = {}
        for name, feature in features.items():
            for part in operands_first([feature]):
                if part._operation in _LOOKUPS:
                    self._add(name, part)

    def _add(self, feature: str, lookup: Expression) -> None:
        ids, known = lookup._arguments[:2]
        self.of_features[feature].append(self._number_of(ids, lookup))
        if (source := picked_from(ids))._operation == "col":
            slot = source._arguments[0]
            self.of_slots.setdefault(slot, []).append(self._number_of(source, lookup))
            if isinstance(known, Vocabulary):
                self.vocabularies.setdefault(slot, []).append(known)

    def _number_of(self, ids: Expression, lookup: Expression) -> int:
        _, known, *others = lookup._arguments
        key = ids._arguments[0] if ids._operation == "col" else id(ids), id(known)
        if key not in self._numbers:
            if lookup._operation == "join":
                others[0] = np.ones(len(others[0]), np.int64)
            with suppress(ConfigError):  # Then the padding has been made into other ids.
                ids = unpadded("", ids)
            self._numbers[key] = len(self.probes)
            self.probes.append(Expression(lookup._operation, ids, known, *others))
        return self._numbers[key]
