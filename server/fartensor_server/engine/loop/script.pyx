"""`command_codec.decode`, which leaves the commands as words until one is taken."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport uint64_t

from fartensor_protos.words cimport DTYPE_COUNT, FILL, FIRST_CALL, FORMS_PER_RANK, FREE

from fartensor_protos import command_codec, limits
from fartensor_protos.commands import Fill, Mark

cdef uint64_t MAX_RANK = limits.MAX_RANK


def read(code):
    """The script; or None, unless the code is well-formed as a whole."""
    cdef Script script = Script()
    cdef bytes packed = code.words
    script.calls, script.data = list(code.calls), command_codec.joined(code.data)
    script.scalars = script.scalar_bytes = code.scalars
    script.outlines = <Outline*>PyMem_Malloc(len(script.calls) * sizeof(Outline))
    script.at = script.words = <uint64_t*>PyMem_Malloc(len(packed) * sizeof(uint64_t))
    if not (script.outlines and script.words):
        raise MemoryError
    for number, call in enumerate(script.calls):
        script.outlines[number].given = call.tensors + call.writes
        script.outlines[number].results = call.results
        script.outlines[number].scalar_bytes = command_codec.scalar_bytes(call)
    script.end = unpack(packed, len(packed), script.words)
    if script.end and script.is_well_formed(len(script.scalar_bytes), len(script.data)):
        return script
    return None


cdef uint64_t* unpack(const unsigned char* packed, Py_ssize_t length, uint64_t* words) noexcept:
    """Gives the end of the words, or NULL."""
    cdef uint64_t word = 0
    cdef int shift = 0
    cdef unsigned char byte
    for at in range(length):
        byte = packed[at]
        if shift == 63 and byte > 1:
            return NULL
        word |= <uint64_t>(byte & 0x7F) << shift
        words[0] = word
        # With no branch, which would be mispredicted.
        words += byte < 0x80
        word &= -<uint64_t>(byte >> 7)
        shift = (shift + 7) & -(byte >> 7)
    return NULL if shift else words


@cython.final
cdef class Script:
    """Once `read` has given it, its words can be followed with no checks on their number."""

    def __dealloc__(self):
        PyMem_Free(self.outlines)
        PyMem_Free(self.words)

    cdef bint is_well_formed(self, Py_ssize_t scalar_bytes, uint64_t data_bytes) noexcept:
        cdef const uint64_t* words = self.words
        cdef Py_ssize_t at = 0, end = self.end - self.words
        cdef uint64_t opcode, form, calls = len(self.calls)
        cdef const Outline* outline
        while at + 2 <= end:
            opcode = words[at]
            at += 2
            if opcode >= FIRST_CALL:
                if opcode - FIRST_CALL >= calls:
                    return False
                outline = &self.outlines[opcode - FIRST_CALL]
                for _ in range(outline.given):
                    if at + 2 > end:
                        return False
                    form = words[at + 1] - 1
                    if words[at + 1] and (
                        form // FORMS_PER_RANK > MAX_RANK or form % FORMS_PER_RANK >= DTYPE_COUNT
                    ):
                        return False
                    at += operand_length(words + at)
                at += outline.results
                scalar_bytes -= outline.scalar_bytes
            elif opcode == FILL:
                at += 2
                if at > end or words[at - 1] > data_bytes:
                    return False
                data_bytes -= words[at - 1]
        return at == end and not scalar_bytes and not data_bytes

    cdef object take(self):
        """The next command."""
        cdef const uint64_t* words = self.at
        if words[0] == FILL:
            self.at += 4
            start = self.data_at
            self.data_at += words[3]
            return Fill(words[1], words[2], self.data[start : self.data_at])
        self.at += 2
        if words[0] < FIRST_CALL:
            return words[1] if words[0] == FREE else Mark(words[1])
        cdef const Outline* outline = &self.outlines[words[0] - FIRST_CALL]
        cdef list tensors = []
        cdef Py_ssize_t length
        for _ in range(outline.given):
            length = operand_length(self.at)
            if length == 2:
                tensors.append(self.at[0])
            else:
                view = [self.at[number] for number in range(1, length)]
                tensors.append(command_codec.operand(self.at[0], view))
            self.at += length
        for _ in range(outline.results):
            tensors.append(self.at[0])
            self.at += 1
        self.scalars += outline.scalar_bytes
        values = (self.scalars - outline.scalar_bytes)[: outline.scalar_bytes]
        return self.calls[words[0] - FIRST_CALL], words[1], tensors, values
