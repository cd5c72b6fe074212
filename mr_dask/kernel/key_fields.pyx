"""Parts of a text key, chosen as by `sort -k`, to partition or order by as Hadoop does."""

from libc.stdint cimport int8_t, uint8_t, uint32_t
from libc.string cimport memcmp
from libcpp.vector cimport vector

from mr_dask.kernel.buffers cimport Buffer, Span, contents, span, span_of, to_bytes

cdef enum:
    # The first byte of a part's order bytes.
    MISSING = 0
    NEGATIVE = 1
    ZERO = 2
    POSITIVE = 3
    TEXT = 4
    END = 0
    ESCAPE = 1

# Fields and characters count from 1. A last field or character of 0 means "to the end".
cdef struct Part:
    size_t first_field, first_char, last_field, last_char
    bint numeric, reverse


cdef class KeyFields:
    cdef vector[Part] parts
    cdef bytes separator
    cdef list given

    def __init__(self, parts, bytes separator not None):
        self.given, self.separator = [tuple(part) for part in parts], separator
        if not separator or not all(part[0] and part[1] for part in self.given):
            raise ValueError("the separator is empty, or a part starts at 0")
        for first_field, first_char, last_field, last_char, numeric, reverse in self.given:
            self.parts.push_back(
                Part(first_field, first_char, last_field, last_char, numeric, reverse)
            )

    def __reduce__(self):
        return KeyFields, (self.given, self.separator)

    def partition_of(self, bytes key not None, uint32_t partitions):
        cdef uint32_t code = 0
        cdef Span text
        cdef size_t at
        for part in self.parts:
            if find_part(part, span_of(key), span_of(self.separator), &text):
                for at in range(text.size):
                    code = 31 * code + <int8_t>text.data[at]
        return (code & 0x7fffffff) % max(partitions, 1)

    def order_of(self, bytes key not None):
        """Bytes that sort as the key should. Those of one key never begin those of another."""
        cdef Buffer order
        cdef Span text
        cdef size_t start
        for part in self.parts:
            start = order.size()
            if not find_part(part, span_of(key), span_of(self.separator), &text):
                order.push(MISSING)
            elif part.numeric:
                put_number(text, order)
            else:
                put_text(text, order)
            if part.reverse:
                invert_from(start, order)
        return to_bytes(contents(order))


cdef bint find_part(Part part, Span key, Span separator, Span* text) noexcept:
    """As in Hadoop, characters are bytes, and a count of them may run on into later fields."""
    cdef size_t start = field_start(key, separator, part.first_field) + part.first_char - 1
    cdef size_t end = key.size
    if start >= key.size:
        return False
    if part.last_field and part.last_char:
        end = field_start(key, separator, part.last_field) + part.last_char
    elif part.last_field:
        end = field_start(key, separator, part.last_field + 1) - separator.size
    text[0] = span(key.data + start, max(start, min(end, key.size)) - start)
    return True


cdef size_t field_start(Span key, Span separator, size_t field) noexcept:
    """A field that the key lacks starts one separator past its end."""
    cdef size_t at = 0
    while field > 1:
        if at + separator.size > key.size:
            return key.size + separator.size
        if memcmp(key.data + at, separator.data, separator.size) == 0:
            at += separator.size
            field -= 1
        else:
            at += 1
    return at


cdef int put_text(Span text, Buffer& order) except -1:
    cdef size_t at
    order.push(TEXT)
    for at in range(text.size):
        if text.data[at] <= ESCAPE:
            order.push(ESCAPE)
        order.push(text.data[at] + (text.data[at] <= ESCAPE))
    order.push(END)
    return 0


cdef int put_number(Span text, Buffer& order) except -1:
    """A number is a minus sign, digits, a point and digits, each if present. The rest is lost."""
    cdef bint negative = take_if(text, b"-")
    while take_if(text, b"0"):
        pass
    cdef Span whole = take_digits(text)
    cdef Span fraction = take_digits(text) if take_if(text, b".") else span(NULL, 0)
    while fraction.size and fraction.data[fraction.size - 1] == b"0":
        fraction.size -= 1
    if not whole.size and not fraction.size:
        order.push(ZERO)
        return 0
    order.push(NEGATIVE if negative else POSITIVE)
    cdef size_t start = order.size()
    order.push_big_endian(whole.size, 4)
    order.append(whole.data, whole.size)
    order.append(fraction.data, fraction.size)
    order.push(END)
    if negative:
        invert_from(start, order)
    return 0


cdef bint take_if(Span& text, uint8_t byte) except -1:
    if not text.size or text.data[0] != byte:
        return False
    text.take(1)
    return True


cdef Span take_digits(Span& text) except *:
    cdef size_t count = 0
    while count < text.size and b"0" <= text.data[count] <= b"9":
        count += 1
    return text.take(count)


cdef void invert_from(size_t start, Buffer& order) noexcept:
    cdef size_t at
    for at in range(start, order.size()):
        order.data()[at] ^= 0xff
