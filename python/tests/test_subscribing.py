import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from nodes import PATIENCE, described, take, until

from netx_client import Document, Gap, Node, Overrun, Withdrawn, errors


def test_it_is_in_force_on_other_nodes_when_it_returns(launch, node):
    other = Node(launch("other", "--join", node.invite()).folder)
    for n, name in enumerate([None, "named"]):
        with other.subscribe(f"/a{n}", name=name) as events:
            receipt = node.publish(f"<a{n}/>")
            event = events.next(PATIENCE)
        assert (type(event), event.id, event.publisher) == (Document, receipt.id, node.status()["id"])


def test_what_is_not_acknowledged_comes_again(node):
    with node.subscribe("/a", name="a") as events:
        node.publish_many(f"<a>{n}</a>" for n in range(3))
        take(events, 3)[0].ack()
    with node.subscribe(name="a") as events:
        assert [event.xml for event in take(events, 2)] == ["<a>1</a>", "<a>2</a>"]


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_a_named_one_resumes_on_another_port(running, node, end):
    first_url = running.url
    with node.subscribe("/a", name="a") as events, ThreadPoolExecutor() as pool:
        node.publish_many(f"<a>{n}</a>" for n in range(3))
        seen = take(events, 2)
        getattr(running, end)()
        acknowledged = pool.submit(seen[1].ack)
        running.start()
        acknowledged.result()
        node.publish("<a>3</a>")
        assert [event.xml for event in seen + take(events, 2)] == [f"<a>{n}</a>" for n in range(4)]
    assert running.url != first_url
    assert described(node, "a")["acknowledged"] == seen[1].seq


def test_an_unnamed_one_gives_a_gap_after_a_restart(running, node):
    node.publish("<a>earlier</a>")
    with node.subscribe("/a", since="all") as events:
        assert events.next(PATIENCE).xml == "<a>earlier</a>"
        running.restart()
        gap = events.next(PATIENCE)
        assert (type(gap), gap.reason) == (Gap, "reconnected")
        with pytest.raises(errors.NotADocument, match="may be missing"):
            _ = gap.xml
        gap.ack()
        node.publish("<a>later</a>")
        assert events.next(PATIENCE).xml == "<a>later</a>"


def test_without_reconnecting_the_end_is_an_error(running, node):
    with node.subscribe("/a", reconnect=False) as events:
        running.kill()
        with pytest.raises(errors.Disconnected):
            events.next(PATIENCE)


def test_a_withdrawal_cannot_pass_for_a_document(node):
    with node.subscribe("/a", name="a") as events:
        id = node.publish("<a/>").id
        events.next(PATIENCE).ack()
        node.withdraw(id)
        event = events.next(PATIENCE)
    assert (type(event), event.document_id) == (Withdrawn, id)
    for field in ["id", "xml", "content", "meta", "source", "published", "replaces"]:
        with pytest.raises(errors.NotADocument, match="withdrawn"):
            getattr(event, field, None)


def test_an_overrun_cannot_either(launch):
    node = Node(launch("node", "--work-max", "100").folder)
    with node.subscribe("/a[count(//b) = 500]") as events:
        id = node.publish(f"<a>{'<b/>' * 500}</a>").id
        event = events.next(PATIENCE)
    assert (type(event), event.document_id) == (Overrun, id)
    with pytest.raises(errors.NotADocument):
        _ = event.xml


@pytest.mark.parametrize("name", [None, "a"])
def test_earlier_matches_out_of_reach_are_a_gap(launch, node, name):
    other = launch("other", "--join", node.invite(label="other"))
    Node(other.folder).publish("<a/>")
    other.terminate()
    with node.subscribe("/a", name=name, since="all") as events:
        gap = events.next(PATIENCE)
    assert (gap.reason, [member["label"] for member in gap.lacks]) == ("incomplete", ["other"])


def test_a_timeout_loses_nothing(node):
    text = "<a>\u2028\x85\n" + "é" * 200_000 + "</a>"
    with node.subscribe("/a") as events:
        with pytest.raises(TimeoutError):
            events.next(0.01)
        node.publish(text)
        assert events.next(PATIENCE).xml == text


def test_leaving_a_loop_ends_the_subscription(node):
    node.publish("<a/>")
    for _ in node.subscribe("/a", since="all"):
        assert len(node.subscriptions()) == 1
        break
    until(lambda: not node.subscriptions())


def test_another_thread_can_end_a_loop(node):
    with ThreadPoolExecutor() as pool:
        loop = pool.submit(list, node.subscribe("/a"))
        until(loop.running)
        node.close()
        assert loop.result(PATIENCE) == []


def test_ctrl_c_ends_a_loop(running):
    program = "import sys, netx_client as n; s = n.Node(sys.argv[1]).subscribe('/a'); print(); list(s)"
    command = [sys.executable, "-u", "-c", program, running.folder]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A shell's background job ignores the signal, and so would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=PATIENCE)[1].endswith(b"KeyboardInterrupt\n")


def test_a_removed_one_is_not_made_again(node):
    with node.subscribe("/a", name="a") as events:
        node.unsubscribe("a")
        with pytest.raises(errors.UnknownSubscription):
            events.next(PATIENCE)
    assert node.subscriptions() == []


def test_refusals(node):
    with pytest.raises(errors.BadFilter):
        node.subscribe("/a[")
    with pytest.raises(errors.UnknownSubscription):
        node.subscribe(name="a")
    with node.subscribe("/a", name="a"), pytest.raises(errors.HasConsumer):
        node.subscribe("/a", name="a")
    with pytest.raises(errors.SubscriptionDiffers):
        node.subscribe("/b", name="a")
    with node.subscribe({"words": "flood"}, name="a", where={"k": "v"}, replace=True) as events:
        node.publish("<b>flood, elsewhere</b>")
        node.publish("<b>flood</b>", meta={"k": "v"})
        assert events.next(PATIENCE).xml == "<b>flood</b>"


def test_a_name_cannot_reach_another_route(node):
    node.subscribe("/a", name="a").close()
    for name in ["x/../a", "a?x", "a#x", "%61"]:
        with pytest.raises((errors.UnknownSubscription, errors.BadRequest)):
            node.unsubscribe(name)
    with pytest.raises(ValueError, match="a letter"):
        node.unsubscribe("..")
    assert described(node, "a")


def test_dead_letters(node):
    with node.subscribe("/a", name="a") as events:
        node.publish("<a/>")
        event = events.next(PATIENCE)
        with pytest.raises(ValueError, match="shared=True"):
            event.nak()
        event.set_aside("too hard")
    [letter] = node.aside("a")
    assert (letter.xml, letter.failure) == ("<a/>", "too hard")
    letter.ack()
    assert node.aside("a") == []
