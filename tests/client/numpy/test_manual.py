"""fartensor against the installed NumPy's own account of itself."""

import inspect

import numpy as np
import pytest

import fartensor as ft
from tests.support import docstrings

pytestmark = pytest.mark.skipif(
    not np.__version__.startswith("2.4."), reason="this is the release that fartensor follows"
)

DIFFERENT = {
    "arange": "It prints a list of scalars, and a tensor has its own repr.",
    "unique_values": "The order is not specified.",
    "linalg.eig": "The results are always complex.",
    "lib.stride_tricks.sliding_window_view": "Windows that overlap cannot be written.",
}
# The order is the Array API standard's, and the names are both's.
REORDERED = {"clip"}
UNSIGNED = {"fromstring"}


def test_the_examples_in_numpys_docstrings_give_its_results(server):
    with server.connect():
        results = docstrings.compare_all()
    differences = {name: text for name, text in results.items() if text}
    assert differences.keys() == DIFFERENT.keys(), differences
    assert len(differences) / len(results) < 0.02


def test_every_function_is_there_with_numpys_parameters():
    lacking = []
    for name, theirs in docstrings.functions().items():
        path, _, last = name.rpartition(".")
        space = docstrings.namespace(ft, path)
        if last not in space.__all__:
            lacking.append(name)
        elif not isinstance(theirs, np.ufunc) and name not in REORDERED | UNSIGNED:
            lacking += [f"{name}({x})" for x in parameters_lacking(getattr(space, last), theirs)]
    # The first is private, and the limit on a file's header is fixed.
    assert lacking == ["einsum_path(einsum_call)", "load(max_header_size)", "test"]


def parameters_lacking(ours, theirs):
    own = list(inspect.signature(ours).parameters.values())
    takes_any = {x.kind for x in own} >= {inspect.Parameter.VAR_KEYWORD}
    by_name = [x.name for x in own if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)]
    for at, x in enumerate(inspect.signature(theirs).parameters.values()):
        if x.kind is x.POSITIONAL_OR_KEYWORD and not (takes_any and x.name not in by_name):
            if at >= len(own) or (own[at].name, own[at].kind) != (x.name, x.kind):
                yield x.name
        elif x.kind is x.KEYWORD_ONLY and not (takes_any or x.name in by_name):
            yield x.name
