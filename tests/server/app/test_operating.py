"""What an operator changes under a running server, and the flags for one who watches over it."""

import json
import os
import signal
import ssl
from contextlib import suppress

import grpc
import httpx
import pytest
import trustme
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import fartensor as ft
from tests.support.forking import ForkedServer, refused
from tests.support.servers import eventually
from tests.support.team import Team, noticed, token_command


def test_a_changed_token_file_is_followed_and_sighup_changes_nothing(tmp_path):
    (file := tmp_path / "token").write_text("first\n")
    with ForkedServer("--token-file", str(file), token=None) as server:
        session = server.connect(token="first")
        session.store["w"] = [1]
        file.write_text("")
        os.kill(server.process.pid, signal.SIGHUP)
        eventually(lambda: "ignoring SIGHUP" in server.log())
        noticed()
        assert session.store["w"].tolist() == [1]
        assert "keeping the token as it was" in server.log()
        file.write_text("second\n")
        noticed()
        assert [server.get("/v1/status", x)[0] for x in ("first", "second")] == [401, 200]
        assert server.connect(token="second").store["w"].tolist() == [1]
        eventually(lambda: session.closed)


def test_a_renewed_certificate_serves_both_doors_and_ends_no_session(tmp_path):
    old, new = trustme.CA(), trustme.CA(key_type=trustme.KeyType.RSA)
    cert, key = tmp_path / "cert", tmp_path / "key"
    issued = old.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(cert)
    issued.private_key_pem.write_to_path(key)

    def doors_trusted_by(authority):
        context, doors = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode()), []
        with suppress(httpx.ConnectError):
            httpx.get(f"{server.http_url}/healthz", verify=context, trust_env=False)
            doors.append("http")
        with suppress(ft.UnavailableError):
            server.connect(ca_cert=authority.cert_pem.bytes())
            doors.append("grpc")
        return doors

    with ForkedServer("--tls-cert", str(cert), "--tls-key", str(key)) as server:
        x = ft.ones(2, device=server.connect(ca_cert=old.cert_pem.bytes()).devices()[0])
        issued = new.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
        issued.cert_chain_pems[0].write_to_path(cert)
        assert doors_trusted_by(old) == ["http", "grpc"]
        assert "keeping the certificate as it was" in server.log()
        issued.private_key_pem.write_to_path(key)
        assert (doors_trusted_by(new), doors_trusted_by(old)) == (["http", "grpc"], [])
        assert (x.tolist(), x.device.session.stats().reconnects) == ([1, 1], 0)


@pytest.mark.parametrize("form", ["text", "json"])
def test_the_access_log_says_who_touched_what_with_no_token_or_value(tmp_path, form):
    with Team(tmp_path, "--access-log", "--log-format", form, ann=[]) as team:
        secret = team.tokens["ann"]
        team.request("ann", "PUT", "/v1/tensors/w?missing=31337", json=[271828])
        team.request("ann", "GET", "/v1/tensors/a%0Ab%20user=root")
        team.http.get(f"/{secret}?token={secret}", headers={"authorization": f"Bearer {secret}x"})
        with team.session_of("ann") as session:
            assert session.store.pop("w").item() == 271828
        eventually(lambda: "Close" in team.log())
        log = team.log()
    assert not any(x in log for x in (secret, "missing", "[271828"))
    if form == "json":
        entries = [x for x in map(json.loads, log.splitlines()) if "door" in x]
    else:
        lines = [x.partition(" INFO ")[2] for x in log.splitlines() if " door=" in x]
        entries = [dict(word.split("=") for word in line.split()) for line in lines]
    seen = [
        (x["user"] or "-", x["method"], x.get("path") or x.get("name"), str(x["status"]))
        for x in entries
    ]
    forged = "/v1/tensors/a\nb user=root" if form == "json" else "/v1/tensors/a%0Ab%20user%3Droot"
    assert {
        ("ann", "PUT", "/v1/tensors/w", "200"),
        ("ann", "GET", forged, "404"),
        ("-", "GET", "-", "404"),
        ("ann", "Open", None, "OK"),
        ("ann", "get", "w", "OK"),
        ("ann", "delete", "w", "OK"),
    } <= set(seen)
    assert entries[0]["token"] in token_command("list", "ann", "--users", team.file)


def test_by_default_nothing_is_logged_and_no_other_origin_is_let_in(server):
    answer = server.http.get("/v1/devices", headers={"origin": "https://app.example"})
    assert "access-control-allow-origin" not in answer.headers
    assert "door=" not in server.log()


@pytest.mark.parametrize("flags", [["--token", "t"], ["--no-auth"]])
def test_pages_from_a_named_origin_may_call(flags):
    origins = "--cors-origin", "https://App.example:443/,http://localhost:3000"
    with ForkedServer(*flags, *origins, token=None) as server:

        def allowed(method, origin, **headers):
            headers |= {"origin": origin, "authorization": "Bearer t"}
            answer = server.http.request(method, "/v1/tensors/absent/data", headers=headers)
            return answer.status_code, answer.headers.get("access-control-allow-origin")

        asking = {
            "access-control-request-method": "PUT",
            "access-control-request-headers": "authorization",
        }
        assert allowed("OPTIONS", "https://app.example", **asking) == (200, "https://app.example")
        assert allowed("GET", "http://localhost:3000") == (404, "http://localhost:3000")
        assert allowed("OPTIONS", "https://evil.example", **asking) == (400, None)
        assert allowed("GET", "https://evil.example") == (
            403 if "--no-auth" in flags else 404,
            None,
        )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cors-origin", "app.example"], "is not an origin"),
        (["--cors-origin", "*", "--no-auth"], "every web page"),
        (["--root-path", "prefix"], "is not a path"),
        (["--root-path", '/a"<b>'], "is not a path"),
    ],
)
def test_bad_flags_are_refused(flags, message):
    assert message in refused(*flags)[1]


def test_reflection_describes_the_service(server):
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        assert {"fartensor.v1.Tensors", "grpc.health.v1.Health"} <= set(database.get_services())
        service = DescriptorPool(database).FindServiceByName("fartensor.v1.Tensors")
        assert [x.name for x in service.methods] == ["Open", "Run", "Cancel", "Close"]
