"""Arithmetic on single values, for `compiled.data`. It is all inline.

It takes only what has the same bits on every device, and refuses the rest: NaNs, the sign of a tie
between zeros, shifts past the width, floats into integers, half precision and complex numbers.
"""

from libc.math cimport ceil, fabs, floor, isfinite, isinf, isnan, signbit, sqrt, trunc
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fartensor_protos.words cimport (
    BOOL, FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, itemsize_of,
)


cdef enum Exact:
    INEXACT
    COPY, ASTYPE, POSITIVE, CEIL, FLOOR, TRUNC
    NEGATIVE, ABS, SIGN, SQUARE, SQRT, BITWISE_INVERT, LOGICAL_NOT
    ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE, REMAINDER, MAXIMUM, MINIMUM
    BITWISE_AND, BITWISE_OR, BITWISE_XOR, BITWISE_LEFT_SHIFT, BITWISE_RIGHT_SHIFT
    LOGICAL_AND, LOGICAL_OR
    EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL
    ISFINITE, ISINF, ISNAN, SIGNBIT


cdef struct Formula:
    Exact op
    int count
    int dtypes[2]
    int loop  # The dtype in which it is computed, and that of the result unless it compares.


cdef union Cell:
    int8_t i8
    int16_t i16
    int32_t i32
    int64_t i64
    float f32
    double f64


cdef inline Exact exact_op(str name):
    return {
        "copy": COPY, "astype": ASTYPE, "positive": POSITIVE, "negative": NEGATIVE, "abs": ABS,
        "square": SQUARE, "sqrt": SQRT, "bitwise_invert": BITWISE_INVERT,
        "add": ADD, "subtract": SUBTRACT, "multiply": MULTIPLY, "divide": DIVIDE,
        "floor_divide": FLOOR_DIVIDE, "remainder": REMAINDER,
        "maximum": MAXIMUM, "minimum": MINIMUM,
        "bitwise_and": BITWISE_AND, "bitwise_or": BITWISE_OR, "bitwise_xor": BITWISE_XOR,
        "bitwise_left_shift": BITWISE_LEFT_SHIFT, "bitwise_right_shift": BITWISE_RIGHT_SHIFT,
        "logical_and": LOGICAL_AND, "logical_or": LOGICAL_OR, "logical_not": LOGICAL_NOT,
        "equal": EQUAL, "not_equal": NOT_EQUAL, "less": LESS, "less_equal": LESS_EQUAL,
        "greater": GREATER, "greater_equal": GREATER_EQUAL,
        "ceil": CEIL, "floor": FLOOR, "trunc": TRUNC, "sign": SIGN,
        "isfinite": ISFINITE, "isinf": ISINF, "isnan": ISNAN, "signbit": SIGNBIT,
    }.get(name, INEXACT)


cdef inline bint compute(char* out, const Formula* formula, const char** values) noexcept:
    """Gives False, and writes nothing, if it refuses."""
    cdef int loop = formula.loop
    cdef uint64_t integers[2]
    cdef double reals[2]
    if formula.op <= ASTYPE and formula.dtypes[0] == loop != BOOL:
        move(out, values[0], loop)
        return True
    integers[0] = integers[1] = 0
    reals[0] = reals[1] = 0
    for at in range(formula.count):
        if loop <= UINT64:
            if not read_integer_as(&integers[at], values[at], formula.dtypes[at], loop):
                return False
        elif not read_real_as(&reals[at], values[at], formula.dtypes[at], loop):
            return False
    if loop <= UINT64:
        return on_integers(out, formula.op, integers[0], integers[1], loop)
    return on_reals(out, formula.op, reals[0], reals[1], loop)


cdef inline void move(void* target, const void* source, int dtype) noexcept:
    if itemsize_of(dtype) == 8:
        memcpy(target, source, 8)
    elif itemsize_of(dtype) == 4:
        memcpy(target, source, 4)
    else:
        memcpy(target, source, itemsize_of(dtype))


cdef inline uint64_t wrapped(uint64_t x, int dtype) noexcept:
    """As that dtype would hold it, and then extended to 64 bits."""
    if dtype == BOOL:
        return x != 0
    if dtype == INT8:
        return <int8_t>x
    if dtype == INT16:
        return <int16_t>x
    if dtype == INT32:
        return <int32_t>x
    if dtype == UINT8:
        return <uint8_t>x
    if dtype == UINT16:
        return <uint16_t>x
    return <uint32_t>x if dtype == UINT32 else x


cdef inline bint read_integer_as(uint64_t* x, const char* value, int dtype, int loop) noexcept:
    cdef Cell cell
    cdef int64_t nbytes = itemsize_of(dtype)
    if dtype > UINT64:
        return False
    move(&cell, value, dtype)
    x[0] = (
        cell.i64 if nbytes == 8 else cell.i32 if nbytes == 4 else cell.i16 if nbytes == 2
        else cell.i8
    )
    if dtype == BOOL and x[0] > 1:  # A view of other bytes.
        return False
    x[0] = wrapped(wrapped(x[0], dtype), loop)
    return True


cdef inline bint read_real_as(double* x, const char* value, int dtype, int loop) noexcept:
    cdef Cell cell
    cdef uint64_t integer = 0
    if not (loop == FLOAT32 or loop == FLOAT64):
        return False
    if dtype == FLOAT32 or dtype == FLOAT64:
        move(&cell, value, dtype)
        x[0] = cell.f64 if dtype == FLOAT64 else cell.f32
    elif not read_integer_as(&integer, value, dtype, dtype):
        return False
    elif loop == FLOAT32:  # By way of a double, it would be rounded twice.
        x[0] = <float>integer if dtype == UINT64 else <float><int64_t>integer
    else:
        x[0] = <double>integer if dtype == UINT64 else <double><int64_t>integer
    if loop == FLOAT32:
        x[0] = <float>x[0]
    return True


cdef inline bint compared(Exact op, bint less, bint equal, bint greater) noexcept:
    if op == EQUAL or op == NOT_EQUAL:
        return equal == (op == EQUAL)
    if op == LESS or op == LESS_EQUAL:
        return less or (equal and op == LESS_EQUAL)
    return greater or (equal and op == GREATER_EQUAL)


cdef inline bint classified(Exact op, double x) noexcept:
    if op == ISFINITE or op == ISINF:
        return (isfinite(x) if op == ISFINITE else isinf(x)) != 0
    return (isnan(x) if op == ISNAN else signbit(x)) != 0


cdef inline bint on_integers(char* out, Exact op, uint64_t a, uint64_t b, int loop) noexcept:
    cdef bint less = a < b if loop == UINT64 else <int64_t>a < <int64_t>b
    cdef bint is_negative = loop != UINT64 and <int64_t>a < 0
    cdef uint64_t result
    if op >= ISFINITE:
        out[0] = classified(op, -1 if is_negative else 0)
        return True
    if op >= EQUAL:
        out[0] = compared(op, less, a == b, not less and a != b)
        return True
    if op <= TRUNC:
        result = a
    elif op == SIGN:
        result = <uint64_t>-1 if is_negative else <uint64_t>(a != 0)
    elif op == NEGATIVE or op == ABS:
        result = 0 - a if is_negative or op == NEGATIVE else a
    elif op == LOGICAL_NOT or op == BITWISE_INVERT:
        result = a == 0 if loop == BOOL else ~a
    elif op == ADD or op == SUBTRACT:
        result = a + b if op == ADD else a - b
    elif op == MULTIPLY or op == SQUARE:
        result = a * (b if op == MULTIPLY else a)
    elif op == MAXIMUM or op == MINIMUM:
        result = b if less == (op == MAXIMUM) else a
    elif op == BITWISE_AND or op == LOGICAL_AND:
        result = a & b
    elif op == BITWISE_OR or op == LOGICAL_OR:
        result = a | b
    elif op == BITWISE_XOR:
        result = a ^ b
    elif op == BITWISE_LEFT_SHIFT and b < 8 * <uint64_t>itemsize_of(loop):
        result = a << b
    elif op == BITWISE_RIGHT_SHIFT and b < 8 * <uint64_t>itemsize_of(loop):
        result = ~(~a >> b) if is_negative else a >> b
    elif (op == FLOOR_DIVIDE or op == REMAINDER) and <int64_t>b > 0:
        result = ~(~a // b) if is_negative else a // b
        result = result if op == FLOOR_DIVIDE else a - result * b
    else:
        return False

    cdef Cell cell
    cdef int64_t nbytes = itemsize_of(loop)
    if nbytes == 8:
        cell.i64 = result
    elif nbytes == 4:
        cell.i32 = <int32_t>result
    elif nbytes == 2:
        cell.i16 = <int16_t>result
    else:
        cell.i8 = <int8_t>wrapped(result, loop)
    move(out, &cell, loop)
    return True


cdef inline bint on_reals(char* out, Exact op, double a, double b, int loop) noexcept:
    """A double has so many digits that rounding it to a float gives the float's own result."""
    cdef double result
    if op >= EQUAL:
        out[0] = classified(op, a) if op >= ISFINITE else compared(op, a < b, a == b, a > b)
        return True
    if op <= POSITIVE:
        result = a
    elif op <= TRUNC:
        result = ceil(a) if op == CEIL else floor(a) if op == FLOOR else trunc(a)
    elif op == SIGN:
        result = 1 if a > 0 else -1 if a < 0 else fabs(a)
    elif op == NEGATIVE or op == ABS:
        result = -a if op == NEGATIVE else fabs(a)
    elif op == ADD or op == SUBTRACT:
        result = a + b if op == ADD else a - b
    elif op == MULTIPLY or op == SQUARE:
        result = a * (b if op == MULTIPLY else a)
    elif op == DIVIDE:
        result = a / b
    elif op == SQRT:
        result = sqrt(a)
    elif (op == MAXIMUM or op == MINIMUM) and (a < b or a > b):
        result = b if (a < b) == (op == MAXIMUM) else a
    else:
        return False
    if isnan(result):
        return False

    cdef Cell cell
    if loop == FLOAT32:
        cell.f32 = <float>result
    else:
        cell.f64 = result
    move(out, &cell, loop)
    return True
