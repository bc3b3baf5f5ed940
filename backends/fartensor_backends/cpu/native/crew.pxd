cimport cython
from libc.stdint cimport int64_t

cdef enum:
    SCRATCH_BYTES = 400 << 10  # What each thread brings to a task, aligned to a cache line.
    MOST_PARTS = 64

ctypedef void (*Task)(void* job, int part, int parts, char* scratch) noexcept nogil


@cython.final
cdef class Crew:
    cdef readonly int threads
    cdef public double least_cost
    cdef object offer

    cdef int64_t taken, helpers, unclaimed, unfinished  # Shared by the threads.
    cdef Task task
    cdef void* job
    cdef int parts
    cdef double unaided

    cdef void share(
        self, Task task, void* job, int parts, double cost, char* scratch
    ) noexcept nogil
    cdef void invite(self, int64_t wanted, double cost) noexcept nogil
    cdef bint run_part(self, bint first, char* scratch) noexcept nogil

    cdef inline int parts_for(self, double cost) noexcept nogil:
        """How many are worth a hand-over, of work that takes so many nanoseconds."""
        return <int>max(min(cost / self.least_cost, <double>MOST_PARTS), 1)
