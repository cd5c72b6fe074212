from libc.stdint cimport int64_t, uint8_t

from mr_dask.kernel.buffers cimport Buffer, Span, span


cpdef enum Kind:
    STRINGS
    BINARIES
    INTEGERS
    BOOLEANS
    REALS
    DATES
    DATETIMES
    TUPLES
    DICTS
    REVERSED
    OBJECTS
    CONSTANT


cdef class Column:
    cdef readonly Kind kind
    cdef readonly size_t length
    cdef object source
    cdef size_t first
    cdef const uint8_t* validity
    cdef const int64_t* words
    cdef const uint8_t* text

    cdef int write_key(self, size_t row, Buffer& order, Buffer& shape, int depth) except -1
    cdef int write_value(self, size_t row, Buffer& out, object pickler) except -1


cdef inline Span string_at(Column column, size_t row) noexcept:
    return span(column.text + column.words[row], column.words[row + 1] - column.words[row])


cdef inline bint is_null(Column column, size_t row) noexcept:
    row += column.first
    return column.validity != NULL and not column.validity[row >> 3] >> (row & 7) & 1
