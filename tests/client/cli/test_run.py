"""`fartensor run`, with Python itself as the oracle."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import fartensor as ft
from fartensor._interop import redirection, stand_ins
from tests.support.servers import clean_environment

RUN = ("-m", "fartensor", "run")
PROBE = "import numpy\nGOT = numpy.__name__\n"
FACTS = """
import atexit, pickle, sys
class Own: pass
print(sys.argv, sys.path, __file__, __package__, __spec__ and __spec__.name, type(__loader__))
print(sorted(globals()), type(__builtins__))
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Own()))) is Own))
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text))


@pytest.fixture
def python(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = clean_environment(FARTENSOR_URL=server.url, FARTENSOR_TOKEN=server.token)

    def start(*words):
        done = subprocess.run([sys.executable, *words], env=env, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    return start


@pytest.fixture
def redirected(tmp_path, monkeypatch):
    """In this process. It gives the globals of some source that has run as a script."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("builtins.__import__", __import__)
    monkeypatch.setattr(redirection, "_importer", None)
    redirection.redirect(str(tmp_path / "app"))

    def run(source):
        exec(textwrap.dedent(source), names := {"__name__": "__main__"})
        return names

    yield run
    for name in [name for name in sys.modules if name.startswith("probe_")]:
        del sys.modules[name]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("words", "ending"),
    [
        (["app/main.py", "--profile", "-m", "--", "--help"], "import broken"),
        (["-m", "app.main", "-x"], "sys.exit(7)"),
        slow(["./app/../app/main.py"], "sys.exit('a reason')"),
        slow(["app", "1"], "raise EOFError"),
        slow(["-m", "app"], "raise OSError(32, 'pipe') from KeyError(1)"),
        slow(["app/main.py"], "raise KeyboardInterrupt"),
        slow(["app/main.py"], "def f(:"),
        slow(["app/main.py"], "sys.excepthook = lambda *x: print(x[2].tb_lineno); 1 / 0"),
        slow(["app/main.py"], "import numpy.absent"),
        slow(["-m", "absent"], ""),
    ],
)
def test_a_program_sees_and_ends_as_it_does_in_python(python, words, ending):
    program = FACTS + ending + "\n"
    write({"app/main.py": program, "app/__main__.py": program, "app/broken.py": "1 / 0\n"})
    assert python(*RUN, *words) == python(*words)


def test_every_form_of_import(redirected):
    names = redirected("""
        from math import erf
        from numpy import *
        import numpy, numpy as np, numpy.linalg as la, numpy.ma as ma, numpy.typing
        from numpy import fft, __version__
        from numpy.random import default_rng
        from numpy.lib.stride_tricks import sliding_window_view as windows
        from numpy.polynomial.legendre import leggauss
        from numpy._core import multiarray
        from numpy.testing import assert_equal, assert_raises
        def later():
            import numpy.linalg
            return numpy.linalg.norm
    """)
    for source, expected in {
        "np.zeros, numpy.sin, ones, la.inv, later()": "zeros sin ones linalg.inv linalg.norm",
        "fft.fft, default_rng, random.rand": "fft.fft random.default_rng random.rand",
        "windows, assert_equal": "lib.stride_tricks.sliding_window_view testing.assert_equal",
        "leggauss,": "polynomial.legendre.leggauss",
    }.items():
        assert eval(source, names) == tuple(eval(f"ft.{x}") for x in expected.split())
    theirs = "np.ma, np.typing, np.__version__, np._core.multiarray, np.testing.assert_raises"
    assert eval("ma, numpy.typing, __version__, multiarray, assert_raises", names) == eval(theirs)
    assert (names["erf"].__module__, "nn" in names, "str_" in names) == ("math", False, True)
    assert sys.modules["numpy"] is np
    with pytest.raises(ImportError, match="absent"):
        redirected("from numpy import absent")
    redirection.redirect(None)
    assert redirected(PROBE)["GOT"] == "numpy"


def test_only_the_programs_own_modules_get_fartensor(redirected, tmp_path, monkeypatch):
    site, metadata = "app/.venv/lib/python3/site-packages", "Name: x\nVersion: 1\n"
    own = {"beside": "app", "on_the_path": "shared", "in_its_project": "src", "by_target": "vendor"}
    installed = {"in_venv": site, "editable": "library", "target": "vendor"}
    write({f"{folder}/probe_{name}.py": PROBE for name, folder in (own | installed).items()})
    write({"vendor/t-1.dist-info/RECORD": "probe_target.py,,\n../bin/t,,\n"})
    write({"vendor/t-1.dist-info/METADATA": metadata})
    for name, folder in {"library": tmp_path / "library", "project": tmp_path}.items():
        origin = json.dumps({"url": folder.as_uri(), "dir_info": {"editable": True}})
        info = f"{site}/{name}-1.dist-info"
        write({f"{info}/direct_url.json": origin, f"{info}/METADATA": metadata})
    for folder in {*own.values(), *installed.values()}:
        monkeypatch.syspath_prepend(tmp_path / folder)
    got = {name: redirected(f"from probe_{name} import GOT")["GOT"] for name in own | installed}
    assert got == dict.fromkeys(own, "fartensor") | dict.fromkeys(installed, "numpy")


def test_a_seed_makes_libraries_repeatable_with_other_numbers(session):
    def draws():
        stand_ins.for_numpy().random.seed(4)
        return ft.random.rand(20).tolist(), np.random.rand(20).tolist()

    ours, theirs = draws()
    assert (ours, theirs) == draws()
    assert ours == np.random.RandomState(4).rand(20).tolist()
    assert not set(ours) & set(theirs)


def test_eigenvalues_are_real_where_numpys_are(session):
    ours = stand_ins.for_numpy().linalg
    for matrix in ([[2, 1], [0, 3]], [[0, 1], [-1, 0]]):
        for values in (ours.eig(matrix).eigenvalues, ours.eigvals(matrix)):
            np.testing.assert_allclose(values.numpy(), np.linalg.eigvals(matrix), strict=True)


@pytest.mark.parametrize("method", ["spawn", slow("forkserver"), slow("fork")])
def test_workers_get_fartensor_too(python, method):
    program = """
        import multiprocessing, sys
        import numpy as np
        import helper
        class Answer(tuple): pass
        def work(n):
            return Answer([type(np.ones(n)).__name__, helper.GOT, np.arange(n).sum().item()])
        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(pool.map(work, [4]))
    """
    write({"main.py": program, "helper.py": PROBE})
    assert python(*RUN, "main.py", method) == (0, "[('Tensor', 'fartensor', 6)]\n", "")


def test_the_report_comes_last_even_after_an_error(python, server):
    program = """\
        import numpy as np
        from fartensor._core import hooks
        x = np.linspace(0, 1, 100)
        print(np.sin(x).tolist()[0])
        hooks.fell_back("i0", 1600)
        x[100]
    """
    write({"main.py": program})
    status, printed, errors = python(*RUN, "--profile", "main.py")
    traceback, report = errors.split(f"\nOn cpu at {server.url}\n")
    assert (status, printed, traceback.count("main.py")) == (1, "0.0\n", 1)
    rows = [" ".join(line.split()) for line in report.splitlines()]
    for ending in ("1 main.py:4 read 800 B", "1 main.py:5 i0", "1 main.py:4 sin"):
        assert any(row.endswith(ending) for row in rows), report


@pytest.mark.long
def test_a_script_that_is_not_there(python):
    status, _, errors = python(*RUN, "absent.py")
    assert (status, errors) == (
        2,
        "fartensor run: cannot open 'absent.py': No such file or directory\n",
    )


def test_ndarray_stands_for_tensors_and_for_libraries_arrays(session):
    ndarray = stand_ins.for_numpy().ndarray
    x = ndarray((2, 3), int)
    assert [isinstance(y, ndarray) for y in (x, np.ones(1), x.sum())] == [True, True, False]
    assert type(x) is ft.Tensor
    assert ndarray.flatten(x).shape == (6,)
    tagged = type("Tagged", (ndarray,), {})
    assert isinstance(np.ones(2).view(tagged), tagged)
    assert not isinstance(x, tagged)


def test_a_programs_files_may_hold_strings(session, tmp_path):
    xp = stand_ins.for_numpy()
    xp.savez(tmp_path / "run", x=xp.ones(2), title="a run")
    with xp.load(tmp_path / "run.npz") as archive:
        assert (archive["x"].tolist(), archive["title"]) == ([1, 1], "a run")
    xp.save(tmp_path / "x", xp.arange(2))
    assert xp.load(tmp_path / "x.npy").numpy().tolist() == [0, 1]


def test_a_view_of_a_librarys_array_writes_to_it(session):
    xp, array, octets = stand_ins.for_numpy(), np.zeros((2, 2)), bytearray(1)
    xp.asarray(array)[0, 0] = xp.ravel(array)[1] = xp.split(array, 2)[1][0, 0] = 1
    xp.frombuffer(octets, "uint8")[0] = 7
    assert (array.tolist(), octets) == ([[1, 1], [1, 0]], b"\7")
    assert type(xp.array(array)) is type(xp.asarray(array, int)) is ft.Tensor
