"""Times simulations and learning algorithms that other people wrote for NumPy, and checks them.

python -m benchmarks.others FOLDER [PART_OF_A_NAME ...]

FOLDER has a copy of each GitHub repository that is named below, under its own name. A program gets
fartensor as its `np`, its plots and progress bars do nothing, and it runs for fewer steps.
"""

import argparse
import io
import sys
import time
from contextlib import closing, redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean, median
from types import ModuleType

import numpy as np

import fartensor as ft
from benchmarks.functions import rest
from benchmarks.measure import ms
from tests.support.servers import Server

ROUNDS = 3
WRONG = "**WRONG**"
_FOR_SHOW = """
    cvxopt matplotlib matplotlib.animation matplotlib.cm matplotlib.collections matplotlib.colors
    matplotlib.path matplotlib.pyplot mpl_toolkits mpl_toolkits.mplot3d pandas progressbar sklearn
    sklearn.datasets terminaltables
"""


class Nothing(ModuleType):
    """Any part of a library that only shows things. As a progress bar, it gives its steps."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __getitem__(self, key):
        return self

    def __setitem__(self, key, value):
        pass

    def __call__(self, *args, **kwargs):
        return args[0] if args and isinstance(args[0], range) else self


def script(path, xp, *changes):
    source = path.read_text().replace("import numpy as", f"import {xp.__name__} as")
    for old, new in changes:
        assert old in source, f"{path} has no {old!r}"
        source = source.replace(old, new)
    exec(compile(source, str(path), "exec"), names := {"__name__": path.stem})
    return names


def simulation(name, length, shorter, result, folder, xp):
    """One of pmocz/NAME-python, by Philip Mocz."""
    path = folder / f"{name}-python" / f"{name}.py"
    return script(path, xp, (length, shorter), ("return 0", f"return {result}"))["main"]


def boids(folder, xp):
    """From rougier/from-python-to-numpy, by Nicolas Rougier."""
    names = script(folder / "from-python-to-numpy" / "code" / "boid_numpy.py", xp)

    def run():
        flock = names["Flock"](500)
        for _ in range(20):
            flock.run()
        return flock.position

    return run


def learning(fit, rows, columns, classes, folder, xp):
    """A model of eriklindernoren/ML-From-Scratch, on data of the size of its own example's."""
    sys.path.insert(0, str(folder / "ML-From-Scratch"))
    for part in ("supervised_learning", "unsupervised_learning", "deep_learning.layers"):
        import_module(f"mlfromscratch.{part}")
    for name, module in sys.modules.items():
        if name.startswith("mlfromscratch") and "np" in vars(module):
            module.np = xp
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=rows)
    data = (rng.random((classes, columns))[labels] + 0.4 * rng.random((rows, columns))) / 1.4
    package = sys.modules["mlfromscratch"]
    return lambda: fit(package, xp.array(data), xp.array(labels))


def logistic_regression(ml, x, y):
    model = ml.supervised_learning.LogisticRegression()
    model.fit(x, y)
    return model.param


def ridge_regression(ml, x, y):
    model = ml.supervised_learning.PolynomialRidgeRegression(15, 0.05, 3000, 0.001)
    model.fit(x, y)
    return model.w


def perceptron(ml, x, y):
    module = import_module("mlfromscratch.supervised_learning.multilayer_perceptron")
    model = module.MultilayerPerceptron(16, 200, 0.001)
    model.fit(x, ml.utils.to_categorical(y))
    return model.W


def boltzmann_machine(ml, x, y):
    model = ml.unsupervised_learning.RBM(50, 0.001, 25, 20)
    model.fit(x)
    return model.W


def convolutional_network(ml, x, y):
    parts, layers = ml.deep_learning, ml.deep_learning.layers
    loss = import_module("mlfromscratch.deep_learning.loss_functions").CrossEntropy
    model = parts.NeuralNetwork(import_module(f"{parts.__name__}.optimizers").Adam(), loss)
    for layer in (
        layers.Conv2D(16, (3, 3), (1, 8, 8)),
        layers.Activation("relu"),
        layers.Dropout(0.4),
        layers.BatchNormalization(),
        layers.Conv2D(32, (3, 3)),
        layers.Activation("relu"),
        layers.Flatten(),
        layers.Dense(256),
        layers.Activation("relu"),
        layers.Dense(10),
        layers.Activation("softmax"),
    ):
        model.add(layer)
    return model.fit(x.reshape(-1, 1, 8, 8), ml.utils.to_categorical(y), 1, 256)[0][-1]


def k_means(ml, x, y):
    return ml.unsupervised_learning.KMeans(3, 20).predict(x)


def gaussian_mixture(ml, x, y):
    return ml.unsupervised_learning.GaussianMixtureModel(3, 10).predict(x)


def naive_bayes(ml, x, y):
    model = ml.supervised_learning.NaiveBayes()
    model.fit(x, y)
    return model.predict(x)


PROGRAMS = {
    "Flocking": partial(simulation, "activematter", "Nt = 200", "Nt = 10", "theta"),
    "Finite volumes": partial(simulation, "finitevolume", "tEnd = 2", "tEnd = 0.1", "rho"),
    "Lattice Boltzmann": partial(simulation, "latticeboltzmann", "Nt = 4000", "Nt = 30", "F"),
    "N bodies": partial(simulation, "nbody", "= 10.0", "= 5.0", "KE_save[:50]"),
    "Smoothed particles": partial(simulation, "sph", "tEnd = 12", "tEnd = 1.2", "pos"),
    "Spectral Navier-Stokes": partial(
        simulation, "navier-stokes-spectral", "tEnd = 1", "tEnd = 0.003", "wz"
    ),
    "Boids": boids,
    "Logistic regression": partial(learning, logistic_regression, 100, 4, 2),
    "Ridge regression": partial(learning, ridge_regression, 366, 1, 10),
    "Multilayer perceptron": partial(learning, perceptron, 1078, 64, 10),
    "Boltzmann machine": partial(learning, boltzmann_machine, 500, 784, 1),
    "Convolutional network": partial(learning, convolutional_network, 1078, 64, 10),
    "k-means": partial(learning, k_means, 100, 2, 3),
    "Gaussian mixture": partial(learning, gaussian_mixture, 100, 2, 3),
    "Naive Bayes": partial(learning, naive_bayes, 100, 64, 10),
}


def timed(make, folder, xp):
    """From the first upload until the result is a NumPy array."""
    program = make(folder, xp)
    xp.random.seed(1)
    rest()
    with redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
        start = time.perf_counter()
        result = np.asarray(program())
        return time.perf_counter() - start, result


def measure(make, folder):
    """NumPy's seconds, ours, and a remark. The first round is a warm-up."""
    rounds = [[timed(make, folder, xp) for xp in (np, ft)] for _ in range(1 + ROUNDS)]
    is_right = all(np.allclose(found, expected, 1e-4, 1e-7) for (_, expected), (_, found) in rounds)
    theirs, ours = (median(seconds for seconds, _ in x) for x in zip(*rounds[1:], strict=True))
    return theirs, ours, "" if is_right else WRONG


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help="only the programs whose names have one of these")
    options = parser.parse_args()
    sys.modules |= {name: Nothing(name) for name in _FOR_SHOW.split()}
    print("| Program | NumPy | Speed | Round trips |\n|---|---|---|---|")
    speeds, remarks = [], []
    with Server() as server:
        for name, make in PROGRAMS.items():
            if any(part in name for part in options.parts or [""]):
                with closing(server.connect()) as session:
                    theirs, ours, remark = measure(make, options.folder)
                    trips = session.stats().round_trips // (1 + ROUNDS)
                speeds.append(theirs / ours)
                remarks.append(remark)
                speed = f"{speeds[-1]:.2f}x {remark}".strip()
                print(f"| {name} | {ms(theirs)} | {speed} | {trips:,} |", flush=True)
    print(f"| Geometric mean | | {geometric_mean(speeds):.2f}x | |")
    return int(WRONG in remarks)


if __name__ == "__main__":
    raise SystemExit(main())
