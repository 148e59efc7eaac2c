import random
import subprocess
import sys
from pathlib import Path

import pytest
from nodes import PATIENCE, described, take, until

from netx_client import Withdrawn, errors


def worker(node, **options):
    """Its wait is so long that an event comes again only for the cause under test."""
    return node.subscribe("/job", name="jobs", shared=True, **{"ack_wait": 3600} | options)


def jobs(node, count):
    return [receipt.id for receipt in node.publish_many(f"<job>{n}</job>" for n in range(count))]


def test_a_busy_worker_holds_one_event(node):
    with worker(node) as busy, worker(node) as free:
        ids = jobs(node, 10)
        held = busy.next(PATIENCE)
        seen = [held.id]
        for _ in range(9):
            event = free.next(PATIENCE)
            seen.append(event.id)
            event.ack()
        assert sorted(seen) == sorted(ids)
        assert described(node, "jobs")["unhandled"] == 1
        held.ack()
        assert described(node, "jobs")["unhandled"] == 0


def test_each_is_acknowledged_on_its_own(node):
    with worker(node, batch=3) as first:
        ids = jobs(node, 3)
        take(first, 3)[1].ack()
    with worker(node, batch=3) as second:
        assert [(event.id, event.attempt) for event in take(second, 2)] == [(ids[0], 2), (ids[2], 2)]


def test_one_that_keeps_failing_is_set_aside(running, node):
    with worker(node, max_deliver=3) as events:
        [id] = jobs(node, 1)
        events.next(PATIENCE).nak("first", delay=0.01)
        stale = events.next(PATIENCE)
        running.restart()
        last = events.next(PATIENCE)
        assert (stale.attempt, last.attempt) == (2, 3)
        stale.nak("from before the restart")
        assert node.aside("jobs") == []
        last.nak("third")
    assert [(event.id, event.failure) for event in node.aside("jobs")] == [(id, "third")]


@pytest.mark.parametrize("batch", [1, 2])
def test_the_wait_is_extended_while_the_handler_works(node, batch):
    with worker(node, ack_wait=1.5, batch=batch) as slow:
        jobs(node, 1)
        event = slow.next(PATIENCE)
        with worker(node) as idle:
            with pytest.raises(TimeoutError):
                idle.next(3.5)
            event.ack()
    assert described(node, "jobs")["unhandled"] == 0


def test_a_forgotten_event_comes_again(node):
    with worker(node, ack_wait=0.3) as events:
        jobs(node, 1)
        assert [event.attempt for event in take(events, 2)] == [1, 2]


def test_so_does_one_of_a_batch_that_is_dropped(node):
    with worker(node, ack_wait=0.3, batch=2) as events:
        jobs(node, 1)
        assert [events.next(PATIENCE).attempt for _ in range(2)] == [1, 2]


def test_a_withdrawal_waits_for_its_document(node):
    with worker(node, batch=2) as events:
        [id] = jobs(node, 1)
        document = events.next(PATIENCE)
        node.withdraw(id)
        later = node.publish("<job>later</job>")
        unrelated = events.next(PATIENCE)
        assert unrelated.id == later.id
        unrelated.ack()
        document.ack()
        assert isinstance(events.next(PATIENCE), Withdrawn)


def test_a_lone_consumer_excludes_workers(node):
    with node.subscribe("/job", name="jobs"), pytest.raises(errors.HasConsumer):
        worker(node)
    with pytest.raises(ValueError, match="needs a name"):
        node.subscribe("/job", shared=True)
    with pytest.raises(ValueError, match="shared=True"):
        node.subscribe("/job", name="jobs", batch=2)


def test_every_event_is_handled_though_workers_and_the_node_are_killed(running, node, tmp_path):
    notes = tmp_path / "handled"
    notes.touch()
    worker(node).close()
    ids = set()

    def spawn():
        return subprocess.Popen(
            [sys.executable, Path(__file__).with_name("worker.py"), running.folder, notes]
        )

    def handled():
        return notes.read_text().split()

    workers = [spawn() for _ in range(3)]
    chance = random.Random(21)
    try:
        for round in range(1, 7):
            # One that started while the node was away would give up.
            until(lambda: described(node, "jobs")["workers"] == 3)
            due = len(ids) + 10
            ids.update(
                receipt.id for receipt in node.publish_many(f"<job>{round} {n}</job>" for n in range(60))
            )
            until(lambda due=due: len(handled()) >= due)
            if round % 3 == 0:
                running.restart()
            else:
                victim = workers.pop(chance.randrange(3))
                victim.kill()
                victim.wait()
                until(lambda: described(node, "jobs")["workers"] < 3)
                workers.append(spawn())
        until(lambda: described(node, "jobs")["unhandled"] == 0)
        assert [process.poll() for process in workers] == [None] * 3
    finally:
        for process in workers:
            process.kill()
            process.wait()
    assert set(handled()) == ids
    # A killed worker repeats at most its one event, and a killed node one for each worker.
    assert len(handled()) <= len(ids) + 4 + 2 * 3
    assert node.aside("jobs") == []
