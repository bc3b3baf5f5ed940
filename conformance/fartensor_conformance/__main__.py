import os
import sys
from pathlib import Path

USAGE = """usage: python -m fartensor_conformance DEVICE [pytest's options]

Tests a device of the server at FARTENSOR_URL; without that, of a private server that loads the
backends installed beside this package."""

if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
    sys.exit(USAGE)
try:
    import pytest
except ImportError:
    sys.exit("pytest is not installed; install fartensor's extra `conformance`")

folder = str(Path(__file__).parent)
# The settings of whatever project the caller stands in do not apply.
isolated = ["-c", os.devnull, "--rootdir", folder, "-p", "no:cacheprovider"]
sys.exit(pytest.main([folder, *isolated, f"--device={sys.argv[1]}", *sys.argv[2:]]))
