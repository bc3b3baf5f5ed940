"""NumPy's own objects: constants, types, and what has nothing to do with tensors' values."""

# isort: off
from numpy import (
    False_, ScalarType, True_, asmatrix, base_repr, binary_repr, bmat, bool, bool_, broadcast,
    busday_count, busday_offset, busdaycalendar, byte, bytes_, cdouble, character, clongdouble,
    complex64, complex128, complexfloating, csingle, datetime64, datetime_as_string, datetime_data,
    double, dtype, e, euler_gamma, flatiter, flexible, float16, float32, float64, floating,
    format_float_positional, format_float_scientific, frompyfunc, fromregex, generic, get_include,
    get_printoptions, getbufsize, geterr, geterrcall, half, index_exp, inexact, inf, info, int8,
    int16, int32, int64, int_, intc, integer, intp, is_busday, isnat, iterable, little_endian, long,
    longdouble, longlong, matrix, memmap, mintypecode, nan, ndindex, nditer, nested_iters, newaxis,
    number, object_, pi, printoptions, recarray, record, s_, sctypeDict, set_printoptions,
    setbufsize, seterrcall, short, show_config, show_runtime, signedinteger, single, str_,
    timedelta64, typecodes, typename, ubyte, uint, uint8, uint16, uint32, uint64, uintc, uintp,
    ulong, ulonglong, unsignedinteger, ushort, void,
)  # fmt: skip

__all__ = [
    "False_", "ScalarType", "True_", "asmatrix", "base_repr", "binary_repr", "bmat", "bool",
    "bool_", "broadcast", "busday_count", "busday_offset", "busdaycalendar", "byte", "bytes_",
    "cdouble", "character", "clongdouble", "complex64", "complex128", "complexfloating", "csingle",
    "datetime64", "datetime_as_string", "datetime_data", "double", "dtype", "e", "euler_gamma",
    "flatiter", "flexible", "float16", "float32", "float64", "floating", "format_float_positional",
    "format_float_scientific", "frompyfunc", "fromregex", "generic", "get_include",
    "get_printoptions", "getbufsize", "geterr", "geterrcall", "half", "index_exp", "inexact", "inf",
    "info", "int8", "int16", "int32", "int64", "int_", "intc", "integer", "intp", "is_busday",
    "isnat", "iterable", "little_endian", "long", "longdouble", "longlong", "matrix", "memmap",
    "mintypecode", "nan", "ndindex", "nditer", "nested_iters", "newaxis", "number", "object_", "pi",
    "printoptions", "recarray", "record", "s_", "sctypeDict", "set_printoptions", "setbufsize",
    "seterrcall", "short", "show_config", "show_runtime", "signedinteger", "single", "str_",
    "timedelta64", "typecodes", "typename", "ubyte", "uint", "uint8", "uint16", "uint32", "uint64",
    "uintc", "uintp", "ulong", "ulonglong", "unsignedinteger", "ushort", "void",
]  # fmt: skip
