from libc.stdint cimport uint32_t, uint64_t

from mr_dask.kernel.buffers cimport Buffer
from mr_dask.kernel.columns cimport Column


cdef class States:
    cdef object aggregator, field, pickler
    cdef list states
    cdef Buffer encoded
    cdef size_t max_value_size
    # About the bytes that the states take.
    cdef size_t size
    # Of all that it was given and that can change a state, in order.
    cdef uint64_t digest

    cdef int start(self) except -1
    cdef int add(self, uint32_t group, object value) except -1
    cdef int add_rows(self, uint32_t* groups, Column values, size_t first, size_t count) except -1
    cdef object take(self, uint32_t group)
    cdef object item_of(self, object value)
    cdef Column column_of(self, Column values)
    cdef object value_at(self, Column column, size_t row)
    cdef int encode(self, object value) except -1
    cdef object decode(self)


cdef extern from *:
    const uint64_t STIR_FACTOR "0x9e3779b97f4a7c15ULL"


cdef inline uint64_t stir(uint64_t digest, uint64_t word) noexcept:
    return ((digest << 29 | digest >> 35) ^ word) * STIR_FACTOR + 1
