"""Arrow arrays, read in place, giving the same bytes as their Python values would."""

from libc.stdint cimport uintptr_t

from mr_dask.kernel cimport keys, values


cdef class Column:
    """`length` rows of `source`, whose type depends on `kind`.

    TUPLES and DICTS take a list of Columns (a dict's alternate names and values), REVERSED (for
    keys only) one Column, OBJECTS a list, and CONSTANT the one value. The rest take a valid Arrow
    array with 64-bit items or offsets.
    """

    def __init__(self, Kind kind, source, size_t length):
        self.kind, self.source, self.length = kind, source, length
        if kind >= TUPLES:
            return
        addresses = [buffer.address if buffer else 0 for buffer in source.buffers()]
        self.first = source.offset
        self.validity = <uint8_t*><uintptr_t>(addresses[0] if source.null_count else 0)
        self.words = <int64_t*><uintptr_t>addresses[1] + self.first
        self.text = <uint8_t*><uintptr_t>addresses[-1]

    cdef int write_key(self, size_t row, Buffer& order, Buffer& shape, int depth) except -1:
        cdef size_t start
        if is_null(self, row):
            return keys.put_key(None, order, shape, depth)
        if self.kind == REALS:
            return keys.put_float((<double*>self.words)[row], order, shape)
        if self.kind == CONSTANT or self.kind == OBJECTS:
            key = self.source if self.kind == CONSTANT else self.source[row]
            return keys.put_key(key, order, shape, depth)
        shape.push(keys.BOOL if self.kind == BOOLEANS else keys.USUAL)
        if self.kind == STRINGS or self.kind == BINARIES:
            keys.put_string(
                keys.STR if self.kind == STRINGS else keys.BYTES, string_at(self, row), order, depth
            )
        elif self.kind == INTEGERS or self.kind == BOOLEANS:
            keys.put_int(self.words[row], order)
        elif self.kind == DATES:
            keys.put_time(keys.DATE, self.words[row], order)
        elif self.kind == DATETIMES:
            keys.put_time(keys.NAIVE_DATETIME, self.words[row], order)
        elif self.kind == TUPLES:
            order.push(keys.TUPLE)
            for field in <list>self.source:
                (<Column>field).write_key(row, order, shape, depth + 1)
            order.push(keys.END)
        elif self.kind == REVERSED:
            order.push(keys.DESCENDING)
            start = order.size()
            (<Column>self.source).write_key(row, order, shape, depth + 1)
            keys.invert_from(start, order)
        else:
            raise TypeError("a column of dicts cannot be keys")
        return 0

    cdef int write_value(self, size_t row, Buffer& out, object pickler) except -1:
        cdef size_t start
        if is_null(self, row):
            values.put_value(None, out, pickler)
        elif self.kind == STRINGS:
            values.put_blob(values.V_STR, string_at(self, row), out)
        elif self.kind == BINARIES:
            values.put_blob(values.V_BYTES, string_at(self, row), out)
        elif self.kind == INTEGERS:
            values.put_integer(values.V_INT, self.words[row], out)
        elif self.kind == BOOLEANS:
            values.put_value(self.words[row] != 0, out, pickler)
        elif self.kind == REALS:
            values.put_double((<double*>self.words)[row], out)
        elif self.kind == DATES:
            values.put_integer(values.V_DATE, self.words[row], out)
        elif self.kind == DATETIMES:
            values.put_integer(values.V_DATETIME, self.words[row], out)
        elif self.kind == TUPLES or self.kind == DICTS:
            start = values.open_value(values.V_TUPLE if self.kind == TUPLES else values.V_DICT, out)
            for field in <list>self.source:
                (<Column>field).write_value(row, out, pickler)
            values.close_value(start, out)
        else:
            value = self.source if self.kind == CONSTANT else self.source[row]
            values.put_value(value, out, pickler)
        return 0
