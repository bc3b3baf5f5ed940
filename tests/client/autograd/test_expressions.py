"""The functions that are made of other ops, against finite differences."""

import pytest

import fartensor as ft
from tests.support.differences import check_gradient, tensors_in
from tests.support.expressions import EXPRESSIONS, OPERANDS, evaluate

# float32 is too coarse for differences, so here `f` is double.
REAL = {name: OPERANDS[name].astype(float) for name in ("v", "w", "m", "sq", "t", "f", "holes")}

MORE = """
    np.softmax(t, 1) | np.log_softmax(m) | np.logsumexp(m, 0) | np.topk(m, 2) | np.unstack(m)
    np.quantile(v, w[0] ** 2 / 99) | np.full((2, 7), v) | np.geomspace(v[0], v[0] * 3)
    np.pad(m, 1, constant_values=v[0]) | np.pad(v, 2, constant_values=(w[0], 1))
    np.interp(v, np.sort(w), v) | np.interp(np.arange(3.0) + v[0] * 0, np.arange(7.0), w)
    np.multiply(v, w, out=v, accumulate=True) | sq @= sq; sq | np.exp(v, out=w) * w
    np.cumprod(v, out=v) | np.log(m, where=m > 0) | np.arange(v[0], 9)
    np.random.default_rng(0).normal(v, w * w) | np.random.default_rng(0).uniform(v[0], 9) * w
    np.random.default_rng(0).permutation(m) | np.random.default_rng(0).shuffle(v); v
    np.random.default_rng(0).gamma(v * v) | abs(np.fft.rfft(v)) | np.fft.irfft(v)
    z.imag[0, 0] = v[0]; z.real | c = np.zeros(56, "uint8").view(float); c[:] = v; c[::-1]
"""
TOPICS = {**EXPRESSIONS, "more": MORE.strip().replace("\n    ", " | ").split(" | ")}

# The lines that have no gradient, and what the message has to name.
REFUSED = {
    "np.histogram(m)": "histogram",
    "np.histogram(f, 4, density=True)": "histogram",
    "np.histogram(v * 0)": "histogram",
    "np.histogram2d(v, w, (2, 3))": "histogram",
    "np.histogram2d(v, i, 2, density=True)": "histogram",
    "np.sort(np.linalg.eigvals(sq + sq.T).real)": "linalg.eigvals",
    'm.view("int16")[:] = 0; m': "view",
    'c = np.zeros(56, "uint8").view(float); c[:] = v; c[::-1]': "reinterpret",
    "np.vectorize(lambda x: max(x, 0.0))(m)": "vectorize",
    "np.real_if_close(v + 0j)": "add",
    "np.arange(v[0], 9)": "arange",
    "np.random.default_rng(0).gamma(v * v)": "random.standard_gamma",
    "abs(np.fft.rfft(v))": "fft.rfft",
    "np.fft.irfft(v)": "fft.irfft",
    "z.imag[0, 0] = v[0]; z.real": "real or imag",
}
SKIPPED = {
    'np.array([v, w], "float32")': "too coarse for differences",
    'np.nanstd(holes.astype("float32"), 1)': "too coarse for differences",
    "m[b] = 1; b[0] = True; m[b] += 1; m": "overwrites the mask, which backward needs",
    "np.nan_to_num(holes / k)": "divides by zero",
    "np.nan_to_num(f / 0, posinf=1, neginf=-1)": "divides by zero",
    "np.median(v / 0)": "divides by zero",
    "np.convolve(v, [1, np.inf])": "multiplies by infinity",
    'np.correlate(holes[0], holes[0], "full")': "multiplies by NaN",
}


def as_function(line):
    """The line as a function of the real operands that it uses, and a point for those."""
    used = [name for name in compile(line, "", "exec").co_names if name in OPERANDS]
    real = [name for name in used if name in REAL]

    def function(*xs):
        others = {name: ft.asarray(OPERANDS[name]) for name in used if name not in REAL}
        return evaluate(line, ft, others | dict(zip(real, xs, strict=True)))

    return function, [REAL[name] for name in real]


def gives_reals(function, operands):
    try:
        results = tensors_in(function(*map(ft.asarray, operands)))
        ft.fetch(*results)
    except ft.Error:
        return False
    return bool(operands) and any(x.dtype.kind == "f" for x in results)


@pytest.mark.parametrize("topic", TOPICS)
def test_gradients_are_right_or_refused_by_name(topic, server):
    faults = []
    with server.connect():  # The lines that fail on the server leave failures behind.
        for line in TOPICS[topic]:
            function, operands = as_function(line)
            if line in SKIPPED or not gives_reals(function, operands):
                continue
            try:
                if line in REFUSED:
                    with pytest.raises(ft.UnsupportedError, match=f"{REFUSED[line]}.* no gradient"):
                        check_gradient(function, *operands, order=1)
                else:
                    check_gradient(function, *operands, order=1)
            except (Exception, pytest.fail.Exception) as error:
                faults.append(f"{line}\n    {' '.join(str(error).split()):.300}")
    assert not faults, "\n".join(faults)
