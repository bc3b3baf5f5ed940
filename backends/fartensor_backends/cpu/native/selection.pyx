"""The ops that masks and vectors of indices come to, in their commonest forms.

Their lengths depend on data, so the executor would have to plan nearly every one anew.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fartensor_backends.cpu.native.crew cimport Crew
from fartensor_backends.cpu.native.strips cimport Array, is_dense_from, overlap
from fartensor_protos.geometry cimport Geometry, size_of
from fartensor_protos.words cimport BOOL, INT32, INT64, UINT32, itemsize_of

cdef enum:
    WORD = 8  # A mask is searched so many elements at a time.
    BYTE_SUM = 240  # So many can be added up in a byte, and so in wide vectors.
    BLOCK = 256  # Indices that are turned into offsets together.

cdef uint64_t ALL_TRUE = 0x0101010101010101
cdef double PER_ROW = 0.3, PER_BYTE = 0.02  # Nanoseconds.


cdef struct Pair:
    uint64_t first, second


ctypedef fused row:
    uint8_t
    uint32_t
    uint64_t
    Pair


cdef struct Rows:
    const Selection* op
    const Array* x  # What is indexed.
    const Array* rows
    bint has_failed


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


cdef bint select(const Selection* op, const Array* out, Crew crew) noexcept nogil:
    """Gives False if the op has to fail. A target is then as it was."""
    cdef const Array* first = op.inputs[0]
    if op.selector == COUNT:
        (<int64_t*>out.data)[0] = count(<const uint8_t*>first.data, first.size)
        return True
    if op.selector == FIND:
        return find(<const uint8_t*>first.data, first.size, <int64_t*>out.data, out.size)
    cdef Rows job = Rows(op, first, out, False)
    if op.selector == PUT:
        job.x, job.rows = out, first
    cdef double cost = op.shape.lengths[0] * PER_ROW + op.steps * itemsize_of(op.dtype) * PER_BYTE
    cdef int parts = min(crew.parts_for(cost), op.shape.lengths[0] // BLOCK + 1)
    # Of two writes to one place, the later must stay.
    if op.selector == PUT and not (op.count == 2 and rise_within(op.inputs[1], out)):
        if not are_in_range(op, out):
            return False
        parts = 1
    crew.share(visit_rows, &job, parts, cost, NULL)
    return not job.has_failed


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
        if word == ALL_TRUE and found + WORD <= room:
            for at in range(WORD):
                out[found + at] = start + at
            found += WORD
        elif word and found + WORD <= room:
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


cdef bint rise_within(const Array* indices, const Array* x) noexcept nogil:
    """As the positions in a mask do. With no branch, so that it is vectorised."""
    if not (indices.dtype == INT64 and indices.size and is_dense_from(0, indices)):
        return False
    cdef const int64_t* values = <const int64_t*>indices.data
    cdef int64_t signs = values[0]
    for at in range(1, indices.size):
        signs |= values[at] | (values[at] - values[at - 1] - 1)
    return signs >= 0 and values[indices.size - 1] < x.geometry.lengths[0]


cdef bint are_in_range(const Selection* op, const Array* x) noexcept nogil:
    cdef int64_t offsets[BLOCK]
    cdef int64_t start = 0, count = op.shape.lengths[0]
    while start < count and locate(offsets, op, x, start, min(count - start, <int64_t>BLOCK)):
        start += BLOCK
    return start >= count


cdef void visit_rows(void* shared, int part, int parts, char* scratch) noexcept nogil:
    """Copy between the rows that are indexed and the others."""
    cdef Rows* job = <Rows*>shared
    cdef int64_t count = job.op.shape.lengths[0], nbytes = itemsize_of(job.x.dtype)
    cdef int64_t start = count * part // parts, end = count * (part + 1) // parts
    for axis in range(1, job.op.shape.rank):
        nbytes *= job.op.shape.lengths[axis]
    if nbytes == 8:
        copy_rows(<uint64_t*>NULL, job, start, end, nbytes)
    elif nbytes == 4:
        copy_rows(<uint32_t*>NULL, job, start, end, nbytes)
    elif nbytes == 16:
        copy_rows(<Pair*>NULL, job, start, end, nbytes)
    else:
        copy_rows(<uint8_t*>NULL, job, start, end, nbytes)


cdef void copy_rows(
    row* like, Rows* job, int64_t start, int64_t end, int64_t nbytes
) noexcept nogil:
    """With a size that it knows, the compiler makes no call for each row. Bytes are any size."""
    if row is not uint8_t:
        nbytes = sizeof(row)
    cdef int64_t offsets[BLOCK]
    cdef const Array* indices = job.op.inputs[1]
    cdef const int64_t* plain = <const int64_t*>indices.data
    cdef char* data = job.x.data
    cdef char* rows = job.rows.data
    cdef int64_t length, step = job.rows.geometry.strides[0] if job.rows.geometry.rank else 0
    cdef int64_t stride = job.x.geometry.strides[0]
    cdef uint64_t limit = job.x.geometry.lengths[0]
    cdef bint takes = job.op.selector == TAKE
    if job.op.count == 2 and indices.dtype == INT64 and is_dense_from(0, indices):
        # The commonest indices need no offsets, as long as none counts from the end.
        while takes and start < end and <uint64_t>plain[start] < limit:
            memcpy(rows + start * step, data + plain[start] * stride, nbytes)
            start += 1
        while not takes and start < end and <uint64_t>plain[start] < limit:
            memcpy(data + plain[start] * stride, rows + start * step, nbytes)
            start += 1
    while start < end:
        length = min(end - start, <int64_t>BLOCK)
        if not locate(offsets, job.op, job.x, start, length):
            job.has_failed = True
            return
        for at in range(length if takes else 0):
            memcpy(rows + (start + at) * step, data + offsets[at], nbytes)
        for at in range(0 if takes else length):
            memcpy(data + offsets[at], rows + (start + at) * step, nbytes)
        start += length


cdef bint locate(
    int64_t* offsets, const Selection* op, const Array* x, int64_t start, int64_t length
) noexcept nogil:
    cdef const char* data
    cdef int64_t index, step, limit, stride
    cdef int dtype
    for axis in range(op.count - 1):
        step, dtype = op.inputs[1 + axis].geometry.strides[0], op.inputs[1 + axis].dtype
        data = op.inputs[1 + axis].data + start * step
        limit, stride = x.geometry.lengths[axis], x.geometry.strides[axis]
        for at in range(length):
            if dtype == INT64:
                index = (<const int64_t*>(data + at * step))[0]
            elif dtype == INT32:
                index = (<const int32_t*>(data + at * step))[0]
            else:
                index = (<const uint32_t*>(data + at * step))[0]
            index += limit if index < 0 else 0
            if <uint64_t>index >= <uint64_t>limit:
                return False
            offsets[at] = index * stride + (offsets[at] if axis else 0)
    return True
