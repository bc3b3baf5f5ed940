"""Cuts a script's ops into routines, in such a way that a loop gives the same ones again.

Where a routine ends depends on the commands alone, and not on where a batch did: it is before the
op with the lowest hash among those that are far enough on. A loop has that op in every turn.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from fartensor_protos.words cimport FILL, FIRST_CALL, FREE
from fartensor_server.engine.loop.script cimport Outline, Script, operand_at, operand_length

cdef enum:
    CELL_BYTES = 16

SCALAR_BYTES = CELL_BYTES
"""The room that each has in `Routine.scalars`."""

cdef Py_ssize_t FEWEST_OPS = 4
cdef uint64_t SCRAMBLER = 0x9E3779B97F4A7C15

# In commands: the least length of a routine that others follow, and how much longer it may be.
SHORTEST = REACH = 256


@cython.final
cdef class Cutter:
    """`trait_of` gives a call's hash and whether its scalars may vary, or None if it ends routines.

    If it `may_wait`, commands that the next batch could add to are left in the script.
    """

    def __cinit__(self, Script script not None, trait_of, bint may_wait):
        self.script, self.may_wait, self.end = script, may_wait, script.at
        self.traits = list(map(trait_of, script.calls))

    cdef bint is_due(self) except -1:
        """Whether the script's next command begins a routine."""
        cdef const uint64_t* words = self.script.at
        if words < self.end or words[0] < FIRST_CALL:
            return False
        return self.traits[words[0] - FIRST_CALL] is not None

    cdef bint find_end(self) except -1:
        """Gives False if that takes the next batch."""
        cdef const uint64_t* words = self.script.at
        cdef const uint64_t* best = NULL
        cdef uint64_t own, recent = 0, lowest = 0
        cdef Py_ssize_t count, shortest = SHORTEST
        for count in range(shortest + <Py_ssize_t>REACH):
            if words == self.script.end and self.may_wait:
                return False
            if words == self.script.end or words[0] == FILL:
                best = words
                break
            own = 0
            if words[0] != FREE:
                trait = self.traits[words[0] - FIRST_CALL]
                if trait is None:
                    best = words
                    break
                own = (<uint64_t>trait[0] + words[1]) * SCRAMBLER
            recent = recent << 16 ^ own  # It depends on the last four commands.
            if words[0] != FREE and count >= shortest and (best == NULL or recent < lowest):
                best, lowest = words, recent
            words += self.script.length_at(words)
        self.end = best if best else words
        return True

    cdef Routine cut(self):
        """Up to the end that was found. None if it is too short, or misuses a handle."""
        cdef Routine routine = Routine.__new__(Routine)
        routine.script, routine.end = self.script, self.end
        cdef bytes room = PyBytes_FromStringAndSize(NULL, (self.end - self.script.at) * 8)
        if routine.number(self.traits, <uint64_t*><char*>room) and routine.ops >= FEWEST_OPS:
            return routine
        return None


@cython.final
cdef class Routine:
    """A script's next ops and frees, apart from which tensors and varying scalars they are given.

    - `key` is equal for two routines that do the same with their `inputs` and `scalars`.
    - `inputs` are the distinct operands that it did not make, and `written` has their places.
    - `outputs` has the handles that it makes and keeps, and `dropped` the others that it frees.
    - `is_done` is for whoever has done its work to set. The script then skips it.
    """

    def commands(self):
        """Only until the script moves on."""
        cdef Script script = self.script
        cdef const uint64_t* start = script.at
        cdef const char* scalars = script.scalars
        try:
            found = []
            while script.at < self.end:
                found.append(script.take())
            return found
        finally:
            script.at, script.scalars = start, scalars

    cdef bint number(self, list traits, uint64_t* key) except -1:
        """Number calls, inputs and results in order of appearance. `key` has room for the words."""
        cdef const uint64_t* words = self.script.at
        cdef const char* scalars = self.script.scalars
        cdef const Outline* outline
        cdef Py_ssize_t used = 0, results = 0, length, at
        cdef dict calls = {}, inputs = {}, made = {}
        cdef set freed = set()
        cdef bytearray fixed = bytearray()
        self.inputs, self.dropped, self.needs_vacant = [], [], []
        self.written, self.outputs, self.scalars = set(), made, bytearray()
        while words < self.end:
            if words[0] == FREE:
                handle = words[1]
                if handle in made:
                    key[used], key[used + 1] = FREE, made.pop(handle)
                    used += 2
                elif handle not in freed:
                    self.dropped.append(handle)
                freed.add(handle)
                words += 2
                continue

            call = self.script.calls[words[0] - FIRST_CALL]
            outline = &self.script.outlines[words[0] - FIRST_CALL]
            if outline.scalar_bytes and traits[words[0] - FIRST_CALL][1]:
                for _, dtype in call.scalars:
                    length = dtype.itemsize
                    self.scalars += scalars[:length].ljust(CELL_BYTES, b"\0")
                    scalars += length
            elif outline.scalar_bytes:
                fixed += scalars[: outline.scalar_bytes]
                scalars += outline.scalar_bytes
            key[used] = FIRST_CALL + calls.setdefault(call, len(calls))
            used += 1
            words += 2

            for at in range(outline.given):
                handle, length = words[0], operand_length(words)
                if handle in made:
                    memcpy(key + used, words, length * 8)
                    key[used] = 2 * <uint64_t>made[handle]
                    used += length
                elif handle in freed:
                    return False
                else:
                    place = inputs.setdefault((<const char*>words)[: length * 8], len(inputs))
                    if place == len(self.inputs):
                        self.inputs.append(operand_at(words))
                    if at == outline.given - 1 and call.writes:
                        self.written.add(place)
                    key[used] = 2 * <uint64_t>place + 1
                    used += 1
                words += length
            for at in range(outline.results):
                handle = words[at]
                if handle in made:
                    return False
                if handle not in freed:
                    self.needs_vacant.append(handle)
                made[handle] = results
                results += 1
            words += outline.results
            self.ops += 1
        self.scalars_end = scalars
        self.key = tuple(calls), (<const char*>key)[: used * 8], bytes(fixed)
        return True
