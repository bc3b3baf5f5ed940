"""Runs NumPy's installed tests on fartensor, and sorts those that fail by their reason.

python -m tests.numpys [--list REASON] [pytest's arguments]

It fails if a test that compares values fails, unless `differences.txt` says why.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

FILES = {
    "lib": "function_base shape_base index_tricks arraysetops nanfunctions arraypad histograms",
    "linalg": "linalg",
    "fft": "pocketfft helper",
    "_core": "numeric indexing einsum",
}
UNEXPLAINED = "UNEXPLAINED"
REFUSED = "fartensor refuses the call, or lacks an attribute"


def outcomes_of(arguments):
    root = Path(np.__file__).parent
    files = [
        root / package / "tests" / f"test_{name}.py"
        for package, names in FILES.items()
        for name in names.split()
    ]
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "outcomes.json")
        options = f"-c {os.devnull} -p tests.numpys.plugin -p no:cacheprovider --noconftest".split()
        options += ["--tb=no", "-rN", "--disable-warnings", "-m", "not slow", "--timeout", "60"]
        command = [sys.executable, "-m", "pytest", "--rootdir", root, *options, *arguments, *files]
        subprocess.run(command, env=os.environ | {"OUTCOMES": str(record)}, stdout=sys.stderr)
        return json.loads(record.read_text())


def known_differences():
    """Each pattern of tests' names, with the heading that it is under."""
    known, reason = {}, None
    for line in Path(__file__).with_name("differences.txt").read_text().splitlines():
        if line.startswith("# "):
            reason = line.removeprefix("# ")
        elif line:
            known[line.partition("  ")[0].replace("[", "[[]")] = reason
    return known


def reason_for(test, noted, details, known):
    listed = (why for pattern, why in known.items() if fnmatchcase(test, pattern))
    if "cannot be of a subclass" in details:
        return "It makes a subclass of `ndarray`"
    is_an_error = not details.startswith(("AssertionError", "Failed"))
    return next(listed, noted or (REFUSED if is_an_error else UNEXPLAINED))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--list", default=UNEXPLAINED, help="show the tests whose reason has this")
    options, others = parser.parse_known_args()
    outcomes, known = outcomes_of(others), known_differences()
    if not outcomes:
        sys.exit("No test ran.")
    failed = {test: reason_for(test, *x, known) for test, x in outcomes.items() if x}
    for test, reason in failed.items():
        if options.list in reason:
            print(f"{test}  {reason}  {outcomes[test][1]}")
    print(f"\n{1 - len(failed) / len(outcomes):.1%} of {len(outcomes):,} tests pass.\n")
    print("| Why the others fail | Tests |\n|---|---|")
    for reason, count in Counter(failed.values()).most_common():
        print(f"| {reason} | {count} |")
    return UNEXPLAINED in failed.values()


if __name__ == "__main__":
    sys.exit(main())
