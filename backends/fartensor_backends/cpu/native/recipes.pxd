from libc.stdint cimport int64_t

cdef enum:
    INPUTS = 3  # The most that an elementwise op has.

# Its arguments are those of NumPy's `PyUFuncGenericFunction`.
ctypedef void (*InnerLoop)(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept nogil


cdef struct Recipe:
    # An op for certain dtypes, as calls that need no GIL.
    InnerLoop loop
    void* auxiliary
    int inputs
    bint is_slow
    int64_t widest  # The bytes of its largest element.
    InnerLoop before[INPUTS]  # What converts each input, if anything.
    int dtypes[INPUTS]  # As `loop` takes them.
    int result
    InnerLoop after  # What takes the result to the target, if `loop` cannot write there.


cdef bint find_recipe(Recipe* recipe, bound) except -1
cdef void find_copy(Recipe* recipe, int dtype) noexcept nogil
cdef int find_loop(Recipe* recipe, ufunc, tuple dtypes) except -1
