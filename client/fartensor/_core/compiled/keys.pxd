"""Basic indexing, for `compiled.data`. It refuses what is unusual or wrong. It is all inline."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.slice cimport PySlice_AdjustIndices
from libc.stdint cimport int64_t

from fartensor_protos.geometry cimport RANK, Geometry, is_empty, make_row_major

cdef extern from "Python.h":
    ctypedef struct PySliceObject:
        PyObject* start
        PyObject* stop
        PyObject* step
    bint PyLong_CheckExact(PyObject*)
    bint PySlice_Check(PyObject*)
    const Py_ssize_t PY_SSIZE_T_MAX, PY_SSIZE_T_MIN
    PyObject* Py_Ellipsis
    PyObject* Py_None


cdef inline bint read_integer(PyObject* item, Py_ssize_t* value) noexcept:
    cdef int overflow = 0
    if not PyLong_CheckExact(item):
        return False
    cdef long long found = PyLong_AsLongLongAndOverflow(<object>item, &overflow)
    value[0] = found
    return not overflow and -PY_SSIZE_T_MAX <= found <= PY_SSIZE_T_MAX


cdef inline void add_axis(Geometry* x, int64_t length, int64_t stride) noexcept:
    if x.rank < RANK:
        x.lengths[x.rank], x.strides[x.rank] = length, stride if length > 1 else 0
    x.rank += 1


cdef inline bint add_slice(
    Geometry* out, int64_t length, int64_t stride, const PySliceObject* key
) noexcept:
    cdef Py_ssize_t step = 1
    if key.step != Py_None and not (read_integer(key.step, &step) and step):
        return False
    cdef Py_ssize_t start = 0 if step > 0 else PY_SSIZE_T_MAX
    cdef Py_ssize_t stop = PY_SSIZE_T_MAX if step > 0 else PY_SSIZE_T_MIN
    if key.start != Py_None and not read_integer(key.start, &start):
        return False
    if key.stop != Py_None and not read_integer(key.stop, &stop):
        return False
    length = PySlice_AdjustIndices(length, &start, &stop, step)
    out.offset += stride * start if length else 0
    add_axis(out, length, stride * step if length > 1 else 0)
    return True


cdef enum Indexed:
    REFUSED
    VIEW
    ELEMENT


cdef inline Indexed index(
    Geometry* out, const Geometry* x, PyObject** key, Py_ssize_t count
) noexcept:
    """The rule of the op `index`."""
    cdef Py_ssize_t used = 0, ellipses = 0, position = 0
    cdef int axis = 0
    for at in range(count):
        ellipses += key[at] == Py_Ellipsis
        used += key[at] != Py_Ellipsis and key[at] != Py_None
    if ellipses > 1 or used > x.rank or count > 2 * RANK:
        return REFUSED
    out.rank, out.offset = 0, x.offset
    for at in range(count):
        if read_integer(key[at], &position):
            position += x.lengths[axis] if position < 0 else 0
            if not 0 <= position < x.lengths[axis]:
                return REFUSED
            out.offset += x.strides[axis] * position
            axis += 1
        elif PySlice_Check(key[at]):
            if not add_slice(out, x.lengths[axis], x.strides[axis], <PySliceObject*>key[at]):
                return REFUSED
            axis += 1
        elif key[at] == Py_None:
            add_axis(out, 1, 0)
        elif key[at] == Py_Ellipsis:
            for _ in range(x.rank - used):
                add_axis(out, x.lengths[axis], x.strides[axis])
                axis += 1
        else:
            return REFUSED
    for axis in range(axis, x.rank):
        add_axis(out, x.lengths[axis], x.strides[axis])
    if out.rank > RANK:
        return REFUSED
    if is_empty(out):
        make_row_major(out, 0)
    return VIEW if out.rank or ellipses else ELEMENT
