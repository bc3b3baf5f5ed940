"""Unmodified scikit-learn, SciPy and einops, on remote tensors."""

import re
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import einops
import numpy as np
import pytest
import sklearn
import xarray
from scipy import fft, optimize, signal, sparse, special, stats
from skimage import measure
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.datasets import load_diabetes, load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import fartensor as ft
from tests.support.oracle import assert_same, sample, waits

NEW_SKLEARN = np.lib.NumpyVersion(version("scikit-learn")) >= "1.8.0"
NEW_SCIPY = np.lib.NumpyVersion(version("scipy")) >= "1.17.0"


@pytest.fixture(
    params=["session", pytest.param("gpu_session", marks=[pytest.mark.gpu, pytest.mark.long])]
)
def either_session(request):
    return request.getfixturevalue(request.param)


def compare(session, program, *arrays, rtol=1e-7, may_download=False):
    """`program` gives a list. On tensors it gives NumPy's values, and leaves the data there."""
    expected = program(*arrays)
    tensors, before = [ft.asarray(x) for x in arrays], session.stats().bytes_received
    with sklearn.config_context(array_api_dispatch=NEW_SKLEARN):
        actual = program(*tensors)
    assert may_download or session.stats().bytes_received - before < arrays[0].nbytes / 2
    for ours, theirs in zip(actual, expected, strict=True):
        if isinstance(ours, ft.Tensor):
            assert_same(ours, theirs, rtol)
        else:
            assert np.size(theirs) < 10, "a result was computed on the client"
            np.testing.assert_allclose(ours, theirs, rtol)


@pytest.mark.skipif(not NEW_SKLEARN, reason="older releases support less of the standard")
class TestScikitLearn:
    @pytest.mark.parametrize("solver", ["full", "covariance_eigh", "randomized"])
    def test_pca(self, session, solver):
        def program(x):
            options = {"power_iteration_normalizer": "QR", "random_state": 0}
            pca = PCA(8, svd_solver=solver, whiten=True, **options)
            points = pca.fit_transform(x)
            return [points, pca.explained_variance_, pca.inverse_transform(points), pca.score(x)]

        compare(session, program, load_digits().data)

    def test_ridge(self, either_session):
        def program(x, y):
            ridge = Ridge(0.1, solver="svd").fit(x, y)
            return [ridge.coef_, ridge.intercept_, ridge.predict(x), ridge.score(x, y)]

        compare(either_session, program, *load_diabetes(return_X_y=True))

    def test_linear_discriminant_analysis(self, session):
        def program(x, y):
            lda = LinearDiscriminantAnalysis().fit(x, y)
            return [lda.predict(x), lda.predict_proba(x), abs(lda.transform(x)), lda.score(x, y)]

        compare(session, program, *load_digits(return_X_y=True))

    @pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
    def test_gaussian_mixture(self, session, covariance):
        def program(x):
            options = {"init_params": "random_from_data", "random_state": 0}
            mixture = GaussianMixture(3, covariance_type=covariance, **options).fit(x)
            return [mixture.means_, mixture.covariances_, mixture.predict(x), mixture.bic(x)]

        compare(session, program, np.tile(load_wine().data, (8, 1)), rtol=1e-6)

    def test_a_cross_validated_pipeline(self, session):
        def program(x, y):
            model = make_pipeline(
                StandardScaler(), PCA(20, svd_solver="full"), LinearDiscriminantAnalysis()
            )
            search = GridSearchCV(model, {"pca__n_components": [5, 20]}, cv=3, error_score="raise")
            scores = cross_val_score(model, x, y, cv=3, error_score="raise")
            return [scores, search.fit(x, y).predict(x), search.best_score_]

        compare(session, program, *load_digits(return_X_y=True))

    def test_splits_scalers_and_metrics(self, session):
        def program(x, y):
            x, _, y, _ = train_test_split(MinMaxScaler().fit_transform(x), y, random_state=0)
            guess = (x[:, 20] * 9).astype(y.dtype)
            return [
                metrics.pairwise.rbf_kernel(x[:50], x),
                metrics.accuracy_score(y, guess),
                metrics.f1_score(y, guess, average="macro"),
                metrics.mean_squared_error(x[:, 1], x[:, 2]),
            ]

        compare(session, program, *load_digits(return_X_y=True))


@pytest.mark.skipif(not NEW_SCIPY, reason="older releases support less of the standard")
class TestSciPy:
    X = sample((3, 2000), "float64")

    def test_special(self, session):
        def program(x):
            return [special.logsumexp(x, 1), special.softmax(x, 0), special.log_softmax(x)]

        compare(session, program, self.X)
        # For any library but a few, SciPy computes these with NumPy and sends the result back.
        functions = (special.erf, special.expit, special.gammaln, special.ndtr)
        compare(session, lambda x: [f(x) for f in functions], self.X, may_download=True)

    def test_stats(self, either_session):
        def program(x):
            return [
                *stats.describe(x, axis=1)[2:],
                *[f(x, axis=1) for f in (stats.zscore, stats.sem, stats.variation, stats.iqr)],
                stats.gmean(abs(x)),
                stats.entropy(abs(x), axis=1),
                stats.moment(x, 3, axis=1),
                stats.rankdata(x // 1, axis=1),
                stats.trim_mean(x, 0.1, axis=1),
                stats.quantile(x, 0.3, axis=1),
                *stats.ttest_ind(x[0], x[1]),
                *stats.pearsonr(x[0], x[1]),
                *stats.normaltest(x[0] + x[1] + x[2]),
            ]

        compare(either_session, program, self.X, may_download=True)

    def test_signal_and_fft(self, session):
        def program(x):
            return [
                signal.fftconvolve(x, x[:2, :40]),
                signal.oaconvolve(x[0], x[1, :30], "same"),
                signal.convolve(x[0], x[1, :9]),
                signal.correlate(x[0], x[1], method="fft"),
                signal.hilbert(x),
                signal.resample(x, 150, axis=1),
                signal.envelope(x[0]),
                *signal.freqz(x[0, :8], worN=64),
                fft.irfft2(fft.rfft2(x)),
            ]

        compare(session, program, self.X, may_download=True)


def test_einops(session):
    from einops import array_api

    def program(x):
        results = [einops.einsum(x, x, "b h w, b h v -> b w v")]
        for api in (einops, array_api) if isinstance(x, ft.Tensor) else (einops, einops):
            packed, shapes = api.pack([x, x[:, 0]], "b * w")
            results += [
                api.rearrange(x, "b (h two) w -> h (b w) two", two=2),
                api.rearrange([x, x], "n b h w -> b (n h) w"),
                api.reduce(x, "b h (w 4) -> b w", "mean"),
                api.repeat(x, "b h w -> b (h 2) w 3"),
                packed,
                *api.unpack(packed, shapes, "b * w"),
            ]
        return results

    compare(session, program, sample((3, 6, 8), "float64"))


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B"])
def test_scipy_minimises_with_one_wait_for_each_evaluation(session, method):
    both = ft.value_and_grad(lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum())
    with waits() as counted:
        found = optimize.minimize(lambda x: ft.fetch(*both(x)), [0.0] * 5, jac=True, method=method)
    np.testing.assert_allclose(found.x, 1, atol=1e-3)
    assert counted.trips == found.nfev


def test_libraries_without_the_standard_take_tensors_as_they_come(session):
    x = ft.asarray(values := sample((40, 2), "float64"))
    assert (
        KMeans(2, random_state=0).fit(x).inertia_ == KMeans(2, random_state=0).fit(values).inertia_
    )
    banded = sparse.diags([ft.ones(4), ft.ones(5)], [-1, 0])
    assert (banded.toarray() == np.eye(5) + np.eye(5, k=-1)).all()
    assert measure.label((x > 0).astype(int)).tolist() == measure.label(values > 0).tolist()


@pytest.mark.skipif(not NEW_SCIPY, reason="older releases support less of the standard")
def test_with_the_standard_scipy_wants_all_arguments_of_one_library(session):
    x, coefficients = ft.asarray(values := sample(99, "float64")), signal.butter(4, 0.1)
    with pytest.raises(TypeError, match="Multiple namespaces"):
        signal.filtfilt(*coefficients, x)
    filtered = signal.filtfilt(*map(ft.asarray, coefficients), x)
    assert_same(filtered, signal.filtfilt(*coefficients, values), 1e-9)


def test_xarray_computes_on_the_server(session):
    def program(x):
        data = xarray.DataArray(x, {"time": np.arange(len(x))}, ("time", "place"))
        anomaly = data - data.mean("time")
        results = [
            anomaly.std("place"),
            anomaly.sel(time=slice(5, 9)).where(data > 0),
            data.rolling(time=3).mean(),
            data.groupby(data.time % 4).max(),
            data.weighted(abs(data)).mean("place"),
            xarray.concat([data, anomaly], "run").cumsum("time"),
        ]
        return [result.data for result in results]

    compare(session, program, sample((400, 6), "float64"))


@pytest.mark.skipif(not NEW_SCIPY, reason="older releases support less of the standard")
def test_the_functions_that_the_manual_lists_stay_on_the_server(session):
    page = (Path(__file__).parents[3] / "docs/numpy.md").read_text()
    table = page.partition("stay on the server:\n\n")[2].partition("\n\n")[0]
    rows = [re.findall(r"`(\w+)`", row) for row in table.splitlines()[2:]]
    assert len(rows) == 5
    for module, *names in rows:
        for name in names:
            function = getattr(import_module(f"scipy.{module}"), name)
            of_two = re.search("ttest|pearson|oneway|bartlett|levene|convolve", name)
            given = [abs(sample(40_000, "float64", seed)) for seed in range(1 + bool(of_two))]
            before = session.stats().bytes_received
            found = function(*map(ft.asarray, given))
            assert session.stats().bytes_received - before < given[0].nbytes / 2, name
            first = [x[-1] if isinstance(x, tuple) else x for x in (found, function(*given))]
            np.testing.assert_allclose(*map(np.asarray, first), 1e-6, 1e-9, err_msg=name)
