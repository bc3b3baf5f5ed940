"""Random programs of the kinds that compiled code takes, with it and without, on either side."""

import itertools
import json
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fartensor as ft
from tests.support import loops, oddities
from tests.support.oracle import OLD_NUMPY, assert_same, needs_compiled, sample
from tests.support.servers import Server, clean_environment

needs_recent_numpy = pytest.mark.skipif(OLD_NUMPY, reason="NumPy 2.0 crashes in these by itself")


def uncompiled(module, *arguments):
    command = [sys.executable, "-m", module.__name__, *map(str, arguments)]
    environment = clean_environment(FARTENSOR_COMPILED="0")
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout


# From 1,024 elements on, the server's loop fuses.
@pytest.mark.parametrize(("side", "count"), [(7, 120), (34, 80), (70, 20)])
@needs_recent_numpy
def test_they_agree_with_numpy(session, side, count):
    assert sum(loops.check(seed, side) for seed in range(count)) > 3 * count


@needs_compiled
@needs_recent_numpy
def test_they_agree_with_numpy_if_only_the_client_is_compiled():
    with Server(env={"FARTENSOR_COMPILED": "0"}) as server, server.connect():
        assert sum(loops.check(seed, 34) for seed in range(200, 230)) > 90


@needs_compiled
@needs_recent_numpy
def test_they_agree_with_numpy_if_only_the_server_is_compiled(server):
    compared, *compiled = uncompiled(loops, server.url, 34, 300, 330).split()
    assert int(compared) > 90
    assert not compiled


@needs_compiled
def test_odd_keys_and_operands_come_to_the_same_with_either_recorder(server):
    with server.connect():
        found = oddities.outcomes(1500)
    expected = json.loads(uncompiled(oddities, server.url, 1500))
    assert 300 < sum(outcome.startswith("raised") for _, outcome in expected) < 1200
    assert [pair for pair in zip(found, expected, strict=True) if pair[0] != pair[1]] == []


def test_a_broadcast_element_that_is_freed_is_still_what_a_fused_op_reads(session):
    x, results = ft.zeros(2000), []
    for _ in range(20):
        results.append(x + ft.broadcast_to(x[0] + 1, 2000))
        x[0] + 2  # It gets the handle of the element that has just been freed.
    assert ft.stack(results).tolist() == [[1] * 2000] * 20


def test_gradients_of_sums_that_share_no_tensor_add_up(session):
    data = np.linspace(1, 2, 2000)
    w = ft.asarray(data).requires_grad_()
    ((w * w).sum() * 3 + ft.sin(w).sum() * 5).backward()
    assert_same(w.grad, 6 * data + 5 * np.cos(data), 1e-14)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_numpys_loops_are_given_only_strides_that_they_get_right(session, dtype):
    for width, name in itertools.product((2, 4, 8, 16), ["negative", "abs", "square", "isnan"]):
        data = sample((40, width), dtype)
        x, expected = ft.asarray(data), getattr(np, name)(data[:, :2].copy())
        assert_same(getattr(ft, name)(x[:, :2]), expected)
        out = ft.zeros((40, 3), expected.dtype)
        assert_same(getattr(ft, name)(x[:, 0], out=out[:, 0]), expected[:, 0])


@needs_compiled
@needs_recent_numpy
def test_they_agree_with_numpy_while_sessions_compete_for_the_threads(sharing_server):
    def check(first):
        with sharing_server.connect():
            return sum(loops.check(seed, 70) for seed in range(first, first + 12))

    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(check, [400, 420, 440])) > 100


@needs_compiled
@pytest.mark.parametrize("dtype", ["float64", "float32", "int32", "complex128"])
def test_a_product_in_parts_is_whole(sharing_server, dtype):
    data = sample((131, 131), "int8").astype(dtype)  # Small integers, so that any order is exact.
    views = [lambda x: x, lambda x: x.T, lambda x: x[:70, ::-1], lambda x: x[5], lambda x: x[:, 3]]
    with sharing_server.connect():
        a, b = ft.asarray(data), ft.asarray(data + 1)
        for left, right, same in itertools.product(views, views, [False, True]):
            found = left(a) @ right(a if same else b).T
            assert_same(found, left(data) @ right(data if same else data + 1).T)


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "float64", "complex128"])
@pytest.mark.parametrize("indexed", [1, 2, 3])
def test_vectors_of_indices_take_and_put_as_in_numpy(session, dtype, indexed):
    data, rng = sample((9, 8, 7), dtype), np.random.default_rng(indexed)
    key = [rng.integers(-n, n, 600).astype(t) for n, t in zip(data.shape, "lil", strict=True)]
    key, x = key[:indexed], ft.asarray(data)
    remote = [ft.asarray(indices) for indices in key]
    assert_same(x[*remote], data[*key])
    x[*remote] = data[*key] = sample(data[*key].shape, dtype, 1)
    remote[-1][-1] = 9
    x[*remote] = 1
    with pytest.raises(IndexError):
        session.sync()
    assert_same(x, data)


def test_one_wide_element_wraps_around_in_a_narrow_target(session):
    x, expected = ft.zeros((3, 2), ft.int16), np.zeros((3, 2), "int16")
    ft.negative(ft.asarray(2**40 + 5), out=x[:, 0])
    np.negative(np.asarray(2**40 + 5), out=expected[:, 0])
    assert_same(x, expected)
