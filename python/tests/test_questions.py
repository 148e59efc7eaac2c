from datetime import UTC, datetime, timedelta

import pandas
import pytest

from netx_client import Node, errors


@pytest.fixture
def quakes(node):
    rows = [("Chile", 8, "strong shaking"), ("Japan", 7, "shaking and floods"), ("Chile", 5, "quiet")]
    documents = (
        f"<quake land='{land}'><size>{size}</size><t>{text}</t></quake>" for land, size, text in rows
    )
    return [receipt.id for receipt in node.publish_many(documents, meta={"feed": "south"})]


def test_answers_page_by_themselves(node):
    ids = [receipt.id for receipt in node.publish_many(f"<a n='{n}'>word</a>" for n in range(2100))]
    assert sorted(hit.id for hit in node.query("/a")) == sorted(ids)
    assert sorted(hit.id for hit in node.search("word")) == sorted(ids)
    assert [hit.id for hit in node.query("/a", sort="number(/a/@n)", desc=True, limit=1001)] == ids[:-1002:-1]
    assert [len(page) for page in node.pages("/a")] == [1000, 1000, 100]
    assert node.query("/a", limit=0) == []


def test_pandas_takes_the_rows(node, quakes):
    hits = node.query("/quake", select={"land": "/quake/@land", "size": "number(//size)"}, sort="//size")
    frame = pandas.DataFrame(hits)
    assert list(frame["id"]) == quakes[::-1]
    assert list(frame["land"]) == ["Chile", "Japan", "Chile"]
    assert frame["size"].sum() == 20
    assert frame["published"].dt.tz == UTC
    assert (hits[0].land, hits[0].meta, hits.complete) == ("Chile", {"feed": "south"}, True)
    assert node.query("/quake", select=["//missing"])[0]["//missing"] is None
    with pytest.raises(ValueError, match="column 'id'"):
        node.query("/quake", select={"id": "/quake/@id"})


def test_search(node, quakes):
    [hit] = node.search("flood", stem="english", within="//t", filter={"xpath": "/quake[size > 6]"})
    assert hit.id == quakes[1]
    assert hit.score > 0
    assert "floods" in hit.snippet
    with pytest.raises(errors.BadQuery):
        node.search('"open')


def test_counts_and_groups(node, quakes):
    assert node.count("/quake[size > 6]") == node.count({"words": "shaking"}) == 2
    groups = node.groups("/quake", {"land": "/quake/@land"}, max={"top": "number(//size)"}, sum="//size")
    assert groups == [
        {"land": "Chile", "count": 2, "sum(//size)": 13, "top": 8},
        {"land": "Japan", "count": 1, "sum(//size)": 7, "top": 7},
    ]


def test_narrowing(node, quakes):
    last = node.publish("<quake/>")
    moment = node.query("/quake", newest=True, limit=1)[0].published
    assert [hit.id for hit in node.query("/quake", since=moment)] == [last.id]
    assert node.count("/quake", until=moment) == node.count("/quake", where={"feed": "south"}) == 3
    assert node.count("/quake", since=timedelta(hours=1), publishers=node.status()["id"]) == 4
    with pytest.raises(ValueError, match="time zone"):
        node.count("/quake", since=datetime(2020, 1, 1))
    with pytest.raises(TypeError, match="'sinse'"):
        node.count("/quake", sinse="1h")


def test_an_incomplete_answer_raises_unless_allowed(launch, node, quakes):
    other = launch("other", "--join", node.invite(label="other"))
    Node(other.folder).publish("<quake>shaking</quake>")
    other.terminate()
    for ask in [
        node.query,
        node.count,
        lambda xpath: node.groups(xpath, "/*"),
        lambda _: node.search("shaking"),
    ]:
        with pytest.raises(errors.Incomplete, match="other did not answer"):
            ask("/quake")
    hits = node.query("/quake", allow_incomplete=True)
    assert (len(hits), hits.complete, [member["label"] for member in hits.lacks]) == (3, False, ["other"])
