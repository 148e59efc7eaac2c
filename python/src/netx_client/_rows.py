"""Answers, as the lists of dictionaries that `pandas.DataFrame` takes."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

Row = TypeVar("Row")

HIT_COLUMNS = ("id", "published", "publishers", "source", "collection", "meta", "score", "snippet")


class Hit(dict[str, Any]):
    """A stored document that matches. Its columns are attributes too."""

    __slots__ = ()

    id: str
    published: datetime
    publishers: list[str]
    source: str | None
    collection: str | None
    meta: dict[str, str]

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"a hit has no column {name!r}, only {', '.join(self)}") from None


def hit(fields: Mapping[str, Any], selected: Sequence[str], *, is_search: bool) -> Hit:
    row = Hit({name: fields.get(name) for name in (HIT_COLUMNS if is_search else HIT_COLUMNS[:-2])})
    row["published"] = datetime.fromisoformat(row["published"])
    row.update(zip(selected, fields.get("selected") or [None] * len(selected), strict=True))
    return row


class Rows(list[Row]):
    """A list that also says whether anything may be missing from it."""

    complete: bool = True
    #: The members that did not answer in full, each with its `id` and `label`.
    lacks: Sequence[Mapping[str, Any]] = ()
    #: The revoked members whose documents match and are not shown.
    left_out: Sequence[Mapping[str, Any]] = ()

    def _note(self, answer: Mapping[str, Any]) -> None:
        self.complete &= answer["complete"]
        self.lacks = _union(self.lacks, answer.get("lacks", ()))
        self.left_out = _union(self.left_out, answer.get("left_out", ()))


def _union(*lists: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return list({member["id"]: member for members in lists for member in members}.values())
