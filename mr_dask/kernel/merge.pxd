cimport cython
from libc.stdint cimport uint64_t
from libcpp.vector cimport vector

from mr_dask.kernel.buffers cimport Span
from mr_dask.kernel.segments cimport Segment


cdef struct Cursor:
    uint64_t prefix
    Segment segment
    Span block


@cython.final
cdef class Merger:
    cdef list runs, held_blocks
    cdef vector[Cursor] cursors
    cdef vector[size_t] losers
    # The least segment, or NULL at the end. It is valid until the next advance().
    cdef Segment* least

    cdef int advance(self) except -1 nogil
    cdef int step(self, size_t run) except -1 nogil
    cdef bint refill(self, size_t run) except -1 with gil
    cdef size_t play(self, size_t node) noexcept
    cdef void crown(self, size_t run) noexcept nogil
