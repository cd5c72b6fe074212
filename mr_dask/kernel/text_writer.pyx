# distutils: language = c++
"""Turns pairs into lines of text, with no Python call for str, bytes and small int."""

import reprlib

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.string cimport memchr
from libcpp.string cimport string

from mr_dask.core.errors import UsageError

cdef enum:
    FLUSH_BYTES = 128 * 1024
    # A sign, and the digits of 2**63.
    MAX_INT_CHARS = 20


cdef class LineWriter:
    cdef object stream
    cdef string separator
    cdef bint allow_line_breaks
    cdef string pending

    def __init__(self, stream, bytes separator, bint allow_line_breaks):
        self.stream = stream
        self.separator = separator
        self.allow_line_breaks = allow_line_breaks

    def write_all(self, pairs):
        for key, value in pairs:
            self.write(key, value)

    cpdef int write(self, key, value) except -1:
        cdef size_t line_start = self.pending.size()
        try:
            if key is not None:
                self.add_field(key)
                if value is not None:
                    self.pending.append(self.separator)
            if value is not None:
                self.add_field(value)
        except BaseException:
            self.pending.resize(line_start)
            raise
        self.pending.push_back(b"\n")
        if self.pending.size() >= FLUSH_BYTES:
            self.flush()
        return 0

    cpdef int flush(self) except -1:
        lines = PyBytes_FromStringAndSize(self.pending.data(), self.pending.size())
        self.pending.clear()
        self.stream.write(lines)
        return 0

    cdef int add_field(self, field) except -1:
        cdef int overflow = 0
        cdef long long number
        if type(field) is str:
            return self.add_text(field)
        if isinstance(field, bytes):
            return self.add_bytes(PyBytes_AS_STRING(field), PyBytes_GET_SIZE(field), field)
        if type(field) is int:
            number = PyLong_AsLongLongAndOverflow(field, &overflow)
            if not overflow:
                return self.add_int(number)
        if isinstance(field, (bytearray, memoryview)):
            return self.add_field(bytes(field))
        return self.add_text(str(field))

    cdef int add_text(self, text) except -1:
        cdef Py_ssize_t size
        cdef const char* data
        try:
            data = PyUnicode_AsUTF8AndSize(text, &size)
        except UnicodeEncodeError:
            return self.add_field(restore_escaped_bytes(text))
        return self.add_bytes(data, size, text)

    cdef int add_bytes(self, const char* data, size_t size, field) except -1:
        if not self.allow_line_breaks and (memchr(data, b"\n", size) or memchr(data, b"\r", size)):
            raise UsageError(
                f"{reprlib.repr(field)} holds a line break, so it would not read back as one line."
                "\nStrip it, write JSON Lines, or pass allow_line_breaks=True to TextOutputFormat."
            )
        self.pending.append(data, size)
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


cdef bytes restore_escaped_bytes(text):
    """Text that was read with errors="surrogateescape" gets its original bytes back."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise UsageError(
            f"{reprlib.repr(text)} holds a lone surrogate, which UTF-8 cannot express.\n"
            "Encode the text yourself, and yield bytes."
        ) from None
