"""HTTP to one node: requests, refusals, streams of lines, and trying again."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

from . import errors
from ._address import Address, Locator
from ._values import parameters

T = TypeVar("T")

log = logging.getLogger("netx_client")

#: The errors of a node that is restarting.
PASSING: tuple[type[errors.NetxError], ...] = (errors.Disconnected, errors.Stopped, errors.WrongNode)

_CONNECT_SECONDS = 10
_REPLY_SECONDS = 300
#: The node sends a keepalive every 10 seconds.
_SILENCE_SECONDS = 45
#: Well short of when a node closes an idle connection, which a request might otherwise just meet.
_IDLE_SECONDS = 15
_PAUSE_SECONDS_MAX = 1.0


@dataclass(frozen=True)
class Request:
    method: str
    #: The segments after `/v1`, not yet escaped.
    route: Sequence[str]
    query: Mapping[str, Any] = field(default_factory=dict)
    json: Any = None
    content: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def path(self) -> str:
        # The node judges names, but these three would vanish from a URL on the way.
        if {"", ".", ".."} & set(self.route):
            raise ValueError("a name or an id needs a letter or a digit")
        return "/v1/" + "/".join(quote(segment, safe="") for segment in self.route)


class Link:
    def __init__(self, locator: Locator, patience: float) -> None:
        self.locator = locator
        self._patience = patience
        self._has_answered = False
        # A client's connections belong to one event loop, and its trust to one certificate.
        self._clients: dict[tuple[asyncio.AbstractEventLoop, bytes | None], httpx.AsyncClient] = {}

    def _client(self, address: Address) -> httpx.AsyncClient:
        key = (asyncio.get_running_loop(), address.certificate)
        if key not in self._clients:
            # The token and the documents go to the node and nowhere else: no proxy, and no redirects.
            self._clients[key] = httpx.AsyncClient(
                verify=self.locator.trust(address),
                trust_env=False,
                follow_redirects=False,
                limits=httpx.Limits(max_connections=None, keepalive_expiry=_IDLE_SECONDS),
            )
        return self._clients[key]

    async def close(self) -> None:
        for key in [key for key in self._clients if key[0] is asyncio.get_running_loop()]:
            if client := self._clients.pop(key, None):
                await client.aclose()

    @contextmanager
    def _disconnections(self) -> Iterator[None]:
        try:
            yield
        except httpx.LocalProtocolError as error:
            raise ValueError(str(error)) from error
        except (httpx.TransportError, TimeoutError) as error:
            cause = str(error) or type(error).__name__
            raise errors.Disconnected(f"no answer from the node at {self.locator}: {cause}") from error

    async def send(self, request: Request, *, stream: bool = False) -> httpx.Response:
        """Tries once, and raises a refusal."""
        path = request.path
        address = self.locator.locate()
        client = self._client(address)
        built = client.build_request(
            request.method,
            address.url + path,
            params=tuple(parameters(request.query)),
            json=request.json,
            content=request.content,
            headers={**address.headers, **request.headers},
            timeout=httpx.Timeout(_REPLY_SECONDS, connect=_CONNECT_SECONDS),
        )
        with self._disconnections():
            reply = await client.send(built, stream=stream)
            self._has_answered |= reply.status_code != httpx.codes.MISDIRECTED_REQUEST
            if reply.is_success:
                return reply
            await reply.aread()
        raise _refusal(reply, address)

    async def call(self, request: Request) -> httpx.Response:
        """Sends a request that does no harm if it arrives twice."""
        return await self.retry(lambda: self.send(request))

    async def retry(
        self,
        attempt: Callable[[], Awaitable[T]],
        *,
        as_long_as: Callable[[], bool] = lambda: False,
        passing: tuple[type[errors.NetxError], ...] = PASSING,
    ) -> T:
        """Outlasts a restart. A node that has never answered may be misnamed, so that fails at once."""
        deadline = None
        pause = 0.02
        while True:
            try:
                return await attempt()
            except passing as error:
                deadline = deadline or time.monotonic() + self._patience
                if not (as_long_as() or (self._has_answered and time.monotonic() < deadline)):
                    raise
                log.debug("trying again: %s", error)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _PAUSE_SECONDS_MAX)

    async def stream(self, request: Request) -> "Lines":
        return Lines(self, await self.send(request, stream=True))


class Lines:
    """A reply with one JSON object a line. httpx's own reader would also split at U+2028 in a document."""

    def __init__(self, link: Link, reply: httpx.Response) -> None:
        self._link = link
        self._reply = reply
        self._chunks = reply.aiter_bytes()
        self._partial = bytearray()

    async def read(self) -> list[dict[str, Any]]:
        """Those that have arrived, once there is one."""
        with self._link._disconnections():
            while True:
                async with asyncio.timeout(_SILENCE_SECONDS):
                    chunk = await anext(self._chunks, None)
                if chunk is None:
                    raise errors.Disconnected(f"the node at {self._link.locator} ended the stream")
                self._partial += chunk
                if b"\n" in chunk:
                    *whole, self._partial = self._partial.split(b"\n")
                    return [json.loads(line) for line in whole]

    async def close(self) -> None:
        await self._reply.aclose()


def all_lines(reply: httpx.Response) -> list[dict[str, Any]]:
    """Those of a reply that has ended. As one array they parse several times faster."""
    lines: list[dict[str, Any]] = json.loads(b"[%s]" % reply.content.rstrip().replace(b"\n", b","))
    return lines


def _refusal(reply: httpx.Response, address: Address) -> errors.NetxError:
    try:
        return errors.from_json(reply.json()["error"])
    except (ValueError, KeyError, TypeError):
        # A proxy in front of a node answers so while the node is away.
        kind = errors.Disconnected if reply.status_code in (502, 503, 504) else errors.NetxError
        return kind(f"{address.url} answered {reply.status_code} {reply.reason_phrase}")
