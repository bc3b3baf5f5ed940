cimport cython
from libc.stdint cimport uint64_t

from fartensor_protos.words cimport FORMS_PER_RANK


cdef struct Outline:
    # How much of a script each use of a call takes.
    Py_ssize_t given, results, scalar_bytes


@cython.final
cdef class Script:
    cdef list calls
    cdef Outline* outlines
    cdef uint64_t* words
    cdef const uint64_t* at
    cdef const uint64_t* end
    cdef bytes scalar_bytes
    cdef const char* scalars
    cdef object data
    cdef const unsigned char[::1] bytes  # The same.
    cdef Py_ssize_t data_at

    cdef int outline_calls(self) except -1
    cdef Py_ssize_t length_at(self, const uint64_t* words) noexcept
    cdef bint is_well_formed(self, Py_ssize_t scalar_bytes, uint64_t data_bytes) noexcept
    cdef object take(self)


cdef object operand_at(const uint64_t* operand)


cdef inline Py_ssize_t operand_length(const uint64_t* operand) noexcept nogil:
    return 3 + 2 * ((operand[1] - 1) // FORMS_PER_RANK) if operand[1] else 2
