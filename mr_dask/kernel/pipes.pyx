"""Pairs to lines and lines to pairs, as Hadoop Streaming's commands read and write them."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcmp, memcpy

from mr_dask.kernel.buffers cimport Buffer, Span, contents, span, span_of, to_bytes


def join_pairs(pairs, bytes separator not None, size_t block_size):
    """Blocks of whole lines, each `key separator value LF`. What is not bytes goes by `str`."""
    cdef Buffer block
    cdef Span between = span_of(separator)
    for key, value in pairs:
        put_line(as_bytes(key), between, as_bytes(value), block)
        if block.size() >= block_size:
            yield to_bytes(contents(block))
            block.truncate(0)
    if block.size():
        yield to_bytes(contents(block))


cdef inline bytes as_bytes(object field):
    return <bytes>field if type(field) is bytes else str(field).encode()


cdef inline int put_line(bytes key, Span separator, bytes value, Buffer& block) except -1:
    cdef Span first = span_of(key), second = span_of(value)
    cdef uint8_t* to = block.extend(first.size + separator.size + second.size + 1)
    memcpy(to, first.data, first.size)
    memcpy(to + first.size, separator.data, separator.size)
    memcpy(to + first.size + separator.size, second.data, second.size)
    to[first.size + separator.size + second.size] = b"\n"
    return 0


def split_pairs(bytes lines not None, bytes separator not None, size_t key_fields):
    """Each line's key and value. The key ends at the `key_fields`th separator, or with the line."""
    cdef Span rest = span_of(lines), between = separator_of(separator), key, value
    while rest.size:
        take_line(rest, between, key_fields, &key, &value)
        yield to_bytes(key), to_bytes(value)


def split_columns(bytes lines not None, bytes separator not None, size_t key_fields):
    """The same keys, and the same values, each as the offsets and data of an Arrow array."""
    cdef Span rest = span_of(lines), between = separator_of(separator), key, value
    cdef Buffer key_ends, keys, value_ends, values
    with nogil:
        put_item(span(NULL, 0), keys, key_ends)
        put_item(span(NULL, 0), values, value_ends)
        while rest.size:
            take_line(rest, between, key_fields, &key, &value)
            put_item(key, keys, key_ends)
            put_item(value, values, value_ends)
    return (
        (to_bytes(contents(key_ends)), to_bytes(contents(keys))),
        (to_bytes(contents(value_ends)), to_bytes(contents(values))),
    )


cdef Span separator_of(bytes separator) except *:
    if not separator or b"\n" in separator or b"\r" in separator:
        raise ValueError("a separator is empty, or holds a line break")
    return span_of(separator)


cdef inline int put_item(Span item, Buffer& data, Buffer& ends) except -1 nogil:
    data.append(item.data, item.size)
    (<int64_t*>ends.extend(sizeof(int64_t)))[0] = data.size()
    return 0


cdef inline void take_line(
    Span& rest, Span separator, size_t key_fields, Span* key, Span* value
) noexcept nogil:
    """A line ends with LF, CR, CRLF or the data."""
    cdef size_t at = 0, value_start = 0
    while at < rest.size and rest.data[at] != b"\n" and rest.data[at] != b"\r":
        if rest.data[at] == separator.data[0] and key_fields and stands_at(separator, rest, at):
            at += separator.size
            key_fields -= 1
            if not key_fields:
                value_start = at
        else:
            at += 1
    key[0] = span(rest.data, value_start - separator.size if value_start else at)
    value[0] = span(rest.data + value_start, at - value_start if value_start else 0)
    if at + 1 < rest.size and rest.data[at] == b"\r" and rest.data[at + 1] == b"\n":
        at += 1
    at = min(at + 1, rest.size)
    rest.data += at
    rest.size -= at


cdef inline bint stands_at(Span separator, Span text, size_t at) noexcept nogil:
    return separator.size == 1 or (
        separator.size <= text.size - at
        and memcmp(text.data + at, separator.data, separator.size) == 0
    )
