"""Where a loader stands, as a state that users store. docs/loader.md has the format."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from fleetfeed.common import checks
from fleetfeed.dataset.batching.resume import SavedState
from fleetfeed.dataset.batching.stream_state import StreamState
from fleetfeed.errors import ConfigError

LOADER_STATE_VERSION = 1
Resume = Mapping[str, Any]


class LoaderState(NamedTuple):
    seed: int
    epoch: int
    shuffle: bool
    resume: Resume | None = None  # The place within the epoch, or None at its start.

    @classmethod
    def parse(cls, state: object) -> "LoaderState":
        """Takes a loader's state or a dataset's."""
        if not isinstance(state, Mapping):
            raise ConfigError(f"a state must be what state_dict() returned, not {state!r:.200}")
        if "order_version" in state:
            saved = SavedState.parse(state)
            return cls(saved.seed, saved.epoch, True, saved.as_dict())
        if "stream_version" in state:
            stream = StreamState.parse(state)
            return cls(*stream.order, stream.as_dict() if stream.step else None)
        try:
            return cls._parse(state)
        except KeyError as error:
            raise ConfigError(f"this is not a loader's state: it lacks {error}") from None

    @classmethod
    def _parse(cls, state: Mapping[str, Any]) -> "LoaderState":
        if (version := state["loader_version"]) != LOADER_STATE_VERSION:
            raise ConfigError(
                f"the state has loader_version {version!r}, and this release knows only "
                f"{LOADER_STATE_VERSION}"
            )
        seed, epoch = (checks.uint64(f"the state's {key}", state[key]) for key in ("seed", "epoch"))
        shuffle = checks.flag("the state's shuffle", state["shuffle"])
        if not (text := checks.text("the state's resume", state["resume"])):
            return cls(seed, epoch, shuffle)
        try:
            resume = json.loads(text)
        except ValueError:
            resume = None
        if not isinstance(resume, dict) or (resume.get("seed"), resume.get("epoch")) != (
            seed,
            epoch,
        ):
            raise ConfigError(f"the state's resume is damaged, or of another epoch: {text!r:.200}")
        return cls(seed, epoch, shuffle, resume)

    def as_dict(self) -> dict[str, Any]:
        # torch.distributed.checkpoint flattens nested values, and loads only the keys that a new
        # loader's state has too. So the part that varies is one string.
        return {
            "loader_version": LOADER_STATE_VERSION,
            "seed": self.seed,
            "epoch": self.epoch,
            "shuffle": self.shuffle,
            "resume": json.dumps(self.resume) if self.resume else "",
        }

    @property
    def has_positions_left(self) -> bool:
        """Of a shuffle without a key, the only kind whose steps can change in a resume."""
        resume = self.resume or {}
        return resume.get("keyed", True) is None and resume["position"] < resume["instances"]

    def at_start_of(self, epoch: int) -> "LoaderState":
        return self._replace(epoch=epoch, resume=None)

    @property
    def next_epoch(self) -> "LoaderState":
        return self.at_start_of((self.epoch + 1) % 2**64)
