from fartensor_backends.cpu.native.crew cimport Crew
from fartensor_backends.cpu.native.strips cimport Array, Program
from fartensor_protos.geometry cimport Geometry


cdef struct Join:
    int axis
    bint stacks


cdef bint find_join(Join* join, bound) except -1
cdef bint measure(Geometry* shape, const Join* join, const Array** inputs, int count) noexcept nogil
cdef void run(
    const Join* join, const Array** inputs, int count, const Array* out, Program* empty, Crew crew,
    char* scratch,
) noexcept nogil
