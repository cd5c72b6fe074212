from libc.stdint cimport int64_t, uint64_t


cdef class Accumulator:
    cdef object aggregator
    # Each returns about how many bytes it has grown by.
    cdef Py_ssize_t add_integer(self, int64_t number) except -1
    cdef Py_ssize_t add_real(self, double number) except -1
    cdef Py_ssize_t add_object(self, object item) except -1


cdef class Tally(Accumulator):
    cdef uint64_t count


cdef class Top(Accumulator):
    cdef list ranked
    cdef object floor
    cdef Py_ssize_t most
    cdef bint admits(self, object rank) except -1


cdef inline bint is_less(object a, object b) except -1:
    # NaN is the greatest, as among keys. Python's own min() depends on where a NaN stands, so
    # combining would change its answer.
    return a < b or (b != b and a == a)


cdef inline bint is_missing(object item) except -1:
    """None, or what pandas has in its place."""
    if item is None or type(item) is int or type(item) is str or type(item) is float:
        return item is None
    return type(item).__name__ in ("NaTType", "NAType")
