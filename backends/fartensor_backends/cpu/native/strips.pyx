"""Runs elementwise ops of one shape together, a strip of elements at a time.

A result that is freed before the program runs exists only as a strip, which stays in the cache.
That gives the values of running the ops in turn, provided that no element which is written is also
reached at another index.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fartensor_backends.cpu.native.crew cimport SCRATCH_BYTES, Crew
from fartensor_backends.cpu.native.recipes cimport INPUTS, InnerLoop, Recipe
from fartensor_protos.geometry cimport RANK, Geometry
from fartensor_protos.words cimport itemsize_of

cdef enum:
    SHORT_ROW = 8  # A loop along fewer elements costs more to start than to run.

cdef double PER_BYTE = 0.03, SLOW_PER_BYTE = 0.5  # Nanoseconds, for one op.

assert REGISTERS * REGISTER_BYTES <= SCRATCH_BYTES


cdef struct Tiling:
    const Program* program
    int rank
    int64_t lengths[RANK]
    int64_t extents[RANK]  # Of a tile. All but the last two are 1.
    int64_t pitch  # Elements from one row of a temporary to the next.
    int64_t tiles


cdef bint collide(const Array* x, const Array* out) noexcept nogil:
    """Whether an input, which broadcasts to `out`, may have an element of it at another index."""
    if x.size == 1 or not overlap(x, out.low, out.high):
        return False
    return not shows(x, &out.geometry, out.data, out.geometry.strides, itemsize_of(out.dtype))


cdef bint admits(
    const Program* program, const Array** inputs, int count, const Array* out
) noexcept nogil:
    """Whether an op may join. None of its inputs may `collide` with its own output."""
    if not program.ops:
        return True
    if program.instruction_count + count + 2 > INSTRUCTIONS:
        return False
    if program.argument_count + 2 * (count + 1) > ARGUMENTS:
        return False
    if out.geometry.rank != program.shape.rank:
        return False
    for axis in range(program.shape.rank):
        if out.geometry.lengths[axis] != program.shape.lengths[axis]:
            return False
    cdef const Argument* known
    for number in range(program.argument_count):
        known = &program.arguments[number]
        if clashes(program, known, out):
            return False
        for at in range(count if known.written else 0):
            if clashes(program, known, inputs[at]):
                return False
    return True


cdef bint must_precede(const Program* program, const Array* x, bint writing) noexcept nogil:
    """Whether the program has to run before another op reads `x`, or writes it."""
    cdef const Argument* known
    for number in range(program.argument_count):
        known = &program.arguments[number]
        if (writing or known.written) and overlap(x, known.low, known.high):
            return True
    return False


cdef void add(
    Program* program, const Recipe* recipe, const Array** inputs, const Array* out, bint fresh
) noexcept nogil:
    """An op that it `admits`. If `out` is `fresh`, it is a whole storage that this op makes."""
    cdef int arguments[INPUTS + 1]
    cdef int pair[2]
    if not program.ops:
        program.shape, program.size, program.cost = out.geometry, out.size, 0
        program.widest = 0
    program.widest = max(program.widest, recipe.widest)
    program.ops += 1
    program.cost += itemsize_of(recipe.dtypes[0]) * (SLOW_PER_BYTE if recipe.is_slow else PER_BYTE)
    for at in range(recipe.inputs):
        if inputs[at].size == 1:
            arguments[at] = constant(program, recipe, at, inputs[at])
            continue
        arguments[at] = argument(program, inputs[at])
        program.arguments[arguments[at]].read = True
        if recipe.before[at]:
            pair[0], pair[1] = arguments[at], temporary(program, recipe.dtypes[at])
            append(program, recipe.before[at], NULL, pair, 2)
            arguments[at] = pair[1]
    pair[1] = argument(program, out)
    program.arguments[pair[1]].written = True
    program.arguments[pair[1]].fresh |= fresh
    pair[0] = temporary(program, recipe.result) if recipe.after else pair[1]
    arguments[recipe.inputs] = pair[0]
    append(program, recipe.loop, recipe.auxiliary, arguments, recipe.inputs + 1)
    if recipe.after:
        append(program, recipe.after, NULL, pair, 2)


cdef bint lets_go_of(Program* program, const Array* whole) noexcept nogil:
    """Note that a storage has been freed. Gives whether it can go before the program runs."""
    cdef Argument* known
    for number in range(program.argument_count):
        known = &program.arguments[number]
        if overlap(whole, known.low, known.high):
            if not known.fresh:
                return False
            known.temporary, known.low, known.high = True, NULL, NULL
    return True


cdef void run(Program* program, Crew crew, char* scratch) noexcept nogil:
    """Run it, and leave it empty. The tiles do not depend on the threads, so nor do the values."""
    cdef Tiling tiling
    cdef double cost = program.cost * program.size
    cdef int parts = crew.parts_for(cost), rank = merge_axes(program, tiling.lengths)
    cdef int64_t rows = tiling.lengths[rank - 2], columns = tiling.lengths[rank - 1]
    cdef int64_t width = columns, height = rows, pitch = columns
    cdef int64_t strip = STRIP_BYTES // program.widest
    if assign_registers(program) or program.instruction_count > 1 or parts > 1:
        width = even_piece(columns, strip)
        pitch = common_pitch(program, rank, width, strip) if width == columns else width
        height = even_piece(rows, strip // pitch) if width == columns else 1
    tiling.program, tiling.rank, tiling.pitch, tiling.tiles = program, rank, pitch, 1
    for axis in range(rank):
        tiling.extents[axis] = width if axis == rank - 1 else height if axis == rank - 2 else 1
        if tiling.extents[axis] < tiling.lengths[axis]:
            tiling.tiles *= tiles_along(&tiling, axis)
    if parts == 1:
        run_part(&tiling, 0, 1, scratch)
    else:
        crew.share(run_part, &tiling, min(parts, tiling.tiles), cost, scratch)
    clear(program)


cdef void run_element(const Recipe* recipe, const Array** inputs, const Array* out) noexcept nogil:
    """An op whose output has one element."""
    cdef double cells[INPUTS + 1][2]
    cdef char* pointers[INPUTS + 1]
    cdef Py_ssize_t steps[INPUTS + 1]
    cdef Py_ssize_t one = 1
    for at in range(recipe.inputs):
        pointers[at], steps[at] = <char*>cells[at], 0
        load(pointers[at], recipe.before[at], inputs[at])
    pointers[recipe.inputs] = <char*>cells[INPUTS] if recipe.after else out.data
    steps[recipe.inputs] = 0
    recipe.loop(pointers, &one, steps, recipe.auxiliary)
    if recipe.after:
        convert(recipe.after, <char*>cells[INPUTS], out.data)


cdef inline int64_t stride_along(const Array* x, const Geometry* shape, int axis) noexcept nogil:
    axis -= shape.rank - x.geometry.rank
    return x.geometry.strides[axis] if axis >= 0 else 0


cdef inline bint shows(
    const Array* x, const Geometry* shape, const char* data, const int64_t* strides,
    int64_t itemsize,
) noexcept nogil:
    if x.data != data or itemsize_of(x.dtype) != itemsize:
        return False
    for axis in range(shape.rank):
        if stride_along(x, shape, axis) != strides[axis]:
            return False
    return True


cdef inline bint is_same(
    const Program* program, const Argument* known, const Array* x
) noexcept nogil:
    return known.low != NULL and shows(x, &program.shape, known.data, known.strides, known.itemsize)


cdef inline bint clashes(
    const Program* program, const Argument* known, const Array* x
) noexcept nogil:
    return overlap(x, known.low, known.high) and not is_same(program, known, x)


cdef int argument(Program* program, const Array* x) noexcept nogil:
    for number in range(program.argument_count):
        if is_same(program, &program.arguments[number], x):
            return number
    cdef Argument* made = blank(program, x.dtype)
    made.data, made.low, made.high = x.data, x.low, x.high
    for axis in range(program.shape.rank):
        made.strides[axis] = stride_along(x, &program.shape, axis)
    return program.argument_count - 1


cdef int constant(Program* program, const Recipe* recipe, int at, const Array* x) noexcept nogil:
    """A single value is read now, so the program need not keep its storage."""
    cdef Argument* made = blank(program, recipe.dtypes[at])
    made.data = <char*>made.cell
    load(made.data, recipe.before[at], x)
    return program.argument_count - 1


cdef int temporary(Program* program, int dtype) noexcept nogil:
    blank(program, dtype).temporary = True
    return program.argument_count - 1


cdef inline Argument* blank(Program* program, int dtype) noexcept nogil:
    cdef Argument* made = &program.arguments[program.argument_count]
    program.argument_count += 1
    made.data = made.low = made.high = NULL
    made.itemsize, made.register = itemsize_of(dtype), -1
    made.read = made.written = made.fresh = made.temporary = False
    for axis in range(RANK):
        made.strides[axis] = 0
    return made


cdef inline void append(
    Program* program, InnerLoop loop, void* auxiliary, const int* arguments, int count
) noexcept nogil:
    cdef Instruction* made = &program.instructions[program.instruction_count]
    made.loop, made.auxiliary, made.count = loop, auxiliary, count
    for at in range(count):
        made.arguments[at] = arguments[at]
        program.arguments[arguments[at]].last_use = program.instruction_count
    program.instruction_count += 1


cdef inline void load(char* cell, InnerLoop conversion, const Array* x) noexcept nogil:
    if conversion:
        convert(conversion, x.data, cell)
    elif itemsize_of(x.dtype) == 8:
        memcpy(cell, x.data, 8)
    else:
        memcpy(cell, x.data, itemsize_of(x.dtype))


cdef inline void convert(InnerLoop conversion, char* source, char* target) noexcept nogil:
    cdef char* pointers[2]
    cdef Py_ssize_t steps[2]
    cdef Py_ssize_t one = 1
    pointers[0], pointers[1], steps[0], steps[1] = source, target, 0, 0
    conversion(pointers, &one, steps, NULL)


cdef inline int64_t even_piece(int64_t length, int64_t most) noexcept nogil:
    """With no small one left over. Whole vectors, where that is a choice."""
    if length <= most:
        return length
    cdef int64_t pieces = (length + most - 1) // most
    return min(((length + pieces - 1) // pieces + 15) // 16 * 16, most)


cdef int merge_axes(Program* program, int64_t* lengths) noexcept nogil:
    """Rewrite the strides for the fewest axes, but two at least. The last is a long one."""
    cdef int rank = 0, longest = 0
    cdef int64_t length
    cdef bint joins
    cdef Argument* x
    for axis in range(program.shape.rank):
        length = program.shape.lengths[axis]
        if length == 1:
            continue
        joins = rank > 0
        for number in range(program.argument_count if joins else 0):
            x = &program.arguments[number]
            joins &= x.temporary or x.strides[rank - 1] == x.strides[axis] * length
        lengths[rank - joins] = length * lengths[rank - 1] if joins else length
        rank += not joins
        for number in range(program.argument_count):
            program.arguments[number].strides[rank - 1] = program.arguments[number].strides[axis]
    while rank < 2:
        lengths[rank] = 1
        for number in range(program.argument_count):
            program.arguments[number].strides[rank] = 0
        rank += 1
    for axis in range(rank):
        longest = axis if lengths[axis] > lengths[longest] else longest
    if lengths[rank - 1] < SHORT_ROW and lengths[longest] > lengths[rank - 1]:
        lengths[longest], lengths[rank - 1] = lengths[rank - 1], lengths[longest]
        for number in range(program.argument_count):
            x = &program.arguments[number]
            x.strides[longest], x.strides[rank - 1] = x.strides[rank - 1], x.strides[longest]
    return rank


cdef int64_t common_pitch(
    const Program* program, int rank, int64_t width, int64_t most
) noexcept nogil:
    """If all that is read has short gaps between its rows, as in a stencil, their distance.

    With temporaries laid out alike, one call covers many rows. What it computes from the gaps,
    which lie within the inputs' storages, is never stored.
    """
    cdef int64_t pitch = 0
    cdef const Argument* x
    for number in range(program.argument_count):
        x = &program.arguments[number]
        if x.temporary or not x.read or x.low == NULL:
            continue
        pitch = pitch or x.strides[rank - 2] // x.itemsize
        if not pitch or x.strides[rank - 2] != pitch * x.itemsize:
            return width
        if x.strides[rank - 1] != x.itemsize:
            return width
    return pitch if width <= pitch <= min(width + width // 4 + 2, most) else width


cdef int assign_registers(Program* program) noexcept nogil:
    """Fit the temporaries into few strips. Gives how many."""
    cdef int spare[MOST_INSTRUCTIONS]
    cdef int spares = 0, registers = 0
    cdef Instruction* instruction
    cdef Argument* out
    cdef Argument* x
    for number in range(program.instruction_count):
        instruction = &program.instructions[number]
        out = &program.arguments[instruction.arguments[instruction.count - 1]]
        if out.temporary and out.register < 0:
            if spares:
                spares -= 1
                out.register = spare[spares]
            else:
                out.register, registers = registers, registers + 1
        for at in range(instruction.count):
            x = &program.arguments[instruction.arguments[at]]
            if x.temporary and x.last_use == number:
                spare[spares], x.last_use = x.register, -1
                spares += 1
    return registers


cdef inline int64_t tiles_along(const Tiling* tiling, int axis) noexcept nogil:
    return (tiling.lengths[axis] + tiling.extents[axis] - 1) // tiling.extents[axis]


cdef void run_part(void* job, int part, int parts, char* scratch) noexcept nogil:
    cdef const Tiling* tiling = <Tiling*>job
    cdef int64_t places[RANK]
    cdef int64_t first = tiling.tiles * part // parts if part else 0, rest = first
    cdef int64_t end = tiling.tiles * (part + 1) // parts if parts > 1 else tiling.tiles
    cdef int axis
    for axis in reversed(range(tiling.rank)):
        places[axis] = 0
        if rest:
            places[axis] = rest % tiles_along(tiling, axis) * tiling.extents[axis]
            rest //= tiles_along(tiling, axis)
    for _ in range(first, end):
        run_tile(tiling, places, scratch)
        for axis in reversed(range(tiling.rank)):
            places[axis] += tiling.extents[axis]
            if places[axis] < tiling.lengths[axis]:
                break
            places[axis] = 0


cdef inline void run_tile(
    const Tiling* tiling, const int64_t* places, char* scratch
) noexcept nogil:
    cdef const Program* program = tiling.program
    cdef int rank = tiling.rank
    cdef int64_t height = min(tiling.extents[rank - 2], tiling.lengths[rank - 2] - places[rank - 2])
    cdef int64_t width = min(tiling.extents[rank - 1], tiling.lengths[rank - 1] - places[rank - 1])
    cdef int64_t pitch = tiling.pitch, line
    cdef char* starts[INPUTS + 1]
    cdef char* pointers[INPUTS + 1]
    cdef Py_ssize_t across[INPUTS + 1]
    cdef Py_ssize_t down[INPUTS + 1]
    cdef Py_ssize_t length
    cdef const Instruction* instruction
    cdef const Argument* x
    cdef bint is_one_run
    for number in range(program.instruction_count):
        instruction = &program.instructions[number]
        x = &program.arguments[instruction.arguments[instruction.count - 1]]
        is_one_run = x.temporary or pitch == width  # Or it would write to the gaps.
        for at in range(instruction.count):
            x = &program.arguments[instruction.arguments[at]]
            if x.temporary:
                starts[at] = scratch + x.register * REGISTER_BYTES
                across[at], down[at] = x.itemsize, x.itemsize * pitch
                continue
            starts[at], across[at], down[at] = x.data, x.strides[rank - 1], x.strides[rank - 2]
            for axis in range(rank):
                starts[at] += places[axis] * x.strides[axis]
            is_one_run &= down[at] == across[at] * pitch
        length = width + (pitch * (height - 1) if is_one_run else 0)
        for line in range(1 if is_one_run else height):
            for at in range(instruction.count):
                pointers[at] = starts[at] + line * down[at]
            instruction.loop(pointers, &length, across, instruction.auxiliary)
