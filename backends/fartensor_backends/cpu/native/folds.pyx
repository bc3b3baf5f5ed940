"""Reductions, with NumPy's inner loops and in NumPy's order, so that sums have NumPy's bits.

Threads share out the elements of the result. One long sum is cut where NumPy's pairwise sum would
cut it.
"""

from cython cimport floating
from libc.stdint cimport int64_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset

from fartensor_backends.cpu.native.crew cimport MOST_PARTS, Crew
from fartensor_backends.cpu.native.recipes cimport Recipe, find_copy, find_loop
from fartensor_backends.cpu.native.strips cimport Array
from fartensor_protos.geometry cimport RANK, is_nested
from fartensor_protos.words cimport BOOL, COMPLEX64, FLOAT32, FLOAT64, itemsize_of

from fartensor_backends.cpu.kernels.reductions import DRIFTS_FROM, UFUNCS
from fartensor_protos.dtypes import widened

cdef enum:
    MOST_ELEMENTS = 1 << 27  # A fold cannot be cancelled.
    # NumPy's pairwise sum adds fewer reals than this one by one, and cuts at a multiple of it.
    UNROLLED = 8
    SHORTEST_LEAF = 256  # It goes on cutting down to half of this.
    NARROWEST_PART = 512  # Bytes of each row, if threads share out columns.

cdef double PER_BYTE = 0.02, PER_ROW = 4  # Nanoseconds.

cdef dict STARTS = {"sum": ZERO, "mean": ZERO, "any": ZERO, "all": ONE}
STARTS |= dict.fromkeys(("min", "max", "nanmin", "nanmax"), FIRST_ELEMENT)


cdef struct Tree:
    const Folding* job
    double leaves[MOST_PARTS][2]


def is_fold(call):
    return call.op in STARTS


cdef bint find_fold(Fold* fold, bound) except -1:
    name, (given,), dtype = bound.op.name, bound.inputs, bound.result
    if given.dtype != dtype or widened(dtype) != dtype or (name == "mean" and dtype.kind != "f"):
        return False
    cdef Recipe recipe
    recipe.loop = NULL
    find_loop(&recipe, UFUNCS.get(name, UFUNCS["sum"]), (dtype, dtype, dtype))
    fold.loop, fold.auxiliary, fold.start = recipe.loop, recipe.auxiliary, STARTS[name]
    fold.axes = sum([1 << axis for axis in bound.params["axis"]])
    fold.keeps_axes = len(bound.outputs[0].shape) == len(given.shape)
    fold.rounds, fold.divides = fold.start == ZERO and dtype.kind in "fc", name == "mean"
    fold.drifts_from = DRIFTS_FROM.get(dtype, MOST_ELEMENTS)
    return fold.loop != NULL


cdef bint measure(Folding* job, const Fold* fold, const Array* x) noexcept nogil:
    """Whether it is known in which order NumPy would go, where that matters."""
    cdef int64_t itemsize = itemsize_of(x.dtype), length, stride
    cdef bint is_reduced[RANK]
    cdef bint reduces
    if not (1 < x.size <= MOST_ELEMENTS and is_nested(&x.geometry, itemsize)):
        return False
    job.fold, job.dtype, job.data, job.terms = fold, x.dtype, x.data, 1
    job.rank = job.shape.rank = 0
    for axis in range(x.geometry.rank):
        length, stride = x.geometry.lengths[axis], x.geometry.strides[axis]
        reduces = fold.axes >> axis & 1
        job.terms *= length if reduces else 1
        if fold.keeps_axes or not reduces:
            job.shape.lengths[job.shape.rank] = 1 if reduces else length
            job.shape.rank += 1
        if length == 1:
            continue
        last = job.rank - 1
        if job.rank and llabs(job.strides[last]) < llabs(stride):
            return False
        if job.rank and is_reduced[last] == reduces and job.strides[last] == stride * length:
            job.lengths[last], job.strides[last] = job.lengths[last] * length, stride
        else:
            job.lengths[job.rank], job.strides[job.rank] = length, stride
            is_reduced[job.rank] = reduces
            job.rank += 1
    if fold.rounds and not has_one_order(job, is_reduced[job.rank - 1]):
        return False

    for axis in reversed(range(job.rank)):
        job.out_strides[axis] = 0 if is_reduced[axis] else itemsize
        itemsize *= 1 if is_reduced[axis] else job.lengths[axis]
    if job.rank == 1:
        job.rank, job.lengths[1], job.strides[1], job.out_strides[1] = 2, 1, 0, 0
        swap_last_axes(job)
    return True


cdef inline bint has_one_order(const Folding* job, bint ends_reduced) noexcept nogil:
    """NumPy may gather separate runs of terms in a buffer. A sum that would drift is widened."""
    if ends_reduced:
        return job.terms == job.lengths[job.rank - 1]
    return job.terms < job.fold.drifts_from


cdef inline void swap_last_axes(Folding* job) noexcept nogil:
    cdef int a = job.rank - 2, b = job.rank - 1
    job.lengths[a], job.lengths[b] = job.lengths[b], job.lengths[a]
    job.strides[a], job.strides[b] = job.strides[b], job.strides[a]
    job.out_strides[a], job.out_strides[b] = job.out_strides[b], job.out_strides[a]


cdef void run(Folding* job, const Array* out, Crew crew) noexcept nogil:
    cdef int last = job.rank - 1
    cdef int64_t itemsize = itemsize_of(job.dtype), most_parts = 1
    cdef double cost = out.size * job.terms * (itemsize * PER_BYTE + PER_ROW / job.lengths[last])
    cdef int parts = crew.parts_for(cost)
    job.out = out.data
    if job.dtype == BOOL and out.size == 1:
        parts = 1  # NumPy's loop stops at the first element that decides it.
    if job.lengths[last] == out.size * job.terms and out.size == 1 and parts > 1:
        run_tree(job, parts, cost, crew)
    else:
        job.cut = 0
        for axis in range(job.rank):
            if job.out_strides[axis] and most_parts < min(parts, crew.threads + 1):
                job.cut, most_parts = axis, job.lengths[axis]
                if axis == last:
                    most_parts = min(most_parts * itemsize // NARROWEST_PART, crew.threads)
        crew.share(run_part, job, max(min(parts, most_parts), 1), cost, NULL)
    if job.fold.divides and job.dtype == FLOAT64:
        divide(<double*>out.data, out.size, job.terms)
    elif job.fold.divides:
        divide(<float*>out.data, out.size, job.terms)


cdef inline void divide(floating* totals, int64_t size, double terms) noexcept nogil:
    for at in range(size):
        totals[at] = <floating>(totals[at] / terms)


cdef void run_part(void* shared, int part, int parts, char* scratch) noexcept nogil:
    cdef Folding job = (<Folding*>shared)[0]
    cdef int64_t length = job.lengths[job.cut], first = length * part // parts
    job.lengths[job.cut] = length * (part + 1) // parts - first
    job.data += first * job.strides[job.cut]
    job.out += first * job.out_strides[job.cut]
    run_alone(&job)


cdef void run_tree(const Folding* job, int parts, double cost, Crew crew) noexcept nogil:
    cdef Tree tree
    cdef int leaves = 1, apart = 1
    cdef int64_t itemsize = itemsize_of(job.dtype)
    while 2 * leaves <= min(parts, job.terms // SHORTEST_LEAF):
        leaves *= 2
    tree.job = job
    crew.share(run_leaf, &tree, leaves, cost, NULL)
    while apart < leaves:
        for pair in range(leaves // (2 * apart)):
            total = <char*>tree.leaves[2 * pair * apart]
            fold_row(job.fold, total, 0, <char*>tree.leaves[(2 * pair + 1) * apart], itemsize, 1)
        apart *= 2
    memcpy(job.out, tree.leaves[0], itemsize)


cdef void run_leaf(void* shared, int leaf, int leaves, char* scratch) noexcept nogil:
    cdef Tree* tree = <Tree*>shared
    cdef Folding job = tree.job[0]
    cdef int64_t grain = grain_of(job.dtype), half
    cdef int last = job.rank - 1
    while leaves > 1:
        leaves //= 2
        half = job.lengths[last] // 2 // grain * grain
        job.data += half * job.strides[last] if leaf & leaves else 0
        job.lengths[last] = job.lengths[last] - half if leaf & leaves else half
    job.out = <char*>tree.leaves[leaf]
    run_alone(&job)


cdef inline int64_t grain_of(int dtype) noexcept nogil:
    return UNROLLED // 2 if dtype >= COMPLEX64 else UNROLLED


cdef void run_alone(Folding* job) noexcept nogil:
    cdef int last = job.rank - 1
    cdef Folding starts = job[0]
    if has_short_rows(job):
        add_along_rows(job.out, job.data, job.lengths[0], job.lengths[1], job.dtype)
        return
    for axis in range(job.rank):
        starts.lengths[axis] = job.lengths[axis] if job.out_strides[axis] else 1
    if not job.out_strides[last]:
        swap_last_axes(&starts)
    walk(&starts, 0, job.data, job.out, True)
    if job.lengths[last] < grain_of(job.dtype) and not job.out_strides[last]:
        swap_last_axes(job)  # A call for each short row would cost more than its arithmetic.
    walk(job, 0, job.data, job.out, False)


cdef inline bint has_short_rows(const Folding* job) noexcept nogil:
    """Whether it is the sums of the rows of a dense matrix, for `add_along_rows`."""
    cdef int64_t itemsize = itemsize_of(job.dtype)
    if not (job.fold.rounds and job.dtype <= FLOAT64 and job.rank == 2):
        return False
    if job.out_strides[0] != itemsize or job.out_strides[1] or job.lengths[1] > SHORT_ROW:
        return False
    return job.strides[1] == itemsize and job.strides[0] == itemsize * job.lengths[1]


cdef void add_along_rows(
    char* totals, const char* rows, int64_t count, int64_t width, int dtype
) noexcept nogil:
    """Of float32 or float64. A call of NumPy's loop for each would cost more than its terms."""
    if dtype == FLOAT64:
        for at in range(count):
            (<double*>totals)[at] = short_sum(<const double*>rows + at * width, width)
    else:
        for at in range(count):
            (<float*>totals)[at] = short_sum(<const float*>rows + at * width, width)


cdef inline floating short_sum(const floating* terms, int64_t count) noexcept nogil:
    """In NumPy's order: eight running totals, their tree, and then the rest."""
    cdef floating s[UNROLLED]
    cdef floating total = 0
    cdef int64_t done = 0
    if count >= UNROLLED:
        for lane in range(UNROLLED):
            s[lane] = terms[lane]
        done = UNROLLED
        while done + UNROLLED <= count:
            for lane in range(UNROLLED):
                s[lane] += terms[done + lane]
            done += UNROLLED
        total += ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]))
    for at in range(done, count):
        total += terms[at]
    return total


cdef void walk(const Folding* job, int axis, char* data, char* out, bint starting) noexcept nogil:
    cdef int64_t count = job.lengths[axis], step = job.strides[axis]
    cdef int64_t out_step = job.out_strides[axis]
    if axis < job.rank - 2:
        for at in range(count):
            walk(job, axis + 1, data + at * step, out + at * out_step, starting)
        return
    cdef int64_t width = job.lengths[axis + 1], across = job.strides[axis + 1]
    cdef int64_t out_across = job.out_strides[axis + 1]
    cdef bint adds_rows = job.fold.rounds and across == out_across and not (out_step or starting)
    if adds_rows and job.dtype == FLOAT64:
        add_rows(<double*>out, data, step, count, width)
    elif adds_rows and job.dtype == FLOAT32:
        add_rows(<float*>out, data, step, count, width)
    elif starting:
        for at in range(count):
            start_row(job, out + at * out_step, out_across, data + at * step, across, width)
    else:
        for at in range(count):
            fold_row(job.fold, out + at * out_step, out_across, data + at * step, across, width)


cdef inline void start_row(
    const Folding* job, char* out, int64_t out_step, char* row, int64_t step, Py_ssize_t length
) noexcept nogil:
    """An extreme meets its first element twice, which does no harm."""
    cdef double neutral[2]
    cdef char* pointers[2]
    cdef Py_ssize_t steps[2]
    cdef Recipe copy
    find_copy(&copy, job.dtype)
    if job.fold.start != FIRST_ELEMENT:
        memset(neutral, job.fold.start == ONE, sizeof(neutral))  # Only bools start at one.
        row, step = <char*>neutral, 0
    pointers[0], pointers[1], steps[0], steps[1] = row, out, step, out_step
    copy.loop(pointers, &length, steps, NULL)


cdef inline void fold_row(
    const Fold* fold, char* out, int64_t out_step, char* row, int64_t step, Py_ssize_t length
) noexcept nogil:
    cdef char* pointers[3]
    cdef Py_ssize_t steps[3]
    pointers[0], pointers[1], pointers[2] = out, row, out
    steps[0], steps[1], steps[2] = out_step, step, out_step
    fold.loop(pointers, &length, steps, fold.auxiliary)


cdef inline void add_rows(
    floating* totals, const char* rows, int64_t step, int64_t count, int64_t width
) noexcept nogil:
    """Four at a time, since each addition would otherwise wait for a store and a load."""
    cdef const floating* a
    cdef const floating* b
    cdef const floating* c
    cdef const floating* d
    for four in range(count // 4):
        a, b = <floating*>(rows + 4 * four * step), <floating*>(rows + (4 * four + 1) * step)
        c, d = <floating*>(rows + (4 * four + 2) * step), <floating*>(rows + (4 * four + 3) * step)
        for at in range(width):
            totals[at] = totals[at] + a[at] + b[at] + c[at] + d[at]
    for row in range(count - count % 4, count):
        a = <floating*>(rows + row * step)
        for at in range(width):
            totals[at] += a[at]
