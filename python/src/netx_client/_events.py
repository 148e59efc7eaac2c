"""What a subscription gives."""

import base64
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Generic, Protocol, TypeVar, cast

from ._values import Period
from .errors import NotADocument

#: What `ack` and its like return: `None`, or for an `AsyncNode` something to await.
Done = TypeVar("Done", covariant=True)


class Settler(Protocol[Done]):
    """Tells the node what became of one event."""

    def ack(self) -> Done: ...
    def nak(self, failure: str | None, delay: Period | None) -> Done: ...
    def set_aside(self, failure: str) -> Done: ...


class Event(Generic[Done]):
    """A `Document`, or a notice.

    On a notice, a document's fields raise `NotADocument`. So a loop that expects only documents stops, rather
    than acknowledge a gap or take a withdrawal for news.
    """

    def __init__(self, fields: Mapping[str, Any], settler: Settler[Done]) -> None:
        self._fields = fields
        self._settler = settler

    def __repr__(self) -> str:
        shown = ("seq", "id", "reason")
        fields = ", ".join(f"{name}={self._fields[name]!r}" for name in shown if name in self._fields)
        return f"{type(self).__name__}({fields})"

    def ack(self) -> Done:
        """Records that it is handled. Unless the subscription is shared, so are all before it."""
        return self._settler.ack()

    def nak(self, failure: str | None = None, *, delay: Period | None = None) -> Done:
        """Refuses an event of a shared subscription. It comes again, or is set aside after `max_deliver`."""
        return self._settler.nak(failure, delay)

    def set_aside(self, failure: str) -> Done:
        """Acknowledges an event that cannot be handled, and keeps it for `Node.aside`."""
        return self._settler.set_aside(failure)

    @property
    def seq(self) -> int | None:
        """Its number in the subscription, if the node stores it."""
        return self._fields.get("seq")

    @property
    def publisher(self) -> str | None:
        return self._fields.get("publisher")

    @property
    def attempt(self) -> int | None:
        """In a shared subscription, which attempt at it this is, from 1."""
        return self._fields.get("attempt")

    @property
    def failure(self) -> str | None:
        """Why it was set aside."""
        return self._fields.get("failure")

    def _meaning(self) -> str:
        return "it is of a kind that this release does not know"

    def _of_document(self, name: str) -> Any:
        raise NotADocument(
            f"{self!r} is no document: {self._meaning()}. "
            f"Test for it with isinstance(event, netx_client.{type(self).__name__}), and then acknowledge it."
        )

    @property
    def id(self) -> str:
        return cast(str, self._of_document("id"))

    @property
    def xml(self) -> str:
        """The decoded text, without its declaration."""
        return cast(str, self._of_document("xml"))

    @property
    def content(self) -> bytes:
        """The exact bytes, if the subscription was made with `exact=True`."""
        if (encoded := self._of_document("base64")) is None:
            raise ValueError("the exact bytes come only with subscribe(..., exact=True)")
        return base64.b64decode(encoded)

    @property
    def published(self) -> datetime:
        return datetime.fromisoformat(self._of_document("published"))

    @property
    def expires(self) -> datetime | None:
        expires = self._of_document("expires")
        return datetime.fromisoformat(expires) if expires else None

    @property
    def meta(self) -> dict[str, str]:
        return cast(dict[str, str], self._of_document("meta"))

    @property
    def source(self) -> str | None:
        return cast(str | None, self._of_document("source"))

    @property
    def replaces(self) -> list[str]:
        """The ids of the documents that it corrects."""
        return cast(list[str], self._of_document("replaces"))

    @property
    def late(self) -> bool:
        """Whether it was recovered out of order."""
        return cast(bool, self._of_document("late"))


class Document(Event[Done]):
    """A match, or a correction of one."""

    def _of_document(self, name: str) -> Any:
        return self._fields.get(name)


class _AboutDocument(Event[Done]):
    @property
    def document_id(self) -> str:
        return cast(str, self._fields["id"])


class Withdrawn(_AboutDocument[Done]):
    """A document that was delivered has been withdrawn."""

    def _meaning(self) -> str:
        return "a document that came earlier has been withdrawn"


class Overrun(_AboutDocument[Done]):
    """The filter failed or ran out of work on a document, which may or may not match."""

    def _meaning(self) -> str:
        return "the filter failed or ran out of work on a document, which may or may not match"


class Gap(Event[Done]):
    """Documents may be missing."""

    def _meaning(self) -> str:
        return "documents may be missing"

    @property
    def reason(self) -> str:
        """`retention`, `mailbox_full`, `absence`, `damage`, `too_large`, `reconnected` or `incomplete`."""
        return cast(str, self._fields["reason"])

    @property
    def lacks(self) -> Sequence[Mapping[str, Any]]:
        """For `incomplete`, the members whose earlier matches come only once they answer."""
        return cast(Sequence[Mapping[str, Any]], self._fields.get("lacks", ()))


class PublishersGone(Event[Done]):
    """All the publishers that the subscription names have left or been revoked."""

    def _meaning(self) -> str:
        return "all the publishers that the subscription names have left or been revoked"


KINDS: dict[str, type[Event[Any]]] = {
    "document": Document,
    "withdrawn": Withdrawn,
    "overrun": Overrun,
    "gap": Gap,
    "publishers_gone": PublishersGone,
}
