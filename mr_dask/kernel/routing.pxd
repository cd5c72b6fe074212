from libc.stdint cimport uint32_t

from mr_dask.kernel.buffers cimport Span


cdef class Router:
    # Whether a key might go elsewhere in another attempt.
    cdef bint may_vary
    cdef readonly uint32_t partitions
    cdef readonly int group_prefix
    cdef uint32_t route(self, Span key, Span shape) except? 0
