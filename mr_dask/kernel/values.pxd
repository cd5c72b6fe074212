from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from mr_dask.kernel.buffers cimport LARGE, Buffer, Span, discard, leading_zeros


cdef enum ValueTag:
    V_NONE
    V_FALSE
    V_TRUE
    V_INT
    V_FLOAT
    V_STR
    V_BYTES
    V_DATE
    V_DATETIME
    V_TUPLE
    V_LIST
    V_DICT
    V_PICKLE


cdef inline int put_integer(uint8_t tag, int64_t number, Buffer& out) except -1 nogil:
    cdef uint64_t zigzag = (<uint64_t>number << 1) ^ <uint64_t>(number >> 63)
    cdef inline int width = 8 - leading_zeros(zigzag | 1) // 8
    cdef uint8_t* to = out.extend(2 + width)
    to[0], to[1] = 1 + width, tag
    memcpy(to + 2, &zigzag, 8)  # The excess falls in the buffer's slack.
    return 0


cdef int put_value(object value, Buffer& out, object pickler) except -1
cdef int put_double(double number, Buffer& out) except -1 nogil
cdef int put_blob(uint8_t tag, Span data, Buffer& out) except -1 nogil
cdef size_t open_value(uint8_t tag, Buffer& out) except? 0
cdef int close_value(size_t start, Buffer& out) except -1

cdef object get_value(Span& values, object pickler)


cdef inline object use_up_value(Span& values, object pickler):
    """As get_value, from bytes that nobody reads again."""
    if values.size <= LARGE:
        return get_value(values, pickler)
    cdef const uint8_t* start = values.data
    value = get_value(values, pickler)
    discard(start, values.data - start)
    return value
