"""Functions that make indices, given integers of narrow dtypes."""

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import assert_same

pytestmark = pytest.mark.usefixtures("session")


@pytest.mark.parametrize(
    "call",
    [
        lambda xp: xp.stack(xp.triu_indices(3, np.uint8(0) if xp is ft else 0)),
        lambda xp: xp.stack(xp.unravel_index(xp.asarray([200], "uint8"), (2, 300))),
        lambda xp: xp.ravel_multi_index(xp.asarray([[100], [7]], "int8"), (200, 300)),
        lambda xp: xp.indices(()),
        lambda xp: xp.tri(3, 4, -(2**40)),
        lambda xp: xp.tri(4, 2, 1, "int8"),
    ],
)
def test_they_agree_with_numpy(call):
    assert_same(call(ft), call(np))


def test_a_length_is_one_integer():
    with pytest.raises(ft.ArgumentError, match="tri: N must be an integer"):
        ft.tri((2, 3))
