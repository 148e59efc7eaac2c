"""The options of `subscribe`, and the requests that follow from them."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, TypedDict

from ._link import Request
from ._values import Filter, Moment, Names, filter_json, given, moment, parties, period, seconds


class SubscribeOptions(TypedDict, total=False):
    name: str | None
    since: Moment | None
    where: Mapping[str, str] | None
    publishers: Names | None
    distinct: bool
    keep: bool
    current: bool
    replace: bool
    exact: bool
    reconnect: bool
    shared: bool
    batch: int
    ack_wait: float | timedelta
    max_deliver: int


class Terms:
    def __init__(self, filter: Filter | None, options: SubscribeOptions) -> None:
        rest = given(options, SubscribeOptions.__optional_keys__)
        self.name: str | None = rest.pop("name", None)
        self.reconnect: bool = rest.pop("reconnect", True)
        self.shared: bool = rest.pop("shared", False)
        if self.name is None and (self.shared or filter is None):
            raise ValueError("a subscription needs a name to be shared, or to be read without its filter")
        if not self.shared and rest.keys() & {"batch", "ack_wait", "max_deliver"}:
            raise ValueError("batch, ack_wait and max_deliver need shared=True")
        self.batch: int = rest.pop("batch", 1)
        self.ack_wait = seconds(rest.pop("ack_wait", 30))
        self._max_deliver = rest.pop("max_deliver", None)
        self._format = {"exact": rest.pop("exact", None)}
        if filter is None and rest:
            raise ValueError(f"{min(rest)} needs a filter")
        self._body = None if filter is None else filter_json(filter) | _restrictions(rest)

    def about(self, method: str, *route: str, **parts: Any) -> Request:
        """A request about the named subscription."""
        assert self.name is not None
        return Request(method, ["subscriptions", self.name, *route], **parts)

    def making(self) -> Request | None:
        if self.name is None or self._body is None:
            return None
        # Others may rely on the name's filter, so it is not changed by accident.
        return self.about("PUT", json={"replace": False} | self._body)

    def reading(self, *, is_first: bool, after: int | None) -> Request:
        if self.shared:
            terms = {"batch": self.batch, "ack_wait": period(self.ack_wait), "max_deliver": self._max_deliver}
            return self.about("POST", "fetch", query=self._format | terms)
        if self.name is not None:
            headers = {} if after is None else {"Last-Event-ID": str(after)}
            return self.about("GET", "events", query=self._format, headers=headers)
        assert self._body is not None
        # The earlier matches would all come a second time.
        body = {name: value for name, value in self._body.items() if is_first or name != "since"}
        return Request("POST", ["subscriptions"], self._format, json=body)


def _restrictions(fields: dict[str, Any]) -> dict[str, Any]:
    if "since" in fields:
        fields["since"] = moment(fields["since"])
    if "where" in fields:
        fields["where"] = dict(fields["where"])
    if "publishers" in fields:
        fields["from"] = parties(fields.pop("publishers"), "publishers")
    return fields
