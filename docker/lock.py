"""Prints docker/locked.txt: the newest releases that the images' extras and the build allow."""

import subprocess
import sys
import tomllib
from pathlib import Path

EXTRAS = ("cuda12", "dask", "jit")

document = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))
wanted = [*document["build-system"]["requires"], *document["project"]["dependencies"]]
wanted += [x for extra in EXTRAS for x in document["project"]["optional-dependencies"][extra]]
print("# The versions that the images install. `make lock` writes this.", flush=True)
# For the Python of Debian 12.
flags = "--python-version", "3.11", "--python-platform", "x86_64-manylinux_2_36"
command = sys.executable, "-m", "uv", "pip", "compile", "--no-header", "--no-annotate", *flags, "-"
subprocess.run(command, input="\n".join(wanted), text=True, check=True)
