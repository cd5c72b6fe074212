"""Merges sorted runs through a loser tree. Of equal keys, the earlier run's comes first."""

cimport cython
from libc.stdint cimport UINT64_MAX

from mr_dask.kernel.buffers cimport Buffer, compare, sort_prefix, span_of, take_bytes
from mr_dask.kernel.segments cimport move_segment, take_segment


@cython.final
cdef class Merger:
    """Each of `runs` is an iterable of blocks, of which one at a time is held.

    With n runs, node i of the tree has children 2i and 2i + 1, and run r is leaf n + r. Each
    inner node keeps the loser of its match, and node 0 the winner of all.
    """

    def __init__(self, runs):
        self.runs = [iter(run) for run in runs] or [iter(())]
        self.held_blocks = [None] * len(self.runs)
        self.cursors.resize(len(self.runs))
        self.losers.resize(len(self.runs))
        for run in range(len(self.runs)):
            self.step(run)
        self.crown(self.play(1))

    def blocks(self, size_t block_size):
        """The merged run. It uses up the blocks that it is made of."""
        cdef Buffer block
        while self.least:
            with nogil:
                while self.least and block.size() < block_size:
                    move_segment(self.least[0], block)
                    self.advance()
            yield take_bytes(block)

    cdef int advance(self) except -1 nogil:
        cdef size_t winner = self.losers[0]
        cdef size_t node = (self.cursors.size() + winner) // 2
        self.least = NULL  # Should the step fail, its block may be gone.
        self.step(winner)
        while node:
            if beats(self.cursors.data(), self.losers[node], winner):
                self.losers[node], winner = winner, self.losers[node]
            node //= 2
        self.crown(winner)
        return 0

    cdef int step(self, size_t run) except -1 nogil:
        cdef Cursor* cursor = &self.cursors[run]
        while not cursor.block.size:
            if not self.refill(run):
                cursor.prefix = UINT64_MAX
                return 0
        take_segment(cursor.block, cursor.segment)
        cursor.prefix = sort_prefix(cursor.segment.key.data, cursor.segment.key.size)
        return 0

    cdef bint refill(self, size_t run) except -1 with gil:
        block = self.held_blocks[run] = next(self.runs[run], None)
        if block is not None:
            self.cursors[run].block = span_of(block)
        return block is not None

    cdef size_t play(self, size_t node) noexcept:
        """Play all the matches below a node, and return its winner."""
        if node >= self.cursors.size():
            return node - self.cursors.size()
        cdef size_t winner = self.play(2 * node), loser = self.play(2 * node + 1)
        if beats(self.cursors.data(), loser, winner):
            winner, loser = loser, winner
        self.losers[node] = loser
        return winner

    cdef void crown(self, size_t run) noexcept nogil:
        self.losers[0] = run
        self.least = &self.cursors[run].segment
        if self.cursors[run].prefix == UINT64_MAX:
            self.least = NULL


cdef inline bint beats(Cursor* cursors, size_t a, size_t b) noexcept nogil:
    if cursors[a].prefix != cursors[b].prefix:
        return cursors[a].prefix < cursors[b].prefix
    cdef int order = 0
    if cursors[a].prefix & 0xff == 8:
        order = compare(cursors[a].segment.key, cursors[b].segment.key)
    return order < 0 if order else a < b
