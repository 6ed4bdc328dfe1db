"""Waiting for a condition on the event loop."""

import asyncio
from collections.abc import Callable


class Condition:
    """A condition variable without a lock, which one loop does not need."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self) -> None:
        self._event.set()
        self._event.clear()

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Whether the condition came true in time."""
        if timeout is None:
            while not condition():
                await self._event.wait()
            return True
        try:
            return await asyncio.wait_for(self.until(condition), timeout)
        except asyncio.TimeoutError:
            return bool(condition())
