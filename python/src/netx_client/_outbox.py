"""Publishing many documents.

httpx reads no reply until it has sent the whole request, so a batch goes as a series of requests. Each takes
whatever was added while the last one was under way. A slow source is thus published as it comes, and a
fast one in bulk.
"""

import asyncio
import os
import threading
from functools import partial

from . import errors
from ._link import PASSING, Link, Request, all_lines
from ._publications import Content, Framer, Publication, PublishOptions, Receipt

#: Their answers stay well within the 16 MiB that a node keeps for a client that is still sending.
_WAITING_MAX = 8192
_WAITING_BYTES_MAX = 16 << 20


def check_many(documents: object) -> None:
    if isinstance(documents, bytes | str | os.PathLike):
        raise TypeError("publish_many takes an iterable of documents: for one, use publish")


class Outbox:
    """`add` may be called from another thread than the loop's, which spares a switch for each document."""

    def __init__(self, link: Link, options: PublishOptions, loop: asyncio.AbstractEventLoop) -> None:
        self._link = link
        self._framer = Framer(options)
        self._lock = threading.Lock()
        self._waiting: list[bytes] = []
        self._waiting_bytes = 0
        self._is_ended = False
        self._loop = loop
        self._added = asyncio.Event()
        self._taken = asyncio.Event()
        self._results: list[Receipt | errors.NetxError] = []
        self._failure: Exception | None = None
        self._sender = asyncio.run_coroutine_threadsafe(self._send_all(), loop)

    def add(self, document: Content | Publication) -> bool:
        """False if the caller must now wait for `room`."""
        frame = self._framer.frame(document)
        with self._lock:
            self._waiting.append(frame)
            self._waiting_bytes += len(frame)
            if len(self._waiting) == 1:
                self._loop.call_soon_threadsafe(self._added.set)
            return self._has_room()

    def _has_room(self) -> bool:
        is_full = len(self._waiting) >= _WAITING_MAX or self._waiting_bytes >= _WAITING_BYTES_MAX
        return not is_full and self._failure is None

    async def room(self) -> None:
        while not self._has_room():
            self._check()
            self._taken.clear()
            await self._taken.wait()

    async def flush(self) -> None:
        """Sends what has been added, and takes no more."""
        self._is_ended = True
        self._added.set()
        await asyncio.wrap_future(self._sender)

    def cancel(self) -> None:
        self._sender.cancel()

    def receipts(self) -> list[Receipt]:
        self._check()
        receipts = [result for result in self._results if isinstance(result, Receipt)]
        for index, result in enumerate(self._results):
            if isinstance(result, errors.NetxError):
                refused = (
                    f"{len(self._results) - len(receipts)} of {len(self._results)} documents were refused"
                )
                raise self._failed(f"{refused}, the first at index {index}: {result}") from result
        return receipts

    def _check(self) -> None:
        if self._failure:
            message = f"the batch broke off after {len(self._results)} documents: {self._failure}"
            raise self._failed(message) from self._failure

    def _failed(self, message: str) -> errors.BatchFailed:
        error = errors.BatchFailed(message)
        error.results = self._results
        return error

    async def _send_all(self) -> None:
        try:
            while self._waiting or not self._is_ended:
                with self._lock:
                    frames, self._waiting, self._waiting_bytes = self._waiting, [], 0
                self._taken.set()
                if frames:
                    await self._link.retry(partial(self._send, frames))
                else:
                    await self._added.wait()
                    self._added.clear()
        except Exception as error:
            self._failure = error
            self._taken.set()

    async def _send(self, frames: list[bytes]) -> None:
        """Leaves in `frames` those that have no answer."""
        reply = await self._link.send(Request("POST", ["documents", "batch"], content=b"".join(frames)))
        before = len(self._results)
        try:
            for line in all_lines(reply):
                result = errors.from_json(line["error"]) if "error" in line else Receipt.from_json(line)
                if isinstance(result, errors.NetxError) and (
                    line.get("fatal") or isinstance(result, PASSING)
                ):
                    raise result
                self._results.append(result)
        finally:
            del frames[: len(self._results) - before]
        if frames:
            raise errors.Disconnected(f"the node at {self._link.locator} did not answer every document")
