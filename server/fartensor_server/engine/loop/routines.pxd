cimport cython
from libc.stdint cimport uint64_t

from fartensor_server.engine.loop.script cimport Script


@cython.final
cdef class Routine:
    cdef Script script
    cdef const uint64_t* end
    cdef const char* scalars_end
    cdef readonly tuple key
    cdef readonly list inputs, dropped, needs_vacant
    cdef readonly set written
    cdef readonly dict outputs
    cdef readonly bytearray scalars
    cdef readonly Py_ssize_t ops
    cdef public bint is_done

    cdef bint number(self, list traits, uint64_t* key) except -1


@cython.final
cdef class Cutter:
    cdef Script script
    cdef list traits
    cdef bint may_wait
    cdef const uint64_t* end

    cdef bint is_due(self) except -1
    cdef bint find_end(self) except -1
    cdef Routine cut(self)
