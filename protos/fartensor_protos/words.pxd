"""What compiled code on both sides knows of `command_codec`. It is all inline."""

from libc.stdint cimport int64_t, uint64_t

cdef enum:
    FREE = 0
    FILL = 1
    FIRST_CALL = 2
    FORMS_PER_RANK = 16
    DTYPE_COUNT = 15
    WORD_BYTES = 10  # The most that one takes.

cdef enum:
    BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
    FLOAT16, BFLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128


cdef inline int64_t itemsize_of(int dtype) noexcept nogil:
    return (<const char*>b"\x01\x01\x02\x04\x08\x01\x02\x04\x08\x02\x02\x04\x08\x08\x10")[dtype]


cdef inline unsigned char* write_word(unsigned char* at, uint64_t word) noexcept nogil:
    while word >= 0x80:
        at[0] = <unsigned char>(word | 0x80)
        at += 1
        word >>= 7
    at[0] = <unsigned char>word
    return at + 1


cdef inline uint64_t word_for(int64_t stride) noexcept nogil:
    return ~(<uint64_t>stride << 1) if stride < 0 else <uint64_t>stride << 1


cdef inline int64_t stride_in(uint64_t word) noexcept nogil:
    return ~<int64_t>(word >> 1) if word & 1 else <int64_t>(word >> 1)
