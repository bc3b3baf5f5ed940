from libc.stdint cimport int64_t

from fartensor_backends.cpu.native.crew cimport Crew
from fartensor_backends.cpu.native.recipes cimport INPUTS, InnerLoop, Recipe
from fartensor_protos.geometry cimport RANK, Geometry
from fartensor_protos.words cimport itemsize_of

cdef enum:
    STRIP_BYTES = 8192  # A few strips fit in the innermost cache.
    REGISTER_BYTES = STRIP_BYTES + 192  # Apart, since some of NumPy's loops shun adjoining arrays.
    REGISTERS = 48  # They fit in `crew.SCRATCH_BYTES`.
    # What it `admits`, so that each instruction could have a register.
    INSTRUCTIONS = REGISTERS
    ARGUMENTS = 96
    # What it has room for.
    MOST_INSTRUCTIONS = 128
    MOST_ARGUMENTS = 256


cdef struct Array:
    Geometry geometry  # Its offset is not used.
    char* data
    char* low  # It lies from here, up to `high`.
    char* high
    int64_t size
    int dtype


cdef struct Argument:
    char* data
    char* low
    char* high
    int64_t strides[RANK]  # Over the program's shape.
    int64_t itemsize
    bint read, written, fresh, temporary
    int last_use, register
    double cell[2]  # The value, if it has only one.


cdef struct Instruction:
    InnerLoop loop
    void* auxiliary
    int count
    int arguments[INPUTS + 1]


cdef struct Program:
    Geometry shape
    int64_t size, widest
    double cost  # Roughly, the nanoseconds for each element.
    int ops, instruction_count, argument_count
    Instruction instructions[MOST_INSTRUCTIONS]
    Argument arguments[MOST_ARGUMENTS]


cdef inline void clear(Program* program) noexcept nogil:
    program.ops = program.instruction_count = program.argument_count = 0


cdef inline bint overlap(const Array* x, const char* low, const char* high) noexcept nogil:
    return <size_t>x.low < <size_t>high and <size_t>low < <size_t>x.high


cdef inline bint is_dense_from(int first, const Array* x) noexcept nogil:
    cdef int64_t dense = itemsize_of(x.dtype)
    for axis in reversed(range(first, x.geometry.rank)):
        if x.geometry.lengths[axis] > 1 and x.geometry.strides[axis] != dense:
            return False
        dense *= x.geometry.lengths[axis]
    return True


cdef bint collide(const Array* x, const Array* out) noexcept nogil
cdef bint admits(
    const Program* program, const Array** inputs, int count, const Array* out
) noexcept nogil
cdef bint must_precede(const Program* program, const Array* x, bint writing) noexcept nogil
cdef void add(
    Program* program, const Recipe* recipe, const Array** inputs, const Array* out, bint fresh
) noexcept nogil
cdef bint lets_go_of(Program* program, const Array* whole) noexcept nogil
cdef void run(Program* program, Crew crew, char* scratch) noexcept nogil
cdef void run_element(const Recipe* recipe, const Array** inputs, const Array* out) noexcept nogil
