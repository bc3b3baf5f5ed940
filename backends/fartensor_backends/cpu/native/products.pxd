from fartensor_backends.cpu.native.crew cimport Crew
from fartensor_backends.cpu.native.recipes cimport Recipe
from fartensor_backends.cpu.native.strips cimport Array


cdef void multiply(
    const Recipe* recipe, const Array* a, const Array* b, const Array* out, Crew crew,
    char* scratch,
) noexcept nogil
cdef void multiply_stacks(
    const Recipe* recipe, const Array* a, const Array* b, const Array* out, Crew crew
) noexcept nogil
