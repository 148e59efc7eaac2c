import asyncio
import inspect

import pytest
from nodes import PATIENCE

from netx_client import AsyncNode, Node, errors


def test_both_forms_have_the_same_methods():
    def methods(kind):
        public = [name for name in dir(kind) if not name.startswith("_")]
        return {name: list(inspect.signature(getattr(kind, name)).parameters) for name in public}

    assert methods(AsyncNode) == methods(Node)


def test_a_round_trip(tmp_path):
    async def source():
        for n in range(3):
            yield f"<a>{n}</a>"

    async def main():
        async with await AsyncNode.start(tmp_path, http="127.0.0.1:0") as node:
            events = await node.subscribe("/a", name="a")
            receipts = await node.publish_many(source()) + await node.publish_many(["<a>3</a>"])
            seen = []
            async for event in events:
                seen.append(event.id)
                await event.ack()
                if len(seen) == 4:
                    await events.close()
            assert seen == [receipt.id for receipt in receipts]
            assert (await node.subscriptions())[0]["acknowledged"] == 4
            assert [len(page) async for page in node.pages("/a")] == [4]
        with pytest.raises(errors.Disconnected):
            await AsyncNode(tmp_path).status()

    asyncio.run(main())


def test_a_cancelled_wait_loses_nothing(running):
    async def main():
        async with AsyncNode(running.folder) as node, await node.subscribe("/a") as events:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(events), 0.01)
            await node.publish("<a/>")
            assert (await events.next(PATIENCE)).xml == "<a/>"

    asyncio.run(main())


def test_a_worker_outlasts_a_restart(running):
    async def main():
        async with AsyncNode(running.folder) as node:
            events = await node.subscribe("/a", name="a", shared=True)
            await node.publish("<a/>")
            await (await events.next(PATIENCE)).nak()
            assert (await events.next(PATIENCE)).attempt == 2
            await asyncio.to_thread(running.restart)
            event = await events.next(PATIENCE)
            assert (event.xml, event.attempt) == ("<a/>", 3)
            await event.ack()
            assert (await node.subscriptions())[0]["unhandled"] == 0

    asyncio.run(main())
