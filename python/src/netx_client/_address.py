"""Finding a node, as the commands do."""

import os
import ssl
import sys
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from .errors import Disconnected

StrPath = str | os.PathLike[str]

#: OpenSSL's X509_V_FLAG_NO_CHECK_TIME, for which `ssl` has no name.
_ANY_DATE = 0x200000


@dataclass(frozen=True)
class Address:
    """Where a node is now."""

    url: str
    headers: dict[str, str] = field(repr=False)
    #: The node's own certificate, from its data folder.
    certificate: bytes | None = None


class Locator:
    """Holds what the user said of a node: a data folder or a URL."""

    def __init__(
        self, folder: StrPath | None, url: str | None, token: str | None, tls_ca: StrPath | None
    ) -> None:
        if url is not None and folder is not None:
            raise ValueError("give a data folder or a url, not both")
        if isinstance(folder, str) and folder.startswith(("http://", "https://")):
            raise ValueError("the first argument is a data folder: write Node(url=...)")
        self._place = data_folder(folder) if url is None else _plain(url)
        if tls_ca is not None and not str(self._place).startswith("https://"):
            raise ValueError("tls_ca needs a url that begins with https://")
        self._token = token or os.environ.get("NETX_TOKEN")
        self._tls_ca = tls_ca or os.environ.get("NETX_TLS_CA") or None

    def __str__(self) -> str:
        return str(self._place)

    @property
    def folder(self) -> Path | None:
        return self._place if isinstance(self._place, Path) else None

    def locate(self) -> Address:
        """Reads the data folder anew, since a restart may change the port, the token and the certificate."""
        if isinstance(self._place, str):
            return Address(self._place, _authorization(self._token))
        folder = self._place
        url = _read(folder / "api")
        if not url:
            raise Disconnected(
                f"no node is running on the data folder {folder}: start one with Node.start() or `netx node`"
            )
        headers = _authorization(self._token or _read(folder / "token") or _read(folder / "api.token"))
        # After a crash, another node may have taken the port.
        if node_id := _read(folder / "id"):
            headers["Netx-Node"] = node_id
        certificate = (folder / "api.der").read_bytes() if url.startswith("https:") else None
        return Address(_plain(url), headers, certificate)

    def trust(self, address: Address) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if address.certificate:
            # It is this very certificate that counts, and it need not name loopback.
            context.check_hostname = False
            context.verify_flags |= _ANY_DATE
            context.load_verify_locations(cadata=address.certificate)
        elif address.url.startswith("https:"):
            if self._tls_ca:
                context.load_verify_locations(self._tls_ca)
            else:
                context.load_default_certs()
        return context


def data_folder(given: StrPath | None) -> Path:
    """It is absolute, so that a later `chdir` does not lose the node."""
    return Path(given or os.environ.get("NETX_DIR") or _platform_folder()).expanduser().absolute()


def _platform_folder() -> Path:
    if sys.platform == "win32":
        return Path(os.environ["LOCALAPPDATA"], "netx", "data")
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support/netx"
    data = Path(os.environ.get("XDG_DATA_HOME", ""))
    return (data if data.is_absolute() else Path.home() / ".local/share") / "netx"


def _plain(url: str) -> str:
    """Messages quote the URL, so it must have no part that could hold a token."""
    try:
        is_plain = (
            url.startswith(("http://", "https://")) and not set(url) & set("@?#") and httpx.URL(url).host
        )
    except httpx.InvalidURL:
        is_plain = False
    if not is_plain:
        raise ValueError("the node's URL must be like http://127.0.0.1:4471, with any token in token=")
    return url.rstrip("/")


def _authorization(token: str | None) -> dict[str, str]:
    if not token:
        return {}
    # httpx would quote a bad header in its message.
    if not (token.isascii() and token.isprintable()) or token != token.strip():
        raise ValueError("the token is not printable, or has a space at one end")
    return {"Authorization": f"Bearer {token}"}


def _read(path: Path) -> str | None:
    try:
        return path.read_text().strip()
    except FileNotFoundError:
        return None
