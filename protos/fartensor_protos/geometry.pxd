"""`spec`, for compiled code on both sides. It is all inline."""

from libc.stdint cimport int64_t
from libc.stdlib cimport llabs

cdef enum:
    RANK = 6  # A tensor with more axes takes the general way.


cdef struct Geometry:
    # As in a `Layout`: an axis of length 1 has stride 0, and an empty view is all zeros.
    int rank
    int64_t offset
    int64_t lengths[RANK]
    int64_t strides[RANK]


cdef inline double size_of(const Geometry* x) noexcept nogil:
    """With empty axes left out, as in the limits."""
    cdef double size = 1
    for axis in range(x.rank):
        size *= x.lengths[axis] or 1
    return size


cdef inline bint is_empty(const Geometry* x) noexcept nogil:
    for axis in range(x.rank):
        if x.lengths[axis] == 0:
            return True
    return False


cdef inline void make_row_major(Geometry* x, int64_t itemsize) noexcept nogil:
    """`spec.contiguous`."""
    cdef int64_t stride = 0 if is_empty(x) else itemsize
    x.offset = 0
    for axis in reversed(range(x.rank)):
        x.strides[axis] = stride if x.lengths[axis] > 1 else 0
        stride *= x.lengths[axis]


cdef inline bint are_equal(const Geometry* a, const Geometry* b) noexcept nogil:
    if a.rank != b.rank or a.offset != b.offset:
        return False
    for axis in range(a.rank):
        if a.lengths[axis] != b.lengths[axis] or a.strides[axis] != b.strides[axis]:
            return False
    return True


cdef inline bint is_nested(const Geometry* x, int64_t itemsize) noexcept nogil:
    """The opposite of `spec.repeats_elements`."""
    cdef int64_t reach, stride
    if is_empty(x):
        return True
    for axis in range(x.rank):
        reach, stride = itemsize, llabs(x.strides[axis])
        for other in range(x.rank):
            if other != axis and llabs(x.strides[other]) <= stride:
                reach += llabs(x.strides[other]) * (x.lengths[other] - 1)
        if x.lengths[axis] > 1 and stride < reach:
            return False
    return True


cdef inline bint broadcast(Geometry* shape, const Geometry* x, bint fixed) noexcept nogil:
    """Widen the lengths of `shape` for `x`. One that is `fixed` must suit as it is."""
    cdef int extra = x.rank - shape.rank
    cdef int64_t* length
    if extra > 0:
        if fixed:
            return False
        for axis in reversed(range(x.rank)):
            shape.lengths[axis] = shape.lengths[axis - extra] if axis >= extra else 1
        shape.rank = x.rank
    for axis in range(x.rank):
        length = &shape.lengths[axis + shape.rank - x.rank]
        if x.lengths[axis] != length[0] and x.lengths[axis] != 1:
            if fixed or length[0] != 1:
                return False
            length[0] = x.lengths[axis]
    return True


cdef inline bint read_shape(Geometry* shape, lengths) except -1:
    """Gives False if it has too many axes."""
    shape.rank = len(lengths)
    if shape.rank > RANK:
        return False
    for axis in range(shape.rank):
        shape.lengths[axis] = lengths[axis]
    return True
