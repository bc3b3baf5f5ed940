"""`fartensor put`, on files that need more than their plain reading."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from typer.testing import CliRunner

from fartensor._cli import application
from tests.support.advice import advised_flags

NAN = np.nan


@pytest.fixture
def put(server, session, tmp_path, monkeypatch):
    """Gives the values that were stored, or the refusal."""
    monkeypatch.chdir(tmp_path)
    env = {"FARTENSOR_URL": server.url, "FARTENSOR_TOKEN": server.token}

    def invoke(file, *flags, text=None):
        words = ["put", "a", file, *flags]
        done = CliRunner().invoke(application(), words, text, env, catch_exceptions=False)
        return done.stderr if done.exit_code else session.store["a"].tolist()

    yield invoke
    session.store.clear()


@pytest.mark.parametrize("text", ["1.5,?\n", "[[1.5, null]]", "```json\n[[1.5, NaN]]\n```\n"])
def test_missing_values(put, text):
    np.testing.assert_equal(put("-", text=text), [[1.5, NAN]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2,2,cat,dog\n1,2,0\n3,4,1\n", [[[1, 2, 0], [3, 4, 1]]]),
        ("x\n1\n--\n\n2\n", [[[1], [NAN], [NAN], [2]], [[1], [NAN], [2]]]),
    ],
)
def test_advice_is_flags_that_work(put, text, expected):
    results = [put("-", *flags, text=text) for flags in advised_flags(put("-", text=text))]
    np.testing.assert_equal(results, expected)


def test_a_key_picks_a_tensor_of_an_archive_or_a_sharded_checkpoint(put):
    np.savez("two", **{"/layer/w": [1], "b": [2]})
    assert put("two.npz", "--key", "/layer/w") == [1]
    safetensors.numpy.save_file({"w": np.ones(1), "b": np.zeros(1)}, "shard")
    Path("index.json").write_text(json.dumps({"weight_map": {"w": "shard", "b": "shard"}}))
    assert put("index.json", "--key", "w") == [1]
    assert "['w', 'b']; choose one with --key" in put("index.json")
