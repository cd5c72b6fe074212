"""Folds a map's pairs into a row of states for each key, until they fill its budget.

Keys are numbered as they are first met, through an open-addressed table. Columns are taken a block
of rows at a time: all the keys' numbers first, and then each aggregator's states in turn.
"""

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from mr_dask.kernel.buffers cimport (
    Buffer, Span, copy_bytes, prefetch, same_key, span, table_hash,
)
from mr_dask.kernel.calls cimport Calls
from mr_dask.kernel.columns cimport STRINGS, Column, is_null, string_at
from mr_dask.kernel.keys cimport STR, get_key, put_key
from mr_dask.kernel.states cimport States, stir

from mr_dask.kernel.collector import pair_too_large

cdef enum:
    BLOCK_ROWS = 256
    BLOCK_BYTES = 16384
    # Its record, which a vector may hold twice over, and up to six slots while the table grows.
    BYTES_PER_KEY = 80

cdef struct Slot:
    uint32_t hash
    # One more than the key's number, so that 0 is an empty slot.
    uint32_t number

# A key's order bytes, which its shape follows.
cdef struct Key:
    size_t start
    uint32_t order_size, shape_size


@cython.final
cdef class StateTable:
    cdef list columns
    cdef Buffer block, shape, arena
    cdef vector[Key] keys
    cdef vector[Slot] slots
    cdef size_t slot_mask, budget, max_key_size
    cdef uint64_t keys_digest
    cdef readonly uint64_t pairs, drained

    def __init__(self, list columns not None, budget, max_key_size):
        self.columns = [<States?>states for states in columns]
        self.budget, self.max_key_size = min(budget, 1 << 30), min(max_key_size, 1 << 31)
        self.block.set_ceiling(BLOCK_BYTES + self.max_key_size)
        self.resize(BLOCK_ROWS)

    @property
    def digest(self):
        """Of all the pairs taken, in order, however often it was drained."""
        cdef uint64_t digest = self.keys_digest
        for states in self.columns:
            digest = stir(digest, (<States>states).digest)
        return digest

    def add_pairs(self, Calls pairs not None):
        """Take pairs until they end (True), or until it is time to drain (False)."""
        try:
            return self.take_pairs(pairs)
        except OverflowError:
            self.refuse_if_too_large()
            raise

    def add_columns(self, Column keys not None, Column values not None, size_t row):
        """Take rows from `row` on. Returns the first one left over, if it is time to drain."""
        cdef size_t length = min(keys.length, values.length)
        try:
            while row < length and not self.is_full():
                row += self.take_block(keys, values, row, min(length - row, <size_t>BLOCK_ROWS))
        except OverflowError:
            self.refuse_if_too_large()
            raise
        return row

    def drain(self):
        """Each key as it was first emitted, with a tuple of its states. The table ends empty."""
        cdef uint32_t number
        cdef Key key
        cdef uint8_t* start
        for number in range(self.keys.size()):
            key = self.keys[number]
            start = self.arena.data() + key.start
            row = tuple([(<States>states).take(number) for states in self.columns])
            self.drained += 1
            yield get_key(
                span(start, key.order_size), span(start + key.order_size, key.shape_size)
            ), row
        for states in self.columns:
            (<States>states).states.clear()
            (<States>states).size = 0
        self.keys.clear()
        self.arena.release()
        self.slots.clear()
        self.resize(BLOCK_ROWS)

    cdef int refuse_if_too_large(self) except -1:
        if self.block.hit_ceiling():
            raise pair_too_large(self.max_key_size) from None
        return 0

    cdef inline bint is_full(self) except -1:
        cdef size_t size = 2 * self.arena.size() + BYTES_PER_KEY * self.keys.size()
        for states in self.columns:
            size += (<States>states).size
        return size > self.budget

    cdef bint take_pairs(self, Calls pairs) except -1:
        cdef tuple pair
        cdef Key key
        cdef uint32_t number
        while not self.is_full():
            pair = pairs.next_pair()
            if pair is None:
                return True
            self.block.truncate(0)
            put_key(pair[0], self.block, self.shape, 0)
            key = self.end_key(0)
            number = self.number_of(key, self.hash_of(key))
            value = pair[1]
            for states in self.columns:
                (<States>states).add(number, value)
        return False

    cdef size_t take_block(self, Column column, Column values, size_t first, size_t most) except 0:
        cdef Key[BLOCK_ROWS] keys
        cdef uint32_t[BLOCK_ROWS] hashes
        cdef uint32_t[BLOCK_ROWS] numbers
        cdef size_t at, start, known, count = 0
        cdef Span text
        cdef uint8_t* to
        self.block.truncate(0)
        while count < most and self.block.size() < BLOCK_BYTES:
            start = self.block.size()
            if column.kind == STRINGS and not is_null(column, first + count):
                text = string_at(column, first + count)
                to = self.block.extend(1 + text.size)
                to[0] = STR
                copy_bytes(to + 1, text.data, text.size)
                keys[count] = Key(start, 1 + text.size, 0)
            else:
                column.write_key(first + count, self.block, self.shape, 0)
                keys[count] = self.end_key(start)
            count += 1
        for at in range(count):
            hashes[at] = self.hash_of(keys[at])
            prefetch(&self.slots[hashes[at] & self.slot_mask])
        for at in range(count):
            known = self.keys.size()
            numbers[at] = self.number_of(keys[at], hashes[at])
            # One new state may be large.
            if numbers[at] == known and self.is_full():
                count = at + 1
                break
        for states in self.columns:
            (<States>states).add_rows(numbers, values, first, count)
        return count

    cdef inline Key end_key(self, size_t start) except *:
        """The key that was just written to the block, once its shape has followed it there."""
        cdef size_t size = self.shape.size()
        cdef size_t order_size = self.block.size() - start
        while size and self.shape.data()[size - 1] == 0:
            size -= 1
        self.block.append(self.shape.data(), size)
        self.shape.truncate(0)
        return Key(start, order_size, size)

    cdef inline uint32_t hash_of(self, Key key) noexcept:
        return table_hash(self.block.data() + key.start, key.order_size)

    cdef inline uint32_t number_of(self, Key key, uint32_t hashed) except? 0xffffffff:
        """That of a key in the block, for one more pair."""
        cdef uint8_t* order = self.block.data() + key.start
        cdef Slot* slots = self.slots.data()
        cdef size_t place = hashed & self.slot_mask
        cdef Key* held
        self.pairs += 1
        self.keys_digest = stir(self.keys_digest, hashed)
        if key.shape_size:
            self.keys_digest += table_hash(order + key.order_size, key.shape_size)
        while slots[place].number:
            held = &self.keys[slots[place].number - 1]
            if slots[place].hash == hashed and held.order_size == key.order_size:
                if same_key(self.arena.data() + held.start, order, key.order_size):
                    return slots[place].number - 1
            place = (place + 1) & self.slot_mask
        return self.add_key(key, hashed, place)

    cdef uint32_t add_key(self, Key key, uint32_t hashed, size_t place) except? 0xffffffff:
        self.keys.push_back(Key(self.arena.size(), key.order_size, key.shape_size))
        self.arena.append(self.block.data() + key.start, <size_t>key.order_size + key.shape_size)
        self.slots[place] = Slot(hashed, self.keys.size())
        for states in self.columns:
            (<States>states).start()
        if 2 * self.keys.size() > self.slot_mask:
            self.resize(2 * self.slots.size())
        return self.keys.size() - 1

    cdef int resize(self, size_t count) except -1:
        cdef vector[Slot] old
        cdef size_t place
        old.swap(self.slots)
        self.slots.resize(count)
        self.slot_mask = count - 1
        for slot in old:
            if slot.number:
                place = slot.hash & self.slot_mask
                while self.slots[place].number:
                    place = (place + 1) & self.slot_mask
                self.slots[place] = slot
        return 0
