"""The ops that masks and vectors of indices come to, in their commonest forms.

Their lengths depend on data, so the executor would have to plan nearly every one anew.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fartensor_backends.cpu.native.strips cimport Array, overlap
from fartensor_protos.geometry cimport Geometry, size_of
from fartensor_protos.words cimport BOOL, INT32, INT64, UINT32, itemsize_of

cdef enum:
    WORD = 8  # A mask is searched so many elements at a time.
    BYTE_SUM = 240  # So many can be added up in a byte, and so in wide vectors.
    BLOCK = 256  # Indices that are turned into offsets together.


cdef bint measure(Selection* op) noexcept nogil:
    """Whether it has one of those forms."""
    cdef const Array* first = op.inputs[0]
    if op.selector == TAKE:
        return measure_rows(op, first)
    if op.selector == PUT:
        return measure_rows(op, op.target) and can_put(op, first)
    op.shape.rank, op.dtype, op.steps = 0, INT64, first.size / <double>WORD
    if first.dtype != BOOL or not is_dense_from(0, first):
        return False
    if op.selector == COUNT:
        return True
    if op.inputs[1].dtype != INT64 or op.inputs[1].geometry.rank:
        return False
    op.shape.rank, op.shape.lengths[0] = 1, (<const int64_t*>op.inputs[1].data)[0]
    return 0 <= op.shape.lengths[0] <= first.size


cdef bint select(const Selection* op, const Array* out) noexcept nogil:
    """Gives False if the op has to fail. A target is then as it was."""
    cdef const Array* first = op.inputs[0]
    if op.selector == COUNT:
        (<int64_t*>out.data)[0] = count(<const uint8_t*>first.data, first.size)
        return True
    if op.selector == FIND:
        return find(<const uint8_t*>first.data, first.size, <int64_t*>out.data, out.size)
    if op.selector == TAKE:
        return are_in_range(op, first) and visit_rows(op, first, out)
    return are_in_range(op, out) and visit_rows(op, out, first)


cdef int64_t count(const uint8_t* mask, int64_t size) noexcept nogil:
    cdef int64_t total = 0, start = 0
    cdef uint8_t some
    while start + BYTE_SUM <= size:
        some = 0
        for at in range(BYTE_SUM):
            some += mask[start + at] != 0
        total, start = total + some, start + BYTE_SUM
    for rest in range(start, size):
        total += mask[rest] != 0
    return total


cdef bint find(const uint8_t* mask, int64_t size, int64_t* out, int64_t room) noexcept nogil:
    cdef int64_t found = 0, start = 0
    cdef uint64_t word
    while start + WORD <= size:
        memcpy(&word, mask + start, WORD)
        if word and found + WORD <= room:
            for at in range(start, start + WORD):  # With no branch, which would be mispredicted.
                out[found] = at
                found += mask[at] != 0
        elif word:
            found = find_few(mask, start, start + WORD, out, found, room)
        start += WORD
    return find_few(mask, start, size, out, found, room) == room


cdef inline int64_t find_few(
    const uint8_t* mask, int64_t start, int64_t end, int64_t* out, int64_t found, int64_t room
) noexcept nogil:
    for at in range(start, end):
        if mask[at] and found < room:
            out[found] = at
        found += mask[at] != 0
    return found


cdef bint measure_rows(Selection* op, const Array* x) noexcept nogil:
    """Vectors of one length index the first axes of `x`, and the rest lies in one piece."""
    cdef int indexed = op.count - 1
    cdef const Array* indices
    if not (0 < indexed <= x.geometry.rank and x.size and is_dense_from(indexed, x)):
        return False
    for at in range(1, op.count):
        indices = op.inputs[at]
        if indices.geometry.rank != 1 or indices.size != op.inputs[1].size:
            return False
        if not (indices.dtype == INT64 or indices.dtype == INT32 or indices.dtype == UINT32):
            return False
    op.shape.rank, op.shape.lengths[0] = 1 + x.geometry.rank - indexed, op.inputs[1].size
    for axis in range(1, op.shape.rank):
        op.shape.lengths[axis] = x.geometry.lengths[indexed + axis - 1]
    op.dtype, op.steps = x.dtype, size_of(&op.shape)
    return True


cdef bint can_put(const Selection* op, const Array* values) noexcept nogil:
    """One element for all, or a row for each index."""
    cdef const Geometry* given = &values.geometry
    for at in range(op.count):
        if overlap(op.inputs[at], op.target.low, op.target.high):
            return False
    if values.dtype != op.dtype or given.rank > op.shape.rank:
        return False
    if values.size == 1 and op.shape.rank == 1:
        return True
    if given.rank < op.shape.rank or not is_dense_from(1, values):
        return False
    for axis in range(given.rank):
        if given.lengths[axis] != op.shape.lengths[axis]:
            return False
    return True


cdef bint are_in_range(const Selection* op, const Array* x) noexcept nogil:
    """An index is in range if neither `length + index` nor `length - 1 - index` is negative."""
    cdef const Array* given
    cdef const int64_t* wide
    cdef int64_t index, length, signs = 0
    for axis in range(op.count - 1):
        given, length = op.inputs[1 + axis], x.geometry.lengths[axis]
        if given.dtype == INT64 and given.geometry.strides[0] == sizeof(int64_t):
            wide = <const int64_t*>given.data
            for at in range(given.size):  # With no branch, so that it is vectorised.
                signs |= (length + wide[at]) | (length - 1 - wide[at])
            continue
        for at in range(given.size):
            index = index_at(given.data + at * given.geometry.strides[0], given.dtype)
            signs |= (length + index) | (length - 1 - index)
    return signs >= 0


cdef inline int64_t index_at(const char* place, int dtype) noexcept nogil:
    if dtype == INT64:
        return (<const int64_t*>place)[0]
    return (<const int32_t*>place)[0] if dtype == INT32 else <int64_t>(<const uint32_t*>place)[0]


cdef bint visit_rows(const Selection* op, const Array* x, const Array* rows) noexcept nogil:
    """Copy between the rows of `x` that are indexed and `rows`."""
    cdef int64_t offsets[BLOCK]
    cdef int64_t nbytes = itemsize_of(x.dtype), start = 0, length
    cdef int64_t stride = rows.geometry.strides[0] if rows.geometry.rank else 0
    cdef bint takes = op.selector == TAKE
    cdef char* some
    for axis in range(1, op.shape.rank):
        nbytes *= op.shape.lengths[axis]
    while start < op.shape.lengths[0]:
        length, some = min(op.shape.lengths[0] - start, <int64_t>BLOCK), rows.data + start * stride
        locate(offsets, op, x, start, length)
        # With a size that it knows, the compiler makes no call for each row.
        if nbytes == 8:
            copy_rows(takes, x.data, offsets, some, stride, length, 8)
        elif nbytes == 4:
            copy_rows(takes, x.data, offsets, some, stride, length, 4)
        elif nbytes == 16:
            copy_rows(takes, x.data, offsets, some, stride, length, 16)
        elif nbytes == 1:
            copy_rows(takes, x.data, offsets, some, stride, length, 1)
        else:
            copy_rows(takes, x.data, offsets, some, stride, length, nbytes)
        start += length
    return True


cdef inline void locate(
    int64_t* offsets, const Selection* op, const Array* x, int64_t start, int64_t length
) noexcept nogil:
    cdef const char* data
    cdef int64_t index, step, limit, stride
    cdef int dtype
    for axis in range(op.count - 1):
        step, dtype = op.inputs[1 + axis].geometry.strides[0], op.inputs[1 + axis].dtype
        data = op.inputs[1 + axis].data + start * step
        limit, stride = x.geometry.lengths[axis], x.geometry.strides[axis]
        if dtype == INT64 and not axis:
            for at in range(length):
                index = index_at(data + at * step, INT64)
                offsets[at] = (index + (limit & index >> 63)) * stride
            continue
        for at in range(length):
            index = index_at(data + at * step, dtype)
            offsets[at] = (index + (limit & index >> 63)) * stride + (offsets[at] if axis else 0)


cdef inline void copy_rows(
    bint takes, char* data, const int64_t* offsets, char* rows, int64_t stride, int64_t length,
    int64_t nbytes,
) noexcept nogil:
    if takes:
        for at in range(length):
            memcpy(rows + at * stride, data + offsets[at], nbytes)
    else:
        for at in range(length):
            memcpy(data + offsets[at], rows + at * stride, nbytes)


cdef inline bint is_dense_from(int first, const Array* x) noexcept nogil:
    cdef int64_t dense = itemsize_of(x.dtype)
    for axis in reversed(range(first, x.geometry.rank)):
        if x.geometry.lengths[axis] > 1 and x.geometry.strides[axis] != dense:
            return False
        dense *= x.geometry.lengths[axis]
    return True
