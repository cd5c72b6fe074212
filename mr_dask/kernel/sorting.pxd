from libc.stdint cimport uint8_t

from mr_dask.kernel.arena cimport Entry


cdef int sort_entries(Entry* entries, size_t count, uint8_t* arena) except -1 nogil
