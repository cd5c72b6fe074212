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
    block.push_varint(segment.key.size)
    block.append(segment.key.data, segment.key.size)
    block.push_varint(segment.shape.size)
    block.append(segment.shape.data, segment.shape.size)
    block.push_varint(segment.count)
    block.push_varint(segment.values.size)
    block.append(segment.values.data, segment.values.size)
    return 0


cdef inline int move_segment(Segment& segment, Buffer& block) except -1 nogil:
    """As put_segment, for one whose key and values nobody reads again."""
    if segment.key.size + segment.values.size <= LARGE:
        return put_segment(segment, block)
    block.push_varint(segment.key.size)
    block.append_moving(segment.key.data, segment.key.size)
    block.push_varint(segment.shape.size)
    block.append(segment.shape.data, segment.shape.size)
    block.push_varint(segment.count)
    block.push_varint(segment.values.size)
    block.append_moving(segment.values.data, segment.values.size)
    return 0


cdef inline int take_segment(Span& block, Segment& segment) except -1 nogil:
    segment.key = block.take_sized()
    segment.shape = block.take_sized()
    segment.count = block.take_varint()
    segment.values = block.take_sized()
    return 0
