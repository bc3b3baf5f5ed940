"""`storage.Storage`, which also remembers values, so that reading them again needs no wait.

The server still runs every op. What is remembered is a copy of a scalar, or of a page around an
element, which each write either updates or drops as it goes on the tape. Anything that can make
the server lose a write, such as a failure or a cancel, starts a new epoch, and so drops it all.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from fartensor._link.compiled_tape cimport Ring, Tape, leave

from fartensor_protos import limits

cdef int64_t SHORTEST_PAGE = limits.MIN_PAGE_BYTES, LONGEST_PAGE = limits.MAX_PAGE_BYTES
cdef int PAGES = limits.MAX_WISHED_PAGES, SCALARS = limits.MAX_WISHED_SCALARS
cdef uint64_t serials = 0

cdef enum:
    GROWTH = 4
    BYTES_PER_HIT = 256  # A page that is used so often has paid for itself.


@cython.final
@cython.no_gc
@cython.freelist(32)
cdef class Storage:
    def __init__(self, Tape tape):
        if tape is not None:
            self.tape, self.handle = tape, tape.new_handle()
        self.serial = next_serial()

    def __dealloc__(self):
        leave(&self.wish)
        if self.handle:
            self.tape.free(self.handle)

    def write(self, call, tensors, bytes scalars):
        self.tape.add(call, tensors, scalars)
        self.version += 1
        self.epoch = 0
        self.tape.finish()

    def remember(self, bytes data, uint64_t epoch):
        hold(self, data, 0, 0, epoch)
        leave(&self.wish)

    @property
    def contents(self):
        if self.comparison is None or self.version:
            return self.serial, self.version
        return self.comparison

    @property
    def copy_of(self):
        return self.origin or ""

    @copy_of.setter
    def copy_of(self, value):
        self.origin = value or None


cdef inline uint64_t next_serial() noexcept:
    global serials
    serials += 1
    return serials


cdef Storage new_storage(Tape tape):
    cdef Storage made = Storage.__new__(Storage)
    made.tape, made.handle, made.serial = tape, tape.new_handle(), next_serial()
    return made


@cython.final
cdef class Wishes:
    cdef readonly list words
    cdef Tape tape
    cdef uint64_t epoch
    cdef list wished

    def __init__(self, Tape tape not None):
        tape.catch_up()  # The elements that are held become scalars, and so are wished for too.
        self.tape, self.epoch, self.words, self.wished = tape, tape.epoch, [], []
        self.take(&tape.wanted_scalars, SCALARS)
        self.take(&tape.wanted_pages, PAGES)

    cdef int take(self, Ring* wanted, int most) except -1:
        cdef Storage storage
        while most and wanted.next != wanted:
            storage = <Storage>wanted.next.owner
            leave(&storage.wish)
            length = next_length(storage)
            start = storage.focus // length * length
            storage.length, storage.hits = length, 0
            self.wished.append((storage, storage.version, start))
            self.words += storage.handle, start, length
            most -= 1
        return 0

    def grant(self, pieces):
        for (storage, version, start), piece in zip(self.wished, pieces):
            if piece:
                hold(storage, piece, start, version, self.epoch)


cdef int hold(
    Storage storage, bytes piece, int64_t start, uint64_t version, uint64_t epoch
) except -1:
    """Remember some of its bytes, as they were at that version."""
    cdef bytearray page = None
    if start or len(piece) > <Py_ssize_t>sizeof(storage.cell):
        page = bytearray(piece)
        storage.tape.pages.append(page)
        if len(storage.tape.pages) > limits.MAX_REMEMBERED_PAGES:
            storage.tape.pages.popleft().clear()
    if storage.version == version:
        storage.page, storage.start, storage.epoch = page, start, epoch
        if page is None:
            memcpy(storage.cell, <char*>piece, len(piece))
    return 0


cdef int64_t next_length(Storage storage) noexcept:
    """Pages grow while they pay, or until a small storage that does not change is in one."""
    cdef bint has_paid = storage.hits * BYTES_PER_HIT >= storage.length
    cdef bint is_near = storage.epoch == storage.tape.epoch and storage.focus < LONGEST_PAGE
    if storage.length and (has_paid or is_near):
        return min(storage.length * GROWTH, LONGEST_PAGE)
    return SHORTEST_PAGE
