"""Runs a page of the manual as it is written, in an empty folder: python manual.py PAGE

A `text` block is what the `python` block before it prints. This needs only the package, so that it can try
the wheels too.
"""

import faulthandler
import io
import sys
import tempfile
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path

from netx_client import NetxError, Node


def follow(page):
    blocks = [block.split("\n", 1) for block in page.read_text().split("```")[1::2]]
    assert any(language == "text" for language, _ in blocks), "the page shows no output"
    names = {}
    printed = None
    with tempfile.TemporaryDirectory() as home, chdir(home):
        try:
            for language, text in blocks:
                if language == "python":
                    with redirect_stdout(io.StringIO()) as output:
                        exec(compile(text, f"a block of {page.name}", "exec"), names)
                    printed = output.getvalue()
                elif language == "text":
                    assert printed == text, f"the page says:\n{text}\nbut the program prints:\n{printed}"
        finally:
            for api in Path().glob("*/api"):
                with suppress(NetxError):
                    Node(api.parent).stop()


if __name__ == "__main__":
    faulthandler.dump_traceback_later(120, exit=True)
    follow(Path(sys.argv[1]))
    print(f"{sys.argv[1]} runs as it is written")
