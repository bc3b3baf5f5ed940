"""Each rule against finite differences, to second order, on the conformance suite's samples."""

import numpy as np
import pytest

import fartensor as ft
from fartensor._autograd.backward import ancestry
from fartensor._autograd.recording import current_place
from fartensor._autograd.table import CONSTANT, REFUSED, RULES
from fartensor_conformance.oracle import ordinary
from fartensor_conformance.samples import SAMPLES, Sample
from fartensor_protos.ops import OPS, TRANSFER
from tests.support.differences import check_gradient, tensors_in
from tests.support.oracle import assert_same

FLOAT64 = np.dtype("float64")
windows = ft.lib.stride_tricks.sliding_window_view


def on(*shapes):
    return lambda call: Sample(
        lambda xp, dtype, *operands: call(*operands),
        lambda dtype: [ordinary(shape, dtype, seed) for seed, shape in enumerate(shapes)],
    )


def spans(basis, rank):
    """What is well defined of a basis whose later columns are anyone's choice."""
    return basis[..., :rank], basis[..., rank:] @ basis[..., rank:].mT


def whole_qr(x, mode):
    q, r = ft.linalg.qr(x, mode)
    return spans(q, min(x.shape[-2:])), r


def whole_svd(x, full):
    u, values, vh = ft.linalg.svd(x, full)
    return spans(u, values.shape[-1]), values, spans(vh.mT, values.shape[-1])


MATRICES = [(5, 3), (2, 2, 4), (3, 3)]

# The table has no views, and its samples of these factorisations leave the server.
OWN_SAMPLES = {
    "index": [on((3, 4))(lambda x: [x[1:, ::-2], x[None, 0], x[2, 1], x[..., :0]])],
    "reshape": [on((3, 4))(lambda x: [x.reshape(2, 6), x.T.reshape(-1)])],
    "permute_dims": [on((2, 3, 4))(lambda x: [x.T, x.transpose(1, -1, 0)])],
    "matrix_transpose": [on((2, 3, 4))(lambda x: x.mT)],
    "expand_dims": [on(3)(lambda x: ft.expand_dims(x, (0, 2)))],
    "squeeze": [on((1, 3, 1))(ft.squeeze)],
    "broadcast_to": [on((3, 1))(lambda x: ft.broadcast_to(x, (2, 3, 4)))],
    "diagonal": [on((3, 2, 4))(lambda x: [x.diagonal(), x.diagonal(-1, 2, 0)])],
    "sliding_window": [on((5, 6))(lambda x: [windows(x, (2, 5)), windows(x, 4, 0)])],
    "real": [on(3)(ft.real)],
    "reinterpret": [on(3)(lambda x: x.view(x.dtype))],
    "full": [on(3)(lambda x: ft.full((2, 3), x))],
    "astype": [on(3)(lambda x: ft.zeros((2, 3)).copy_(x))],
    "linalg.qr": [
        on(shape)(lambda x, mode=mode: whole_qr(x, mode))
        for shape in MATRICES
        for mode in ("reduced", "complete")
    ],
    "linalg.svd": [
        on(shape)(lambda x, full=full: whole_svd(x, full))
        for shape in MATRICES
        for full in (True, False)
    ],
    "linalg.slogdet": SAMPLES["linalg.slogdet"][:2],  # The others are of a singular matrix.
}
DOMAINS = {
    **dict.fromkeys(("log", "log2", "log10", "log1p", "sqrt", "pow"), lambda x: abs(x) / 3 + 0.3),
    **dict.fromkeys(("asin", "acos", "atanh"), lambda x: x / 7),
    "acosh": lambda x: abs(x) + 1.2,
}
SYMMETRIC = ("linalg.cholesky", "linalg.eigh", "linalg.eigvalsh")


def smooth_point(op, x, rng):
    """Near a sample's operand, but clear of its NaNs, ties, poles and kinks."""
    x = np.nan_to_num(x, nan=1.7, posinf=2.2, neginf=-3.1) + rng.uniform(0.1, 0.4, x.shape)
    return DOMAINS.get(op, np.asarray)(x)


def cases(op):
    """Each sample as a function of its real operands, and a point for those."""
    rng = np.random.default_rng(0)
    for sample in OWN_SAMPLES.get(op) or SAMPLES[op]:
        given = sample.operands(FLOAT64)
        real = [at for at, x in enumerate(given) if x.dtype == FLOAT64]
        if "f" not in sample.kinds or not real:
            continue

        def function(*xs, sample=sample, given=given, real=real):
            xs = [(x + x.mT) / 2 for x in xs] if op in SYMMETRIC else xs
            chosen = dict(zip(real, xs, strict=True))
            operands = [chosen[at] if at in real else ft.asarray(x) for at, x in enumerate(given)]
            return sample.seen(sample.call(ft, FLOAT64, *operands))

        yield function, [smooth_point(op, given[at], rng) for at in real]


def ops_recorded(function, operands):
    results = tensors_in(function(*[ft.asarray(x).requires_grad_().copy() for x in operands]))
    return {node.name for node in ancestry(filter(None, map(current_place, results)))}


def test_every_op_has_a_rule_or_a_reason():
    assert sorted([*RULES, *CONSTANT, *REFUSED]) == sorted(OPS)


@pytest.mark.parametrize("op", sorted(RULES.keys() - {TRANSFER}))
def test_a_rule_agrees_with_finite_differences(op, session):
    recorded = set()
    for function, operands in cases(op):
        check_gradient(function, *operands)
        recorded |= ops_recorded(function, operands)
    assert op in recorded


def test_the_constant_ops_give_nothing_to_differentiate(session):
    results = []
    for op in sorted(CONSTANT):
        for function, operands in cases(op):
            try:
                results.append(function(*[ft.asarray(x).requires_grad_() for x in operands]))
            except ft.DTypeError:
                continue
    assert len(results) > 30
    assert {(x.dtype.kind, x.requires_grad) for x in results} == {("b", False), ("i", False)}


BINARY = [op for op, rule in RULES.items() if rule.elementwise and len(rule.pullbacks) == 2]


@pytest.mark.parametrize("op", BINARY)
def test_the_other_operand_may_be_a_number_or_of_integers(op, session):
    function, counts = getattr(ft, op), np.array([1, 2, 200], "uint8")
    others = (2, np.float32(1.5), True, counts[:2, None] if op == "pow" else counts[:, None])
    check_gradient(
        lambda x: [(function(x, other), function(other, x)) for other in others],
        np.array([0.37, 1.21, 2.63]),
        order=1,
    )


def combined_at(combine):
    def function(x, values):
        combine.at(x, [0, 0, 0, 1, 1, 2], values)
        return x

    return function


@pytest.mark.parametrize(
    "function",
    [ft.prod, lambda x: x.prod(1), ft.cumprod, lambda x: x.cumprod(0), lambda x: x**3, ft.sinc],
)
def test_zeros_are_no_special_case(function, session):
    check_gradient(function, np.array([[2.0, 0, 3], [0, 0, 1.5], [1, 2, 0.5]]))
    check_gradient(function, np.array([[2.0, 0, 3]]))


def test_zeros_among_repeated_factors(session):
    values = np.array([2.0, 0, 3, 0, 0, 5])
    check_gradient(combined_at(ft.multiply), np.array([1.5, 2, 0, 4]), values)


def test_the_determinant_of_a_singular_matrix_and_of_the_identity(session):
    check_gradient(ft.linalg.det, np.array([[[1.0, 2], [2, 4]], [[0, 0], [0, 0]]]), order=1)
    check_gradient(ft.linalg.det, np.eye(3))


def test_equal_eigenvalues_and_singular_values_have_gradients(session):
    for values in (ft.linalg.eigvalsh, ft.linalg.svdvals):
        assert_same(ft.grad(lambda x, f=values: f(x).sum())(np.eye(3)), np.eye(3), 1e-12)


@pytest.mark.parametrize("rcond", [None, 1e-9])
@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 5)])
def test_least_squares_at_equal_singular_values(shape, rcond, session):
    rng = np.random.default_rng(0)
    u, _, vh = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    sides = rng.normal(size=shape[0])
    for a in (u @ vh, np.eye(*shape)):
        check_gradient(lambda x: ft.linalg.pinv(x, rcond), np.stack([a, 2 * a]))
        check_gradient(lambda x, b: ft.linalg.lstsq(x, b, rcond)[:2], a, sides)


@pytest.mark.parametrize("function", [ft.linalg.norm, ft.nanvar, ft.nanstd])
def test_a_sum_of_squares_is_curved_at_a_zero(function, session):
    check_gradient(function, np.array([0.0, 1, -1]))


@pytest.mark.parametrize("order", [1.0, 2.0, 2.5])
def test_the_order_of_a_norm_has_a_gradient(order, session):
    check_gradient(ft.linalg.norm, np.array([1.0, -2, 3]), np.array(order))


def test_least_squares_of_low_rank_and_on_an_even_grid(session):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(5, 2)), rng.normal(size=(2, 4))
    check_gradient(lambda a, b: ft.linalg.pinv(a @ b, 1e-9), *factors)
    check_gradient(lambda x: ft.linalg.pinv(x, 0.3), np.diag([4.0, 3, 0.5]) + 0.1)
    check_gradient(lambda x, y: ft.polyfit(x, y, 1), np.array([-1.0, 0, 1]), np.array([1.0, 3, 2]))


@pytest.mark.parametrize(
    ("function", "at", "expected"),
    [
        (abs, [0.0, -2], [0, -1]),
        (lambda x: ft.maximum(x, 1), [0.0, 1, 2], [0, 0.5, 1]),
        (lambda x: ft.clip(x, 0, 1), [-1.0, 0, 1, 2], [0, 1, 1, 0]),
        (lambda x: ft.fmax(x, np.array([np.nan, 5])), [1.0, 1], [1, 0]),
        (ft.max, [3.0, 1, 3], [0.5, 0, 0.5]),
        (ft.max, [3.0, np.nan], [0, 1]),
        (ft.maximum.accumulate, [1.0, 1, 0], [1, 2, 0]),
        (lambda x: x**0, [0.0, 2], [0, 0]),
        (lambda x: x ** np.array([0, 1]), [0.0, 0], [0, 1]),
        (lambda x: 0.0**x, [0.0, 2], [0, 0]),
        (ft.std, [2.0, 2], [0, 0]),
        (ft.nanstd, [2.0, np.nan, 2], [0, 0, 0]),
        (ft.linalg.norm, [0.0, 0], [0, 0]),
        (lambda x: ft.linalg.norm(x, 0.5), [0.0, 1, 4], [0, 3, 1.5]),
        (lambda x: ft.linalg.norm(x, 3), [0.0, 0], [0, 0]),
        (lambda x: ft.atan2(x[0], x[1]), [0.0, 0], [0, 0]),
        (lambda x: ft.logaddexp(x, -np.inf), [1.0, -np.inf], [1, 0.5]),
        (lambda x: ft.logaddexp(x, 0), [-1e4, 1e4], [0, 1]),
        (ft.logsumexp, [1e4, 1e4, -np.inf], [0.5, 0.5, 0]),
    ],
)
def test_kinks_ties_and_extremes(function, at, expected, session):
    gradient = ft.grad(lambda x: function(x).sum())(np.array(at))
    assert_same(gradient, np.array(expected, float), 1e-12)


@pytest.mark.parametrize("dtype", [ft.float16, ft.bfloat16, ft.float32])
def test_a_gradient_has_its_tensors_dtype(dtype, session):
    x = ft.full(100_000, 0.5, dtype).requires_grad_()
    (x.astype(float) ** 2 + x * np.ones(1)).sum().backward()
    assert_same(x.grad, np.full(100_000, 2, dtype))
    # float16 cannot count these elements.
    for reduction in (ft.mean, ft.max):
        gradient = ft.grad(lambda x, f=reduction: f(x) * 1000)(x.detach())
        assert_same(gradient, np.full(100_000, 0.01, dtype), 1e-3)


def test_compact_promotion(server):
    with ft.connect(server.url, server.token, promotion="compact", new=True):
        gradient = ft.grad(lambda x: (x / ft.arange(1, 3)).sum())(np.ones(2, "float32"))
        assert_same(gradient, np.float32([1, 0.5]))


def test_across_devices(toy_server):
    with toy_server.connect("cpu"):
        x = ft.asarray([1.0, 2.0]).requires_grad_()
        there = ft.astype(x, ft.float32, device="toy")
        (there * there).sum().to("cpu").backward(create_graph=True)
        assert x.grad.device == "cpu"
        assert_same(x.grad, [2.0, 4])
        first, x.grad = x.grad, None
        (first * first).sum().backward()
        assert_same(x.grad, [8.0, 16])
