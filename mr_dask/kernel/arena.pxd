from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from mr_dask.kernel.buffers cimport Span, span


cdef extern from *:
    const uint64_t DIGEST_FACTOR "0x9e3779b97f4a7c15ULL"

cdef enum Form:
    ENCODED
    INTEGER
    REAL

cdef union Number:
    int64_t integer
    double real

# A key and its values so far. In the arena it is followed by the key, then the tail: the key's
# sized shape and, if the group holds ENCODED values, the first of them.
cdef struct Group:
    # The folded values; or the size of those in the log, and when draining their place.
    Number number
    uint32_t key_size
    uint32_t tail_size
    # How many values have joined the first, whether folded or logged.
    uint32_t later_count
    uint32_t form

# Sorting moves these, never the groups. A group's handle is its place in the arena, in words.
cdef struct Entry:
    uint64_t prefix
    uint32_t partition
    uint32_t handle


cdef inline Group* group_at(uint8_t* arena, uint32_t handle) noexcept nogil:
    return <Group*>(arena + 8 * <size_t>handle)


cdef inline Span key_of(Group* group) noexcept nogil:
    return span(group + 1, group.key_size)


cdef inline Span tail_of(Group* group) noexcept nogil:
    return span(<uint8_t*>(group + 1) + group.key_size, group.tail_size)


cdef inline uint32_t logged_count(Group* group) noexcept nogil:
    return group.later_count if group.form == ENCODED else 0


cdef inline uint32_t words_of(Group* group) noexcept nogil:
    return (sizeof(Group) + group.key_size + group.tail_size + 7) // 8
