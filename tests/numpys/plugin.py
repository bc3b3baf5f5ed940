"""A pytest plugin that runs NumPy's installed test files with fartensor in NumPy's place."""

import builtins
import json
import os
import sys
import warnings
from types import ModuleType

import numpy as np
import pytest

import fartensor as ft
import fartensor.testing
from tests.numpys import leniency
from tests.support.docstrings import SPACES, namespace
from tests.support.servers import Server

_OURS = {
    id(theirs): getattr(ours, name)
    for path in (*SPACES, "random", "testing")
    for ours in [namespace(ft, path)]
    for name in ours.__all__
    if (theirs := getattr(namespace(np, path), name, None)) is not None
}
_OURS |= {
    id(pytest.raises): leniency.raises,
    id(pytest.warns): leniency.warns,
    id(np.testing.assert_raises): leniency.raises,
    id(np.testing.assert_raises_regex): leniency.raises_regex,
    id(np.testing.assert_warns): leniency.warns,
}
_outcomes = {}


class _Swapped(ModuleType):
    """A module of NumPy's, with ours for whatever we have, by whichever private path."""

    def __init__(self, module):
        super().__init__(module.__name__)
        self._module = module

    def __getattr__(self, name):
        if name == "HAS_REFCOUNT":  # As on PyPy, the tests then leave out counts of references.
            return False
        found = getattr(self._module, name)
        return _Swapped(found) if isinstance(found, ModuleType) else _OURS.get(id(found), found)


def _import(name, globals=None, locals=None, fromlist=(), level=0):
    module = builtins.__import__(name, globals, locals, fromlist, level)
    is_test = globals and globals.get("__name__", "").startswith("numpys_")
    return _Swapped(module) if is_test and name.partition(".")[0] in ("numpy", "pytest") else module


class _Module(pytest.Module):
    def _getobj(self):
        module = sys.modules[f"numpys_{self.path.stem}"] = ModuleType(f"numpys_{self.path.stem}")
        module.__builtins__ = vars(builtins) | {"__import__": _import}
        module.__file__ = str(self.path)
        with warnings.catch_warnings(action="ignore"):
            exec(compile(self.path.read_text(), self.path, "exec"), vars(module))
        return module


def pytest_pycollect_makemodule(module_path, parent):
    return _Module.from_parent(parent, path=module_path)


def pytest_sessionstart(session):
    server = session.config.server = Server("--memory", "2GiB").__enter__()
    session.config.add_cleanup(lambda: server.__exit__(None, None, None))
    leniency.session = server.connect()


def _settle(session):
    """Raise, and so clear, the failures that nobody has read."""
    for _ in range(100):
        try:
            session.sync()
            return
        except ft.Error:
            continue


def pytest_runtest_setup():
    _settle(leniency.session)
    leniency.misses.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Notes the reason of a failure, if it is known, and the details."""
    report = yield
    name = f"{item.path.stem}::{item.nodeid.partition('::')[2]}"
    if report.failed:
        error = call.excinfo.value if call.excinfo else AssertionError("it should have failed")
        _outcomes[name] = None, f"{type(error).__name__}: {' '.join(str(error).split()):.300}"
    elif call.when == "call" and report.passed:
        _outcomes[name] = next(iter(leniency.misses), None)
    return report


def pytest_sessionfinish(session):
    with open(os.environ["OUTCOMES"], "w") as file:
        json.dump(_outcomes, file)
