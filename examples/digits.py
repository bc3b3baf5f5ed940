"""PCA and k-means on handwritten digits, run on a fartensor server and checked against NumPy.

The data is the UCI "Optical Recognition of Handwritten Digits" set (E. Alpaydin and C. Kaynak), as
scikit-learn ships it. The server is a private one unless FARTENSOR_URL is set.
"""

import sys
import time

import numpy as np
from sklearn.datasets import load_digits

import fartensor as ft

COMPONENTS = 20
CLUSTERS = 10
ITERATIONS = 30


def pca(xp, x, components):
    """The rows of `x` along its leading principal axes, and the share of the variance they keep."""
    centred = x - xp.mean(x, axis=0)
    variances, axes = xp.linalg.eigh(centred.T @ centred / (x.shape[0] - 1))
    leading = axes[:, ::-1][:, :components]
    return centred @ leading, xp.sum(variances[-components:]) / xp.sum(variances)


def kmeans(xp, points, centres, iterations):
    """Lloyd's algorithm: each point's cluster, and the sum of squared distances to the centres."""
    for _ in range(iterations):
        distances = xp.sum((points[:, None, :] - centres) ** 2, axis=2)
        labels = xp.argmin(distances, axis=1)
        members = (labels[:, None] == xp.arange(centres.shape[0])).astype(points.dtype)
        centres = members.T @ points / xp.maximum(xp.sum(members, axis=0), 1)[:, None]
    return labels, xp.sum(xp.min(distances, axis=1))


def analyse(xp, images):
    """The whole program, from NumPy data to NumPy answers. `xp` is `numpy` or `fartensor`."""
    start = time.perf_counter()
    points, kept = pca(xp, xp.asarray(images), COMPONENTS)
    labels, inertia = kmeans(xp, points, points[:CLUSTERS], ITERATIONS)
    return np.asarray(labels), float(inertia), float(kept), time.perf_counter() - start


def main():
    images, digits = load_digits(return_X_y=True)
    with ft.connect() as session:
        labels, inertia, kept, seconds = analyse(ft, images)
        stats = session.stats()
    numpy_labels, numpy_inertia, numpy_kept, numpy_seconds = analyse(np, images)

    purity = sum(np.bincount(digits[labels == k]).max() for k in np.unique(labels)) / len(digits)
    print(f"{len(images)} images of {images.shape[1]} pixels")
    print(f"PCA:       {COMPONENTS} components keep {kept:.1%} of the variance")
    print(f"k-means:   inertia {inertia:,.0f}; {purity:.1%} are their cluster's commonest digit")
    print(
        f"fartensor: {seconds * 1e3:.0f} ms, {stats.ops} ops, {stats.kernels} kernels, "
        f"round trips: {stats.round_trips}"
    )
    print(f"NumPy:     {numpy_seconds * 1e3:.0f} ms")
    same_figures = np.allclose([inertia, kept], [numpy_inertia, numpy_kept], rtol=1e-9)
    if not (same_figures and np.array_equal(labels, numpy_labels)):
        sys.exit("The answers differ from NumPy's.")
    print("The answers match NumPy's.")


if __name__ == "__main__":
    main()
