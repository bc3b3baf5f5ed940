"""The op `take`, along the first axis and by a vector of indices. It is all inline."""

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from fartensor_backends.cpu.native.strips cimport Array
from fartensor_protos.words cimport INT32, INT64, UINT32, itemsize_of


cdef inline bint can_gather(const Array* x, const Array* indices) noexcept nogil:
    """Whether each of the rows of `x` lies in one piece, and the indices are of a usual kind."""
    cdef int64_t dense = itemsize_of(x.dtype)
    if not (x.geometry.rank and x.size and indices.geometry.rank == 1):
        return False
    for axis in reversed(range(1, x.geometry.rank)):
        if x.geometry.lengths[axis] > 1 and x.geometry.strides[axis] != dense:
            return False
        dense *= x.geometry.lengths[axis]
    return indices.dtype == INT64 or indices.dtype == INT32 or indices.dtype == UINT32


cdef inline bint gather(const Array* x, const Array* indices, char* out) noexcept nogil:
    """Gives False if an index is out of range."""
    cdef int64_t rows = x.geometry.lengths[0], stride = x.geometry.strides[0], row
    cdef int64_t nbytes = x.size // rows * itemsize_of(x.dtype)
    cdef const char* index
    for number in range(indices.size):
        index = indices.data + number * indices.geometry.strides[0]
        if indices.dtype == INT64:
            row = (<const int64_t*>index)[0]
        elif indices.dtype == INT32:
            row = (<const int32_t*>index)[0]
        else:
            row = (<const uint32_t*>index)[0]
        if not -rows <= row < rows:
            return False
        row += rows if row < 0 else 0
        # With a length that it knows, the compiler makes no call.
        if nbytes == 8:
            memcpy(out + number * 8, x.data + row * stride, 8)
        elif nbytes == 4:
            memcpy(out + number * 4, x.data + row * stride, 4)
        else:
            memcpy(out + number * nbytes, x.data + row * stride, nbytes)
    return True
