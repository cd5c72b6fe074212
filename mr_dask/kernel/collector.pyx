"""Gathers a map's pairs in memory, by key, until they fill its budget.

Each pair is encoded at once, so it keeps the state it was yielded in. A small batch of them is
then looked up together in an open-addressed table, which lets their cache misses overlap. A new
key becomes a group in the arena. A known key's value is folded into its group, or added to the
log. Only groups are sorted, so the work grows with the distinct keys.

One key may have several groups: when a value cannot be folded, or when so few keys repeat that
hashing is given up. The sort is stable, so its values stay in order all the same.
"""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport isnan
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from mr_dask.kernel.arena cimport (
    DIGEST_FACTOR, ENCODED, INTEGER, REAL, Group, Form, Number, group_at, key_of,
)
from mr_dask.kernel.buffers cimport (
    Buffer, PyUnicode_IS_COMPACT_ASCII, Span, add_overflows, ascii_span, copy_bytes, move_bytes,
    prefetch, same_key, table_hash,
)
from mr_dask.kernel.calls cimport Calls
from mr_dask.kernel.columns cimport CONSTANT, INTEGERS, REALS, STRINGS, Column, is_null, string_at
from mr_dask.kernel.folds cimport ADD, LEAST, NO_FOLD, Fold, Operation
from mr_dask.kernel.keys cimport STR, put_key
from mr_dask.kernel.routing cimport Router
from mr_dask.kernel.spill cimport Spill
from mr_dask.kernel.values cimport V_INT, put_integer, put_value

from contextlib import contextmanager

from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import format_size

cdef enum:
    BATCH_PAIRS = 128
    BATCH_BYTES = 16384
    # Two entries while sorting, and up to six slots while the table grows.
    BYTES_PER_GROUP = 48
    # After this many pairs, hashing stops if nine keys in ten were new. A combiner gains more
    # from repeats, so it waits longer for them.
    TRIAL_PAIRS = 1 << 17
    TRIAL_PAIRS_COMBINING = 1 << 22

# A subclass from anywhere else may do something other than its operation.
cdef str BUILT_IN = "mr_dask.aggregators.built_in"

cdef struct Slot:
    uint32_t hash
    # 0 in an empty slot: the arena's first word is left unused.
    uint32_t handle

# A pair in the batch: its key, sized shape and value lie at these offsets.
cdef struct Waiting:
    size_t key, shape, value, end
    uint32_t hash
    # Where in the table its key is likely to be.
    uint32_t place
    Form form
    Number number


@cython.final
cdef class Collector:
    cdef Buffer batch, shape, arena, log, table
    cdef Waiting[BATCH_PAIRS] waiting
    cdef size_t waiting_count, groups, slot_mask, budget, batch_bytes, max_pair_size
    cdef uint64_t pairs, trial_pairs
    cdef bint hashing, fully_folded, full
    cdef Operation operation
    cdef Router router
    cdef object pickler
    cdef uint64_t pairs_digest
    cdef readonly uint64_t routes_digest

    def __init__(self, Router router not None, combiner, pickler, budget, max_pair_size):
        self.router, self.pickler = router, pickler
        # Handles and sizes are 32 bits.
        self.budget, self.max_pair_size = min(budget, 1 << 30), min(max_pair_size, 1 << 31)
        self.batch_bytes = min(<size_t>BATCH_BYTES, self.budget // 8)
        self.batch.set_ceiling(self.batch_bytes + self.max_pair_size)
        is_fold = isinstance(combiner, Fold) and type(combiner).__module__ == BUILT_IN
        self.operation = (<Fold>combiner).operation if is_fold else NO_FOLD
        self.trial_pairs = TRIAL_PAIRS if combiner is None else TRIAL_PAIRS_COMBINING
        self.reset()

    @property
    def digest(self):
        """Of all the pairs spilled, in order, and of where they went, wherever the spills fell."""
        return self.pairs_digest ^ self.routes_digest

    def add_pairs(self, Calls pairs not None):
        """Take pairs until they end (True), or until it is time to spill (False)."""
        with self.refusing_too_large():
            return self.take_pairs(pairs)

    def add_columns(self, Column keys not None, Column values not None, size_t row):
        """Take rows from `row` on. Returns the first one left over, if it is time to spill."""
        with self.refusing_too_large():
            return self.take_columns(keys, values, row)

    @contextmanager
    def refusing_too_large(self):
        """A list that holds one string many times is small until it is encoded."""
        try:
            yield
        except OverflowError:
            if self.batch.hit_ceiling():
                raise pair_too_large(self.max_pair_size) from None
            raise

    cdef bint take_pairs(self, Calls pairs) except -1:
        cdef tuple pair
        while not self.full:
            pair = pairs.next_pair()
            if pair is None:
                return True
            key = pair[0]
            self.begin_pair()
            if type(key) is str and PyUnicode_IS_COMPACT_ASCII(key):
                self.add_text_key(ascii_span(key))
            else:
                put_key(key, self.batch, self.shape, 0)
                self.end_key()
            self.add_object(pair[1])
            self.end_pair()
        return False

    cdef object take_columns(self, Column keys, Column values, size_t row):
        cdef Waiting* pair
        cdef size_t length = min(keys.length, values.length)
        cdef bint foldable = self.operation != NO_FOLD and values.kind in (INTEGERS, REALS)
        # Counting yields one integer for all rows, so it is converted only once.
        cdef int overflow = True
        cdef int64_t constant = 0
        if self.operation != NO_FOLD and values.kind == CONSTANT and type(values.source) is int:
            constant = PyLong_AsLongLongAndOverflow(values.source, &overflow)
        cdef bint counting = not overflow
        while row < length and not self.full:
            pair = self.begin_pair()
            if keys.kind == STRINGS and not is_null(keys, row):
                self.add_text_key(string_at(keys, row))
            else:
                keys.write_key(row, self.batch, self.shape, 0)
                self.end_key()
            if counting:
                pair.form, pair.number.integer = INTEGER, constant
            elif values.kind == CONSTANT:
                self.add_object(values.source)
            elif foldable and not is_null(values, row):
                pair.form = INTEGER if values.kind == INTEGERS else REAL
                pair.number.integer = values.words[row]
            else:
                values.write_value(row, self.batch, self.pickler)
            self.end_pair()
            row += 1
        return row

    def spill(self):
        """Sort all that was collected and hand it over, leaving the collector empty."""
        self.insert_batch()
        self.table.release()
        cdef Spill spill = Spill.__new__(Spill)
        spill.pairs, spill.is_combined = self.pairs, self.fully_folded
        spill.sort(self.arena, self.log, self.groups, self.router)
        self.routes_digest += spill.routes_digest
        self.reset()
        return spill

    cdef int reset(self) except -1:
        self.groups = self.pairs = 0
        self.hashing, self.full, self.fully_folded = True, False, self.operation != NO_FOLD
        self.arena.reserve(self.budget + 2 * BATCH_BYTES)
        self.arena.extend(8)
        self.log.reserve(self.budget // 2 + 2 * BATCH_BYTES)
        return self.resize_table(4 * BATCH_PAIRS)

    cdef inline Waiting* begin_pair(self) noexcept:
        cdef Waiting* pair = &self.waiting[self.waiting_count]
        pair.key, pair.form = self.batch.size(), ENCODED
        return pair

    cdef inline int add_text_key(self, Span utf8) except -1:
        """What put_key and end_key would do for the commonest key, without the calls."""
        cdef Waiting* pair = &self.waiting[self.waiting_count]
        cdef uint8_t* to = self.batch.extend(utf8.size + 2)
        to[0] = STR
        copy_bytes(to + 1, utf8.data, utf8.size)
        to[utf8.size + 1] = 0
        pair.value = self.batch.size()
        pair.shape = pair.value - 1
        return 0

    cdef inline int end_key(self) except -1:
        cdef Waiting* pair = &self.waiting[self.waiting_count]
        cdef size_t size = self.shape.size()
        while size and self.shape.data()[size - 1] == 0:
            size -= 1
        pair.shape = self.batch.size()
        self.batch.push_varint(size)
        self.batch.append(self.shape.data(), size)
        self.shape.truncate(0)
        pair.value = self.batch.size()
        return 0

    cdef inline int add_object(self, object value) except -1:
        cdef Waiting* pair = &self.waiting[self.waiting_count]
        cdef int overflow
        if type(value) is int or (type(value) is bool and self.operation == ADD):
            pair.number.integer = PyLong_AsLongLongAndOverflow(value, &overflow)
            if not overflow:
                if self.operation == NO_FOLD:
                    return put_integer(V_INT, pair.number.integer, self.batch)
                pair.form = INTEGER
                return 0
        elif type(value) is float and self.operation != NO_FOLD:
            pair.form, pair.number.real = REAL, value
            return 0
        return put_value(value, self.batch, self.pickler)

    cdef inline int end_pair(self) except -1:
        cdef Waiting* pair = &self.waiting[self.waiting_count]
        pair.end = self.batch.size()
        if pair.end - pair.key > self.max_pair_size:
            raise pair_too_large(self.max_pair_size)
        self.waiting_count += 1
        if self.waiting_count == BATCH_PAIRS or pair.end >= self.batch_bytes:
            self.insert_batch()
        return 0

    cdef int insert_batch(self) except -1:
        cdef size_t at
        self.hash_batch()
        if self.hashing:
            self.insert_hashed()
        else:
            for at in range(self.waiting_count):
                self.add_group(&self.waiting[at])
        self.pairs += self.waiting_count
        self.waiting_count = 0
        self.batch.truncate(0)
        if self.hashing and self.pairs >= self.trial_pairs and 10 * self.groups > 9 * self.pairs:
            self.hashing = self.fully_folded = False
        # The log is copied once when it is put in order.
        self.full = (
            self.arena.size() + 2 * self.log.size() + BYTES_PER_GROUP * self.groups >= self.budget
        )
        return 0

    cdef void hash_batch(self) noexcept:
        cdef uint8_t* batch = self.batch.data()
        cdef uint64_t digest = self.pairs_digest, rest
        cdef Waiting* pair
        cdef size_t at
        for at in range(self.waiting_count):
            pair = &self.waiting[at]
            pair.hash = table_hash(batch + pair.key, pair.shape - pair.key)
            rest = 0 if pair.form == ENCODED else pair.number.integer * DIGEST_FACTOR
            if pair.end - pair.shape > 1:  # More than an empty shape.
                rest += table_hash(batch + pair.shape, pair.end - pair.shape)
            digest = (digest << 5 | digest >> 59) * DIGEST_FACTOR + (rest ^ pair.hash)
        self.pairs_digest = digest

    cdef int insert_hashed(self) except -1:
        if 2 * (self.groups + BATCH_PAIRS) > self.slot_mask:
            self.resize_table(2 * (self.slot_mask + 1))
        cdef Slot* slots = <Slot*>self.table.data()
        cdef Waiting* pair
        cdef Slot* slot
        cdef size_t at
        for at in range(self.waiting_count):
            prefetch(slots + (self.waiting[at].hash & self.slot_mask))
        for at in range(self.waiting_count):
            pair = &self.waiting[at]
            pair.place = self.probe(slots, pair.hash, pair.hash)
            slot = slots + pair.place
            prefetch(group_at(self.arena.data(), slot.handle))
            prefetch(<uint8_t*>group_at(self.arena.data(), slot.handle) + sizeof(Group) + 15)
        for at in range(self.waiting_count):
            pair = &self.waiting[at]
            slot = self.find_slot(slots, pair)
            if not (slot.handle and self.join_group(slot.handle, pair)):
                slot.hash, slot.handle = pair.hash, self.add_group(pair)
        return 0

    cdef inline size_t probe(self, Slot* slots, size_t place, uint32_t hash) noexcept:
        """The first slot from this place on that has this hash, or is empty."""
        place &= self.slot_mask
        while (slots[place].handle != 0) & (slots[place].hash != hash):
            place = (place + 1) & self.slot_mask
        return place

    cdef inline Slot* find_slot(self, Slot* slots, Waiting* pair) noexcept:
        """The slot that holds this pair's key, or the empty one where it belongs."""
        cdef size_t place = pair.place, size = pair.shape - pair.key
        cdef Span key
        while slots[place].handle:
            key = key_of(group_at(self.arena.data(), slots[place].handle))
            if key.size == size and same_key(key.data, self.batch.data() + pair.key, size):
                break
            place = self.probe(slots, place + 1, pair.hash)
        return slots + place

    cdef inline bint join_group(self, uint32_t handle, Waiting* pair) except -1:
        """False if the value cannot join this group."""
        cdef Group* group = group_at(self.arena.data(), handle)
        cdef size_t size = pair.end - pair.value
        cdef uint8_t* to
        if group.form == pair.form != ENCODED and fold(self.operation, group, pair.number):
            group.later_count += 1
            return True
        self.fully_folded = False
        if group.form != ENCODED or pair.form != ENCODED:
            return False
        to = self.log.extend(sizeof(handle) + size)
        memcpy(to, &handle, sizeof(handle))
        move_bytes(to + sizeof(handle), self.batch.data() + pair.value, size)
        group.number.integer += size
        group.later_count += 1
        return True

    cdef uint32_t add_group(self, Waiting* pair) except 0:
        cdef size_t size = pair.end - pair.key
        cdef uint32_t handle = self.arena.size() // 8
        cdef Group* group = <Group*>self.arena.extend((sizeof(Group) + size + 7) // 8 * 8)
        group.key_size, group.tail_size = pair.shape - pair.key, pair.end - pair.shape
        group.form, group.later_count = pair.form, 0
        group.number.integer = 0 if pair.form == ENCODED else pair.number.integer
        move_bytes(<uint8_t*>(group + 1), self.batch.data() + pair.key, size)
        self.groups += 1
        return handle

    cdef int resize_table(self, size_t count) except -1:
        cdef Buffer old
        cdef size_t at, place
        old.swap(self.table)
        cdef Slot* old_slots = <Slot*>old.data()
        cdef Slot* slots = <Slot*>self.table.extend(count * sizeof(Slot))
        memset(slots, 0, count * sizeof(Slot))
        self.slot_mask = count - 1
        for at in range(old.size() // sizeof(Slot)):
            if old_slots[at].handle:
                place = old_slots[at].hash & self.slot_mask
                while slots[place].handle:
                    place = (place + 1) & self.slot_mask
                slots[place] = old_slots[at]
        return 0


cdef inline bint fold(Operation operation, Group* group, Number value) noexcept:
    """False where only Python's numbers give the right answer: an overflow, or a NaN to compare."""
    cdef Number* held = &group.number
    cdef int64_t total
    if group.form == INTEGER:
        if operation == ADD:
            if add_overflows(held.integer, value.integer, &total):
                return False
            held.integer = total
        elif value.integer < held.integer if operation == LEAST else value.integer > held.integer:
            held.integer = value.integer
    elif operation == ADD:
        held.real += value.real
    elif isnan(value.real) or isnan(held.real):
        return False
    elif value.real < held.real if operation == LEAST else value.real > held.real:
        held.real = value.real
    return True


def pair_too_large(size_t limit):
    return UsageError(
        f"A pair is over the limit of {format_size(limit)}.\n"
        "Yield it in pieces, or raise the setting mr-dask.max-record-size."
    )
