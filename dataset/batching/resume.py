"""How far an epoch has come, as a state that users store. docs/training.md has the format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from fleetfeed.common import checks
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.store.shard import Key, ShuffleLayout
from fleetfeed.errors import ConfigError

STATE_VERSION = 1
ORDER_VERSION = 1
_KEYED_SETUP = "key", "merge_size", "world_size", "batch_size", "last_batch"


class Progress(NamedTuple):
    """What has been handed out: a prefix of the global positions or, with a key, some steps."""

    position: int = 0
    step: int = 0


class Bookmark(NamedTuple):
    """Where an epoch stands after some batch. A saved state is made from one."""

    layout: ShuffleLayout
    progress: Progress
    batch_size: int
    last_batch: str

    def state(self, slots: Sequence[str]) -> "SavedState":
        layout = self.layout
        if not layout.in_order:
            raise ConfigError(
                "the rows were shuffled locally after the global shuffle, and no state could "
                "reproduce that order"
            )
        keyed, checksum = None, f"{layout.checksum:016x}"
        if layout.key:
            keyed = _keyed_setup(layout.key, layout.world_size, self.batch_size, self.last_batch)
        return SavedState(
            layout.seed, layout.epoch, self.progress, keyed, layout.numbers, checksum, list(slots)
        )


@dataclass(frozen=True)
class SavedState:
    seed: int
    epoch: int
    progress: Progress
    keyed: dict[str, Any] | None  # What a keyed shuffle must have in common with the saved one.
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
        step = 0 if keyed is None else number("step", keyed["step"], instances)
        return cls(
            number("seed", state["seed"]),
            number("epoch", state["epoch"]),
            Progress(number("position", state["position"], instances), step),
            None if keyed is None else {name: keyed[name] for name in _KEYED_SETUP},
            instances,
            checks.text("the state's checksum", state["checksum"]),
            list(checks.names("the state's slots", state["slots"])),
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "version": STATE_VERSION,
            "order_version": ORDER_VERSION,
            "seed": self.seed,
            "epoch": self.epoch,
            "position": self.progress.position,
            "keyed": self.keyed and {**self.keyed, "step": self.progress.step},
            "instances": self.instances,
            "checksum": self.checksum,
            "slots": list(self.slots),
        }

    def require_arguments(self, seed: int | None, epoch: int | None) -> None:
        for name, given, saved in ("seed", seed, self.seed), ("epoch", epoch, self.epoch):
            if given is not None and given != saved:
                raise ConfigError(f"{name}={given} contradicts the loaded state's {name} {saved}")

    def require_slots(self, slots: Sequence[str]) -> None:
        pairs = zip_longest(self.slots, slots, fillvalue="none")
        for number, (saved, present) in enumerate(pairs, 1):
            _require_same(f"other slots: field {number}", saved, present)

    def require_routing(self, key: Key | None, ranks: int, settings: Settings) -> None:
        saved_key = self.keyed["key"] if self.keyed else "none"
        _require_same("another kind of shuffle: its key", saved_key, key.name if key else "none")
        if key and self.keyed:
            setup = _keyed_setup(key, ranks, settings.batch_size, settings.last_batch)
            for name, present in setup.items():
                subject = f"a keyed shuffle, which cannot resume with other settings: its {name}"
                _require_same(subject, self.keyed[name], present)

    def require_data(self, instances: int, checksum: int) -> None:
        _require_same("other data or groups: the number of instances", self.instances, instances)
        subject = "other data, selections or groups, or its paths sort differently: the checksum"
        _require_same(subject, self.checksum, f"{checksum:016x}")


def _keyed_setup(key: Key, world_size: int, batch_size: int, last_batch: str) -> dict[str, Any]:
    return dict(zip(_KEYED_SETUP, (*key, world_size, batch_size, last_batch), strict=True))


def _require_same(subject: str, saved: object, present: object) -> None:
    if saved != present:
        raise ConfigError(f"the state is of {subject} was {saved}, and is now {present}")
