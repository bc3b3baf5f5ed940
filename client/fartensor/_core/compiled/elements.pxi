# As in NumPy, `x[i, j]` is a value of its own, so it has to be copied. But most elements are used
# once and dropped. So the last few stay views, and are copied only if they are still held when
# their storage is written, when the general recorder has a turn, or when the program waits.

cdef extern from "Python.h":
    """
    #define IS_UNSHARED(x) \\
        (Py_REFCNT(x) == 1 && !*(PyObject**)((char*)(x) + Py_TYPE(x)->tp_weaklistoffset))
    """
    bint IS_UNSHARED(PyObject*)
    PyObject* PyList_GET_ITEM(list, Py_ssize_t)

cdef enum:
    UNCOPIED = 4
    MOST_BYTES_KEPT = 1 << 24  # Each of them keeps its storage, also while the program is idle.


cdef object read_element(TensorData x, const Geometry* element):
    cdef Tape tape = x.forms.tape
    cdef const char* value = x.storage.known(element.offset)
    if value and can_be_constant(tape, x.dtype_number):
        if x.dtype_number != BOOL or not value[0] & ~1:  # Or it is a view of other bytes.
            x.storage.hits += 1
            return new_constant(x, value, x.dtype_number)
    cdef Form form = x.forms.find(x._device, COPY, &x.dtype_number, 1, -1)
    cdef Command command
    if form.call is None:
        return None
    cdef uint64_t site = tape.site_of_caller(INDEXING)
    if tape.asleep or tape.credit <= 0:
        tape.spend(0)  # It raises if the session has ended.
    cdef TensorData found = None
    if 0 < x.storage.nbytes <= MOST_BYTES_KEPT and x.storage.origin is None and not tape.site:
        found = spare_element(tape)
    if found is None:
        command.count = command.scalar_bytes = 0
        add_operand(&command, x, element)
        return queue(x, form, &command, element, INDEXING)
    found._device, found.forms, found.dtype_number = x._device, x.forms, x.dtype_number
    found.geometry.offset, found.scalar, found.indexed_at = element.offset, True, site
    found.storage = x.storage
    return found


cdef inline TensorData spare_element(Tape tape):
    """An object in the tape's list that nothing else holds, if there can be one."""
    cdef PyObject* item
    if tape.elements is None:
        tape.elements = [None] * UNCOPIED
    for at in range(UNCOPIED):
        item = PyList_GET_ITEM(tape.elements, at)
        if <object>item is not None and IS_UNSHARED(item) and (<TensorData>item)._note is None:
            return <TensorData>item
    cdef TensorData made = allocate()
    for at in range(UNCOPIED):
        if tape.elements[at] is None:
            tape.elements[at], tape.copy_elements = made, copy_elements
            return made
    return None


cdef int copy_elements(Tape tape) except -1:
    tape.copy_elements = NULL
    for at in range(UNCOPIED):
        if is_held(PyList_GET_ITEM(tape.elements, at)):
            copy_element(<TensorData>tape.elements[at])
        else:
            tape.elements[at] = None
    return 0


cdef inline int copy_elements_of(Storage storage) except -1:
    """Before a write to it. This runs no Python code."""
    cdef PyObject* item
    for at in range(UNCOPIED):
        item = PyList_GET_ITEM(storage.tape.elements, at)
        if is_held(item) and (<TensorData>item).storage is storage:
            copy_element(<TensorData>item)
    return 0


cdef inline bint is_held(PyObject* item) noexcept:
    return <object>item is not None and not IS_UNSHARED(item)


cdef int copy_element(TensorData x) except -1:
    cdef Tape tape = x.forms.tape
    cdef Form form = x.forms.find(x._device, COPY, &x.dtype_number, 1, -1)  # It is known by now.
    cdef Storage own = new_storage(tape)
    cdef Command command
    command.count = command.scalar_bytes = 0
    add_operand(&command, x, &x.geometry)
    append(tape, form, &command, own, 0, x.indexed_at)
    cdef char cell[SCALAR_BYTES]
    if evaluate(cell, form, &command):
        own.remember_cell(cell)
    forget_element(x)
    x.storage, x.geometry.offset, x.whole, x.writable = own, 0, True, True
    return 0


cdef inline int forget_element(TensorData x) except -1:
    for at in range(UNCOPIED if x.indexed_at else 0):
        if x.forms.tape.elements[at] is x:
            x.forms.tape.elements[at] = None
    x.indexed_at = 0
    return 0
