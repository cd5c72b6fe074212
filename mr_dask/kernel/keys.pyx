"""Keys as bytes whose memcmp order and equality are Python's.

A key becomes its *order* bytes, which alone are compared, and its *shape*, which says what equal
keys may differ in: 1, 1.0 or True, or the zone of an instant. Each field has a byte of shape, and
some have details after it. A shape that runs out reads as zeros, so the usual one is empty.

    number    a tag for the sign and width, the whole part, then 0, or 1 and the IEEE bits of the
              fraction rounded down; then 0, or 1 and all the digits of a fraction that no float
              equals; all inverted after the tag if negative
    datetime  microseconds since 1970, then 0, or 1 and the nanoseconds left over
    string    UTF-8 or raw bytes; inside a tuple, with 0 and 1 escaped, and then END
    tuple     its fields, then END
    reversed  DESCENDING, then the field with every bit inverted
"""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport fabs, isinf, isnan, modf, nextafter, signbit
from libc.string cimport memcpy

from mr_dask.kernel.buffers cimport (
    PyUnicode_IS_COMPACT_ASCII, ascii_span, contents, from_utf8, leading_zeros, span, span_of,
    take_bytes, to_bytes, to_utf8,
)

import math
import sys
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from zoneinfo import ZoneInfo

from mr_dask.core.attempt import current_attempt
from mr_dask.core.errors import UsageError
from mr_dask.core.keys import Descending
from mr_dask.core.plain import plain
from mr_dask.core.showing import brief

cdef enum:
    MAX_DEPTH = 100
    # In place of a width: the whole part is longer than 8 bytes, and its width follows.
    WIDE = 9
    ESCAPE = 0x01
    MAX_DECIMAL_EXPONENT = 10000
    # The nanoseconds of a day fit in this many bytes.
    DAY_WIDTH = 6

# FNV-1a, of the bytes up to `next`.
cdef struct Hasher:
    uint64_t code
    const uint8_t* next

cdef uint64_t SIGN_BIT = 1ULL << 63
cdef object EPOCH = datetime(1970, 1, 1)
cdef object MICROSECOND = timedelta(microseconds=1)


cdef int put_key(object key, Buffer& order, Buffer& shape, int depth) except -1:
    cdef size_t start
    if type(key) is str:
        shape.push(USUAL)
        if PyUnicode_IS_COMPACT_ASCII(key):
            return put_string(STR, ascii_span(key), order, depth)
        utf8 = to_utf8(key)
        put_string(STR, span_of(utf8), order, depth)
    elif type(key) is int or type(key) is bool:
        put_whole(key, order)
        shape.push(BOOL if type(key) is bool else USUAL)
    elif type(key) is bytes:
        put_string(BYTES, span_of(key), order, depth)
        shape.push(USUAL)
    elif type(key) is float:
        put_float(key, order, shape)
    elif key is None:
        order.push(NONE)
        shape.push(USUAL)
    elif depth >= MAX_DEPTH:
        raise UsageError(f"A key is nested more than {MAX_DEPTH} deep.\nFlatten its tuples.")
    elif type(key) is tuple:
        shape.push(USUAL)
        put_tuple(key, order, shape, depth)
    elif type(key) is Descending:
        order.push(DESCENDING)
        shape.push(USUAL)
        start = order.size()
        put_key(key.value, order, shape, depth + 1)
        invert_from(start, order)
    elif type(key) is date:
        put_time(DATE, (key - EPOCH.date()).days, order)
        shape.push(USUAL)
    elif type(key) is datetime:
        put_datetime(key, order, shape)
    else:
        put_rarer_key(key, order, shape, depth)
    return 0


cdef int put_rarer_key(object key, Buffer& order, Buffer& shape, int depth) except -1:
    cdef Buffer unused
    kind = type(key)
    if kind is Decimal:
        put_decimal(key, order)
        put_details(DECIMAL, str(key).encode(), shape)
    elif kind is timedelta:
        put_timedelta(key, 0, order)
        shape.push(USUAL)
    elif kind is time:
        put_time_of_day(key, order, shape)
    elif isinstance(key, Enum):
        pickled, is_itself, stand_in = current_attempt().key_types.describe_member(key)
        if is_itself:
            order.push(ENUM)
        put_key(stand_in, order, unused, depth + is_itself)
        put_details(MEMBER, pickled, shape)
    elif isinstance(key, tuple) and hasattr(kind, "_fields"):
        put_details(NAMED_TUPLE, current_attempt().key_types.describe_tuple(kind), shape)
        put_tuple(tuple(key), order, shape, depth)
    elif kind is loaded("uuid", "UUID"):
        order.push(UUID)
        order.push_big_endian(key.int >> 64, 8)
        order.push_big_endian(key.int & 0xffffffffffffffff, 8)
        shape.push(USUAL)
    elif kind is loaded("pandas", "Timestamp"):
        put_timestamp(key, order)
        put_pickled(key, shape)
    elif kind is loaded("pandas", "Timedelta"):
        put_timedelta(key, key.nanoseconds, order)
        put_pickled(key, shape)
    else:
        put_key(from_numpy(key), order, shape, depth)
    return 0


cdef object loaded(str module, str name):
    """No key can be of a class that has yet to be imported."""
    return getattr(sys.modules.get(module), name, None)


cdef int put_details(uint8_t emitted_as, bytes details, Buffer& shape) except -1:
    """Neither text nor a pickle ends in a zero, which the end of a shape would lose."""
    shape.push(emitted_as)
    shape.push_varint(len(details))
    shape.append(<char*>details, len(details))
    return 0


cdef int put_pickled(object key, Buffer& shape) except -1:
    return put_details(PICKLED, current_attempt().key_types.pickler.dumps(key), shape)


cdef inline int put_tuple(tuple fields, Buffer& order, Buffer& shape, int depth) except -1:
    order.push(TUPLE)
    for field in fields:
        put_key(field, order, shape, depth + 1)
    order.push(END)
    return 0


cdef int put_string(uint8_t tag, Span text, Buffer& order, int depth) except -1:
    cdef size_t at, start = 0
    order.push(tag)
    if depth == 0:
        order.append(text.data, text.size)
        return 0
    for at in range(text.size):
        if text.data[at] <= ESCAPE:
            order.append(text.data + start, at - start)
            order.push(ESCAPE)
            order.push(text.data[at] + 1)
            start = at + 1
    order.append(text.data + start, text.size - start)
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
        order.push(0)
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
    return put_any_number(overflow < 0, abs(number), 0, b"", order)


cdef int put_any_number(
    bint negative, object whole, double fraction, bytes digits, Buffer& order
) except -1:
    """As put_number, at any size. `digits` are those of a fraction a little above `fraction`."""
    cdef size_t width = (whole.bit_length() + 7) // 8
    cdef bytes magnitude = whole.to_bytes(width, "big")
    cdef int tag_width = width if width <= 8 else WIDE
    cdef uint64_t bits
    order.push(NEGATIVE - tag_width if negative else POSITIVE + tag_width)
    cdef size_t start = order.size()
    if tag_width == WIDE:
        order.push_big_endian(width, 4)
    order.append(<char*>magnitude, width)
    order.push(fraction != 0 or len(digits) != 0)
    if fraction or digits:
        memcpy(&bits, &fraction, 8)
        order.push_big_endian(bits, 8)
        order.push(len(digits) != 0)
    if digits:
        order.append(<char*>digits, len(digits))
        order.push(END)
    if negative:
        invert_from(start, order)
    return 0


cdef int put_decimal(object number, Buffer& order) except -1:
    if not number.is_finite():
        order.push(NAN if number.is_nan() else MINUS_INFINITY if number.is_signed() else INFINITY)
        return 0
    if abs(number.adjusted()) > MAX_DECIMAL_EXPONENT:
        raise UsageError(
            f"A key cannot be {brief(number)}: its exponent is beyond {MAX_DECIMAL_EXPONENT:,}.\n"
            "Use its text: str(key)."
        )
    numerator, denominator = number.as_integer_ratio()
    whole, rest = divmod(abs(numerator), denominator)
    nearest = rest / denominator
    above, below = nearest.as_integer_ratio()
    excess = above * denominator - rest * below
    digits = format(number, "f").partition(".")[2].rstrip("0").encode() if excess else b""
    fraction = nextafter(nearest, 0) if excess > 0 else nearest
    return put_any_number(numerator < 0, whole, fraction, digits, order)


cdef int put_float(double number, Buffer& order, Buffer& shape) except -1:
    cdef double whole
    cdef double fraction = modf(fabs(number), &whole)
    if isnan(number):
        order.push(NAN)
        shape.push(USUAL)
    elif isinf(number):
        order.push(INFINITY if number > 0 else MINUS_INFINITY)
        shape.push(USUAL)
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
    if tag == NAIVE_DATETIME or tag == AWARE_DATETIME:
        order.push(0)
    return 0


cdef int put_datetime(object moment, Buffer& order, Buffer& shape) except -1:
    cdef bytes zone
    wall_clock = moment.replace(tzinfo=None) - EPOCH
    offset = moment.utcoffset()
    shape.push(SECOND_FOLD if moment.fold else USUAL)
    if offset is None:
        return put_time(NAIVE_DATETIME, wall_clock // MICROSECOND, order)
    zone_name = moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None
    zone = f"{offset // MICROSECOND} {zone_name or ''}".encode()
    shape.push_varint(len(zone))
    shape.append(<char*>zone, len(zone))
    return put_time(AWARE_DATETIME, (wall_clock - offset) // MICROSECOND, order)


cdef int put_timestamp(object moment, Buffer& order) except -1:
    cdef Buffer unused
    if not date.min.year <= moment.year <= date.max.year:
        raise UsageError(
            f"A key cannot be {brief(moment)}: it is outside the years 1 to 9999.\n"
            "Use its text: str(key)."
        )
    put_datetime(moment.to_pydatetime(warn=False), order, unused)
    if moment.nanosecond:
        order.data()[order.size() - 1] = 1
        order.push_big_endian(moment.nanosecond, 2)
    return 0


cdef int put_time_of_day(object moment, Buffer& order, Buffer& shape) except -1:
    cdef int64_t seconds = (moment.hour * 60 + moment.minute) * 60 + moment.second
    cdef int64_t microseconds = seconds * 1000000 + <int64_t>moment.microsecond
    offset = moment.utcoffset()
    if offset is None:
        put_time(NAIVE_TIME, microseconds, order)
    else:
        put_time(AWARE_TIME, microseconds - <int64_t>(offset // MICROSECOND), order)
    if moment.tzinfo is not None:
        return put_pickled(moment, shape)
    shape.push(SECOND_FOLD if moment.fold else USUAL)
    return 0


cdef int put_timedelta(object length, int64_t nanoseconds, Buffer& order) except -1:
    cdef int64_t microseconds = <int64_t>length.seconds * 1000000 + <int64_t>length.microseconds
    put_time(TIMEDELTA, length.days, order)
    order.push_big_endian(microseconds * 1000 + nanoseconds, DAY_WIDTH)
    return 0


cdef void invert_from(size_t start, Buffer& order) noexcept:
    cdef size_t at
    for at in range(start, order.size()):
        order.data()[at] ^= 0xff


cdef object from_numpy(object key):
    """The Python value of a NumPy scalar. Anything else is not a key."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(key, (numpy.datetime64, numpy.timedelta64)):
        with suppress(ValueError, TypeError, ImportError):
            exact = plain(key)
            if isinstance(exact, numpy.generic):
                import pandas

                exact = (pandas.Timestamp if key.dtype.kind == "M" else pandas.Timedelta)(key)
                if exact.to_numpy() != key:
                    exact = None
            # A month or a year has no one length.
            if exact is not None and key.dtype.str[1:] not in ("m8[M]", "m8[Y]"):
                return exact
    elif numpy and isinstance(key, numpy.generic) and key.dtype.kind in "biufSU":
        if not isinstance(key.item(), numpy.generic):
            return key.item()
    raise UsageError(
        f"A key cannot be of type {type(key).__name__}: {brief(key)}.\n{remedy_for(key)}"
    )


cdef str remedy_for(object key):
    if type(key).__name__ in ("NaTType", "NAType"):
        return "Use None for a missing value."
    if isinstance(key, (list, tuple)) or getattr(key, "ndim", None) == 1:
        return "Use a plain tuple: tuple(key)."
    if isinstance(key, (set, frozenset)):
        return "Use a tuple: tuple(sorted(key))."
    if isinstance(key, dict):
        return "Use a tuple: tuple(sorted(key.items()))."
    if hasattr(key, "as_py"):
        return "Use its Python value: key.as_py()."
    for base in (str, bytes, int, float):
        if isinstance(key, base):
            return f"Use a plain {base.__name__}: {base.__name__}(key)."
    return "Use None, a number, str, bytes, a date or time, a UUID, an enum, or a tuple of these."


cdef object get_key(Span order, Span shape):
    cdef uint8_t tag = order.data[0] if order.size else END
    if tag == STR or tag == BYTES:
        if next_shape(shape) == MEMBER:
            return from_details(MEMBER, shape)
        order.take(1)
        return from_utf8(order) if tag == STR else to_bytes(order)
    key = get_field(order, shape, 0, 0)
    if order.size:
        raise ValueError("an encoded key has bytes after its end")
    return key


cdef object get_field(Span& order, Span& shape, uint8_t mask, int depth):
    """The next field. `mask` is 0xff inside an odd number of Descending, else 0."""
    cdef uint8_t emitted_as = next_shape(shape)
    if DECIMAL <= emitted_as <= MEMBER:
        skip_field(order, mask, depth, NULL)
        return from_details(emitted_as, shape)
    cdef uint8_t tag = order.take_byte() ^ mask
    if tag == STR or tag == BYTES:
        return get_nested_string(tag, order, mask)
    if NEGATIVE - WIDE <= tag <= POSITIVE + WIDE:
        return get_number(tag, order, emitted_as, mask)
    if tag == TUPLE and depth < MAX_DEPTH:
        kind = from_details(emitted_as, shape) if emitted_as == NAMED_TUPLE else None
        fields = []
        while order.size and order.data[0] != END ^ mask:
            fields.append(get_field(order, shape, mask, depth + 1))
        order.take(1)
        return tuple(fields) if kind is None else (<object>tuple).__new__(kind, fields)
    if tag == DESCENDING and depth < MAX_DEPTH:
        return Descending(get_field(order, shape, ~mask, depth + 1))
    if tag == NONE:
        return None
    if tag == NAN:
        return math.nan
    if tag == INFINITY or tag == MINUS_INFINITY:
        return math.inf if tag == INFINITY else -math.inf
    if DATE <= tag <= TIMEDELTA:
        return get_time(tag, order, shape, emitted_as == SECOND_FOLD, mask)
    if tag == UUID:
        import uuid

        high = get_unsigned(order, 8, mask)
        return uuid.UUID(int=<object>high << 64 | <object>get_unsigned(order, 8, mask))
    raise ValueError("an encoded key has an unknown tag")


cdef object from_details(uint8_t emitted_as, Span& shape):
    cdef bytes details = to_bytes(shape.take_sized())
    if emitted_as == DECIMAL:
        return Decimal(details.decode())
    key_types = current_attempt().key_types
    return key_types.pickler.loads(details) if emitted_as == PICKLED else key_types.find(details)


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
        order.take(1)
        memcpy(&fraction, &bits, 8)
        number += fraction
    if negative:
        number = -number
    if emitted_as == WHOLE_FLOAT:
        return float(number)
    if emitted_as == BOOL:
        return bool(number)
    return -0.0 if emitted_as == MINUS_ZERO else number


cdef object get_time(uint8_t tag, Span& order, Span& shape, int fold, uint8_t mask):
    since_epoch = <object><int64_t>(get_unsigned(order, 8, mask) ^ SIGN_BIT)
    if tag == DATE:
        return EPOCH.date() + timedelta(days=since_epoch)
    if tag == TIMEDELTA:
        return timedelta(since_epoch, 0, get_unsigned(order, DAY_WIDTH, mask) // 1000)
    if tag == NAIVE_TIME:
        return (EPOCH + MICROSECOND * since_epoch).time().replace(fold=fold)
    order.take(1)
    if tag == NAIVE_DATETIME:
        return (EPOCH + MICROSECOND * since_epoch).replace(fold=fold)
    microseconds, _, zone_name = from_utf8(shape.take_sized()).partition(" ")
    offset = MICROSECOND * int(microseconds)
    zone = ZoneInfo(zone_name) if zone_name else timezone(offset) if offset else UTC
    return (EPOCH + (MICROSECOND * since_epoch + offset)).replace(tzinfo=zone, fold=fold)


cdef int skip_field(Span& order, uint8_t mask, int depth, Hasher* hasher) except -1:
    cdef uint8_t tag = order.take_byte() ^ mask
    cdef int width = NEGATIVE - tag if tag <= NEGATIVE else tag - POSITIVE
    if depth > MAX_DEPTH:
        raise ValueError("an encoded key is nested too deep")
    if tag == STR or tag == BYTES:
        skip_text(order, mask)
    elif NEGATIVE - WIDE <= tag <= POSITIVE + WIDE:
        mask = ~mask if tag <= NEGATIVE else mask
        order.take(get_unsigned(order, 4, mask) if width == WIDE else width)
        if take_flag(order, mask, hasher if width == WIDE else NULL):
            order.take(8)
            if take_flag(order, mask, hasher):
                skip_text(order, mask)
    elif tag == TUPLE:
        while order.size and order.data[0] != END ^ mask:
            skip_field(order, mask, depth + 1, hasher)
        order.take(1)
    elif tag == DESCENDING or tag == ENUM:
        skip_field(order, ~mask if tag == DESCENDING else mask, depth + 1, hasher)
    elif tag == NAIVE_DATETIME or tag == AWARE_DATETIME:
        order.take(8)
        if take_flag(order, mask, hasher):
            order.take(2)
    elif DATE <= tag <= UUID:
        order.take(16 if tag == UUID else 8 + DAY_WIDTH if tag == TIMEDELTA else 8)
    return 0


cdef inline int skip_text(Span& order, uint8_t mask) except -1:
    while order.take_byte() != END ^ mask:
        pass
    return 0


cdef inline bint take_flag(Span& order, uint8_t mask, Hasher* hasher) except -1:
    """The byte that says whether more follows, which a `hasher` passes over."""
    cdef bint is_set = order.take_byte() != mask
    if hasher:
        hash_until(order.data - 1, hasher)
        hasher.next += 1
    return is_set


cdef inline void hash_until(const uint8_t* end, Hasher* hasher) noexcept:
    cdef uint64_t code = hasher.code
    cdef const uint8_t* at = hasher.next
    while at != end:
        code = (code ^ at[0]) * 0x100000001b3ULL
        at += 1
    hasher.code, hasher.next = code, end


cdef uint64_t mixing_hash(Span order, bint lacks_end) except? 0:
    """FNV-1a, then MurmurHash3's finaliser, without which the low bits are weak.

    It leaves out the flags that make room for Decimals and nanoseconds. Keys had their partitions
    before they had those. It is not for a key that is one string.
    """
    cdef Hasher hasher = Hasher(0xcbf29ce484222325ULL, order.data)
    order.take(lacks_end)
    while order.size:
        skip_field(order, 0, lacks_end, &hasher)
    hash_until(order.data, &hasher)
    cdef uint64_t code = (hasher.code ^ END) * 0x100000001b3ULL if lacks_end else hasher.code
    code = (code ^ code >> 33) * 0xff51afd7ed558ccdULL
    code = (code ^ code >> 33) * 0xc4ceb9fe1a85ec53ULL
    return code ^ code >> 33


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
        skip_field(rest, 0, 1, NULL)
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
