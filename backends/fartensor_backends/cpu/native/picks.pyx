"""`argmin` and `argmax` along the last axes of a row-major operand."""

cimport numpy as cnp
from cython cimport floating
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fartensor_backends.cpu.native.crew cimport MOST_PARTS, Crew
from fartensor_backends.cpu.native.strips cimport Array, is_dense_from
from fartensor_protos.geometry cimport Geometry
from fartensor_protos.words cimport FLOAT32, FLOAT64, itemsize_of

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArray_ArrFuncs:
        void* argmin
        void* argmax
    PyArray_ArrFuncs* PyDataType_GetArrFuncs(cnp.dtype)

cdef enum:
    MOST_ELEMENTS = 1 << 27  # It cannot be cancelled.
    SHORT_ROW = 32  # NumPy's function takes longer to start than such a row does.

cdef double PER_BYTE = 0.02, PER_ROW = 10  # Nanoseconds.


cdef struct Search:
    const Pick* pick
    const Array* x
    int64_t* out
    int64_t rows, width
    Py_ssize_t places[MOST_PARTS]  # The best of each part of one long row.


def is_pick(call):
    return call.op in ("argmin", "argmax")


cdef bint find_pick(Pick* pick, bound) except -1:
    (given,), axes = bound.inputs, bound.params["axis"]
    rank = len(given.shape)
    if given.dtype.kind not in "biuf" or bound.result != "int64" or not axes:
        return False
    cdef PyArray_ArrFuncs* functions = PyDataType_GetArrFuncs(given.dtype)
    pick.is_largest, pick.first_axis = bound.op.name == "argmax", rank - len(axes)
    pick.find = <Finder>(functions.argmax if pick.is_largest else functions.argmin)
    pick.keeps_axes = len(bound.outputs[0].shape) == rank
    return pick.find != NULL and sorted(axes) == list(range(pick.first_axis, rank))


cdef bint measure(Geometry* shape, const Pick* pick, const Array* x) noexcept nogil:
    shape.rank = x.geometry.rank if pick.keeps_axes else pick.first_axis
    for axis in range(shape.rank):
        shape.lengths[axis] = x.geometry.lengths[axis] if axis < pick.first_axis else 1
    return 0 < x.size <= MOST_ELEMENTS and is_dense_from(0, x)


cdef void run(const Pick* pick, const Array* x, const Array* out, Crew crew) noexcept nogil:
    cdef Search job
    cdef int64_t itemsize = itemsize_of(x.dtype)
    cdef double cost = x.size * itemsize * PER_BYTE + out.size * PER_ROW
    cdef int parts = crew.parts_for(cost)
    job.pick, job.x, job.out = pick, x, <int64_t*>out.data
    job.rows, job.width = out.size, x.size // out.size
    if job.rows > 1 or not 1 < parts <= job.width:
        crew.share(search_rows, &job, min(parts, job.rows), cost, NULL)
        return
    cdef double best[MOST_PARTS]
    cdef Py_ssize_t winner = 0
    crew.share(search_piece, &job, parts, cost, NULL)
    for part in range(parts):
        memcpy(<char*>best + part * itemsize, x.data + job.places[part] * itemsize, itemsize)
    pick.find(best, parts, &winner, NULL)
    job.out[0] = job.places[winner]


cdef void search_piece(void* shared, int part, int parts, char* scratch) noexcept nogil:
    cdef Search* job = <Search*>shared
    cdef int64_t start = job.width * part // parts, end = job.width * (part + 1) // parts
    cdef Py_ssize_t place = 0
    job.pick.find(job.x.data + start * itemsize_of(job.x.dtype), end - start, &place, NULL)
    job.places[part] = start + place


cdef void search_rows(void* shared, int part, int parts, char* scratch) noexcept nogil:
    cdef const Search* job = <Search*>shared
    cdef int dtype = job.x.dtype
    cdef int64_t width = job.width, sign = 1 if job.pick.is_largest else -1
    cdef Py_ssize_t place = 0
    cdef char* row
    for at in range(job.rows * part // parts, job.rows * (part + 1) // parts):
        row, place = job.x.data + at * width * itemsize_of(dtype), -1
        if width <= SHORT_ROW and dtype == FLOAT64:
            place = first_largest(<double*>row, width, <double>sign)
        elif width <= SHORT_ROW and dtype == FLOAT32:
            place = first_largest(<float*>row, width, <float>sign)
        if place < 0:
            job.pick.find(row, width, &place, NULL)
        job.out[at] = place


cdef inline int64_t first_largest(const floating* row, int64_t width, floating sign) noexcept nogil:
    """Or -1, if there may be a NaN. It has no branch, which would be mispredicted."""
    cdef floating best = sign * row[0], total = row[0], value
    cdef int64_t place = 0
    for at in range(1, width):
        value, total = sign * row[at], total + row[at]
        place += (at - place) & -<int64_t>(value > best)
        best = value if value > best else best
    return place if total == total else -1
