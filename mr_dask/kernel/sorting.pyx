"""A stable radix sort of entries, by partition and then key.

Each entry caches a prefix of what is being sorted on: first its partition, then seven bytes of
its key at a time. A range is dealt into 256 buckets by the highest eight bits in which its
prefixes differ. Keys are touched again only when a whole range ties.
"""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from mr_dask.kernel.arena cimport group_at, key_of
from mr_dask.kernel.buffers cimport Buffer, Span, leading_zeros, prefetch, sort_prefix

cdef enum:
    SMALL = 24
    LOOK_AHEAD = 8
    # The low byte of a prefix whose key goes on.
    CONTINUES = 8

cdef struct Range:
    Entry* entries
    size_t count
    # How many bytes of the keys the prefixes have covered, their own included.
    size_t depth


cdef int sort_entries(Entry* entries, size_t count, uint8_t* arena) except -1 nogil:
    cdef Buffer spare
    cdef vector[Range] work
    cdef Range part = Range(entries, count, 0)
    cdef uint64_t differing
    cdef size_t at
    spare.reserve(count * sizeof(Entry))
    for at in range(count):
        entries[at].prefix = <uint64_t>entries[at].partition << 8 | CONTINUES
    work.push_back(part)
    while not work.empty():
        part = work.back()
        work.pop_back()
        differing = 0
        for at in range(1, part.count):
            differing |= part.entries[at].prefix ^ part.entries[0].prefix
        if differing and part.count <= SMALL:
            insertion_sort(part, work)
        elif differing:
            deal(part, max(0, 56 - leading_zeros(differing)), <Entry*>spare.data(), work)
        elif part.count > 1 and part.entries[0].prefix & 0xff == CONTINUES:
            load_prefixes(part, arena)
            work.push_back(Range(part.entries, part.count, part.depth + 7))
    return 0


cdef int deal(Range part, int shift, Entry* spare, vector[Range]& work) except -1 nogil:
    cdef size_t[256] places
    cdef size_t at, size, bucket, start = 0
    memset(places, 0, sizeof(places))
    for at in range(part.count):
        places[part.entries[at].prefix >> shift & 0xff] += 1
    for bucket in range(256):
        size = places[bucket]
        if size > 1:
            work.push_back(Range(part.entries + start, size, part.depth))
        places[bucket] = start
        start += size
    for at in range(part.count):
        bucket = part.entries[at].prefix >> shift & 0xff
        spare[places[bucket]] = part.entries[at]
        places[bucket] += 1
    memcpy(part.entries, spare, part.count * sizeof(Entry))
    return 0


cdef void load_prefixes(Range part, uint8_t* arena) noexcept nogil:
    cdef size_t at
    cdef Span key
    for at in range(min(part.count, <size_t>LOOK_AHEAD)):
        prefetch(group_at(arena, part.entries[at].handle) + 1)
    for at in range(part.count):
        if at + LOOK_AHEAD < part.count:
            prefetch(group_at(arena, part.entries[at + LOOK_AHEAD].handle) + 1)
        key = key_of(group_at(arena, part.entries[at].handle))
        part.entries[at].prefix = sort_prefix(key.data + part.depth, key.size - part.depth)


cdef int insertion_sort(Range part, vector[Range]& work) except -1 nogil:
    """By prefix alone. Those that tie are left as further work."""
    cdef size_t at, place, start = 0
    cdef Entry entry
    for at in range(1, part.count):
        entry, place = part.entries[at], at
        while place and entry.prefix < part.entries[place - 1].prefix:
            part.entries[place] = part.entries[place - 1]
            place -= 1
        part.entries[place] = entry
    for at in range(1, part.count + 1):
        if at == part.count or part.entries[at].prefix != part.entries[start].prefix:
            if at - start > 1:
                work.push_back(Range(part.entries + start, at - start, part.depth))
            start = at
    return 0
