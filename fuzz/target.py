"""The process that libFuzzer drives. `__main__` starts it, with the sanitizers' runtime loaded."""

import sys
import warnings
from functools import cache
from importlib import import_module
from importlib.util import spec_from_file_location
from pathlib import Path
from types import SimpleNamespace

import atheris
import numpy as np


class Sanitized:
    """Finds the modules of a sanitized build, ahead of those that are installed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find_spec(self, name, path=None, target=None):
        file = self._folder / f"{name}.so"
        return spec_from_file_location(name, file) if file.exists() else None


def guard_numpy() -> None:
    guards = import_module("guards")
    guards.stop_caching()
    checked = cache(guards.checked)
    recipes = import_module("fartensor_backends.cpu.native.recipes")
    real = recipes.elementwise

    def ufunc_of(bound):
        ufunc = real.ufunc_of(bound)
        return checked(ufunc) if type(ufunc) is np.ufunc else ufunc

    recipes.elementwise = SimpleNamespace(**vars(real) | {"ufunc_of": ufunc_of})


def main() -> None:
    sys.meta_path.insert(0, Sanitized(Path(sys.argv.pop(1))))
    guard_numpy()
    warnings.simplefilter("ignore")
    # These import the compiled modules, so they have to come after the finder.
    inputs, oracle = import_module("fuzz.inputs"), import_module("fuzz.oracle")

    def run(data: bytes) -> None:
        oracle.check(inputs.case_for(data))
        oracle.TALLY["inputs"] += 1
        if oracle.TALLY["inputs"] % 1000 == 0:
            print(", ".join(f"{n} {what}" for what, n in oracle.TALLY.items()), file=sys.stderr)

    atheris.Setup(sys.argv, run)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
