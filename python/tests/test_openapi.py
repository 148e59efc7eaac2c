"""The OpenAPI document, from which clients in other languages come."""

import importlib
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import jsonschema_rs
import pytest
import requests
import schemathesis
from nodes import take, until
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

TOOLS = Path(sys.executable).parent

#: They end the node, give out or erase its key, never end, or make it contact an address.
LEFT_OUT = {"stop", "leave", "export_key", "forget_key", "listen", "read_events", "fetch", "set_webhook"}


@pytest.fixture
def http(running):
    with httpx.Client(base_url=running.url, headers=running.headers, trust_env=False, timeout=30) as http:
        yield http


@pytest.fixture
def document(http):
    return http.get("/v1/openapi.json").json()


def run_tool(name, *arguments, folder):
    # The generator calls ruff. No proxy may come between a tool and the node.
    environment = os.environ | {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}", "no_proxy": "*"}
    ran = subprocess.run(
        [TOOLS / name, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr


def operations(document):
    return {operation["operationId"] for path in document["paths"].values() for operation in path.values()}


def generate(document, folder, *options):
    (folder / "openapi.json").write_text(json.dumps(document))
    arguments = ["generate", "--path=openapi.json", "--meta=none", "--output-path=generated", *options]
    run_tool("openapi-python-client", *arguments, folder=folder)


def test_generating_a_client_gives_no_warning(document, tmp_path):
    generate(document, tmp_path, "--fail-on-warning")
    assert {file.stem for file in tmp_path.glob("generated/api/default/[a-z]*.py")} == operations(document)


def test_a_generated_client_works(launch, running, node, http, document, tmp_path, monkeypatch):
    generate(document, tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    models, types = (importlib.import_module(f"generated.{name}") for name in ["models", "types"])
    client = importlib.import_module("generated").Client(running.url).set_httpx_client(http)

    def call(operation, *path, **arguments):
        return importlib.import_module(f"generated.api.default.{operation}").sync(
            *path, client=client, **arguments
        )

    xml = "<?xml version='1.0' encoding='ISO-8859-1'?><a>é</a>".encode("latin-1")
    receipt = call("publish", body=types.File(io.BytesIO(xml)), source="a.xml")
    assert call("get_document", receipt.id).payload.read() == xml
    [hit] = call("query", body=models.Filter.from_dict({"xpath": "/a"})).hits
    assert (hit.id, hit.source) == (receipt.id, "a.xml")
    assert call("publish", body=types.File(io.BytesIO(b"<a>"))).error.code == "bad_document"

    launch("other", "--join", node.invite()).terminate()
    until(lambda: sorted(member.state for member in call("list_members").members) == ["down", "up"])


def test_the_lines_of_streams_fit_their_schemas(running, node, http, document):
    """Schemathesis cannot read these replies."""
    seen = set()

    def check(method, path, reply):
        content = document["paths"][path][method]["responses"]["200"]["content"]
        schema = content[reply.headers["content-type"]]["schema"] | {"components": document["components"]}
        validator = jsonschema_rs.Draft202012Validator(schema)
        assert not validator.is_valid({"type": "document"})
        for line in map(json.loads, reply.iter_lines()):
            validator.validate(line)
            seen.update({line.get("type"), *line})
            yield line

    def stream(method, route, query):
        path = "/v1/subscriptions/{name}/" + route
        with http.stream(method, path.format(name="a") + query) as reply:
            yield from check(method, path, reply)

    node.subscribe("/a", name="a").close()
    batch = http.post("/v1/documents/batch", content=b'{"length":4}\n<a/>{"length":3}\n<a>{"length"}\n')
    receipt, _, _ = check("post", "/v1/documents/batch", batch)
    [fetched] = stream("post", "fetch", "?expires=30s&max_deliver=1&exact=true")
    http.post("/v1/subscriptions/a/nak", json={"seq": fetched["seq"]}).raise_for_status()
    list(stream("get", "aside", ""))
    node.withdraw(receipt["id"])
    for line in stream("get", "events", "?after=99"):
        if line["type"] == "keepalive":
            node.unsubscribe("a")
    assert seen >= {
        "document",
        "withdrawn",
        "gap",
        "keepalive",
        "error",
        "base64",
        "attempt",
        "failure",
        "fatal",
    }


def test_the_reply_to_each_good_request_fits(launch, running, node, document):
    """Random requests are nearly all refused, so these are written out."""
    schema = schemathesis.openapi.from_dict(document)
    checks = [content_type_conformance, response_schema_conformance, status_code_conformance]
    session = requests.Session()
    session.trust_env = False
    called = set()

    def call(operation, /, query=None, body=None, **path):
        called.add(operation)
        media = {bytes: "application/octet-stream", dict: "application/json"}.get(type(body))
        sent = {"body": body, "media_type": media} if media else {}
        case = schema.find_operation_by_id(operation).Case(path_parameters=path, query=query, **sent)
        reply = case.call(base_url=running.url, headers=running.headers, session=session)
        assert reply.status_code < 300, f"{operation}: {reply.text}"
        case.validate_response(reply, checks=checks)
        return reply

    ticket = call("invite", body={"label": "other", "ttl": "1h"}).json()["ticket"]
    launch("other", "--join", ticket)
    filter = {"xpath": "/a"}
    call("subscribe", body=filter | {"since": "all"}, name="s")
    call("subscribe_all", body={"subscriptions": [filter | {"name": "t"}, filter | {"name": ""}]})
    id = call("publish", {"meta.k": "v", "ttl": "1h"}, b"<a n='1'>word</a>").json()["id"]
    call("publish_batch", body=b'{"length":4}\n<a/>')
    call("add_to_collection", body=b'{"length":4}\n<a/>{"length":3}\n<a>', name="c")
    for csv in ["false", "true"]:
        paging = {"select": ["/a/@n", "number(/a/@n)", "true()"], "limit": 2, "csv": csv}
        counting = {"group_by": "/a/@n", "sum": "/a/@n", "max": "/a", "csv": csv}
        call("query", paging, filter)
        call("count_query", counting, filter)
        call("search", paging | {"q": "word", "explain": "true"})
        call("count_search", counting | {"q": "word"})
    call("explore", body=filter)
    call("explain", body=filter | {"xml": "<b/>"})
    with node.subscribe(name="s", shared=True, batch=2) as events:
        seq, _ = (event.seq for event in take(events, 2))
        call("get_subscription", name="s")
        call("get_feed", name="s")
        call("get_feed_document", name="s", seq=seq)
        for operation in ["progress", "nak", "ack"]:
            call(operation, body={"seq": seq}, name="s")
        call("set_aside", body={"failure": "why"}, name="s", seq=seq + 1)
    call("read_aside", name="s")
    call("retry_aside", name="s", seq=seq + 1)
    call("clear_aside", name="s", seq=seq + 1)
    call("resolve", {"node": "other"})
    call("resolve_document", {"prefix": id[:8]})
    call("get_console_file", file=re.search(r"console/([\w.-]+)", call("get_console").text)[1])
    for operation in ["list_collections", "list_subscriptions", "list_members", "check_publishing", "backup"]:
        call(operation)
    for operation in [
        "get_status",
        "get_health",
        "get_metrics",
        "get_openapi",
        "get_access",
        "diagnose",
        "reload",
    ]:
        call(operation)
    for operation in ["get_document", "trace", "withdraw"]:
        call(operation, id=id)
    for operation in ["export_collection", "fetch_collection", "remove_collection"]:
        call(operation, name="c")
    for operation in ["remove_webhook", "unsubscribe"]:
        call(operation, name="s")
    call("grant", body={"node": "other", "may": ["read"], "reads": "/a"})
    for operation in ["block", "unblock", "revoke"]:
        call(operation, body={"node": "other"})
    assert called == operations(document) - LEFT_OUT, "a new route needs a call here"


@pytest.mark.timeout(300)
def test_the_replies_to_random_requests_fit(running, node, document, tmp_path):
    node.subscribe("/a", name="a").close()
    node.publish("<a n='1'>word</a>")
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    run_tool(
        "schemathesis",
        "run",
        "openapi.json",
        f"--url={running.url}",
        f"--header=Authorization: {running.headers['Authorization']}",
        *(f"--exclude-operation-id={operation}" for operation in sorted(LEFT_OUT)),
        f"--checks={checks}",
        "--phases=examples,fuzzing",
        "--seed=21",
        "--max-examples=10",
        "--max-redirects=0",
        "--generation-database=none",
        "--suppress-health-check=all",
        "--no-shrink",
        folder=tmp_path,
    )
