"""One aggregator's states in a map, by the number of their key, and how values reach them.

A state may keep what it is given, and the mapper may change that later. So whatever is mutable
is encoded, which also weighs it and digests it, and the state gets a copy.
"""

cimport cython
from cpython.dict cimport PyDict_GetItem
from cpython.list cimport PyList_GET_ITEM
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from mr_dask.kernel.accumulators cimport Accumulator, Tally, Top, is_missing
from mr_dask.kernel.buffers cimport Span, contents, from_utf8, table_hash
from mr_dask.kernel.columns cimport (
    CONSTANT, DICTS, INTEGERS, OBJECTS, REALS, STRINGS, TUPLES, is_null, string_at,
)
from mr_dask.kernel.values cimport get_value, put_value

from datetime import datetime, timedelta
from decimal import Decimal

from mr_dask.kernel.collector import pair_too_large

cdef enum:
    ACCUMULATOR_BYTES = 160
    # Python's objects take up to about this many times the bytes of their encoding.
    SWELLING = 8
    # What each kind of item adds to a digest, to tell apart those with the same bits.
    NO_ITEM = 0x51ed27
    REAL_ITEM = 0x2545f491

# These are immutable, and their repr is far quicker to make than their pickle.
cdef tuple SPELLED_OUT = (Decimal, datetime, timedelta)


cdef class States:
    """As they are, those of an aggregator whose accumulator takes one field of each value."""

    def __init__(self, aggregator, field, pickler, size_t max_value_size):
        self.aggregator, self.field, self.pickler = aggregator, field, pickler
        self.states, self.max_value_size = [], max_value_size
        self.encoded.set_ceiling(max_value_size)

    cdef int start(self) except -1:
        self.states.append(<Accumulator?>self.aggregator._accumulator())
        self.size += ACCUMULATOR_BYTES
        return 0

    cdef object take(self, uint32_t group):
        """A state as it crosses the shuffle. It is no longer held here."""
        state, self.states[group] = self.states[group], None
        return state.pack()

    cdef int add(self, uint32_t group, object value) except -1:
        if self.field is None:
            return add_item(self, group, value)
        return add_item(self, group, self.item_of(value))

    cdef int add_rows(self, uint32_t* groups, Column values, size_t first, size_t count) except -1:
        cdef Column items = self.column_of(values)
        cdef size_t at
        if items is not None and (items.kind == REALS or items.kind == INTEGERS):
            return add_numbers(self, groups, items, first, count)
        for at in range(count):
            if items is None:
                self.add(groups[at], self.value_at(values, first + at))
            else:
                add_item(self, groups[at], self.value_at(items, first + at))
        return 0

    cdef object item_of(self, object value):
        cdef PyObject* item
        if self.field is None:
            return value
        if type(value) is dict:
            item = PyDict_GetItem(value, self.field)
            if item:
                return <object>item
        elif type(value) is tuple and type(self.field) is int:
            if 0 <= self.field < len(<tuple>value):
                return (<tuple>value)[self.field]
        return self.aggregator._item_of(value)

    cdef Column column_of(self, Column values):
        """That of the field. None if it must be looked for in each row."""
        if self.field is None:
            return values
        if values.kind == DICTS:
            names = [(<Column>name).source for name in values.source[::2]]
            return dict(zip(names, values.source[1::2])).get(self.field)
        if values.kind == TUPLES and type(self.field) is int:
            if -len(values.source) <= self.field < len(values.source):
                return values.source[self.field]
        return None

    cdef object value_at(self, Column column, size_t row):
        if is_null(column, row):
            return None
        if column.kind == STRINGS:
            return from_utf8(string_at(column, row))
        if column.kind == OBJECTS or column.kind == CONSTANT:
            return column.source if column.kind == CONSTANT else column.source[row]
        self.encoded.truncate(0)
        column.write_value(row, self.encoded, self.pickler)
        return self.decode()

    cdef int encode(self, object value) except -1:
        self.encoded.truncate(0)
        try:
            put_value(value, self.encoded, self.pickler)
        except OverflowError:
            if self.encoded.hit_ceiling():
                raise pair_too_large(self.max_value_size) from None
            raise
        return digest_encoded(self)

    cdef object decode(self):
        cdef Span encoded = contents(self.encoded)
        return get_value(encoded, self.pickler)


cdef inline int digest_encoded(States states) except -1:
    states.digest = stir(states.digest, table_hash(states.encoded.data(), states.encoded.size()))
    return 0


cdef inline PyObject* state_at(States states, uint32_t group) noexcept:
    """Borrowed, since counting references would cost as much as adding does."""
    return PyList_GET_ITEM(states.states, group)


cdef int add_numbers(
    States states, uint32_t* groups, Column items, size_t first, size_t count
) except -1:
    cdef uint64_t digest = states.digest
    cdef size_t at, growth = 0
    cdef const int64_t* words = items.words + first
    cdef bint are_real = items.kind == REALS
    cdef PyObject* state
    for at in range(count):
        state = state_at(states, groups[at])
        if is_null(items, first + at):
            digest = stir(digest, 0) + NO_ITEM
        elif are_real:
            digest = stir(digest, words[at]) + REAL_ITEM
            growth += (<Accumulator>state).add_real((<double*>words)[at])
        else:
            digest = stir(digest, words[at])
            growth += (<Accumulator>state).add_integer(words[at])
    states.digest = digest
    states.size += growth
    return 0


cdef int add_item(States states, uint32_t group, object item) except -1:
    cdef PyObject* state = state_at(states, group)
    cdef int overflow
    cdef int64_t word
    cdef double real
    if type(item) is float:
        real = item
        memcpy(&word, &real, 8)
        states.digest = stir(states.digest, word) + REAL_ITEM
        states.size += (<Accumulator>state).add_real(real)
        return 0
    if type(item) is int:
        word = PyLong_AsLongLongAndOverflow(item, &overflow)
        if not overflow:
            states.digest = stir(states.digest, word)
            states.size += (<Accumulator>state).add_integer(word)
            return 0
    if is_missing(item):
        states.digest = stir(states.digest, 0) + NO_ITEM
        return 0
    if type(item) is str or type(item) is bytes:
        states.encode(item)
    elif type(item) in SPELLED_OUT:
        states.encode((type(item).__name__, repr(item)))
    else:
        states.encode(item)
        item = states.decode()
    cdef size_t growth = (<Accumulator>state).add_object(item)
    if growth:
        states.size += growth + states.encoded.size() * (1 if type(item) is str else SWELLING)
    return 0


@cython.final
cdef class CountStates(States):
    """Without a field, every value counts."""

    cdef int add(self, uint32_t group, object value) except -1:
        if self.field is None:
            (<Tally>state_at(self, group)).count += 1
        else:
            self.count(group, not is_missing(self.item_of(value)))
        return 0

    cdef int add_rows(self, uint32_t* groups, Column values, size_t first, size_t count) except -1:
        cdef Column items = self.column_of(values)
        cdef size_t at
        cdef PyObject* state
        if self.field is None:
            for at in range(count):
                state = state_at(self, groups[at])
                (<Tally>state).count += 1
            return 0
        for at in range(count):
            if items is None:
                self.add(groups[at], self.value_at(values, first + at))
            elif items.kind == OBJECTS or items.kind == CONSTANT:
                self.count(groups[at], not is_missing(self.value_at(items, first + at)))
            else:
                self.count(groups[at], not is_null(items, first + at))
        return 0

    cdef inline int count(self, uint32_t group, bint counts) except -1:
        self.digest = stir(self.digest, counts)
        (<Tally>state_at(self, group)).count += counts
        return 0


@cython.final
cdef class TopStates(States):
    """A value is copied only if its field ranks high enough."""

    cdef int add(self, uint32_t group, object value) except -1:
        rank = self.item_of(value)
        self.encode(value)
        return self.offer(group, rank)

    cdef int add_rows(self, uint32_t* groups, Column values, size_t first, size_t count) except -1:
        cdef Column ranks = self.column_of(values)
        cdef size_t at
        for at in range(count):
            if ranks is None:
                self.add(groups[at], self.value_at(values, first + at))
                continue
            rank = self.value_at(ranks, first + at)
            self.encoded.truncate(0)
            values.write_value(first + at, self.encoded, self.pickler)
            digest_encoded(self)
            self.offer(groups[at], rank)
        return 0

    cdef int offer(self, uint32_t group, object rank) except -1:
        cdef Top top = <Top?><object>state_at(self, group)
        if top.admits(rank):
            value = self.decode()
            self.size += top.add_object((self.item_of(value), value))
            self.size += SWELLING * self.encoded.size()
        return 0


@cython.final
cdef class UserStates(States):
    """Those of an aggregator in Python, which is taken to keep all that it is given."""

    cdef size_t start_size

    cdef int start(self) except -1:
        cdef uint64_t digest = self.digest
        state = self.aggregator.start()
        if not self.start_size:
            self.encode(state)
            self.start_size, self.digest = ACCUMULATOR_BYTES + 2 * self.encoded.size(), digest
        self.states.append(state)
        self.size += self.start_size
        return 0

    cdef object take(self, uint32_t group):
        state, self.states[group] = self.states[group], None
        return state

    cdef int add(self, uint32_t group, object value) except -1:
        self.encode(value)
        self.size += SWELLING * (4 + self.encoded.size())
        self.states[group] = self.aggregator.add(self.states[group], self.decode())
        return 0

    cdef int add_rows(self, uint32_t* groups, Column values, size_t first, size_t count) except -1:
        cdef size_t at
        for at in range(count):
            self.add(groups[at], self.value_at(values, first + at))
        return 0
