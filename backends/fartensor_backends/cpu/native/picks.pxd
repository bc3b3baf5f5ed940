from libc.stdint cimport int64_t

from fartensor_backends.cpu.native.crew cimport Crew
from fartensor_backends.cpu.native.strips cimport Array
from fartensor_protos.geometry cimport Geometry

# Its arguments are those of NumPy's `PyArray_ArgFunc`.
ctypedef int (*Finder)(void*, Py_ssize_t, Py_ssize_t*, void*) noexcept nogil


cdef struct Pick:
    # `argmin` or `argmax`, for one dtype and one rank.
    Finder find
    int first_axis  # It and those after it are reduced.
    bint keeps_axes, is_largest


cdef bint find_pick(Pick* pick, bound) except -1
cdef bint measure(Geometry* shape, const Pick* pick, const Array* x) noexcept nogil
cdef void run(const Pick* pick, const Array* x, const Array* out, Crew crew) noexcept nogil
