"""`axis_order`, for `compiled.data`. It is all inline."""

from libc.stdint cimport int64_t
from libc.stdlib cimport llabs

from fartensor_protos.geometry cimport Geometry, is_empty


cdef inline int64_t step_along(const Geometry* x, int rank, int axis) noexcept:
    axis -= rank - x.rank
    return llabs(x.strides[axis]) if axis >= 0 else 0


cdef inline bint find_order(
    int* order, const Geometry* shape, const Geometry** operands, int count
) noexcept:
    """`axis_order.for_results`. Gives `axis_order.changes_anything`."""
    cdef int rank = shape.rank, place, placed = 0, last = -1
    cdef int64_t mine, theirs
    cdef bint inner, outer
    for axis in range(rank - 1, -1, -1):
        place = 0
        for at in range(placed):
            inner = outer = False
            for number in range(count):
                mine = step_along(operands[number], rank, axis)
                theirs = step_along(operands[number], rank, order[at])
                if mine and theirs:
                    inner, outer = inner or mine < theirs, outer or mine >= theirs
            if outer:
                break
            if inner:
                place = at + 1
        for at in range(placed, place, -1):
            order[at] = order[at - 1]
        order[place] = axis
        placed += 1
    for at in range(rank):
        if shape.lengths[order[at]] > 1:
            if order[at] < last:
                return not is_empty(shape)
            last = order[at]
    return False


cdef inline void permute(Geometry* out, const Geometry* x, const int* order, int rank) noexcept:
    """`views.permuted`."""
    cdef int axis
    out.rank, out.offset = rank, x.offset
    for at in range(rank):
        axis = order[at] - (rank - x.rank)
        out.lengths[at] = x.lengths[axis] if axis >= 0 else 1
        out.strides[at] = x.strides[axis] if axis >= 0 else 0


cdef inline bint is_permuted(const Geometry* x) noexcept:
    """`axis_order.is_permuted`."""
    cdef int64_t outer = 0
    for axis in range(x.rank):
        if outer and outer < llabs(x.strides[axis]):
            return True
        outer = llabs(x.strides[axis]) or outer
    return False
