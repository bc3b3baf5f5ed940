"""A user's name that is given to someone else."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import fartensor as ft
from tests.support.forking import ForkedServer
from tests.support.homes import home_variables
from tests.support.rest import refusal, strict
from tests.support.servers import eventually
from tests.support.team import Team, noticed, token_command

BOTH_FLAGS = "--keep-data.*--delete-data"


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """`fartensor token` looks in the default directory, and for running servers."""
    for name, value in home_variables(tmp_path).items():
        monkeypatch.setenv(name, value)


def start(folder, *flags):
    return Team(folder, *flags, home=folder, bob=[])


def fill(team):
    team.add("alice")
    noticed()
    alice, bob = team.session_of("alice").store, team.session_of("bob").store
    alice["hers"], bob["his"] = [1], [2]
    alice.share("hers", "bob")
    bob.share("his", "alice")


def edit(team, **users):
    """Replace entries of the file by hand. None removes one."""
    document = json.loads(team.file.read_text())
    before = document["users"]
    document["users"] = {name: x for name, x in (before | users).items() if x is not None}
    team.file.write_text(json.dumps(document))
    noticed()
    return before


def seen(team, token):
    """By the new alice: her names, and those shared with her. By bob: the same, and his readers."""
    noticed()
    alice, bob = team.connect(token=token).store, team.session_of("bob").store
    shared = [{x.name: s[x.name].tolist() for x in s.list(shared=True)} for s in (alice, bob)]
    return {name: x.tolist() for name, x in alice.items()}, *shared, bob.readers("his")


KEPT = {"hers": [1]}, {"bob:his": [2]}, {"alice:hers": [1]}, ("alice",)
DELETED = {}, {}, {}, ()


def add_alice(team, *flags, status=0):
    return token_command("add", "alice", "--users", team.file, *flags, status=status)


@pytest.mark.parametrize("flags", [(), ("--no-persist",)], ids=["on disk", "in memory"])
@pytest.mark.parametrize(("word", "expected"), [("--keep-data", KEPT), ("--delete-data", DELETED)])
def test_it_is_refused_until_the_admin_says(tmp_path, flags, word, expected):
    with start(tmp_path, *flags) as team:
        fill(team)
        strict(team.request("alice", "PUT", "/v1/lists/l", json={"tensors": [{"data": [1]}]}))
        team.revoke("alice")
        before = team.file.read_text()
        assert "give --keep-data to hand them" in add_alice(team, status=1)
        assert team.file.read_text() == before
        noticed()
        assert team.session_of("bob").store["alice:hers"].tolist() == [1]
        team.add("alice", word)
        assert seen(team, team.tokens["alice"]) == expected
        assert strict(team.request("alice", "GET", "/v1/lists")) == {"lists": []}


@pytest.mark.parametrize(("word", "expected"), [("--keep-data", KEPT), ("--delete-data", DELETED)])
def test_what_is_said_while_no_server_runs_holds_and_spares_the_new_users_data(
    tmp_path, word, expected
):
    with start(tmp_path) as team:
        fill(team)
    team.revoke("alice")
    add_alice(team, status=1)
    token = add_alice(team, word)
    with start(tmp_path) as team:
        assert seen(team, token) == expected
        assert len(list(tmp_path.rglob("*.safetensors"))) == 1 + len(expected[0])
        team.connect(token=token).store["hers"] = [3]
        team.session_of("bob").store.share("his", "alice")
    with start(tmp_path) as team:
        own, shared, with_bob, _ = seen(team, add_alice(team))
        assert (own, shared, bool(with_bob)) == ({"hers": [3]}, KEPT[1], expected is KEPT)


def test_a_deletion_that_is_still_to_be_done_outlasts_a_later_keep(tmp_path):
    with start(tmp_path) as team:
        fill(team)
    for word in ("--delete-data", "--keep-data"):
        team.revoke("alice")
        token = add_alice(team, word)
    with start(tmp_path) as team:
        assert seen(team, token) == DELETED


@pytest.mark.parametrize("chosen", [False, True])
def test_a_user_who_was_removed_by_hand_is_found_in_the_store(tmp_path, chosen):
    flags = ("--data-dir", str(tmp_path / "elsewhere")) * chosen
    with start(tmp_path, *flags) as team:
        fill(team)
        del team.session_of("alice").store["hers"]  # A share with her is enough.
        edit(team, alice=None)
        assert "has left tensors or shares in" in add_alice(team, status=1)
    assert "has left tensors or shares in" in add_alice(team, *flags, status=1)


def test_where_the_command_cannot_tell_the_server_guards_the_data(tmp_path):
    flags = "--data-dir", str(tmp_path / "elsewhere")
    with start(tmp_path, *flags) as team:
        fill(team)
    edit(team, alice=None)
    token = add_alice(team)
    with start(tmp_path, *flags) as team:
        store, team.tokens["alice"] = team.connect(token=token).store, token
        for use in (
            lambda: store["hers"],
            lambda: store["bob:his"],
            lambda: store.update(hers=0),
            lambda: store.share("hers", "root"),
            lambda: store.list(shared=True),
            store.list,
        ):
            with pytest.raises(ft.AuthError, match=f"earlier user named alice.*{BOTH_FLAGS}"):
                use()
        assert refusal(team.request("alice", "DELETE", "/v1/tensors/hers")).startswith("403")
        assert "WARNING the store has tensors or shares of an earlier user" in team.log()
        add_alice(team, "--keep-data")
        assert seen(team, token) == KEPT


def test_editing_tokens_or_undoing_an_edit_loses_nothing(tmp_path):
    with start(tmp_path) as team:
        fill(team)
        token = add_alice(team)
        entry = edit(team, alice=None)["alice"]
        team.session_of("bob").store.list()
        edit(team, alice=entry | {"tokens": entry["tokens"][1:]})
        assert seen(team, token) == KEPT


def test_an_old_copy_of_the_file_deletes_nothing_of_a_later_user(tmp_path):
    with start(tmp_path) as team:
        token, old = add_alice(team, "--delete-data"), team.file.read_text()
        assert "revoke the name first" in add_alice(team, "--delete-data", status=1)
        team.revoke("alice")
        add_alice(team, "--delete-data")
        fill(team)
        new = team.file.read_text()
        team.file.write_text(old)
        with pytest.raises(ft.AuthError, match="earlier user"):
            seen(team, token)
        team.file.write_text(new)
        assert seen(team, team.tokens["alice"]) == KEPT


HELD_UP = """
import os, time
from fartensor_server.{module} import {owner} as owner
def held_up(*arguments, real=owner.{method}):
    open({gate!r}, "w").close()
    while os.path.exists({gate!r}):
        time.sleep(0.01)
    return real(*arguments)
owner.{method} = held_up
"""


@pytest.mark.parametrize(
    ("module", "owner", "method"),
    [("doors.rest.jobs.job", "Job", "run"), ("store.directory", "Directory", "draft")],
)
def test_a_request_in_progress_stores_nothing_for_the_next_user(tmp_path, module, owner, method):
    file, gate = tmp_path / "users", tmp_path / "gate"
    token = token_command("add", "a", "--users", file)
    patch = HELD_UP.format(module=module, owner=owner, method=method, gate=str(gate))
    with (
        ForkedServer("--users", str(file), token=None, home=tmp_path, patch=patch) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        server.token = token
        answer = pool.submit(server.http.post, "/v1/ops/zeros", json={"args": [2], "name": "w"})
        eventually(gate.exists)
        token_command("revoke", "a", "--users", file)
        token = token_command("add", "a", "--users", file, "--delete-data")
        noticed()
        gate.unlink()
        assert "the token has been revoked" in refusal(answer.result())
        assert list(server.connect(token=token).store) == []


def test_the_single_tokens_data_is_given_only_on_request_and_never_by_order_deleted(tmp_path):
    with ForkedServer(home=tmp_path) as server:
        server.connect().store["w"] = 1
    words = "add", "owner", "--users", tmp_path / "users"
    assert "has left tensors" in token_command(*words, status=1)
    token_command(*words, "--delete-data", status=2)
    token_command("add", "a", *words[2:], "--keep-data", "--delete-data", status=2)
