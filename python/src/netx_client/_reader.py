"""Reading a subscription, across any number of connections.

A task of its own reads into a queue. So a caller that gives up waiting, by a timeout or by cancellation,
neither breaks the connection nor loses an event.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Generic
from weakref import WeakValueDictionary

from . import errors
from ._events import KINDS, Done, Event
from ._link import PASSING, Lines, Link, Request, log
from ._settling import Delivery, Work
from ._terms import Terms


class Reader(Generic[Done]):
    """Only `take` and `abandon` may be called from another thread than the loop's."""

    def __init__(self, link: Link, terms: Terms, run: Callable[[Work], Done]) -> None:
        self.terms = terms
        self.generation = 0
        self._link = link
        self._run = run
        self._queue: deque[Event[Done]] = deque()
        #: A worker's unsettled events. One that the program has dropped can never be acknowledged.
        self._held: WeakValueDictionary[int, Event[Done]] = WeakValueDictionary()
        self._last_seq: int | None = None
        self._wanted = asyncio.Event()
        self._changed = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._is_ended = False
        self._failure: Exception | None = None

    async def open(self) -> None:
        """Returns once the subscription is in force."""
        making = self.terms.making()
        if making and (lacks := (await self._link.call(making)).json().get("lacks")):
            await self._receive({"type": "incomplete", "lacks": lacks})
        lines = await self._link.retry(self._connect)
        self._tasks.append(asyncio.create_task(self._read(lines)))
        if self.terms.shared:
            self._tasks.append(asyncio.create_task(self._extend()))
        # A task that is cancelled before its first step would not close the connection.
        await asyncio.sleep(0)

    def take(self) -> Event[Done] | None:
        try:
            return self._queue.popleft()
        except IndexError:
            return None

    async def wait(self, deadline: float | None) -> bool:
        """True once there is something to take, and false once it is closed."""
        if self.terms.batch == 1 and not self._queue:
            # The handler has moved on without settling. Extending that event's wait would block this worker.
            self._held.clear()
        while not self._queue:
            if self._failure:
                raise self._failure
            if self._is_ended:
                return False
            self._wanted.set()
            self._changed.clear()
            try:
                async with asyncio.timeout_at(deadline):
                    await self._changed.wait()
            except TimeoutError:
                raise TimeoutError("no event came in time") from None
        return True

    async def settle(self, seq: int, request: Request) -> None:
        self._held.pop(seq, None)
        # A loop that outlasts a restart while it waits must do so while it acknowledges, too.
        await self._link.retry(
            lambda: self._link.send(request), as_long_as=lambda: self.terms.reconnect and not self._is_ended
        )

    def abandon(self) -> None:
        for task in self._tasks:
            with suppress(RuntimeError):  # Its loop has closed.
                task.get_loop().call_soon_threadsafe(task.cancel)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._queue.clear()

    async def _connect(self) -> Lines:
        return await self._link.stream(
            self.terms.reading(is_first=self.generation == 0, after=self._last_seq)
        )

    async def _read(self, lines: Lines) -> None:
        try:
            while True:
                try:
                    await self._read_connection(lines)
                except PASSING as error:
                    if not self.terms.reconnect:
                        raise
                    log.warning("reconnecting a subscription: %s", error)
                # The node may not have noticed yet that the last connection is gone.
                passing = (*PASSING, errors.HasConsumer)
                lines = await self._link.retry(self._connect, as_long_as=lambda: True, passing=passing)
                if self.terms.name is None:
                    # Only now, so that a query made on seeing the gap leaves nothing out.
                    await self._receive({"type": "gap", "reason": "reconnected"})
        except Exception as error:
            self._failure = error
        finally:
            self._is_ended = True
            self._changed.set()

    async def _read_connection(self, lines: Lines) -> None:
        try:
            while True:
                for line in await lines.read():
                    await self._receive(line)
                # A backlog stays on the node's disk. A worker's is bounded by its batch.
                while self._queue and not self.terms.shared:
                    self._wanted.clear()
                    await self._wanted.wait()
        finally:
            self.generation += 1
            self._take_back()
            await lines.close()

    def _take_back(self) -> None:
        """When a worker's connection ends, the node gives its events out again."""
        self._held.clear()
        for event in self._queue.copy() if self.terms.shared else ():
            if event.seq is not None:
                with suppress(ValueError):  # Another thread has just taken it.
                    self._queue.remove(event)

    async def _receive(self, line: Mapping[str, Any]) -> None:
        if line["type"] == "error":
            raise errors.from_json(line["error"])
        if line["type"] == "incomplete":
            line = {"type": "gap", "reason": "incomplete", "lacks": line["lacks"]}
        seq = line.get("seq")
        if seq is not None:
            self._last_seq = seq
        if kind := KINDS.get(line["type"]):
            event = kind(line, Delivery(self, self._run, seq, line.get("attempt"), self.generation))
            if seq and self.terms.shared:
                self._held[seq] = event
            self._queue.append(event)
            self._changed.set()
        elif seq and self.terms.shared:
            # A type from a later release is skipped, and must not use up the batch.
            await self._link.send(self.terms.about("POST", "ack", json={"seqs": [seq]}))

    async def _extend(self) -> None:
        while not self._is_ended:
            await asyncio.sleep(self.terms.ack_wait / 3)
            if seqs := list(self._held):
                # At worst the events come again. Any lasting fault also ends the stream, and is raised there.
                with suppress(errors.NetxError):
                    await self._link.send(self.terms.about("POST", "progress", json={"seqs": seqs}))
