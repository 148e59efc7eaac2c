"""The async API."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from contextlib import suppress
from typing import Any, Self, Unpack
from weakref import WeakSet

from . import _process, _questions
from ._address import Locator, StrPath, data_folder
from ._events import Event
from ._link import Link, Request
from ._outbox import Outbox, check_many
from ._process import Setting
from ._publications import Content, Publication, PublishOptions, Receipt, publish_request
from ._questions import Columns, GroupOptions, QueryOptions, ScopeOptions, SearchOptions
from ._reader import Reader
from ._rows import Hit, Rows
from ._settling import Work, awaited, dead_letters
from ._subscriptions import AsyncSubscription
from ._terms import SubscribeOptions, Terms
from ._values import Filter, Names, Period, names, period
from .errors import Disconnected


class AsyncNode:
    """A `Node` for asyncio. Its methods are the same, and are described there."""

    def __init__(
        self,
        folder: StrPath | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        tls_ca: StrPath | None = None,
        patience: float = 30,
    ) -> None:
        self._link = Link(Locator(folder, url, token, tls_ca), patience)
        self._readers: WeakSet[Reader[Any]] = WeakSet()
        self._was_started_here = False

    def __repr__(self) -> str:
        return f"AsyncNode({str(self._link.locator)!r})"

    @classmethod
    async def start(
        cls, folder: StrPath | None = None, *, binary: StrPath | None = None, **settings: Setting
    ) -> Self:
        folder = data_folder(folder)
        await asyncio.to_thread(_process.start, folder, binary, settings)
        node = cls(folder)
        node._was_started_here = True
        return node

    async def stop(self) -> None:
        await self.close()
        try:
            await _process.stop(self._link)
        finally:
            await self.close()

    async def close(self) -> None:
        for reader in list(self._readers):
            await reader.close()
        await self._link.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
        if self._was_started_here:
            with suppress(Disconnected):  # It has stopped already.
                await self.stop()

    async def publish(self, document: Content, **options: Unpack[PublishOptions]) -> Receipt:
        return Receipt.from_json((await self._link.call(publish_request(document, options))).json())

    async def publish_many(
        self,
        documents: Iterable[Content | Publication] | AsyncIterable[Content | Publication],
        **options: Unpack[PublishOptions],
    ) -> list[Receipt]:
        check_many(documents)
        outbox = Outbox(self._link, options, asyncio.get_running_loop())
        try:
            async for document in documents if isinstance(documents, AsyncIterable) else _each(documents):
                if not outbox.add(document):
                    await outbox.room()
        except Exception:
            await outbox.flush()
            raise
        else:
            await outbox.flush()
        finally:
            outbox.cancel()
        return outbox.receipts()

    async def get(self, id: str) -> bytes:
        return (await self._link.call(Request("GET", ["documents", id]))).content

    async def withdraw(self, id: str) -> None:
        await self._link.send(Request("DELETE", ["documents", id]))

    async def subscribe(
        self, filter: Filter | None = None, **options: Unpack[SubscribeOptions]
    ) -> AsyncSubscription:
        reader = Reader(self._link, Terms(filter, options), awaited)
        subscription = AsyncSubscription(reader)
        await self._open(reader)
        return subscription

    async def _open(self, reader: Reader[Any]) -> None:
        self._readers.add(reader)
        await reader.open()

    async def unsubscribe(self, name: str) -> None:
        await self._link.send(Request("DELETE", ["subscriptions", name]))

    async def subscriptions(self) -> list[dict[str, Any]]:
        return list((await self._link.call(Request("GET", ["subscriptions"]))).json()["subscriptions"])

    async def aside(self, name: str) -> list[Event[Work]]:
        return await dead_letters(self._link, name, awaited)

    async def query(self, filter: Filter, **options: Unpack[QueryOptions]) -> Rows[Hit]:
        return await _questions.query(self._link, filter, options).all()

    async def pages(self, filter: Filter, **options: Unpack[QueryOptions]) -> AsyncIterator[Rows[Hit]]:
        pager = _questions.query(self._link, filter, options)
        while (page := await pager.next()) is not None:
            yield page

    async def search(self, words: str, **options: Unpack[SearchOptions]) -> Rows[Hit]:
        return await _questions.search(self._link, words, options).all()

    async def count(self, filter: Filter, **options: Unpack[ScopeOptions]) -> int:
        return await _questions.count(self._link, filter, options)

    async def groups(
        self, filter: Filter, by: Columns, **options: Unpack[GroupOptions]
    ) -> Rows[dict[str, Any]]:
        return await _questions.groups(self._link, filter, by, options)

    async def status(self) -> dict[str, Any]:
        return dict((await self._link.call(Request("GET", ["status"]))).json())

    async def members(self) -> list[dict[str, Any]]:
        return list((await self._link.call(Request("GET", ["members"]))).json()["members"])

    async def invite(
        self, *, label: str | None = None, may: Names | None = None, ttl: Period | None = None
    ) -> str:
        terms = {
            "label": label,
            "may": None if may is None else names(may),
            "ttl": None if ttl is None else period(ttl),
        }
        body = {name: value for name, value in terms.items() if value is not None}
        return str((await self._link.call(Request("POST", ["invite"], json=body))).json()["ticket"])


async def _each(documents: Iterable[Content | Publication]) -> AsyncIterator[Content | Publication]:
    for document in documents:
        yield document
