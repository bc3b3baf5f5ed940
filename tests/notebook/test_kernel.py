"""The tour, and what else happens in a real kernel."""

import re

import pytest

pytest.importorskip("ipykernel")
nbformat = pytest.importorskip("nbformat")

from tests.support.forking import ForkedServer  # noqa: E402
from tests.support.kernels import Kernel, complaints  # noqa: E402
from tests.support.manual import ROOT  # noqa: E402

TOUR = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)
CELLS = [cell for cell in TOUR.cells if cell.cell_type == "code"]
START = "import fartensor as ft; session = ft.connect()"


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with ForkedServer() as server, Kernel(server, tmp_path_factory.mktemp("kernel")) as started:
        yield started


@pytest.fixture
def impatient(kernel):
    """A kernel whose progress bars have no delay."""
    kernel.result(
        f"{START}; usual, ft._link.progress.DELAY_SECONDS = ft._link.progress.DELAY_SECONDS, 0"
    )
    yield kernel
    kernel.result("ft._link.progress.DELAY_SECONDS = usual")


def test_the_tour_is_committed_without_outputs():
    nbformat.validate(TOUR)
    assert not any(cell.outputs or cell.execution_count for cell in CELLS)


def test_the_tour_runs_and_a_restarted_kernel_finds_its_tensors(kernel):
    pytest.importorskip("matplotlib")
    pytest.importorskip("pandas")
    outputs = [output for cell in CELLS for output in kernel.run(cell.source)]
    assert not complaints(outputs)
    shown = [output["data"] for output in outputs if "data" in output]
    assert sum("image/png" in data for data in shown) == 2
    html = "".join(data.get("text/html", "") for data in shown)
    for expected in ["Heat map", "OutOfRangeError", "97 parameters", "(default)", "tour.losses"]:
        assert expected in html
    assert re.search(r"called at In\[\d+\]:1\)", html)
    assert re.search(r">In\[\d+\]:3<.*>read<.*fused: sin, multiply", html)
    assert any("'round_trips': 1}" in data["text/plain"] for data in shown)
    assert kernel.result("bool(losses[-1] < losses[0] / 10)") == "True"
    total = kernel.result("abs(waves).sum().item()")

    kernel.restart()
    assert kernel.result("'waves' in globals()") == "False"
    assert kernel.result(f"{START}; abs(session.store['tour.waves']).sum().item()") == total


def test_completion_and_probing_cause_no_traffic(kernel):
    kernel.result(f"{START}; t = ft.ones((9, 9)); l = ft.TensorList([t]); d = t.device")
    kernel.result("session.sync(); sent = session._link.bytes_sent")
    for typed, offered in [
        ("t.", "cumsum"),
        ("t.T.", "numpy"),
        ("t.imag.", "shape"),
        ("l.", "stack"),
        ("d.", "memory_used"),
        ("session.store.", "describe"),
    ]:
        matches = kernel.client.complete(typed, reply=True)["content"]["matches"]
        assert offered in [match.rpartition(".")[2] for match in matches]
    told = kernel.client.inspect("ft.Tensor.cumsum", reply=True)["content"]["data"]["text/plain"]
    assert "The running sum" in told
    probes = "('_ipython_canary_method_should_not_exist_', '_ipython_display_', '_repr_png_')"
    assert kernel.result(f"any(hasattr(x, name) for x in (t, l) for name in {probes})") == "False"
    # Anything queued leaves with the first sync, which would then be longer than the second.
    kernel.result("session.sync(); once = session._link.bytes_sent; session.sync()")
    assert kernel.result("(once - sent) - (session._link.bytes_sent - once)") == "0"


def test_the_extension_gives_cells_fartensor_until_it_is_unloaded(kernel):
    cell = "import numpy as np; type(np.linalg.inv(np.eye(2))).__name__"
    kernel.result("%load_ext fartensor")
    assert kernel.result(cell) == "'Tensor'"
    assert kernel.result("np.ma.core.np.__name__") == "'numpy'"
    kernel.result("%unload_ext fartensor")
    assert kernel.result(cell) == "'ndarray'"


def test_work_goes_on_after_an_interrupt(impatient):
    impatient.result("kept = ft.eye(700); session.sync()")
    cell = "y = kept\nfor _ in range(10_000):\n    y = y @ kept\ny.sum().item()"  # Minutes of work.

    def interrupt_the_wait(output):
        if output["kind"] == "display_data":
            assert output["data"]["text/plain"].startswith("waiting for the server")
            impatient.interrupt()

    outputs = impatient.run(cell, interrupt_the_wait)
    assert [x["ename"] for x in complaints(outputs)] == ["KeyboardInterrupt"]
    assert impatient.result("(kept + 1).sum().item()") == "490700.0"
    assert "CancelledError" in impatient.result("y")
    assert [x["ename"] for x in complaints(impatient.run("y.numpy()"))] == ["CancelledError"]


def test_a_bar_is_one_output_that_ends_empty(impatient):
    outputs = impatient.run("import numpy as np; x = ft.asarray(np.ones(1 << 20))")
    assert [x["kind"] for x in outputs] == ["display_data"] + ["update_display_data"] * (
        len(outputs) - 1
    )
    assert len({x["transient"]["display_id"] for x in outputs}) == 1
    assert "<progress" in outputs[0]["data"]["text/html"]
    assert not any(outputs[-1]["data"].values())
