# Elementwise ops and matrix products. Each gives None if it has recorded nothing.

def record(str name, operands, out, bint arranged):
    cdef Op op = OPS.get(name)
    if op is None or op is ASTYPE:
        return None
    if type(operands) is not tuple or len(<tuple>operands) > OPERANDS:
        return None
    cdef int count = len(<tuple>operands)
    if op is MATMUL:
        return product(operands[0], operands[1], 0) if count == 2 and out is None else None
    if op is TAKE:
        is_plain = count == 2 and out is None and type(operands[0]) is TensorData
        return take(operands[0], operands[1]) if is_plain else None
    cdef PyObject** items = PySequence_Fast_ITEMS(operands)
    if out is None:
        return elementwise(op, items, count, None, NULL, arranged or op is COPY, 0)
    return write(op, items, count, out, 0) if type(out) is TensorData else None


def record_again(str name, operands, params, bint arranged):
    cdef TensorData x, first = None
    cdef list key = [name, params, False]
    if type(operands) is not tuple or not 0 < len(<tuple>operands) <= OPERANDS:
        return None
    for operand in <tuple>operands:
        if type(operand) is not TensorData or (<TensorData>operand)._selection is not None:
            return None
        x = <TensorData>operand
        first = x if first is None else first
        key.append(spec_of(x))
        if not (is_ordinary(x) and x.forms is first.forms):
            return None
        if not arranged and (x.storage.unlike_numpy or is_permuted(&x.geometry)):
            return None
    cdef Form form = first.forms.find_shaped(first._device, tuple(key))
    if form is None:
        return None
    cdef Command command
    command.count = command.scalar_bytes = 0
    for x in <tuple>operands:
        add_operand(&command, x, &x.geometry)
    return queue(first, form, &command, &form.shape, 0)


cdef object unary(Op op, str name, TensorData x):
    cdef PyObject* operand = <PyObject*>x
    result = elementwise(op, &operand, 1, None, NULL, False, op.function)
    return general[name](x) if result is None else result


cdef object power(TensorData x, exponent):
    """With the commonest of the shortcuts that the general way has."""
    cdef PyObject* operands[2]
    operands[0], operands[1] = <PyObject*>x, <PyObject*>exponent
    if type(exponent) is int and exponent == 2:
        return elementwise(SQUARE, operands, 1, None, NULL, False, POW.function)
    if x.dtype_number < FLOAT32 or (type(exponent) is int and exponent == -1):
        return None
    if type(exponent) is float and exponent == 0.5:
        return elementwise(SQRT, operands, 1, None, NULL, False, POW.function)
    return elementwise(POW, operands, 2, None, NULL, False, POW.function)


cdef object forward(Op op, str name, TensorData x, other):
    cdef PyObject* operands[2]
    operands[0], operands[1] = <PyObject*>x, <PyObject*>other
    result = elementwise(op, operands, 2, None, NULL, False, op.function)
    return general[name](x, other) if result is None else result


cdef object reflected(Op op, str name, TensorData x, other):
    cdef PyObject* operands[2]
    operands[0], operands[1] = <PyObject*>other, <PyObject*>x
    result = elementwise(op, operands, 2, None, NULL, False, op.function)
    return general[name](x, other) if result is None else result


cdef object in_place(Op op, str name, TensorData x, other):
    if x.scalar:
        return forward(op, name, x, other)
    cdef PyObject* operands[2]
    operands[0], operands[1] = <PyObject*>x, <PyObject*>other
    result = write(op, operands, 2, x, op.function)
    return general[name](x, other) if result is None else result


cdef object write(Op op, PyObject** operands, int count, TensorData out, uint64_t function):
    if out._selection is not None:
        return on_stand_ins(op, operands, count, out, function)
    if not (out.writable and is_ordinary(out)):
        return None
    return elementwise(op, operands, count, out, &out.geometry, False, function)


cdef object product(a, b, uint64_t function):
    if not (type(a) is TensorData and type(b) is TensorData):
        return None
    cdef TensorData left = <TensorData>a, right = <TensorData>b
    cdef Geometry* rows = &left.geometry
    cdef Geometry* columns = &right.geometry
    if not (is_ordinary(left) and is_ordinary(right) and left.forms is right.forms):
        return None
    if not (0 < rows.rank <= 2 and 0 < columns.rank <= 2):
        return None
    cdef Geometry shape
    shape.rank = rows.rank + columns.rank - 2
    shape.lengths[0] = rows.lengths[0]
    if columns.rank == 2:
        shape.lengths[shape.rank - 1] = columns.lengths[1]
    if rows.lengths[rows.rank - 1] != columns.lengths[0] or size_of(&shape) > MOST_ELEMENTS:
        return None
    return of_two(MATMUL, left, right, &shape, function)


cdef object of_two(Op op, TensorData left, TensorData right, Geometry* shape, uint64_t function):
    cdef int kinds[2]
    kinds[0], kinds[1] = left.dtype_number, right.dtype_number
    cdef Form form = left.forms.find(left._device, op, kinds, 2, -1)
    if form.call is None:
        return None
    cdef Command command
    command.count = command.scalar_bytes = 0
    add_operand(&command, left, &left.geometry)
    add_operand(&command, right, &right.geometry)
    return queue(left, form, &command, shape, function)


cdef object elementwise(
    Op op,
    PyObject** operands,
    int count,
    TensorData out,
    const Geometry* target,
    bint row_major,
    uint64_t function,
):
    """`target` is the part of `out` to write. Gives None if it has recorded nothing."""
    cdef TensorData x, first = out
    cdef int kinds[OPERANDS]
    cdef const Geometry* given[OPERANDS]
    cdef int tensors = 0, scalars = 0
    cdef Geometry shape
    shape.rank = 0
    if target:
        shape = target[0]
    for at in range(count):
        if type(<object>operands[at]) is not TensorData:
            kinds[at] = kind_of(<object>operands[at])
            if kinds[at] < 0:
                return None
            continue
        x = <TensorData>operands[at]
        if first is None:
            first = x
        if x.forms is first.forms and is_constant(x):
            kinds[at] = CONSTANT_KINDS[x.dtype_number]
            continue
        if not (is_ordinary(x) and x.forms is first.forms):
            is_open = x._selection is not None and not (target or row_major)
            return on_stand_ins(op, operands, count, None, function) if is_open else None
        if not broadcast(&shape, &x.geometry, target != NULL):
            return None
        if x.storage.unlike_numpy and not (target or row_major):
            return None
        kinds[at], given[tensors] = x.dtype_number, &x.geometry
        tensors += 1
    if first is None or size_of(&shape) > MOST_ELEMENTS:
        return None
    cdef Form form = first.forms.find(
        first._device, op, kinds, count, out.dtype_number if target else -1
    )
    if form.call is None:
        return None

    # The server's results are row-major. For NumPy's layout, the op runs on transposed operands.
    cdef int order[RANK]
    cdef bint turned = shape.rank > 1 and not row_major and (
        find_order(order, &shape, &target, 1)
        if target
        else find_order(order, &shape, given, tensors)
    )
    cdef Command command
    command.count = command.scalar_bytes = 0
    for at in range(count):
        if kinds[at] < FIRST_SCALAR:
            add_operand(&command, <TensorData>operands[at], &(<TensorData>operands[at]).geometry)
        elif add_scalar(&command, form, scalars, operands[at], kinds[at]):
            scalars += 1
        else:
            return None
    if target:
        add_operand(&command, out, target)
    cdef Geometry moved[OPERANDS + 1]
    if turned:
        for at in range(command.count):
            permute(&moved[at], command.operands[at].geometry, order, shape.rank)
            command.operands[at].geometry, command.operands[at].whole = &moved[at], False
    if target:
        queue(out, form, &command, NULL, function)
        return out
    cdef Geometry stored
    if turned:
        make_row_major(&shape, 0)
        permute(&stored, &shape, order, shape.rank)
    comparison = described(form, &command) if op.compares and shape.rank else None
    x = queue(first, form, &command, &stored if turned else &shape, function)
    if comparison is not None:
        x.storage.comparison = comparison
    if not turned:
        return x
    start_family(x)
    for at in range(shape.rank):
        shape.strides[order[at]] = x.geometry.strides[at]
    x.geometry, x.spec, x.whole = shape, None, False
    return x
