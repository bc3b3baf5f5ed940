from libc.stdint cimport int64_t

from fartensor_backends.cpu.native.crew cimport Crew
from fartensor_backends.cpu.native.recipes cimport InnerLoop
from fartensor_backends.cpu.native.strips cimport Array
from fartensor_protos.geometry cimport RANK, Geometry

cdef enum:
    SHORT_ROW = 128  # NumPy's pairwise sum does not cut such a row.


cdef enum Start:
    ZERO
    ONE
    FIRST_ELEMENT


cdef struct Fold:
    # A reduction for one dtype, which is also that of its result, and for one rank.
    InnerLoop loop
    void* auxiliary
    Start start
    unsigned axes  # A bit for each that is reduced.
    bint keeps_axes, rounds, divides
    int64_t drifts_from


cdef struct Folding:
    # A fold of one operand. Axes are merged where they can be, and there are two at least.
    const Fold* fold
    Geometry shape  # Of the result.
    int rank, dtype, cut
    int64_t terms
    int64_t lengths[RANK]
    int64_t strides[RANK]
    int64_t out_strides[RANK]  # 0 along an axis that is reduced.
    char* data
    char* out


cdef bint find_fold(Fold* fold, bound) except -1
cdef bint measure(Folding* job, const Fold* fold, const Array* x) noexcept nogil
cdef void run(Folding* job, const Array* out, Crew crew) noexcept nogil
cdef void add_along_rows(
    char* totals, const char* rows, int64_t count, int64_t width, int dtype
) noexcept nogil
