"""Products of vectors and matrices, with NumPy's loop for the signature (n?,k),(k,m?)->(n?,m?)."""

from cython cimport floating
from libc.stdint cimport int64_t

from fartensor_backends.cpu.native.crew cimport SCRATCH_BYTES, Crew
from fartensor_backends.cpu.native.recipes cimport Recipe
from fartensor_backends.cpu.native.strips cimport Array
from fartensor_protos.geometry cimport Geometry
from fartensor_protos.words cimport FLOAT32, FLOAT64, itemsize_of

cdef enum:
    # The places of n, k and m among the loop's lengths.
    ROWS = 1
    INNER = 2
    COLUMNS = 3
    GRAIN = 16  # A part has a multiple of this, which BLAS's kernels have no remainder of.

cdef double PER_BYTE_READ = 0.025, PER_BYTE_MULTIPLIED = 0.006, PER_MATRIX = 50  # Nanoseconds.


cdef struct Product:
    const Recipe* recipe
    char* pointers[3]
    Py_ssize_t lengths[4]
    Py_ssize_t steps[9]  # After the outer loop's three, two for each of `a`, `b` and the result.
    int cut
    char* partials  # A result for each part, where the sum itself is cut.
    int64_t nbytes  # Of one.


cdef struct Stacks:
    Product first
    const Array* arrays[3]
    int64_t count


cdef void multiply(
    const Recipe* recipe, const Array* a, const Array* b, const Array* out, Crew crew,
    char* scratch,
) noexcept nogil:
    cdef Product job
    describe(&job, recipe, a, b, out)
    cdef int64_t itemsize = itemsize_of(out.dtype)
    cdef double cost = itemsize * (
        (a.size + b.size) * PER_BYTE_READ + out.size * job.lengths[INNER] * PER_BYTE_MULTIPLIED
    )
    job.cut = ROWS if job.lengths[ROWS] >= job.lengths[COLUMNS] else COLUMNS
    job.partials, job.nbytes = scratch, out.size * itemsize
    if (out.dtype == FLOAT32 or out.dtype == FLOAT64) and adds_up_rows(&job, crew.threads):
        job.cut = INNER
    # BLAS packs the operand that is not cut once for each part, so there are few.
    cdef int parts = min(crew.parts_for(cost / 2), crew.threads, job.lengths[job.cut] // GRAIN)
    if parts < 2 or (min(job.lengths[ROWS], job.lengths[COLUMNS]) > 1 and is_better_whole(a, b)):
        recipe.loop(job.pointers, job.lengths, job.steps, recipe.auxiliary)
        return
    crew.share(multiply_part, &job, parts, cost, NULL)
    if job.cut == INNER and out.dtype == FLOAT64:
        add_up(<double*>out.data, <double*>scratch, out.size, parts)
    elif job.cut == INNER:
        add_up(<float*>out.data, <float*>scratch, out.size, parts)


cdef inline bint adds_up_rows(const Product* job, int threads) noexcept nogil:
    """A thread reads whole rows of a matrix a quarter faster than a piece of each."""
    if job.nbytes * threads > SCRATCH_BYTES or job.lengths[INNER] < threads * GRAIN:
        return job.lengths[ROWS] == job.lengths[COLUMNS] == 1
    if job.lengths[ROWS] == 1:
        return job.lengths[COLUMNS] == 1 or job.steps[5] > job.steps[6]
    return job.lengths[COLUMNS] == 1 and job.steps[4] > job.steps[3]


cdef void multiply_stacks(
    const Recipe* recipe, const Array* a, const Array* b, const Array* out, Crew crew
) noexcept nogil:
    """Operands of two axes or more, whose earlier axes broadcast to those of `out`."""
    cdef Stacks job
    cdef Array matrices[3]
    job.arrays[0], job.arrays[1], job.arrays[2] = a, b, out
    for at in range(3):
        matrices[at] = job.arrays[at][0]
        last_axes(&matrices[at].geometry)
    describe(&job.first, recipe, &matrices[0], &matrices[1], &matrices[2])
    job.count = out.size // (job.first.lengths[ROWS] * job.first.lengths[COLUMNS])
    cdef double cost = job.count * PER_MATRIX + itemsize_of(out.dtype) * (
        (a.size + b.size) * PER_BYTE_READ
        + out.size * job.first.lengths[INNER] * PER_BYTE_MULTIPLIED
    )
    crew.share(multiply_some, &job, min(crew.parts_for(cost), job.count), cost, NULL)


cdef inline void last_axes(Geometry* x) noexcept nogil:
    for axis in range(2):
        x.lengths[axis] = x.lengths[x.rank - 2 + axis]
        x.strides[axis] = x.strides[x.rank - 2 + axis]
    x.rank = 2


cdef void multiply_some(void* shared, int part, int parts, char* scratch) noexcept nogil:
    cdef Stacks* job = <Stacks*>shared
    cdef const Geometry* shape = &job.arrays[2].geometry
    cdef const Geometry* x
    cdef char* pointers[3]
    cdef Py_ssize_t lengths[4]
    cdef int64_t rest, stride
    for number in range(job.count * part // parts, job.count * (part + 1) // parts):
        pointers, lengths, rest = job.first.pointers, job.first.lengths, number
        for axis in reversed(range(shape.rank - 2)):
            for at in range(3):
                x = &job.arrays[at].geometry
                if axis >= shape.rank - x.rank:
                    stride = x.strides[axis + x.rank - shape.rank]
                    pointers[at] += rest % shape.lengths[axis] * stride
            rest //= shape.lengths[axis]
        job.first.recipe.loop(pointers, lengths, job.first.steps, job.first.recipe.auxiliary)


cdef inline bint is_better_whole(const Array* a, const Array* b) noexcept nogil:
    """Each part would copy a matrix that BLAS cannot read. And `a @ a.T` is half the work."""
    return a.data == b.data or not (suits_blas(a) and suits_blas(b))


cdef inline bint suits_blas(const Array* x) noexcept nogil:
    cdef int64_t itemsize = itemsize_of(x.dtype)
    for axis in range(2):
        if x.geometry.strides[axis] == itemsize:
            return x.geometry.strides[1 - axis] >= itemsize * x.geometry.lengths[axis]
    return False


cdef inline void describe(
    Product* job, const Recipe* recipe, const Array* a, const Array* b, const Array* out
) noexcept nogil:
    cdef bint has_rows = a.geometry.rank == 2, has_columns = b.geometry.rank == 2
    cdef Py_ssize_t* lengths = job.lengths
    cdef Py_ssize_t* steps = job.steps
    job.recipe, job.pointers[0], job.pointers[1], job.pointers[2] = recipe, a.data, b.data, out.data
    lengths[0], lengths[INNER] = 1, b.geometry.lengths[0]
    lengths[ROWS] = a.geometry.lengths[0] if has_rows else 1
    lengths[COLUMNS] = b.geometry.lengths[1] if has_columns else 1
    steps[0] = steps[1] = steps[2] = 0
    steps[3], steps[4] = a.geometry.strides[0] if has_rows else 0, a.geometry.strides[has_rows]
    steps[5], steps[6] = b.geometry.strides[0], b.geometry.strides[1] if has_columns else 0
    steps[7] = out.geometry.strides[0] if has_rows else 0
    steps[8] = out.geometry.strides[has_rows] if has_columns else 0
    # BLAS wants even an axis of length 1 to have a sensible stride.
    cdef int64_t itemsize = itemsize_of(out.dtype)
    for at in range(3):
        if (b if at == 1 else a if at == 0 else out).geometry.rank == 2:
            if lengths[INNER if at == 0 else COLUMNS] == 1:
                steps[4 + 2 * at] = itemsize
            if lengths[INNER if at == 1 else ROWS] == 1:
                steps[3 + 2 * at] = itemsize * lengths[INNER if at == 0 else COLUMNS]


cdef void multiply_part(void* shared, int part, int parts, char* scratch) noexcept nogil:
    cdef Product* job = <Product*>shared
    cdef char* pointers[3]
    cdef Py_ssize_t lengths[4]
    cdef int64_t grains = job.lengths[job.cut] // GRAIN, start = grains * part // parts * GRAIN
    cdef int64_t end = grains * (part + 1) // parts * GRAIN
    pointers, lengths = job.pointers, job.lengths
    lengths[job.cut] = (end if part + 1 < parts else lengths[job.cut]) - start
    if job.cut == ROWS:
        pointers[0] += start * job.steps[3]
        pointers[2] += start * job.steps[7]
    elif job.cut == COLUMNS:
        pointers[1] += start * job.steps[6]
        pointers[2] += start * job.steps[8]
    else:
        pointers[0] += start * job.steps[4]
        pointers[1] += start * job.steps[5]
        pointers[2] = job.partials + part * job.nbytes
    job.recipe.loop(pointers, lengths, job.steps, job.recipe.auxiliary)


cdef void add_up(floating* out, const floating* partials, int64_t size, int parts) noexcept nogil:
    cdef double total
    for at in range(size):
        total = 0
        for part in range(parts):
            total += partials[part * size + at]
        out[at] = <floating>total
