"""Finds the inner loops that compute an op. They are NumPy's own, so that the values are too."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from fartensor_protos.words cimport DTYPE_COUNT, itemsize_of

import numpy as np

from fartensor_backends.cpu.kernels import elementwise
from fartensor_protos.command_codec import DTYPE_NUMBERS
from fartensor_protos.ops import Kind


cdef extern from "moves.h" nogil:
    InnerLoop copy_loop(int64_t itemsize)
    InnerLoop where_loop(int64_t itemsize)
    const InnerLoop CONVERSIONS[DTYPE_COUNT][DTYPE_COUNT]


cdef extern from "numpy/ndarraytypes.h":
    pass


cdef extern from "numpy/ufuncobject.h":
    ctypedef struct PyUFuncObject:
        int nargs, ntypes
        InnerLoop* functions
        void** data
        const char* types


cdef bint find_recipe(Recipe* recipe, bound) except -1:
    """For an elementwise op or a matrix product. Gives whether there is one."""
    name, target = bound.op.name, bound.outputs[0].dtype
    is_elementwise = bound.op.kind is Kind.ELEMENTWISE
    if bound.fallible or not (is_elementwise or name == "matmul"):
        return False
    memset(recipe, 0, sizeof(Recipe))
    recipe.inputs, recipe.result = len(bound.inputs), DTYPE_NUMBERS[bound.result]
    recipe.is_slow = name in elementwise.SLOW
    specs = bound.inputs + bound.outputs
    recipe.widest = max([x.itemsize for x in (*bound.loop, *[spec.dtype for spec in specs])])
    recipe.widest = max(recipe.widest, itemsize_of(recipe.result))
    for at, (given, taken) in enumerate(zip(bound.inputs, bound.loop)):
        recipe.dtypes[at] = DTYPE_NUMBERS[taken]
        if given.dtype != taken:
            recipe.before[at] = conversion(given.dtype, taken)
            if recipe.before[at] == NULL or not is_elementwise:
                return False
    if target != bound.result or name in elementwise.NEED_CONTIGUOUS_OUTPUT:
        recipe.after = conversion(bound.result, target)
        if not recipe.after:
            return False

    if elementwise.only_converts(bound):
        recipe.loop = copy_loop(itemsize_of(recipe.result))
    elif name == "where":
        recipe.loop = where_loop(itemsize_of(recipe.result))
    else:
        find_loop(recipe, elementwise.ufunc_of(bound), (*bound.loop, bound.result))
    return recipe.loop != NULL


cdef void find_copy(Recipe* recipe, int dtype) noexcept nogil:
    memset(recipe, 0, sizeof(Recipe))
    recipe.loop, recipe.inputs = copy_loop(itemsize_of(dtype)), 1
    recipe.result = recipe.dtypes[0] = dtype
    recipe.widest = itemsize_of(dtype)


cdef InnerLoop conversion(source, target) except? NULL:
    if source == target:
        return copy_loop(source.itemsize)
    return CONVERSIONS[<int>DTYPE_NUMBERS[source]][<int>DTYPE_NUMBERS[target]]


cdef int find_loop(Recipe* recipe, ufunc, tuple dtypes) except -1:
    """In the table of loops that is part of NumPy's stable interface."""
    if type(ufunc) is not np.ufunc:
        return 0
    cdef PyUFuncObject* table = <PyUFuncObject*><void*>ufunc
    wanted = [dtype.num for dtype in dtypes]
    for number in range(table.ntypes):
        if [table.types[number * table.nargs + at] for at in range(table.nargs)] == wanted:
            recipe.loop = table.functions[number]
            recipe.auxiliary = table.data[number] if table.data else NULL
            break
    return 0
