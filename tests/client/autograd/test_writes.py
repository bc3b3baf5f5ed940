"""Writes to tensors that require grad: the right gradient, or an error."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fartensor as ft
from tests.support.differences import check_gradient
from tests.support.oracle import assert_same, sample


def leaf(*values):
    return ft.asarray(values, float).requires_grad_()


WRITES = {
    "operator": lambda x: x.__iadd__(1),
    "out": lambda x: ft.exp(ft.ones(2), out=x),
    "element": lambda x: x.__setitem__(0, 5),
    "indices": lambda x: x.__setitem__([0], 5),
    "view": lambda x: x[::-1][:1].zero_(),
    "copy_": lambda x: x.copy_([7, 8]),
    "draw": lambda x: ft.random.default_rng(0).random(out=x),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_leaf_is_written_only_under_no_grad(write, session):
    x = leaf(1, 2)
    loss = (x * x).sum()
    with pytest.raises(ft.GradientError, match="cannot write to a leaf"):
        write(x)
    loss.backward()  # The refused write has spoilt nothing.
    with ft.no_grad():
        write(x)
    assert x.requires_grad
    assert x.tolist() != [1, 2]


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_overwriting_what_backward_needs_is_an_error(write, session):
    x, constant = leaf(1, 2), ft.ones(2)
    operand, result = x + 1, ft.exp(x)
    for target, loss, needs in [
        (operand, ft.sin(operand[::-1]), "sin .* its operand"),
        (result, result * 2, "exp .* its result"),
        (constant, x * constant, "multiply .* its operand"),
        (x.detach(), x * x, "multiply .* its operand"),
    ]:
        write(target)
        with pytest.raises(ft.GradientError, match=f"{needs} of shape .* overwritten"):
            loss.sum().backward()
    assert x.grad is None


def test_overwriting_what_backward_does_not_need_is_fine(session):
    x = leaf(1, 2)
    y = x * 3
    loss = (y + y).sum()
    y.zero_()
    with ft.no_grad():
        x += 1
    loss.backward()
    assert_same(x.grad, [6.0, 6])


def test_overwritten_indices_are_an_error(session):
    x, indices = leaf(1, 2), ft.asarray([0])
    loss = x[indices].sum()
    indices += 1
    with pytest.raises(ft.GradientError, match="take"):
        loss.backward()


def test_a_view_from_before_the_write_sees_the_new_history(session):
    x, buffer = leaf(1, 2), ft.zeros((2, 2))
    column, spread = buffer[:, 1], ft.broadcast_to(buffer[0], (3, 2))
    with ft.no_grad():
        row = buffer[0]
    row[...] = x * x
    assert column.requires_grad
    (column.sum() + spread.sum()).backward()
    assert_same(x.grad, [6.0, 16])


def test_what_is_overwritten_gets_a_zero_gradient(session):
    x = leaf(1, 2)
    (x * 2).zero_().sum().backward()
    assert_same(x.grad, [0.0, 0])
    y = x * 2
    ft.less(y[:1], 0, out=y[:1])
    y.sum().backward()
    assert_same(x.grad, [0.0, 2])


def test_a_buffer_that_is_overwritten_entirely_can_be_used_again(session):
    x, buffer = leaf(1, 2), ft.zeros(2)
    for _ in range(2):
        ft.multiply(x, x, out=buffer).sum().backward()
        buffer[:] = x * x
        buffer.sum().backward()
    assert_same(x.grad, [8.0, 16])


def test_a_write_to_a_detached_tensor_has_a_history_of_its_own(session):
    a, b = leaf(1, 2), leaf(3)
    cut = (a * 2)[::-1].detach()
    cut[:1] *= b
    cut.sum().backward()
    assert (a.grad, b.grad.item()) == (None, 4)


def test_free_and_replace_leave_saved_values_alone(session):
    x, constant = leaf(1, 2), ft.full(2, 3.0)
    y = ft.exp(x)
    loss = (y * constant * x).sum()
    y.free()
    constant.replace(ft.zeros(2))
    x.replace(ft.zeros(2))
    loss.backward()
    assert_same(x.grad, 3 * np.exp([1, 2]) * [2, 3], 1e-12)
    assert session.stats().live_tensors == 4  # `x`, its gradient, `constant` and `loss`.


def test_a_detached_tensor_outlives_its_source(session):
    x = leaf(1, 2)
    detached = x.detach()
    x.free()
    assert_same(detached, [1.0, 2])
    with pytest.raises(ft.HandleError):
        x.detach()
    detached.free()
    assert session.stats().live_tensors == 0


def test_replace_passes_on_a_history_except_to_a_leaf(session):
    x, y = leaf(1, 2), ft.zeros(2)
    y.replace(x * x).sum().backward()
    assert_same(x.grad, [2.0, 4])
    with pytest.raises(ft.GradientError, match="replace: a leaf"):
        x.replace(x * 2)
    with ft.no_grad():
        x.replace((x * 2).astype("float32"))
    x.sum().backward()
    assert_same(x.grad, np.float32([3, 5]))
    loss = x.sum()
    x.replace(ft.ones(3), allow_shape_mismatch=True)
    with pytest.raises(ft.GradientError, match=r"replaced by one of shape \(3,\)"):
        loss.backward()
    assert x.grad is None


def test_a_leaf_moves_with_its_gradient(toy_server):
    with toy_server.connect("cpu"):
        x = ft.asarray([1, 2], "float32").requires_grad_()
        x.sum().backward()
        y = x * x
        x.to_("toy")
        with ft.no_grad():
            y.to_("toy")
        (y + x).sum().backward()
        assert x.grad.device == "toy"
        assert_same(x.grad, np.float32([4, 6]))


def test_writes_convert_and_broadcast(session):
    x, wide = ft.asarray([1, 2], "float32").requires_grad_(), ft.zeros((3, 2))
    wide[1:] = x
    wide[[0, 0]] += x[0]
    wide.sum().backward()
    assert_same(x.grad, np.float32([4, 2]))


SHAPE = (3, 4, 5)
slices = st.builds(
    slice,
    st.sampled_from([None, 1, -2]),
    st.sampled_from([None, -1]),
    st.sampled_from([1, 2, -1, -3]),
)
steps = st.one_of(
    st.tuples(slices, slices, slices).map(lambda key: lambda x: x[key[: x.ndim]]),
    st.sampled_from(
        [
            lambda x: x.T,
            lambda x: ft.moveaxis(x, 0, -1),
            lambda x: x.reshape(-1),
            lambda x: x[..., -1, None] if x.size else x,
            lambda x: x.diagonal() if x.ndim > 1 else x,
        ]
    ),
)
writes = st.sampled_from(
    [
        lambda view, w: view.copy_(w),
        lambda view, w: view.zero_(),
        lambda view, w: view.__imul__(w),
        lambda view, w: view.__iadd__(ft.flip(view) * 2),
        lambda view, w: ft.sin(view, out=view),
        lambda view, w: ft.scatter_add(view, [0, 0] * bool(len(view)), w),
        lambda view, w: view.__setitem__(view > 0, w),
    ]
)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.lists(steps, max_size=3), writes), min_size=1, max_size=3), st.booleans()
)
def test_any_writes_through_any_views(session, program, starts_constant):
    def function(x, w):
        base = x if not starts_constant else ft.asarray(sample(SHAPE, float, 1))
        views = []
        for path, _ in program:
            views.append(base)
            for step in path:
                views[-1] = step(views[-1])
        for view, (_, write) in zip(views, program, strict=True):
            write(view, w)
        return base, views

    check_gradient(function, sample(SHAPE, float), np.array(0.7))


def test_bincount_keeps_its_own_copy_of_what_it_counted():
    weights, counted = ft.ones(3).requires_grad_(), ft.asarray([0, 1, 1])
    totals = ft.bincount(counted, weights)
    counted[...] = 0
    (totals * ft.asarray([2, 5])).sum().backward()
    assert weights.grad.tolist() == [2, 5, 5]
