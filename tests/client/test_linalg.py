from itertools import product

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import NUMPY_DTYPES, agrees, assert_same, sample

pytestmark = pytest.mark.usefixtures("session")


def test_matmul_shapes():
    shapes = [(), (3,), (4,), (2, 3), (3, 2), (3, 0), (0, 3), (5, 2, 3), (4, 3, 2), (4, 1, 3, 3)]
    for a, b in product(shapes, repeat=2):
        agrees(lambda xp, x, y: x @ y, sample(a, "int32"), sample(b, "float64"), rtol=1e-12)


def test_matmul_dtypes():
    for a, b in product(NUMPY_DTYPES, repeat=2):
        agrees(lambda xp, x, y: xp.matmul(x, y), sample((2, 3), a), sample((3, 2), b), rtol=1e-5)


def test_matmul_of_views_in_place_and_into_out():
    def program(xp, x):
        x[::2, ::2] @= x.T[1::2, ::-2]
        return xp.matmul(x, x.mT, out=x)

    x = sample((6, 6), "int64")
    agrees(program, x)
    assert_same(ft.matmul(x, x, out=ft.ones((6, 6), int), accumulate=True), x @ x + 1)


def test_matmul_names_the_shapes_that_do_not_align():
    with pytest.raises(ft.ShapeError) as raised:
        ft.ones((3, 4)) @ ft.ones((5, 2))
    assert str(raised.value) == "matmul: shapes (3, 4) and (5, 2) do not align (4 != 5)"


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_eigh(dtype):
    for shape, triangle, part in product([(4, 4), (2, 3, 3), (0, 0)], "LU", (0, 1)):
        agrees(lambda xp, x, t=triangle, p=part: xp.linalg.eigh(x, t)[p], sample(shape, dtype))


def test_eigh_names_its_results():
    result = ft.linalg.eigh(ft.eye(2) * 3)
    assert result.eigenvalues.tolist() == [3, 3]
    assert result.eigenvectors.shape == (2, 2)


def test_eigh_refuses_a_matrix_that_is_not_square():
    with pytest.raises(ft.ShapeError, match=r"\(2, 3\) is not that of square") as raised:
        ft.linalg.eigh(ft.ones((2, 3)))
    assert isinstance(raised.value, np.linalg.LinAlgError)


def test_eigh_that_does_not_converge_fails_both_results():
    for result in ft.linalg.eigh(ft.full((4, 4), np.nan)):
        with pytest.raises(ft.LinAlgError, match=r"linalg\.eigh: the eigenvalues did not converge"):
            result.numpy()


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_inv_solve_and_cholesky(dtype):
    def matrices(shape):
        return (np.eye(*shape[-2:]) * 99 + (sample(shape, dtype) * (dtype.kind != "b"))).astype(
            dtype
        )

    for a in map(matrices, [(3, 3), (2, 3, 3), (2, 3), (0, 0)]):
        agrees(lambda xp, a: xp.linalg.inv(a), a)
        agrees(lambda xp, a: xp.linalg.cholesky(a), a)
        agrees(lambda xp, a: xp.linalg.cholesky(a, upper=True), a, rtol=1e-6)
        for shape in [(), (3,), (2,), (3, 2), (2, 3, 1), (4, 3, 1)]:
            agrees(lambda xp, a, b: xp.linalg.solve(a, b), a, sample(shape, "float32"))


def test_a_solver_waits_unless_it_is_told_not_to(session):
    singular = ft.ones((2, 2))
    with pytest.raises(np.linalg.LinAlgError, match=r"linalg\.inv: the matrix is singular"):
        ft.linalg.inv(singular)
    deferred = ft.linalg.solve(singular, [1, 2], check=False)
    assert session.stats().round_trips == 1
    with pytest.raises(ft.LinAlgError, match=r"linalg\.solve: the matrix is singular"):
        deferred.numpy()
