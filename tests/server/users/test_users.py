"""Several users on one server: tokens, isolation, sharing, quotas, and what an admin sees."""

import json
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

import fartensor as ft
from fartensor._cli import application
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_protos.version import PROTOCOL
from tests.support.forking import ForkedServer, refused
from tests.support.oracle import LARGE
from tests.support.rest import refusal, strict
from tests.support.servers import eventually
from tests.support.team import Team, noticed, token_command

MIB = 1 << 20


@pytest.fixture
def team(tmp_path):
    flags = "--data-dir", str(tmp_path / "data")
    with Team(tmp_path, *flags, alice=["--memory", "8MiB", "--disk", "20MiB"], bob=[]) as server:
        yield server
        log = server.log()
        assert "Traceback" not in log
        assert not any(token in log + server.file.read_text() for token in server.tokens.values())


def test_tokens_come_and_go_without_a_restart_on_open_streams_too(team):
    assert stat.S_IMODE(team.file.stat().st_mode) == 0o600
    team.add("carol")
    noticed()
    first, busy, idle = team.tokens["carol"], team.session_of("carol"), team.session_of("carol")
    kept = ft.ones(10, device=idle.devices()[0])
    busy.store["w"] = [1]
    team.add("carol")
    noticed()
    assert [team.connect(token=x).user for x in (first, team.tokens["carol"])] == ["carol"] * 2
    team.revoke("carol")
    noticed()
    with pytest.raises(ft.AuthError, match="revoked"):
        busy.sync()
    assert refusal(team.request("carol", "GET", "/v1/tensors")).startswith("401 AuthError")
    eventually(lambda: team.memory_used() == 8)
    with pytest.raises(ft.AuthError, match="revoked"):
        kept.numpy()
    team.add("carol", "--keep-data")
    noticed()
    assert team.session_of("carol").store["w"].tolist() == [1]


def test_revoking_stops_http_transfers_too(team):
    def body():
        yield bytes(12 * MIB)
        eventually(lambda: team.memory_used() > 64 * MIB)
        team.revoke("bob")
        noticed()
        yield bytes(MIB)

    store = team.session_of("bob").store
    store["large"] = ft.ones(64 * MIB, dtype="uint8")
    headers = {"authorization": f"Bearer {team.tokens['bob']}"}
    with team.http.stream("GET", "/v1/tensors/large/data?format=raw", headers=headers) as download:
        path = f"/v1/tensors/w?format=raw&dtype=uint8&shape={13 * MIB}"
        upload = team.request("bob", "PUT", path, content=body())
        assert refusal(upload).startswith("401 AuthError")
        with pytest.raises(httpx.RemoteProtocolError):
            download.read()
    eventually(lambda: team.memory_used() == 64 * MIB)


def test_saving_the_file_in_place_ends_no_session(team):
    session, text = team.session_of("bob"), team.file.read_text()
    x = ft.ones(2)
    with team.file.open("w") as file:
        noticed()
        assert x.tolist() == [1, 1]
        file.write(text)
    noticed()
    assert ((x + 1).tolist(), session.closed) == ([2, 2], False)


def test_a_file_that_is_broken_leaves_the_users_as_they_were(team):
    good = team.file.read_text()
    team.file.write_text(good[:-20])
    noticed()
    assert team.session_of("bob").user == "bob"
    assert "keeping the users as they were" in team.log()
    assert "cannot read users from" in token_command("add", "x", "--users", team.file, status=1)
    edited = json.loads(good)
    edited["users"]["bob"]["memory"] = "1 KiB"
    team.file.write_text(json.dumps(edited, indent=1).replace("\n", "\r\n"), "utf-16")
    noticed()
    with pytest.raises(MemoryError, match="of a quota of 1 KiB"):
        ft.ones(1000).numpy()
    team.file.write_text(good)


DIGEST = "sha256:" + "5e" * 32


def with_entry(**fields):
    return json.dumps({"version": 1, "users": {"a": fields}})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No such file"),
        ("[]", "should be an object"),
        ('{"version": 1, "users": {', "at line 1 column 25"),
        ('{"version": 2, "users": []}', "['version']: it must be 1, the only format"),
        ('{"version": 1}', "['users']: Field required"),
        ('{"version": 1, "users": {}, "revoked": {"a": 1}}', "['revoked']['a']: Input should be"),
        ('{"version": 1, "users": {"a:b": {}}}', "'a:b' is not a user's name"),
        (
            with_entry(tokens=["secret"]),
            "['users']['a']['tokens'][0]['digest']: it must be a digest",
        ),
        (
            with_entry(tokens=[{"digest": DIGEST, "scope": "all"}]),
            "['scope']: 'all' is not a valid Scope",
        ),
        (with_entry(tokens=[{"digest": DIGEST, "expires": "2030-13-01T00:00:00Z"}]), "month must"),
        (with_entry(admin="no"), "['a']['admin']: Input should be a valid boolean"),
        (with_entry(memroy=1), "['a']['memroy']: Extra inputs are not permitted"),
        (with_entry(memory=-1), "['a']['memory']: '-1' is not a size"),
        (with_entry(added="today"), "['a']['added']: it must be a time in UTC"),
        (with_entry(earlier_data=True), "['earlier_data']: Input should be 'keep' or 'delete'"),
        (with_entry(tokens=DIGEST), "['a']['tokens']: Input should be a valid array"),
        (with_entry(disk=DIGEST), "['a']['disk']: 'sha256:...' is not a size"),
        (with_entry(**{DIGEST: 1}), "['a']['sha256:...']: Extra inputs"),
    ],
)
def test_a_bad_file_of_users_is_refused(tmp_path, text, message):
    if text:
        (tmp_path / "u").write_text(text)
    result = CliRunner().invoke(
        application(),
        ["serve", "--users", str(tmp_path / "u")],
        env={"COLUMNS": "400", "TERMINAL_WIDTH": "400"},
    )
    assert result.exit_code == 2
    assert message in " ".join(result.output.replace("│", "").split())
    assert DIGEST[-16:] not in result.output


def test_mistakes_in_the_token_command(tmp_path):
    file = tmp_path / "users"
    token_command("add", "a b", "--users", file, status=2)
    token_command("add", "a", "--users", file, "--memory", "lots", status=2)
    assert "there is no user 'a'" in token_command("revoke", "a", "--users", file, status=1)
    assert not file.exists()


def test_a_user_cannot_reach_anothers_sessions_names_or_lists(team):
    alice, bob = team.session_of("alice"), team.session_of("bob")
    alice.store.update(w=[1], secret=[2])
    bob.store["w"] = [3]
    strict(team.request("alice", "PUT", "/v1/lists/l", json={}))
    assert (alice.store["w"].tolist(), list(bob.store)) == ([1], ["w"])
    for name in ("secret", "alice:secret", "alice:absent"):
        assert refusal(team.request("bob", "GET", f"/v1/tensors/{name}/data")) == (
            f"404 NotFoundError: there is no tensor named '{name}' in the store"
        )
    assert team.request("root", "GET", "/v1/tensors/alice:secret").status_code == 404
    assert team.request("bob", "GET", "/v1/lists/l").status_code == 404
    assert "alice" not in team.request("bob", "GET", "/v1/status").text
    assert team.request("bob", "DELETE", "/v1/sessions/1").status_code == 404
    assert refusal(team.request("bob", "GET", "/metrics")).startswith("403 AuthError")

    stolen = alice._link.opened.session
    metadata = [("authorization", f"Bearer {team.tokens['bob']}"), ("fartensor-session", stolen)]
    with grpc.insecure_channel(team.address, [("grpc.enable_http_proxy", 0)]) as channel:
        for method, message in {
            "Open": pb.OpenRequest(protocol=PROTOCOL, session=stolen),
            "Run": pb.Batch(),
            "Cancel": pb.CancelRequest(session=stolen, number=1),
            "Close": pb.CloseRequest(session=stolen),
        }.items():
            call = channel.unary_unary(f"/fartensor.v1.Tensors/{method}")
            with pytest.raises(grpc.RpcError) as raised:
                call(message.SerializeToString(), metadata=metadata)
            assert raised.value.code() is grpc.StatusCode.NOT_FOUND
    assert ((alice.store["w"] + 1).tolist(), alice.stats().reconnects) == ([2], 0)


def test_a_share_is_read_only_revocable_and_lasting(tmp_path):
    flags = "--data-dir", str(tmp_path / "data")
    with Team(tmp_path, *flags, alice=[], bob=[], carol=[]) as team:
        alice, bob = team.session_of("alice").store, team.session_of("bob").store
        alice.update(w=[1.0], gone=[0])
        alice.share("w", "bob")
        alice.share("gone", "bob")
        del alice["gone"]
        alice.update(w=[2.0], gone=[5])
        mine = bob["alice:w"]
        mine += 1
        assert (mine.tolist(), alice["w"].tolist(), alice.readers("w")) == ([3], [2], ("bob",))
        assert (list(bob), [x.name for x in bob.list(shared=True)]) == ([], ["alice:w"])
        for change in (
            lambda: bob.update({"alice:w": 0}),
            lambda: bob.pop("alice:w"),
            lambda: bob.share("alice:w", "carol"),
        ):
            with pytest.raises(ft.AuthError, match="read-only"):
                change()
        with pytest.raises(KeyError, match="no other user named 'bbo'"):
            alice.share("w", "bbo")
        assert strict(team.request("alice", "PUT", "/v1/tensors/w/readers/carol")) == {
            "readers": ["bob", "carol"]
        }
    with Team(tmp_path, *flags, alice=[], bob=[], carol=[]) as team:
        call = {"args": [{"tensor": "alice:w"}, 1]}
        assert strict(team.request("carol", "POST", "/v1/ops/add?data=1", json=call))["data"] == [3]
        call["kwargs"] = {"out": "alice:w"}
        assert "403" in refusal(team.request("carol", "POST", "/v1/ops/add", json=call))
        strict(team.request("alice", "DELETE", "/v1/tensors/w/readers/carol"))
        assert team.request("carol", "GET", "/v1/tensors/alice:w").status_code == 404
        bob = team.session_of("bob").store
        assert ("alice:w" in bob, "alice:gone" in bob) == (True, False)
        team.session_of("alice").store.unshare("w", "bob")
        assert "alice:w" not in bob


def test_a_reader_pays_for_what_it_holds(team):
    alice, bob = team.session_of("alice"), team.session_of("bob")
    alice.store["w"] = np.ones(6 * MIB, "uint8")
    alice.store.share("w", "bob")
    held = bob.store["alice:w"]
    del alice.store["w"]
    used = {x["name"]: x["memory_used"]["cpu"] for x in team.http.get("/v1/status").json()["users"]}
    assert used == {"alice": 0, "bob": held.nbytes, "root": 0}


def test_what_was_stored_under_a_single_token_is_still_reachable(tmp_path):
    flags = "--data-dir", str(tmp_path / "data")
    with ForkedServer(*flags) as server:
        server.connect().store["w"] = [1]
    with Team(tmp_path, *flags, bob=[]) as team:
        admin = team.connect().store
        assert (admin["owner:w"].tolist(), admin.list(shared=True)[0].name) == ([1], "owner:w")
        assert "owner:w" not in team.session_of("bob").store
        team.add("owner", "--keep-data")
        noticed()
        assert team.session_of("owner").store.pop("w").tolist() == [1]


def test_the_memory_quota_covers_all_of_a_users_sessions_lists_and_names(team):
    first = team.session_of("alice")
    x = ft.ones(3 * MIB, dtype="uint8")
    views, items = [x[i:] for i in range(50)], ft.TensorList([x + 1])
    first.sync()
    second = team.session_of("alice")
    message = "needs 3 MiB, but alice on cpu has 6 MiB in use of a quota of 8 MiB"
    with pytest.raises(ft.OutOfMemoryError, match=message):
        ft.ones(3 * MIB, dtype="uint8").numpy()
    too_much = team.request("alice", "POST", "/v1/tensors?dtype=uint8", content=bytes(3 * MIB))
    assert message in refusal(too_much)
    with team.session_of("bob"):
        assert ft.ones(100 * MIB, dtype="uint8").min().item() == 1
    first.store["w"] = items.pop()
    first.sync()
    evicting = ft.ones(4 * MIB, dtype="uint8", device=second.devices()[0])
    assert evicting.min().item() == 1
    del x, views


def test_data_that_waits_counts_toward_the_quota_and_never_causes_a_refusal(team):
    session = team.session_of("alice")
    pending = ft.ones(LARGE, dtype="uint8") + 1
    uploads = [ft.asarray(np.full(MIB, i, "uint8")) for i in range(7)]
    assert [x.max().item() for x in (pending, *uploads)] == [2, *range(7)]
    assert session.stats().live_bytes == team.memory_used() == 7 * MIB + LARGE


def test_the_disk_quota_refuses_the_write_and_keeps_the_old_value(team):
    store = team.session_of("alice").store
    for name in "abcc":
        store[name] = ft.ones(6 * MIB, dtype="uint8")
    store["d"] = np.uint8(7)
    with pytest.raises(
        MemoryError, match="'d' needs 3 MiB, but alice has 18 MiB stored of a quota"
    ):
        store["d"] = ft.ones(3 * MIB, dtype="uint8")
    assert store["d"].item() == 7
    del store["a"]
    store["d"] = ft.ones(3 * MIB, dtype="uint8")
    (alice,) = strict(team.request("alice", "GET", "/v1/status"))["users"]
    assert (alice["disk_used"], alice["disk_quota"]) == (15 * MIB, 20 * MIB)


def test_one_user_cannot_take_every_session(tmp_path):
    tokens = [token_command("add", name, "--users", tmp_path / "u") for name in "abc"]
    patch = (
        "from fartensor_protos import limits\nlimits.MAX_SESSIONS, limits.MAX_USER_SESSIONS = 3, 2"
    )
    with ForkedServer("--users", str(tmp_path / "u"), token=None, patch=patch) as server:
        for _ in range(2):
            server.connect(token=tokens[0])
        with pytest.raises(ft.LimitError, match="a is at the limit of 2 sessions"):
            server.connect(token=tokens[0])
        server.connect(token=tokens[1])
        with pytest.raises(ft.LimitError, match="the server is at its limit of 3 sessions"):
            server.connect(token=tokens[2])
        words = ["status", "--end", "1", "--url", server.url, "--token", tokens[0]]
        assert "a has 0 stored" in CliRunner().invoke(application(), words).output
        assert server.connect(token=tokens[2]).user == "c"


ONE_BATCH_AT_A_TIME = """
import threading, time
from fartensor_server.doors.grpc import streams
streams._BATCH_SECONDS, replies, inside = 1000, streams.replies, threading.Lock()
def alone(*arguments):
    assert inside.acquire(blocking=False)
    time.sleep(0.002)
    yield from replies(*arguments)
    inside.release()
streams.replies = alone
"""


def test_a_users_streams_bring_their_batches_in_turns(tmp_path):
    token = token_command("add", "a", "--users", tmp_path / "u")
    with ForkedServer(
        "--users", str(tmp_path / "u"), token=None, patch=ONE_BATCH_AT_A_TIME
    ) as server:
        sessions = [server.connect(token=token) for _ in range(4)]
        with ThreadPoolExecutor(4) as pool:
            assert {x.reconnects for x in pool.map(ft.Session.stats, sessions * 10)} == {0}


def test_an_admin_sees_who_holds_what_and_can_end_a_session(team):
    session = team.session_of("alice")
    x = ft.ones(1024)
    session.sync()

    def status(*flags):
        words = ["status", "--url", team.url, "--token", team.token, *flags]
        return [
            " ".join(x.split()) for x in CliRunner().invoke(application(), words).output.split("\n")
        ]

    assert "alice 8 KiB of 8 MiB 0 B of 20 MiB" in status()
    assert any(line.startswith("1 alice 127.0.0.1:") for line in status())
    assert "No sessions." in status("--end", "1")
    with pytest.raises(ft.SessionLostError, match="the session was ended by root"):
        x.numpy()
    assert team.memory_used() == 0


def test_metrics(team):
    session = team.session_of("bob")
    x = ft.zeros(LARGE)
    session.sync()
    y = ft.sin(x) * 2 + 1
    with pytest.raises(IndexError):
        y[ft.asarray([LARGE])].numpy()
    session.store["w"] = y
    y.numpy()
    team.request("bob", "GET", "/v1/tensors/w/data?format=raw")
    answer = team.http.get("/metrics")
    assert answer.headers["content-type"].startswith("text/plain; version=0.0.4")
    samples = {
        (x.name.removeprefix("fartensor_"), *sorted(x.labels.values())): x.value
        for family in text_string_to_metric_families(answer.text)
        for x in family.samples
    }
    assert samples.items() >= {
        ("ops_total", "bob"): session.stats().ops,
        ("errors_total", "OutOfRangeError"): 1,
        ("memory_used_bytes", "cpu"): 2 * x.nbytes,
        ("user_memory_used_bytes", "bob", "cpu"): 2 * x.nbytes,
        ("user_memory_used_bytes", "alice", "cpu"): 0,
        ("user_stored_bytes", "bob"): x.nbytes,
        ("user_sessions", "bob"): 1,
        ("user_memory_quota_bytes", "alice"): 8 * MIB,
        ("user_disk_quota_bytes", "alice"): 20 * MIB,
    }.items()  # fmt: skip
    assert ("user_memory_quota_bytes", "bob") not in samples
    assert "_created" not in answer.text
    assert samples["fused_ops_total", "bob"] > samples["fused_programs_total", "bob"] > 0
    for door in ("grpc", "http"):
        assert x.nbytes <= samples["sent_bytes_total", door] < 1.01 * x.nbytes
        assert samples["request_seconds_count", door] >= 1


def test_a_users_file_goes_with_no_other_kind_of_token():
    assert "only one of" in refused("--users", "u", "--token", "t")[1]


def test_the_flag_wins_over_a_token_that_is_set_for_the_client_commands(tmp_path):
    token = token_command("add", "a", "--users", tmp_path / "u")
    with ForkedServer(
        "--users", str(tmp_path / "u"), token=None, env={"FARTENSOR_TOKEN": "t"}
    ) as server:
        assert [server.get("/v1/devices", x)[0] for x in (token, "t")] == [200, 401]


def test_other_commands_do_not_wait_for_pydantic():
    source = "import sys, fartensor._cli as x; x.application(); print('pydantic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "False\n"
