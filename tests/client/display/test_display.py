"""`repr`, `str` and the HTML forms."""

import base64
import io
import re
from html.parser import HTMLParser

import numpy as np
import pytest

import fartensor as ft
from fartensor import nn
from fartensor._display import cards, summary
from tests.support.forking import ForkedServer
from tests.support.oracle import ALL_DTYPES, sample

pytestmark = pytest.mark.usefixtures("session")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.pieces = [], []
        self.feed(html)
        self.text = " ".join(self.pieces)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.pieces += [data.strip()] if data.strip() else []


def shown(thing):
    return Page(thing._repr_html_()).text


def every_form(x):
    return repr(x), str(x), shown(x)


class TestText:
    @pytest.mark.parametrize(
        "options",
        [
            {},
            {"edgeitems": 1, "threshold": 5},
            {"edgeitems": 5, "linewidth": 40, "precision": 2},
            {"threshold": 0, "sign": "+", "floatmode": "fixed"},
            {"threshold": 10**6, "formatter": {"float": "{:.1e}".format}},
        ],
        ids="-".join,
    )
    @pytest.mark.parametrize(
        "shape",
        [(), (0, 2), (7,), (1001,), (6, 200), (7, 200), (40, 1, 50), (7,) * 4, (2,) * 5],
        ids=str,
    )
    def test_it_is_numpys(self, shape, options):
        array = sample(shape, "float64")
        x = ft.asarray(array)
        with np.printoptions(**options):
            assert str(x) == str(array)
            assert str(ft.flip(x.T)) == str(np.flip(array.T))
            values = np.array2string(array, separator=", ", prefix="Tensor(", suffix=",")
            assert repr(x).startswith(f"Tensor({values},")

    @pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
    def test_every_dtype(self, dtype):
        array = sample((40, 50), dtype)
        assert str(ft.asarray(array)) == str(array)

    def test_a_computed_number_shows_all_its_digits(self):
        assert repr(ft.ones(()) / 3).startswith(f"Tensor({1 / 3},")

    def test_the_facts_move_to_a_line_of_their_own_if_they_must(self):
        assert repr(ft.arange(2)) == "Tensor([0, 1], shape=(2,), dtype=int64, device=cpu)"
        assert repr(ft.arange(2000)).splitlines() == [
            "Tensor([   0,    1,    2, ..., 1997, 1998, 1999],",
            "       shape=(2000,), dtype=int64, device=cpu)",
        ]

    def test_of_many_short_axes_only_the_first_entries_are_shown(self):
        x = ft.arange(2**7).reshape(2, 1, *[2] * 6)
        with np.printoptions(threshold=4, edgeitems=1):
            assert str(x) == "[[[[[[[[0 1]\n       [2 3]] ...] ...] ...] ...]] ...]"

    @pytest.mark.parametrize(
        "shape", [(2**28,), (2**14,) * 2, (2**7,) * 4, (2,) * 28, (4,) * 14, (7,) * 10], ids=str
    )
    def test_a_gibibyte_moves_a_few_kilobytes_in_one_round_trip(self, session, shape):
        x = ft.broadcast_to(ft.ones((), "float32"), shape)
        before = session.stats()
        assert "1., 1." in repr(x)
        after = session.stats()
        assert after.round_trips - before.round_trips == 1
        assert after.bytes_received - before.bytes_received < 8000
        assert (after.kernels, after.live_tensors) == (before.kernels, before.live_tensors)


class TestLookingChangesNothing:
    def test_a_freed_tensor(self):
        x = ft.ones(2000)
        x.free()
        assert all("HandleError: the tensor has been freed" in text for text in every_form(x))

    def test_a_closed_session(self, session):
        x = ft.ones(2000)
        session.close()
        texts = [*every_form(x), shown(session), shown(session.store)]
        assert all("the session is closed" in text for text in texts)

    def test_a_server_that_is_gone(self):
        with ForkedServer() as server, ft.connect(server.url, server.token, reconnect=0) as session:
            x = ft.ones(2000)
            session.sync()
            server.process.kill()
            assert all("UnavailableError" in text for text in every_form(x))
            session.close()  # Or the end of the block would wait for it, and raise.

    @pytest.mark.parametrize("size", [20, 2000])
    def test_a_failure_is_still_raised_once(self, session, size):
        x = ft.take(ft.ones(3), ft.full(size, 7))
        assert all("OutOfRangeError: take" in text for text in every_form(x))
        with pytest.raises(ft.OutOfRangeError):
            session.sync()
        assert all("OutOfRangeError: take" in text for text in every_form(x))
        session.sync()

    def test_a_mark_stays(self):
        x = ft.full(2000, 3)
        x **= ft.full(2000, -1)
        assert all("ArgumentError: pow" in text for text in every_form(x))
        with pytest.raises(ft.ArgumentError):
            x.numpy()
        assert "mean 3" in shown(x)

    def test_the_tape(self, monkeypatch):
        def loss(w):
            y = w * ft.arange(2000.0).reshape(40, 50)
            with monkeypatch.context() as patch:
                patch.delattr("fartensor._autograd.recording.after_op")
                patch.delattr("fartensor._autograd.recording.after_view")
                assert "requires grad" in every_form(y)[2]
            return y.sum()

        assert ft.grad(loss)(1.0).item() == 1999000

    @pytest.mark.parametrize("room", [0, 600, 3 << 20])
    def test_full_memory(self, small_session, room):
        (device,) = small_session.devices()
        x = ft.ones((1000, 1000))
        x[0, 0] = 5
        filler = ft.zeros(device.memory_limit - device.memory_used - room, "uint8")
        assert all("[[5." in text for text in every_form(x))
        assert "No statistics: OutOfMemoryError" in shown(x)
        small_session.sync()
        assert small_session.stats().live_bytes == x.nbytes + filler.nbytes

    def test_sixteen_mebibytes_are_room_enough(self, small_session):
        x = ft.arange(3 * summary.BLOCK, dtype="complex128").reshape(1024, -1)
        x[0, 0] = np.nan
        (device,) = small_session.devices()
        filler = ft.zeros(device.memory_limit - device.memory_used - (16 << 20), "uint8")
        assert "NaN 1 " in shown(x)
        filler.free()

    def test_a_device_that_lacks_the_ops(self, toy_server):
        with toy_server.connect(device="toy") as session:
            assert re.search(r"\[1\., .*No statistics: Unsupported", shown(ft.ones(2000)))
            session.sync()


class TestSummary:
    @pytest.fixture(autouse=True)
    def small_blocks(self, monkeypatch):
        monkeypatch.setattr(summary, "BLOCK", 4000)

    @pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
    def test_it_agrees_with_numpy(self, dtype):
        array = sample((67, 130), dtype)
        if array.dtype.kind not in "biu":
            array[3, :3] = np.nan, np.inf, -np.inf
        x = ft.asarray(array)
        found = summary.summarise(x.T)
        values = (abs(array) if array.dtype.kind == "c" else array).astype("float64")
        finite = values[np.isfinite(values)]
        assert (found.nans, found.infinities) == (np.isnan(values).sum(), np.isinf(values).sum())
        *figures, binned = found.distribution
        assert figures == pytest.approx([finite.min(), finite.max(), finite.mean(), finite.std()])
        assert sum(binned.counts) == finite.size
        assert binned.counts == pytest.approx(np.histogram(finite, binned.edges)[0], abs=1)
        assert f"(67, 130) · {dtype} · cpu" in shown(x)

    def test_tiles_cover_the_matrix(self):
        array = sample((130, 67), "float64")
        array[-1, -1] = np.nan
        expected = [
            [array[i : i + 3, j : j + 2].mean() for j in range(0, 67, 2)] for i in range(0, 130, 3)
        ]
        np.testing.assert_allclose(summary.summarise(ft.asarray(array)[None]).cells, expected)

    @pytest.mark.parametrize(
        ("values", "expected"),
        [
            (np.array([np.nan, np.inf]), "NaN 10 infinite 10"),
            (np.array([7, 7]), "min 7 max 7 mean 7 std 0"),
            (np.array([-1.7e308, 1.7e308]), "max 1.7e+308 mean 0 std 1.7e+308"),
            (np.array([0, 1e-320]), "min 0 max 9.9999e-321"),
            (np.array([1e9, 1e9 + 1]), "std 0.5"),
            (np.array([-128, 127], "int8"), "min -128 max 127 mean -0.5 std 127.5"),
            (np.array([0, 2**64 - 1], "uint64"), "max 18,446,744,073,709,551,615"),
            (np.array([2**62, 2**62 + 1]), "max 4,611,686,018,427,387,905"),
            (np.array([True, False]), "true 10 false 10"),
            (np.array([3 + 4j, 0]), "max 5 mean 2.5"),
        ],
    )
    def test_extremes(self, values, expected):
        assert expected in shown(ft.asarray(np.tile(values, (10, 1))))

    @pytest.mark.parametrize("shape", [(2**20, 2**20), (2,) * 30], ids=["matrix", "short axes"])
    def test_a_huge_tensor_is_sampled_and_says_so(self, monkeypatch, shape):
        monkeypatch.setattr(summary, "MAX_EXAMINED", 10_000)
        text = shown(ft.broadcast_to(ft.ones(()), shape))
        examined = re.search(r"mean 1 .*sample of ([\d,]+) of", text)[1]
        assert 2000 < int(examined.replace(",", "")) <= 10_000


class TestHtml:
    @pytest.mark.parametrize("shape", [(), (0,), (2, 0), (3,)], ids=str)
    def test_a_few_values_need_no_statistics(self, shape):
        assert "mean" not in (text := shown(ft.ones(shape)))
        assert text.startswith(f"Tensor {shape} · float64 · cpu")

    def test_a_constant_matrix_needs_no_charts(self):
        assert "img" not in dict(Page(ft.ones((9, 9))._repr_html_()).tags)

    def test_it_is_small_and_stands_alone(self, session):
        x = ft.random.default_rng(0).random((1000, 1000))
        before = session.stats()
        html = x._repr_html_()
        assert session.stats().bytes_received - before.bytes_received < 40_000
        assert session.stats().round_trips - before.round_trips == 4
        assert len(html) < 25_000
        tags = Page(html).tags
        assert not dict(tags).keys() & {"script", "style", "link", "iframe", "a"}
        assert [given["src"][:15] for _, given in tags if "src" in given] == ["data:image/png;"]

    def test_the_heat_map_is_a_picture_of_the_matrix(self):
        image = pytest.importorskip("PIL.Image")
        x = ft.eye(4, 5)
        x[3, 0] = np.nan
        data = base64.b64decode(re.search(r"base64,([^\"]+)", x._repr_html_())[1])
        pixels = np.asarray(image.open(io.BytesIO(data)))
        assert np.array_equal(pixels[..., 1] > 200, np.eye(4, 5))
        assert pixels[3, 0].tolist() == [235, 50, 80]

    def test_text_is_escaped(self):
        markup = "<script>&\"'"

        class Odd(nn.Module):
            def extra_repr(self):
                return markup

        with np.printoptions(formatter={"all": lambda value: markup}):
            pages = [Page(thing._repr_html_()) for thing in (Odd(), ft.ones(1))]
        assert all(markup in page.text and "script" not in dict(page.tags) for page in pages)

    def test_lists_modules_and_sessions_ask_nothing(self, session):
        items = ft.TensorList.reserve(100, element_shape=(-1, 3), dtype="int8")
        items[1] = ft.ones((2, 3), "int8")
        model = nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 1).requires_grad_(False))
        before = session.stats()
        assert shown(items).startswith("TensorList 100 slots, 99 unset · each (-1, 3) · int8")
        assert shown(items).endswith("0 unset 1 (2, 3) 6 B 2 to 99 unset")
        assert shown(model).startswith("Sequential 19 parameters, 4 frozen · float32 · cpu")
        assert "weight (3, 4), bias (3,) 15 1 ReLU()" in shown(model)
        assert "cpu (default)" in shown(session)
        assert (session.stats().round_trips, session.stats().ops) == (
            before.round_trips,
            before.ops,
        )
        items.close()
        assert shown(items) == "TensorList closed"

    def test_a_list_of_many_shapes_is_cut_short(self):
        items = ft.TensorList.split(ft.ones(820), range(1, 41))
        assert shown(items).endswith("29 (30,) 240 B and 10 more")

    def test_the_store_lists_its_first_names(self, monkeypatch):
        monkeypatch.setattr(cards, "MAX_ROWS", 2)
        with ForkedServer() as server, server.connect() as session:
            session.store.update({name: ft.ones((2, 3)) for name in "abc"})
            text = shown(session.store)
        assert re.search(r"3 tensors .* b \(2, 3\) float64 cpu 48 B and 1 more$", text)
