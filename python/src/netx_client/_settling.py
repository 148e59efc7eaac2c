"""Telling the node what became of an event."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, Protocol

from ._events import KINDS, Done, Event
from ._link import Link, Request, all_lines
from ._terms import Terms
from ._values import Period, period

Work = Coroutine[Any, Any, None]


def awaited(work: Work) -> Work:
    """The async API leaves running the work to its caller."""
    return work


class Source(Protocol):
    """Where an event came from."""

    terms: Terms
    #: Counts the connections that have ended.
    generation: int

    async def settle(self, seq: int, request: Request) -> None: ...


@dataclass(frozen=True, slots=True)
class Delivery(Generic[Done]):
    """An event of a subscription that is being read."""

    source: Source
    run: Callable[[Work], Done]
    seq: int | None
    attempt: int | None
    generation: int

    async def _tell(self, method: str, *route: str, body: dict[str, Any]) -> None:
        if self.seq and self.source.terms.name is not None:
            await self.source.settle(self.seq, self.source.terms.about(method, *route, json=body))

    def ack(self) -> Done:
        body = {"seqs": [self.seq]} if self.source.terms.shared else {"seq": self.seq}
        return self.run(self._tell("POST", "ack", body=body))

    def nak(self, failure: str | None, delay: Period | None) -> Done:
        if not self.source.terms.shared:
            raise ValueError("nak needs shared=True: otherwise use set_aside, or stop without acknowledging")
        wait = None if delay is None else period(delay)
        body = {"seq": self.seq, "attempt": self.attempt, "failure": failure, "delay": wait}
        return self.run(self._refuse(body))

    async def _refuse(self, body: dict[str, Any]) -> None:
        # It went back when its connection ended, and may be another worker's by now.
        if self.generation == self.source.generation:
            await self._tell("POST", "nak", body=body)

    def set_aside(self, failure: str) -> Done:
        if self.source.terms.name is None:
            raise ValueError("only a subscription with a name can set events aside")
        return self.run(self._tell("PUT", "aside", str(self.seq), body={"failure": failure}))


@dataclass(frozen=True, slots=True)
class DeadLetter(Generic[Done]):
    """An event that was set aside. It stays so until it is acknowledged."""

    link: Link
    run: Callable[[Work], Done]
    route: list[str]

    async def _tell(self, method: str, body: dict[str, str] | None = None) -> None:
        await self.link.call(Request(method, self.route, json=body))

    def ack(self) -> Done:
        return self.run(self._tell("DELETE"))

    def nak(self, failure: str | None, delay: Period | None) -> Done:
        return self.set_aside(failure or "its consumer refused it")

    def set_aside(self, failure: str) -> Done:
        return self.run(self._tell("PUT", {"failure": failure}))


async def dead_letters(link: Link, name: str, run: Callable[[Work], Done]) -> list[Event[Done]]:
    route = ["subscriptions", name, "aside"]
    lines = all_lines(await link.call(Request("GET", route, {"exact": True})))
    return [
        KINDS.get(line["type"], Event)(line, DeadLetter(link, run, [*route, str(line["seq"])]))
        for line in lines
    ]
