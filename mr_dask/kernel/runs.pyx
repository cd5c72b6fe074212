"""Runs as they are stored and sent: blocks, each after its size and its checksum.

With thousands of maps and reducers there are millions of runs of a few bytes each, so these are
per-record loops too.
"""

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from mr_dask.kernel.buffers cimport Span, span_of
from mr_dask.kernel.calls cimport Pulse, beat

from array import array
from bisect import bisect_right

from xxhash import xxh3_64_intdigest

cdef struct Header:
    uint64_t size
    uint64_t checksum

cdef enum:
    # A run of at most this many bytes is read in one call.
    SHORT_RUN = 512
    # Enough for a block's header and, nearly always, its first key.
    HEAD_SIZE = 256


class CorruptRun(BaseException):
    """Unwinds a reducer, with a reason and the run's source. User code cannot swallow it."""


@cython.final
cdef class RunWriter:
    """Writes from `offset` 0, and raises `explain(error)` if that fails.

    `runs` has five numbers for each: its partition, 0, its offset, its length, and the length of
    its largest block.
    """

    cdef readonly object runs
    cdef readonly uint64_t offset
    cdef object write, explain
    cdef Pulse pulse

    def __init__(self, write, explain, Pulse pulse not None):
        self.write, self.explain, self.pulse = write, explain, pulse
        self.runs = array("Q")

    def add(self, blocks):
        """Write (partition, block) pairs. Each partition's blocks become one run."""
        cdef uint64_t partition, current = 0, start = self.offset, largest = 0
        cdef bytes block
        for partition, block in blocks:
            if partition != current:
                self.end_run(current, start, largest)
                current, start, largest = partition, self.offset, 0
            self.put_block(block)
            largest = max(largest, <uint64_t>len(block))
        self.end_run(current, start, largest)

    cdef int put_block(self, bytes block) except -1:
        cdef Header header = Header(len(block), xxh3_64_intdigest(block))
        beat(self.pulse)
        try:
            self.write((<char*>&header)[:sizeof(header)])
            self.write(block)
        except OSError as error:
            raise self.explain(error) from None
        self.offset += sizeof(header) + header.size
        return 0

    cdef int end_run(self, uint64_t partition, uint64_t start, uint64_t largest) except -1:
        if largest:
            self.runs.fromlist([partition, 0, start, self.offset - start, largest])
        return 0


@cython.final
@cython.no_gc
cdef class Run:
    """The checked blocks of a run, through `read(size, offset)`. They can be read once.

    `rank` is its place among the runs to be merged, and `source` names who made it.
    """

    cdef readonly uint64_t rank, length, largest_block
    # `in_hand` is where the block that was given last begins.
    cdef uint64_t in_hand, offset, end
    cdef object source, read
    cdef Pulse pulse

    def __init__(self, rank, source, read, offset, length, largest_block, Pulse pulse not None):
        self.rank, self.source, self.read, self.pulse = rank, source, read, pulse
        self.offset, self.length, self.largest_block = offset, length, largest_block
        self.in_hand, self.end = self.offset, self.offset + self.length

    def __iter__(self):
        return self

    def __next__(self):
        cdef uint64_t left = self.end - self.offset
        cdef Header header
        if not left:
            raise StopIteration
        beat(self.pulse)
        self.in_hand = self.offset
        cdef bytes head = self.take(left if left <= SHORT_RUN else sizeof(header))
        if len(head) < <Py_ssize_t>sizeof(header) or left < sizeof(header):
            raise CorruptRun("a block's header is cut short", self.source)
        memcpy(&header, <char*>head, sizeof(header))
        self.offset += sizeof(header)
        if header.size > left - sizeof(header):
            raise CorruptRun("a block is longer than its run", self.source)
        cdef bytes block = head[sizeof(header):sizeof(header) + header.size]
        block = block or self.take(header.size)
        if <uint64_t>len(block) != header.size or xxh3_64_intdigest(block) != header.checksum:
            raise CorruptRun("a block does not match its checksum", self.source)
        self.offset += header.size
        self.pulse.bytes_merged += header.size
        return block

    def rest(self):
        """Another reader of the block in hand and those after it."""
        length = self.end - self.in_hand
        return Run(0, self.source, self.read, self.in_hand, length, 0, Pulse())

    def blocks_at(self, distances):
        """The block that holds each of these rising distances into the run, which is not begun."""
        starts = [start for start, _ in block_heads(self.read, self.offset, self.length)]
        for distance in distances if starts else ():
            start = starts[bisect_right(starts, self.offset + distance) - 1]
            yield next(Run(0, self.source, self.read, start, self.end - start, 0, self.pulse))

    cdef bytes take(self, uint64_t size):
        try:
            return self.read(size, self.offset)
        except OSError as error:
            raise CorruptRun(str(error), self.source) from None


def block_heads(read, uint64_t offset, uint64_t length):
    """Each block's offset and first key, unchecked. They end early at a head that is damaged."""
    cdef uint64_t end = offset + length, size
    cdef Header header
    cdef Span rest
    cdef bytes head
    while offset < end:
        try:
            head = read(HEAD_SIZE, offset)
            rest = span_of(head)
            memcpy(&header, rest.take(sizeof(header)).data, sizeof(header))
            size = rest.take_varint()
            if not size < header.size < end - offset:
                return
            start = len(head) - rest.size
            key = head[start:start + size] if size <= rest.size else read(size, offset + start)
        except (OSError, ValueError, IndexError):
            return
        yield offset, key
        offset += sizeof(header) + header.size
