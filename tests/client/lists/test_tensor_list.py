"""TensorList, through both doors, against a plain Python list."""

import copy
import gc
import itertools
import pickle
import sys
import traceback

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from numpy.testing import assert_allclose, assert_array_equal

import fartensor as ft
from fartensor import TensorList
from tests.support.forking import ForkedServer
from tests.support.rest_lists import RestList
from tests.support.servers import Server, eventually

MIB = 1 << 20
CAP = 6

INDEX = st.integers(-5, CAP + 1)
WHICH = st.integers(0, 3)
SHAPES = st.sampled_from([(1, 2), (1, 2), (1, 2), (2, 2), (0, 2), (1, 3), (2,)])


class Refused(Exception):
    """The model's way to say that the real list must raise, and change nothing."""


class Model(list):
    """Arrays, and None for unset slots."""

    shape, cap = (-1, 2), CAP

    def like(self, items):
        other = Model(items)
        other.shape, other.cap = self.shape, self.cap
        return other

    def get(self, index):
        if not -len(self) <= index < len(self) or self[index] is None:
            raise Refused
        return self[index]

    def set(self, index, array):
        fits = len(array.shape) == len(self.shape) and all(
            want in (-1, have) for want, have in zip(self.shape, array.shape, strict=True)
        )
        if not fits or index < -len(self) or index >= self.cap:
            raise Refused
        self.extend([None] * (index + 1 - len(self)))
        self[index] = array

    def joined(self, join, indices, fill):
        if not all(-len(self) <= i < len(self) for i in indices):
            raise Refused
        chosen = [self[i] for i in indices]
        shapes = {x.shape for x in chosen if x is not None} or {
            x.shape for x in self if x is not None
        }
        shapes = shapes if -1 in self.shape else {self.shape}
        if not chosen and join is np.concatenate:
            return np.zeros((0, *self.shape[1:]), "f")
        if not chosen or any(x is None for x in chosen):
            if len(shapes) != 1 or (chosen and not fill):
                raise Refused
            chosen = [np.zeros(*shapes, "f") if x is None else x for x in chosen]
        try:
            return join(chosen) if chosen else np.zeros((0, *shapes.pop()), "f")
        except ValueError:
            raise Refused from None


def machine(kind):
    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.pairs = [(kind(element_shape=(-1, 2), dtype="float32", max_size=CAP), Model())]
            self.made = 0

        def teardown(self):
            for real, _ in self.pairs:
                real.close()

        def fresh(self, shape):
            self.made += 1
            return np.arange(np.prod(shape), dtype="f").reshape(shape) + 100 * self.made

        def both(self, which, on_real, on_model):
            real, model = self.pairs[which % len(self.pairs)]
            try:
                expected = on_model(model)
            except Refused:
                with pytest.raises(ft.Error):
                    on_real(real)
                return
            got = on_real(real)
            if isinstance(expected, Model):
                self.pairs.append((got, expected))
            elif expected is not None:
                assert_array_equal(np.asarray(got), expected, strict=True)
                got += 1  # The list must not see this.

        @rule(which=WHICH, index=st.none() | INDEX, shape=SHAPES, as_view=st.booleans())
        def put(self, which, index, shape, as_view):
            array = self.fresh(shape)
            x = ft.asarray(array.T).T if as_view else ft.asarray(array)
            self.both(
                which,
                lambda real: real.append(x) if index is None else real.__setitem__(index, x),
                lambda model: model.set(len(model) if index is None else index, array),
            )
            x -= 1  # Nor this.

        @rule(which=WHICH, index=INDEX)
        def get(self, which, index):
            self.both(which, lambda real: real[index], lambda model: model.get(index))

        @rule(which=WHICH)
        def pop(self, which):
            self.both(which, lambda real: real.pop(), lambda m: (m.get(-1), m.pop())[1])

        @rule(which=WHICH, size=st.none() | INDEX)
        def resize(self, which, size):
            def resized(model):
                if size is not None and not 0 <= size <= model.cap:
                    raise Refused
                return model.like(model if size is None else (model + [None] * size)[:size])

            self.both(which, lambda x: x.copy() if size is None else x.resize(size), resized)

        @rule(which=WHICH, how=st.sampled_from(["stack", "concat"]), fill=st.booleans())
        def join(self, which, how, fill):
            join = np.stack if how == "stack" else np.concatenate
            self.both(
                which,
                lambda real: getattr(real, how)(fill_unset=fill),
                lambda model: model.joined(join, range(len(model)), fill),
            )

        @rule(which=WHICH, indices=st.lists(st.integers(-2, 2), max_size=3), fill=st.booleans())
        def gather(self, which, indices, fill):
            self.both(
                which,
                lambda real: real.gather(indices, fill_unset=fill),
                lambda model: model.joined(np.stack, indices, fill),
            )

        @rule(how=st.integers(0, 2), numbers=st.lists(st.integers(0, 3), min_size=1, max_size=3))
        def cut(self, how, numbers):
            array = self.fresh((sum(numbers), 2) if how == 2 else (len(numbers), 1, 2))
            x, model = ft.asarray(array), Model()
            model.shape, model.cap = (-1, 2) if how == 2 else (1, 2), np.inf
            real = [kind.from_tensor, kind.scatter, kind.split][how](x, *[numbers][:how])
            pieces = np.split(array, np.cumsum(numbers)[:-1]) if how == 2 else array
            for at, piece in enumerate(pieces):
                model.set(numbers[at] if how == 1 else at, piece)
            self.pairs.insert(0, (real, model))
            x.zero_()

        @rule(which=WHICH)
        def close(self, which):
            if len(self.pairs) > 1:
                self.pairs.pop(which % len(self.pairs))[0].close()

        @invariant()
        def lengths_agree(self):
            assert [len(real) for real, _ in self.pairs] == [len(model) for _, model in self.pairs]

    return Machine


def check_against_a_python_list(kind, session, examples):
    config = settings(max_examples=examples, stateful_step_count=40)
    run_state_machine_as_test(machine(kind), settings=config)
    session.sync()
    gc.collect()  # The errors that were caught are in cycles with the tensors of their frames.
    assert session.stats().live_bytes == 0


def test_it_behaves_as_a_python_list_of_values(session):
    check_against_a_python_list(TensorList, session, 60)


def test_so_it_does_while_ops_wait_to_be_fused(eager_server):
    with eager_server.connect() as session:
        check_against_a_python_list(TensorList, session, 25)


@pytest.mark.gpu
def test_so_it_does_on_a_gpu(gpu_session):
    check_against_a_python_list(TensorList, gpu_session, 10)


def test_so_it_does_on_a_plugins_device(toy_server):
    with toy_server.connect("toy"):
        items = TensorList.from_tensor(ft.asarray([[1.0, 2.0], [3.0, 4.0]]))
        items.append(items[0] + items.pop())
        assert (items.device, [x.tolist() for x in items]) == ("toy", [[1, 2], [4, 6]])
        with pytest.raises(ft.DeviceError, match="the list is on toy, but the tensor on cpu"):
            items.append(items[0].to("cpu"))


@pytest.mark.long
def test_so_it_does_over_http(small_server):
    with small_server.connect() as session:
        check_against_a_python_list(RestList.of(small_server, session), session, 15)
        session.store.clear()
    assert (small_server.http.get("/v1/lists").json(), small_server.memory_used()) == (
        {"lists": []},
        0,
    )


def test_a_named_list_expires_when_unused():
    with ForkedServer("--lease", "0.3") as server:
        server.http.put("/v1/lists/l", json={"tensors": [{"data": [1.0]}]}).raise_for_status()
        assert server.memory_used() == 8
        eventually(lambda: server.memory_used() == 0)
        assert "it may have expired" in server.http.get("/v1/lists/l").json()["detail"]


def test_nothing_waits_not_even_a_mistake(session):
    items = TensorList.reserve(2, element_shape=(None, 3), dtype="int8", max_size=3)
    items[0] = [[1, 2, 3]]
    for mistake, kind, message in [
        (lambda: items.append(np.ones((1, 3))), ft.DTypeError, "holds int8, not float64"),
        (lambda: items.append([[0.5] * 3]), ft.DTypeError, "holds int8, not float64"),
        (lambda: items.append([1]), ft.ShapeError, r"\(1,\) does not fit element_shape \(-1, 3\)"),
        (lambda: items.__setitem__(3, items[0]), ft.LimitError, "max_size of 3"),
        (lambda: items[1], ft.HandleError, "slot 1 is unset"),
        (lambda: list(items), ft.HandleError, "slot 1 is unset"),
        (lambda: items[-3], IndexError, "index -3 is out of range for a list of 2"),
        (lambda: items[:1], ft.ArgumentError, "gather takes several"),
        (lambda: items.gather([True]), ft.ArgumentError, "not a mask"),
        (items.stack, ft.HandleError, "TensorList.stack: slot 1 is unset.*fill_unset"),
        (TensorList().pop, IndexError, "the list is empty"),
        (TensorList().stack, ft.ShapeError, "cannot tell the shape of an empty result"),
        (TensorList([[1], [1, 2]]).stack, ft.ShapeError, r"^TensorList.stack: shapes \(1,\)"),
        (lambda: TensorList.from_tensor(1), ft.ShapeError, "0-d"),
        (lambda: TensorList.split([1, 2], [1]), ft.ShapeError, "must sum to the 2 rows"),
        (lambda: TensorList.scatter([1, 2], [0]), ft.ShapeError, "1 indices for the 2 rows"),
        (lambda: TensorList.scatter([1], [4], 4), IndexError, "index 4"),
        (lambda: TensorList.scatter([1, 2, 3], [0, 1, -1]), IndexError, "needs a size"),
        (lambda: TensorList.reserve(2**20 + 1, dtype=int), ft.LimitError, "limit is 1048576"),
        (lambda: pickle.dumps(items), TypeError, "cannot be pickled"),
    ]:
        with pytest.raises(kind, match=message):
            mistake()
    result = copy.copy(items).concat(fill_unset=True)
    assert repr(items).startswith("<TensorList of 2, unset=1, element_shape=(-1, 3), dtype=int8")
    items.close()
    with pytest.raises(ft.HandleError, match="has been closed"):
        items.append(result)
    assert session.stats().round_trips == 0
    assert result.tolist() == [[1, 2, 3], [0, 0, 0]]


@pytest.mark.parametrize("dtype", ["float64", "float32", "uint8", "complex128"])
def test_pythons_numbers_take_the_lists_dtype(dtype, session):
    items = TensorList([[1, 2], [True, False]], dtype=dtype)
    assert (items.stack().dtype, items.stack().tolist()) == (dtype, [[1, 2], [1, 0]])


def test_elements_count_toward_memory_once_for_each_buffer(small_session):
    x = ft.ones((4, 10 * MIB), dtype="uint8")
    rows, same = TensorList.from_tensor(x), TensorList([x] * 100)
    again = same.copy()
    del x, same
    assert small_session.stats().live_bytes == 40 * MIB
    with pytest.raises(MemoryError, match="stack: needs 40 MiB"):
        rows.stack().numpy()
    row = rows[1]
    again.close()
    del rows
    assert (small_session.stats().live_bytes, row.min().item()) == (10 * MIB, 1)


def test_a_failed_element_spoils_only_what_is_made_of_it(session):
    items = TensorList([ft.zeros(1), ft.zeros(1)[ft.asarray([9])]])
    with pytest.raises(IndexError, match="index 9 is out of range"):
        items.stack().numpy()
    assert items[0].tolist() == [0]


def test_more_elements_than_one_op_can_take_are_joined(session, monkeypatch):
    monkeypatch.setattr("fartensor._lists.tensor_list.MAX_OPERANDS", 3)
    rows = np.arange(16).reshape(8, 2)
    assert_array_equal(TensorList.from_tensor(rows).stack().numpy(), rows)
    assert_array_equal(TensorList(rows).concat().numpy(), rows.ravel())


def test_a_users_named_lists_and_their_elements_are_limited():
    patch = "from fartensor_protos import limits; limits.MAX_HANDLES = 8"
    with Server(patch=patch) as server:
        http, one = server.http, {"data": 1}
        http.post("/v1/lists/l/from_tensor", json={"data": [1] * 6}).raise_for_status()
        http.post("/v1/lists/l/append", json=one).raise_for_status()
        for route, body in [("append", one), ("copy", {})]:
            assert (
                "at most 8 lists and elements" in http.post(f"/v1/lists/l/{route}", json=body).text
            )
        http.post("/v1/lists/l/pop", json={}).raise_for_status()
        assert http.post("/v1/lists/l/append", json=one).json()["size"] == 7


def test_gradients_pass_through_every_operation(session):
    def through(x, make):
        rows, pieces, scattered = make(x)
        return sum(
            (part**3).sum() * weight for weight, part in enumerate([*rows, *pieces, *scattered], 1)
        )

    def with_lists(x):
        rows = TensorList.from_tensor(x * 2)
        rows[0] = x[2] * rows.pop()
        rows.append(ft.ones(2))
        pieces = TensorList.split(x.T, [0, 1, 1]).copy()
        scattered = TensorList.scatter(x, [3, 0, 3])
        return (
            [rows.stack(), rows.gather([1, 1])],
            [pieces.concat(), pieces[2]],
            [scattered.stack(fill_unset=True), TensorList([x[0, 0]]).stack(), TensorList([x])[0]],
        )

    def without(x):
        rows, zeros = [x[2] * x[2] * 2, x[1] * 2, ft.ones(2)], ft.zeros(2)
        return (
            [ft.stack(rows), ft.stack([rows[1]] * 2)],
            [x.T, x.T[1:]],
            [ft.stack([x[1], zeros, zeros, x[2]]), x[0, :1], x],
        )

    x = np.random.default_rng(0).normal(size=(3, 2))
    first = [ft.grad(lambda x, make=make: through(x, make)) for make in (with_lists, without)]
    second = [ft.grad(lambda x, f=f: (f(x) ** 2).sum()) for f in first]
    for ours, expected in (first, second):
        assert_allclose(ours(x).numpy(), expected(x).numpy())


def test_an_element_keeps_the_past_that_it_had_when_it_was_put_in(session):
    w = ft.ones(2).requires_grad_()
    y = w * 2
    items = TensorList([y, w])
    y *= 10
    with ft.no_grad():
        items.append(w)
        assert not items.stack().requires_grad
    taken = items[1]
    taken *= 3  # It is no leaf, so it may be written.
    (items.stack().sum() + taken.sum()).backward()
    assert w.grad.tolist() == [6, 6]


@pytest.mark.parametrize(
    ("change", "after"),
    [
        (lambda items, x: items.append(x), [[1], [2], [7, 7]]),
        (lambda items, x: items.__setitem__(0, x), [[7, 7], [2]]),
        (lambda items, x: items.pop(), [[1]]),
    ],
    ids=["append", "set", "pop"],
)
def test_ctrl_c_at_any_line_leaves_a_change_made_or_not(change, after, session):
    def interrupted(items, x, lines):
        def trace(frame, event, argument):
            ours = event == "line" and "fartensor" in frame.f_globals["__name__"]
            finalizing = any(x.f_code.co_name == "__del__" for x, _ in traceback.walk_stack(frame))
            if ours and not finalizing and not next(lines, False):
                raise KeyboardInterrupt
            return trace

        sys.settrace(trace)
        try:
            change(items, x)
        except KeyboardInterrupt:
            return True
        finally:
            sys.settrace(None)
        return False

    outcomes = set()
    for line in itertools.count():
        items = ft.TensorList([ft.asarray([1]), ft.asarray([2])])
        was_interrupted = interrupted(items, ft.asarray([7, 7]), iter([True] * line))
        found = [x.tolist() for x in items]
        assert found in ([[1], [2]], after)
        outcomes.add(found == after)
        if not was_interrupted:
            break
    assert outcomes == {False, True}
