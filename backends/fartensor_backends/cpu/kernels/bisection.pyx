"""`searchsorted`, several times as fast as NumPy's.

A binary search mispredicts half of its branches, and waits for each load before the next. These
have no branches, and go in step, so that the loads of different keys overlap.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

ctypedef fused number:
    int32_t
    int64_t
    uint32_t
    uint64_t
    float
    double

cdef enum:
    IN_STEP = 32


def search(const number[::1] table, const number[::1] keys, int64_t[::1] out, bint right):
    cdef Py_ssize_t length = table.shape[0], numbers = length, start = 0, count = keys.shape[0]
    if not length or out.shape[0] != count:
        raise ValueError("the table must have elements, and `out` one for each key")
    with nogil:
        while numbers and table[numbers - 1] != table[numbers - 1]:  # NaNs are last.
            numbers -= 1
        while start < count:
            search_some(
                &table[0], numbers, &keys[start], &out[start], min(count - start, IN_STEP), right
            )
            start += IN_STEP
        if number is float or number is double:
            for at in range(count):
                if keys[at] != keys[at]:
                    out[at] = length if right else numbers


cdef inline void search_some(
    const number* table, int64_t left, const number* keys, int64_t* out, int count, bint right
) noexcept nogil:
    """Each answer lies from `places[at]` to `left` further."""
    cdef int64_t places[IN_STEP]
    cdef int64_t half
    for at in range(count):
        places[at] = 0
    while left:
        half = (left + 1) // 2
        if right:
            for at in range(count):
                places[at] += half & -<int64_t>(table[places[at] + half - 1] <= keys[at])
        else:
            for at in range(count):
                places[at] += half & -<int64_t>(table[places[at] + half - 1] < keys[at])
        left -= half
    for at in range(count):
        out[at] = places[at]
