"""`erf` and `erfc` of the C library, as ufuncs. NumPy has neither."""

cimport cython
from libc cimport math

ctypedef fused real:
    float
    double


@cython.ufunc
cdef real erf(real x) noexcept nogil:
    return <real>math.erf(x)


@cython.ufunc
cdef real erfc(real x) noexcept nogil:
    return <real>math.erfc(x)
