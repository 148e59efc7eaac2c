"""The exceptions. Each of the node's error codes has a class of its own."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._publications import Receipt


class NetxError(Exception):
    """The base of them all, and what a code from a later release becomes."""

    code: str = "other"
    #: The members that did not answer, each with its `id` and `label`.
    lacks: Sequence[Mapping[str, Any]] = ()


class Disconnected(NetxError, ConnectionError):
    """No node answers, or the connection to it broke."""

    code = "disconnected"


class StartFailed(NetxError):
    """There is no `netx` binary, or the node did not start."""

    code = "start_failed"


class Incomplete(NetxError):
    """Hits may be missing from an answer."""

    code = "incomplete"


class NotADocument(NetxError):
    """A gap, a withdrawal or another notice was read as a document.

    It is no `AttributeError`, which `getattr` with a default would hide.
    """

    code = "not_a_document"


class BatchFailed(NetxError):
    """Not every document of a batch was published."""

    code = "batch_failed"
    #: A receipt or a refusal for each document that the node answered, in order.
    results: Sequence["Receipt | NetxError"] = ()


class BadRequest(NetxError):
    """A field, parameter or name is unknown, malformed or too long."""

    code = "bad_request"


class BadDocument(NetxError):
    """The document is not well-formed, or not valid by a required schema."""

    code = "bad_document"


class BadFilter(NetxError):
    """The filter cannot be read. The message says where."""

    code = "bad_filter"


class BadQuery(NetxError):
    """The keyword query cannot be read."""

    code = "bad_query"


class LimitExceeded(NetxError):
    """The message names the limit."""

    code = "limit_exceeded"


class QuotaExceeded(NetxError):
    """The node has reached a member's quota."""

    code = "quota_exceeded"


class UnknownDocument(NetxError):
    """No node stores the document."""

    code = "unknown_document"


class UnknownSubscription(NetxError):
    """No subscription has this name, or it has been removed."""

    code = "unknown_subscription"


class UnknownCollection(NetxError):
    """No collection has this name."""

    code = "unknown_collection"


class UnknownEvent(NetxError):
    """The subscription has no such event."""

    code = "unknown_event"


class UnknownNode(NetxError):
    """No member has this id or vouched label."""

    code = "unknown_node"


class UnknownRoute(NetxError):
    """The node has no such route, and may be older than this package."""

    code = "unknown_route"


class MethodNotAllowed(NetxError):
    """The route does not take this method."""

    code = "method_not_allowed"


class NotPublisher(NetxError):
    """Only its publisher may withdraw or correct a document."""

    code = "not_publisher"


class HasConsumer(NetxError):
    """The subscription has a consumer, and one of the two does not share."""

    code = "has_consumer"


class SubscriptionDiffers(NetxError):
    """The name has another filter or other options. `replace=True` changes them."""

    code = "subscription_differs"


class NotInForce(NetxError):
    """The subscription is stored, but the nodes that should hold it refuse it."""

    code = "not_in_force"


class Unreachable(NetxError):
    """The members in `lacks` did not answer."""

    code = "unreachable"


class Stopped(NetxError):
    """The node is stopping."""

    code = "stopped"


class DiskFull(NetxError):
    """Only the reserve is left on the node's disk."""

    code = "disk_full"


class Storage(NetxError):
    """The node cannot read or write its data folder."""

    code = "storage"


class Unauthorized(NetxError):
    """The token is missing or wrong."""

    code = "unauthorized"


class NotPermitted(NetxError):
    """It is beyond the token's or the node's rights."""

    code = "not_permitted"


class ForeignOrigin(NetxError):
    """The node does not answer to this host name."""

    code = "foreign_origin"


class WrongNode(NetxError):
    """Another node has taken the port that the data folder names."""

    code = "wrong_node"


_BY_CODE = {kind.code: kind for kind in NetxError.__subclasses__()}


def from_json(fields: Mapping[str, Any]) -> NetxError:
    """The exception for the `error` of a reply."""
    error = _BY_CODE.get(fields["code"], NetxError)(fields["message"])
    error.code = fields["code"]
    error.lacks = fields.get("lacks", ())
    return error
