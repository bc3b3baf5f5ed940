"""TLS on both doors."""

import json
import ssl

import httpx
import pytest
import trustme
from cryptography.hazmat.primitives.asymmetric import ec

import fartensor as ft
from fartensor_server.app.tls import Tls
from tests.support.forking import ForkedServer, refused
from tests.support.servers import Server


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    for name, pem in {
        "ca": authority.cert_pem,
        "cert": issued.cert_chain_pems[0],
        "key": issued.private_key_pem,
        "other": authority.private_key_pem,
    }.items():
        pem.write_to_path(folder / name)
    return folder


@pytest.fixture(scope="module")
def secure(files):
    with ForkedServer("--tls-cert", str(files / "cert"), "--tls-key", str(files / "key")) as server:
        yield server


def test_both_doors_are_encrypted(secure, files, monkeypatch):
    assert (secure.url[:8], secure.http_url[:8]) == ("grpcs://", "https://")
    secure.connect(ca_cert=files / "ca").store["a"] = [1]
    secure.connect(ca_cert=b"\xef\xbb\xbf" + (files / "ca").read_bytes()).sync()
    monkeypatch.setenv("FARTENSOR_CA_CERT", str(files / "ca"))
    assert list(secure.connect().store) == ["a"]
    trust = ssl.create_default_context(cafile=files / "ca")
    with httpx.Client(verify=trust, trust_env=False, headers=secure.http.headers) as client:
        assert client.get(f"{secure.http_url}/v1/tensors/a/data").json()["data"] == [1]
        with pytest.raises(httpx.TransportError):
            client.get(secure.http_url.replace("https", "http") + "/healthz")


def test_a_clients_mistakes_are_named(secure, server, files):
    misnamed = {"url": f"grpcs://localhost:{secure.port}", "ca_cert": files / "ca"}
    for target, options, kind, message in [
        (secure, {}, ft.UnavailableError, "certificate is not trusted; pass ca_cert="),
        (secure, misnamed, ft.UnavailableError, "certificate is not for localhost"),
        (secure, {"url": secure.address}, ft.UnavailableError, "use grpcs://"),
        (server, {"url": f"grpcs://{server.address}"}, ft.UnavailableError, "use grpc://"),
        (server, {"ca_cert": files / "ca"}, ft.ArgumentError, "is not encrypted"),
        (secure, {"ca_cert": files / "absent"}, ft.ArgumentError, "No such file"),
        (secure, {"ca_cert": files / "key"}, ft.ArgumentError, "it is not PEM"),
    ]:
        with pytest.raises(kind, match=message):
            target.connect(**options)


def test_a_json_log_holds_nothing_but_json(files):
    flags = "--log-format", "json", "--tls-cert", str(files / "cert"), "--tls-key"
    with Server(*flags, str(files / "key"), token=None) as server:
        with pytest.raises(ft.UnavailableError):
            server.connect(url=server.address)
        entries = [json.loads(line) for line in server.log().splitlines()]
    assert any("ft.connect(" in entry["message"] for entry in entries)
    assert json.loads(refused(*flags, str(files / "other"))[1].splitlines()[-1])["level"] == "error"


@pytest.mark.parametrize(
    ("cert", "key", "message"),
    [
        ("absent", "key", "cannot read --tls-cert"),
        ("cert", "other", "is not the key of --tls-cert"),
        ("key", "cert", "must be PEM"),
    ],
)
def test_an_operators_mistakes_are_named(files, cert, key, message):
    with pytest.raises(OSError, match=message):
        Tls(files / cert, files / key).load()


def test_a_key_that_grpc_cannot_serve_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(ec, "SECP256R1", ec.SECP521R1)
    both = tmp_path / "both"
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(both)
    with pytest.raises(OSError, match="must be RSA, or ECDSA on P-256"):
        Tls(both, both).load()


def test_the_lines_to_paste_have_a_name_that_the_certificate_lists(tmp_path):
    issued = trustme.CA().issue_cert("localhost", "*.example", "gpu-box.example")
    issued.private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "pem")
    with ForkedServer("--tls-cert", str(pem), "--tls-key", str(pem)) as server:
        assert f'ft.connect("grpcs://gpu-box.example:{server.port}")' in server.log()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_trusted_certificates_read_the_same_however_they_were_saved(
    secure, files, tmp_path, encoding
):
    pem = (files / "ca").read_text()
    text = f"{pem}# Autorité de certification\n{pem}".replace("\n", "\r\n")
    (tmp_path / "ca").write_bytes(text.encode(encoding))
    for given in (tmp_path / "ca", bytes(tmp_path / "ca"), text, text.encode(encoding)):
        secure.connect(ca_cert=given).close()
