"""`--dask local` is closed to the host's other users."""

import socket
import ssl
import stat
from contextlib import suppress
from itertools import filterfalse

import distributed
import httpx
import numpy as np
import psutil
import pytest

import fartensor as ft
from tests.support.oracle import assert_same
from tests.support.servers import Server
from tests.support.team import token_command


@pytest.fixture(scope="module")
def temporary(tmp_path_factory):
    return tmp_path_factory.mktemp("temporary")


@pytest.fixture(scope="module")
def server(temporary, tmp_path_factory):
    users = tmp_path_factory.mktemp("users") / "users.json"
    token = token_command("add", "ann", "--users", users)
    flags = "--users", str(users), "--dask", "local:1"
    with Server(*flags, token=None, env={"TMPDIR": str(temporary)}) as server:
        server.token = token
        with server.connect("cluster"):
            assert ft.arange(4).sum().item() == 6
        yield server
        assert "Traceback" not in server.log()
    assert not list(temporary.iterdir())


@pytest.fixture(scope="module")
def ports(server):
    """Two of the scheduler, two of the worker, and the nanny's."""
    children = psutil.Process(server.process.pid).children(recursive=True)
    found = [x.laddr for child in children for x in child.net_connections() if x.status == "LISTEN"]
    assert [x.ip for x in found] == ["127.0.0.1"] * 5
    return [x.port for x in found]


def answer(port, context=None):
    with (
        socket.create_connection(("127.0.0.1", port)) as plain,
        suppress(OSError),
        context.wrap_socket(plain) if context else plain as link,
    ):
        link.sendall(b"GET /sitemap.json HTTP/1.0\r\n\r\n")
        return link.recv(4096)
    return b""


def is_http(port):
    return answer(port).startswith(b"HTTP/")


def test_no_port_lets_dask_in_without_the_servers_key(server, ports):
    anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    stranger = distributed.Security.temporary().get_connection_args("client")["ssl_context"]
    for context in (anonymous, stranger):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    for port in filterfalse(is_http, ports):
        for context in (None, anonymous, stranger):
            # Dask greets whoever it lets in, before it has heard from them.
            assert b"pickle-protocol" not in answer(port, context)
    with server.connect("cluster"):
        x = np.arange(1 << 18)
        assert_same(ft.asarray(x) * 2, x * 2)


def test_dasks_http_servers_have_no_pages(ports):
    urls = [f"http://127.0.0.1:{port}/sitemap.json" for port in filter(is_http, ports)]
    sitemaps = [httpx.get(url, trust_env=False).json() for url in urls]
    assert sitemaps == [{"paths": ["/sitemap.json"]}] * 2


def test_its_folder_is_private_and_its_key_is_only_in_memory(server, temporary):
    (scratch,) = temporary.iterdir()
    assert stat.S_IMODE(scratch.stat().st_mode) == 0o700
    assert list(scratch.rglob("worker-*"))
    shown = [x.read_text(errors="replace") for x in scratch.rglob("*") if x.is_file()]
    for child in psutil.Process(server.process.pid).children(recursive=True):
        shown += [*child.cmdline(), *child.environ().values()]
    assert not [text for text in [*shown, server.log()] if "PRIVATE KEY" in text]
