"""Cases that run only with `--thorough` or `--gpu`, since `make test` has no time for them."""

import pytest


def quick_for(quick, cases):
    """The cases as parameters, of which only the `quick` ones always run."""
    return [x if x in quick else pytest.param(x, marks=pytest.mark.long) for x in cases]
