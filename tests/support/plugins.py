"""Puts plugins where a server finds them, as pip would, with no build and no network."""

import tomllib
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/plugin"


def plugin_environment(folder, source, **entry_points):
    """The variables of a server that has the CPU, and a module `fartensor_toy` with this source."""
    (folder / "fartensor_toy.py").write_text(source)
    metadata = folder / "fartensor_toy-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: fartensor-toy\nVersion: 1.0\n")
    lines = ["[fartensor.backends]", *[f"{name} = {value}" for name, value in entry_points.items()]]
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    return {"PYTHONPATH": str(folder), "FARTENSOR_BACKENDS": ",".join(["cpu", *entry_points])}


def toy_environment(folder, more_source="", **more_entry_points):
    """The same for the example plugin, with code added at its end."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    entry_points = project["entry-points"]["fartensor.backends"] | more_entry_points
    source = (EXAMPLE / "fartensor_toy.py").read_text() + more_source
    return plugin_environment(folder, source, **entry_points)
