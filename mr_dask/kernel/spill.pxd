cimport cython
from libc.stdint cimport uint64_t

from mr_dask.kernel.arena cimport Entry
from mr_dask.kernel.buffers cimport Buffer
from mr_dask.kernel.routing cimport Router
from mr_dask.kernel.segments cimport Segment


@cython.final
cdef class Spill:
    cdef uint64_t routes_digest
    cdef Buffer arena, entries, logged, block, number
    cdef size_t count, done, logged_done
    cdef Segment unwritten
    cdef readonly uint64_t pairs, records
    cdef readonly bint is_combined

    cdef int sort(self, Buffer& arena, Buffer& log, size_t count, Router router) except -1
    cdef int gather_logged(self, Buffer& log) except -1 nogil
    cdef int fill_block(self, size_t block_size) except -1 nogil
    cdef int begin_group(self, Entry entry) except -1 nogil
    cdef int put_logged(self, size_t block_size) except -1 nogil
