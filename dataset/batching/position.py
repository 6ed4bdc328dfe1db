"""A place in an epoch, and the state that stores it. docs/formats.md has the format."""

import json
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from fleetfeed.common import checks
from fleetfeed.dataset.batching import released_states
from fleetfeed.dataset.loading.seeking import SeekPoint, misfit
from fleetfeed.errors import ConfigError

STATE_VERSION = 2
# The kinds of pass. States store these words, so they never change.
SHUFFLED, HELD, STREAM, WORKER = "a shuffle", "rows as they are held", "a stream", "a worker"
UNORDERED = "rows in an order that no state could reproduce"
_LOADER_KEYS = "seed", "epoch", "shuffle"
# How an error begins for each fact of a basis. Any other only matters to a count of steps.
_MISFITS = {
    "kind": "another kind of pass: it",
    "order_version": "another release: the order's version",
    "key": "another kind of shuffle: its key",
    "instances": "other data or groups: the number of instances",
    "checksum": "other data, selections or groups, or of another order of them: the checksum",
}


class Position(NamedTuple):
    """Datasets, streams and loaders all open a pass at one, and each batch carries the next."""

    seed: int = 0
    epoch: int = 0
    shuffle: bool = False
    step: int = 0  # The batches of this epoch that each trainer has been given.
    # After a shuffle without a key, how much of the global order they held. It then decides in
    # place of the step, which is why the trainers and the batches may change.
    rows: int = 0
    is_over: bool = False  # No batch of this epoch follows. A stream learns that only afterwards.
    basis: Mapping[str, Any] = {}  # What the counts rest on. A pass refuses to go on without it.
    seek_points: tuple[SeekPoint, ...] = ()  # By rank. They spare a stream most of the way here.

    @classmethod
    def parse(cls, state: object) -> "Position":
        """Takes any state of any release."""
        if not isinstance(state, Mapping):
            raise ConfigError(f"a state must be what state_dict() returned, not {state!r:.200}")
        try:
            return cls._parse(released_states.upgraded(state, STATE_VERSION))
        except KeyError as error:
            raise ConfigError(f"this is not a state of fleetfeed's: it lacks {error}") from None

    @classmethod
    def _parse(cls, state: Mapping[str, Any]) -> "Position":
        seed, epoch = (checks.uint64(f"the state's {key}", state[key]) for key in ("seed", "epoch"))
        start = cls(seed, epoch, checks.flag("the state's shuffle", state["shuffle"]))
        if "basis" not in state and "step" not in state:
            return start
        points = checks.sequence("the state's seek_points", state["seek_points"])
        position = start._replace(
            step=checks.uint64("the state's step", state["step"]),
            rows=checks.uint64("the state's position", state["position"]),
            is_over=checks.flag("the state's is_over", state["is_over"]),
            basis=state["basis"],
            seek_points=tuple(map(SeekPoint.parse, points)),
        )
        if not isinstance(position.basis, Mapping) or not (position.basis or position.is_start):
            raise ConfigError(f"the state's basis is damaged: {position.basis!r:.200}")
        return position

    def as_state(self) -> dict[str, Any]:
        if self.basis.get("kind") == UNORDERED:
            raise ConfigError(
                "the rows were shuffled locally after the global shuffle, and no state could "
                "reproduce that order"
            )
        return {
            "version": STATE_VERSION,
            **{key: getattr(self, key) for key in _LOADER_KEYS},
            "step": self.step,
            "position": self.rows,
            "is_over": self.is_over,
            "basis": json.loads(json.dumps(self.basis)),  # A copy, as it will be read back.
            "seek_points": [list(point) for point in self.seek_points],
        }

    def as_loader_state(self) -> dict[str, Any]:
        """torch.distributed.checkpoint flattens nested values, and loads only into the keys that it
        saved. So a loader's five keys never change, and all that varies is one string."""
        place = self.as_state()
        outer = {"loader_version": place.pop("version"), **{k: place.pop(k) for k in _LOADER_KEYS}}
        return {**outer, "resume": "" if self.is_start else json.dumps(place)}

    @property
    def is_start(self) -> bool:
        return not (self.step or self.rows)

    @property
    def summary(self) -> str:
        """For ranks to compare."""
        return f"seed {self.seed}, epoch {self.epoch}, step {self.step}, position {self.rows}"

    def at_start_of(self, epoch: int) -> "Position":
        return Position(self.seed, epoch, self.shuffle)

    @property
    def next_epoch(self) -> "Position":
        return self.at_start_of((self.epoch + 1) % 2**64)

    @property
    def onward(self) -> "Position":
        """The same place, but the next epoch's start stands for the end of this one."""
        return self.next_epoch if self.is_over else self

    def require(self, facts: Mapping[str, Any]) -> None:
        """Raises unless the basis has these facts. The start of an epoch may have no basis."""
        for name, present in facts.items() if self.basis else ():
            saved = self.basis.get(name)
            if name == "slots":
                names = checks.names("the state's slots", saved)
                for number, pair in enumerate(zip_longest(names, present, fillvalue="none"), 1):
                    _require_same(f"other slots: field {number}", *pair)
            else:
                counted = f"a pass that counts steps, so nothing may change them: its {name}"
                _require_same(_MISFITS.get(name, counted), saved, present)

    def require_within(self, holds: bool) -> None:
        if not holds:
            raise ConfigError(
                f"the state is damaged, or of more data: its step {self.step} and position "
                f"{self.rows} do not lie within the epoch"
            )


def _require_same(subject: str, saved: object, present: object) -> None:
    if saved != present:
        raise misfit(f"{subject} was {saved}, and is now {present}")
