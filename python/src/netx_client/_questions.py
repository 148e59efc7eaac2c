"""Queries, searches and counts."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypedDict

from . import errors
from ._link import Link, Request
from ._rows import HIT_COLUMNS, Hit, Rows, hit
from ._values import Filter, Moment, Names, filter_json, given, moment, names, parties

#: XPaths by the names of their columns, or XPaths that name their own.
Columns = Mapping[str, str] | str | Iterable[str]

#: A tenth of what the node allows, which keeps one reply small whatever is selected.
_PAGE_HITS = 1000


class ScopeOptions(TypedDict, total=False):
    since: Moment | None
    until: Moment | None
    collection: str | None
    publishers: Names | None
    where: Mapping[str, str] | None
    current: bool
    allow_incomplete: bool


class QueryOptions(ScopeOptions, total=False):
    select: Columns | None
    sort: str | None
    desc: bool
    newest: bool
    limit: int | None


class SearchOptions(QueryOptions, total=False):
    filter: Filter | None
    within: Filter | None
    stem: str | None


class GroupOptions(ScopeOptions, total=False):
    sum: Columns | None
    min: Columns | None
    max: Columns | None


def _scoped(options: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    fields = given(options, known)
    for name in fields.keys() & {"since", "until"}:
        fields[name] = moment(fields[name])
    if "publishers" in fields:
        fields["from"] = parties(fields.pop("publishers"), "publishers")
    return fields


def _columns(columns: Columns, label: str = "{}") -> dict[str, str]:
    if isinstance(columns, Mapping):
        return dict(columns)
    return {label.format(xpath): xpath for xpath in names(columns)}


def _distinct(columns: list[str]) -> list[str]:
    for name in columns:
        if columns.count(name) > 1:
            raise ValueError(f"there is a column {name!r} already: give yours another name with a dictionary")
    return columns


async def _ask(link: Link, request: Request, allow_incomplete: bool) -> dict[str, Any]:
    answer: dict[str, Any] = (await link.call(request)).json()
    if answer["complete"] or allow_incomplete:
        return answer
    lacks = answer.get("lacks", [])
    causes = [f"{member.get('label') or member['id']} did not answer in full" for member in lacks]
    if unjudged := answer.get("unjudged"):
        causes.append(f"the filter failed or ran out of work on {unjudged} documents")
    cause = f" ({'; '.join(causes)})" if causes else ""
    error = errors.Incomplete(
        f"hits may be missing{cause}: allow_incomplete=True gives those that were found"
    )
    error.lacks = lacks
    raise error


class Pager:
    """The pages of one query or search."""

    def __init__(self, link: Link, request: Request) -> None:
        fields = dict(request.query)
        self._link = link
        self._allow_incomplete = fields.pop("allow_incomplete", False)
        self._wanted: float = fields.pop("limit", float("inf"))
        if self._wanted < 0:
            raise ValueError("limit is negative")
        select = _columns(fields.pop("select", ()))
        _distinct([*HIT_COLUMNS, *select])
        self._selected = list(select)
        self._request = replace(request, query=fields | {"select": list(select.values())})
        self._after: str | None = None

    async def _add_page(self, rows: Rows[Hit]) -> None:
        paging = {"limit": min(self._wanted, _PAGE_HITS), "after": self._after}
        request = replace(self._request, query={**self._request.query, **paging})
        answer = await _ask(self._link, request, self._allow_incomplete)
        rows.extend(hit(fields, self._selected, is_search="q" in request.query) for fields in answer["hits"])
        rows._note(answer)
        self._after = answer.get("next")
        self._wanted = self._wanted - len(answer["hits"]) if self._after else 0

    async def next(self) -> Rows[Hit] | None:
        if self._wanted <= 0:
            return None
        rows = Rows[Hit]()
        await self._add_page(rows)
        return rows

    async def all(self) -> Rows[Hit]:
        rows = Rows[Hit]()
        while self._wanted > 0:
            await self._add_page(rows)
        return rows


def query(link: Link, filter: Filter, options: QueryOptions) -> Pager:
    fields = _scoped(options, QueryOptions.__optional_keys__)
    return Pager(link, Request("POST", ["query"], fields, json=filter_json(filter)))


def search(link: Link, words: str, options: SearchOptions) -> Pager:
    fields = _scoped(options, SearchOptions.__optional_keys__)
    for option, parameter in [("filter", "xpath"), ("within", "in")]:
        if option in fields:
            value = fields.pop(option)
            fields[parameter] = value if isinstance(value, str) else json.dumps(dict(value))
    return Pager(link, Request("GET", ["search"], fields | {"q": words}))


async def _counts(link: Link, filter: Filter, fields: dict[str, Any]) -> dict[str, Any]:
    allow_incomplete = fields.pop("allow_incomplete", False)
    return await _ask(
        link, Request("POST", ["query", "count"], fields, filter_json(filter)), allow_incomplete
    )


async def count(link: Link, filter: Filter, options: ScopeOptions) -> int:
    return int((await _counts(link, filter, _scoped(options, ScopeOptions.__optional_keys__)))["count"])


async def groups(link: Link, filter: Filter, by: Columns, options: GroupOptions) -> Rows[dict[str, Any]]:
    fields = _scoped(options, GroupOptions.__optional_keys__)
    keys = _columns(by)
    fields["group_by"] = list(keys.values())
    columns = [*keys, "count"]
    # The order in which the node gives them.
    for measure in ("sum", "min", "max"):
        measured = _columns(fields.get(measure, ()), measure + "({})")
        fields[measure] = list(measured.values())
        columns += measured
    _distinct(columns)
    answer = await _counts(link, filter, fields)
    cells = ([*group["values"], group["count"], *group.get("measures", ())] for group in answer["groups"])
    rows = Rows(dict(zip(columns, row, strict=True)) for row in cells)
    rows._note(answer)
    return rows
