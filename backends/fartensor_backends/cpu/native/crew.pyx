"""Shares work that takes only microseconds among the workers, without the GIL.

To wake a thread takes longer than such work does. So a helper that has come stays for a moment, in
case more follows, and gives its core meanwhile to any thread that wants it. The caller works too,
and waits only for parts that have begun. One session at a time has the crew; others work alone.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc


cdef extern from "atomics.h" nogil:
    int64_t shared_value(int64_t* at)
    void shared_add(int64_t* at, int64_t more)
    bint shared_swap(int64_t* at, int64_t old, int64_t value)
    void yield_core()


cdef enum:
    LEAST_NANOSECONDS = 9_000
    WORTH_WAKING = 12  # Times as much.
    PATIENCE = 400  # Looks for work, which take some tenths of a millisecond in all.
    SHIFT = 512  # Parts. Then a helper goes, so that other sessions' large work gets the workers.
    # `unclaimed` is a range of parts: its start times this, plus its end.
    START = MOST_PARTS + 1


@cython.final
cdef class Crew:
    def __init__(self, int threads, offer):
        """`offer` has a function called by a worker, once one is free."""
        self.threads, self.offer, self.least_cost = threads, offer, LEAST_NANOSECONDS

    cdef void share(
        self, Task task, void* job, int parts, double cost, char* scratch
    ) noexcept nogil:
        """Run each part once, in any order."""
        if parts == 1 or self.threads == 1 or not shared_swap(&self.taken, 0, 1):
            for part in range(parts):
                task(job, part, parts, scratch)
            return
        self.task, self.job, self.parts = task, job, parts
        shared_add(&self.unfinished, parts)
        shared_swap(&self.unclaimed, 0, parts)
        self.invite(min(self.threads, parts) - 1, cost)
        while self.run_part(True, scratch):
            pass
        while shared_value(&self.unfinished):
            yield_core()
        shared_add(&self.taken, -1)

    cdef void invite(self, int64_t wanted, double cost) noexcept nogil:
        cdef int64_t missing = wanted - shared_value(&self.helpers)
        self.unaided = self.unaided + cost if missing > 0 else 0
        if self.unaided < WORTH_WAKING * self.least_cost:
            return
        with gil:
            for _ in range(min(missing, self.parts_for(self.unaided / WORTH_WAKING))):
                self.offer(self.help)
                shared_add(&self.helpers, 1)
        self.unaided = 0

    cdef bint run_part(self, bint first, char* scratch) noexcept nogil:
        """From opposite ends, so that a thread mostly gets the elements that its cache has."""
        cdef int64_t unclaimed, rest, start, end
        while unclaimed := shared_value(&self.unclaimed):
            start, end = unclaimed // START, unclaimed % START
            rest = 0 if end - start == 1 else unclaimed + (START if first else -1)
            if shared_swap(&self.unclaimed, unclaimed, rest):
                # Only now is the job sure to stay.
                self.task(self.job, start if first else end - 1, self.parts, scratch)
                shared_add(&self.unfinished, -1)
                return True
        return False

    def help(self):
        cdef char* memory = <char*>malloc(SCRATCH_BYTES + 64)
        cdef int idle = 0, done = 0
        with nogil:
            while memory and idle < PATIENCE and done < SHIFT:
                if self.run_part(False, memory + -<size_t>memory % 64):
                    idle, done = 0, done + 1
                else:
                    idle += 1
                    yield_core()
            shared_add(&self.helpers, -1)
            free(memory)
