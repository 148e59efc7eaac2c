"""The thread whose event loop does the synchronous API's work.

So there is one implementation, and it goes on reading and extending waits while a handler blocks.
"""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

#: By process, since a fork leaves the thread behind.
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def loop() -> asyncio.AbstractEventLoop:
    process = os.getpid()
    if process not in _loops:
        new = asyncio.new_event_loop()
        if _loops.setdefault(process, new) is new:
            threading.Thread(target=new.run_forever, name="netx_client", daemon=True).start()
        else:
            new.close()
    return _loops[process]


def run(work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, loop())
    # Ctrl-C within the future's own wait can leave its lock in disorder. A simple queue has no such moment.
    ended: SimpleQueue[Future[T]] = SimpleQueue()
    try:
        future.add_done_callback(ended.put)
        return ended.get().result()
    finally:
        # After Ctrl-C, the work must not go on unseen.
        future.cancel()
