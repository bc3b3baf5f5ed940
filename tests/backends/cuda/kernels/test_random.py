"""What the conformance suite leaves out: Philox itself, the edges of domains, and the compiler."""

import ctypes
import pickle
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
from scipy import stats

import fartensor as ft
from fartensor._core import recorder
from fartensor_conformance.test_random import COUNT, assert_follows
from fartensor_protos import ops
from fartensor_protos.dtypes import DTYPES, FLOAT64, INT64
from fartensor_protos.ops.random import DISTRIBUTIONS, DOMAINS, GENERATOR
from fartensor_protos.spec import Spec
from tests.support.gpus import STANDIN

# Philox4x32-10's known answers, from Random123: counter, key, result.
KNOWN = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in's header needs g++")
def test_philox_gives_the_published_answers(tmp_path):
    include = files("fartensor_backends") / "cuda" / "include"
    headers = [include / f"{name}.cuh" for name in ("dtypes", "indexing", "random_bits")]
    on_host = [STANDIN / "cupy" / name for name in ("threads.h", "cuda_on_host.h")]
    source = "".join(x.read_text() for x in [*on_host, *headers])
    source += 'extern "C" void run(rng::Block* b, uint32* k) { *b = rng::philox(*b, k[0], k[1]); }'
    library = tmp_path / "philox.so"
    command = ["g++", "-std=c++17", "-shared", "-fPIC", "-o", library, "-xc++", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    for line in KNOWN:
        words = np.array([int(word, 16) for word in line.split()], np.uint32)
        ctypes.CDLL(library).run(words.ctypes, words[4:].ctypes)
        assert words[:4].tolist() == words[6:].tolist()


@pytest.mark.gpu
def test_the_edges_of_domains(gpu_session):
    rng, top = ft.random.default_rng(1), np.iinfo(np.int64).max
    for actual, expected in [
        (rng.standard_gamma(0, 3), 0),
        (rng.standard_gamma(np.inf, 3), np.inf),
        (rng.standard_gamma(np.nan, 3), np.nan),
        (rng.beta(np.nan, 1, 3), np.nan),
        (rng.poisson(0, 3), 0),
        (rng.binomial(7, 0, 3), 0),
        (rng.binomial(7, 1, 3), 7),
        (rng.binomial(2**53, 5e-324, 3), 0),
        (rng.geometric(1, 3), 1),
        (rng.geometric(5e-324, 3), top),
        (rng.integers(top, top, 3, endpoint=True), top),
        (rng.dirichlet([0, 0], 3), 0),
        (rng.dirichlet([0, 1e-320], 3), [[0, 1]] * 3),
        (rng.multinomial(5, [1, 0, 0], 3), [[5, 0, 0]] * 3),
        (rng.random((0, 3)), np.zeros((0, 3))),
    ]:
        np.testing.assert_array_equal(actual.numpy(), expected)
    assert_follows(rng.beta(1e-320, 3e-320, COUNT).numpy(), stats.bernoulli(0.25))
    assert_follows(rng.poisson(1e18, COUNT).numpy(), stats.norm(1e18, 1e9))
    assert_follows(rng.binomial(2**52, 0.5, COUNT).numpy(), stats.norm(2**51, 2**25))
    assert_follows(
        rng.integers(-top - 1, top + 1, COUNT).numpy(), stats.uniform(-(2.0**63), 2.0**64)
    )


@pytest.mark.gpu
@pytest.mark.long
def test_the_edges_of_the_rarer_distributions(gpu_session):
    rng, most = ft.random.default_rng(1), 10**9 - 1
    for actual, expected in [
        (rng.weibull(0, 3), 0),
        (rng.logseries(0, 3), 1),
        (rng.zipf(1024, 3), 1),
        (rng.negative_binomial(3, 1, 3), 0),
        (rng.vonmises(1, np.inf, 3), 1),
        (rng.vonmises(1, np.nan, 3), np.nan),
        (rng.wald(2, np.inf, 3), 2),
        (rng.noncentral_chisquare(0.5, np.nan, 3), np.nan),
        (rng.noncentral_chisquare(np.nan, 1, 3), np.nan),
        (rng.noncentral_chisquare(0.5, np.inf, 3), np.inf),
        (rng.hypergeometric([0, 4, 4, 4], [3, 0, 3, 3], [2, 2, 0, 7]), [0, 2, 0, 4]),
        (rng.multivariate_hypergeometric([2, 0, 3], 5), [2, 0, 3]),
    ]:
        np.testing.assert_array_equal(actual.numpy(), expected)
    wide = rng.hypergeometric(most, most, most, COUNT).numpy()
    assert_follows(wide, stats.norm(most / 2, (most / 8) ** 0.5))
    assert_follows(rng.hypergeometric(3, most, most // 2, COUNT).numpy(), stats.binom(3, 0.5))
    assert_follows(rng.hypergeometric(most, most, 2, COUNT).numpy(), stats.binom(2, 0.5))
    flat = (
        np.log(rng.zipf(1.0001, COUNT).numpy()),
        np.log(np.random.default_rng(1).zipf(1.0001, 999)),
    )
    assert stats.ks_2samp(*flat).pvalue > 1e-5
    for refused in (
        lambda: rng.hypergeometric(ft.asarray([2]), 1, 4),
        lambda: rng.negative_binomial(ft.asarray([1e10]), 1e-10),
        lambda: rng.multivariate_hypergeometric(ft.asarray([1, 2]), 4),
    ):
        with pytest.raises(ft.ArgumentError, match=r"nsample|int64"):
            refused().numpy()


@pytest.mark.gpu
def test_any_state_will_do_in_any_layout(gpu_session):
    def draw(state):
        results = []
        recorder.apply("random.random", (), (("size", COUNT),), out=state, more=results)
        return results[0].numpy()

    for word, advanced in ((0, [1, 0, 0]), (2**32 - 1, [0, 0, 2**32 - 1])):
        state = ft.asarray(np.full(20, word, np.uint32))
        values = draw(state[::-2])
        assert_follows(values, stats.uniform())
        assert np.array_equal(values, draw(ft.asarray(np.full(10, word, np.uint32))))
        assert state.numpy()[::-2][:3].tolist() == advanced


@pytest.mark.gpu
def test_a_generator_stays_on_its_device(gpu_session):
    on_cpu = ft.random.default_rng(1, device="cpu")
    assert on_cpu.random() == np.random.default_rng(1).random()
    assert on_cpu.spawn(1)[0].device == pickle.loads(pickle.dumps(on_cpu)).device == "cpu"
    on_gpu = ft.random.default_rng(1)
    on_gpu.random(3)
    assert pickle.loads(pickle.dumps(on_gpu)).random(3).tolist() == on_gpu.random(3).tolist()
    with pytest.raises(ft.DeviceError, match="cpu and cuda:0"):
        on_cpu.normal(ft.zeros(2))
    with pytest.raises(ft.DeviceError, match="stays on cpu"):
        ft.random.default_rng(on_cpu, device="cuda")

    ft.random.seed(1)
    first, x = ft.random.randn(COUNT), ft.arange(50, device="cpu")
    assert first.device == "cuda:0"
    assert np.array_equal(first.numpy(), ft.random.RandomState(1).randn(COUNT).numpy())
    ft.random.shuffle(x)
    assert x.tolist() != sorted(x.tolist()) == list(range(50))


@pytest.mark.long
def test_every_kernel_compiles_with_nvrtc(monkeypatch):
    pytest.importorskip("cupy", reason="the extra test-nvrtc is not installed")
    from fartensor_backends.cuda.kernels import random, sorting
    from tests.support.nvrtc import array, compile_together, recorder

    real, whole = Spec((3,), FLOAT64), Spec((3,), INT64)
    calls = [
        (
            op,
            [Spec((3,), DOMAINS[x].dtype) for x in law.parameters],
            {"size": 3, "dtype": dtype.name},
        )
        for op, law in DISTRIBUTIONS.items()
        for dtype in law.dtypes
    ]
    calls += [
        ("random.integers", [Spec((3,), dtype)] * 2, {"dtype": name})
        for name, dtype in DTYPES.items()
        if dtype.kind in "biu"
    ]
    calls += [
        ("random.multinomial", [whole, real], {}),
        ("random.standard_gamma", [Spec((), FLOAT64)], {"size": 1 << 20}),
        ("random.dirichlet", [real], {}),
        ("random.multivariate_hypergeometric", [whole], {"nsample": 0}),
        ("random.permutation", [], {"n": 3}),
        ("random.permutation", [], {"n": 3, "size": 2}),
        ("random.permutation", [], {"n": 1 << 20, "size": 2}),
        ("random.permutation", [], {"n": 1 << 20}),
        ("random.sample", [Spec((3,), DTYPES["float16"])], {"n": 3, "size": 2}),
        ("random.check", [real], {"domain": "p"}),
    ]
    assert {op for op, *_ in calls} == set(random.FACTORIES)

    sources = set()
    gpu = recorder(sources)
    monkeypatch.setattr(random, "value_of", lambda gpu, x: False)
    monkeypatch.setattr(sorting, "rank", lambda gpu, x: (x, array(Spec(x.shape, INT64))))
    for op, inputs, params in calls:
        bound = ops.bind(ops.lookup(op), tuple(inputs), tuple(params.items()), GENERATOR)
        random.FACTORIES[op](gpu, bound).run(*map(array, bound.inputs + bound.outputs))
    assert len(sources) >= len(calls)

    assert compile_together(sources).startswith(b"\x7fELF")
