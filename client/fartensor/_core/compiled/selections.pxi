# Tensors whose first length is the count of a mask, which `_core.selections` explains.

cdef enum:
    STAND_IN_LENGTH = 2  # Unlike 1, it does not broadcast.
    MOST_KEPT_POSITIONS = 1 << 16

cdef object keeper = None  # A weak reference to the one count that has `positions`.


@cython.final
cdef class Count:
    """Of a mask's nonzero elements. The mask's storage keeps the last."""

    cdef object __weakref__
    cdef readonly object identity  # Counts for which this is equal are equal.
    cdef bytes view
    cdef uint64_t version, epoch
    cdef TensorData tensor
    cdef TensorData positions  # A stand-in for them, once a small mask has served as an index.
    cdef object known

    def value(self):
        if self.known is None:
            self.known = int(self.tensor)
        return self.known


@cython.final
@cython.freelist(16)
cdef class Selection:
    """What an unsettled tensor stands for."""

    cdef readonly TensorData stand_in
    cdef readonly Count count

    def settled(self):
        cdef TensorData x = self.stand_in
        spec = Spec((self.count.value(), *spec_of(x).shape[1:]), dtype_of(x.dtype_number))
        return TensorData._new(x._device, spec, x.storage, None)


cpdef TensorData unsettled(TensorData stand_in, Count count):
    """With no `count`, for a rehearsal, it has one that cannot be read."""
    cdef TensorData x = allocate()
    cdef Selection selection = Selection.__new__(Selection)
    selection.stand_in, selection.count = stand_in, UNKNOWN_COUNT if count is None else count
    x._device, x.forms, x.dtype_number = stand_in._device, stand_in.forms, stand_in.dtype_number
    x._selection, x.storage, x.geometry.rank = selection, FREED, stand_in.geometry.rank
    return x


cdef Count UNKNOWN_COUNT = Count()


cdef inline TensorData behind(TensorData x):
    return x if x._selection is None else x._selection.stand_in


cdef inline bint have_one_length(TensorData a, TensorData b) except -1:
    """Unless both are unsettled, there is nothing against it."""
    if a._selection is None or b._selection is None or a._selection.count is b._selection.count:
        return True
    return a._selection.count.identity == b._selection.count.identity


cpdef TensorData positions_in(TensorData mask, bint as_index):
    """For a live mask that is settled. Nobody writes to an index."""
    global keeper
    cdef uint64_t function = INDEXING if as_index else 0
    cdef Storage storage = mask.storage  # While it is held, no other thread can free it.
    cdef Count count = count_of(mask, function)
    if as_index and count.positions is not None:
        return unsettled(count.positions, count)
    cdef Forms forms = mask.forms
    if forms.finding is None:
        forms.finding = Form()
        forms.finding.call = Call("flatnonzero", mask._device.name, 2)
        forms.finding.result = count.tensor.dtype_number
    cdef Command command
    cdef Geometry shape
    command.count, command.scalar_bytes, shape.rank, shape.lengths[0] = 0, 0, 1, STAND_IN_LENGTH
    add_operand(&command, mask, &mask.geometry)
    add_operand(&command, count.tensor, &count.tensor.geometry)
    cdef TensorData stand_in = queue(mask, forms.finding, &command, &shape, function)
    if as_index and size_of(&mask.geometry) <= MOST_KEPT_POSITIONS:
        # In place of those of any other mask, so that little memory goes to them.
        if keeper is not None and (other := keeper()) is not None:
            (<Count>other).positions = None
        count.positions, keeper = stand_in, PyWeakref_NewRef(count, None)
    del storage
    return unsettled(stand_in, count)


cdef Count count_of(TensorData mask, uint64_t function):
    """A failure or a cancel may have lost the last, and since then left the mask usable."""
    cdef Storage storage = mask.storage
    cdef unsigned char words[(3 + 2 * RANK) * WORD_BYTES]
    cdef Operand operand = Operand(0, mask.dtype_number, False, &mask.geometry)
    cdef bytes view = words[: write_operand(words, &operand) - words]
    cdef Count count = storage.nonzero if type(storage.nonzero) is Count else None
    if count is not None and count.view == view:
        if count.version == storage.version and count.epoch == storage.tape.epoch:
            return count
    count = Count.__new__(Count)
    count.view, count.version, count.epoch = view, storage.version, storage.tape.epoch
    count.identity = storage.contents, view
    cdef Form form = mask.forms.find(mask._device, COUNT_NONZERO, &mask.dtype_number, 1, -1)
    cdef Command command
    cdef Geometry shape
    command.count = command.scalar_bytes = shape.rank = 0
    add_operand(&command, mask, &mask.geometry)
    count.tensor = queue(mask, form, &command, &shape, function)
    storage.nonzero = count
    return count


def can_put_off(TensorData mask not None):
    """The HTTP door, which sets the site, has to bound each result, and loses nothing by a wait."""
    settle(mask)
    return is_plain_mask(mask)


cdef inline bint is_plain_mask(TensorData mask) except -1:
    cdef Forms forms = mask.forms
    if not (mask.storage.handle and mask.geometry.rank <= RANK) or mask.indexed_at:
        return False
    return forms.can_find and not forms.tape.site


cdef TensorData rows_under(TensorData x, key):
    """A view of `x` with one axis for all those of a mask, if the key is one that allows that."""
    if type(key) is not TensorData or (<TensorData>key).dtype_number != BOOL:
        return None
    cdef TensorData mask = <TensorData>key
    cdef int axes = mask.geometry.rank
    if not (is_ordinary(x) and is_plain_mask(mask) and x.forms is mask.forms):
        return None
    if not 0 < axes <= x.geometry.rank or is_empty(&x.geometry):
        return None
    for axis in range(axes):
        if mask.geometry.lengths[axis] != x.geometry.lengths[axis]:
            return None
    if axes == 1 or not x.whole:
        return x if axes == 1 else None
    cdef Geometry rows
    rows.rank, rows.lengths[0] = x.geometry.rank - axes + 1, <int64_t>size_of(&mask.geometry)
    for axis in range(1, rows.rank):
        rows.lengths[axis] = x.geometry.lengths[axes + axis - 1]
    make_row_major(&rows, itemsize_of(x.dtype_number))
    return view_of(x, &rows)


cdef object on_stand_ins(
    Op op, PyObject** operands, int count, TensorData out, uint64_t function
):
    """An elementwise op whose operands are unsettled alike, or are single values."""
    cdef TensorData x, first = None
    cdef PyObject* given[OPERANDS]
    cdef list held = []
    for at in range(count + (out is not None)):
        item = <object>operands[at] if at < count else out
        x = <TensorData>item if type(item) is TensorData else None
        if x is not None and x._selection is not None:
            first = x if first is None else first
            if x.geometry.rank != first.geometry.rank or not have_one_length(x, first):
                return None
            item = x._selection.stand_in
        elif x is not None and (x.geometry.rank or at == count):
            return None
        held.append(item)
        if at < count:
            given[at] = <PyObject*>item
    cdef Count length = first._selection.count
    if out is not None:
        return None if write(op, given, count, held[count], function) is None else out
    result = elementwise(op, given, count, None, NULL, False, function)
    return None if result is None else unsettled(result, length)
