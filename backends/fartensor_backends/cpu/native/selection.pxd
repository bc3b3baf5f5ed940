from fartensor_backends.cpu.native.crew cimport Crew
from fartensor_backends.cpu.native.strips cimport Array
from fartensor_protos.geometry cimport Geometry


cdef enum Selector:
    COUNT  # `count_nonzero` of a whole mask.
    FIND  # `flatnonzero`, with its count as an operand.
    TAKE
    PUT


cdef struct Selection:
    Selector selector
    const Array** inputs
    int count
    const Array* target
    # `measure` works these out.
    Geometry shape  # Of the result, or of what is put.
    int dtype
    double steps  # As in an elementwise op of so many elements.


cdef bint measure(Selection* op) noexcept nogil
cdef bint select(const Selection* op, const Array* out, Crew crew) noexcept nogil
