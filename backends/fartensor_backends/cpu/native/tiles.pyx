"""A tile of one of the window's fused programs, in strips and without the GIL.

NumPy's functions would pass each temporary through a buffer as large as the tile.
"""

cimport cython
cimport numpy as cnp
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from fartensor_backends.cpu.native cimport folds, strips
from fartensor_backends.cpu.native.crew cimport SCRATCH_BYTES, Crew
from fartensor_backends.cpu.native.recipes cimport INPUTS, Recipe, find_recipe
from fartensor_backends.cpu.native.strips cimport (
    MOST_ARGUMENTS, MOST_INSTRUCTIONS, REGISTERS, Array, Program,
)
from fartensor_protos.geometry cimport RANK, Geometry, make_row_major, read_shape, size_of
from fartensor_protos.words cimport FLOAT32, FLOAT64, itemsize_of

from fartensor_protos.command_codec import DTYPE_NUMBERS

cnp.import_array()

cdef Crew ALONE = Crew(1, None)


cdef struct Step:
    Recipe recipe
    int slots[INPUTS + 1]
    int dtype  # Of its output.


cdef struct Room:
    Program program
    Array slots[MOST_ARGUMENTS]
    char scratch[SCRATCH_BYTES + 64]


def steps_of(program, int registers):
    """None unless each op has an inner loop, and they all fit in one program of strips."""
    cdef Steps found = Steps(len(program.instructions))
    cdef Step* step
    cdef int instructions = 0, arguments = program.arguments + len(program.temporaries)
    for number, (bound, inputs, output) in enumerate(program.instructions):
        step = &found.steps[<int>number]
        if not find_recipe(&step.recipe, bound):
            return None
        step.dtype = DTYPE_NUMBERS[bound.outputs[0].dtype]
        for at, slot in enumerate((*inputs, output)):
            step.slots[<int>at] = slot
        conversions = step.recipe.after != NULL
        for at in range(step.recipe.inputs):
            conversions += step.recipe.before[at] != NULL
            arguments += not bound.inputs[at].size > 1  # Each use of a single value is one more.
        instructions, arguments = instructions + 1 + conversions, arguments + conversions
    fits = instructions <= MOST_INSTRUCTIONS and arguments <= MOST_ARGUMENTS
    found.arguments = program.arguments
    found.kept = program.reduction.input if program.reduction else -1
    return found if fits and 0 < found.count and registers + INPUTS + 2 <= REGISTERS else None


@cython.final
cdef class Steps:
    cdef Step* steps
    cdef int count, arguments
    cdef int kept  # The slot that a reduction is to fold, or -1.

    def __cinit__(self, int count):
        self.steps, self.count = <Step*>malloc(count * sizeof(Step) + 1), count
        if self.steps == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.steps)


@cython.final
cdef class Worker:
    """For one thread."""

    cdef Steps steps
    cdef Room* room

    def __cinit__(self, Steps steps not None):
        self.steps, self.room = steps, <Room*>malloc(sizeof(Room))
        if self.room == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.room)

    def run(self, lengths, list arguments, cnp.ndarray kept):
        """Each argument is 0-d or has these lengths. A temporary to be folded goes into `kept`.

        Gives False, and does nothing, for a tile that it cannot take.
        """
        cdef Geometry shape
        cdef Array* slots = self.room.slots
        cdef const Array* inputs[INPUTS]
        cdef Program* program = &self.room.program
        cdef Step* step
        cdef int out
        memset(&shape, 0, sizeof(shape))
        if not read_shape(&shape, lengths) or size_of(&shape) < 2:
            return False
        for number, x in enumerate(arguments):
            if not describe(&slots[<int>number], x):
                return False
        if kept is not None and not describe(&slots[self.steps.kept], kept):
            return False
        strips.clear(program)
        with nogil:
            for index in range(self.steps.count):
                step = &self.steps.steps[index]
                for at in range(step.recipe.inputs):
                    inputs[at] = &slots[step.slots[at]]
                out = step.slots[step.recipe.inputs]
                if self.is_temporary(out):
                    imagine(&slots[out], &shape, step.dtype, out)
                strips.add(program, &step.recipe, inputs, &slots[out], self.is_temporary(out))
            for index in range(self.steps.count):
                out = self.steps.steps[index].slots[self.steps.steps[index].recipe.inputs]
                if self.is_temporary(out):
                    strips.lets_go_of(program, &slots[out])
            strips.run(program, ALONE, self.room.scratch + -<size_t>self.room.scratch % 64)
        return True

    cdef inline bint is_temporary(self, int slot) noexcept nogil:
        return slot >= self.steps.arguments and slot != self.steps.kept


def add_rows(cnp.ndarray terms, cnp.ndarray totals):
    """The sums along the last axis, if NumPy would take longer over each row than its terms do."""
    cdef Array x, out
    if not (describe(&x, terms) and describe(&out, totals) and x.dtype in (FLOAT32, FLOAT64)):
        return False
    if not (cnp.PyArray_IS_C_CONTIGUOUS(terms) and cnp.PyArray_IS_C_CONTIGUOUS(totals)):
        return False
    cdef Py_ssize_t width = terms.shape[terms.ndim - 1]
    if out.dtype != x.dtype or out.size * width != x.size or width > folds.SHORT_ROW:
        return False
    with nogil:
        folds.add_along_rows(out.data, x.data, out.size, width, x.dtype)
    return True


cdef bint describe(Array* array, cnp.ndarray x) except -1:
    """Arguments overlap only where they are the same, so where one ends does not matter."""
    if x.ndim > RANK or not cnp.PyArray_ISALIGNED(x):
        return False
    array.geometry.rank, array.size = x.ndim, cnp.PyArray_SIZE(x)
    array.dtype = DTYPE_NUMBERS[x.dtype]
    for axis in range(x.ndim):
        array.geometry.lengths[axis] = x.shape[axis]
        array.geometry.strides[axis] = x.strides[axis] if x.shape[axis] > 1 else 0
    array.data = array.low = cnp.PyArray_BYTES(x)
    array.high = array.low + 1
    return True


cdef inline void imagine(Array* array, const Geometry* shape, int dtype, int slot) noexcept nogil:
    """A temporary. It is known by an address that no memory has, and that is never followed."""
    array.geometry, array.dtype, array.size = shape[0], dtype, <Py_ssize_t>size_of(shape)
    make_row_major(&array.geometry, itemsize_of(dtype))
    array.data = array.low = <char*><size_t>(1 + slot)
    array.high = array.low + 1
