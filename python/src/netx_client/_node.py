"""The synchronous API, which runs the async one on another thread."""

import asyncio
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, Self, Unpack

from . import _portal, _process, _questions
from ._address import StrPath, data_folder
from ._async_node import AsyncNode
from ._events import Event
from ._outbox import Outbox, check_many
from ._portal import run
from ._process import Setting
from ._publications import Content, Publication, PublishOptions, Receipt
from ._questions import Columns, GroupOptions, QueryOptions, ScopeOptions, SearchOptions
from ._reader import Reader
from ._rows import Hit, Rows
from ._settling import dead_letters
from ._subscriptions import Subscription
from ._terms import SubscribeOptions, Terms
from ._values import Filter, Names, Period


class Node:
    """A client of one running node. Threads may share it.

    It finds the node by its data folder: `folder`, `NETX_DIR` or the platform's. Or give `url`, with
    `token` or `NETX_TOKEN`. Once the node has answered, calls wait `patience` seconds for it to come back.
    """

    def __init__(
        self,
        folder: StrPath | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        tls_ca: StrPath | None = None,
        patience: float = 30,
    ) -> None:
        self._inner = AsyncNode(folder, url=url, token=token, tls_ca=tls_ca, patience=patience)
        self._link = link = self._inner._link
        dropped = weakref.finalize(
            self, lambda: asyncio.run_coroutine_threadsafe(link.close(), _portal.loop())
        )
        dropped.atexit = False

    def __repr__(self) -> str:
        return f"Node({str(self._link.locator)!r})"

    @classmethod
    def start(
        cls, folder: StrPath | None = None, *, binary: StrPath | None = None, **settings: Setting
    ) -> Self:
        """Starts a node in the background, with options of `netx node` such as `join=ticket`.

        It runs until `stop`, or the end of a `with` block, and so may outlive this program.
        """
        folder = data_folder(folder)
        _process.start(folder, binary, settings)
        node = cls(folder)
        node._inner._was_started_here = True
        return node

    def stop(self) -> None:
        """Stops the node, once it has handed over what only it holds."""
        run(self._inner.stop())

    def close(self) -> None:
        """Closes this client's subscriptions and connections. The node runs on."""
        run(self._inner.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        run(self._inner.__aexit__())

    def publish(self, document: Content, **options: Unpack[PublishOptions]) -> Receipt:
        """Publishes XML, as bytes or text, or the file at a `Path`. It returns once that is on disk."""
        return run(self._inner.publish(document, **options))

    def publish_many(
        self, documents: Iterable[Content | Publication], **options: Unpack[PublishOptions]
    ) -> list[Receipt]:
        """Publishes documents in order as they come, each once, even across a restart of the node.

        If some are refused, it publishes the others and then raises `BatchFailed`.
        """
        check_many(documents)
        outbox = Outbox(self._link, options, _portal.loop())
        try:
            for document in documents:
                if not outbox.add(document):
                    run(outbox.room())
        except Exception:
            # What the source gave before it failed is published, whatever the timing.
            run(outbox.flush())
            raise
        else:
            run(outbox.flush())
        finally:
            outbox.cancel()
        return outbox.receipts()

    def get(self, id: str) -> bytes:
        """A document's exact bytes."""
        return run(self._inner.get(id))

    def withdraw(self, id: str) -> None:
        """Withdraws a document that this node published."""
        run(self._inner.withdraw(id))

    def subscribe(self, filter: Filter | None = None, **options: Unpack[SubscribeOptions]) -> Subscription:
        """Returns once the subscription is in force. It reconnects by itself.

        With a `name`, events wait on the node until they are acknowledged, and `shared=True` divides them
        among workers. Without one, it lasts while it is read, and a reconnection gives a `Gap`.
        """
        reader: Reader[None] = Reader(self._link, Terms(filter, options), run)
        subscription = Subscription(reader, self)
        run(self._inner._open(reader))
        return subscription

    def unsubscribe(self, name: str) -> None:
        """Removes a named subscription, with its events."""
        run(self._inner.unsubscribe(name))

    def subscriptions(self) -> list[dict[str, Any]]:
        """The node's subscriptions, as the HTTP API describes them."""
        return run(self._inner.subscriptions())

    def aside(self, name: str) -> list[Event[None]]:
        """The events that were set aside. Acknowledging one drops it."""
        return run(dead_letters(self._link, name, run))

    def query(self, filter: Filter, **options: Unpack[QueryOptions]) -> Rows[Hit]:
        """All stored documents that match, up to `limit`. It raises `Incomplete` if some may be missing."""
        return run(self._inner.query(filter, **options))

    def pages(self, filter: Filter, **options: Unpack[QueryOptions]) -> Iterator[Rows[Hit]]:
        """The same hits a page at a time, for more than fit in memory."""
        pager = _questions.query(self._link, filter, options)
        while (page := run(pager.next())) is not None:
            yield page

    def search(self, words: str, **options: Unpack[SearchOptions]) -> Rows[Hit]:
        """As `query`, by keywords and best first. Hits also have a `score` and a `snippet`."""
        return run(self._inner.search(words, **options))

    def count(self, filter: Filter, **options: Unpack[ScopeOptions]) -> int:
        """How many stored documents match."""
        return run(self._inner.count(filter, **options))

    def groups(self, filter: Filter, by: Columns, **options: Unpack[GroupOptions]) -> Rows[dict[str, Any]]:
        """A row for each value of `by`, with its `count` and any `sum`, `min` and `max`."""
        return run(self._inner.groups(filter, by, **options))

    def status(self) -> dict[str, Any]:
        """The node and its traffic, as the HTTP API describes them."""
        return run(self._inner.status())

    def members(self) -> list[dict[str, Any]]:
        """The overlay's members, as the HTTP API describes them."""
        return run(self._inner.members())

    def invite(self, *, label: str | None = None, may: Names | None = None, ttl: Period | None = None) -> str:
        """A ticket that admits any number of nodes to the overlay until it expires."""
        return run(self._inner.invite(label=label, may=may, ttl=ttl))
