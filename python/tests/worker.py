"""A worker for `test_sharing` to kill. It notes each event in a file before it acknowledges it."""

import sys
from pathlib import Path

from netx_client import Node

folder, notes = sys.argv[1:]
with Path(notes).open("ab", buffering=0) as handled:
    for event in Node(folder).subscribe(name="jobs", shared=True, ack_wait=3600, max_deliver=100):
        handled.write(f"{event.id}\n".encode())
        event.ack()
