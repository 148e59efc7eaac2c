"""Real nodes on loopback, as child processes that a test can kill."""

import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from netx_client import NetxError, Node

ROOT = Path(__file__).parents[2]
BINARY = Path(os.environ.get("NETX_BINARY", ROOT / "target/debug/netx")).absolute()
#: How long anything that should happen may take on a busy machine.
PATIENCE = 30


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def described(node, name):
    return next(subscription for subscription in node.subscriptions() if subscription["name"] == name)


def take(subscription, count):
    return [subscription.next(PATIENCE) for _ in range(count)]


class Running:
    def __init__(self, folder):
        self.folder = folder
        self.process = None
        self.url = None

    def start(self, *options):
        """Each start takes another port, so that a client must read the data folder again."""
        with socket.socket() as last:
            if self.url:
                with suppress(OSError):
                    last.bind(("127.0.0.1", int(self.url.rpartition(":")[2])))
            (self.folder / "api").unlink(missing_ok=True)
            command = [BINARY, "--dir", self.folder, "node", "--http", "127.0.0.1:0", *options]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
            until(self._answers)
        self.url = (self.folder / "api").read_text().strip()

    @property
    def headers(self):
        return {"Authorization": "Bearer " + (self.folder / "api.token").read_text().strip()}

    def _answers(self):
        assert self.process.poll() is None, "the node has ended"
        with suppress(NetxError), Node(self.folder, patience=0) as node:
            return node.status()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def terminate(self):
        self.process.terminate()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()
