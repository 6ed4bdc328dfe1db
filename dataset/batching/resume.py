"""How far an epoch has come, as a state that users store. docs/training.md has the format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from fleetfeed.common import checks
from fleetfeed.dataset.store.shard import Deal, Key
from fleetfeed.errors import ConfigError

STATE_VERSION = 1
ORDER_VERSION = 1


class Place(NamedTuple):
    """What has been handed out: a prefix of the global positions or, with a key, some steps."""

    position: int = 0
    step: int = 0


class Bookmark(NamedTuple):
    deal: Deal
    place: Place
    batch_size: int
    last_batch: str

    def state(self, slots: Sequence[str]) -> "SavedState":
        deal = self.deal
        if not deal.in_order:
            raise ConfigError(
                "the rows were shuffled locally after the global shuffle, and no state could "
                "reproduce that order"
            )
        layout = deal.key and _layout(deal.key, deal.world_size, self.batch_size, self.last_batch)
        checksum = f"{deal.checksum:016x}"
        return SavedState(
            deal.seed, deal.epoch, self.place, layout or None, deal.numbers, checksum, list(slots)
        )


@dataclass(frozen=True)
class SavedState:
    seed: int
    epoch: int
    place: Place
    layout: dict[str, Any] | None  # What a keyed shuffle must have in common with the saved one.
    instances: int
    checksum: str
    slots: list[str]

    @classmethod
    def parse(cls, state: object) -> "SavedState":
        if not isinstance(state, Mapping):
            raise ConfigError(f"a state must be what state_dict() returned, not {state!r:.200}")
        try:
            return cls._parse(state)
        except KeyError as error:
            raise ConfigError(f"this is not a dataset's state: it lacks {error}") from None

    @classmethod
    def _parse(cls, state: Mapping[str, Any]) -> "SavedState":
        def number(name: str, value: object, most: int = checks.MAX_UINT64) -> int:
            return checks.integer(f"the state's {name}", value, 0, most)

        for name, known in ("version", STATE_VERSION), ("order_version", ORDER_VERSION):
            if state[name] != known:
                raise ConfigError(
                    f"the state has {name} {state[name]!r}, and this release knows only {known}"
                )
        if not isinstance(keyed := state["keyed"], (Mapping, type(None))):
            raise ConfigError(f"the state's keyed part is damaged: {keyed!r:.200}")
        instances = number("instances", state["instances"])
        slots = checks.sequence("the state's slots", state["slots"])
        return cls(
            number("seed", state["seed"]),
            number("epoch", state["epoch"]),
            Place(
                number("position", state["position"], instances),
                0 if keyed is None else number("step", keyed["step"], instances),
            ),
            None if keyed is None else {name: keyed[name] for name in _layout(Key(""), 0, 0, "")},
            instances,
            checks.text("the state's checksum", state["checksum"]),
            [checks.text("a slot of the state", slot) for slot in slots],
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "version": STATE_VERSION,
            "order_version": ORDER_VERSION,
            "seed": self.seed,
            "epoch": self.epoch,
            "position": self.place.position,
            "keyed": self.layout and {**self.layout, "step": self.place.step},
            "instances": self.instances,
            "checksum": self.checksum,
            "slots": list(self.slots),
        }

    def require_arguments(self, seed: int | None, epoch: int | None) -> None:
        for name, given, saved in ("seed", seed, self.seed), ("epoch", epoch, self.epoch):
            if given is not None and given != saved:
                raise ConfigError(f"{name}={given} contradicts the loaded state's {name} {saved}")

    def require_slots(self, slots: Sequence[str]) -> None:
        for place, (saved, present) in enumerate(
            zip_longest(self.slots, slots, fillvalue="none"), 1
        ):
            _require_same(f"other slots: field {place}", saved, present)

    def require_layout(self, key: Key | None, ranks: int, batch_size: int, last_batch: str) -> None:
        saved_key = self.layout["key"] if self.layout else "none"
        _require_same("another kind of shuffle: its key", saved_key, key.name if key else "none")
        if key and self.layout:
            for name, present in _layout(key, ranks, batch_size, last_batch).items():
                subject = f"a keyed shuffle, which resumes only as it was: its {name}"
                _require_same(subject, self.layout[name], present)

    def require_data(self, instances: int, checksum: int) -> None:
        _require_same("other data: the number of instances", self.instances, instances)
        _require_same(
            "other data, or its paths sort differently: the checksum",
            self.checksum,
            f"{checksum:016x}",
        )


def _layout(key: Key, world_size: int, batch_size: int, last_batch: str) -> dict[str, Any]:
    return {
        "key": key.name,
        "merge_size": key.merge_size,
        "world_size": world_size,
        "batch_size": batch_size,
        "last_batch": last_batch,
    }


def _require_same(subject: str, saved: object, present: object) -> None:
    if saved != present:
        raise ConfigError(f"the state is of {subject} was {saved}, and is now {present}")
