# What an op's rule says for each combination of dtypes.

@cython.final
cdef class Op:
    cdef str name
    cdef uint64_t number
    cdef bint compares
    cdef uint64_t function  # Its part of a site, where it is called as an operator.


cdef dict OPS = {}
cdef Op op
for number, name in enumerate(ops.OPS, 1):
    if ops.OPS[name].kind is ops.Kind.ELEMENTWISE or name in ("count_nonzero", "matmul", "take"):
        op = OPS[name] = Op()
        op.name, op.number, op.function = name, number, sites.number_of(name)
        op.compares = name in ops.elementwise.COMPARISONS

cdef Op ADD = OPS["add"]
cdef Op SUBTRACT = OPS["subtract"]
cdef Op MULTIPLY = OPS["multiply"]
cdef Op DIVIDE = OPS["divide"]
cdef Op FLOOR_DIVIDE = OPS["floor_divide"]
cdef Op REMAINDER = OPS["remainder"]
cdef Op LESS = OPS["less"]
cdef Op LESS_EQUAL = OPS["less_equal"]
cdef Op GREATER = OPS["greater"]
cdef Op GREATER_EQUAL = OPS["greater_equal"]
cdef Op EQUAL = OPS["equal"]
cdef Op NOT_EQUAL = OPS["not_equal"]
cdef Op AND = OPS["bitwise_and"]
cdef Op OR = OPS["bitwise_or"]
cdef Op XOR = OPS["bitwise_xor"]
cdef Op LEFT_SHIFT = OPS["bitwise_left_shift"]
cdef Op RIGHT_SHIFT = OPS["bitwise_right_shift"]
cdef Op NEGATIVE = OPS["negative"]
cdef Op POW = OPS["pow"]
cdef Op SQUARE = OPS["square"]
cdef Op SQRT = OPS["sqrt"]
cdef Op ABS = OPS["abs"]
cdef Op INVERT = OPS["bitwise_invert"]
cdef Op COPY = OPS["copy"]
cdef Op ASTYPE = OPS["astype"]
cdef Op MATMUL = OPS["matmul"]
cdef Op TAKE = OPS["take"]
cdef Op WHERE = OPS["where"]
cdef Op COUNT_NONZERO = OPS.pop("count_nonzero")
# A NumPy scalar on the left of an operator calls these.
cdef dict UFUNCS = {np.add: ADD, np.subtract: SUBTRACT, np.multiply: MULTIPLY, np.divide: DIVIDE}
cdef uint64_t INDEXING = sites.number_of("index"), ASSIGNING = sites.number_of("assign")


@cython.final
cdef class Form:
    """An op for certain kinds of operands, and of any shapes."""

    cdef uint64_t key
    cdef object call  # None if the rule refuses them.
    cdef int result
    cdef tuple packers
    cdef int sent[OPERANDS]  # The dtype of each scalar.
    cdef uint64_t batch, opcode
    cdef Formula formula  # For single values that are known.
    cdef bint is_scalar[OPERANDS]
    cdef Geometry shape  # Of the result, if it is for operands of certain shapes only.


@cython.final
@cython.no_gc_clear
cdef class Forms:
    """Those of one device."""

    cdef Tape tape
    cdef dict known, shaped, templates
    cdef bint can_find
    cdef Form finding  # `flatnonzero`, with its count as an operand.
    cdef PyObject* recent[1 << RECENT_BITS]  # `known` holds them.

    def __cinit__(self, device):
        self.tape, self.known, self.shaped, self.templates = device._link.tape, {}, {}, {}
        self.can_find = {"count_nonzero", "flatnonzero"} <= device.ops

    cdef inline Form find(self, device, Op op, const int* kinds, int count, int target):
        cdef uint64_t key = (op.number << KIND_BITS) + target + 1
        for at in range(OPERANDS):
            key = (key << KIND_BITS) + (kinds[at] + 1 if at < count else 0)
        cdef PyObject* form = self.recent[place_of(key)]
        if form and (<Form>form).key == key:
            return <Form>form
        return self.look_up(key, device, op, kinds, count, target)

    cdef Form look_up(self, uint64_t key, device, Op op, const int* kinds, int count, int target):
        cdef Form form = self.known.get(key)
        if form is None:
            form = make_form(device, op, kinds, count, target)
            form.key = key
            form = self.known.setdefault(key, form)
        self.recent[place_of(key)] = <PyObject*>form
        return form

    cdef Form find_shaped(self, device, tuple key):
        """For any op that the general recorder has prepared, and that has one result."""
        cdef Form form = self.shaped.get(key)
        if form is not None or (prepared := device._prepared.get(key)) is None:
            return form
        call, outputs, _ = prepared
        form = Form()
        if len(outputs) != 1 or not read_shape(&form.shape, outputs[0].shape):
            return None
        form.call, form.result = call, DTYPE_NUMBERS[outputs[0].dtype]
        if len(self.shaped) >= CACHE_ENTRIES:
            self.shaped.clear()
        self.shaped[key] = form
        return form


cdef inline Forms forms_of(device):
    forms = device._forms
    if forms is None:
        forms = device._forms = Forms(device)
    return forms


cdef inline uint64_t place_of(uint64_t key) noexcept:
    return key * 0x9E3779B97F4A7C15ULL >> 64 - RECENT_BITS


cdef Form make_form(device, Op op, const int* kinds, int count, int target):
    cdef Form form = Form()
    cdef list operands = [
        dtype_of(kinds[at]) if kinds[at] < FIRST_SCALAR else SCALAR_TYPES[kinds[at] - FIRST_SCALAR]
        for at in range(count)
    ]
    found = for_any_shape(device, op.name, operands, dtype_of(target) if target >= 0 else None)
    if found is None:
        return form
    (form.call, (result,), form.packers), bound = found
    form.result = DTYPE_NUMBERS[result.dtype]
    for at, (_, dtype) in enumerate(form.call.scalars):
        form.sent[at] = DTYPE_NUMBERS[dtype]
    if count <= 2 and len(set(bound.loop)) == 1 and bound.result == result.dtype:
        form.formula.op = exact_op(op.name)
        form.formula.count, form.formula.loop = count, DTYPE_NUMBERS[bound.loop[0]]
        for at in range(count):
            form.formula.dtypes[at] = DTYPE_NUMBERS[bound.inputs[at].dtype]
            form.is_scalar[at] = kinds[at] >= FIRST_SCALAR
    return form
