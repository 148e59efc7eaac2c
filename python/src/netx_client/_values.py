"""Python's values as the HTTP API spells them."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

#: An XPath, or a JSON filter such as `{"words": "flood"}`.
Filter = str | Mapping[str, Any]
#: Text such as `"2h"`, or a number of seconds.
Period = str | float | timedelta
#: A time, or a period before now.
Moment = Period | datetime
#: One, or several.
Names = str | Iterable[str]

Parameters = list[tuple[str, str]]


def filter_json(filter: Filter) -> dict[str, Any]:
    return {"xpath": filter} if isinstance(filter, str) else dict(filter)


def seconds(value: float | timedelta) -> float:
    return value.total_seconds() if isinstance(value, timedelta) else value


def period(value: Period) -> str:
    return value if isinstance(value, str) else f"{round(seconds(value) * 1000)}ms"


def moment(value: Moment) -> str:
    if not isinstance(value, datetime):
        return period(value)
    if value.tzinfo is None:
        raise ValueError(f"{value} has no time zone, so it could mean several times")
    return value.astimezone(UTC).isoformat()


def names(value: Names) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def parties(value: Names, option: str) -> list[str]:
    """An empty list would vanish from a URL, and "nobody" would become "everybody"."""
    if listed := names(value):
        return listed
    raise ValueError(f"{option} names no node")


def parameters(fields: Mapping[str, Any]) -> Parameters:
    """A list repeats its name, a mapping becomes `name.key`, and `None` is left out."""
    pairs: Parameters = []
    for name, value in fields.items():
        if isinstance(value, Mapping):
            pairs += [(f"{name}.{key}", label) for key, label in value.items()]
        elif isinstance(value, list):
            pairs += [(name, item) for item in value]
        elif isinstance(value, bool):
            pairs.append((name, str(value).lower()))
        elif value is not None:
            pairs.append((name, str(value)))
    return pairs


def given(options: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """The options that are not `None`. A misspelt one may be a restriction, so it is never ignored."""
    if unknown := options.keys() - known:
        raise TypeError(f"unknown option {min(unknown)!r}: expected one of {', '.join(sorted(known))}")
    return {name: value for name, value in options.items() if value is not None}
