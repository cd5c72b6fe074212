# A segment is one key with some of its values. A block is whole segments, back to back, and a
# run is blocks in key order. A key with many values spans segments, so no block is ever large.

from libc.stdint cimport uint64_t

from mr_dask.kernel.buffers cimport LARGE, Buffer, Span


cdef struct Segment:
    Span key
    Span shape
    uint64_t count
    Span values


cdef inline int put_segment(Segment& segment, Buffer& block) except -1 nogil:
    return append_segment(segment, block, False)


cdef inline int move_segment(Segment& segment, Buffer& block) except -1 nogil:
    """As put_segment, for one whose key and values nobody reads again."""
    if segment.key.size + segment.values.size <= LARGE:
        return append_segment(segment, block, False)
    return append_segment(segment, block, True)


cdef inline int append_segment(Segment& segment, Buffer& block, bint moving) except -1 nogil:
    append_sized(segment.key, block, moving)
    append_sized(segment.shape, block, False)
    block.push_varint(segment.count)
    return append_sized(segment.values, block, moving)


cdef inline int append_sized(Span part, Buffer& block, bint moving) except -1 nogil:
    block.push_varint(part.size)
    if moving:
        block.append_moving(part.data, part.size)
    else:
        block.append(part.data, part.size)
    return 0


cdef inline int take_segment(Span& block, Segment& segment) except -1 nogil:
    segment.key = block.take_sized()
    segment.shape = block.take_sized()
    segment.count = block.take_varint()
    segment.values = block.take_sized()
    return 0
