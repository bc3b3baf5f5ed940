"""Running totals and `add.at`, with NumPy's values, at two or three times its speed."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

import numpy as np

cnp.import_array()

ctypedef fused number:
    uint64_t  # It wraps around as NumPy's signed integers do.
    float
    double

DTYPES = frozenset(map(np.dtype, ("int64", "uint64", "float32", "float64")))


cdef struct Strided:
    char* data
    int64_t lengths[3]
    int64_t strides[3]


cdef Strided strided(cnp.ndarray x, int rank, dtype) except *:
    if x.ndim != rank or x.dtype != dtype or dtype not in DTYPES or not cnp.PyArray_ISALIGNED(x):
        raise ValueError(f"cannot take {x.dtype} with {x.ndim} axes")
    cdef Strided found
    found.data = cnp.PyArray_BYTES(x)
    for axis in range(3):
        found.lengths[axis] = x.shape[axis] if axis < rank else 1
        found.strides[axis] = x.strides[axis] if axis < rank else 0
    return found


def scan(x, out, bint multiplies):
    """Along the second of three axes. `out` may be `x`."""
    cdef Strided given = strided(x, 3, out.dtype), totals = strided(out, 3, out.dtype)
    if x.shape != out.shape or not x.size:
        raise ValueError("the shapes must be the same, and not empty")
    cdef bint is_integer = out.dtype.kind != "f", is_double = out.itemsize == 8
    with nogil:
        if is_integer:
            scan_as(<uint64_t*>NULL, given, totals, multiplies)
        elif is_double:
            scan_as(<double*>NULL, given, totals, multiplies)
        else:
            scan_as(<float*>NULL, given, totals, multiplies)


cdef void scan_as(number* kind, Strided x, Strided out, bint multiplies) noexcept nogil:
    cdef number total, value
    for outer in range(x.lengths[0]):
        for inner in range(x.lengths[2]):
            total = element(kind, &x, outer, 0, inner)[0]
            element(kind, &out, outer, 0, inner)[0] = total
        for at in range(1, x.lengths[1] if x.lengths[2] == 1 else 1):
            value = element(kind, &x, outer, at, 0)[0]
            total = total * value if multiplies else total + value
            element(kind, &out, outer, at, 0)[0] = total
        for at in range(1, x.lengths[1] if x.lengths[2] > 1 else 1):
            for inner in range(x.lengths[2]):
                total = element(kind, &out, outer, at - 1, inner)[0]
                value = element(kind, &x, outer, at, inner)[0]
                total = total * value if multiplies else total + value
                element(kind, &out, outer, at, inner)[0] = total


def add_at(target, indices, values):
    """For vectors. It stops at an index that is out of range, and then gives False."""
    cdef Strided totals = strided(target, 1, target.dtype), terms = strided(values, 1, target.dtype)
    cdef Strided places = strided(indices, 1, np.dtype("int64"))
    if len(values) != len(indices):
        raise ValueError("there must be a value for each index")
    cdef bint is_integer = target.dtype.kind != "f", is_double = target.itemsize == 8, done
    with nogil:
        if is_integer:
            done = add_at_as(<uint64_t*>NULL, totals, places, terms)
        elif is_double:
            done = add_at_as(<double*>NULL, totals, places, terms)
        else:
            done = add_at_as(<float*>NULL, totals, places, terms)
    return done


cdef bint add_at_as(number* kind, Strided totals, Strided places, Strided terms) noexcept nogil:
    cdef number* total
    cdef int64_t index, length = totals.lengths[0]
    for at in range(places.lengths[0]):
        index = <int64_t>element(<uint64_t*>NULL, &places, at, 0, 0)[0]
        index += length if index < 0 else 0
        if <uint64_t>index >= <uint64_t>length:
            return False
        total = element(kind, &totals, index, 0, 0)
        total[0] = total[0] + element(kind, &terms, at, 0, 0)[0]
    return True


cdef inline number* element(
    number* kind, const Strided* x, int64_t i, int64_t j, int64_t k
) noexcept nogil:
    return <number*>(x.data + i * x.strides[0] + j * x.strides[1] + k * x.strides[2])
