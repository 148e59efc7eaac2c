"""Finding, starting and being let in by a node."""

import multiprocessing
import shutil
import sys

import httpx
import pytest
import trustme
from nodes import until

from netx_client import Node, errors

TOKEN = "a-token-that-is-long-enough-for-a-node"


def test_a_node_is_found_by_its_variable_and_its_url(running, node, monkeypatch):
    monkeypatch.setenv("NETX_DIR", str(running.folder))
    token = (running.folder / "api.token").read_text().strip()
    assert Node().status()["id"] == Node(url=running.url, token=token).status()["id"] == node.status()["id"]


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_DATA_HOME is Linux's")
def test_the_platforms_folder_is_that_of_the_commands(launch, tmp_path, monkeypatch):
    running = launch("netx")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert Node().status()["id"] == (running.folder / "id").read_text().strip()


def test_a_folder_with_no_node_fails_at_once(tmp_path):
    with pytest.raises(errors.Disconnected, match="no node is running"):
        Node(tmp_path, patience=3600).status()


def test_patience_runs_out(running):
    node = Node(running.folder, patience=0.1)
    node.status()
    running.terminate()
    with pytest.raises(errors.Disconnected):
        node.status()


def test_another_node_on_the_port_is_not_used(running, tmp_path):
    stale = tmp_path / "stale"
    stale.mkdir()
    for name in ["api", "api.token"]:
        shutil.copy(running.folder / name, stale)
    with Node.start(tmp_path / "other", http="127.0.0.1:0") as other:
        (stale / "id").write_text(other.status()["id"])
    with pytest.raises(errors.WrongNode):
        Node(stale).publish("<a/>")


def test_tokens(launch, monkeypatch):
    running = launch("node", "--token", TOKEN, "--read-token", TOKEN + "-read")
    assert Node(running.folder).publish("<a/>")
    with pytest.raises(errors.Unauthorized):
        Node(url=running.url).status()
    monkeypatch.setenv("NETX_TOKEN", TOKEN + "-read")
    assert Node(url=running.url).count("/a") == 1
    with pytest.raises(errors.NotPermitted):
        Node(url=running.url).publish("<a/>")


def test_no_message_quotes_a_token(running):
    for url in ["http://user:secret@127.0.0.1:1", "http://127.0.0.1:1/?token=secret", "secret"]:
        with pytest.raises(ValueError, match="must be like") as raised:
            Node(url=url)
        assert "secret" not in str(raised.value)
    with pytest.raises(ValueError, match="not printable") as raised:
        Node(running.folder, token="secret\n").status()
    assert "secret" not in str(raised.value)


def test_a_proxy_is_not_used(launch, running, monkeypatch):
    proxy = launch("proxy")
    for name in ["HTTP_PROXY", "http_proxy", "ALL_PROXY"]:
        monkeypatch.setenv(name, proxy.url)
    for name in ["NO_PROXY", "no_proxy"]:
        monkeypatch.delenv(name, raising=False)
    assert Node(running.folder).status()["id"] == (running.folder / "id").read_text().strip()


def test_tls(launch, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def serving(name):
        certificate = authority.issue_cert(name)
        certificate.cert_chain_pems[0].write_to_path(tmp_path / f"{name}.pem")
        certificate.private_key_pem.write_to_path(tmp_path / f"{name}.key")
        files = ["--tls-cert", tmp_path / f"{name}.pem", "--tls-key", tmp_path / f"{name}.key"]
        return launch(name, "--token", TOKEN, *files)

    named, misnamed = serving("127.0.0.1"), serving("node.example")
    assert Node(misnamed.folder).status()
    assert Node(url=named.url, token=TOKEN, tls_ca=tmp_path / "ca.pem").status()
    shutil.copy(misnamed.folder / "api.der", named.folder)
    for untrusted in [
        Node(url=named.url, token=TOKEN),
        Node(url=misnamed.url, token=TOKEN, tls_ca=tmp_path / "ca.pem"),
        Node(named.folder),
    ]:
        with pytest.raises(errors.Disconnected, match="CERTIFICATE_VERIFY_FAILED"):
            untrusted.status()


def test_nodes_start_join_and_stop(tmp_path):
    with Node.start(tmp_path / "a", http="127.0.0.1:0", label="a", worker=False) as first:
        ticket = first.invite(label="b", ttl=600)
        with Node.start(tmp_path / "b", http="127.0.0.1:0", join=ticket, outbound_only=True) as second:
            assert second.status()["outbound_only"]
            until(lambda: {member["label"] for member in first.members()} == {"a", "b"})
        with pytest.raises(errors.StartFailed, match="another node is running"):
            Node.start(tmp_path / "a")
        id = first.publish("<kept/>").id
    with Node.start(tmp_path / "a") as again:
        assert again.get(id) == b"<kept/>"
        again.stop()
    assert not (tmp_path / "a/api").exists()


def test_a_start_that_fails_says_why(tmp_path):
    with pytest.raises(errors.StartFailed, match="--lable"):
        Node.start(tmp_path, lable="x")
    with pytest.raises(errors.StartFailed, match="cannot run"):
        Node.start(tmp_path, binary=tmp_path / "missing")


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_client_works_after_a_fork(node):
    node.publish("<parent/>")
    child = multiprocessing.get_context("fork").Process(target=node.publish, args=["<child/>"])
    child.start()
    child.join()
    assert node.count("/parent | /child") == 2


def test_every_code_of_the_api_has_an_exception(running):
    document = httpx.get(f"{running.url}/v1/openapi.json", headers=running.headers, trust_env=False).json()
    codes = set(document["components"]["schemas"]["ErrorCode"]["enum"])
    only_at_start = {"folder_in_use", "bad_setting", "bad_ticket", "other"}
    assert codes - only_at_start <= {kind.code for kind in errors.NetxError.__subclasses__()}
