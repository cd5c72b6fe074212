"""Which reducer a key goes to."""

from libc.stdint cimport uint64_t, int8_t
from libcpp.vector cimport vector

from mr_dask.kernel.buffers cimport Buffer, compare, contents, sort_prefix, span_of
from mr_dask.kernel.keys cimport BYTES, STR, get_group, group_of, mixing_hash, put_key

import operator

from mr_dask.core.errors import UsageError
from mr_dask.core.showing import brief


cdef class Router:
    """Routes by a hash that is the same on every machine and in every release."""

    def __init__(self, partitions, group_prefix=0):
        self.partitions = partitions
        self.group_prefix = group_prefix

    cdef uint32_t route(self, Span key, Span shape) except? 0:
        cdef Span group = group_of(key, self.group_prefix)
        if self.partitions == 1:
            return 0
        if key.data[0] == STR or key.data[0] == BYTES:
            key.take(1)
            return hadoop_hash(key) % self.partitions
        return mixing_hash(group, self.group_prefix != 0) % self.partitions

    def partition_of(self, key):
        cdef Buffer order, shape
        put_key(key, order, shape, 0)
        return self.route(contents(order), contents(shape))


cdef uint32_t hadoop_hash(Span text) noexcept:
    """hashCode() of a Text or BytesWritable, less its sign."""
    cdef uint32_t code = 1
    cdef size_t at
    for at in range(text.size):
        code = 31 * code + <int8_t>text.data[at]
    return code & 0x7fffffff


cdef class RangeRouter(Router):
    """Routes by `boundaries`: the order bytes of the first group of each later partition."""

    cdef list owners
    cdef vector[Span] boundaries
    cdef vector[uint64_t] prefixes

    def __init__(self, partitions, group_prefix, boundaries):
        Router.__init__(self, partitions, group_prefix)
        self.owners = list(boundaries)[:partitions - 1]
        for boundary in self.owners:
            try:
                group = group_of(span_of(boundary), group_prefix)
            except ValueError:  # A long key, cut short within its group's fields.
                group = span_of(boundary)
            self.boundaries.push_back(group)
            self.prefixes.push_back(sort_prefix(group.data, group.size))

    cdef uint32_t route(self, Span key, Span shape) except? 0:
        cdef Span group = group_of(key, self.group_prefix)
        cdef uint64_t prefix = sort_prefix(group.data, group.size)
        cdef size_t low = 0, left = self.boundaries.size(), middle
        cdef bint is_past
        # Keys come in no order, so arithmetic is quicker here than a branch.
        while left:
            middle = low + left // 2
            is_past = prefix > self.prefixes[middle]
            if prefix == self.prefixes[middle]:
                is_past = compare(group, self.boundaries[middle]) >= 0
            low += is_past * (left // 2 + 1)
            left = (left - is_past) // 2
        return low


cdef class FunctionRouter(Router):
    """Routes by a user's `partitioner(key, num_reducers)`."""

    cdef object partitioner

    def __init__(self, partitions, group_prefix, partitioner):
        Router.__init__(self, partitions, group_prefix)
        self.partitioner, self.may_vary = partitioner, True

    cdef uint32_t route(self, Span key, Span shape) except? 0:
        group_of(key, self.group_prefix)
        group = get_group(key, shape, self.group_prefix)
        partition = self.partitioner(group, self.partitions)
        if hasattr(partition, "__index__") and 0 <= operator.index(partition) < self.partitions:
            return operator.index(partition)
        raise UsageError(
            f"The partitioner returned {brief(partition)} for {brief(group)}.\n"
            f"Return a whole number from 0 to {self.partitions - 1}."
        )
