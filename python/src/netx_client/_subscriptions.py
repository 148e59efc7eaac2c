"""The two faces of a `Reader`. Dropping one closes it, as when a `for` loop is left."""

import asyncio
import weakref
from typing import Self

from . import _portal
from ._events import Event
from ._reader import Reader
from ._settling import Work


def _deadline(loop: asyncio.AbstractEventLoop, timeout: float | None) -> float | None:
    return None if timeout is None else loop.time() + timeout


class Subscription:
    """An iterator of events, which ends only when it is closed."""

    def __init__(self, reader: Reader[None], node: object) -> None:
        self._reader = reader
        # A node that is dropped closes its connections.
        self._node = node
        weakref.finalize(self, reader.abandon)

    def next(self, timeout: float | None = None) -> Event[None]:
        """The next event. After `timeout` seconds it raises `TimeoutError`, and the subscription goes on."""
        deadline = _deadline(_portal.loop(), timeout)
        while (event := self._reader.take()) is None:
            if not _portal.run(self._reader.wait(deadline)):
                raise StopIteration
        return event

    def close(self) -> None:
        """Stops reading, from any thread. A named subscription stays in force."""
        _portal.run(self._reader.close())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event[None]:
        return self.next()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncSubscription:
    """A `Subscription` for `async for`. Cancelling a wait loses no event."""

    def __init__(self, reader: Reader[Work]) -> None:
        self._reader = reader
        weakref.finalize(self, reader.abandon)

    async def next(self, timeout: float | None = None) -> Event[Work]:
        deadline = _deadline(asyncio.get_running_loop(), timeout)
        while (event := self._reader.take()) is None:
            if not await self._reader.wait(deadline):
                raise StopAsyncIteration
        return event

    async def close(self) -> None:
        await self._reader.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event[Work]:
        return await self.next()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
