"""The demo and the README's example, run as a user would run them."""

import re
import subprocess
import sys
from pathlib import Path

import fartensor as ft
from examples.generate_text import GPT2, stored_weights
from tests.support.gpt2 import local_model, random_weights
from tests.support.servers import clean_environment

ROOT = Path(__file__).parents[1]


def output_of(*arguments, cwd):
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=cwd, env=clean_environment(), text=True
    )


def test_the_digits_demo(tmp_path):
    out = output_of(ROOT / "examples/digits.py", cwd=tmp_path)
    assert re.search(r"round trips: [123]\n", out)
    assert out.endswith("The answers match NumPy's.\n")


def test_the_readmes_example_prints_what_it_says(tmp_path):
    source = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    promised = re.findall(r"^print\(.*  # (.*)$", source, re.MULTILINE)
    assert promised
    assert output_of("-c", source, cwd=tmp_path).splitlines() == promised


def test_the_classifier_learns_the_digits_in_one_round_trip(tmp_path):
    out = output_of(ROOT / "examples/train_digits.py", cwd=tmp_path)
    assert " 1 round trip" in out
    assert float(re.search(r"held-out digits: ([\d.]+)%", out)[1]) > 95


def test_the_text_model_is_uploaded_once_and_waits_once_for_each_token(session, tmp_path):
    """With small random weights. `make test-torch` tries the published ones."""
    arrays, path = (
        random_weights(layers=2, width=8, words=50, positions=16),
        tmp_path / "w.safetensors",
    )
    ft.save(path, {f"transformer.{name}": array for name, array in arrays.items()})
    files = [path]
    weights = [stored_weights(session.store, files.pop) for _ in range(2)][-1]
    session.store.clear()
    before = session.stats().round_trips
    tokens = list(GPT2(weights, heads=2).generate([3, 1, 4], 10))
    assert session.stats().round_trips - before == 10
    # With no cache, each position's likeliest successor comes from one pass over the whole text.
    local = local_model(arrays, heads=2)
    assert local.logits(local([3, 1, 4, *tokens[:-1]])).argmax(-1)[2:].tolist() == tokens
    assert len(set(tokens)) > 1
