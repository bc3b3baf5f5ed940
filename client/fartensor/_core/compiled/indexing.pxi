# `x[key]` and `x[key] = value`.

cdef TensorData view_of(TensorData x, const Geometry* part):
    if x._family is None:
        start_family(x)
    x.forms.tape.spend(1)
    cdef TensorData view = allocate()
    view._device, view.forms, view.storage = x._device, x.forms, x.storage
    view._family, view.dtype_number, view.geometry = x._family, x.dtype_number, part[0]
    view.writable, view.read_only = x.writable, x.read_only
    return view


cdef inline Indexed select(Geometry* part, TensorData x, key) except? REFUSED:
    if x.scalar or not is_ordinary(x):
        return REFUSED
    cdef Indexed found = index_by(part, x, key)
    if found == REFUSED:
        key = tuple([plain(item, x) for item in key]) if type(key) is tuple else plain(key, x)
        return index_by(part, x, key) if is_ordinary(x) else REFUSED
    return found


cdef inline Indexed index_by(Geometry* part, TensorData x, key) noexcept:
    cdef PyObject* item = <PyObject*>key
    if type(key) is tuple:
        return index(part, &x.geometry, PySequence_Fast_ITEMS(key), len(<tuple>key))
    return index(part, &x.geometry, &item, 1)


cdef object plain(item, TensorData indexed):
    """Part of a key, with Python's integers for NumPy's and for scalars that are known."""
    if type(item) is slice:
        return slice(*[plain(part, indexed) for part in (item.start, item.stop, item.step)])
    if type(item) is TensorData:
        if (<TensorData>item).scalar and (<TensorData>item).forms is indexed.forms:
            integer = recall_integer(<TensorData>item)
            return item if integer is None else integer
    return item.__index__() if type(item) in NUMPY_INTEGERS else item


cdef bint assign(TensorData x, Geometry* part, value) except -1:
    cdef PyObject* operand = <PyObject*>value
    if type(value) is TensorData:
        # `x[key] += 1` ends by assigning the view that it has just written to itself.
        if (
            (<TensorData>value)._family is x._family is not None
            and (<TensorData>value).dtype_number == x.dtype_number
            and are_equal(&(<TensorData>value).geometry, part)
        ):
            return True
    elif not (type(value) is float or type(value) is int or type(value) is complex):
        return False
    return elementwise(ASTYPE, &operand, 1, x, part, False, ASSIGNING) is not None


cdef object take(TensorData x, key):
    """Elements, or the rows of a whole storage, by a mask or a vector of integers."""
    if type(key) is not TensorData or not is_ordinary(x) or x.storage.unlike_numpy:
        return None
    if not (x.geometry.rank and x.geometry.lengths[0] and (x.geometry.rank == 1 or x.whole)):
        return None
    cdef TensorData rows = rows_under(x, key)
    cdef TensorData given = <TensorData>key if rows is None else positions_in(key, True)
    cdef TensorData indices = behind(given)
    rows = x if rows is None else rows
    if not (is_ordinary(indices) and x.forms is indices.forms):
        return None
    if not (indices.geometry.rank == 1 and BOOL < indices.dtype_number <= UINT64):
        return None
    cdef Geometry shape = rows.geometry
    shape.lengths[0] = indices.geometry.lengths[0]
    if size_of(&shape) > MOST_ELEMENTS:
        return None
    cdef Selection selection = given._selection
    result = of_two(TAKE, rows, indices, &shape, INDEXING)
    return result if result is None or selection is None else unsettled(result, selection.count)


cdef bint put(TensorData x, key, value) except -1:
    """`x[mask] = value`, for a number that `x` can hold, or for as many values as it selects."""
    cdef PyObject* operands[3]
    cdef TensorData rows = rows_under(x, key)
    if rows is None:
        return False
    if type(value) is TensorData and (<TensorData>value)._selection is not None:
        general["__setitem__"](rows, positions_in(key, True), value)
        return True
    if not (type(value) is int or (type(value) is float and x.dtype_number >= FLOAT32)):
        return False
    if x.dtype_number == BOOL or (<TensorData>key).geometry.rank != x.geometry.rank:
        return False
    operands[0], operands[1], operands[2] = <PyObject*>key, <PyObject*>value, <PyObject*>x
    return write(WHERE, operands, 3, x, ASSIGNING) is not None
