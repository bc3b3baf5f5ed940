# distutils: define_macros=CYTHON_USE_TYPE_SPECS=1
"""`data`, with the commonest ops: arithmetic, basic indexing, assignment and matrix products.

Shapes are worked out here. Dtypes are left to the op's rule, which is asked once for each
combination. Whatever is unusual, and every error, is left to the general recorder, untouched.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fartensor._core.compiled_exact cimport (
    INEXACT, Formula, compute, exact_op, move, read_integer_as, read_real_as,
)
from fartensor._core.compiled_keys cimport REFUSED, VIEW, Indexed, index, read_integer
from fartensor._core.compiled_order cimport find_order, permute
from fartensor._core.compiled_storage cimport Storage, new_storage
from fartensor._link.compiled_tape cimport Tape
from fartensor_protos.geometry cimport (
    RANK, Geometry, are_equal, broadcast, is_nested, make_row_major, size_of,
)
from fartensor_protos.words cimport (
    BOOL, FLOAT32, FLOAT64, FORMS_PER_RANK, INT32, INT64, UINT64, WORD_BYTES,
    itemsize_of, word_for, write_word,
)

import numpy as np

from fartensor._core.prepare import SCALAR_SPECS, for_any_shape
from fartensor._link import sites
from fartensor_protos import limits, ops
from fartensor_protos.command_codec import DTYPE_LIST, DTYPE_NUMBERS
from fartensor_protos.commands import Part
from fartensor_protos.errors import HandleError
from fartensor_protos.spec import Layout, Spec


cdef extern from "Python.h":
    double PyFloat_AS_DOUBLE(PyObject*)


cdef enum:
    OPERANDS = 3
    SCALAR_BYTES = 16
    KIND_BITS = 6
    # A kind of operand is a tensor's dtype, or from here on a type of scalar.
    FIRST_SCALAR = 16
    RECENT_FORMS = 127

cdef double MOST_ELEMENTS = limits.MAX_VIEW_ELEMENTS
cdef tuple DTYPES = DTYPE_LIST

cdef list SCALAR_TYPES = list(SCALAR_SPECS)
cdef dict SCALAR_KINDS = {kind: FIRST_SCALAR + at for at, kind in enumerate(SCALAR_TYPES)}
cdef int FLOAT_KIND = SCALAR_KINDS[float], INT_KIND = SCALAR_KINDS[int]
cdef int NUMPY_FLOAT_KIND = SCALAR_KINDS[np.float64]

cdef frozenset NUMPY_INTEGERS = frozenset(x for x in SCALAR_TYPES if issubclass(x, np.integer))

cdef dict general = {}


def defers_to(name, method):
    if name not in METHODS:
        return False
    general[name] = method
    return True


cdef Storage FREED = Storage(None)


@cython.final
cdef class Family:
    cdef readonly object spec
    cdef public object watch

    def __init__(self, spec, watch=None):
        self.spec, self.watch = spec, watch


@cython.final
cdef class Op:
    cdef str name
    cdef uint64_t number
    cdef bint compares
    cdef uint64_t function  # Its part of a site, where it is called as an operator.


cdef dict OPS = {}
cdef Op op
for number, name in enumerate(ops.OPS, 1):
    if ops.OPS[name].kind is ops.Kind.ELEMENTWISE or name in ("matmul", "take"):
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
cdef Op COPY = OPS["copy"]
cdef Op ASTYPE = OPS["astype"]
cdef Op MATMUL = OPS["matmul"]
cdef Op TAKE = OPS["take"]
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


@cython.final
cdef class Forms:
    """Those of one device."""

    cdef Tape tape
    cdef dict known
    cdef list recent

    def __cinit__(self, Tape tape):
        self.tape, self.known, self.recent = tape, {}, [Form()] * RECENT_FORMS

    cdef inline Form find(self, device, Op op, const int* kinds, int count, int target):
        cdef uint64_t key = (op.number << KIND_BITS) + target + 1
        for at in range(OPERANDS):
            key = (key << KIND_BITS) + (kinds[at] + 1 if at < count else 0)
        cdef Form form = <Form>self.recent[key % RECENT_FORMS]
        if form.key == key:
            return form
        if (form := self.known.get(key)) is None:
            form = self.known[key] = make_form(device, op, kinds, count, target)
            form.key = key
        self.recent[key % RECENT_FORMS] = form
        return form


cdef Form make_form(device, Op op, const int* kinds, int count, int target):
    cdef Form form = Form()
    cdef list operands = []
    for at in range(count):
        is_tensor = kinds[at] < FIRST_SCALAR
        operands.append(DTYPES[kinds[at]] if is_tensor else SCALAR_TYPES[kinds[at] - FIRST_SCALAR])
    found = for_any_shape(device, op.name, operands, DTYPES[target] if target >= 0 else None)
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


@cython.auto_pickle(False)
@cython.freelist(32)
cdef class TensorData:
    """The macro at the top makes it a type to which `_methods` can add."""

    _can_put_off = True

    cdef object __weakref__
    cdef readonly object _device
    cdef readonly object _selection  # Until it is settled, the tensor looks as if freed.
    cdef Storage storage
    cdef public Family _family
    cdef public object _note

    cdef Forms forms
    cdef object spec, layout  # Made when they are asked for.
    cdef int dtype_number
    cdef bint whole, writable, scalar
    cdef Geometry geometry  # Past `RANK` axes, only its rank counts.

    @classmethod
    def _new(cls, device, spec, Storage storage not None, layout):
        cdef TensorData x = allocate()
        if device._forms is None:
            device._forms = Forms(device._link.tape)
        x._device, x.forms, x.storage = device, device._forms, storage
        x.spec, x.layout, x.whole = spec, layout, layout is None
        cdef tuple shape = spec[0]
        x.dtype_number, x.geometry.rank = DTYPE_NUMBERS[spec[1]], len(shape)
        if len(shape) > RANK:
            return x
        for axis in range(len(shape)):
            x.geometry.lengths[axis] = shape[axis]
        if x.whole:
            make_row_major(&x.geometry, itemsize_of(x.dtype_number))
        else:
            strides, x.geometry.offset = layout
            for axis in range(len(shape)):
                x.geometry.strides[axis] = strides[axis]
        x.writable = x.whole or is_nested(&x.geometry, itemsize_of(x.dtype_number))
        return x

    @staticmethod
    def _unsettled(TensorData like not None, selection):
        cdef TensorData x = allocate()
        x._device, x.forms, x.dtype_number = like._device, like.forms, like.dtype_number
        x._selection, x.storage, x.geometry.rank = selection, FREED, 1
        return x

    def _become(self, TensorData other not None):
        settle(other)
        # Letting go of these may run any code, which must not find the tensor half changed.
        before = self._device, self.storage, self._family, self._note, self._selection
        self._selection = None
        self._device, self.forms, self.storage = other._device, other.forms, other.storage
        self._family, self._note, self.scalar = other._family, other._note, other.scalar
        self.spec, self.layout, self.dtype_number = other.spec, other.layout, other.dtype_number
        self.whole, self.writable, self.geometry = other.whole, other.writable, other.geometry
        del before

    @property
    def _storage(self):
        settle(self)
        return self.storage

    @property
    def _spec(self):
        return spec_of(self)

    @property
    def _layout(self):
        settle(self)
        if self.layout is None and not self.whole:
            strides = as_tuple(self.geometry.strides, self.geometry.rank)
            self.layout = tuple.__new__(Layout, (strides, self.geometry.offset))
        return self.layout

    @property
    def _scalar(self):
        return self.scalar

    @_scalar.setter
    def _scalar(self, bint scalar):
        self.scalar = scalar
        if scalar and self.storage.handle and not self.storage.known(0):
            self.storage.wish_as_scalar()

    def _recall(self):
        cdef const char* value = NULL
        if self.storage.handle and self.geometry.rank <= RANK:
            value = self.storage.recall(self.geometry.offset)
        return value[: itemsize_of(self.dtype_number)] if value else None

    @property
    def _operand(self):
        settle(self)
        if self.whole:
            return self.storage.handle
        return tuple.__new__(Part, (self.storage.handle, spec_of(self), self._layout))

    @property
    def shape(self):
        """The length of each axis."""
        return spec_of(self)[0]

    @shape.setter
    def shape(self, lengths):
        general["shape"].fset(self, lengths)

    @property
    def dtype(self):
        """The type of the elements, as a `numpy.dtype`."""
        return DTYPES[self.dtype_number]

    @property
    def device(self):
        """Where the elements are."""
        return self._device

    @property
    def ndim(self):
        """The number of axes."""
        return self.geometry.rank

    @property
    def size(self):
        """The number of elements."""
        return spec_of(self).size

    def free(self):
        """Release this tensor now. Its views stay valid, and a second call does nothing."""
        self.storage, self._family, self._note, self._selection = FREED, None, None, None

    def __getitem__(self, key):
        cdef Geometry part
        cdef Indexed found = select(&part, self, key)
        if found == VIEW:
            return view_of(self, &part)
        result = take(self, key) if found == REFUSED else read_element(self, &part)
        return general["__getitem__"](self, key) if result is None else result

    def __setitem__(self, key, value):
        cdef Geometry part
        if not (self.writable and self.storage.origin is None and select(&part, self, key)):
            general["__setitem__"](self, key, value)
        elif not assign(self, &part, value):
            general["__setitem__"](self, key, value)

    def __len__(self):
        settle(self)
        if 0 < self.geometry.rank <= RANK:
            return self.geometry.lengths[0]
        return general["__len__"](self)

    @property
    def T(self):
        """A view with the axes reversed."""
        if self.scalar or not is_ordinary(self):
            return general["T"].fget(self)
        cdef Geometry turned
        cdef int order[RANK]
        for axis in range(self.geometry.rank):
            order[axis] = self.geometry.rank - 1 - axis
        permute(&turned, &self.geometry, order, self.geometry.rank)
        return view_of(self, &turned)

    def __bool__(self):
        cdef double real = 0
        return real != 0 if recall_real(self, &real) else general["__bool__"](self)

    def __float__(self):
        cdef double real = 0
        return real if recall_real(self, &real) else general["__float__"](self)

    def __index__(self):
        integer = recall_integer(self)
        return general["__index__"](self) if integer is None else integer

    def __int__(self):
        integer = recall_integer(self)
        return general["__int__"](self) if integer is None else integer

    def __neg__(self):
        cdef PyObject* operand = <PyObject*>self
        result = elementwise(NEGATIVE, &operand, 1, None, NULL, False, NEGATIVE.function)
        return general["__neg__"](self) if result is None else result

    def __matmul__(self, other):
        result = product(self, other, MATMUL.function)
        return general["__matmul__"](self, other) if result is None else result

    def __rmatmul__(self, other):
        return general["__rmatmul__"](self, other)

    def __add__(self, other):
        return forward(ADD, "__add__", self, other)

    def __radd__(self, other):
        return reflected(ADD, "__radd__", self, other)

    def __iadd__(self, other):
        return in_place(ADD, "__iadd__", self, other)

    def __sub__(self, other):
        return forward(SUBTRACT, "__sub__", self, other)

    def __rsub__(self, other):
        return reflected(SUBTRACT, "__rsub__", self, other)

    def __isub__(self, other):
        return in_place(SUBTRACT, "__isub__", self, other)

    def __mul__(self, other):
        return forward(MULTIPLY, "__mul__", self, other)

    def __rmul__(self, other):
        return reflected(MULTIPLY, "__rmul__", self, other)

    def __imul__(self, other):
        return in_place(MULTIPLY, "__imul__", self, other)

    def __truediv__(self, other):
        return forward(DIVIDE, "__truediv__", self, other)

    def __rtruediv__(self, other):
        return reflected(DIVIDE, "__rtruediv__", self, other)

    def __itruediv__(self, other):
        return in_place(DIVIDE, "__itruediv__", self, other)

    def __floordiv__(self, other):
        return forward(FLOOR_DIVIDE, "__floordiv__", self, other)

    def __rfloordiv__(self, other):
        return reflected(FLOOR_DIVIDE, "__rfloordiv__", self, other)

    def __ifloordiv__(self, other):
        return in_place(FLOOR_DIVIDE, "__ifloordiv__", self, other)

    def __mod__(self, other):
        return forward(REMAINDER, "__mod__", self, other)

    def __rmod__(self, other):
        return reflected(REMAINDER, "__rmod__", self, other)

    def __imod__(self, other):
        return in_place(REMAINDER, "__imod__", self, other)

    def __and__(self, other):
        return forward(AND, "__and__", self, other)

    def __rand__(self, other):
        return reflected(AND, "__rand__", self, other)

    def __iand__(self, other):
        return in_place(AND, "__iand__", self, other)

    def __or__(self, other):
        return forward(OR, "__or__", self, other)

    def __ror__(self, other):
        return reflected(OR, "__ror__", self, other)

    def __ior__(self, other):
        return in_place(OR, "__ior__", self, other)

    def __xor__(self, other):
        return forward(XOR, "__xor__", self, other)

    def __rxor__(self, other):
        return reflected(XOR, "__rxor__", self, other)

    def __ixor__(self, other):
        return in_place(XOR, "__ixor__", self, other)

    def __lshift__(self, other):
        return forward(LEFT_SHIFT, "__lshift__", self, other)

    def __rlshift__(self, other):
        return reflected(LEFT_SHIFT, "__rlshift__", self, other)

    def __ilshift__(self, other):
        return in_place(LEFT_SHIFT, "__ilshift__", self, other)

    def __rshift__(self, other):
        return forward(RIGHT_SHIFT, "__rshift__", self, other)

    def __rrshift__(self, other):
        return reflected(RIGHT_SHIFT, "__rrshift__", self, other)

    def __irshift__(self, other):
        return in_place(RIGHT_SHIFT, "__irshift__", self, other)

    def __lt__(self, other):
        return forward(LESS, "__lt__", self, other)

    def __le__(self, other):
        return forward(LESS_EQUAL, "__le__", self, other)

    def __gt__(self, other):
        return forward(GREATER, "__gt__", self, other)

    def __ge__(self, other):
        return forward(GREATER_EQUAL, "__ge__", self, other)

    def __eq__(self, other):
        return forward(EQUAL, "__eq__", self, other)

    def __ne__(self, other):
        return forward(NOT_EQUAL, "__ne__", self, other)


METHODS = vars(TensorData).keys() - {"__doc__", "__hash__", "__module__", "__new__", "__reduce__"}


def record(str name, operands, out, bint arranged):
    cdef Op op = OPS.get(name)
    if op is None or op is ASTYPE or op is TAKE:
        return None
    if type(operands) is not tuple or len(<tuple>operands) > OPERANDS:
        return None
    cdef int count = len(<tuple>operands)
    if op is MATMUL:
        return product(operands[0], operands[1], 0) if count == 2 and out is None else None
    cdef PyObject** items = PySequence_Fast_ITEMS(operands)
    if out is None:
        result = elementwise(op, items, count, None, NULL, arranged or op is COPY, 0)
    elif type(out) is TensorData:
        result = write(op, items, count, out, 0)
    else:
        return None
    for x in <tuple>operands if result is None else ():
        if type(x) is TensorData and (<TensorData>x)._selection is not None:
            return (<TensorData>x)._selection.apply(name, operands, out)
    return result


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
    if not (out.writable and is_ordinary(out)):
        return None
    return elementwise(op, operands, count, out, &out.geometry, False, function)


cdef TensorData view_of(TensorData x, const Geometry* part):
    if x._family is None:
        start_family(x)
    x.forms.tape.spend(1)
    cdef TensorData view = allocate()
    view._device, view.forms, view.storage = x._device, x.forms, x.storage
    view._family, view.dtype_number, view.geometry = x._family, x.dtype_number, part[0]
    view.writable = x.writable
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


cdef inline const char* recall(TensorData x) noexcept:
    if x.geometry.rank or not is_ordinary(x):
        return NULL
    return x.storage.recall(x.geometry.offset)


cdef inline bint recall_real(TensorData x, double* real) noexcept:
    cdef const char* value = recall(x)
    return value != NULL and read_real_as(real, value, x.dtype_number, FLOAT64)


cdef object recall_integer(TensorData x):
    cdef const char* value = recall(x) if x.dtype_number != BOOL else NULL
    cdef uint64_t integer = 0
    if value == NULL or not read_integer_as(&integer, value, x.dtype_number, x.dtype_number):
        return None
    if x.dtype_number == UINT64:
        return integer
    return <int64_t>integer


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


cdef object read_element(TensorData x, const Geometry* element):
    cdef Form form = x.forms.find(x._device, COPY, &x.dtype_number, 1, -1)
    if form.call is None:
        return None
    cdef Command command
    command.count = command.scalar_bytes = 0
    add_operand(&command, x, element)
    return queue(x, form, &command, element, INDEXING)


cdef object take(TensorData x, key):
    """Elements, or the rows of a whole storage, by a vector of integers."""
    if type(key) is not TensorData:
        return None
    cdef TensorData indices = <TensorData>key
    cdef Geometry shape = x.geometry
    if not (is_ordinary(x) and is_ordinary(indices) and x.forms is indices.forms):
        return None
    if not (indices.geometry.rank == 1 and BOOL < indices.dtype_number <= UINT64):
        return None
    if not (shape.rank and shape.lengths[0] and (shape.rank == 1 or x.whole)):
        return None
    shape.lengths[0] = indices.geometry.lengths[0]
    if x.storage.unlike_numpy or size_of(&shape) > MOST_ELEMENTS:
        return None
    return of_two(TAKE, x, indices, &shape, INDEXING)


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
        if not (is_ordinary(x) and x.forms is first.forms):
            return None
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
        find_order(order, &shape, &target, 1) if target else find_order(order, &shape, given, tensors)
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
    cdef Py_ssize_t integer = 0
    cdef bint is_integer = read_integer(value, &integer)
    cdef bint is_float = kind == FLOAT_KIND or kind == NUMPY_FLOAT_KIND
    cdef double real = PyFloat_AS_DOUBLE(value) if is_float else <double>integer
    cdef bytes packed
    cdef float single
    cdef int64_t wide = integer
    cdef int32_t narrow = <int32_t>integer
    command.scalar_bytes += itemsize_of(dtype)
    if dtype == FLOAT64 and (is_float or is_integer):
        memcpy(place, &real, 8)
    elif dtype == FLOAT32 and (is_float or is_integer):
        single = <float>real
        memcpy(place, &single, 4)
    elif dtype == INT64 and is_integer:
        memcpy(place, &wide, 8)
    elif dtype == INT32 and is_integer and INT32_MIN <= integer <= INT32_MAX:
        memcpy(place, &narrow, 4)
    else:
        try:
            packed = form.packers[number](<object>value)
        except Exception:
            return False
        memcpy(place, <char*>packed, len(packed))
    return True


cdef TensorData queue(
    TensorData beside, Form form, const Command* command, const Geometry* shape, uint64_t function
):
    """Put a command on the tape. With a `shape`, it has a result."""
    cdef Tape tape = beside.forms.tape
    cdef uint64_t site = tape.site_of_caller(function)
    cdef TensorData result = None
    if shape:
        result = allocate()
        result._device, result.forms = beside._device, beside.forms
        result.storage = new_storage(tape)
        result.dtype_number, result.scalar = form.result, shape.rank == 0
        result.whole = result.writable = True
        result.geometry.rank = shape.rank
        for axis in range(shape.rank):
            result.geometry.lengths[axis] = shape.lengths[axis]
        make_row_major(&result.geometry, itemsize_of(form.result))

    # Another thread may have freed an operand meanwhile, and its handle may be another's by now.
    for number in range(command.count):
        if (<TensorData>command.tensors[number]).storage.handle != command.operands[number].handle:
            raise HandleError("the tensor has been freed")

    tape.begin(form.call, 3 + command.count * (3 + 2 * RANK), command.scalar_bytes)
    if form.batch != tape.batch:
        form.opcode = tape.opcode_of(form.call)
        form.batch = tape.batch
    cdef unsigned char* at = write_word(write_word(tape.words.end, form.opcode), site)
    for number in range(command.count):
        at = write_operand(at, &command.operands[number])
    tape.words.end = write_word(at, result.storage.handle) if shape else at
    if command.scalar_bytes:
        memcpy(tape.scalars.end, command.scalars, command.scalar_bytes)
        tape.scalars.end += command.scalar_bytes
    if not shape:
        note_write(form, command)
    elif not shape.rank:
        if evaluate(result.storage.cell, form, command):
            result.storage.epoch = tape.epoch
        else:
            result.storage.wish_as_scalar()
    tape.finish()
    return result


cdef inline void note_write(Form form, const Command* command) noexcept:
    cdef Storage storage = (<TensorData>command.tensors[command.count - 1]).storage
    cdef const Geometry* target = command.operands[command.count - 1].geometry
    cdef char* place = NULL if target.rank else storage.known(target.offset)
    cdef char cell[SCALAR_BYTES]
    storage.version += 1
    if place and evaluate(cell, form, command):
        move(place, cell, form.result)
    elif place or target.rank:
        storage.epoch = 0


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


cdef inline bint is_ordinary(TensorData x) noexcept:
    """Whether it is live, has few axes, and is not watched."""
    return (
        x.storage.handle != 0
        and x.geometry.rank <= RANK
        and (x._family is None or x._family.watch is None)
    )


cdef inline int kind_of(value) except -2:
    if type(value) is float:
        return FLOAT_KIND
    return INT_KIND if type(value) is int else SCALAR_KINDS.get(type(value), -1)


cdef inline TensorData allocate():
    return TensorData.__new__(TensorData)


cdef int start_family(TensorData x) except -1:
    cdef Family fresh = Family.__new__(Family)
    fresh.spec = spec_of(x)
    if x._family is None:  # Another thread may have come between.
        x._family = fresh
    return 0


cdef int settle(TensorData x) except -1:
    selection = x._selection
    if selection is None:
        return 0
    cdef TensorData found = selection.settled()
    if x._selection is selection:  # Another thread may have come between.
        x.storage, x.geometry, x.spec = found.storage, found.geometry, found.spec
        x.whole, x.writable, x._selection = True, True, None
    return 0


cdef object spec_of(TensorData x):
    settle(x)
    if x.spec is None:
        shape = as_tuple(x.geometry.lengths, x.geometry.rank)
        x.spec = tuple.__new__(Spec, (shape, DTYPES[x.dtype_number], False))
    return x.spec


cdef tuple as_tuple(const int64_t* values, int count):
    return tuple([values[at] for at in range(count)])
