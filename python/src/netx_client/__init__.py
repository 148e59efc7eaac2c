"""Publish, subscribe and search for XML through a netx node."""

from . import errors
from ._async_node import AsyncNode
from ._events import Document, Event, Gap, Overrun, PublishersGone, Withdrawn
from ._node import Node
from ._publications import Publication, Receipt
from ._rows import Hit, Rows
from ._subscriptions import AsyncSubscription, Subscription
from .errors import NetxError

__all__ = [
    "AsyncNode",
    "AsyncSubscription",
    "Document",
    "Event",
    "Gap",
    "Hit",
    "NetxError",
    "Node",
    "Overrun",
    "Publication",
    "PublishersGone",
    "Receipt",
    "Rows",
    "Subscription",
    "Withdrawn",
    "errors",
]
