"""NumPy's own inner loops, called without the GIL, and for only a part of a result.

NumPy keeps the GIL through any product or factorisation whose result has up to 500 elements,
however large the operands are.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_Occurred

cnp.import_array()

ctypedef void (*Loop)(char**, const cnp.npy_intp*, const cnp.npy_intp*, void*) noexcept nogil
ctypedef void (*Dot)(
    void*, cnp.npy_intp, void*, cnp.npy_intp, void*, cnp.npy_intp, void*
) noexcept nogil


cdef extern from "<fenv.h>" nogil:
    int FE_INVALID
    int feclearexcept(int)
    int fetestexcept(int)


cdef extern from "numpy/ufuncobject.h":
    ctypedef struct PyUFuncObject:
        Loop* functions
        void** data

    ctypedef struct PyArray_ArrFuncs:
        Dot dotfunc

    PyArray_ArrFuncs* PyDataType_GetArrFuncs(cnp.dtype)


cdef enum:
    ARRAYS = 3
    RANK = 3


def call(ufunc, arrays, lengths):
    """Run a gufunc on its operands and outputs, which each have one axis before the core ones.

    `lengths` are those of the signature's names. Gives whether "invalid" was signalled, which is
    how a factorisation fails.
    """
    if len(arrays) > ARRAYS or len(lengths) > RANK or any([x.ndim > RANK for x in arrays]):
        raise ValueError("there are too many arrays or axes")
    codes = "".join([x.dtype.char for x in arrays])
    cdef int number = ufunc.types.index(f"{codes[: ufunc.nin]}->{codes[ufunc.nin :]}")
    cdef PyUFuncObject* table = <PyUFuncObject*><void*>ufunc
    cdef void* auxiliary = table.data[number] if table.data else NULL
    cdef char* pointers[ARRAYS]
    cdef cnp.npy_intp counts[1 + RANK]
    cdef cnp.npy_intp steps[ARRAYS * RANK]
    cdef int at
    cdef bint is_invalid
    # As NumPy does: the outer steps come first, and an axis of length 1 has none.
    strides = [[step * (n > 1) for step, n in zip(x.strides, x.shape)] for x in arrays]
    for at, step in enumerate([x[0] for x in strides] + [step for x in strides for step in x[1:]]):
        steps[at] = step
    for at, length in enumerate([len(arrays[0]), *lengths]):
        counts[at] = length
    for at, array in enumerate(arrays):
        pointers[at] = cnp.PyArray_BYTES(<cnp.ndarray?>array)
    with nogil:
        feclearexcept(FE_INVALID)
        table.functions[number](pointers, counts, steps, auxiliary)
        is_invalid = fetestexcept(FE_INVALID) != 0
    pass_on_error()
    return is_invalid


cdef int pass_on_error() except -1:
    """A loop that finds no memory takes the GIL, and sets an error."""
    return -1 if PyErr_Occurred() else 0


def correlate(cnp.ndarray a, cnp.ndarray v, cnp.ndarray out, Py_ssize_t first):
    """Fill `out` with the full correlation from its element `first` on, as NumPy computes each."""
    cdef cnp.ndarray x
    for x in (a, v, out):
        if x.dtype != out.dtype or x.ndim != 1 or not cnp.PyArray_ISCARRAY_RO(x):
            raise ValueError("it takes contiguous vectors of one dtype")
    cdef Py_ssize_t length = len(a), taps = len(v), count = len(out), size = out.itemsize
    if first < 0 or first + count > length + taps - 1:
        raise ValueError("that is not a part of the result")
    cdef Dot dot = PyDataType_GetArrFuncs(out.dtype).dotfunc
    cdef char* signal = cnp.PyArray_BYTES(a)
    cdef char* weights = cnp.PyArray_BYTES(v)
    cdef char* results = cnp.PyArray_BYTES(out)
    cdef Py_ssize_t shift, start
    with nogil:
        for at in range(count):
            shift = first + at - (taps - 1)
            start = max(shift, 0)
            dot(
                signal + start * size, size, weights + (start - shift) * size, size,
                results + at * size, min(shift + taps, length) - start, NULL,
            )
