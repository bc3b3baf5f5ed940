"""Where a client lets its token go: pins, proxies and `insecure`."""

import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import fartensor as ft
from fartensor._cli import application
from tests.support.forking import ForkedServer
from tests.support.proxy import Proxy

FAR = "gpu-box.invalid"  # Only the proxy can reach it.


@pytest.fixture
def proxy(server, monkeypatch):
    with Proxy(server.port) as running:
        for name in ("grpc_proxy", "no_grpc_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("https_proxy", running.url)
        yield running


@pytest.fixture(scope="module")
def exposed(tmp_path_factory):
    with ForkedServer("--host", "0.0.0.0", home=tmp_path_factory.mktemp("home")) as server:
        yield server


@pytest.fixture(scope="module")
def impostor(tmp_path_factory):
    """It has the same token, so a client that sent it would get a session."""
    with ForkedServer("--host", "0.0.0.0", home=tmp_path_factory.mktemp("home")) as server:
        yield server


def ls(*words, **env):
    result = CliRunner().invoke(application(), ["ls", *words], env=env, catch_exceptions=False)
    return result.exit_code, result.output


@pytest.mark.parametrize("url", [f"grpc://{FAR}:7460", FAR, f"127.0.0.1.{FAR}", f"localhost.{FAR}"])
def test_a_token_does_not_leave_the_machine_in_clear(server, proxy, url, monkeypatch):
    with pytest.raises(ft.ArgumentError, match=r"token was not sent.*connect-info.*insecure=True"):
        server.connect(url=url)
    monkeypatch.setenv("FARTENSOR_URL", url)
    monkeypatch.setenv("FARTENSOR_TOKEN", server.token)
    with pytest.raises(ft.ArgumentError, match="FARTENSOR_INSECURE=1"):
        ft.connect()
    status, message = ls()
    assert (status, "pass --insecure" in message, proxy.seen) == (3, True, b"")


def test_it_does_when_asked_by_argument_flag_or_variable(server, proxy, monkeypatch):
    server.connect(url=FAR, insecure=True).close()
    assert f"CONNECT {FAR}:7460".encode() in proxy.seen
    assert server.token.encode() in proxy.seen  # So the other tests' search for it can fail.
    assert ls("--url", FAR, "--token", server.token, "--insecure")[0] == 0
    assert ls(FARTENSOR_URL=FAR, FARTENSOR_TOKEN=server.token, FARTENSOR_INSECURE="1")[0] == 0
    assert ls(FARTENSOR_URL=FAR, FARTENSOR_TOKEN=server.token, FARTENSOR_INSECURE="0")[0] == 3
    monkeypatch.setenv("FARTENSOR_INSECURE", "1")
    server.connect(url=FAR).close()
    for refusing in (False, "no"):
        with pytest.raises(ft.ArgumentError, match="insecure"):
            server.connect(url=FAR, insecure=refusing)


@pytest.mark.parametrize("host", ["127.0.0.1", "LOCALHOST", "0.0.0.0"])
def test_loopback_never_goes_through_a_proxy(server, proxy, host, monkeypatch):
    monkeypatch.setenv("GRPC_ADDRESS_HTTP_PROXY", proxy.url.removeprefix("http://"))
    monkeypatch.setenv("GRPC_ADDRESS_HTTP_PROXY_ENABLED_ADDRESSES", "0.0.0.0/1,::1")
    server.connect(url=f"grpc://{host}:{server.port}").close()
    assert proxy.seen == b""


def test_a_pin_works_through_a_proxy_under_any_name_and_on_reconnect(exposed, proxy):
    proxy.port = exposed.port
    url = f"grpcs://{FAR}:1234/pin={exposed.pin}"
    with exposed.connect(url=url, reconnect=30) as session:
        x = ft.arange(3)
        session.sync()
        proxy.cut()
        assert (x.tolist(), session.stats().reconnects, session.url) == ([0, 1, 2], 1, url)
    assert ls(FARTENSOR_URL=f"{url}/", FARTENSOR_TOKEN=exposed.token) == (0, "")
    assert f"CONNECT {FAR}:1234".encode() in proxy.seen
    assert exposed.token.encode() not in proxy.seen


def test_another_server_gets_no_token_at_first_or_on_reconnect(
    exposed, impostor, proxy, monkeypatch
):
    monkeypatch.setenv("FARTENSOR_INSECURE", "1")
    url, refusal = f"grpcs://{FAR}/pin={exposed.pin}", "certificate does not match the pin"
    proxy.port = exposed.port
    session = exposed.connect(url=url, reconnect=0.2)
    proxy.port = impostor.port
    proxy.cut()
    with pytest.raises(ft.UnavailableError, match=refusal):
        session.sync()
    session.close()
    with pytest.raises(ft.UnavailableError, match=refusal):
        exposed.connect(url=url)


def test_a_copy_of_the_real_root_does_not_help_an_impostor(exposed, impostor, tmp_path):
    real, own = (x.home / "state/fartensor/certificate" for x in (exposed, impostor))
    root = re.findall(r"-----BEGIN.*?END CERTIFICATE-----\n", (real / "cert.pem").read_text(), re.S)
    (tmp_path / "chain").write_text((own / "cert.pem").read_text() + root[1])
    flags = "--tls-cert", str(tmp_path / "chain"), "--tls-key", str(own / "key.pem")
    with ForkedServer(*flags) as server, pytest.raises(ft.UnavailableError, match="match the pin"):
        server.connect(url=f"{server.url}/pin={exposed.pin}")


def test_mistakes_with_a_pin_are_named(exposed):
    address, pin = f"127.0.0.1:{exposed.port}", exposed.pin
    for url, options, kind, message in [
        (f"grpcs://{address}", {}, ft.UnavailableError, "not trusted.*connect-info"),
        (f"grpc://{address}", {}, ft.UnavailableError, "use grpcs://.*connect-info"),
        (f"grpc://{address}/pin={pin}", {}, ft.ArgumentError, "must start with grpcs://"),
        (f"grpcs://{address}/pin={pin[:-4]}", {}, ft.ArgumentError, "is damaged"),
        (f"grpcs://{address}/pin=é{pin}", {}, ft.ArgumentError, "is damaged"),
        (f"grpcs://{address}/pin=", {}, ft.ArgumentError, "is damaged"),
        (f"grpcs://{address}#pin={pin}", {}, ft.ArgumentError, "is not an address"),
        (f"grpcs://{address}/pin={pin}", {"ca_cert": "f"}, ft.ArgumentError, "not both"),
    ]:
        with pytest.raises(kind, match=message):
            exposed.connect(url=url, **options)


def test_importing_the_client_or_the_server_does_not_import_cryptography():
    source = (
        "import sys, fartensor, fartensor_server.app.cli, fartensor_server.app.serve\n"
        "print([x for x in ('cryptography', 'chardet') if x in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "[]\n"
