cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_GET_SIZE
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from fartensor._link.compiled_tape cimport Ring, Tape, enter, leave


@cython.final
cdef class Storage:
    cdef Tape tape
    cdef readonly uint64_t handle, version
    cdef public bint unlike_numpy
    cdef public object nonzero, reads
    cdef object origin
    cdef double nbytes
    cdef uint64_t serial  # Unlike a handle, no other storage ever has it.
    cdef object comparison  # If that made it, what it compared.

    cdef uint64_t epoch  # What is known holds while this is the tape's.
    cdef char cell[16]  # All of it, if it has no page.
    cdef bytearray page
    cdef int64_t start, length, hits  # Of the last page that was asked for.
    cdef int64_t focus  # The last byte that was missed.
    cdef Ring wish

    cdef inline char* known(self, int64_t offset) noexcept:
        """Where the element at this offset is remembered, if it is."""
        if self.epoch != self.tape.epoch:
            return NULL
        if self.page is None:
            return self.cell + offset
        if not 0 <= offset - self.start < PyByteArray_GET_SIZE(self.page):
            return NULL
        return PyByteArray_AS_STRING(self.page) + (offset - self.start)

    cdef inline const char* recall(self, int64_t offset) noexcept:
        """The same. If it is not, the next wait may bring it."""
        cdef const char* value = self.known(offset)
        if value:
            self.hits += 1
            return value
        self.focus = offset
        if not self.wish.owner:
            enter(&self.tape.wanted_pages, &self.wish, <void*>self)
        return NULL

    cdef inline void remember_cell(self, const char* value) noexcept:
        memcpy(self.cell, value, sizeof(self.cell))
        self.epoch = self.tape.epoch
        leave(&self.wish)

    cdef inline void wish_as_scalar(self) noexcept:
        leave(&self.wish)
        enter(&self.tape.wanted_scalars, &self.wish, <void*>self)


cdef Storage new_storage(Tape tape)
