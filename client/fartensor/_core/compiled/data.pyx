# distutils: define_macros=CYTHON_USE_TYPE_SPECS=1
"""`data`, with the commonest ops: arithmetic, basic indexing, assignment and matrix products.

Shapes are worked out here. Dtypes are left to the op's rule, which is asked once for each
combination. Whatever is unusual, and every error, is left to the general recorder, untouched.
The parts are included, and not imported, so that the C compiler can inline them.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from cpython.weakref cimport PyWeakref_NewRef
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from fartensor._core.compiled.exact cimport (
    INEXACT, Formula, compute, exact_op, move, read_integer_as, read_real_as,
)
from fartensor._core.compiled.keys cimport REFUSED, VIEW, Indexed, index, read_integer
from fartensor._core.compiled.order cimport find_order, is_permuted, permute
from fartensor._core.compiled.storage cimport Storage, new_storage
from fartensor._link.compiled_tape cimport Tape
from fartensor_protos.geometry cimport (
    RANK, Geometry, are_equal, broadcast, is_empty, is_nested, make_row_major, read_shape,
    size_of,
)
from fartensor_protos.words cimport (
    BFLOAT16, BOOL, COMPLEX128, DTYPE_COUNT, FLOAT32, FLOAT64, FORMS_PER_RANK, INT64, UINT64,
    WORD_BYTES, itemsize_of, word_for, write_word,
)

import sys

import numpy as np

from fartensor._core.likeness import mask_class, scalar_class
from fartensor._core.prepare import CACHE_ENTRIES, SCALAR_SPECS, for_any_shape
from fartensor._link import sites
from fartensor_protos import limits, ops
from fartensor_protos.command_codec import DTYPE_NUMBERS, dtype_numbered
from fartensor_protos.commands import Call, Part
from fartensor_protos.dtypes import NUMPY_DTYPES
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
    RECENT_BITS = 9
    FEW_ELEMENTS = 4096

cdef double MOST_ELEMENTS = limits.MAX_VIEW_ELEMENTS
cdef list DTYPES = [None] * DTYPE_COUNT

cdef list SCALAR_TYPES = list(SCALAR_SPECS)
cdef dict SCALAR_KINDS = {kind: FIRST_SCALAR + at for at, kind in enumerate(SCALAR_TYPES)}
cdef int FLOAT_KIND = SCALAR_KINDS[float], INT_KIND = SCALAR_KINDS[int]
cdef int NUMPY_FLOAT_KIND = SCALAR_KINDS[np.float64]
cdef int CONSTANT_KINDS[DTYPE_COUNT]  # That of NumPy's scalar of each dtype, or -1.
CONSTANT_KINDS[<int>BFLOAT16] = -1
for each in NUMPY_DTYPES:
    CONSTANT_KINDS[<int>DTYPE_NUMBERS[each]] = SCALAR_KINDS[each.type]

cdef frozenset NUMPY_INTEGERS = frozenset(x for x in SCALAR_TYPES if issubclass(x, np.integer))

cdef dict general = {}


def defers_to(name, method):
    if name not in METHODS:
        return False
    general[name] = method
    return True


cdef Storage FREED = Storage(None)
cdef Storage UNSENT = Storage(None)  # That of a constant.


@cython.final
cdef class Family:
    cdef readonly object spec
    cdef public object watch, owner

    def __init__(self, spec, watch=None):
        self.spec, self.watch = spec, watch


include "forms.pxi"


@cython.auto_pickle(False)
@cython.freelist(32)
cdef class TensorData:
    """The macro at the top makes it a type to which `_methods` can add."""

    cdef object __weakref__
    cdef readonly object _device
    cdef readonly Selection _selection  # Until it is settled, the tensor looks as if freed.
    cdef Storage storage
    cdef public Family _family
    cdef public object _note

    cdef Forms forms
    cdef object spec, layout  # Made when they are asked for.
    cdef int dtype_number
    cdef bint whole, writable, read_only, scalar
    cdef uint64_t indexed_at  # A site, if it is an element that has yet to be copied.
    cdef char cell[SCALAR_BYTES]  # The value of a constant.
    cdef Geometry geometry  # Past `RANK` axes, only its rank counts.

    @classmethod
    def _new(cls, device, spec, Storage storage not None, layout):
        cdef TensorData x = allocate()
        x._device, x.forms, x.storage = device, forms_of(device), storage
        x.spec, x.layout, x.whole = spec, layout, layout is None
        cdef tuple shape = spec[0]
        x.dtype_number, x.geometry.rank = DTYPE_NUMBERS[spec[1]], len(shape)
        if len(shape) > RANK:
            return x
        for axis in range(len(shape)):
            x.geometry.lengths[axis] = shape[axis]
        if x.whole:
            make_row_major(&x.geometry, itemsize_of(x.dtype_number))
            storage.nbytes = size_of(&x.geometry) * itemsize_of(x.dtype_number)
        else:
            strides, x.geometry.offset = layout
            for axis in range(len(shape)):
                x.geometry.strides[axis] = strides[axis]
        x.writable = x.whole or is_nested(&x.geometry, itemsize_of(x.dtype_number))
        return x

    def _become(self, TensorData other not None):
        settle(other)
        forget_element(self)
        # Letting go of these may run any code, which must not find the tensor half changed.
        before = self._device, self.storage, self._family, self._note, self._selection
        self._selection = None
        self._device, self.forms, self.storage = other._device, other.forms, other.storage
        self._family, self._note, self.scalar = other._family, other._note, other.scalar
        self.spec, self.layout, self.dtype_number = other.spec, other.layout, other.dtype_number
        self.whole, self.writable, self.geometry = other.whole, other.writable, other.geometry
        self.read_only = other.read_only
        del before

    @property
    def __class__(self):
        if self.scalar:
            return scalar_class(dtype_of(self.dtype_number))
        return mask_class(TensorData, sys._getframe()) if self.dtype_number == BOOL else TensorData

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
        if self._selection is None:
            settle(self)
        self.scalar = scalar
        if scalar and self.storage.handle and not self.storage.known(0):
            self.storage.wish_as_scalar()

    @property
    def _read_only(self):
        return self.read_only

    @_read_only.setter
    def _read_only(self, bint read_only):
        settle(self)
        self.read_only = read_only
        self.writable = not read_only and self.geometry.rank <= RANK and (
            self.whole or is_nested(&self.geometry, itemsize_of(self.dtype_number))
        )

    def _recall(self):
        cdef const char* value = NULL
        if is_constant(self):
            value = self.cell
        elif self.storage.handle and self.geometry.rank <= RANK:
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
        return dtype_of(self.dtype_number)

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
        if self._selection is not None or self.geometry.rank > RANK:
            return spec_of(self).size
        cdef int64_t size = 1
        for axis in range(self.geometry.rank):
            size *= self.geometry.lengths[axis]
        return size

    def free(self):
        """Release this tensor now. Its views stay valid, and a second call does nothing."""
        forget_element(self)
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
        if not self.writable or self.storage.origin is not None:
            # That counts the references to such a tensor, to which a `Repeater` would add.
            (<Repeater>general["__setitem__"]).function(self, key, value)
        elif not (
            assign(self, &part, value) if select(&part, self, key) else put(self, key, value)
        ):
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

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        cdef Op op = UFUNCS.get(ufunc) if method == "__call__" and not options else None
        cdef PyObject** operands = PySequence_Fast_ITEMS(inputs)
        if op is not None and len(inputs) == 2:
            result = elementwise(op, operands, 2, None, NULL, False, op.function)
            if result is not None:
                return result
        return general["__array_ufunc__"](self, ufunc, method, *inputs, **options)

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
        return unary(NEGATIVE, "__neg__", self)

    def __abs__(self):
        return unary(ABS, "__abs__", self)

    def __invert__(self):
        return unary(INVERT, "__invert__", self)

    def __pow__(self, other, modulus):
        if modulus is not None:
            return NotImplemented
        result = power(self, other)
        return general["__pow__"](self, other) if result is None else result

    def __rpow__(self, other, modulus):
        return reflected(POW, "__rpow__", self, other) if modulus is None else NotImplemented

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


include "commands.pxi"
include "constants.pxi"
include "elements.pxi"
include "indexing.pxi"
include "ops.pxi"
include "selections.pxi"
include "templates.pxi"


cdef inline const char* recall(TensorData x) noexcept:
    if is_constant(x):
        return x.cell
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
    fresh.spec, fresh.owner = spec_of(x), PyWeakref_NewRef(x, None)
    if x._family is None:  # Another thread may have come between.
        x._family = fresh
    return 0


cdef int settle(TensorData x) except -1:
    """Give it a storage of its own, or its length, if that has been put off."""
    if x.indexed_at:
        return copy_element(x)
    if x.storage is UNSENT:
        return send(x)
    selection = x._selection
    if selection is None:
        return 0
    cdef TensorData found = selection.settled()
    if x._selection is selection:  # Another thread may have come between.
        x.storage, x.geometry, x.spec = found.storage, found.geometry, found.spec
        x.whole, x.writable, x._selection = True, True, None
    return 0


cdef object spec_of(TensorData x):
    if x.storage is not UNSENT:
        settle(x)
    if x.spec is None:
        shape = as_tuple(x.geometry.lengths, x.geometry.rank)
        x.spec = tuple.__new__(Spec, (shape, dtype_of(x.dtype_number), False))
    return x.spec


cdef inline object dtype_of(int number):
    if DTYPES[number] is None:
        DTYPES[number] = dtype_numbered(number)
    return DTYPES[number]


cdef tuple as_tuple(const int64_t* values, int count):
    return tuple([values[at] for at in range(count)])
