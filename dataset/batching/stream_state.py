"""How far a stream's pass has come, as a state that users store. docs/streams.md has the format."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fleetfeed.common import checks
from fleetfeed.dataset.loading.seeking import SeekPoint
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError

STREAM_STATE_VERSION = 1


class StreamOrder(NamedTuple):
    seed: int = 0
    epoch: int = 0
    shuffles_files: bool = False

    def __str__(self) -> str:
        if self.shuffles_files:
            return f"seed {self.seed} and epoch {self.epoch}"
        return "files in list order"


class StreamState(NamedTuple):
    """Each batch carries the one that holds after it.

    A step is a full batch until a trainer runs out, so the step says which rows every trainer has
    given. The seek points only spare a resume most of the way there, and may lag behind.
    """

    order: StreamOrder = StreamOrder()
    step: int = 0
    # These say nothing at step 0.
    batch_size: int = 0
    shuffle_buffer: int = 0
    seek_points: tuple[SeekPoint, ...] = ()  # By rank, of the trainers that keep equal steps.

    @classmethod
    def parse(cls, state: object) -> "StreamState":
        if not isinstance(state, Mapping):
            raise ConfigError(f"a state must be what state_dict() returned, not {state!r:.200}")
        try:
            parsed = cls._parse(state)
        except KeyError as error:
            raise ConfigError(f"this is not a QueueDataset's state: it lacks {error}") from None
        first_row = parsed.window_start(parsed.step * parsed.batch_size)
        if parsed.step and max((each.row for each in parsed.seek_points), default=0) > first_row:
            raise ConfigError("the state is damaged: a seek point lies beyond its step")
        return parsed

    @classmethod
    def _parse(cls, state: Mapping[str, Any]) -> "StreamState":
        def number(name: str) -> int:
            return checks.uint64(f"the state's {name}", state[name])

        if (version := state["stream_version"]) != STREAM_STATE_VERSION:
            raise ConfigError(
                f"the state has stream_version {version!r}, and this release knows only "
                f"{STREAM_STATE_VERSION}"
            )
        shuffles_files = checks.flag("the state's shuffles_files", state["shuffles_files"])
        points = checks.sequence("the state's seek_points", state["seek_points"])
        return cls(
            StreamOrder(number("seed"), number("epoch"), shuffles_files),
            number("step"),
            number("batch_size"),
            number("shuffle_buffer"),
            tuple(map(parse_seek_point, points)),
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "stream_version": STREAM_STATE_VERSION,
            **self.order._asdict(),
            "step": self.step,
            "batch_size": self.batch_size,
            "shuffle_buffer": self.shuffle_buffer,
            "seek_points": [list(point) for point in self.seek_points],
        }

    def window_start(self, row: int) -> int:
        """The first of the rows that the shuffle buffer mixes with this one."""
        return row - row % (self.shuffle_buffer or 1)

    def seek_point_of(self, rank: int, world_size: int, settings: Settings) -> SeekPoint | None:
        """Where that trainer resumes, if it can under these settings."""
        if not self.step:
            return None
        for name in "batch_size", "shuffle_buffer":
            if (saved := getattr(self, name)) != (present := getattr(settings, name)):
                raise ConfigError(f"the state's {name} was {saved}, and is now {present}")
        if len(self.seek_points) != world_size:
            raise ConfigError(
                f"the state is of a pass by {len(self.seek_points)} trainers, and this one is by "
                f"{world_size}: a stream resumes on the same number of trainers, and with "
                "equal_steps only if it was saved with equal_steps"
            )
        return self.seek_points[rank]


def parse_seek_point(value: object) -> SeekPoint:
    name = "a seek point of the state"
    if len(items := checks.sequence(name, value)) != len(SeekPoint._fields):
        raise ConfigError(f"{name} is damaged: {value!r:.200}")
    file, byte, row = (checks.uint64(name, each) for each in items[:3])
    return SeekPoint(file, byte, row, *checks.names(name, items[3:]))
