# distutils: language = c++
# cython: boundscheck=False, wraparound=False
"""Finds the rows and cells of CSV, by the rules of Python's csv module.

A quote opens a cell only as its first byte. To find rows, a doubled quote needs no rule of its
own: the first closes the cell and the second opens it again. So three states are enough. CR and
LF each end a row, which makes a CRLF a row's end followed by an empty row.
"""

from cpython.unicode cimport PyUnicode_Decode, PyUnicode_DecodeUTF8
from libc.stdint cimport SIZE_MAX, int64_t
from libc.string cimport memchr
from libcpp.string cimport string
from libcpp.vector cimport vector

cpdef enum State:
    QUOTE_OPENS
    UNQUOTED
    QUOTED

cdef enum:
    QUOTE = 34
    LF = 10
    CR = 13

ctypedef const char* Cursor


cdef inline bint is_line_break(char byte) noexcept nogil:
    return byte == LF or byte == CR


cdef inline bint ends_cell(char byte, char delimiter) noexcept nogil:
    return byte == delimiter or is_line_break(byte)


cdef inline Cursor find_quote(Cursor start, Cursor end) noexcept nogil:
    cdef Cursor found = <Cursor>memchr(start, QUOTE, end - start)
    return found if found else end


cdef inline Cursor after_last_line_break(Cursor start, Cursor end, Cursor otherwise) noexcept nogil:
    while end > start and not is_line_break((end - 1)[0]):
        end -= 1
    return end if end > start else otherwise


def scan(bytes data not None, char delimiter, State state):
    """The state after `data`, given the one before it, and where its last whole row ends, or 0."""
    cdef Cursor first = data
    cdef Cursor end = first + len(data)
    cdef Cursor at = first
    cdef Cursor rows_end = first
    cdef Cursor quote
    with nogil:
        # It hops from quote to quote, since only the byte before each one matters.
        while at < end:
            quote = find_quote(at, end)
            if state != QUOTED and quote > at:
                state = QUOTE_OPENS if ends_cell((quote - 1)[0], delimiter) else UNQUOTED
                rows_end = after_last_line_break(at, quote, rows_end)
            if quote == end:
                break
            if state != UNQUOTED:
                state = QUOTE_OPENS if state == QUOTED else QUOTED
            at = quote + 1
    return state, rows_end - first


def first_row_end(bytes data not None, char delimiter, State state):
    """The index after the first line break outside quotes, or 0."""
    cdef Cursor first = data
    cdef Py_ssize_t index
    for index in range(len(data)):
        if first[index] == QUOTE and state != UNQUOTED:
            state = QUOTE_OPENS if state == QUOTED else QUOTED
        elif state != QUOTED:
            if is_line_break(first[index]):
                return index + 1
            state = QUOTE_OPENS if first[index] == delimiter else UNQUOTED
    return 0


cdef class Rows:
    """The rows in `data`, which begins with one. Rows of nothing but delimiters are left out."""

    cdef string text  # Every cell, unquoted, end to end.
    cdef vector[int64_t] cell_bounds  # In `text`.
    cdef vector[int64_t] row_bounds  # In `cell_bounds`.
    cdef vector[int64_t] row_starts, row_ends  # In `data`.
    cdef bytes encoding, errors
    cdef bint is_utf8

    def __init__(
        self,
        bytes data not None,
        char delimiter,
        encoding="utf-8",
        errors="strict",
        size_t most=SIZE_MAX,
    ):
        self.encoding, self.errors = encoding.encode(), errors.encode()
        self.is_utf8 = encoding == "utf-8" or data.isascii()
        cdef Cursor first = data
        cdef Cursor end = first + len(data)
        with nogil:
            self.parse(first, end, delimiter, most)

    cdef int parse(self, Cursor first, Cursor end, char delimiter, size_t most) except -1 nogil:
        cdef Cursor at = first
        cdef Cursor start
        self.text.reserve(end - first)
        self.cell_bounds.push_back(0)
        self.row_bounds.push_back(0)
        while at < end and self.row_starts.size() < most:
            start = at
            while at < end and at[0] == delimiter:
                at += 1
            if at < end and not is_line_break(at[0]):
                at = self.add_cell(start, end, delimiter)
                while at < end and at[0] == delimiter:
                    at = self.add_cell(at + 1, end, delimiter)
                self.row_bounds.push_back(self.cell_bounds.size() - 1)
                self.row_starts.push_back(start - first)
                self.row_ends.push_back(at - first)
            at += at < end
        return 0

    cdef Cursor add_cell(self, Cursor at, Cursor end, char delimiter) except NULL nogil:
        cdef Cursor stop
        cdef bint is_doubled = False
        while at < end and at[0] == QUOTE:
            stop = find_quote(at + 1, end)
            at += not is_doubled
            self.text.append(at, stop - at)
            at = stop + (stop < end)
            is_doubled = True
        stop = at
        while stop < end and not ends_cell(stop[0], delimiter):
            stop += 1
        self.text.append(at, stop - at)
        self.cell_bounds.push_back(self.text.size())
        return stop

    cdef str cell(self, int64_t index):
        cdef int64_t start = self.cell_bounds[index]
        cdef int64_t length = self.cell_bounds[index + 1] - start
        if self.is_utf8:
            return PyUnicode_DecodeUTF8(self.text.data() + start, length, self.errors)
        return PyUnicode_Decode(self.text.data() + start, length, self.encoding, self.errors)

    def __len__(self):
        return self.row_starts.size()

    def starts(self):
        return self.row_starts

    def end(self, size_t row):
        """Where a row ends, before its line break."""
        return self.row_ends.at(row)

    def cells(self, size_t row):
        cdef int64_t index
        cdef int64_t end = self.row_bounds.at(row + 1)
        return [self.cell(index) for index in range(self.row_bounds.at(row), end)]

    def record(self, size_t row, tuple names not None, bint named):
        """A row as a dict if `named`, or else a list. None unless it has a cell for each name."""
        cdef int64_t first = self.row_bounds.at(row)
        cdef Py_ssize_t index
        if self.row_bounds.at(row + 1) - first != len(names):
            return None
        if named:
            return {names[index]: self.cell(first + index) for index in range(len(names))}
        return self.cells(row)

    def columns(self, size_t width):
        """Each column's 32-bit Arrow offsets and its bytes. None unless all rows have `width`."""
        cdef size_t row
        for row in range(self.row_bounds.size()):
            if <size_t>self.row_bounds[row] != row * width:
                return None
        if self.text.size() >> 31:
            return None
        return [self.column(index, width) for index in range(width)]

    cdef tuple column(self, size_t index, size_t width):
        cdef vector[int] offsets
        cdef string text
        cdef int64_t start
        with nogil:
            offsets.push_back(0)
            while index + 1 < self.cell_bounds.size():
                start = self.cell_bounds[index]
                text.append(self.text.data() + start, self.cell_bounds[index + 1] - start)
                offsets.push_back(text.size())
                index += width
        return (<char*>offsets.data())[:offsets.size() * sizeof(int)], text
