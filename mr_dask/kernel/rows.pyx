"""Between records and Arrow batches: gathers and weighs rows, and makes them from columns."""

from cpython.unicode cimport PyUnicode_GET_LENGTH

cdef enum:
    MAX_DEPTH = 32
    NUMBER_BYTES = 8


cdef class Scale:
    """A rough size in Arrow, where every dict has a cell for each name that any of them has."""

    cdef size_t contents, dicts, limit
    cdef set names

    cdef inline bint is_full(self) except -1:
        return self.contents + NUMBER_BYTES * self.dicts * len(self.names) >= self.limit

    cdef int add(self, object value, int depth) except -1:
        if type(value) is int or type(value) is float or value is None:
            self.contents += NUMBER_BYTES
        elif isinstance(value, str):
            self.contents += PyUnicode_GET_LENGTH(value) + NUMBER_BYTES
        elif isinstance(value, (bytes, bytearray)):
            self.contents += len(value) + NUMBER_BYTES
        elif depth > MAX_DEPTH or self.contents >= self.limit:
            self.contents = self.limit
        elif isinstance(value, dict):
            self.dicts += 1
            for name, item in (<dict>value).items():
                self.names.add(name)
                self.add(item, depth + 1)
        elif isinstance(value, (list, tuple, set, frozenset)):
            for item in value:
                self.add(item, depth + 1)
        elif getattr(value, "dtype", None) == "O":
            self.add(value.tolist(), depth + 1)
        else:
            self.contents += <size_t>getattr(value, "nbytes", NUMBER_BYTES)
        return 0


def take_rows(records, attempt, size_t max_rows, size_t max_bytes):
    """The keys, values and offsets of the next records, up to the one that reaches a limit."""
    cdef list keys = [], values = [], offsets = []
    cdef Scale scale = Scale()
    scale.limit, scale.names = max_bytes, set()
    for key, value in records:
        keys.append(key)
        values.append(value)
        record_offset = attempt.record_offset
        offsets.append(None if record_offset is None else record_offset())
        scale.add(key, 0)
        scale.add(value, 0)
        if <size_t>len(keys) >= max_rows or scale.is_full():
            break
    return keys, values, offsets


def rows_of_columns(tuple names not None, list columns not None, Py_ssize_t count):
    """Each row as a dict, made only when it is wanted, so that it dies young."""
    cdef dict blank = dict.fromkeys(names), row
    cdef Py_ssize_t at, index
    for at in range(count):
        row = blank.copy()
        for index in range(len(names)):
            row[names[index]] = (<list?>columns[index])[at]
        yield row
