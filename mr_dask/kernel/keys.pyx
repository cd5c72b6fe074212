"""Keys as bytes whose memcmp order and equality are Python's.

A key becomes its *order* bytes, which alone are compared, and its *shape*, which says what equal
keys may differ in: 1, 1.0 or True, or the zone of an instant. A shape that runs out reads as
zeros, so the usual one is empty.

    number    a tag for the sign and width, the whole part, then END or 1 and the fraction's
              IEEE bits; all inverted after the tag if negative
    string    UTF-8 or raw bytes; inside a tuple, with 0 and 1 escaped, and then END
    tuple     its fields, then END
    reversed  DESCENDING, then the field with every bit inverted
"""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport fabs, isinf, isnan, modf, signbit
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from mr_dask.kernel.buffers cimport (
    PyUnicode_IS_COMPACT_ASCII, ascii_span, contents, from_utf8, leading_zeros, span, span_of,
    take_bytes, to_bytes, to_utf8,
)

import math
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from enum import Enum
from zoneinfo import ZoneInfo

from mr_dask.core.errors import UsageError
from mr_dask.core.keys import Descending
from mr_dask.core.showing import brief

cdef enum:
    MAX_DEPTH = 100
    # In place of a width: the whole part is longer than 8 bytes, and its width follows.
    WIDE = 9
    ESCAPE = 0x01

cdef uint64_t SIGN_BIT = 1ULL << 63
cdef object EPOCH = datetime(1970, 1, 1)
cdef object MICROSECOND = timedelta(microseconds=1)


cdef int put_key(object key, Buffer& order, Buffer& shape, int depth) except -1:
    cdef size_t start
    if type(key) is str:
        if PyUnicode_IS_COMPACT_ASCII(key):
            return put_string(STR, ascii_span(key), order, depth)
        utf8 = to_utf8(key)
        put_string(STR, span_of(utf8), order, depth)
    elif type(key) is int or type(key) is bool:
        put_whole(key, order)
        shape.push(BOOL if type(key) is bool else USUAL)
    elif type(key) is bytes:
        put_string(BYTES, span_of(key), order, depth)
    elif type(key) is float:
        put_float(key, order, shape)
    elif key is None:
        order.push(NONE)
    elif depth >= MAX_DEPTH:
        raise UsageError(f"A key is nested more than {MAX_DEPTH} deep.\nFlatten its tuples.")
    elif type(key) is tuple:
        order.push(TUPLE)
        for field in <tuple>key:
            put_key(field, order, shape, depth + 1)
        order.push(END)
    elif type(key) is Descending:
        order.push(DESCENDING)
        start = order.size()
        put_key(key.value, order, shape, depth + 1)
        invert_from(start, order)
    elif type(key) is date:
        put_time(DATE, (key - EPOCH.date()).days, order)
    elif type(key) is datetime:
        put_datetime(key, order, shape)
    else:
        put_key(from_numpy(key), order, shape, depth)
    return 0


cdef int put_string(uint8_t tag, Span text, Buffer& order, int depth) except -1:
    cdef size_t at
    order.push(tag)
    if depth == 0:
        order.append(text.data, text.size)
        return 0
    for at in range(text.size):
        if text.data[at] <= ESCAPE:
            order.push(ESCAPE)
            order.push(text.data[at] + 1)
        else:
            order.push(text.data[at])
    order.push(END)
    return 0


cdef int put_number(bint negative, uint64_t whole, double fraction, Buffer& order) except -1:
    cdef int width = 8 - leading_zeros(whole) // 8 if whole else 0
    cdef uint64_t bits
    order.push(NEGATIVE - width if negative else POSITIVE + width)
    cdef size_t start = order.size()
    order.push_big_endian(whole, width)
    order.push(fraction != 0)
    if fraction:
        memcpy(&bits, &fraction, 8)
        order.push_big_endian(bits, 8)
    if negative:
        invert_from(start, order)
    return 0


cdef int put_int(int64_t number, Buffer& order) except -1:
    return put_number(number < 0, -<uint64_t>number if number < 0 else number, 0, order)


cdef int put_whole(object number, Buffer& order) except -1:
    cdef int overflow
    cdef int64_t small = PyLong_AsLongLongAndOverflow(number, &overflow)
    if not overflow:
        return put_int(small, order)
    cdef size_t width = (number.bit_length() + 7) // 8
    if width <= 8:
        return put_number(overflow < 0, abs(number), 0, order)
    cdef bytes digits = abs(number).to_bytes(width, "big")
    order.push(NEGATIVE - WIDE if overflow < 0 else POSITIVE + WIDE)
    cdef size_t start = order.size()
    order.push_big_endian(width, 4)
    order.append(<char*>digits, width)
    if overflow < 0:
        invert_from(start, order)
    return 0


cdef int put_float(double number, Buffer& order, Buffer& shape) except -1:
    cdef double whole
    cdef double fraction = modf(fabs(number), &whole)
    if isnan(number):
        order.push(NAN)
    elif isinf(number):
        order.push(INFINITY if number > 0 else MINUS_INFINITY)
    else:
        if whole < <double>SIGN_BIT:
            put_number(number < 0, <uint64_t>whole, fraction, order)
        else:
            put_whole(int(number), order)
        if number == 0 and signbit(number):
            shape.push(MINUS_ZERO)
        else:
            shape.push(USUAL if fraction else WHOLE_FLOAT)
    return 0


cdef int put_time(uint8_t tag, int64_t since_epoch, Buffer& order) except -1:
    order.push(tag)
    order.push_big_endian(<uint64_t>since_epoch ^ SIGN_BIT, 8)
    return 0


cdef int put_datetime(object moment, Buffer& order, Buffer& shape) except -1:
    cdef bytes zone
    wall_clock = moment.replace(tzinfo=None) - EPOCH
    offset = moment.utcoffset()
    shape.push(moment.fold)
    if offset is None:
        return put_time(NAIVE_DATETIME, wall_clock // MICROSECOND, order)
    zone_name = moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None
    zone = f"{offset // MICROSECOND} {zone_name or ''}".encode()
    shape.push_varint(len(zone))
    shape.append(<char*>zone, len(zone))
    return put_time(AWARE_DATETIME, (wall_clock - offset) // MICROSECOND, order)


cdef void invert_from(size_t start, Buffer& order) noexcept:
    cdef size_t at
    for at in range(start, order.size()):
        order.data()[at] ^= 0xff


cdef object from_numpy(object key):
    """The Python value of a NumPy scalar. Anything else is not a key."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(key, numpy.datetime64):
        # item() would turn nanoseconds into a plain number.
        exact = key.astype("datetime64[us]") if isinstance(key.item(), int) else key
        if exact == key and isinstance(exact.item(), date):
            return exact.item()
    elif numpy and isinstance(key, numpy.generic) and key.dtype.kind in "biufSU":
        if not isinstance(key.item(), numpy.generic):
            return key.item()
    raise UsageError(
        f"A key cannot be of type {type(key).__name__}: {brief(key)}.\n{remedy_for(key)}"
    )


cdef str remedy_for(object key):
    if isinstance(key, Enum):
        return "Use its name or its value: key.name."
    if isinstance(key, (list, tuple)) or getattr(key, "ndim", None) == 1:
        return "Use a plain tuple: tuple(key)."
    if isinstance(key, (set, frozenset)):
        return "Use a tuple: tuple(sorted(key))."
    if isinstance(key, dict):
        return "Use a tuple: tuple(sorted(key.items()))."
    if hasattr(key, "to_pydatetime"):
        return "Use a plain datetime: key.to_pydatetime()."
    if hasattr(key, "as_py"):
        return "Use its Python value: key.as_py()."
    for plain in (str, bytes, int, float):
        if isinstance(key, plain):
            return f"Use a plain {plain.__name__}: {plain.__name__}(key)."
    return "Use None, int, float, str, bytes, date, datetime, or a tuple of these."


cdef object get_key(Span order, Span shape):
    cdef uint8_t tag = order.data[0] if order.size else END
    if tag == STR or tag == BYTES:
        order.take(1)
        return from_utf8(order) if tag == STR else to_bytes(order)
    key = get_field(order, shape, 0, 0)
    if order.size:
        raise ValueError("an encoded key has bytes after its end")
    return key


cdef object get_field(Span& order, Span& shape, uint8_t mask, int depth):
    """The next field. `mask` is 0xff inside an odd number of Descending, else 0."""
    cdef uint8_t tag = order.take_byte() ^ mask
    if tag == STR or tag == BYTES:
        return get_nested_string(tag, order, mask)
    if NEGATIVE - WIDE <= tag <= POSITIVE + WIDE:
        return get_number(tag, order, next_shape(shape), mask)
    if tag == TUPLE and depth < MAX_DEPTH:
        fields = []
        while order.size and order.data[0] != END ^ mask:
            fields.append(get_field(order, shape, mask, depth + 1))
        order.take(1)
        return tuple(fields)
    if tag == DESCENDING and depth < MAX_DEPTH:
        return Descending(get_field(order, shape, ~mask, depth + 1))
    if tag == NONE:
        return None
    if tag == NAN:
        return math.nan
    if tag == INFINITY or tag == MINUS_INFINITY:
        return math.inf if tag == INFINITY else -math.inf
    if DATE <= tag <= AWARE_DATETIME:
        return get_time(tag, <int64_t>(get_unsigned(order, 8, mask) ^ SIGN_BIT), shape)
    raise ValueError("an encoded key has an unknown tag")


cdef inline uint8_t next_shape(Span& shape) except? 0xff:
    return shape.take_byte() if shape.size else 0


cdef uint64_t get_unsigned(Span& order, int width, uint8_t mask) except? 0:
    cdef uint64_t number = 0
    for _ in range(width):
        number = number << 8 | (order.take_byte() ^ mask)
    return number


cdef object get_nested_string(uint8_t tag, Span& order, uint8_t mask):
    cdef Buffer text
    cdef uint8_t byte = order.take_byte() ^ mask
    while byte != END:
        text.push((order.take_byte() ^ mask) - 1 if byte == ESCAPE else byte)
        byte = order.take_byte() ^ mask
    return from_utf8(contents(text)) if tag == STR else to_bytes(contents(text))


cdef object get_number(uint8_t tag, Span& order, uint8_t emitted_as, uint8_t mask):
    cdef bint negative = tag <= NEGATIVE
    cdef int width = NEGATIVE - tag if negative else tag - POSITIVE
    cdef uint64_t bits
    cdef double fraction
    if negative:
        mask = ~mask
    if width == WIDE:
        digits = to_bytes(order.take(get_unsigned(order, 4, mask)))
        number = int.from_bytes(bytes([digit ^ mask for digit in digits]), "big")
    else:
        number = get_unsigned(order, width, mask)
        if order.take_byte() ^ mask:
            bits = get_unsigned(order, 8, mask)
            memcpy(&fraction, &bits, 8)
            number += fraction
    if negative:
        number = -number
    if emitted_as == WHOLE_FLOAT:
        return float(number)
    if emitted_as == BOOL:
        return bool(number)
    return -0.0 if emitted_as == MINUS_ZERO else number


cdef object get_time(uint8_t tag, int64_t since_epoch, Span& shape):
    if tag == DATE:
        return EPOCH.date() + timedelta(days=since_epoch)
    fold = next_shape(shape)
    if tag == NAIVE_DATETIME:
        return (EPOCH + MICROSECOND * since_epoch).replace(fold=fold)
    microseconds, _, zone_name = from_utf8(shape.take_sized()).partition(" ")
    offset = MICROSECOND * int(microseconds)
    zone = ZoneInfo(zone_name) if zone_name else timezone(offset) if offset else UTC
    return (EPOCH + (MICROSECOND * since_epoch + offset)).replace(tzinfo=zone, fold=fold)


cdef int skip_field(Span& order, uint8_t mask, int depth) except -1:
    cdef uint8_t tag = order.take_byte() ^ mask
    cdef int width = NEGATIVE - tag if tag <= NEGATIVE else tag - POSITIVE
    if depth > MAX_DEPTH:
        raise ValueError("an encoded key is nested too deep")
    if tag == STR or tag == BYTES:
        while order.take_byte() != END ^ mask:
            pass
    elif NEGATIVE - WIDE <= tag <= POSITIVE + WIDE:
        mask = ~mask if tag <= NEGATIVE else mask
        order.take(get_unsigned(order, 4, mask) if width == WIDE else width)
        if width != WIDE and order.take_byte() ^ mask:
            order.take(8)
    elif tag == TUPLE:
        while order.size and order.data[0] != END ^ mask:
            skip_field(order, mask, depth + 1)
        order.take(1)
    elif tag == DESCENDING:
        skip_field(order, ~mask, depth + 1)
    elif DATE <= tag <= AWARE_DATETIME:
        order.take(8)
    return 0


cdef Span group_of(Span order, int fields) except *:
    """The order bytes of key[:fields], less its END; the whole key if `fields` is 0."""
    cdef Span rest = order
    if not fields:
        return order
    if rest.take_byte() != TUPLE:
        raise UsageError(
            "With group_prefix every key must be a tuple, and one is not.\n"
            "Yield ((group, sort_field), value)."
        )
    while fields and rest.size and rest.data[0] != END:
        skip_field(rest, 0, 1)
        fields -= 1
    return span(order.data, order.size - rest.size)


cdef object get_group(Span order, Span shape, int fields):
    key = get_key(order, shape)
    return key[:fields] if fields else key


def encode_key(key):
    """A key's order bytes and its shape."""
    cdef Buffer order, shape
    put_key(key, order, shape, 0)
    return take_bytes(order), take_bytes(shape)


def decode_key(bytes order not None, bytes shape not None):
    return get_key(span_of(order), span_of(shape))
