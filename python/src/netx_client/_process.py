"""Starting a node with the `netx` binary, and stopping one."""

import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from ._address import StrPath
from ._link import Link, Request
from .errors import StartFailed

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

#: The value of an option of `netx node`. A list repeats the option.
Setting = str | int | bool | os.PathLike[str] | Sequence[str] | None

#: They go by the environment, which keeps them out of process lists.
_SECRETS = ("join", "token", "read_token", "publish_token")


def _find_binary() -> StrPath:
    if named := os.environ.get("NETX_BINARY"):
        return named
    # The wheel's own record finds it also in a virtual environment that is not activated.
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("netx-bin") or ():
            if file.name in ("netx", "netx.exe"):
                return Path(file.locate())
    if found := shutil.which("netx"):
        return found
    raise StartFailed("there is no netx binary: install the wheel netx-bin, or put netx on the PATH")


def start(folder: Path, binary: StrPath | None, settings: Mapping[str, Setting]) -> None:
    """Returns once the node is ready."""
    command = [os.fspath(binary or _find_binary()), "--dir", str(folder), "node", "--detach"]
    environment = dict(os.environ)
    for name, setting in settings.items():
        if setting is None:
            continue
        values = setting if isinstance(setting, Sequence) and not isinstance(setting, str) else [setting]
        texts = [str(value).lower() if isinstance(value, bool) else str(value) for value in values]
        # A switch such as `--worker` takes a value only from its variable.
        if name in _SECRETS or setting is False:
            environment[f"NETX_{name.upper()}"] = "\n".join(texts)
        else:
            flag = "--" + name.replace("_", "-")
            command += [flag] if setting is True else [f"{flag}={text}" for text in texts]
    try:
        ended = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise StartFailed(f"cannot run {command[0]}: {error}") from error
    if ended.returncode:
        raise StartFailed(
            ended.stderr.decode(errors="replace").strip() or f"netx ended with {ended.returncode}"
        )


async def stop(link: Link) -> None:
    await link.send(Request("POST", ["stop"]))
    # The folder can be used again only once the node has let go of it.
    if folder := link.locator.folder:
        while _is_locked(folder / "lock"):  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def _is_locked(path: Path) -> bool:
    with path.open("rb") as lock:
        try:
            if sys.platform == "win32":
                msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return True
    return False
