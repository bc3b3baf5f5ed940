"""What a server makes and shows so that clients can join it, and `fartensor connect-info`."""

import json
import os
import pty
import re
import shutil
import socket
import ssl
import stat
import subprocess
from types import SimpleNamespace

import httpx
import psutil
import pytest

import fartensor as ft
from tests.support.forking import ForkedServer, refused
from tests.support.homes import home_variables
from tests.support.pasting import connect_info, paste_curl, paste_python
from tests.support.servers import SERVE, clean_environment
from tests.support.team import Team, noticed

EXPOSED = "--host", "0.0.0.0", "--public-host", "127.0.0.1"

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="there is no curl")


@pytest.fixture(scope="module")
def exposed(tmp_path_factory):
    with ForkedServer(*EXPOSED, token=None, home=tmp_path_factory.mktemp("home")) as server:
        yield server


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_beyond_loopback_both_doors_are_encrypted(exposed):
    assert re.fullmatch(r"fartensor ready grpcs://\S+ https://\S+\n", exposed.ready_line)
    with pytest.raises(httpx.TransportError):
        httpx.get(exposed.http_url.replace("https://0.0.0.0", "http://127.0.0.1"), trust_env=False)
    with paste_python(connect_info(exposed.home)) as session:
        assert (ft.ones(2).tolist(), "/pin=" in session.url) == ([1, 1], True)


@needs_curl
def test_the_line_for_curl_works_with_this_certificate_alone(exposed):
    lines = connect_info(exposed.home, "127.0.0.1")
    assert json.loads(paste_curl(lines).stdout)["user"] == "owner"
    wrong = paste_curl(re.sub(r"sha256//\S+", f"sha256//{'A' * 43}=", lines))
    assert (wrong.returncode, wrong.stdout) == (90, "")


def test_the_certificates_file_serves_clients_that_take_no_pin(exposed):
    cert = exposed.home / "state/fartensor/certificate/cert.pem"
    trust = ssl.create_default_context(cafile=cert)
    trust.verify_flags |= ssl.VERIFY_X509_STRICT
    url = exposed.http_url.replace("0.0.0.0", "localhost")
    assert httpx.get(f"{url}/healthz", verify=trust, trust_env=False).status_code == 200
    token = (exposed.home / "state/fartensor/token").read_text()
    exposed.connect(url=f"grpcs://127.0.0.1:{exposed.port}", token=token, ca_cert=cert).close()


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_made_token_is_in_a_private_file_and_not_in_the_log(tmp_path, log_format):
    with ForkedServer("--log-format", log_format, token=None, home=tmp_path) as server:
        log = server.log() + server.ready_line
        assert not re.search("[0-9a-f]{48}", log)
        file = tmp_path / "state/fartensor/token"
        token = file.read_text().strip()
        assert (str(file) in log, mode(file)) == (True, 0o600)
        assert [server.get("/v1/devices", x)[0] for x in (token, None)] == [200, 401]
        others = [x for x in tmp_path.rglob("*") if x.is_file() and x != file]
        assert not any(token.encode() in x.read_bytes() for x in others)


@pytest.mark.parametrize("can_keep", [True, False])
def test_a_terminal_is_shown_the_lines_with_the_token(tmp_path, can_keep):
    if not can_keep:
        (tmp_path / "state").touch()
    screen, terminal = pty.openpty()
    command = [*SERVE, "--port", "0", "--http-port", "0"]
    env = clean_environment(**home_variables(tmp_path))
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=terminal) as server:
        try:
            assert server.stdout.readline().startswith(b"fartensor ready")
            shown = os.read(screen, 1 << 16).decode()
            with paste_python(shown) as session:
                assert session.user == "owner"
        finally:
            server.terminate()
    os.close(screen)
    os.close(terminal)
    assert ("for this run only" in shown) != can_keep


@pytest.mark.parametrize("chosen", [False, True])
def test_a_pasted_line_still_works_after_a_restart(tmp_path, chosen):
    """With a data directory, it does so in a new container too, which has another home."""
    flags = (*EXPOSED, "--data-dir", str(tmp_path / "volume")) if chosen else EXPOSED
    with ForkedServer(*flags, token=None, home=tmp_path / "first") as server:
        lines = connect_info(server.home)
    home = tmp_path / ("second" if chosen else "first")
    with ForkedServer(*flags, token=None, home=home) as again:
        paste_python(lines.replace(f":{server.port}/", f":{again.port}/")).close()
    (key,) = tmp_path.rglob("key.pem")
    assert (mode(key), mode(key.parent.parent)) == (0o600, 0o700)


def test_a_damaged_certificate_is_not_replaced_unasked(exposed, tmp_path):
    shutil.copytree(exposed.home / "state/fartensor/certificate", tmp_path / "certificate")
    (tmp_path / "certificate/key.pem").write_text("")
    status, message = refused(*EXPOSED, "--data-dir", str(tmp_path))
    assert (status, "is damaged or cannot be read; restore that folder" in message) == (1, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "cannot keep a token in .*Not a directory.*--data-dir, or --token-file"),
        (EXPOSED, "cannot keep a certificate in .*--data-dir, or --tls-cert.*--plaintext"),
    ],
)
def test_with_nowhere_to_keep_credentials_it_says_what_to_give(tmp_path, flags, message):
    (tmp_path / "state").touch()
    status, errors = refused(*flags, **home_variables(tmp_path))
    assert status == 1
    assert re.search(message, errors)


def test_plaintext_makes_no_certificate_and_its_line_owns_up(tmp_path):
    with ForkedServer(*EXPOSED, "--plaintext", token=None, home=tmp_path) as server:
        assert "WARNING serving 0.0.0.0 with --plaintext" in server.log()
        assert (server.url[:7], list(tmp_path.rglob("*.pem"))) == ("grpc://", [])
        paste_python(connect_info(tmp_path)).close()
        assert "insecure=True" not in connect_info(tmp_path)
        assert "insecure=True)" in connect_info(tmp_path, "gpu-box")


@needs_curl
def test_a_given_token_is_shown_only_to_who_has_its_file_or_variable(tmp_path, monkeypatch):
    token = """it's "a" $token\\"""
    (tmp_path / "secret").write_text(token)
    monkeypatch.chdir(tmp_path)
    with ForkedServer("--token-file", "secret", token=None, home=tmp_path) as server:
        monkeypatch.chdir("/")
        lines = connect_info(tmp_path)
        paste_python(lines).close()
        proxied = paste_curl(lines, http_proxy=server.http_url.replace("http:", "socks5:"))
        assert json.loads(proxied.stdout)["user"] == "owner"
        (tmp_path / "secret").unlink()
        without = connect_info(tmp_path, FARTENSOR_TOKEN="another")
        assert ("Set FARTENSOR_TOKEN" in without, 'token="' in without) == (True, False)
        assert json.loads(paste_curl(without, FARTENSOR_TOKEN=token).stdout)["user"] == "owner"
        assert connect_info(tmp_path, FARTENSOR_TOKEN=token) == lines
        assert "$token" not in server.log()
        (tmp_path / "secret").write_text("changed since")
        noticed()
        paste_python(connect_info(tmp_path)).close()


def test_connect_info_shows_each_running_server_and_no_other(tmp_path):
    assert "no server is running here" in connect_info(tmp_path, status=3)
    assert list(tmp_path.iterdir()) == []
    with ForkedServer(home=tmp_path) as single, Team(tmp_path, home=tmp_path) as team:
        lines = connect_info(tmp_path)
        assert all(x in lines for x in (single.url, team.url, "your own token"))
        single.process.kill()
        single.process.communicate(30)
        assert re.findall('grpc://[^"]+', connect_info(tmp_path)) == [team.url]
        assert "give no port" in connect_info(tmp_path, "gpu-box:7460", status=2)
    assert list((tmp_path / "state/fartensor/running").iterdir()) == []


def test_the_address_that_is_shown_is_one_that_other_machines_can_use(monkeypatch):
    from fartensor_server.app.joining.addresses import reachable_at

    interfaces = {
        "lo": ["127.0.0.1", "::1"],
        "down": ["198.51.100.1"],
        "eth": ["fe80::1%eth", "2001:db8::2", "198.51.100.2"],
        "vpn": ["203.0.113.3"],
    }
    addresses = {
        name: [
            SimpleNamespace(address=x, family=socket.AF_INET6 if ":" in x else socket.AF_INET)
            for x in listed
        ]
        for name, listed in interfaces.items()
    }
    states = {name: SimpleNamespace(isup=name != "down") for name in interfaces}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: addresses)
    monkeypatch.setattr(psutil, "net_if_stats", lambda: states)
    monkeypatch.delenv("SSH_CONNECTION", raising=False)
    assert reachable_at("::") == ["198.51.100.2", "203.0.113.3", "2001:db8::2"]
    assert reachable_at("gpu-box") == ["gpu-box"]
    monkeypatch.setenv("SSH_CONNECTION", "203.0.113.9 50000 203.0.113.3 22")
    assert reachable_at("0.0.0.0") == ["203.0.113.3", "198.51.100.2"]
    del addresses["eth"], addresses["vpn"]
    assert reachable_at("0.0.0.0") == ["127.0.0.1"]
