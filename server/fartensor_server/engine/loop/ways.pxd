from libc.stdint cimport uint64_t

from fartensor_backends.cpu.native.folds cimport Fold
from fartensor_backends.cpu.native.joins cimport Join
from fartensor_backends.cpu.native.picks cimport Pick
from fartensor_backends.cpu.native.recipes cimport Recipe
from fartensor_backends.cpu.native.selection cimport Selector
from fartensor_backends.cpu.native.strips cimport Array
from fartensor_protos.geometry cimport Geometry

cdef enum:
    OPERANDS = 128
    MIXED_OPERANDS = 8  # Only a join may have more, and those have the first one's dtype.
    WAYS = 4


cdef enum Method:
    ELEMENTWISE
    PRODUCT
    SELECTION
    FOLD
    JOIN
    PICK
    ZEROS
    FULL
    KERNEL  # The backend's, which needs the GIL. A write is passed on instead.


cdef struct Way:
    # How a call runs for certain dtypes, and perhaps a certain rank.
    uint64_t key
    Method method
    Recipe recipe
    Selector selector
    Fold fold
    Join join
    Pick pick
    Geometry shape  # For `full`; and for `zeros`, whose dtype is the recipe's result.


cdef struct Plan:
    bint is_possible, writes, is_copy, is_elementwise
    bint has_axes  # Its ways depend on the rank of the first operand.
    int count
    signed char scalars[OPERANDS]  # For each operand, its dtype if it is a scalar, or else -1.
    int learned
    Way ways[WAYS]


cdef int find_plan(Plan* plan, call, host) except -1
cdef const Way* learn_way(
    Plan* plan, uint64_t key, call, const Array** inputs, const Array* target, host
) except NULL
