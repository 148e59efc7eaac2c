import pickle
from datetime import timedelta

import pytest
from nodes import PATIENCE, described, take, until

from netx_client import Node, Publication, Receipt, errors


def test_bytes_text_and_files(node, tmp_path):
    latin = "<?xml version='1.0' encoding='ISO-8859-1'?><a>é</a>"
    (tmp_path / "a.xml").write_bytes(b"<a>file</a>")
    with node.subscribe("/a", exact=True) as events:
        id = node.publish(latin.encode("latin-1"), meta={"k &=": "v &="}, ttl=timedelta(hours=1)).id
        node.publish(latin.replace("é", "é€"))
        node.publish(tmp_path / "a.xml", replaces=id)
        from_bytes, from_text, from_file = take(events, 3)
    assert (from_bytes.id, from_bytes.xml, from_bytes.meta) == (id, "<a>é</a>", {"k &=": "v &="})
    assert from_bytes.content == latin.encode("latin-1")
    assert from_bytes.expires - from_bytes.published == timedelta(hours=1)
    assert from_text.xml == "<a>é€</a>"
    assert (from_file.source, from_file.replaces) == ("a.xml", [id])


def test_get_and_withdraw(node):
    id = node.publish(b"<a  />").id
    assert node.get(id) == b"<a  />"
    node.withdraw(id)
    with pytest.raises(errors.UnknownDocument):
        node.get(id)


def test_refusals_are_exceptions_by_code(node):
    with pytest.raises(errors.BadDocument) as raised:
        node.publish("<a>")
    # As when it crosses a process pool.
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), copy.code, str(copy)) == (errors.BadDocument, "bad_document", str(raised.value))


def test_a_mistaken_restriction_publishes_nothing(node):
    with pytest.raises(ValueError, match="names no node"):
        node.publish("<a/>", to=[])
    with pytest.raises(TypeError, match="'too'"):
        node.publish("<a/>", too="x")
    with pytest.raises(errors.UnknownNode):
        node.publish("<a/>", to="nobody")
    with pytest.raises(TypeError, match="iterable"):
        node.publish_many("<a/>")
    assert node.count("/a") == 0


def test_only_the_same_key_makes_a_repeat(node):
    node.subscribe("/a", name="all").close()
    for key in [None, None, "k", "k"]:
        node.publish("<a/>", idempotency_key=key)
    for key in [None, "many", "many"]:
        node.publish_many(["<a/>", "<a/>"], idempotency_key=key)
    with node.subscribe(name="all") as events:
        node.publish("<a>last</a>")
        assert [event.xml for event in take(events, 8)] == ["<a/>"] * 7 + ["<a>last</a>"]


def test_many_keep_their_order_and_options(node):
    documents = [
        Publication("<a>0</a>", meta={"own": "1"}, source="s"),
        *(f"<a>{n}</a>" for n in range(1, 300)),
    ]
    with node.subscribe("/a") as events:
        receipts = node.publish_many(documents, meta={"common": "1"})
        seen = take(events, 300)
    assert [event.xml for event in seen] == [f"<a>{n}</a>" for n in range(300)]
    assert [event.id for event in seen] == [receipt.id for receipt in receipts]
    assert (seen[0].meta, seen[0].source, seen[1].meta) == ({"common": "1", "own": "1"}, "s", {"common": "1"})
    assert node.publish_many([]) == []


def test_a_refusal_does_not_stop_the_others(launch):
    node = Node(launch("node", "--document-bytes-max", "1000").folder)
    with pytest.raises(errors.BatchFailed, match=r"2 of 4 .* index 1") as raised:
        node.publish_many(["<a>1</a>", "<a>", f"<a>{'x' * 1000}</a>", "<a>2</a>"])
    kinds = [type(result) for result in raised.value.results]
    assert kinds == [Receipt, errors.BadDocument, errors.LimitExceeded, Receipt]
    assert node.count("/a") == 2


def test_a_malformed_heading_ends_the_batch(node):
    with pytest.raises(errors.BatchFailed, match="broke off after 1 ") as raised:
        node.publish_many(["<a>1</a>", Publication("<a>2</a>", ttl="soon"), "<a>3</a>"])
    assert isinstance(raised.value.__cause__, errors.BadRequest)
    assert node.count("/a") == 1


def test_a_slow_source_is_published_as_it_comes(node):
    def source(events):
        for n in range(3):
            yield f"<a>{n}</a>"
            assert events.next(PATIENCE).xml == f"<a>{n}</a>"
        yield "<a>last</a>"
        raise KeyError

    with node.subscribe("/a") as events, pytest.raises(KeyError):
        node.publish_many(source(events))
    assert node.count("/a") == 4


def test_a_crash_in_a_batch_repeats_and_loses_nothing(running, node):
    count = 3000
    node.subscribe("/a", name="all").close()

    def source():
        for n in range(count):
            yield f"<a>{n}</a>"
            if n == count - 100:
                # A request is under way, of which some documents are on disk.
                until(lambda: described(node, "all")["last_seq"] > count // 3)
                running.restart()

    receipts = node.publish_many(source())
    with node.subscribe(name="all") as events:
        last = node.publish("<a>last</a>")
        assert [event.id for event in take(events, count + 1)] == [
            receipt.id for receipt in [*receipts, last]
        ]
    assert len({receipt.id for receipt in receipts}) == count
