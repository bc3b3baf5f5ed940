"""Runs elementwise ops of one shape together, a strip of elements at a time.

A result that is freed before the program runs exists only as a strip, which stays in the cache.
That gives the values of running the ops in turn, provided that no element which is written is also
reached at another index.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fartensor_backends.cpu.native.recipes cimport INPUTS, InnerLoop, Recipe
from fartensor_protos.geometry cimport RANK, Geometry
from fartensor_protos.words cimport itemsize_of

cdef enum:
    SHORT_ROW = 8  # A loop along fewer elements costs more to start than to run.


cdef struct Tile:
    int64_t row, column, height, width
    int64_t pitch  # Elements from one row of a temporary to the next.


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
        program.shape, program.size = out.geometry, out.size
    program.ops += 1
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


cdef void run(Program* program, char* scratch) noexcept nogil:
    """Run it, and leave it empty. `scratch` has `SCRATCH_BYTES`, aligned."""
    cdef int64_t lengths[RANK]
    cdef int64_t places[RANK]
    cdef Tile tile
    cdef int rank = merge_axes(program, lengths), axis
    cdef int64_t rows = lengths[rank - 2], columns = lengths[rank - 1], row, column
    cdef int64_t width = columns, height = rows, pitch = columns
    if assign_registers(program, scratch) or program.instruction_count > 1:
        width = even_piece(columns, STRIP)
        pitch = common_pitch(program, rank, width) if width == columns else width
        height = even_piece(rows, STRIP // pitch) if width == columns else 1
    for axis in range(rank):
        places[axis] = 0
    while True:
        row = 0
        while row < rows:
            column = 0
            while column < columns:
                tile.row, tile.height, tile.pitch = row, min(height, rows - row), pitch
                tile.column, tile.width = column, min(width, columns - column)
                run_tile(program, rank, &tile)
                column += width
            row += height
        axis = rank - 3
        while axis >= 0 and places[axis] == lengths[axis] - 1:
            move(program, axis, -places[axis])
            places[axis] = 0
            axis -= 1
        if axis < 0:
            break
        places[axis] += 1
        move(program, axis, 1)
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


cdef void run_product(
    const Recipe* recipe, const Array* a, const Array* b, const Array* out
) noexcept nogil:
    """Of vectors or matrices, with NumPy's loop for the signature (n?,k),(k,m?)->(n?,m?)."""
    cdef bint has_rows = a.geometry.rank == 2, has_columns = b.geometry.rank == 2
    cdef char* pointers[3]
    cdef Py_ssize_t lengths[4]
    cdef Py_ssize_t steps[9]
    pointers[0], pointers[1], pointers[2] = a.data, b.data, out.data
    lengths[0], lengths[2] = 1, b.geometry.lengths[0]
    lengths[1] = a.geometry.lengths[0] if has_rows else 1
    lengths[3] = b.geometry.lengths[1] if has_columns else 1
    steps[0] = steps[1] = steps[2] = 0
    steps[3], steps[4] = a.geometry.strides[0] if has_rows else 0, a.geometry.strides[has_rows]
    steps[5], steps[6] = b.geometry.strides[0], b.geometry.strides[1] if has_columns else 0
    steps[7] = out.geometry.strides[0] if has_rows else 0
    steps[8] = out.geometry.strides[has_rows] if has_columns else 0
    # BLAS wants even an axis of length 1 to have a sensible stride.
    cdef int64_t itemsize = itemsize_of(out.dtype)
    for at in range(3):
        if (b if at == 1 else a if at == 0 else out).geometry.rank == 2:
            if lengths[2 if at == 0 else 3] == 1:
                steps[4 + 2 * at] = itemsize
            if lengths[2 if at == 1 else 1] == 1:
                steps[3 + 2 * at] = itemsize * lengths[2 if at == 0 else 3]
    recipe.loop(pointers, lengths, steps, recipe.auxiliary)


cdef inline bint overlap(const Array* x, const char* low, const char* high) noexcept nogil:
    return <size_t>x.low < <size_t>high and <size_t>low < <size_t>x.high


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


cdef int64_t common_pitch(const Program* program, int rank, int64_t width) noexcept nogil:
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
    return pitch if width <= pitch <= min(width + width // 4 + 2, STRIP) else width


cdef int assign_registers(Program* program, char* scratch) noexcept nogil:
    """Fit the temporaries into few strips. Gives how many."""
    cdef int spare[INSTRUCTIONS]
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
            out.data = scratch + out.register * REGISTER_BYTES
        for at in range(instruction.count):
            x = &program.arguments[instruction.arguments[at]]
            if x.temporary and x.last_use == number:
                spare[spares], x.last_use = x.register, -1
                spares += 1
    return registers


cdef inline void move(Program* program, int axis, int64_t steps) noexcept nogil:
    for number in range(program.argument_count):
        if not program.arguments[number].temporary:
            program.arguments[number].data += steps * program.arguments[number].strides[axis]


cdef inline void run_tile(const Program* program, int rank, const Tile* tile) noexcept nogil:
    cdef char* starts[INPUTS + 1]
    cdef char* pointers[INPUTS + 1]
    cdef Py_ssize_t across[INPUTS + 1]
    cdef Py_ssize_t down[INPUTS + 1]
    cdef Py_ssize_t length
    cdef const Instruction* instruction
    cdef const Argument* x
    cdef bint is_one_run
    cdef int64_t line
    for number in range(program.instruction_count):
        instruction = &program.instructions[number]
        x = &program.arguments[instruction.arguments[instruction.count - 1]]
        is_one_run = x.temporary or tile.pitch == tile.width  # Or it would write to the gaps.
        for at in range(instruction.count):
            x = &program.arguments[instruction.arguments[at]]
            if x.temporary:
                starts[at], across[at], down[at] = x.data, x.itemsize, x.itemsize * tile.pitch
            else:
                across[at], down[at] = x.strides[rank - 1], x.strides[rank - 2]
                starts[at] = x.data + tile.row * down[at] + tile.column * across[at]
                is_one_run &= down[at] == across[at] * tile.pitch
        length = tile.width + (tile.pitch * (tile.height - 1) if is_one_run else 0)
        for line in range(1 if is_one_run else tile.height):
            for at in range(instruction.count):
                pointers[at] = starts[at] + line * down[at]
            instruction.loop(pointers, &length, across, instruction.auxiliary)
