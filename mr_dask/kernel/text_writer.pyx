"""Turns pairs into lines of text, with no Python call for ASCII text, bytes and small int."""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsEncodedString
from libc.stdint cimport uint8_t

from mr_dask.kernel.buffers cimport (
    Buffer, PyUnicode_IS_COMPACT_ASCII, Span, ascii_span, span_of, take_bytes,
)

from mr_dask.core.errors import UsageError
from mr_dask.core.plain import unabridged
from mr_dask.core.showing import brief


cdef extern from *:
    """
    // For fields as short as most are, two calls of memchr would cost more than all the rest.
    static inline bool has_line_break(const uint8_t* text, size_t size) {
      typedef uint8_t Lanes __attribute__((vector_size(16)));
      uint64_t found[2] = {0, 0};
      if (size < sizeof(Lanes)) {
        for (size_t at = 0; at < size; ++at) found[0] |= (text[at] == 10) | (text[at] == 13);
        return found[0];
      }
      Lanes lanes, breaks = {};
      for (size_t at = 0; at < size; at += sizeof lanes) {
        std::memcpy(&lanes, text + std::min(at, size - sizeof lanes), sizeof lanes);
        breaks |= (Lanes)((lanes == 10) | (lanes == 13));
      }
      std::memcpy(found, &breaks, sizeof found);
      return found[0] | found[1];
    }
    """
    bint has_line_break(const uint8_t* text, size_t size)

cdef enum:
    FLUSH_BYTES = 128 * 1024
    # A sign, and the digits of 2**63.
    MAX_INT_CHARS = 20


@cython.final
cdef class LineWriter:
    cdef object stream
    cdef bytes separator
    cdef bint allow_line_breaks
    cdef Buffer pending

    def __init__(self, stream, bytes separator not None, bint allow_line_breaks):
        self.stream = stream
        self.separator = separator
        self.allow_line_breaks = allow_line_breaks

    def write_all(self, pairs):
        for key, value in pairs:
            self.add_line(key, value)

    def write(self, key, value):
        cdef size_t line_start = self.pending.size()
        try:
            self.add_line(key, value)
        except BaseException:
            self.pending.truncate(min(line_start, self.pending.size()))
            raise

    def flush(self):
        self.stream.write(take_bytes(self.pending))

    cdef inline int add_line(self, key, value) except -1:
        cdef size_t at
        cdef Span separator = span_of(self.separator)
        if key is not None:
            self.add_field(key)
        if value is not None:
            for at in range(0 if key is None else separator.size):
                self.pending.push(separator.data[at])
            self.add_field(value)
        self.pending.push(b"\n")
        if self.pending.size() >= FLUSH_BYTES:
            self.flush()
        return 0

    cdef inline int add_field(self, field) except -1:
        cdef int overflow
        cdef long long number
        if type(field) is str and PyUnicode_IS_COMPACT_ASCII(field):
            return self.add_bytes(ascii_span(field), field)
        if type(field) is bytes:
            return self.add_bytes(span_of(<bytes>field), field)
        if type(field) is int:
            number = PyLong_AsLongLongAndOverflow(field, &overflow)
            if not overflow:
                return self.add_int(number)
        encoded = encode(field)
        return self.add_bytes(span_of(encoded), field)

    cdef inline int add_bytes(self, Span text, field) except -1:
        if has_line_break(text.data, text.size) and not self.allow_line_breaks:
            refuse_line_break(field)
        self.pending.append(text.data, text.size)
        return 0

    cdef int add_int(self, long long number) except -1:
        cdef char digits[MAX_INT_CHARS]
        cdef size_t start = MAX_INT_CHARS
        cdef unsigned long long rest = -<unsigned long long>number if number < 0 else number
        while rest or start == MAX_INT_CHARS:
            start -= 1
            digits[start] = <char>(ord("0") + rest % 10)
            rest //= 10
        if number < 0:
            start -= 1
            digits[start] = b"-"
        self.pending.append(&digits[start], MAX_INT_CHARS - start)
        return 0


cpdef text_of(field):
    """`str(field)`, but with all the items and digits of the arrays in it."""
    cdef str text = <str>str(field)
    cdef type kind = type(field)
    if kind is float or kind is str:
        return text
    # These marks are much quicker to find than the arrays are.
    if "..." in text or "array(" in text or (kind is not list and text.startswith("[")):
        return unabridged(field)
    return text


cdef bytes encode(field):
    if isinstance(field, (bytes, bytearray, memoryview)):
        return bytes(memoryview(field))
    text = text_of(field)
    try:
        # Text that was read with errors="surrogateescape" gets its original bytes back.
        return PyUnicode_AsEncodedString(text, "utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise UsageError(
            f"{brief(text)} holds a lone surrogate, which UTF-8 cannot express.\n"
            "Encode the text yourself, and yield bytes."
        ) from None


def refuse_line_break(field):
    raise UsageError(
        f"{brief(field)} holds a line break, so it would not read back as one line.\n"
        "Strip it, write JSON Lines, or pass allow_line_breaks=True (--allow-line-breaks)."
    )
