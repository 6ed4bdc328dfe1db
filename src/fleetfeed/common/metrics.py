"""Running totals of this process, which `fleetfeed.prometheus` exports."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol
from weakref import WeakSet

from fleetfeed.common.forks import fork_safe_lock


class Holder(Protocol):
    @property
    def memory(self) -> int: ...


_holders: WeakSet[Holder] = WeakSet()
totals: defaultdict[str, float] = defaultdict(float)
_lock = fork_safe_lock()


def add(**amounts: float) -> None:
    with _lock:
        for name, amount in amounts.items():
            totals[name] += amount


def watch(holder: Holder) -> None:
    with _lock:
        _holders.add(holder)


def held_bytes() -> int:
    with _lock:
        holders = list(_holders)
    return sum(holder.memory for holder in holders)


@contextmanager
def timing(name: str) -> Iterator[None]:
    started = time.perf_counter()
    try:
        yield
    finally:
        add(**{name: time.perf_counter() - started})
