"""`tests/samples/0.1.0` has a store and a file of users as that release wrote them.

Its user `carol` stored a tensor, shared and was shared with, and was then revoked.
"""

import json
import shutil

import ml_dtypes
import numpy as np
import pytest

import fartensor as ft
from tests.support.forking import ForkedServer
from tests.support.manual import ROOT
from tests.support.rest import strict
from tests.support.team import noticed, token_command

SAMPLES = ROOT / "tests/samples/0.1.0"
TOKENS = json.loads((SAMPLES / "tokens.json").read_bytes())
SCALES = np.array([1, -0.5, 256], ml_dtypes.bfloat16)
PHASE = np.array([[1 + 2j], [-0.1j]])
LEFT = np.array([7], "float16")
READABLE = {
    "alice": {
        "weights": np.array([[1.5, -2], [np.inf, 3e-3]], "float32"),
        "重み.0": SCALES,
        "phase": PHASE,
        "carol:left": LEFT,
    },
    "zoë": {
        "weights": np.array([-(2**63), 2**63 - 1]),
        "mask": np.array(True),
        "empty": np.zeros((2, 0), "uint8"),
        "alice:重み.0": SCALES,
    },
}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLES, tmp_path / "copy")


def serve(folder):
    flags = "--users", str(folder / "users.json"), "--data-dir", str(folder / "store")
    return ForkedServer(*flags, token=None)


def check(server, token, expected):
    store = server.connect(token=token).store
    assert {x.name for x in store.list() + store.list(shared=True)} == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(store[name].numpy(), array, strict=True)


@pytest.mark.parametrize("rewritten", [False, True])
def test_they_open_whole(folder, rewritten):
    tokens = TOKENS.copy()
    if rewritten:
        tokens["zoë"] = token_command("add", "zoë", "--users", folder / "users.json")
    with serve(folder) as server:
        for user, expected in READABLE.items():
            check(server, tokens[user], expected)
        server.token = tokens["alice"]
        users = strict(server.http.get("/v1/status"))["users"]
        assert [(x["name"], x["admin"], x["memory_quota"], x["disk_quota"]) for x in users] == [
            ("alice", True, None, None),
            ("carol", False, None, None),
            ("zoë", False, 8 << 20, 10**6),
        ]
        assert "WARNING" not in server.log()


@pytest.mark.parametrize(
    ("word", "expected"),
    [("--keep-data", {"left": LEFT, "alice:phase": PHASE}), ("--delete-data", {})],
)
def test_a_name_that_it_revoked_is_not_given_away_with_the_data(folder, word, expected):
    words = "add", "carol", "--users", folder / "users.json"
    assert "has left tensors" in token_command(*words, "--data-dir", folder / "store", status=1)
    token = token_command(*words)  # With no server running, it does not know where to look.
    with serve(folder) as server:
        with pytest.raises(ft.AuthError, match="earlier user named carol"):
            server.connect(token=token).store["left"]
        token_command("revoke", *words[1:])
        token = token_command(*words, word)
        noticed()
        check(server, token, expected)
        check(server, TOKENS["zoë"], READABLE["zoë"])
        assert ("carol:left" in server.connect(token=TOKENS["alice"]).store) == bool(expected)


def test_its_tokens_have_ids_and_can_be_revoked_singly(folder):
    words = "zoë", "--users", folder / "users.json"
    (old,) = json.loads(token_command("list", *words, "--json"))["tokens"]
    assert (old["id"], old["scope"], old["created"]) == ("58501271", "full", None)
    new = token_command("add", *words)
    token_command("revoke", *words, "--id", old["id"])
    with serve(folder) as server:
        check(server, new, READABLE["zoë"])
        assert server.get("/v1/status", TOKENS["zoë"])[0] == 401
