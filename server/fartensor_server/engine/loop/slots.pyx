"""The storages that the loop has met during one batch, and the memory of those that it makes.

Most results are freed within their batch, and the session never learns of them. Their bytes come
out of a credit that has been charged to its account beforehand.
"""

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, malloc

from fartensor_backends.cpu.native.strips cimport Array
from fartensor_protos.geometry cimport RANK, Geometry, make_row_major
from fartensor_protos.words cimport FORMS_PER_RANK, itemsize_of, stride_in

from fartensor_protos.command_codec import DTYPE_NUMBERS, dtype_numbered

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        type, cnp.dtype, int, const cnp.npy_intp*, const cnp.npy_intp*, void*, int, void*
    )

cdef enum:
    CACHE_LINE = 64
    ALIGNED_FROM = 1024
    CREDIT_BYTES = 1 << 16

cdef int64_t MOST_BYTES = <int64_t>1 << MOST_BYTES_SHIFT


@cython.final
cdef class Slots:
    def __cinit__(self, host):
        self.host, self.handles, self.device, self.borrowed = host, host.handles, host.device, {}
        self.pool = <Slot*>malloc(SLOTS * sizeof(Slot))
        if self.pool == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.pool)

    cdef Slot* learn(self, uint64_t handle) except NULL with gil:
        """A slot for a handle that is not `known`. There must be fewer than `SLOTS`."""
        view = self.handles.get(handle)
        cdef bint has_room = len(self.handles) + SLOTS < self.handles.room
        cdef Use use = VACANT if view is None and has_room else FOREIGN
        buffer = None if view is None else self.lent_by(view.storage)
        cdef Slot* slot = self.unused
        if slot:
            self.unused = slot.next
        else:
            slot = self.pool + self.touched
            self.touched += 1
        slot.handle, slot.use, slot.next = handle, use, self.buckets[handle % SLOTS]
        self.buckets[handle % SLOTS] = slot
        self.count += 1
        if buffer is not None and describe(&slot.whole, array := buffer.array):
            self.borrowed[handle], slot.writable, slot.use = array, buffer.owners == 1, BORROWED
        return slot

    cdef object lent_by(self, storage):
        """Its buffer, if that can be used at once."""
        if storage.failure is not None or storage.pins or storage.arena.device is not self.device:
            return None
        return storage.buffer

    cdef bint charge(self, int64_t nbytes) except -1 with gil:
        """Raise the credit to `nbytes` at least, if the account has room."""
        for more in (nbytes - self.credit + CREDIT_BYTES, nbytes - self.credit):
            if self.host.charge(more):
                self.credit += more
                return True
        return False

    cdef int refund(self) except -1:
        if self.credit:
            self.host.refund(self.credit)
            self.credit = 0
        return 0

    cdef bint make(self, Slot* slot, const Geometry* shape, int dtype) except -1 nogil:
        """Give a vacant slot a new storage, if there is room. The caller has bounded its size."""
        cdef int64_t size = 1
        slot.whole.geometry.rank = shape.rank
        for axis in range(shape.rank):
            slot.whole.geometry.lengths[axis] = shape.lengths[axis]
            size *= shape.lengths[axis]
        cdef int64_t nbytes = size * itemsize_of(dtype)
        if nbytes > self.credit and not self.charge(nbytes):
            return False
        cdef char* data = <char*>slot.cell
        cdef size_t slack = CACHE_LINE if nbytes >= ALIGNED_FROM else 0
        slot.block = NULL
        if size > 1:
            slot.block = data = <char*>malloc(nbytes + slack)
            if data == NULL:
                return False
            data += -<size_t>data % CACHE_LINE if slack else 0
        lay_out(&slot.whole, data, dtype)
        self.credit -= nbytes
        slot.use, slot.writable = OWNED, True
        return True

    cdef int hand_over(self, uint64_t handle) except -1:
        """Forget a handle, since the session is about to use it."""
        cdef Slot** link = &self.buckets[handle % SLOTS]
        while link[0] and link[0].handle != handle:
            link = &link[0].next
        cdef Slot* slot = link[0]
        if slot == NULL:
            return 0
        link[0], slot.next, self.unused = slot.next, self.unused, slot
        self.count -= 1
        if slot.use == BORROWED:
            del self.borrowed[handle]
        elif slot.use == OWNED:
            array = as_ndarray(&slot.whole)
            if slot.block:
                cnp.set_array_base(array, PyCapsule_New(slot.block, NULL, free_block))
            self.host.adopt(handle, array if slot.block else array.copy())
        return 0

    cdef int hand_over_all(self) except -1:
        for bucket in range(SLOTS if self.count else 0):
            while self.buckets[bucket]:
                self.hand_over(self.buckets[bucket].handle)
        return 0


cdef void free_block(object capsule) noexcept:
    free(PyCapsule_GetPointer(capsule, NULL))


cdef bint describe(Array* whole, cnp.ndarray array) except -1:
    cdef int rank = cnp.PyArray_NDIM(array)
    if rank > RANK or not cnp.PyArray_ISCARRAY(array):
        return False
    if not 0 < cnp.PyArray_NBYTES(array) <= MOST_BYTES:
        return False
    whole.geometry.rank = rank
    for axis in range(rank):
        whole.geometry.lengths[axis] = cnp.PyArray_DIM(array, axis)
    lay_out(whole, cnp.PyArray_BYTES(array), DTYPE_NUMBERS[array.dtype])
    return True


cdef void lay_out(Array* array, char* data, int dtype) noexcept nogil:
    """Complete an array that has only its lengths, as a whole storage."""
    make_row_major(&array.geometry, itemsize_of(dtype))
    array.size, array.dtype = 1, dtype
    for axis in range(array.geometry.rank):
        array.size *= array.geometry.lengths[axis]
    array.data = array.low = data
    array.high = data + array.size * itemsize_of(dtype)


cdef bint resolve(Array* view, const Array* whole, const uint64_t* operand) noexcept nogil:
    """The view that an operand's words describe. False unless it passes `ops.check_within`."""
    cdef uint64_t rank = (operand[1] - 1) // FORMS_PER_RANK
    cdef int64_t nbytes = whole.high - whole.low, length, stride, reach, size = 1
    cdef bint is_empty = False
    view.dtype = (operand[1] - 1) % FORMS_PER_RANK
    cdef int64_t itemsize = itemsize_of(view.dtype), misaligned = itemsize - 1
    if rank > RANK or operand[2] > <uint64_t>nbytes or operand[2] & misaligned:
        return False
    cdef int64_t low = operand[2], high = low + itemsize
    view.geometry.rank = rank
    for axis in range(view.geometry.rank):
        if operand[3 + 2 * axis] > LONGEST_AXIS or operand[4 + 2 * axis] > 2 * <uint64_t>nbytes:
            return False
        length = operand[3 + 2 * axis]
        stride = stride_in(operand[4 + 2 * axis]) if length > 1 else 0
        size *= length or 1
        is_empty |= length == 0
        if stride & misaligned or size > MOST_BYTES:
            return False
        view.geometry.lengths[axis], view.geometry.strides[axis] = length, stride
        reach = (length - 1) * stride
        low, high = low + min(reach, 0), high + max(reach, 0)
    if is_empty:
        lay_out(view, whole.data, view.dtype)
        return True
    if low < 0 or high > nbytes:
        return False
    view.data, view.low, view.high = whole.data + operand[2], whole.data + low, whole.data + high
    view.size = size
    return True


cdef object as_ndarray(const Array* array):
    """It does not keep the memory alive."""
    cdef cnp.npy_intp lengths[RANK]
    cdef cnp.npy_intp strides[RANK]
    cdef int64_t dense = itemsize_of(array.dtype)
    for axis in reversed(range(array.geometry.rank)):
        lengths[axis] = array.geometry.lengths[axis]
        strides[axis] = array.geometry.strides[axis] if lengths[axis] > 1 else dense
        dense *= lengths[axis] or 1
    cdef cnp.dtype dtype = dtype_numbered(array.dtype)
    Py_INCREF(dtype)  # The array takes this reference.
    return PyArray_NewFromDescr(
        cnp.ndarray, dtype, array.geometry.rank, lengths, strides, array.data,
        cnp.NPY_ARRAY_WRITEABLE, NULL,
    )
