cimport cython
from libc.stdint cimport uint64_t

from fartensor_server.engine.loop.script cimport Script


cdef struct Trait:
    # Of one of a script's calls.
    uint64_t hash
    bint ends_routines, writes
    Py_ssize_t varying  # How many scalars it has, if they may vary from one replay to the next.
    unsigned char scalar_bytes[3]  # Of each of those.
    Py_ssize_t place  # Among the calls of the routine that is being cut, or -1.


cdef struct Entry:
    # A handle, or all the words of an operand.
    const uint64_t* words
    Py_ssize_t length, number


@cython.final
cdef class Numbering:
    cdef Entry* entries
    cdef int bits

    cdef Entry* find(self, const uint64_t* words, Py_ssize_t length) noexcept


@cython.final
cdef class Routine:
    cdef Script script
    cdef const uint64_t* end
    cdef const char* scalars_end
    cdef readonly tuple key
    cdef readonly list inputs, outputs, dropped, needs_vacant
    cdef readonly set written
    cdef readonly bytes scalars
    cdef readonly Py_ssize_t ops
    cdef public bint is_done

    cdef bint number(self, Trait* traits, uint64_t* key, char* cells) except -1
    cdef Py_ssize_t note_operand(
        self, Numbering seen, const uint64_t* words, bint writes, uint64_t* key
    ) except -1


@cython.final
cdef class Cutter:
    cdef Script script
    cdef Trait* traits
    cdef bint may_wait
    cdef const uint64_t* end

    cdef bint is_due(self) noexcept
    cdef bint find_end(self) except -1
    cdef Routine cut(self)
