"""`searchsorted`, several times as fast as NumPy's.

A binary search mispredicts half of its branches, and waits for each load before the next. These
have no branches, and go in step, so that the loads of different keys overlap. With many
keys, a key's share of the table's range first says which few entries it has to meet.
"""

from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

ctypedef fused number:
    int32_t
    int64_t
    uint32_t
    uint64_t
    float
    double

cdef enum:
    IN_STEP = 32
    BUCKETS = 8192


cdef struct Buckets:
    # Even parts of the table's range. A larger value is never in an earlier one.
    double lowest, scale
    int64_t reach  # The most entries that a key has to meet.
    uint16_t starts[BUCKETS + 1]


def search(const number[::1] table, const number[::1] keys, int64_t[::1] out, bint right):
    cdef Py_ssize_t length = table.shape[0], numbers = length, start = 0, count = keys.shape[0]
    if not length or out.shape[0] != count:
        raise ValueError("the table must have elements, and `out` one for each key")
    cdef Buckets buckets
    with nogil:
        while numbers and table[numbers - 1] != table[numbers - 1]:  # NaNs are last.
            numbers -= 1
        buckets.reach = numbers
        if 2 < numbers < BUCKETS < count:
            fill(&buckets, &table[0], numbers)
        while start < count:
            some = min(count - start, IN_STEP)
            search_some(&table[0], numbers, &buckets, &keys[start], &out[start], some, right)
            start += IN_STEP
        if number is float or number is double:
            for at in range(count):
                if keys[at] != keys[at]:
                    out[at] = length if right else numbers


cdef void fill(Buckets* buckets, const number* table, int64_t length) noexcept nogil:
    cdef int64_t fullest = 0
    buckets.lowest = <double>table[0]
    buckets.scale = (BUCKETS - 1) / (<double>table[length - 1] - buckets.lowest)
    if not (isfinite(buckets.scale) and buckets.scale > 0):
        return
    memset(buckets.starts, 0, sizeof(buckets.starts))
    for at in range(length):
        buckets.starts[bucket_of(buckets, <double>table[at]) + 1] += 1
    for bucket in range(BUCKETS):
        fullest = max(fullest, buckets.starts[bucket + 1])
        buckets.starts[bucket + 1] += buckets.starts[bucket]
    buckets.reach = fullest
    for bucket in range(BUCKETS):
        buckets.starts[bucket] = min(buckets.starts[bucket], length - fullest)


cdef inline int bucket_of(const Buckets* buckets, double value) noexcept nogil:
    cdef double place = (value - buckets.lowest) * buckets.scale
    place = place if place > 0 else 0  # Also for a NaN.
    return <int>(place if place < BUCKETS - 1 else BUCKETS - 1)


cdef inline void search_some(
    const number* table, int64_t length, const Buckets* buckets, const number* keys, int64_t* out,
    int count, bint right,
) noexcept nogil:
    """Each answer lies from `places[at]` to `left` further."""
    cdef int64_t places[IN_STEP]
    cdef int64_t half, left = buckets.reach
    if left < length:
        for at in range(count):
            places[at] = buckets.starts[bucket_of(buckets, <double>keys[at])]
    else:
        memset(places, 0, sizeof(places))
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
