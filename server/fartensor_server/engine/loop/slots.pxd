cimport cython
from libc.stdint cimport int64_t, uint64_t

from fartensor_backends.cpu.native.strips cimport Array
from fartensor_protos.geometry cimport Geometry

cdef enum:
    SLOTS = 256
    LONGEST_AXIS = 1 << 24  # With these two, no product of a length with a stride can overflow.
    MOST_BYTES_SHIFT = 36


cdef enum Use:
    VACANT  # The session has no tensor with this handle.
    OWNED  # The loop made it, and the session does not know of it yet.
    BORROWED
    FOREIGN  # Only the session can deal with it.


cdef struct Slot:
    uint64_t handle
    Slot* next
    Use use
    bint writable
    Array whole
    void* block  # What an owned one has allocated.
    double cell[2]  # A single element needs no allocation.


@cython.final
cdef class Slots:
    cdef object host, handles, device
    cdef dict borrowed
    cdef Slot* pool
    cdef Slot* buckets[SLOTS]
    cdef Slot* unused
    cdef int count, touched
    cdef int64_t credit

    cdef Slot* learn(self, uint64_t handle) except NULL with gil
    cdef object lent_by(self, storage)
    cdef bint charge(self, int64_t nbytes) except -1 with gil
    cdef bint make(self, Slot* slot, const Geometry* shape, int dtype) except -1 nogil
    cdef int hand_over(self, uint64_t handle) except -1
    cdef int hand_over_all(self) except -1
    cdef int refund(self) except -1

    cdef inline Slot* known(self, uint64_t handle) noexcept nogil:
        cdef Slot* slot = self.buckets[handle % SLOTS]
        while slot and slot.handle != handle:
            slot = slot.next
        return slot


cdef bint resolve(Array* view, const Array* whole, const uint64_t* operand) noexcept nogil
cdef void lay_out(Array* array, char* data, int dtype) noexcept nogil
cdef object as_ndarray(const Array* array)
