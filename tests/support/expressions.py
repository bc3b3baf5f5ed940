"""Lines of NumPy code, each of which must give the same on tensors once `np` is fartensor.

A line may be several statements; its value is that of the last. One that NumPy refuses must be
refused with an error that the same `except` would catch.
"""

import numpy as np

from tests.support.oracle import sample

_holes = sample((4, 5), "float64", 7)
_holes[[0, 0, 2], [1, 3, 1]] = _holes[3] = np.nan

OPERANDS = {
    "v": sample(7, "float64"),
    "w": sample(7, "float64", 1),
    "m": sample((4, 5), "float64", 2),
    "sq": sample((4, 4), "float64", 3),
    "t": sample((2, 3, 4), "float64", 4),
    "f": sample((4, 5), "float32", 5),
    "z": sample((3, 4), "complex128", 6),
    "i": np.array([3, 0, 3, 1, 2, 3, 0]),
    "k": sample((4, 5), "int32", 8),
    "u": np.array([250, 3, 7], "uint8"),
    "b": sample((4, 5), bool, 9),
    "holes": _holes,
    "e": np.zeros((0, 3)),
}

_TABLE = {
    "indexing": """
        v[i] | v[[0, -1]] | v[[]] | v[range(3)] | m[i] | m[:, i] | m[i, i] | m[i[:, None], i]
        t[0, :, i] | t[:, 0, i] | t[..., i] | t[[0, 1], :, [1, 2]] | t[None, [1], ..., None]
        t[[1], None, [2]] | t[1, [0, 2], 1:] | t[:, [[0], [1]], [0, 3]] | t[0, ..., [1, 2], 0]
        m[b] | m[b[:, 0]] | m[:, b[0]] | m[m > 0] | t[t[..., 0] > 0] | t[1, :, t[0, 0] > 0]
        m[[True, False, True, False]] | m[True] | m[False] | m[m.sum() > 0] | m[b & False]
        m[b[:, 0], 2] | m[np.nonzero(b)] | m[np.ix_([0, 2], b[0])] | e[e > 0] | v[u[1:2]]
        v[v.argmax()] | m[i[0], i[1]] | m[i[0]] | m[i[0], 1:] | v[[i[0], i[3]]] | m[i[0], ..., i[1]]
        v[[7]] | v[i + 7] | v[v] | v[[0.5]] | m[i, i[:2]] | m[b.T] | v[i, i] | v[b] | e[[0]]
        m.flat[3] | m.T.flat[2:9] | np.stack(list(m.T.flat)) | m.item(7) | m.item(1, 2)
    """,
    "assignment": """
        v[i] = w; v | v[i] = 0; v | v[i] += 1; v | v[i[::-1]] = v; v | m[:, i] = w; m
        m[b] = 0; m | m[b] = -m[b]; m | m[b] *= 2; m | k[b] = 2.7; k | m[b[:, 0]] = v[:5]; m
        m[b] = m.sum(); m | k[b] = np.float64(2.5); k | m[b] = [1.5]; m | m[m > 99] = v[:0]; m
        m.T[i, i % 2] = w; m | t[0, :, i] = m[0, :3]; t | t[..., [0]] = t[None, ..., 1:2]; t
        m[i[0]] = 1; m | m[i[0], i[1]] += 1; m | m[i[0]][2] = 9; m | m[:, b[0]] = 1; m
        m[b] = v[:2]; m | v[i] = w[:2]; v | u[u > 5] = 300; u | v[[9]] = 1; v | v[i + 7] = 1; v
        b[b] = False; b | m[b] = 1; b[0] = True; m[b] += 1; m | m[b]; b[0] = True; m[b]
        np.add.at(v, i, w); v | np.add.at(k, (i, i), 1); k | np.maximum.at(m, i, v[:5]); m
        np.subtract.at(v, i, 2); v | np.multiply.at(v, slice(2), 3); v | np.add.at(v, v > 0, 1); v
        np.put(m, [0, 7], [1, 2]); m | np.put_along_axis(m, m.argmax(1)[:, None], 0, 1); m
        np.fill_diagonal(m, 3); m | np.copyto(m, f, where=b); m | m.fill(2); m | m.sort(0); m
        m.T.flat[::3] = 0; m | np.broadcast_to(v, (2, 7))[...] = 1 | m[0] = m[1][::-1]; m
    """,
    "creation": """
        np.array(m) | np.array([v, w], "float32") | np.array([[v[0], 1], [2, w[0]]])
        np.array(v, ndmin=3) | c = np.array(v); c[0] = 9; v | np.copy(m) | np.ascontiguousarray(m.T)
        np.zeros_like(k, shape=3) | np.full_like(f, 2, shape=(1, 2)) | np.ones((2, 3), order="F")
        np.full_like(m, m[0]) | np.full_like(m.T, v[:4])
        np.identity(3) | np.diag(v) | np.diag(i, -2) | np.diag(m, 1) | np.diag(t) | np.tri(3, 4, -1)
        np.vander(v) | np.vander(i, 3, increasing=True) | np.fromiter(range(4), "int8")
        np.logspace(0, 2, 5) | np.geomspace(1, 1000, 4) | np.geomspace(-1, -8, 3, endpoint=False)
        np.linspace(0, 1, 5, retstep=True) | np.linspace(v.min(), v.max(), 4)
        np.mgrid[:3, 1:2:3j] | np.mgrid[0:1:0.25] | np.ogrid[:2, :3] | np.indices((2, 3))
        np.meshgrid(v, i, sparse=True) | np.fromfunction(lambda a, b: a * b, (2, 3))
        np.r_[v, 0, 1:4] | np.r_[u, 1] | np.c_[v, i] | np.c_[m, np.ones(4)]
        np.triu_indices(4, 1) | np.tril_indices(3, 0, 5) | np.diag_indices(3)
    """,
    "rearranging": """
        m.ravel() | m.T.flatten() | np.ravel(m, "F") | m.reshape(5, 4, order="F")
        t.reshape([4, 6]) | c = m.flatten(); c[0] = 9; m | c = m.ravel(); c[0] = 9; m
        c = np.tile(v, 1); c += 1; v | t.swapaxes(0, -1) | np.moveaxis(t, 0, -1)
        np.moveaxis(t, (0, 1), (2, 0)) | np.flip(t) | np.flip(t, (0, 2)) | np.fliplr(m)
        np.flipud(m) | np.rot90(m) | np.rot90(t, -1, (2, 1)) | np.roll(v, 2) | np.roll(m, -1, 1)
        np.roll(t, (1, 9), (0, 2)) | np.roll(m, 3) | np.roll(e, 1, 0) | np.tile(v, 2)
        np.tile(m, (2, 1, 3)) | np.tile(t, 0) | np.repeat(m, 2) | m.repeat(3, axis=0)
        np.repeat(v, i) | np.repeat(m, [1, 0, 2, 1], 0) | np.repeat(v, i - 1) | np.repeat(v, [1, 2])
        np.atleast_1d(v[0]) | np.atleast_2d(v, m) | np.atleast_3d(v, m, 1) | np.moveaxis(t, 3, 0)
        np.broadcast_to(v, (2, 7)) * 2 | np.broadcast_arrays(v[:, None], u) | np.broadcast_to(m, 5)
        m.diagonal(-1) | np.diagonal(t, 1, 2, 0) | m.diagonal(9) | np.broadcast_shapes((2, 1), 3)
        np.lib.stride_tricks.sliding_window_view(m, (2, 3)).sum((2, 3))
        np.lib.stride_tricks.sliding_window_view(v, 3) @ w[:3]
    """,
    "joining": """
        np.concatenate([m, f], 1) | np.concatenate(t) | np.concatenate([k, k], dtype="float32")
        np.hstack([v, 1, i]) | np.hstack((m, k)) | np.vstack([v, i]) | np.vstack([m, v])
        np.dstack([m, k]) | np.column_stack([v, i]) | np.column_stack([m, sq[0]]) | np.stack(m, 1)
        np.block([[sq, m], [m.T, np.eye(5)]]) | np.block([v, i]) | np.append(m, v) | np.append(v, 1)
        np.append(m, [v[:5]], axis=0) | np.insert(v, 2, 9) | np.insert(m, 0, 1, axis=1)
        np.insert(v, [1, 1, 7], [1, 2, 3]) | np.insert(m, -1, v[:4], axis=1)
        np.insert(i, 1, [8, 9]) | np.delete(v, 2) | np.delete(m, [0, -1], 1)
        np.delete(v, slice(1, 3)) | np.delete(v, v > 0) | np.split(m, 2) | np.split(v, [2, 3, 9])
        np.split(v, 2) | np.array_split(v, 3) | np.hsplit(m, [1]) | np.vsplit(m, 4)
        np.array_split(v, 0) | np.pad(v, 2)
        np.pad(m, ((1, 0), (2, 3)), constant_values=((1, 2), (3, 4))) | np.pad(v, -1)
        np.pad(m, 1, "edge") | np.pad(v, (9, 2), "reflect") | np.pad(m, 5, mode="wrap")
        np.pad(k, (0, 2), "symmetric") | np.pad(k, 1, constant_values=-1)
    """,
    "selection": """
        np.take(m, i, 1) | m.take([1, 19]) | np.take(v, i - 9, mode="wrap")
        np.take(v, i * 4, mode="clip") | np.take_along_axis(m, m.argsort(0), 0)
        np.take_along_axis(m, i, None) | np.compress([1, 0, 1], m, 0)
        np.select([m > 2, m < 0], [m, 0], -1) | np.where(b) | np.nonzero(t > 0) | b.nonzero()
        np.argwhere(k) | np.flatnonzero(i) | np.nonzero(e) | np.unravel_index(m.argmax(), m.shape)
        np.ravel_multi_index((i, i), (4, 5)) | np.searchsorted(np.sort(v), w)
        np.sort(i).searchsorted(3, "right") | np.searchsorted(u, 300)
        np.searchsorted(v, m, sorter=v.argsort()) | np.digitize(m, [-1, 0, 2])
        np.digitize(i, [3, 1, 0], right=True)
    """,
    "sorting": """
        np.sort(v) | np.sort(m, 0) | np.sort(m, None) | np.sort(holes) | np.sort(z) | np.argsort(-v)
        k.argsort(0, kind="stable") | np.lexsort((w, i)) | np.lexsort(k) | np.sort(v, 1)
        np.partition(v, 3)[3] | np.sort(np.argpartition(v, -2)[-2:]) | np.partition(v, 7)
        np.unique(k) | np.unique(k, True, True, True) | np.unique(holes) | np.unique(e)
        np.unique(k // 6, axis=0, return_counts=True) | np.unique(b, axis=1, return_index=True)
        np.unique_counts(i) | np.isin(k, i) | np.isin(i, [3, 9], invert=True) | np.isin(v, [])
        np.isin(holes, holes) | np.intersect1d(k, i) | np.union1d(i, u) | np.setdiff1d(k, i)
    """,
    "elementwise": """
        np.power(v, 2) | np.arctan2(v, w) | np.arcsin(v / 9) | np.absolute(z) | np.mod(k, 3)
        np.fmod(k, -3) | np.fmod(k, 0) | k // 0 | u + u | np.true_divide(k, 2) | np.invert(k)
        np.around(m, 1) | m.round(1) | m.clip(0) | np.clip(m, a_min=0, a_max=1) | np.fix(m)
        np.deg2rad(m) | np.degrees(f) | np.angle(z) | np.angle(v, deg=True) | np.fabs(k) | z.conj()
        b.conj() | np.sinc(k) | np.heaviside(k, 0.5) | np.lcm(k, 4) | np.gcd(k, -4) | np.modf(m)
        np.divmod(k, 4) | np.float_power(u, 2) | np.nan_to_num(holes / k) | np.exp2(k) | np.cbrt(f)
        np.nan_to_num(f / 0, posinf=1, neginf=-1) | np.nan_to_num(z / 0) | np.fmax(holes, m)
        np.divide(m, k, out=np.zeros_like(m), where=k != 0) | np.add(u, u, dtype="int16")
        np.multiply(m, 2, out=k, casting="unsafe") | np.multiply(m, 2, out=k, where=b)
        np.isclose(v, v + 1e-6) | np.isclose(holes, holes, equal_nan=True) | np.isclose(f, f[0, 0])
        np.isclose(np.inf * v, np.inf) | np.allclose(f, f.astype(float)) | np.allclose(u, 3)
        np.array_equal(m, m) | np.array_equal(m, v) | np.array_equal(holes, holes, equal_nan=True)
        np.array_equiv(v, [v, v]) | np.isposinf(v / 0) | np.isneginf(v / 0) | np.isreal(z)
        np.add.outer(v, u) | np.multiply.reduce(m) | np.maximum.accumulate(v)
        np.add.reduce(k, None) | np.logical_and.reduce([m > 0, b]) | np.minimum.reduce([m, f])
        np.add.accumulate(k, 1)
    """,
    "statistics": """
        m.cumsum() | np.cumsum(k, 1) | np.cumprod(u) | b.cumsum(0) | np.cumsum(f, 0, "float64")
        np.diff(m) | np.diff(k, 2, 0) | np.diff(b) | np.diff(v, prepend=0, append=w) | np.diff(u)
        np.gradient(v) | np.gradient(k, 0.5) | np.gradient(f, 2, axis=1)
        np.gradient(v, np.sort(w)) | np.trapezoid(m) | np.trapezoid(v, w)
        np.trapezoid(f, dx=0.1, axis=0) | np.ptp(m, 0) | np.amax(m, 1) | np.max(e, initial=1)
        np.max(m, 0, initial=0, where=b) | np.max(m, where=b) | m.sum(1, where=b)
        np.sum(k, initial=5) | np.mean(m, where=b) | np.all(k, where=b) | np.average(m)
        np.average(v, weights=i) | np.average(m, 0, i[:4], returned=True) | np.average(m, weights=v)
        np.median(m) | np.median(i) | np.median(t, (0, 2), keepdims=True) | np.median(holes, 1)
        np.median(f, 0) | np.median(v / 0) | np.quantile(m, 0.3) | np.quantile(f, 0.3, 1)
        np.percentile(t, [[5, 50], [0, 100]], 1) | np.quantile(m, 1.5)
        np.percentile(k, 30, method="lower") | np.quantile(v, [0.25, 0.6], method="nearest")
        np.quantile(v, 0.6, method="midpoint") | np.quantile(v, w * w / 99, method="higher")
        np.cov(m) | np.cov(v) | np.cov(v, i) | np.cov(f, rowvar=False, bias=True)
        np.cov(z, ddof=2) | np.cov(v, w, fweights=i, aweights=w * w) | np.corrcoef(m)
        np.corrcoef(v, w) | np.nansum(holes, 1) | np.nanprod(holes) | np.nanmean(holes, 1)
        np.nanmean(k) | np.nanvar(holes, 0, ddof=1) | np.nanstd(holes.astype("float32"), 1)
        np.nanmin(holes, 1) | np.nanmax(holes) | np.nanargmax(holes, 0) | np.nanargmin(holes, 1)
        np.nancumsum(holes, 0) | np.nanmedian(holes, 1) | np.nanpercentile(holes, [10, 60], 0)
        np.nanquantile(holes, 0.2) | np.bincount(i) | np.bincount(i, w, 9) | np.bincount(b[0])
        np.bincount(-i) | np.bincount(v) | np.histogram(m) | np.histogram(k, 3, (-2, 4))
        np.histogram(f, 4, density=True) | np.histogram(v, [-9, 0, 1], weights=i)
        np.histogram(holes, np.arange(-3, 3)) | np.histogram(holes) | np.histogram(v * 0)
        np.histogram(e) | np.histogram(v, 0) | np.histogram2d(v, w, (2, 3))
        np.histogram2d(v, i, 2, density=True)
    """,
    "curves": """
        np.interp(m, np.sort(v), w) | np.interp(i, [1, 2], [5, 7], left=0)
        np.interp(2.5, u[1:], v[:2]) | np.convolve(v, w[:3]) | np.convolve(i[:2], v, "same")
        np.convolve(i, u, "valid") | np.correlate(v, w, "full")
        np.correlate(z[0, :2], z[1], "same") | np.correlate(v, w[:4], "same") | np.polyval(u, m)
        np.polyfit(v, w, 2) | np.polyfit(i, np.c_[v, w], 1)
    """,
    "products": """
        np.dot(v, w) | sq.dot(m) | np.dot(t, m) | np.dot(m.T, t.mT) | np.dot(v, 2) | np.dot(m, m)
        np.inner(t, sq) | np.vdot(z, z) | np.vecdot(z, z[0]) | np.outer(m, u) | np.kron(k, u)
        np.tensordot(t, m, 1) | np.tensordot(t, t, ([0, 2], [0, 2])) | np.tensordot(v, u, 0)
        np.cross(t[0].T, u) | np.cross(t, t[::-1], axis=1) | m.trace(1) | np.trace(t, 0, 1, 2)
        np.einsum("ij,jk", sq, m) | np.einsum("ii", sq) | np.einsum("ii->i", sq)
        np.einsum("ij->", k) | np.einsum("bij,bkj->bik", t, t) | np.einsum("...j,jk->k...", t, m)
        np.einsum("i,j", v, u) | np.einsum("ij,ij->i", m, k)
        np.einsum("ij,ik,kl,lm->mj", m, sq, sq, f, optimize=True)
        np.einsum("...a,...a", t, t[:1, :1]) | np.einsum("ij,jk", t[0, :, :1], m)
        np.einsum("bA", m) | np.einsum(sq, [0, 1], m, [1, 2], [2, 0]) | np.einsum(",i", 2.0, v)
        np.einsum("ij,ij", b, b) | np.einsum("ij,jk", m, m) | np.einsum("i", m)
        np.einsum("ij->k", m) | np.einsum("ii", m)
    """,
    "linalg": """
        np.linalg.norm(v) | np.linalg.norm(t) | np.linalg.norm(k, axis=1, keepdims=True)
        np.linalg.norm(v, 1) | np.linalg.norm(v, -np.inf) | np.linalg.norm(i, 0)
        np.linalg.norm(z, 3, 0) | np.linalg.norm(m, "nuc") | np.linalg.norm(m, 2)
        np.linalg.norm(m, -1) | np.linalg.norm(v, "fro") | np.linalg.norm(t, np.inf, (2, 0), True)
        np.linalg.cond(sq) | np.linalg.cond(sq, 1) | np.linalg.det(sq) | np.linalg.slogdet(sq)
        np.linalg.det(m) | np.linalg.pinv(m) | np.linalg.pinv(z, 0.5)
        np.linalg.matrix_rank(np.outer(v, w)) | np.linalg.matrix_rank(m, 5)
        np.linalg.matrix_power(sq, 5) | np.linalg.matrix_power(sq, -2)
        np.linalg.matrix_power(sq, 0) | np.linalg.lstsq(m.T, v[:5])
        np.linalg.lstsq(m, sq, rcond=None) | np.linalg.lstsq(m, v)
        np.linalg.lstsq(np.c_[v, v], w, rcond=1e-9) | np.linalg.multi_dot([sq, m, v[:5]])
        np.linalg.svd(m, compute_uv=False) | abs(np.linalg.qr(m, mode="r")) | np.linalg.svd(v)
        np.linalg.svd(e.T).U | np.sort(np.linalg.eigvals(sq + sq.T).real)
    """,
    "fft": """
        np.fft.fft(v) | np.fft.ifft(k, 8, 0) | np.fft.rfft(f) | np.fft.irfft(z, norm="ortho")
        np.fft.fft2(t) | np.fft.ifftn(z, (2, 5), (1, 0)) | np.fft.rfftn(t)
        np.fft.irfft2(z, (3, 7)) | np.fft.hfft(z) | np.fft.ihfft(v, norm="forward") | np.fft.rfft(z)
        np.fft.fft(v, 0) | np.fft.fftfreq(7, 0.1) | np.fft.rfftfreq(8) | np.fft.fftshift(m)
        np.fft.ifftshift(t, 1)
    """,
    "habits": """
        c = m[:, 0].ravel(); c -= 1; m | c = np.ascontiguousarray(v[::2]); c *= 0; v
        c = np.ascontiguousarray(m.T); c.reshape(-1)[:] = 0; c | c = np.asfortranarray(m); c += 1; m
        [0] * i.max() | i[0] * (1, 2) | v == None | v != None | m.shape = (2, 10); m
        m.flat = 0; m | m.flat[:5] = [1, 2]; m | np.put(v, [0, 1, -1], [8, 9]); v | m.item((1, 2))
        np.fill_diagonal(m, [1, 2]); m | m.view("uint64") | z.view(float) | k[:, 1:].view("int8")
        m.view("int16")[:] = 0; m | m.T.view("int8") | k.view("int64") | v[0].is_integer()
        np.resize(v, (3, 3)) | np.apply_along_axis(np.sort, 0, m) | np.eye(N=2, M=3)
        np.apply_along_axis(lambda r: np.outer(r, r), 1, t) | np.apply_along_axis(np.ptp, 1, m)
        np.vectorize(lambda x: max(x, 0.0))(m) | np.hanning(5) | np.unwrap(v * 3) | np.roots(u)
        np.poly1d(u)(v) | np.poly1d(v).deriv(2)(1.5) | np.polyfit(v, w, 1, w=i + 1)
        np.triu_indices_from(m, 1) | np.real_if_close(v + 0j) | np.may_share_memory(m[0], m[1])
        np.block([[[sq], [sq]], [[sq], [sq]]]) | np.block([]) | np.block([[v[0], 1], [2, 3]])
        np.gradient(v, edge_order=2) | np.gradient(v, np.sort(w), edge_order=2)
        np.median(np.full(3, 3e38, "float32") + f[0, :3]) | np.percentile(v, i - 1.0)
        np.cumsum(u.astype("float16") * 255, out=np.zeros(3)) | np.add(v, v, dtype=int)
        np.convolve(v, [1, np.inf]) | np.correlate(holes[0], holes[0], "full") | np.convolve(m, v)
        np.histogram(v, w) | np.digitize(v, w) | np.histogram2d(v, w[:1]) | np.delete(v, [9])
        np.insert(v, 20, 1) | np.insert(v, [], []) | np.delete(v, -1) | np.pad(e, 1, "edge")
        np.repeat(v, repeats=2) | np.take(v, indices=i) | np.logaddexp.reduce(v) | np.lexsort([])
        m.astype("int8", casting="same_kind") | np.fabs(b) | np.deg2rad(m, out=(f,), where=b)
    """,
    "parameters": """
        np.sum(a=m, axis=0, keepdims=True) | np.sum(v[0], 0) | np.var(m, 1, where=k > -4)
        np.std(m, 1, mean=m.mean(1, keepdims=True)) | np.nanvar(holes, 0, where=b, ddof=1)
        np.nanmax(holes, 1, initial=0, where=b) | np.nansum(holes, 0, None, v[:5])
        np.eye(2, order="F")
        np.cumulative_sum(v, out=w) | np.ptp(m, 0, v[:5]) | np.trace(t, out=v[:4])
        np.linspace(v[:2], w[:2], 3, axis=1) | np.logspace(v[:2], 1, 3, axis=-1)
        np.r_["1,2,0", v, w]
        np.interp(m, v, w, period=3) | np.interp(v, np.sort(w[:4]), z[0])
        np.cov(m, dtype="float64")
        np.cross(t, t[::-1], 1, 1, 0) | np.cross(m[:, :2], u) | np.cross(m[:, :2], v[:2])
        np.matmul(k, k.T, dtype=float) | np.matvec(t, sq[0]) | np.vecmat(z, m[:3])
        np.vecdot(m, f, keepdims=True) | np.concatenate([m, k], dtype=int, casting="unsafe")
        np.add(k, m, casting="no") | np.add(f, m, out=f, casting="safe") | np.add(m, 1, order="F")
        np.divmod(m, 2, m, f) | np.modf(m, out=(None, f)) | np.copyto(k, m, "unsafe"); k
        np.put(v, [9, -9], w[:2], "clip"); v | np.fill_diagonal(m.T[:, :2], v, wrap=True); m
        np.unravel_index(i, (2, 2), "F")
        np.ravel_multi_index((i, i), (2, 3), ("clip", "wrap"), "F")
        np.intersect1d(k, i, return_indices=True) | np.fft.fft(z, out=z)
        np.linalg.multi_dot([m.T, sq, m])
        np.linalg.svd(sq, compute_uv=False, hermitian=True) | np.histogram(k, "auto")
        np.histogram(k, "doane", (-3, 3)) | np.histogram_bin_edges(k, "scott")
        np.histogram(k, "fd")
        np.histogramdd(k[:, :3], (2, 3, [0, 1, 5])) | np.histogramdd([i, i], 2, weights=v)
    """,
    "padding": """
        np.pad(m, 2, "linear_ramp", end_values=(1, -3)) | np.pad(k, (1, 3), "linear_ramp")
        np.pad(m, 2, "maximum") | np.pad(k, 1, "mean", stat_length=2) | np.pad(m, (2, 0), "median")
        np.pad(m, 1, "minimum", stat_length=((1, 2), (3, 9))) | np.pad(v, 1, "edge", end_values=1)
        np.pad(v[:3], (7, 2), "reflect", reflect_type="odd") | np.pad(v, 1, "mirror")
        np.pad(t, ((1, 0), (2, 1), (0, 3)), "wrap") | np.pad(m.T, (3, 2), "reflect")
        np.pad(m, ((0, 3), (4, 1)), "symmetric") | np.pad(t.T, ((3, 1), (0, 2), (1, 1)), "edge")
        np.pad(m, 9, "symmetric", reflect_type="odd") | np.pad(v, 1, "empty")[1:-1]
        np.pad(m, 1, lambda row, ends, axis, options: row[:1].fill(axis + options["by"]), by=7)
    """,
    "quantiles": """
        np.quantile(m, [0, 0.25, 0.4, 1], 0, method="inverted_cdf") | np.median(z)
        np.quantile(m, [0, 0.25, 0.4, 1], 0, method="averaged_inverted_cdf")
        np.quantile(m, [0.1, 0.375, 0.625], 0, method="closest_observation")
        np.quantile(v, [0, 0.3], method="interpolated_inverted_cdf")
        np.quantile(v, 0.3, method="hazen")
        np.percentile(v, 99, method="weibull") | np.quantile(v, 0.3, method="median_unbiased")
        np.nanquantile(holes, 0.3, 0, method="normal_unbiased") | np.quantile(v, 0.3, weights=i)
        np.quantile(v, [0, 0.5, 1], method="inverted_cdf", weights=i)
        np.nanquantile(holes, 0.6, 0, method="inverted_cdf", weights=abs(k) + 1)
    """,
    "ufuncs": """
        np.subtract.reduce(m, 1) | np.divide.reduce(i + 1) | np.bitwise_or.reduce(k, None)
        np.bitwise_and.reduce(k[:0], 0) | np.logical_xor.reduce(b, (0, 1), keepdims=True)
        np.hypot.reduce(m, 1, initial=2, where=b) | np.gcd.reduce(k * 6, 1) | np.lcm.reduce(i + 1)
        np.fmax.reduce(holes, 1) | np.subtract.reduce(m, None) | np.subtract.reduce(e)
        np.logaddexp2.reduce(v) | np.subtract.accumulate(m, 1) | np.bitwise_xor.accumulate(k)
        np.fmin.accumulate(holes, 1) | np.logical_or.accumulate(i) | np.logaddexp.accumulate(v)
        np.add.reduceat(m, [0, 3, 1, 1], 1) | np.maximum.reduceat(v, i) | np.add.reduceat(u, [0, 2])
        np.add.reduceat(v, np.arange(99) * 3 % 7) | np.subtract.reduceat(v, [1, 4])
        np.add.reduceat(v, [7])
        np.subtract.reduce(u[1:], out=v[0, ...]) | np.divide.accumulate(f, out=m)
        np.divmod.outer(i, u) | np.add.nin + np.add.identity | isinstance(np.exp, np.ufunc)
    """,
    "the rest": """
        np.choose(i, [v, w, 2, i]) | np.choose(i, [v, w], mode="wrap") | np.choose(i, [v, w])
        np.piecewise(m, [m > 1, m < -1], [np.sqrt, 5, lambda x: x * 2]) | np.extract(b, m)
        np.place(m, b, v[:3]); m | np.putmask(m.T, b, v); m | np.trim_zeros(i)
        np.trim_zeros(i * 0)
        np.ediff1d(m, 7, v[:2]) | np.setxor1d(k, i) | np.sort_complex(u) | np.rollaxis(t, 2, 1)
        np.diagflat(m[:2, :2], 1) | np.dsplit(t, 2) | np.apply_over_axes(np.sum, t, [0, 2])
        np.mask_indices(3, np.triu, 1) | np.asarray_chkfinite(holes) | np.i0(m * 9) | np.i0(i)
        np.bitwise_count(k * 99999) | np.packbits(b, 1) | np.packbits(k, bitorder="little")
        np.unpackbits(u, count=-3) | np.unpackbits(u[:, None], 1, 11, "little") | np.frexp(holes)
        np.frexp(k * 1e-310) | np.ldexp(m, k) | np.ldexp(k * 1.1, k * 215) | np.spacing(k * 1.0)
        np.logaddexp2(m, k) | np.linalg.tensorinv(sq.reshape(2, 2, 4)) | np.require(m.T, None, "C")
        np.linalg.tensorsolve(sq.reshape(4, 2, 2), v[:4]) | m.partition(2); m[:, 2]
        i.choose(v, w, 1, 2)
        m.compress([0, 1], 1) | k.byteswap() | c = i.copy(); c.resize((3, 3), refcheck=False); c
        np.lib.stride_tricks.as_strided(i[1:], (3, 2), (8, 16)) | m.T[::2, None].strides[::2]
        np.shares_memory(v[::2], v[1::2]) | np.shares_memory(m.T[1], m[2]) | np.isfortran(m.T)
        np.common_type(f, k) | np.min_scalar_type(k.max() * 99) | m[1:].T.base is m | m.flags["F"]
    """,
    "questions": """
        np.shape(m) | np.ndim([v, w]) | np.size(t, 1) | np.isscalar(v.sum()) | np.isscalar(v)
        np.iscomplexobj(z) | np.result_type(u, 1.5, "int8") | np.promote_types("int16", "float16")
        np.can_cast("int64", "float64") | np.issubdtype(f.dtype, np.floating)
        np.finfo(f.dtype).eps | isinstance(m, np.ndarray) | m.itemsize | m.T.tobytes()
        {3: "found"}[i[0]] | len(set(i))
    """,
}

EXPRESSIONS = {
    topic: [line for row in text.strip().splitlines() for line in row.strip().split(" | ")]
    for topic, text in _TABLE.items()
}


def evaluate(line, namespace, operands):
    *statements, last = line.split("; ")
    names = {"np": namespace, **operands}
    if " = " in last:  # It is there to be refused.
        statements, last = [*statements, last], "None"
    exec("\n".join(statements), names)
    return eval(last, names)
