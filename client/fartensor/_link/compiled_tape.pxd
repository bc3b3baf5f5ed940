cimport cython
from libc.stdint cimport uint64_t

cdef enum:
    SPARE_HANDLES = 64


cdef struct Bytes:
    unsigned char* start
    unsigned char* end
    unsigned char* limit


@cython.final
cdef class Tape:
    cdef public Py_ssize_t credit
    cdef public bint asleep, reuses_handles
    cdef public uint64_t site
    cdef readonly uint64_t handles
    cdef readonly object last_call

    cdef Bytes words, scalars
    cdef dict opcodes
    cdef list data
    cdef Py_ssize_t data_bytes
    cdef uint64_t spare[SPARE_HANDLES]
    cdef int spares
    cdef object ended, attend, wake

    cpdef uint64_t new_handle(self) noexcept
    cpdef int free(self, uint64_t handle) except -1
    cpdef int spend(self, Py_ssize_t ops) except -1
    cpdef int cut(self, ticket=*) except -1

    cdef uint64_t site_of_caller(self, uint64_t function) except? 0
    cdef uint64_t begin(self, call, Py_ssize_t words, Py_ssize_t scalar_bytes) except 0
    cdef int finish(self) except -1
