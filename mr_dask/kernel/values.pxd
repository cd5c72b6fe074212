from libc.stdint cimport int64_t, uint8_t

from mr_dask.kernel.buffers cimport Buffer, Span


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


cdef int put_value(object value, Buffer& out, object pickler) except -1
cdef int put_integer(uint8_t tag, int64_t number, Buffer& out) except -1 nogil
cdef int put_double(double number, Buffer& out) except -1 nogil
cdef int put_blob(uint8_t tag, Span data, Buffer& out) except -1 nogil
cdef size_t open_value(uint8_t tag, Buffer& out) except? 0
cdef int close_value(size_t start, Buffer& out) except -1

cdef object get_value(Span& values, object pickler)
