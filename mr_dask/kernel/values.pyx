"""Values as bytes: each is its size, a tag, and its contents.

The common types are written directly. A value with anything else in it goes whole to `pickler`,
which has `dumps` and `loads`, so that objects which refer to each other still do.
"""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport SIZE_MAX, uint64_t
from libc.string cimport memcpy, memmove

from mr_dask.kernel.buffers cimport (
    LARGE, PyUnicode_IS_COMPACT_ASCII, ascii_span, compare, contents, copy_bytes, from_utf8, span,
    span_of, take_bytes, to_bytes, to_utf8,
)

from datetime import date, datetime, timedelta
from enum import Enum
from numbers import Number

from mr_dask.core.keys import Descending

cdef enum:
    # Deeper values, and so all that contain themselves, are pickled whole.
    MAX_DEPTH = 16
    NAMES_KEPT = 256
    NAMES_PER_DEPTH = 64
    LONGEST_NAME_KEPT = 64

cdef object EPOCH = datetime(1970, 1, 1)
cdef object MICROSECOND = timedelta(microseconds=1)
cdef list latest_names = [""] * NAMES_KEPT
cdef tuple RARER_IMMUTABLES = (date, timedelta, Enum, Number)


cdef int put_value(object value, Buffer& out, object pickler) except -1:
    cdef size_t start = out.size()
    cdef bytes pickled
    if not put_plain(value, out, 0):
        out.truncate(start)
        pickled = pickler.dumps(value)
        put_blob(V_PICKLE, span_of(pickled), out)
    return 0


cdef bint put_plain(object value, Buffer& out, int depth) except -1:
    """False if the value must be pickled."""
    cdef int overflow
    cdef int64_t number
    if type(value) is int:
        number = PyLong_AsLongLongAndOverflow(value, &overflow)
        if overflow:
            return False
        put_integer(V_INT, number, out)
    elif type(value) is str:
        if PyUnicode_IS_COMPACT_ASCII(value):
            put_blob(V_STR, ascii_span(value), out)
        else:
            utf8 = to_utf8(value)
            put_blob(V_STR, span_of(utf8), out)
    elif type(value) is bytes:
        put_blob(V_BYTES, span_of(value), out)
    elif type(value) is float:
        put_double(value, out)
    elif value is None or type(value) is bool:
        put_blob(V_NONE if value is None else V_TRUE if value else V_FALSE, span(NULL, 0), out)
    elif type(value) is tuple or type(value) is list or type(value) is dict:
        return depth < MAX_DEPTH and put_container(value, out, depth + 1)
    elif type(value) is date:
        put_integer(V_DATE, (value - EPOCH.date()).days, out)
    elif type(value) is datetime and value.tzinfo is None and not value.fold:
        put_integer(V_DATETIME, (value - EPOCH) // MICROSECOND, out)
    else:
        return False
    return True


cdef bint put_container(object items, Buffer& out, int depth) except -1:
    cdef size_t start
    if type(items) is dict:
        start = open_value(V_DICT, out)
        for key, item in (<dict>items).items():
            if not (put_plain(key, out, depth) and put_plain(item, out, depth)):
                return False
    else:
        start = open_value(V_TUPLE if type(items) is tuple else V_LIST, out)
        for item in items:
            if not put_plain(item, out, depth):
                return False
    close_value(start, out)
    return True


cdef int put_double(double number, Buffer& out) except -1 nogil:
    return put_blob(V_FLOAT, span(&number, 8), out)


cdef int put_blob(uint8_t tag, Span data, Buffer& out) except -1 nogil:
    cdef uint8_t* to
    if data.size < 0x7f:
        to = out.extend(2 + data.size)
        to[0], to[1] = 1 + data.size, tag
        copy_bytes(to + 2, data.data, data.size)
        return 0
    out.push_varint(1 + data.size)
    out.push(tag)
    out.append(data.data, data.size)
    return 0


cdef size_t open_value(uint8_t tag, Buffer& out) except? 0:
    """Begin a value of unknown size. Pass what this returns to close_value."""
    out.push(0)
    out.push(tag)
    return out.size() - 2


cdef int close_value(size_t start, Buffer& out) except -1:
    cdef size_t size = out.size() - start - 1
    cdef Buffer header
    if size < 0x80:
        out.data()[start] = size
        return 0
    header.push_varint(size)
    out.extend(header.size() - 1)
    memmove(out.data() + start + header.size(), out.data() + start + 1, size)
    memcpy(out.data() + start, header.data(), header.size())
    return 0


cdef object get_value(Span& values, object pickler):
    """Take the first of `values`."""
    return get_nested(values, pickler, 0)


cdef inline object get_nested(Span& values, object pickler, int depth):
    """The commonest types are apart from the rest, so that this is small enough to inline."""
    cdef Span value = values.take_sized()
    cdef uint8_t tag = value.take_byte()
    if tag == V_INT:
        return get_integer(value)
    if tag == V_STR:
        return from_utf8(value)
    if tag == V_TUPLE and depth <= MAX_DEPTH:
        return get_tuple(value, pickler, depth + 1)
    return get_other(tag, value, pickler, depth)


cdef object get_other(uint8_t tag, Span value, object pickler, int depth):
    cdef double number
    if tag == V_BYTES:
        return to_bytes(value)
    if tag == V_FLOAT:
        memcpy(&number, value.take(8).data, 8)
        return number
    if tag <= V_TRUE:
        return None if tag == V_NONE else tag == V_TRUE
    if tag == V_DATE:
        return EPOCH.date() + timedelta(days=get_integer(value))
    if tag == V_DATETIME:
        return EPOCH + MICROSECOND * get_integer(value)
    if tag == V_PICKLE:
        return pickler.loads(to_bytes(value))
    if tag > V_DICT or depth > MAX_DEPTH:
        raise ValueError("an encoded value has an unknown tag, or is nested too deep")
    if tag == V_DICT:
        return get_dict(value, pickler, depth + 1)
    items = []
    while value.size:
        items.append(get_nested(value, pickler, depth + 1))
    return items


cdef tuple get_tuple(Span fields, object pickler, int depth):
    cdef Span rest = fields
    cdef Py_ssize_t count = 0, at
    while rest.size:
        rest.take_sized()
        count += 1
    cdef tuple found = PyTuple_New(count)
    for at in range(count):
        field = get_nested(fields, pickler, depth)
        Py_INCREF(field)
        PyTuple_SET_ITEM(found, at, field)
    return found


cdef dict get_dict(Span items, object pickler, int depth):
    cdef dict found = {}
    cdef size_t place = NAMES_PER_DEPTH * depth
    while items.size:
        name = get_name(items, place % NAMES_KEPT, pickler, depth)
        found[name] = get_nested(items, pickler, depth)
        place += 1
    return found


cdef inline object get_name(Span& items, size_t place, object pickler, int depth):
    """Rows repeat their names, so the last one seen at each place is kept, with its hash."""
    cdef Span rest = items
    cdef Span text = rest.take_sized()
    if text.take_byte() != V_STR or text.size > LONGEST_NAME_KEPT:
        return get_nested(items, pickler, depth)
    items.take_sized()
    name = latest_names[place]
    if compare(ascii_span(name), text):
        name = from_utf8(text)
        if PyUnicode_IS_COMPACT_ASCII(name):
            latest_names[place] = name
    return name


cdef inline int64_t get_integer(Span digits) noexcept:
    cdef uint64_t zigzag = 0
    while digits.size:
        digits.size -= 1
        zigzag = zigzag << 8 | digits.data[digits.size]
    return (zigzag >> 1) ^ -(zigzag & 1)


cdef bint is_immutable(object value, int depth) except -1:
    kind = type(value)
    if kind is str or kind is int or kind is float or kind is bytes or kind is bool:
        return True
    if kind is list or kind is dict or depth >= MAX_DEPTH:
        return False
    if kind is tuple:
        for item in <tuple>value:
            if not is_immutable(item, depth + 1):
                return False
        return True
    if kind is Descending:
        return is_immutable(value.value, depth + 1)
    return value is None or isinstance(value, RARER_IMMUTABLES)


def snapshot(value, pickler):
    """The value as it is now, whatever is done to the original later."""
    cdef Buffer out
    if is_immutable(value, 0):
        return value
    out.set_ceiling(LARGE)
    try:
        put_value(value, out, pickler)
    except OverflowError:
        if not out.hit_ceiling():
            raise
        # A pickle holds a repeated string only once.
        out.release()
        return pickler.loads(pickler.dumps(value))
    cdef Span encoded = contents(out)
    return get_value(encoded, pickler)


def encode_values(values, pickler, size_t limit, size_t enough=SIZE_MAX):
    """The values one after another, each as it was when it came; None past `limit` bytes.

    It takes no more values once it has `enough` bytes.
    """
    cdef Buffer out
    out.set_ceiling(limit)
    try:
        for value in values:
            put_value(value, out, pickler)
            if out.size() >= enough:
                break
    except OverflowError:
        if not out.hit_ceiling():
            raise
        return None
    return take_bytes(out) if out.size() <= limit else None


def decode_values(bytes encoded not None, pickler):
    """The values that were encoded one after another."""
    cdef Span values = span_of(encoded)
    while values.size:
        yield get_value(values, pickler)
