"""`command_codec.decode`, which leaves the commands as words until one is taken."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from fartensor_protos.words cimport DTYPE_COUNT, FILL, FIRST_CALL, FORMS_PER_RANK, FREE

from fartensor_protos import command_codec, limits
from fartensor_protos.commands import Fill

cdef uint64_t MAX_RANK = limits.MAX_RANK


def read(code):
    """The script; or None, unless the code is well-formed as a whole."""
    cdef Script script = Script()
    cdef bytes packed = code.words
    script.calls, script.data = list(code.calls), command_codec.joined(code.data)
    script.scalars = script.scalar_bytes = code.scalars
    if script.data:
        script.bytes = script.data
    script.outline_calls()
    script.at = script.words = <uint64_t*>PyMem_Malloc(len(packed) * sizeof(uint64_t))
    if not script.words:
        raise MemoryError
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

    @property
    def is_finished(self):
        return self.at == self.end

    def begin_with(self, Script rest not None):
        """Before any command is taken: put first what is left of a script, which has no upload."""
        cdef Py_ssize_t held = rest.end - rest.at, own = self.end - self.words
        cdef uint64_t* words = <uint64_t*>PyMem_Malloc((held + own) * sizeof(uint64_t))
        if not words:
            raise MemoryError
        memcpy(words, rest.at, held * sizeof(uint64_t))
        memcpy(words + held, self.words, own * sizeof(uint64_t))
        PyMem_Free(self.words)
        self.at = self.words = words
        self.end = words + held + own
        cdef Py_ssize_t length, used = rest.scalars - <const char*>rest.scalar_bytes
        self.scalars = self.scalar_bytes = rest.scalar_bytes[used:] + self.scalar_bytes
        opcodes = {call: opcode for opcode, call in enumerate(self.calls, FIRST_CALL)}
        while rest.at < rest.end:
            if words[0] >= FIRST_CALL:
                call = rest.calls[words[0] - FIRST_CALL]
                if call not in opcodes:
                    opcodes[call] = FIRST_CALL + len(self.calls)
                    self.calls.append(call)
                words[0] = opcodes[call]
            length = rest.length_at(rest.at)
            words += length
            rest.at += length
        self.outline_calls()

    cdef int outline_calls(self) except -1:
        PyMem_Free(self.outlines)
        self.outlines = <Outline*>PyMem_Malloc(len(self.calls) * sizeof(Outline))
        if not self.outlines:
            raise MemoryError
        for number, call in enumerate(self.calls):
            self.outlines[number].given = call.tensors + call.writes
            self.outlines[number].results = call.results
            self.outlines[number].scalar_bytes = command_codec.scalar_bytes(call)
        return 0

    cdef Py_ssize_t length_at(self, const uint64_t* words) noexcept:
        """Of an op or a free."""
        if words[0] == FREE:
            return 2
        cdef const Outline* outline = &self.outlines[words[0] - FIRST_CALL]
        cdef Py_ssize_t length = 2
        for _ in range(outline.given):
            length += operand_length(words + length)
        return length + outline.results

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
        if words[0] == FREE:
            return words[1]
        cdef const Outline* outline = &self.outlines[words[0] - FIRST_CALL]
        cdef list tensors = []
        for _ in range(outline.given):
            tensors.append(operand_at(self.at))
            self.at += operand_length(self.at)
        for _ in range(outline.results):
            tensors.append(self.at[0])
            self.at += 1
        self.scalars += outline.scalar_bytes
        values = (self.scalars - outline.scalar_bytes)[: outline.scalar_bytes]
        return self.calls[words[0] - FIRST_CALL], words[1], tensors, values


cdef object operand_at(const uint64_t* operand):
    if not operand[1]:
        return operand[0]
    view = [operand[number] for number in range(1, operand_length(operand))]
    return command_codec.operand(operand[0], view)
