"""What is published, and what comes back."""

import json
import os
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack

from ._link import Request
from ._values import Names, Period, given, names, parties, period

#: XML as bytes or as text, or the path of a file.
Content = bytes | str | os.PathLike[str]

_DECLARED_ENCODING = re.compile(r"""\A(\ufeff?<\?xml\s[^>]*?encoding\s*=\s*["'])[^"']*""")


class PublishOptions(TypedDict, total=False):
    meta: Mapping[str, str] | None
    source: str | None
    ttl: Period | None
    replaces: Names | None
    to: Names | None
    public: bool | None
    tree: Literal["star", "low-delay", "pipeline"] | None
    idempotency_key: str | None


@dataclass(frozen=True, slots=True)
class Receipt:
    """The document is on the node's disk."""

    id: str
    #: How many subscriptions have been found to match so far.
    matched: int
    #: The `(parent, child)` pairs of nodes that it is sent through.
    tree: list[tuple[str, str]]

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(fields["id"], fields["matched"], [(parent, child) for parent, child in fields["tree"]])


class Publication:
    """A document with options of its own, for `publish_many`."""

    def __init__(self, document: Content, **options: Unpack[PublishOptions]) -> None:
        self._fields = _fields(options) if options else {}
        if isinstance(document, bytes):
            self._bytes = document
        elif isinstance(document, str):
            # Text has no encoding any more, whatever it declares.
            self._bytes = _DECLARED_ENCODING.sub(r"\1UTF-8", document).encode()
        elif isinstance(document, os.PathLike):
            self._bytes = Path(document).read_bytes()
            self._fields.setdefault("source", Path(document).name)
        else:
            self._bytes = bytes(memoryview(document))


def _fields(options: PublishOptions) -> dict[str, Any]:
    fields = given(options, PublishOptions.__optional_keys__)
    if "meta" in fields:
        fields["meta"] = dict(fields["meta"])
    if "ttl" in fields:
        fields["ttl"] = period(fields["ttl"])
    if "replaces" in fields:
        fields["replaces"] = names(fields["replaces"])
    if "to" in fields:
        fields["to"] = parties(fields["to"], "to")
    return fields


def publish_request(document: Content, options: PublishOptions) -> Request:
    """It always has a key, so that it can be sent again."""
    publication = Publication(document, **options)
    key = publication._fields.pop("idempotency_key", uuid.uuid4().hex)
    return Request(
        "POST",
        ["documents"],
        publication._fields,
        content=publication._bytes,
        headers={"Idempotency-Key": key},
    )


class Framer:
    """Writes the documents of a batch, each after its heading and with a key by its position."""

    def __init__(self, options: PublishOptions) -> None:
        self._common = _fields(options)
        self._key = self._common.pop("idempotency_key", uuid.uuid4().hex)
        self._count = 0
        # Up to the number in the key. Writing JSON anew would be most of the work for a small document.
        self._opening = json.dumps(self._common | {"idempotency_key": f"{self._key}-"})[:-2].encode()

    def frame(self, document: Content | Publication) -> bytes:
        own = document if isinstance(document, Publication) else Publication(document)
        number, content = self._count, own._bytes
        self._count += 1
        if not own._fields:
            return b'%s%d", "length": %d}\n%s' % (self._opening, number, len(content), content)
        heading = {"idempotency_key": f"{self._key}-{number}", **self._common, **own._fields}
        if "meta" in self._common:
            heading["meta"] = self._common["meta"] | heading["meta"]
        return b"%s\n%s" % (json.dumps(heading | {"length": len(content)}).encode(), content)
