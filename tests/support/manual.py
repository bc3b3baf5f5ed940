"""Runs the Python examples of a page, in order, in one namespace.

What a block prints must be what the comments after its `print` calls say, if they say anything. A
block that starts with `>>>` is a doctest.
"""

import doctest
import io
import re
from contextlib import ExitStack, chdir, redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np

import fartensor as ft

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "SECURITY.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples_in(page):
    """Each block's source, and the number of lines before it."""
    text = page.read_text()
    blocks = re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [(block[1], text.count("\n", 0, block.start(1))) for block in blocks]


def needs_torch(source):
    return "import torch" in source


def run_examples(page, examples, server, folder):
    connect = ft.connect

    def connect_here(url=None, token=None, *, ca_cert=None, **options):
        """Whichever host an example names, it gets the test's server."""
        opened = connect(server.url, server.token, **options)
        stack.callback(opened.close)
        return opened

    with ExitStack() as stack, chdir(folder), mock.patch.object(ft, "connect", connect_here):
        session = stack.enter_context(server.connect())
        # What a page may take for granted.
        names = {"ft": ft, "np": np, "session": session, "w": ft.ones(3), "__name__": "__main__"}
        for source, offset in examples:
            (_run_doctest if source.startswith(">>>") else _run_script)(source, names, page, offset)
        if not session.closed:
            session.sync()


def _run_script(source, names, page, offset):
    with redirect_stdout(io.StringIO()) as printed:
        exec(compile("\n" * offset + source, str(page), "exec"), names)
    if promised := re.findall(r"^ *print\(.*\) +# (.*)$", source, re.MULTILINE):
        assert printed.getvalue().splitlines() == promised


class _Checker(doctest.OutputChecker):
    def check_output(self, want, got, flags):
        """Pages call an error by its public name."""
        return super().check_output(want, got.removeprefix("fartensor_protos.errors."), flags)


def _run_doctest(source, names, page, offset):
    test = doctest.DocTestParser().get_doctest(source, names, page.name, str(page), offset)
    flags, report = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS, []
    runner = doctest.DocTestRunner(_Checker(), verbose=False, optionflags=flags)
    assert not runner.run(test, out=report.append, clear_globs=False).failed, "".join(report)
    names.update(test.globs)
