"""Folds a map's pairs into a row of states for each key, until they fill its budget.

Keys are numbered as they are first met, through an open-addressed table. Columns are taken a block
of rows at a time: all the keys' numbers first, and then each aggregator's states in turn.
"""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from mr_dask.kernel.buffers cimport (
    Buffer, PyUnicode_IS_COMPACT_ASCII, Span, ascii_span, copy_bytes, prefetch, same_key, span,
    table_hash,
)
from mr_dask.kernel.calls cimport Calls
from mr_dask.kernel.columns cimport DATETIMES, INTEGERS, STRINGS, Column
from mr_dask.kernel.keys cimport STR, get_key, put_key
from mr_dask.kernel.states cimport States, stir

from mr_dask.kernel.collector import pair_too_large

cdef extern from "buffers.h" namespace "mr_dask":
    uint64_t load_word(const uint8_t* start, size_t count)

cdef enum:
    BLOCK_ROWS = 256
    BLOCK_BYTES = 16384
    RECENT_BITS = 13
    SHORT_TEXT = 16
    # A small table is kept emptier, since a second probe is a branch that cannot be predicted.
    SPARSE_SLOTS = 1 << 15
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

# A key that a column held in two words at most, and can so be numbered again without encoding.
cdef struct Recent:
    uint64_t word, second_word, digest_term
    uint32_t number
    # Its column's kind, and for text its size. 0 in an unused entry.
    uint32_t form


@cython.final
cdef class StateTable:
    cdef list columns
    cdef Buffer block, shape, arena
    cdef vector[Key] keys
    cdef vector[Slot] slots
    cdef vector[Recent] recent
    cdef size_t slot_mask, budget, max_key_size
    cdef uint64_t keys_digest
    cdef readonly uint64_t pairs, drained

    def __init__(self, list columns not None, budget, max_key_size):
        self.columns = [<States?>states for states in columns]
        self.budget, self.max_key_size = min(budget, 1 << 30), min(max_key_size, 1 << 31)
        self.block.set_ceiling(2 * BLOCK_BYTES + self.max_key_size)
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
        self.recent.clear()
        self.resize(BLOCK_ROWS)

    cdef int refuse_if_too_large(self) except -1:
        if self.block.hit_ceiling():
            raise pair_too_large(self.max_key_size) from None
        return 0

    cdef inline size_t size_of_keys(self) noexcept:
        return 2 * self.arena.size() + BYTES_PER_KEY * self.keys.size()

    cdef bint is_full(self) except -1:
        cdef size_t size = self.size_of_keys()
        for states in self.columns:
            size += (<States>states).size
        return size > self.budget

    cdef bint take_pairs(self, Calls pairs) except -1:
        cdef tuple pair
        cdef Key key
        cdef uint32_t number, hashed
        cdef size_t size = 0
        cdef Py_ssize_t at, width = len(self.columns)
        cdef PyObject* states
        while size + self.size_of_keys() <= self.budget:
            pair = pairs.next_pair()
            if pair is None:
                return True
            self.block.truncate(0)
            self.write_key(<object>PyTuple_GET_ITEM(pair, 0), &key)
            hashed = self.hash_of(key)
            number = self.number_of(key, hashed)
            self.keys_digest = stir(self.keys_digest, self.digest_term(key, hashed))
            self.pairs += 1
            size = 0
            for at in range(width):
                states = PyList_GET_ITEM(self.columns, at)
                (<States>states).add(number, <object>PyTuple_GET_ITEM(pair, 1))
                size += (<States>states).size
        return False

    cdef inline int write_key(self, object key, Key* written) except -1:
        cdef Span text
        cdef uint8_t* to
        if type(key) is not str or not PyUnicode_IS_COMPACT_ASCII(key):
            put_key(key, self.block, self.shape, 0)
            return self.end_key(0, written)
        text = ascii_span(key)
        to = self.block.extend(1 + text.size)
        to[0] = STR
        copy_bytes(to + 1, text.data, text.size)
        written[0] = Key(0, 1 + text.size, 0)
        return 0

    cdef size_t take_block(self, Column keys, Column values, size_t first, size_t count) except 0:
        cdef uint32_t[BLOCK_ROWS] numbers
        if are_short(keys, first, count):
            count = self.number_short_keys(keys, first, count, numbers)
        else:
            count = self.number_keys(keys, first, count, numbers)
        self.pairs += count
        for states in self.columns:
            (<States>states).add_rows(numbers, values, first, count)
        return count

    cdef size_t number_short_keys(
        self, Column column, size_t first, size_t count, uint32_t* numbers
    ) except 0:
        """As number_keys, but it looks among the recent ones first."""
        cdef const int64_t* words = column.words + first
        cdef const uint8_t* text = column.text
        cdef uint64_t word, second_word = 0, digest = self.keys_digest
        cdef uint32_t hashed, form = column.kind
        cdef bint is_text = column.kind == STRINGS
        cdef Recent* recent
        cdef size_t at, size
        cdef Key key
        cdef bint is_full = False
        self.recent.resize(1 << RECENT_BITS)
        cdef Recent* recents = self.recent.data()
        for at in range(count):
            word = words[at]
            if is_text:
                size = words[at + 1] - words[at]
                word = load_word(text + words[at], size)
                second_word = load_word(text + words[at] + 8, max(size, <size_t>8) - 8)
                form = (size + 1) << 8
            recent = recents + (stir(stir(0, word), second_word) >> (64 - RECENT_BITS))
            if (recent.word ^ word) | (recent.second_word ^ second_word) | (recent.form ^ form):
                self.block.truncate(0)
                self.write_keys(column, first + at, 1, &key)
                hashed = self.hash_of(key)
                recent.number = self.number_of(key, hashed)
                recent.word, recent.second_word, recent.form = word, second_word, form
                recent.digest_term = self.digest_term(key, hashed)
                is_full = self.is_full()
            numbers[at] = recent.number
            digest = stir(digest, recent.digest_term)
            if is_full:
                count = at + 1
                break
        self.keys_digest = digest
        return count

    cdef size_t number_keys(
        self, Column column, size_t first, size_t most, uint32_t* numbers
    ) except 0:
        """Returns how many it has numbered. It stops once full, since one state may be large."""
        cdef Key[BLOCK_ROWS] keys
        cdef uint32_t[BLOCK_ROWS] hashes
        cdef size_t at, count, known = self.keys.size()
        cdef uint64_t digest = self.keys_digest
        self.block.truncate(0)
        if column.kind == STRINGS and column.validity == NULL:
            count = self.write_texts(column, first, most, keys)
        else:
            count = self.write_keys(column, first, most, keys)
        for at in range(count):
            hashes[at] = self.hash_of(keys[at])
            prefetch(&self.slots[hashes[at] & self.slot_mask])
        for at in range(count):
            numbers[at] = self.number_of(keys[at], hashes[at])
            digest = stir(digest, self.digest_term(keys[at], hashes[at]))
            if numbers[at] == known:
                known += 1
                if self.is_full():
                    count = at + 1
                    break
        self.keys_digest = digest
        return count

    cdef size_t write_keys(self, Column column, size_t first, size_t most, Key* keys) except 0:
        cdef size_t start, count = 0
        while count < most and self.block.size() < BLOCK_BYTES:
            start = self.block.size()
            column.write_key(first + count, self.block, self.shape, 0)
            self.end_key(start, keys + count)
            count += 1
        return count

    cdef size_t write_texts(self, Column column, size_t first, size_t count, Key* keys) except 0:
        """What write_keys would do for the commonest keys, without the calls."""
        cdef const int64_t* offsets = column.words + first
        cdef const uint8_t* text = column.text
        cdef size_t at, size, start = 0
        while count > 1 and offsets[count] - offsets[0] > BLOCK_BYTES:
            count //= 2
        cdef uint8_t* block = self.block.extend(offsets[count] - offsets[0] + count)
        for at in range(count):
            size = offsets[at + 1] - offsets[at]
            block[start] = STR
            copy_bytes(block + start + 1, text + offsets[at], size)
            keys[at] = Key(start, 1 + size, 0)
            start += 1 + size
        return count

    cdef inline int end_key(self, size_t start, Key* written) except -1:
        """Its shape follows the key that was just written to the block."""
        cdef size_t size = self.shape.size()
        cdef size_t order_size = self.block.size() - start
        while size and self.shape.data()[size - 1] == 0:
            size -= 1
        self.block.append(self.shape.data(), size)
        self.shape.truncate(0)
        written[0] = Key(start, order_size, size)
        return 0

    cdef inline uint32_t hash_of(self, Key key) noexcept:
        return table_hash(self.block.data() + key.start, key.order_size)

    cdef inline uint64_t digest_term(self, Key key, uint64_t hashed) noexcept:
        cdef uint8_t* shape = self.block.data() + key.start + key.order_size
        return hashed << 32 | (table_hash(shape, key.shape_size) if key.shape_size else 0)

    cdef inline uint32_t number_of(self, Key key, uint32_t hashed) except? 0xffffffff:
        """That of a key in the block."""
        cdef uint8_t* order = self.block.data() + key.start
        cdef Slot* slots = self.slots.data()
        cdef size_t place = hashed & self.slot_mask
        cdef Key* held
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
        if (8 if self.slot_mask < SPARSE_SLOTS else 2) * self.keys.size() > self.slot_mask:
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


cdef bint are_short(Column keys, size_t first, size_t count) noexcept:
    """Whether each of these rows is a number or a time, or text that loads as two words."""
    cdef const int64_t* offsets
    cdef size_t at
    if keys.validity != NULL or keys.kind != STRINGS:
        return keys.validity == NULL and INTEGERS <= keys.kind <= DATETIMES
    offsets = keys.words + first
    for at in range(count):
        if offsets[at + 1] - offsets[at] > SHORT_TEXT:
            return False
    # A load must not pass the end of the column's text.
    return offsets[count - 1] + SHORT_TEXT <= keys.words[keys.length]
