"""Matplotlib and pandas take tensors, and pandas gives them."""

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import assert_same, sample

pd = pytest.importorskip("pandas")
figure = pytest.importorskip("matplotlib.figure")
backend_agg = pytest.importorskip("matplotlib.backends.backend_agg")

PLOTS = {
    "plot": lambda axes, v, m: axes.plot(v, v**2),
    "columns": lambda axes, v, m: axes.plot(m),
    "scatter": lambda axes, v, m: axes.scatter(v, -v, s=abs(v), c=v),
    "hist": lambda axes, v, m: axes.hist(v),
    "boxplot": lambda axes, v, m: axes.boxplot(m),
    "stairs": lambda axes, v, m: axes.stairs(*np.histogram(v)),
    "errorbar": lambda axes, v, m: axes.errorbar(v, v, yerr=abs(v)),
    "fill_between": lambda axes, v, m: axes.fill_between(v, 0, v),
    "axhline": lambda axes, v, m: axes.axhline(v.max()),
    "imshow": lambda axes, v, m: axes.imshow(m),
    "contourf": lambda axes, v, m: axes.contourf(m),
}


def pixels(plot, *data):
    canvas = backend_agg.FigureCanvasAgg(figure.Figure((1, 1), dpi=80))
    plot(canvas.figure.add_axes((0, 0, 1, 1), xticks=[], yticks=[]), *data)
    canvas.draw()
    return np.array(canvas.buffer_rgba())


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_is_that_of_the_array_and_reads_no_element_alone(session, name):
    arrays = sample(100, "float64"), sample((30, 3), "float64")
    assert np.array_equal(
        pixels(PLOTS[name], *map(ft.asarray, arrays)), pixels(PLOTS[name], *arrays)
    )
    assert session.stats().round_trips < 20


@pytest.mark.parametrize(
    "build",
    [
        lambda x: pd.DataFrame(x),
        lambda x: pd.DataFrame({"a": x[:, 0], "b": x[:, 1] > 0}),
        lambda x: pd.Series(x[:, 0], index=x[:, 1]).to_frame(),
        lambda x: pd.DataFrame(index=range(50)).assign(a=x[:, 0]),
        lambda x: (pd.Series(range(50)) + x[:, 0]).to_frame(),
        lambda x: (x[:, 0] * pd.Series(range(50))).to_frame(),
        lambda x: pd.DataFrame({"a": range(50)}).iloc[x[:, 0].argsort()],
    ],
)
def test_a_frame_is_that_of_the_array(session, build):
    array = sample((50, 2), "float32")
    pd.testing.assert_frame_equal(build(ft.asarray(array)), build(array))
    assert session.stats().round_trips <= 2


def test_frames_and_series_become_tensors(session):
    frame = pd.DataFrame({"a": [1.5, -2], "b": [3, 4]})
    assert_same(ft.asarray(frame), frame.to_numpy())
    assert_same(ft.asarray(frame.b), np.array([3, 4]))
    assert ft.arange(2)[frame.a < 0].tolist() == [1]
    assert ft.asarray(frame.assign(c="text")).dtype == object


def test_what_pandas_makes_of_a_tensor_is_its_own_to_change(session):
    x = ft.asarray([1.0, 2, 3])
    series, frame = pd.Series(x), pd.DataFrame(x[:, None])
    frame["b"] = frame[0] * x
    series[0] = frame.loc[0, 0] = frame.loc[0, "b"] = 9
    assert [series.tolist(), *frame.T.to_numpy().tolist()] == [[9, 2, 3], [9, 2, 3], [9, 4, 9]]
    assert x.tolist() == [1, 2, 3]


def test_functions_of_a_series_keep_its_labels(session):
    series = pd.Series([9, np.nan, 1], index=[2, 0, 1])
    pd.testing.assert_series_equal(ft.sqrt(series), np.sqrt(series))
    assert (ft.mean(series), ft.amax(series)) == (5, 9)
    assert type(ft.asarray(series)) is type(ft.outer(series, ft.ones(1))) is ft.Tensor


def test_a_tensor_of_bools_is_a_mask_to_pandas(session):
    frame, mask = pd.DataFrame({"a": [10, 20, 30]}), ft.arange(3) > 0
    for chosen in (frame[mask].a, frame.loc[mask].a, frame.iloc[mask].a, frame.a[mask]):
        assert chosen.tolist() == [20, 30]
    frame.iloc[mask] = 1
    frame.loc[~mask, "a"] = 2
    assert frame.a.tolist() == [2, 1, 1]
    assert not isinstance(mask, np.ndarray)
