"""A dataset's settings, with their defaults and checks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Any

from fleetfeed.dataset import checks
from fleetfeed.dataset.slot import Slot, slot_list
from fleetfeed.errors import ConfigError


@dataclass(frozen=True)
class Settings:
    batch_size: int = 1
    thread_num: int = 1
    use_var: tuple[Slot, ...] = ()
    pipe_command: str = "cat"
    extra_tokens: str = "error"
    parse_ins_id: bool = False
    parse_content: bool = False
    memory_limit: int | None = None
    fleet_send_batch_size: int = 1024
    fleet_send_sleep_seconds: float = 0

    def updated(self, changes: Mapping[str, object]) -> "Settings":
        checked = {}
        for name, value in changes.items():
            if name in _CHECKS:
                checked[name] = _CHECKS[name](name, value)
            elif name not in _PADDLE_DEFAULTS:
                nearest = get_close_matches(name, [*_CHECKS, *_PADDLE_DEFAULTS], n=1, cutoff=0)[0]
                raise ConfigError(f"there is no setting {name!r}; the nearest is {nearest!r}")
            elif value != _PADDLE_DEFAULTS[name]:
                raise ConfigError(f"{name} is supported only as {_PADDLE_DEFAULTS[name]!r}")
        return replace(self, **checked)


def _memory_limit(name: str, value: object) -> int | None:
    return None if value is None else checks.integer(f"{name} (in bytes)", value, 1, 2**62)


_CHECKS: dict[str, Callable[[str, object], Any]] = {
    "batch_size": partial(checks.integer, least=1),
    # Paddle reads 0 as 1.
    "thread_num": lambda name, value: max(1, checks.integer(name, value, 0, 1024)),
    "use_var": slot_list,
    "pipe_command": checks.text,
    "extra_tokens": partial(checks.choice, options=("error", "ignore")),
    "parse_ins_id": checks.flag,
    "parse_content": checks.flag,
    "memory_limit": _memory_limit,
    "fleet_send_batch_size": partial(checks.integer, least=1),
    "fleet_send_sleep_seconds": checks.seconds,
}

# Settings of Paddle's that are accepted only where they change nothing.
_PADDLE_DEFAULTS: dict[str, object] = {
    "input_type": 0,
    "fs_name": "",
    "fs_ugi": "",
    "download_cmd": "cat",
    "merge_size": -1,
    "fea_eval": False,
    "candidate_size": 10000,
}
