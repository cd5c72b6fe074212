"""A collector's groups, sorted, and written out as one run for each partition."""

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from mr_dask.kernel.arena cimport (
    DIGEST_FACTOR, INTEGER, REAL, Group, group_at, key_of, logged_count, tail_of, words_of,
)
from mr_dask.kernel.buffers cimport (
    Span, contents, move_bytes, prefetch, span, table_hash, take_bytes,
)
from mr_dask.kernel.segments cimport move_segment, put_segment
from mr_dask.kernel.sorting cimport sort_entries
from mr_dask.kernel.values cimport V_INT, put_double, put_integer

cdef enum:
    LOOK_AHEAD = 12
    BATCH_VALUES = 128


@cython.final
cdef class Spill:
    """`pairs` were collected, and `records` are left of them after folding.

    If `is_combined`, folding left one value for each key, and no combiner need run.
    """

    cdef int sort(self, Buffer& arena, Buffer& log, size_t count, Router router) except -1:
        """Take over the arena and the log, leaving both empty."""
        cdef Entry* entries = <Entry*>self.entries.extend(count * sizeof(Entry))
        cdef uint32_t handle = 1
        cdef size_t at
        cdef Group* group
        self.arena.swap(arena)
        self.count = count
        for at in range(count):
            group = group_at(self.arena.data(), handle)
            entries[at].handle = handle
            entries[at].partition = router.route(key_of(group), tail_of(group).take_sized())
            self.records += 1 + logged_count(group)
            if router.may_vary:
                self.routes_digest += route_digest(group, entries[at].partition)
            handle += words_of(group)
        with nogil:
            sort_entries(entries, count, self.arena.data())
            if log.size():
                self.gather_logged(log)
            log.release()
        return 0

    cdef int gather_logged(self, Buffer& log) except -1 nogil:
        """Lay the log's values out by group. A group's number then says where its own end."""
        cdef Entry* entries = <Entry*>self.entries.data()
        cdef size_t at, count, total = 0
        cdef Group* group
        cdef Span rest = contents(log)
        cdef Group* groups[BATCH_VALUES]
        cdef Span values[BATCH_VALUES]
        cdef uint8_t* places[BATCH_VALUES]
        cdef uint32_t handle
        for at in range(self.count):
            if at + LOOK_AHEAD < self.count:
                prefetch(group_at(self.arena.data(), entries[at + LOOK_AHEAD].handle))
            group = group_at(self.arena.data(), entries[at].handle)
            if logged_count(group):
                group.number.integer, total = total, total + group.number.integer
        self.logged.extend(total)
        # In small batches, so that the cache misses of each step overlap.
        while rest.size:
            count = 0
            while rest.size and count < BATCH_VALUES:
                memcpy(&handle, rest.take(sizeof(handle)).data, sizeof(handle))
                groups[count] = group_at(self.arena.data(), handle)
                prefetch(groups[count])
                values[count] = rest
                rest.take_sized()
                values[count].size -= rest.size
                count += 1
            for at in range(count):
                places[at] = self.logged.data() + groups[at].number.integer
                groups[at].number.integer += values[at].size
                prefetch(places[at])
            for at in range(count):
                move_bytes(places[at], values[at].data, values[at].size)
        return 0

    def blocks(self, size_t block_size):
        """Each block, with its partition."""
        while self.done < self.count:
            partition = (<Entry*>self.entries.data())[self.done].partition
            with nogil:
                self.fill_block(block_size)
            yield partition, take_bytes(self.block)
        self.arena.release()
        self.logged.release()
        self.entries.release()

    cdef int fill_block(self, size_t block_size) except -1 nogil:
        cdef Entry* entries = <Entry*>self.entries.data()
        cdef uint32_t partition = entries[self.done].partition
        cdef uint8_t* ahead
        cdef uint32_t handle
        while self.done < self.count and entries[self.done].partition == partition:
            if self.done + LOOK_AHEAD < self.count:
                handle = entries[self.done + LOOK_AHEAD].handle
                ahead = <uint8_t*>group_at(self.arena.data(), handle)
                prefetch(ahead)
                prefetch(ahead + 64)
                prefetch(ahead + 128)
            if not self.unwritten.count:
                self.begin_group(entries[self.done])
            if self.unwritten.count:
                self.put_logged(block_size)
            self.done += not self.unwritten.count
            if self.block.size() >= block_size:
                break
        return 0

    cdef int begin_group(self, Entry entry) except -1 nogil:
        """Write a group's first value, and make its logged values the unwritten ones."""
        cdef Group* group = group_at(self.arena.data(), entry.handle)
        cdef Segment segment
        segment.key, segment.count, segment.values = key_of(group), 1, tail_of(group)
        segment.shape = segment.values.take_sized()
        if group.form == INTEGER or group.form == REAL:
            self.number.truncate(0)
            if group.form == INTEGER:
                put_integer(V_INT, group.number.integer, self.number)
            else:
                put_double(group.number.real, self.number)
            segment.values = contents(self.number)
        if not logged_count(group):
            return move_segment(segment, self.block)
        put_segment(segment, self.block)
        segment.count = logged_count(group)
        segment.values = span(
            self.logged.data() + self.logged_done, group.number.integer - self.logged_done
        )
        self.unwritten, self.logged_done = segment, group.number.integer
        return 0

    cdef int put_logged(self, size_t block_size) except -1 nogil:
        """Write about a block's worth of the unwritten values."""
        cdef Segment segment = self.unwritten
        cdef Span rest = segment.values
        if rest.size > block_size:
            segment.count = 0
            while segment.values.size - rest.size < block_size:
                rest.take_sized()
                segment.count += 1
            segment.values.size -= rest.size
        self.unwritten.values.take(segment.values.size)
        self.unwritten.count -= segment.count
        if self.unwritten.count:
            return put_segment(segment, self.block)
        return move_segment(segment, self.block)


cdef inline uint64_t route_digest(Group* group, uint32_t partition) noexcept:
    """A term for each of its pairs, so that the sum is the same however they were grouped."""
    cdef Span key = key_of(group)
    cdef uint64_t term = (table_hash(key.data, key.size) + (<uint64_t>partition << 32))
    term *= DIGEST_FACTOR
    return (term ^ term >> 29) * DIGEST_FACTOR * (<uint64_t>group.later_count + 1)
