"""PyTorch takes tensors, and gives them."""

import numpy as np
import pytest
import torch

import fartensor as ft
from tests.support.oracle import ALL_DTYPES, sample

pytestmark = pytest.mark.usefixtures("session")


@pytest.mark.parametrize("upload", [ft.asarray, ft.from_dlpack])
@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
def test_there_and_back(dtype, upload):
    array = sample((3, 4), dtype)
    theirs = torch.from_dlpack(ft.asarray(array))
    assert theirs.dtype == getattr(torch, dtype.name)
    assert theirs.tolist() == array.tolist()
    np.testing.assert_array_equal(upload(theirs.T).numpy(), array.T, strict=True)
    assert theirs.dtype == getattr(torch, dtype.name)


@pytest.mark.parametrize("convert", [torch.as_tensor, torch.asarray, torch.tensor])
def test_its_constructors_download_once(session, convert):
    assert convert(ft.arange(6.0).reshape(2, 3)).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert session.stats().round_trips == 1


def test_neither_side_sees_the_others_writes():
    theirs = torch.zeros(2)
    ours = ft.asarray(theirs)
    theirs += 1
    torch.from_dlpack(ours).add_(1)
    assert ours.tolist() == [0, 0]


def test_its_tensors_are_operands_of_functions():
    weights = torch.tensor([1.5, 2], dtype=torch.bfloat16)
    assert ft.multiply(ft.asarray([2, 3], ft.bfloat16), weights).tolist() == [3, 6]
    assert ft.asarray(weights, "float64").numpy().dtype == np.float64
