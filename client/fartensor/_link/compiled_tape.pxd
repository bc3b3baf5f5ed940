cimport cython
from libc.stdint cimport uint64_t

from fartensor_protos.words cimport WORD_BYTES

cdef enum:
    SPARE_HANDLES = 64
    OPS_BETWEEN_LOOKS = 32  # At the clock.


cdef struct Bytes:
    unsigned char* start
    unsigned char* end
    unsigned char* limit


cdef struct Ring:
    # A place in a circular list, which keeps nothing alive.
    Ring* next
    Ring* previous
    void* owner  # NULL while it is in none.


cdef inline void enter(Ring* head, Ring* place, void* owner) noexcept:
    place.next, place.previous, place.owner = head.next, head, owner
    head.next.previous = place
    head.next = place


cdef inline void leave(Ring* place) noexcept:
    if place.owner:
        place.previous.next, place.next.previous, place.owner = place.next, place.previous, NULL


@cython.final
cdef class Tape:
    cdef public Py_ssize_t credit
    cdef public bint asleep, reuses_handles
    cdef public uint64_t site
    cdef public double pace
    cdef readonly uint64_t handles
    cdef readonly object last_call

    cdef Bytes words, scalars
    cdef uint64_t batch
    cdef Py_ssize_t full_bytes
    cdef bint is_full
    cdef dict opcodes
    cdef list data
    cdef Py_ssize_t data_bytes
    cdef uint64_t spare[SPARE_HANDLES]
    cdef int spares
    cdef object ended, attend, wake, hurry
    cdef uint64_t ops  # In this batch.
    cdef double began

    # These are for the storages, which remember values.
    cdef readonly uint64_t epoch
    cdef Ring wanted_scalars, wanted_pages
    cdef object pages
    # And these for the elements that have been indexed, but not yet copied.
    cdef list elements
    cdef int (*copy_elements)(Tape) except -1  # It is set until there are none.

    cpdef uint64_t new_handle(self) noexcept
    cpdef int free(self, uint64_t handle) except -1
    cpdef int spend(self, Py_ssize_t ops) except -1
    cpdef int cut(self, ticket=*) except -1

    cdef int add(self, call, tensors, bytes scalars) except -1
    cdef uint64_t site_of_caller(self, uint64_t function) except? 0
    cdef uint64_t opcode_of(self, call) except 0
    cdef int keep_pace(self) except -1
    cdef int make_room(self, Py_ssize_t words, Py_ssize_t scalar_bytes) except -1

    cdef inline int catch_up(self) except -1:
        while self.copy_elements:
            self.copy_elements(self)
        return 0

    cdef inline int begin(self, call, Py_ssize_t words, Py_ssize_t scalar_bytes) except -1:
        """Before an op, of at most so many words."""
        self.last_call = call
        if self.words.limit - self.words.end < words * WORD_BYTES:
            return self.make_room(words, scalar_bytes)
        if self.scalars.limit - self.scalars.end < scalar_bytes:
            return self.make_room(words, scalar_bytes)
        return 0

    cdef inline int finish(self) except -1:
        self.cut_if_full()
        if self.ops % OPS_BETWEEN_LOOKS == 0:
            self.keep_pace()
        self.ops += 1
        if self.credit <= 1 or self.asleep:
            return self.spend(1)
        self.credit -= 1
        return 0

    cdef inline int cut_if_full(self) except -1:
        cdef Py_ssize_t size = self.words.end - self.words.start
        size += self.scalars.end - self.scalars.start
        return self.cut() if self.is_full or size >= self.full_bytes else 0
