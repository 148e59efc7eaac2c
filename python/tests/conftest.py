import os
from contextlib import ExitStack

import pytest
from nodes import BINARY, Running

from netx_client import Node


@pytest.fixture(autouse=True)
def _environment(monkeypatch):
    """No test may find the developer's own node."""
    for name in [name for name in os.environ if name.startswith("NETX_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("NETX_BINARY", str(BINARY))


@pytest.fixture
def launch(tmp_path):
    with ExitStack() as stack:

        def launch(name="node", *options):
            running = Running(tmp_path / name)
            stack.callback(running.kill)
            running.start(*options)
            return running

        yield launch


@pytest.fixture
def running(launch):
    return launch()


@pytest.fixture
def node(running):
    with Node(running.folder) as node:
        yield node
