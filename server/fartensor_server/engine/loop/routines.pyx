"""Cuts a script's ops into routines, in such a way that a loop gives the same ones again.

Where a routine ends depends on the commands alone, and not on where a batch did: it is before the
op with the lowest hash among those that are far enough on. A loop has that op in every turn.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy, memset

from fartensor_protos.words cimport FILL, FIRST_CALL, FREE
from fartensor_server.engine.loop.script cimport Script, operand_at, operand_length

import secrets

cdef enum:
    CELL_BYTES = 16
    MOST_SCALARS = 3
    # The numbers of a handle that names none of the routine's results.
    UNSEEN = -1
    FREED = -2

SCALAR_BYTES = CELL_BYTES
"""The room that each has in `Routine.scalars`."""

cdef Py_ssize_t FEWEST_OPS = 4
cdef uint64_t SCRAMBLER = 0x9E3779B97F4A7C15
cdef uint64_t SECRET = secrets.randbits(64) | 1  # So no client can choose handles that collide.

# In commands: the least length of a routine that others follow, and how much longer it may be.
SHORTEST = REACH = 256


@cython.final
cdef class Cutter:
    """`trait_of` gives a call's hash and whether its scalars may vary, or None if it ends routines.

    If it `may_wait`, commands that the next batch could add to are left in the script.
    """

    def __cinit__(self, Script script not None, trait_of, bint may_wait):
        self.script, self.may_wait, self.end = script, may_wait, script.at
        self.traits = <Trait*>PyMem_Calloc(len(script.calls), sizeof(Trait))
        if not self.traits:
            raise MemoryError
        cdef Trait* trait = self.traits
        for call in script.calls:
            found = trait_of(call)
            trait.ends_routines = found is None or (found[1] and len(call.scalars) > MOST_SCALARS)
            if not trait.ends_routines:
                trait.hash, trait.writes = found[0], call.writes
                for _, dtype in call.scalars if found[1] else ():
                    trait.scalar_bytes[trait.varying] = dtype.itemsize
                    trait.varying += 1
            trait += 1

    def __dealloc__(self):
        PyMem_Free(self.traits)

    cdef bint is_due(self) noexcept:
        """Whether the script's next command begins a routine."""
        cdef const uint64_t* words = self.script.at
        if words < self.end or words[0] < FIRST_CALL:
            return False
        return not self.traits[words[0] - FIRST_CALL].ends_routines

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
                trait = &self.traits[words[0] - FIRST_CALL]
                if trait.ends_routines:
                    best = words
                    break
                own = (trait.hash + words[1]) * SCRAMBLER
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
        cdef Py_ssize_t at, words = self.end - self.script.at
        for at in range(len(self.script.calls)):
            self.traits[at].place = -1
        cdef bytes key = PyBytes_FromStringAndSize(NULL, words * 8)
        cdef bytes cells = PyBytes_FromStringAndSize(NULL, words // 2 * MOST_SCALARS * CELL_BYTES)
        if routine.number(self.traits, <uint64_t*><char*>key, cells) and routine.ops >= FEWEST_OPS:
            return routine
        return None


@cython.final
cdef class Numbering:
    """A table from runs of a script's words to numbers, with room for one run for each word."""

    def __cinit__(self, words):
        self.bits = (words + words // 4).bit_length()
        self.entries = <Entry*>PyMem_Calloc(<size_t>1 << self.bits, sizeof(Entry))
        if not self.entries:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.entries)

    cdef Entry* find(self, const uint64_t* words, Py_ssize_t length) noexcept:
        """A run that is new gets an entry."""
        cdef uint64_t mixed = length
        for at in range(length):
            mixed = (mixed ^ mixed >> 32 ^ words[at]) * SECRET
        cdef size_t place = mixed >> (64 - self.bits)
        cdef Entry* entry = &self.entries[place]
        while entry.words:
            if entry.length == length and not memcmp(entry.words, words, length * 8):
                return entry
            place = (place + 1) & ((<size_t>1 << self.bits) - 1)
            entry = &self.entries[place]
        entry[0] = Entry(words, length, UNSEEN)
        return entry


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

    cdef bint number(self, Trait* traits, uint64_t* key, char* cells) except -1:
        """Number calls, inputs and results in order of appearance. The pointers give room."""
        cdef const uint64_t* words = self.script.at
        cdef const char* scalars = self.script.scalars
        cdef Py_ssize_t used = 0, filled = 0, results = 0, length, at
        cdef Numbering seen = Numbering(self.end - words)
        cdef list calls = []
        cdef bytearray fixed = bytearray()
        self.inputs, self.dropped, self.needs_vacant, self.written = [], [], [], set()
        while words < self.end:
            if words[0] == FREE:
                entry = seen.find(words + 1, 1)
                if entry.number >= 0:
                    key[used], key[used + 1] = FREE, entry.number
                    used += 2
                elif entry.number == UNSEEN:
                    self.dropped.append(words[1])
                entry.number = FREED
                words += 2
                continue

            trait = &traits[words[0] - FIRST_CALL]
            outline = &self.script.outlines[words[0] - FIRST_CALL]
            for at in range(trait.varying):
                memset(cells + filled, 0, CELL_BYTES)
                memcpy(cells + filled, scalars, trait.scalar_bytes[at])
                filled, scalars = filled + CELL_BYTES, scalars + trait.scalar_bytes[at]
            if outline.scalar_bytes and not trait.varying:
                fixed += scalars[: outline.scalar_bytes]
                scalars += outline.scalar_bytes
            if trait.place < 0:
                trait.place = len(calls)
                calls.append(self.script.calls[words[0] - FIRST_CALL])
            key[used] = FIRST_CALL + trait.place
            used += 1
            words += 2

            for at in range(outline.given):
                length = self.note_operand(
                    seen, words, trait.writes and at == outline.given - 1, key + used
                )
                if not length:
                    return False
                used, words = used + length, words + operand_length(words)
            for at in range(outline.results):
                entry = seen.find(words + at, 1)
                if entry.number >= 0:
                    return False
                if entry.number == UNSEEN:
                    self.needs_vacant.append(words[at])
                entry.number = results
                results += 1
            words += outline.results
            self.ops += 1

        kept = []
        for at in range(1 << seen.bits):
            if seen.entries[at].length == 1 and seen.entries[at].number >= 0:
                kept.append((seen.entries[at].number, seen.entries[at].words[0]))
        self.outputs = [handle for _, handle in sorted(kept)]
        self.scalars, self.scalars_end = cells[:filled], scalars
        self.key = tuple(calls), (<const char*>key)[: used * 8], bytes(fixed)
        return True

    cdef Py_ssize_t note_operand(
        self, Numbering seen, const uint64_t* words, bint writes, uint64_t* key
    ) except -1:
        """Gives how many words it has added to the key, or 0 if the handle has been freed."""
        cdef Py_ssize_t length = operand_length(words), made = seen.find(words, 1).number
        if made == FREED:
            return 0
        if made >= 0:
            memcpy(key, words, length * 8)
            key[0] = 2 * made
            return length
        entry = seen.find(words, length)
        if entry.number == UNSEEN:
            entry.number = len(self.inputs)
            self.inputs.append(operand_at(words))
        if writes:
            self.written.add(entry.number)
        key[0] = 2 * entry.number + 1
        return 1
