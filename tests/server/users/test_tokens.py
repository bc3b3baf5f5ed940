"""Single tokens of a user: their ids, labels, expiry and scopes. And deleting a user's data."""

import json
from datetime import UTC, datetime, timedelta

import grpc
import pytest

import fartensor as ft
from fartensor_protos.v1 import service_pb2 as pb
from tests.support.rest import refusal, strict
from tests.support.servers import eventually
from tests.support.team import Team, noticed, token_command


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    with Team(folder, "--data-dir", str(folder / "data"), bob=[]) as server:
        yield server
        assert "Traceback" not in server.log()


def add(team, name, *options):
    team.add(name, *options)
    noticed()
    return team.tokens[name]


def tokens_of(team, name):
    return json.loads(token_command("list", name, "--users", team.file, "--json"))["tokens"]


def test_one_token_is_revoked_without_the_others_or_their_sessions(team):
    secrets = [add(team, "ann", "--label", x, "--expires", "90d") for x in ("old laptop", "CI")]
    lost, kept = (ft.ones(2, device=team.connect(token=x).devices()[0]) for x in secrets)
    first, second = tokens_of(team, "ann")
    created, expires = (datetime.fromisoformat(first[x]) for x in ("created", "expires"))
    assert (expires - created, created <= datetime.now(UTC)) == (timedelta(days=90), True)
    table = token_command("list", "--users", team.file)
    assert f"ann {first['id']} full {first['created']} {first['expires']} old laptop" in [
        " ".join(line.split()) for line in table.splitlines()
    ]
    assert not any(secret in table for secret in secrets)

    token_command("revoke", "ann", "--users", team.file, "--id", first["id"])
    noticed()
    with pytest.raises(ft.AuthError, match="revoked"):
        (lost + 1).numpy()
    assert ((kept + 1).tolist(), tokens_of(team, "ann")) == ([2, 2], [second])
    complaint = token_command("revoke", "ann", "--users", team.file, "--id", secrets[1], status=1)
    assert (second["id"] in complaint, secrets[1] in complaint) == (True, False)


def test_a_token_that_expires_ends_its_sessions(team):
    session = team.connect(token=add(team, "cat", "--expires", "2999-01-31"))
    assert tokens_of(team, "cat")[0]["expires"] == "2999-01-31T00:00:00Z"
    soon = f"{datetime.now(UTC) + timedelta(seconds=0.3):%Y-%m-%dT%H:%M:%S.%fZ}"
    team.file.write_text(team.file.read_text().replace("2999-01-31T00:00:00Z", soon))
    eventually(lambda: session.closed)
    with pytest.raises(ft.AuthError, match="expired"):
        session.sync()
    answer = refusal(team.request("cat", "GET", "/v1/status"))
    assert answer == f"401 AuthError: the token expired at {soon}"
    assert "(expired)" in token_command("list", "cat", "--users", team.file)


def test_a_read_only_token_computes_and_reads_but_changes_nothing(team):
    full = team.connect(token=add(team, "dan", "--admin"))
    full.store["w"] = [1, 2]
    (number,) = [
        x["number"] for x in team.http.get("/v1/status").json()["sessions"] if x["user"] == "dan"
    ]
    reader = team.connect(token=add(team, "dan", "--scope", "read"))
    assert (reader.store["w"] + 1).tolist() == [2, 3]
    for change in (
        lambda: reader.store.update(w=[0]),
        lambda: reader.store.pop("w"),
        lambda: reader.store.open("w").append(0),
        lambda: reader._link.ask(pb.Request(cancel_job="w")),
        lambda: reader._link.ask(pb.Request(delete_job="w")),
        lambda: reader.store.share("w", "bob"),
        lambda: reader.store.unshare("w", "bob"),
        lambda: reader._link.ask(pb.Request(end_session=number)),
    ):
        with pytest.raises(ft.AuthError, match="read-only"):
            change()
    for path, methods in strict(team.http.get("/openapi.json"))["paths"].items():
        path = path.format(name="w", op="add", index=0, user="bob", number=number)
        reads = {"get", "post"} if path == "/v1/functions/w" else {"get"}
        for method in methods.keys() - reads:
            answer = team.request("dan", method, path, json={})
            assert refusal(answer) == "403 AuthError: the token is read-only"
    assert strict(team.request("dan", "GET", "/v1/tensors/w/data"))["data"] == [1, 2]
    assert (full.store["w"].tolist(), full.store.readers("w")) == ([1, 2], ())


def test_a_read_only_token_cannot_take_over_a_session_that_may_write(team):
    full = team.connect(token=add(team, "fay"))
    token, taken = add(team, "fay", "--scope", "read"), full._link.opened.session
    metadata = [("authorization", f"Bearer {token}"), ("fartensor-session", taken)]
    with grpc.insecure_channel(team.address, [("grpc.enable_http_proxy", 0)]) as channel:
        with pytest.raises(grpc.RpcError) as raised:
            channel.unary_unary("/fartensor.v1.Tensors/Run")(b"", metadata=metadata)
        assert raised.value.code() is grpc.StatusCode.NOT_FOUND


def test_a_token_for_metrics_reads_everyones_and_nothing_else(team):
    token = add(team, "prometheus", "--scope", "metrics")
    assert 'user_stored_bytes{user="bob"}' in team.request("prometheus", "GET", "/metrics").text
    for path in ("/v1/status", "/v1/tensors", "/v1/ops"):
        assert "403 AuthError" in refusal(team.request("prometheus", "GET", path))
    with pytest.raises(ft.AuthError, match="for /metrics only"):
        team.connect(token=token)


@pytest.mark.parametrize("was_revoked", [False, True])
def test_an_admin_deletes_a_users_data(team, was_revoked):
    name, files = f"eve{was_revoked}", (team.file.parent / "data/tensors")
    theirs, bobs = team.connect(token=add(team, name)).store, team.session_of("bob").store
    bobs["mine"] = [1]
    bobs.share("mine", name)
    before = set(files.iterdir())
    theirs["w"] = [2]
    theirs.share("w", "bob")
    if was_revoked:
        team.revoke(name)
        noticed()
        assert bobs[f"{name}:w"].tolist() == [2]
    token_command("revoke", name, "--users", team.file, "--delete-data")
    eventually(lambda: set(files.iterdir()) == before)
    assert (bobs.list(shared=True), bobs.readers("mine"), bobs["mine"].tolist()) == ([], (), [1])
    again = team.connect(token=add(team, name, "--keep-data")).store
    again["new"] = [3]
    team.add("bob")  # Any change makes the server look at all the data again.
    noticed()
    assert list(again) == ["new"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["add", "a", "--expires", "soon"], "takes a span such as 90d"),
        (["add", "a", "--expires", "9999999999d"], "takes a span such as 90d"),
        (["add", "a", "--expires", "2001-01-01"], "is not in the future"),
        (["add", "a", "--label", "a\x1b[2J"], "printable characters"),
        (["revoke", "owner", "--delete-data"], "under a single token"),
        (["revoke", "a", "--id", "1", "--delete-data"], "only one of"),
    ],
)
def test_mistakes(tmp_path, words, message):
    complaint = token_command(*words, "--users", tmp_path / "users", status=2)
    assert message in " ".join(complaint.replace("│", "").split())
    assert list(tmp_path.iterdir()) == []
