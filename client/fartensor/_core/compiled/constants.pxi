# A constant is a scalar whose value is known, and which the server does not have. Exact arithmetic
# on constants sends nothing, and in any other op one goes as a number. Only for the general
# recorder is it given a storage.

cdef inline bint is_constant(TensorData x) noexcept:
    """A session that has ended has no credit, and the general recorder then says so."""
    return x.storage is UNSENT and x._family is None and x.forms.tape.credit > 0


cdef inline bint can_be_constant(Tape tape, int dtype) noexcept:
    """The HTTP door, which sets the site, counts each op."""
    return CONSTANT_KINDS[dtype] >= 0 and tape.credit > 0 and not tape.site


cdef inline TensorData new_constant(TensorData beside, const char* value, int dtype):
    cdef char cell[SCALAR_BYTES]
    move(cell, value, dtype)  # An allocation may run any code, which may drop a page.
    cdef TensorData x = allocate()
    x._device, x.forms, x.storage = beside._device, beside.forms, UNSENT
    x.dtype_number, x.scalar = dtype, True
    move(x.cell, cell, dtype)
    return x


cdef int send(TensorData x) except -1:
    cdef Tape tape = x.forms.tape
    cdef int dtype = x.dtype_number
    cdef Form form = x.forms.find(x._device, COPY, &CONSTANT_KINDS[dtype], 1, -1)
    cdef uint64_t site = tape.site_of_caller(0)
    tape.spend(1)
    cdef Storage own = new_storage(tape)
    cdef Command command
    if x.storage is UNSENT:  # Another thread may have come between.
        command.count, command.scalar_bytes = 0, itemsize_of(dtype)
        move(command.scalars, x.cell, dtype)
        append(tape, form, &command, own, 0, site)
        own.nbytes = command.scalar_bytes
        own.remember_cell(x.cell)
        x.storage, x.whole, x.writable = own, True, True
    return 0
