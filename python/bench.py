"""Compares `publish_many` with `netx pub`: python python/bench.py [--binary NETX]

Each round gives the same documents to two new nodes, one by each way. The command splits them from one file,
and gives them no idempotency keys.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from netx_client import Node


def document(number: int, size: int) -> bytes:
    start = f"<reading n='{number}'><station>s{number % 97}</station>"
    values = (f"<value>{number * index % 9973:04}</value>" for index in range(max(size - 60, 0) // 19))
    return f"{start}{''.join(values)}</reading>".encode()


def rate(way: str, binary: str, documents: list[bytes]) -> float:
    with tempfile.TemporaryDirectory() as home:
        folder, feed = Path(home, "node"), Path(home, "feed.xml")
        feed.write_bytes(b"<feed>%s</feed>" % b"".join(documents))
        with Node.start(folder, binary=binary, http="127.0.0.1:0") as node:
            began = time.perf_counter()
            if way == "python":
                node.publish_many(documents)
            else:
                command = [binary, "--dir", folder, "pub", "--split", "reading", feed]
                subprocess.run(command, check=True, capture_output=True)
            seconds = time.perf_counter() - began
            assert node.status()["documents_stored"] == len(documents)
    return len(documents) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default=os.environ.get("NETX_BINARY", "target/release/netx"))
    parser.add_argument("--documents", type=int, default=50_000)
    parser.add_argument("--bytes", type=int, default=1000, help="about how large each is")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    documents = [document(number, options.bytes) for number in range(options.documents)]
    ratios = []
    for _ in range(options.rounds):
        command, python = (rate(way, options.binary, documents) for way in ["command", "python"])
        ratios.append(python / command)
        print(f"netx pub {command:.0f}/s, publish_many {python:.0f}/s, ratio {ratios[-1]:.2f}")
    print(f"median ratio {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
