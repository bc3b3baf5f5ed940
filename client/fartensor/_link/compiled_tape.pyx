"""`tape.Tape`, which encodes each command as it is recorded.

Only the GIL guards it. So from `begin` to `finish` nothing may run Python code, or allocate an
object that the collector tracks: either could let in another thread or a finalizer.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcpy, memmove

from fartensor_protos.words cimport FILL, FIRST_CALL, FREE, WORD_BYTES, write_word

from collections import deque
from time import perf_counter

from fartensor._link import sites
from fartensor_protos import limits
from fartensor_protos.command_codec import view_words
from fartensor_protos.commands import Code


cdef extern from "Python.h":
    ctypedef struct PyFrameObject
    PyFrameObject* PyEval_GetFrame()
    PyFrameObject* PyFrame_GetBack(PyFrameObject*)
    PyObject* frame_code "(PyObject*)PyFrame_GetCode"(PyFrameObject*)
    int PyFrame_GetLasti(PyFrameObject*)


cdef Py_ssize_t FULL_DATA = limits.CHUNK_BYTES
cdef Py_ssize_t FULL_CALLS = limits.MAX_BATCH_CALLS
cdef uint64_t FIRST_FILE = sites.FIRST_FILE


cdef enum:
    SET_BITS = 11
    WAYS = 4


cdef struct Place:
    PyObject* code  # Owned, so that no other code can take its address.
    int instruction
    uint64_t site


cdef Place places[1 << SET_BITS][WAYS]


cdef uint64_t site_in(PyFrameObject* frame) except? 0:
    """`sites.site_in`, remembered."""
    cdef PyObject* code = frame_code(frame)
    Py_XDECREF(code)  # The frame has it too.
    cdef int instruction = PyFrame_GetLasti(frame)
    cdef uint64_t mixed = (<uintptr_t>code + instruction * 0x100003ULL) * 0x9E3779B97F4A7C15ULL
    cdef Place* place = places[mixed >> 64 - SET_BITS]
    for way in range(WAYS):
        if place[way].code == code and place[way].instruction == instruction:
            return place[way].site
    cdef uint64_t site = sites.site_in(<object><PyObject*>frame)
    cdef PyObject* before = place[WAYS - 1].code
    memmove(place + 1, place, (WAYS - 1) * sizeof(Place))
    Py_INCREF(<object>code)
    place.code, place.instruction, place.site = code, instruction, site
    Py_XDECREF(before)
    return site


cdef inline int reserve(Bytes* buffer, Py_ssize_t more) except -1:
    if buffer.limit - buffer.end >= more:
        return 0
    cdef Py_ssize_t size = buffer.end - buffer.start, room = 2 * (size + more) + 256
    cdef unsigned char* start = <unsigned char*>PyMem_Realloc(buffer.start, room)
    if start == NULL:
        raise MemoryError
    buffer.start, buffer.end, buffer.limit = start, start + size, start + room
    return 0


cdef bytes contents(Bytes* buffer):
    return buffer.start[: buffer.end - buffer.start] if buffer.start else b""


@cython.final
cdef class Tape:
    def __cinit__(self, attend, wake, hurry):
        self.attend, self.wake, self.hurry, self.pace = attend, wake, hurry, INFINITY
        self.reuses_handles, self.batch, self.full_bytes = True, 1, limits.FULL_BATCH_BYTES
        self.opcodes, self.data, self.ended = {}, [], deque()
        self.epoch, self.pages = 1, deque()
        self.wanted_scalars.next = self.wanted_scalars.previous = &self.wanted_scalars
        self.wanted_pages.next = self.wanted_pages.previous = &self.wanted_pages

    def __dealloc__(self):
        PyMem_Free(self.words.start)
        PyMem_Free(self.scalars.start)

    @property
    def empty(self):
        return self.words.end == self.words.start and not self.ended

    cpdef uint64_t new_handle(self) noexcept:
        # One that comes again is short on the wire, and the server's loop knows that it is vacant.
        if self.spares:
            self.spares -= 1
            return self.spare[self.spares]
        self.handles += 1
        return self.handles

    def put(self, call, tensors, bytes scalars):
        self.add(call, tensors, scalars)
        self.finish()

    cdef int add(self, call, tensors, bytes scalars) except -1:
        cdef Py_ssize_t given = call.tensors + call.writes, number
        cdef list words = [self.site_of_caller(0)]
        for number, x in enumerate(tensors):
            if type(x) is not int:
                words.append(x.handle)
                words += view_words(x.spec, x.layout)
            elif number < given:
                words += x, 0
            else:
                words.append(x)

        self.catch_up()
        self.begin(call, 1 + len(words), len(scalars))
        cdef unsigned char* at = write_word(self.words.end, self.opcode_of(call))
        for word in words:
            at = write_word(at, word)
        self.words.end = at
        if scalars:
            memcpy(self.scalars.end, <char*>scalars, len(scalars))
            self.scalars.end += len(scalars)
        return 0

    def fill(self, uint64_t handle, uint64_t offset, data):
        cdef Py_ssize_t length = len(data)
        reserve(&self.words, 4 * WORD_BYTES)
        self.data.append(data)
        self.data_bytes += length
        cdef unsigned char* at = write_word(write_word(self.words.end, FILL), handle)
        self.words.end = write_word(write_word(at, offset), length)
        self.is_full |= self.data_bytes >= FULL_DATA
        self.cut_if_full()

    cpdef int free(self, uint64_t handle) except -1:
        reserve(&self.words, 2 * WORD_BYTES)
        self.words.end = write_word(write_word(self.words.end, FREE), handle)
        if self.reuses_handles and self.spares < SPARE_HANDLES:
            self.spare[self.spares] = handle
            self.spares += 1
        self.cut_if_full()
        if self.asleep:
            self.wake()
        return 0

    cpdef int spend(self, Py_ssize_t ops) except -1:
        self.credit -= ops
        if self.credit <= 0 or self.asleep:
            self.attend()
        return 0

    cpdef int cut(self, ticket=None) except -1:
        cdef dict opcodes = {}
        cdef list data = [], batch = [None] * 5
        append = self.ended.append
        if ticket is not None:
            self.catch_up()
        if self.words.end == self.words.start and ticket is None:
            return 0
        batch[0], batch[3], batch[4] = self.opcodes, self.data, ticket
        batch[1], batch[2] = contents(&self.words), contents(&self.scalars)
        append(batch)
        self.opcodes, self.data, self.data_bytes = opcodes, data, 0
        self.words.end, self.scalars.end = self.words.start, self.scalars.start
        self.batch, self.is_full, self.ops = self.batch + 1, False, 0
        return 0

    def take(self):
        if not self.ended:
            return None
        opcodes, words, scalars, data, ticket = self.ended.popleft()
        return Code(list(opcodes), words, scalars, data), ticket

    def forget(self):
        self.epoch += 1

    def discard(self):
        self.catch_up()
        self.ended = deque(maxlen=0)
        self.cut()

    cdef uint64_t site_of_caller(self, uint64_t function) except? 0:
        """`sites.current_site`, for a caller that has no frame and is known as `function`."""
        if self.site:
            return self.site
        cdef PyFrameObject* frame = PyEval_GetFrame()
        cdef uint64_t site
        while frame != NULL:
            site = site_in(frame)
            if site >= FIRST_FILE:
                return site + function
            function = site or function
            frame = PyFrame_GetBack(frame)
            Py_XDECREF(<PyObject*>frame)  # It is running, and so stays.
        return function

    cdef uint64_t opcode_of(self, call) except 0:
        """It holds for as long as `batch` does."""
        opcode = self.opcodes.get(call)
        if opcode is None:
            opcode = self.opcodes[call] = FIRST_CALL + len(self.opcodes)
            self.is_full = len(self.opcodes) >= FULL_CALLS
        return opcode

    cdef int keep_pace(self) except -1:
        cdef double now = perf_counter()
        if not self.ops:
            self.began = now
        elif now - self.began >= self.pace:
            self.began = now
            self.hurry()
        return 0

    cdef int make_room(self, Py_ssize_t words, Py_ssize_t scalar_bytes) except -1:
        reserve(&self.words, words * WORD_BYTES)
        return reserve(&self.scalars, scalar_bytes)
