"""What only the server can see: which ops fail, when it is raised, and what is left."""

import inspect
import re
import subprocess
import sys

import numpy as np
import pytest

import fartensor as ft
from fartensor_protos.limits import MAX_TRACKED_MARKS
from tests.support.expressions import EXPRESSIONS, OPERANDS, evaluate
from tests.support.oracle import LARGE
from tests.support.servers import clean_environment

pytestmark = pytest.mark.usefixtures("session")
either_size = pytest.mark.parametrize("size", [4, LARGE])


def failing(size):
    return ft.full(size, 2) ** ft.full(size, -1)


@either_size
def test_a_failure_spoils_only_what_is_computed_from_it(size, session):
    good = ft.ones(size) * 2
    bad, line = ft.full(size, 2) ** ft.full(size, -1), inspect.currentframe().f_lineno
    spoiled = [bad, (bad + 1) * good, bad[::2], bad.copy(), ft.concat([good, bad]).sum()]
    good += 1
    for tensor in spoiled * 2:
        with pytest.raises(ValueError, match=rf"^pow: .*{re.escape(__file__)}:{line}\)$"):
            tensor.numpy()
    assert good[-1].item() == 3


@either_size
def test_sync_raises_each_failure_once_earliest_first(size, session):
    ft.ones(size) + 1
    first = failing(size)
    ft.zeros((10**6, 10**6))
    read = ft.linalg.eigh(ft.full((3, 3), np.nan))[0]
    first + 1
    with pytest.raises(ft.LinAlgError):
        read.numpy()
    with pytest.raises(ft.ArgumentError):
        session.sync()
    with pytest.raises(ft.OutOfMemoryError):
        session.sync()
    session.sync()


@either_size
def test_a_failed_write_keeps_the_old_contents_and_marks_the_storage(size, session):
    x = ft.full(size, 3)
    view = x[:2]
    exponents = ft.full(size, 2)
    exponents[-1] = -1
    x **= exponents
    used = view + 1
    x[0] = 5  # A partial write fails too.
    assert "ArgumentError: pow" in repr(view)  # This does not clear the mark.
    with pytest.raises(ft.ArgumentError):
        view.numpy()
    assert np.array_equal(x.numpy(), np.full(size, 3))
    assert (view + 1).tolist() == [4, 4]
    with pytest.raises(ft.ArgumentError):
        used.numpy()


@either_size
def test_sync_clears_the_mark_that_it_raises(size, session):
    x = ft.zeros(size, int)
    bad = failing(size)
    for _ in range(2):  # A lost write is news, even when its cause is not.
        x += bad
        with pytest.raises(ft.ArgumentError):
            session.sync()
        assert not x.any()


@either_size
def test_a_full_overwrite_clears_the_mark(size, session):
    x = ft.zeros(size, int)
    x[:1] = failing(1)
    x[::-1] = 7
    assert x.min().item() == 7
    with pytest.raises(ft.ArgumentError):
        session.sync()


@either_size
@pytest.mark.parametrize(
    "tell", [lambda a, bad: a.numpy(), lambda a, bad: a.sum().item(), lambda a, bad: bad.numpy()]
)
def test_each_tensor_that_lost_a_write_raises(size, tell):
    a, b, bad = ft.zeros(size, int), ft.zeros(size, int), failing(size)
    for _ in range(2):
        a += bad
        b += bad
    b.sum()
    with pytest.raises(ft.ArgumentError):
        tell(a, bad)
    with pytest.raises(ft.ArgumentError):
        b.numpy()
    assert not b.any()
    a.zero_()


def test_a_read_clears_the_marks_that_it_came_by_and_sync_the_rest(session):
    marked, bad = [ft.zeros(2, int) for _ in range(4)], failing(2)
    for x in marked:
        x += bad
    with pytest.raises(ft.ArgumentError):
        (marked[0] * 2 + marked[1]).numpy()
    assert (marked[0] + marked[1]).tolist() == [0, 0]
    with pytest.raises(ft.ArgumentError):
        session.sync()
    assert (marked[2] + marked[3]).tolist() == [0, 0]


def test_a_loop_that_updates_by_hand_recovers():
    w, v, b, raised = ft.zeros(3), ft.zeros(3), ft.zeros(()), []
    for step in range(8):
        loss = w[ft.asarray([9 if step == 1 else 0])].sum() + b
        v += loss + 1
        w -= v
        b -= loss
        try:
            loss.item()
        except IndexError:
            raised.append(step)
    assert raised == [1, 2]  # The cause, and then the writes that it cost.


def test_marks_past_the_limit_are_still_raised(session):
    bad = failing(1)
    marked = [ft.zeros(1, int).__iadd__(bad) for _ in range(MAX_TRACKED_MARKS + 2)]
    for x in marked[-2:]:
        with pytest.raises(ft.ArgumentError):
            x.numpy()
        assert x.item() == 0


@either_size
def test_a_full_overwrite_mends_a_result_that_could_not_be_made(size):
    x = failing(size)
    x[0] = 1
    with pytest.raises(ft.ArgumentError):
        x.numpy()
    x[...] = 7
    assert x.min().item() == 7


BAD_WRITE = "x = ft.zeros(3)\nx[ft.asarray([9])] = 1\n"


def test_a_failure_that_nobody_read_is_shown_at_exit(server, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import fartensor as ft\n{BAD_WRITE}"
        "try:\n    ft.ones(1)[ft.asarray([5])].numpy()\nexcept IndexError:\n    pass\n"
        "for _ in range(3):\n    ft.zeros(3)[ft.asarray([7])]\n"
    )
    env = clean_environment(FARTENSOR_URL=server.url, FARTENSOR_TOKEN=server.token)
    shown = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True).stderr
    first, second, rest = shown.splitlines()[-3:]
    assert re.fullmatch(r"  OutOfRangeError: assign: .*\b9\b.*script.py:3\)", first)
    assert second.endswith("script.py:9)")
    assert rest == "  2 more"
    assert "script.py:5" not in shown


def test_so_it_is_when_a_forked_worker_ends(server):
    source = (
        "import multiprocessing, fartensor as ft\n"
        f"def work(): exec({BAD_WRITE!r})\n"
        "worker = multiprocessing.get_context('fork').Process(target=work)\n"
        "worker.start(), worker.join()"
    )
    env = clean_environment(FARTENSOR_URL=server.url, FARTENSOR_TOKEN=server.token)
    done = subprocess.run([sys.executable, "-c", source], env=env, capture_output=True, text=True)
    assert done.stderr.count("OutOfRangeError: assign") == 1


def test_closing_shows_it(server, capsys):
    other = server.connect()
    ft.zeros(3, device=other.devices()[0])[ft.asarray([9], device=other.devices()[0])] = 1
    other.close()
    assert "OutOfRangeError: assign" in capsys.readouterr().err


def test_leaving_a_block_raises_it(server, session, capsys):
    for block in (session, server.connect()):
        with pytest.raises(IndexError, match=r"assign: .*<string>:2") as raised, block:
            exec(BAD_WRITE + "failing(1)")
        assert raised.value.__notes__[0].startswith("Also: ArgumentError: pow")
    assert (session.closed, block.closed, capsys.readouterr().err) == (False, True, "")


def test_a_block_that_raises_keeps_its_own_exception(server, capsys):
    with pytest.raises(KeyError), server.connect():
        exec(BAD_WRITE + "{}[0]")
    assert "OutOfRangeError: assign" in capsys.readouterr().err


def test_a_write_by_index_is_never_a_full_overwrite(session):
    x = ft.zeros(2, int)
    x[:1] = failing(1)
    x[[0]] = 7
    with pytest.raises(ft.ArgumentError):
        x.numpy()
    assert x.tolist() == [0, 0]


def test_the_place_is_the_callers_even_through_the_librarys_own_functions():
    source = "import fartensor as ft\n\nx = ft.ones_like(ft.empty((10**6, 10**6)))"
    names = {}
    exec(compile(source, "dir with spaces/notebook é.py", "exec"), names)
    with pytest.raises(MemoryError, match=r"^ones_like: .*dir with spaces/notebook é\.py:3"):
        names["x"].numpy()
    with pytest.raises(MemoryError, match=r"^empty: .*é\.py:3"):
        names["x"].device.session.sync()


def test_a_loop_that_keeps_failing_leaves_a_bounded_record(session):
    base, exponent = ft.full(1, 2), ft.full(1, -1)
    for _ in range(1100):
        last = base**exponent
    with pytest.raises(ft.ArgumentError):
        last.numpy()
    for _ in range(1024):
        with pytest.raises(ft.ArgumentError):
            session.sync()
    session.sync()


@pytest.mark.parametrize(
    ("kind", "builtin"),
    [
        (ft.ShapeError, ValueError),
        (ft.DeviceError, ValueError),
        (ft.HandleError, ValueError),
        (ft.LimitError, ValueError),
        (ft.DTypeError, TypeError),
        (ft.OutOfRangeError, IndexError),
        (ft.AxisError, ValueError),
        (ft.NotFoundError, KeyError),
        (ft.UnsupportedError, NotImplementedError),
        (ft.OutOfMemoryError, MemoryError),
        (ft.LinAlgError, np.linalg.LinAlgError),
        (ft.AuthError, PermissionError),
        (ft.UnavailableError, ConnectionError),
        (ft.SessionLostError, ConnectionError),
        (ft.CancelledError, Exception),
    ],
)
def test_error_classes(kind, builtin):
    error = kind("the message")
    assert isinstance(error, ft.Error)
    assert isinstance(error, builtin)
    assert str(error) == "the message"


def is_among(result, operands):
    """Whether it is an `out` that was given by position."""
    return any(result._storage is x._storage for x in operands)


@pytest.mark.parametrize("topic", sorted(EXPRESSIONS.keys() - {"assignment"}))
def test_no_function_of_a_failed_tensor_can_be_read_the_second_time(topic, session):
    """A function that writes into a tensor of its own would leave that only marked."""
    faults = []
    for line in EXPRESSIONS[topic]:
        used = OPERANDS.keys() & compile(line, "", "exec").co_names
        if ";" in line or "out=" in line:
            continue
        for spoiled in used:
            tensors = {name: ft.asarray(OPERANDS[name]) for name in used}
            tensors[spoiled] = tensors[spoiled][None][ft.asarray([1])][0]
            try:
                result = evaluate(line, ft, tensors)
            except Exception:  # It waits, or is there to be refused.
                continue
            for part in result if isinstance(result, tuple | list) else [result]:
                if isinstance(part, ft.Tensor) and fails(part) and not fails(part):
                    faults += [] if is_among(part, tensors.values()) else [line]
    while fails(session.sync):
        pass
    assert not faults


def fails(what):
    try:
        what() if callable(what) else what.numpy()
    except ft.Error:
        return True
    return False
