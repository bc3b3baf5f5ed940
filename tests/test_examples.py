"""The demo and the README's example, run as a user would run them."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support.servers import clean_environment

ROOT = Path(__file__).parents[1]


def output_of(*arguments, cwd):
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=cwd, env=clean_environment(), text=True
    )


def test_the_digits_demo(tmp_path):
    out = output_of(ROOT / "examples/digits.py", cwd=tmp_path)
    assert "3 round trips" in out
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
