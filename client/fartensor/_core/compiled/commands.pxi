# Puts one command on the tape, and keeps what is remembered up to date.

cdef struct Operand:
    uint64_t handle
    int dtype
    bint whole
    const Geometry* geometry


cdef struct Command:
    int count, scalar_bytes
    Operand operands[OPERANDS + 1]
    char scalars[OPERANDS * SCALAR_BYTES]
    PyObject* tensors[OPERANDS + 1]


cdef inline void add_operand(Command* command, TensorData x, const Geometry* part) noexcept:
    cdef Operand* operand = &command.operands[command.count]
    operand.handle, operand.dtype = x.storage.handle, x.dtype_number
    operand.whole, operand.geometry = x.whole and part == &x.geometry, part
    command.tensors[command.count] = <PyObject*>x
    command.count += 1


cdef bint add_scalar(Command* command, Form form, int number, PyObject* value, int kind) except -1:
    cdef char* place = command.scalars + command.scalar_bytes
    cdef int dtype = form.sent[number]
    if type(<object>value) is TensorData:
        move(place, (<TensorData>value).cell, dtype)
        command.scalar_bytes += itemsize_of(dtype)
        return True
    cdef Py_ssize_t integer = 0
    cdef bint is_integer = read_integer(value, &integer)
    cdef bint is_float = kind == FLOAT_KIND or kind == NUMPY_FLOAT_KIND
    cdef double real = PyFloat_AS_DOUBLE(value) if is_float else <double>integer
    cdef bytes packed
    cdef float single
    cdef int64_t wide = integer
    cdef double parts[2]
    command.scalar_bytes += itemsize_of(dtype)
    if dtype == FLOAT64 and (is_float or is_integer):
        memcpy(place, &real, 8)
    elif dtype == FLOAT32 and (is_float or is_integer):
        single = <float>real
        memcpy(place, &single, 4)
    elif dtype == COMPLEX128 and (is_float or is_integer):
        parts[0], parts[1] = real, 0
        memcpy(place, parts, 16)
    elif is_integer and fits(wide, dtype):
        memcpy(place, &wide, 8)  # Little-endian, as the wire is. There is room for the rest.
    else:
        try:
            packed = form.packers[number](<object>value)
        except Exception:
            return False
        memcpy(place, <char*>packed, len(packed))
    return True


cdef inline bint fits(int64_t integer, int dtype) noexcept:
    cdef int bits = 8 * itemsize_of(dtype)
    if BOOL < dtype <= INT64:
        return -1 <= integer >> bits - 1 <= 0
    return INT64 < dtype <= UINT64 and integer >= 0 and (bits == 64 or integer >> bits == 0)


cdef TensorData queue(
    TensorData beside, Form form, Command* command, const Geometry* shape, uint64_t function
):
    """Put a command on the tape. With a `shape`, it has a result."""
    cdef Tape tape = beside.forms.tape
    cdef char cell[SCALAR_BYTES]
    if shape and not shape.rank and evaluate(cell, form, command):
        if can_be_constant(tape, form.result):
            return new_constant(beside, cell, form.result)
    cdef uint64_t site = tape.site_of_caller(function)
    cdef TensorData result = None
    if shape:
        if shape.rank and size_of(shape) > FEW_ELEMENTS:
            tape.catch_up()  # It may need the memory that they keep.
        result = allocate()
        result._device, result.forms = beside._device, beside.forms
        result.storage = new_storage(tape)
        result.dtype_number, result.scalar = form.result, shape.rank == 0
        result.whole = result.writable = True
        result.geometry.rank = shape.rank
        for axis in range(shape.rank):
            result.geometry.lengths[axis] = shape.lengths[axis]
        make_row_major(&result.geometry, itemsize_of(form.result))
        result.storage.nbytes = size_of(shape) * itemsize_of(form.result)
    elif tape.copy_elements:
        copy_elements_of((<TensorData>command.tensors[command.count - 1]).storage)

    for number in range(command.count):
        if (<TensorData>command.tensors[number]).storage.handle != command.operands[number].handle:
            renew(&command.operands[number], <TensorData>command.tensors[number])
    append(tape, form, command, result.storage if shape else None, shape.rank if shape else 0, site)
    tape.finish()
    return result


cdef int renew(Operand* operand, TensorData x) except -1:
    """An element has been copied meanwhile. Or another thread has freed the operand."""
    if not (x.scalar and x.whole and x.storage.handle and x.dtype_number == operand.dtype):
        raise HandleError("the tensor has been freed")
    operand.handle, operand.whole, operand.geometry = x.storage.handle, True, &x.geometry
    return 0


cdef inline int append(
    Tape tape, Form form, const Command* command, Storage result, int rank, uint64_t site
) except -1:
    """It runs no Python code, so what is remembered changes in step with the tape."""
    cdef Py_ssize_t words = 1 + command.count * (3 + 2 * RANK)
    cdef unsigned char* at = begin_op(tape, form, words, command.scalar_bytes, site)
    for number in range(command.count):
        at = write_operand(at, &command.operands[number])
    at = at if result is None else write_word(at, result.handle)
    end_op(tape, at, command.scalars, command.scalar_bytes)
    if result is None:
        note_write(form, command)
    elif not rank:
        result.wish_as_scalar()
    return 0


cdef inline unsigned char* begin_op(
    Tape tape, Form form, Py_ssize_t words, Py_ssize_t scalar_bytes, uint64_t site
) except NULL:
    """Gives where to write its operands and results, which take so many words at most."""
    tape.begin(form.call, 2 + words, scalar_bytes)
    if form.batch != tape.batch:
        form.opcode = tape.opcode_of(form.call)
        form.batch = tape.batch
    return write_word(write_word(tape.words.end, form.opcode), site)


cdef inline void end_op(
    Tape tape, unsigned char* end, const char* scalars, Py_ssize_t scalar_bytes
) noexcept:
    tape.words.end = end
    if scalar_bytes:
        memcpy(tape.scalars.end, scalars, scalar_bytes)
        tape.scalars.end += scalar_bytes


cdef inline void note_write(Form form, const Command* command) noexcept:
    cdef Storage storage = (<TensorData>command.tensors[command.count - 1]).storage
    cdef const Geometry* target = command.operands[command.count - 1].geometry
    cdef char cell[SCALAR_BYTES]
    storage.version += 1
    if storage.epoch != storage.tape.epoch:
        return
    # A value that is not known may have failed, and then marks all of the storage.
    if target.rank or not evaluate(cell, form, command):
        storage.epoch = 0
    elif storage.known(target.offset):
        move(storage.known(target.offset), cell, form.result)


cdef inline bint evaluate(char* out, Form form, const Command* command) noexcept:
    """What the server will make of single values, if they are known and the op is exact."""
    cdef const char* values[2]
    cdef const char* scalar = &command.scalars[0]
    cdef int number = 0
    cdef bint is_known = form.formula.op != INEXACT
    for at in range(form.formula.count if is_known else 0):
        if form.is_scalar[at]:
            values[at] = scalar
            scalar += itemsize_of(form.formula.dtypes[at])
            continue
        offset = command.operands[number].geometry.offset
        values[at] = (<TensorData>command.tensors[number]).storage.recall(offset)
        is_known &= values[at] != NULL
        number += 1
    return is_known and compute(out, &form.formula, values)


cdef bytes described(Form form, const Command* command):
    """Commands of two operands for which this is equal have equal results."""
    cdef unsigned char words[(1 + 2 * (5 + 2 * RANK)) * WORD_BYTES + 2 * SCALAR_BYTES]
    cdef unsigned char* at = write_word(words, form.key)
    for number in range(command.count):
        storage = (<TensorData>command.tensors[number]).storage
        at = write_word(write_word(at, storage.serial), storage.version)
        at = write_operand(at, &command.operands[number])
    memcpy(at, command.scalars, command.scalar_bytes)
    return words[: at - words + command.scalar_bytes]


cdef inline unsigned char* write_operand(unsigned char* at, const Operand* x) noexcept:
    at = write_word(at, x.handle)
    if x.whole:
        return write_word(at, 0)
    at = write_word(at, 1 + x.dtype + FORMS_PER_RANK * x.geometry.rank)
    at = write_word(at, x.geometry.offset)
    for axis in range(x.geometry.rank):
        at = write_word(at, x.geometry.lengths[axis])
        at = write_word(at, word_for(x.geometry.strides[axis]))
    return at
