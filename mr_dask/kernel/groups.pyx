"""A merged run as a reducer sees it: each key once, with its values as a stream."""

cimport cython
from libc.stdint cimport uint64_t

from mr_dask.kernel.buffers cimport Buffer, Span, compare, contents, span, span_of, to_bytes
from mr_dask.kernel.calls cimport Calls, Pulse, beat
from mr_dask.kernel.keys cimport get_group, get_key, group_of, put_key
from mr_dask.kernel.merge cimport Merger
from mr_dask.kernel.segments cimport Segment, put_segment, take_segment
from mr_dask.kernel.values cimport put_value, use_up_value

import heapq

from mr_dask.core.errors import UsageError
from mr_dask.core.showing import brief

cdef enum:
    HEAVIEST_KEYS = 5


@cython.final
cdef class Groups:
    """Yields (key, Values). With `group_prefix`, a group is the keys that share those fields.

    It ends before the group whose order bytes are `stop`. `weight` measures the way come so far.
    """

    cdef Merger merger
    cdef Pulse pulse
    cdef object pickler
    cdef int group_prefix
    # The current whole key as it was first emitted, since the merger's block may be gone.
    cdef Buffer key, shape
    cdef size_t group_size
    cdef Span values
    cdef bint in_group
    # Changes with each move to another group or past the last, which outdates the Values given.
    cdef uint64_t turn
    cdef uint64_t group_records, heavy_above
    cdef list heavy
    cdef readonly uint64_t count, records, weight
    cdef public bytes stop

    def __init__(self, Merger merger not None, int group_prefix, pickler, Pulse pulse not None):
        self.merger, self.group_prefix = merger, group_prefix
        self.pickler, self.pulse = pickler, pulse
        self.heavy = []

    def __iter__(self):
        return self

    def __next__(self):
        if not self.next_group():
            raise StopIteration
        cdef Values values = Values.__new__(Values)
        values.groups, values.turn = self, self.turn
        return get_group(contents(self.key), contents(self.shape), self.group_prefix), values

    def skip_to(self, bytes start not None):
        while self.merger.least and compare(self.merger.least.key, span_of(start)) < 0:
            beat(self.pulse)
            self.merger.advance()

    def latest(self):
        """The order bytes of the group that was given last."""
        return to_bytes(span(self.key.data(), self.group_size)) if self.count else b""

    def pairs(self):
        """Instead of the groups, each value with its whole key."""
        while self.next_group():
            key = self.whole_key()
            while self.has_value():
                yield self.whole_key() if self.group_prefix else key, self.take_value()

    def heaviest(self):
        """The keys that had the most values, as (values, brief key), most first."""
        return [(records, key) for records, _, key in sorted(self.heavy, reverse=True)]

    cdef bint next_group(self) except -1:
        while self.in_group:
            self.next_segment()
        self.turn += 1
        if not self.merger.least:
            return False
        if self.stop is not None and compare(self.merger.least.key, span_of(self.stop)) >= 0:
            return False
        self.count += 1
        self.in_group, self.group_records = True, 0
        self.group_size = group_of(self.merger.least.key, self.group_prefix).size
        self.remember_key()
        self.open_segment()
        return True

    cdef int next_segment(self) except -1:
        beat(self.pulse)
        self.values.size = 0
        self.merger.advance()
        cdef Segment* least = self.merger.least
        cdef Span group = span(self.key.data(), self.group_size)
        if not least or compare(group_of(least.key, self.group_prefix), group):
            return self.close_group()
        if self.group_prefix and compare(least.key, contents(self.key)):
            self.remember_key()
        self.open_segment()
        return 0

    cdef int remember_key(self) except -1:
        self.key.truncate(0)
        self.key.append_moving(self.merger.least.key.data, self.merger.least.key.size)
        self.shape.truncate(0)
        self.shape.append(self.merger.least.shape.data, self.merger.least.shape.size)
        return 0

    cdef inline void open_segment(self) noexcept:
        self.values = self.merger.least.values
        self.group_records += self.merger.least.count
        self.weight += weight_of(self.merger.least[0])

    cdef int close_group(self) except -1:
        self.in_group = False
        self.records += self.group_records
        if self.group_records > self.heavy_above:
            key = get_group(contents(self.key), contents(self.shape), self.group_prefix)
            heapq.heappush(self.heavy, (self.group_records, self.count, brief(key)))
            if len(self.heavy) > HEAVIEST_KEYS:
                self.heavy_above = heapq.heappop(self.heavy)[0]
        return 0

    cdef inline bint has_value(self) except -1:
        while self.in_group and not self.values.size:
            self.next_segment()
        return self.in_group

    cdef inline object take_value(self):
        beat(self.pulse)
        return use_up_value(self.values, self.pickler)

    cdef inline object whole_key(self):
        return get_key(contents(self.key), contents(self.shape))


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Values:
    """One key's values, in input order. They can be read once, and only during the call."""

    cdef Groups groups
    cdef uint64_t turn
    cdef bint begun

    def __iter__(self):
        self.begin()
        cdef ValueIterator iterator = ValueIterator.__new__(ValueIterator)
        iterator.values = self
        return iterator

    def __next__(self):
        if not self.has_next():
            raise StopIteration
        return self.groups.take_value()

    def with_keys(self):
        """The same stream as (whole key, value), for a secondary sort."""
        self.begin()
        while self.has_next():
            yield self.groups.whole_key(), self.groups.take_value()

    def __str__(self):
        raise not_a_list("written out")

    def __reduce__(self):
        raise not_a_list("passed on")

    cdef int begin(self) except -1:
        if self.begun:
            raise not_a_list("read a second time")
        self.begun = True
        return 0

    cdef inline bint has_next(self) except -1:
        if self.turn != self.groups.turn:
            raise not_a_list("read after the reducer has moved on")
        return self.groups.has_value()


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class ValueIterator:
    """Apart from Values, so that iter(values) may be looped over in stages."""

    cdef Values values

    def __iter__(self):
        return self

    def __next__(self):
        if not self.values.has_next():
            raise StopIteration
        return self.values.groups.take_value()


cdef inline uint64_t weight_of(Segment& segment) noexcept:
    """About the bytes that it takes in its block."""
    return segment.key.size + segment.values.size + 4


def sample_groups(bytes block not None, int group_prefix, size_t count):
    """About `count` evenly spread groups of a block, each with the weight up to the next."""
    cdef Span rest = span_of(block)
    cdef Segment segment
    cdef size_t weight, step = rest.size // count
    found = []
    while rest.size:
        take_segment(rest, segment)
        group, weight = to_bytes(group_of(segment.key, group_prefix)), weight_of(segment)
        while rest.size and weight < step:
            take_segment(rest, segment)
            weight += weight_of(segment)
        found.append((group, weight))
    return found


cdef object not_a_list(str what):
    return UsageError(
        f"A key's values are a stream, and cannot be {what}.\n"
        "Keep them with `values = list(values)`, if they fit in memory."
    )


def combined_blocks(Groups groups not None, Calls combined not None, size_t block_size):
    """The run that a combiner makes of `groups`, given its calls over them."""
    cdef Buffer block, order, shape, value
    cdef Segment segment
    cdef tuple pair = combined.next_pair()
    while pair is not None:
        segment.key, segment.shape = contents(groups.key), contents(groups.shape)
        if pair[0] is not combined.key:
            order.truncate(0)
            shape.truncate(0)
            put_key(pair[0], order, shape, 0)
            if compare(contents(order), segment.key):
                raise UsageError(
                    f"The combiner changed the key {brief(combined.key)} to "
                    f"{brief(pair[0])}.\nA combiner must yield the key that it was given."
                )
        value.truncate(0)
        put_value(pair[1], value, groups.pickler)
        segment.count, segment.values = 1, contents(value)
        put_segment(segment, block)
        pair = combined.next_pair()
        if pair is None or block.size() >= block_size:
            yield to_bytes(contents(block))
            block.truncate(0)
