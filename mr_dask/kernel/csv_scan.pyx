# distutils: language = c++
# cython: boundscheck=False, wraparound=False
"""Finds the rows and cells of CSV, by the rules of Python's csv module.

A quote opens a cell only as its first byte. To find rows, a doubled quote needs no rule of its
own: the first closes the cell and the second opens it again. So three states are enough, and two
more for the byte after an escape. CR and LF each end a row, which makes a CRLF a row's end
followed by an empty row.
"""

cimport cython
from cpython.unicode cimport PyUnicode_Decode, PyUnicode_DecodeUTF8
from libc.stdint cimport SIZE_MAX, int64_t
from libc.string cimport memchr
from libcpp.string cimport string
from libcpp.vector cimport vector

from mr_dask.kernel.buffers cimport Buffer, Span, from_ascii, span


cdef extern from * nogil:
    """
    // A loop over bytes would end on a branch that cannot be predicted, once for each cell.
    static inline const char* skip_within_cell(const char* at, const char* end, char delimiter) {
      typedef char Lanes __attribute__((vector_size(16)));
      for (Lanes lanes; end - at >= 16; at += 16) {
        uint64_t found[2];
        std::memcpy(&lanes, at, 16);
        lanes = (Lanes)((lanes == delimiter) | (lanes == 10) | (lanes == 13));
        std::memcpy(found, &lanes, 16);
        if (found[0]) return at + __builtin_ctzll(found[0]) / 8;
        if (found[1]) return at + 8 + __builtin_ctzll(found[1]) / 8;
      }
      return at;
    }
    """
    # To the cell's end, or to within 16 bytes of `end`.
    const char* skip_within_cell(const char* at, const char* end, char delimiter)

cpdef enum State:
    QUOTE_OPENS
    UNQUOTED
    QUOTED
    ESCAPED
    QUOTED_ESCAPED

cdef enum:
    LF = 10
    CR = 13
    SPACE = 32
    DOUBLE_QUOTE = 34
    NO_BYTE = 256

ctypedef const char* Cursor

cdef struct Marks:
    int delimiter
    int quote
    int escape
    int padding


cdef Marks marks_of(syntax) except *:
    return Marks(
        ord(syntax.delimiter),
        ord(syntax.quote) if syntax.quote else NO_BYTE,
        ord(syntax.escape) if syntax.escape else NO_BYTE,
        SPACE if syntax.strip_spaces else NO_BYTE,
    )


cdef inline bint is_plain(Marks marks) noexcept nogil:
    """Then only quotes, and the byte before each, change the state."""
    return marks.escape == NO_BYTE and marks.padding == NO_BYTE


cdef inline bint is_line_break(char byte) noexcept nogil:
    return byte == LF or byte == CR


cdef inline bint ends_cell(char byte, Marks marks) noexcept nogil:
    return byte == marks.delimiter or is_line_break(byte)


cdef inline Cursor find(int mark, Cursor start, Cursor end) noexcept nogil:
    if mark == NO_BYTE:
        return end
    cdef Cursor found = <Cursor>memchr(start, mark, end - start)
    return found if found else end


cdef inline Cursor after_padding(Cursor at, Cursor end, Marks marks) noexcept nogil:
    while at < end and at[0] == marks.padding:
        at += 1
    return at


cdef inline Cursor after_last_line_break(Cursor start, Cursor end, Cursor otherwise) noexcept nogil:
    while end > start and not is_line_break((end - 1)[0]):
        end -= 1
    return end if end > start else otherwise


cdef inline State step(State state, char byte, Marks marks) noexcept nogil:
    if state == QUOTED:
        if byte == marks.escape:
            return QUOTED_ESCAPED
        return QUOTE_OPENS if byte == marks.quote else QUOTED
    if state == QUOTED_ESCAPED or (state == QUOTE_OPENS and byte == marks.quote):
        return QUOTED
    if state == ESCAPED:
        return UNQUOTED
    if ends_cell(byte, marks) or (state == QUOTE_OPENS and byte == marks.padding):
        return QUOTE_OPENS
    return ESCAPED if byte == marks.escape else UNQUOTED


def scan(bytes data not None, syntax, State state):
    """The state after `data`, given the one before it, and where its last whole row ends, or 0."""
    cdef Marks marks = marks_of(syntax)
    cdef Cursor first = data
    cdef Cursor end = first + len(data)
    cdef Cursor at = first
    cdef Cursor rows_end = first
    cdef Cursor quote
    with nogil:
        while at < end and not is_plain(marks):
            state = step(state, at[0], marks)
            if state == QUOTE_OPENS and is_line_break(at[0]):
                rows_end = at + 1
            at += 1
        # It hops from quote to quote, since only the byte before each one matters.
        while at < end:
            quote = find(marks.quote, at, end)
            if state != QUOTED and quote > at:
                state = QUOTE_OPENS if ends_cell((quote - 1)[0], marks) else UNQUOTED
                rows_end = after_last_line_break(at, quote, rows_end)
            if quote == end:
                break
            if state != UNQUOTED:
                state = QUOTE_OPENS if state == QUOTED else QUOTED
            at = quote + 1
    return state, rows_end - first


def first_row_end(bytes data not None, syntax, State state):
    """The index after the first line break that is neither quoted nor escaped, or 0."""
    cdef Marks marks = marks_of(syntax)
    cdef Cursor first = data
    cdef Py_ssize_t index
    for index in range(len(data)):
        state = step(state, first[index], marks)
        if state == QUOTE_OPENS and is_line_break(first[index]):
            return index + 1
    return 0


@cython.final
cdef class Rows:
    """The rows in `data`, which begins with one. Rows of nothing but delimiters are left out."""

    cdef Buffer text  # Every cell, unquoted, end to end.
    cdef vector[int64_t] cell_bounds  # In `text`.
    cdef vector[int64_t] row_bounds  # In `cell_bounds`.
    cdef vector[int64_t] row_starts, row_ends  # In `data`.
    cdef vector[char] misquoted  # For each row.
    cdef Marks marks
    cdef bytes encoding, errors
    cdef bint is_utf8, is_ascii

    def __init__(
        self,
        bytes data not None,
        syntax,
        encoding="utf-8",
        errors="strict",
        size_t most=SIZE_MAX,
    ):
        self.marks = marks_of(syntax)
        self.encoding, self.errors = encoding.encode(), errors.encode()
        self.is_utf8, self.is_ascii = encoding == "utf-8", data.isascii()
        cdef Cursor first = data
        cdef Cursor end = first + len(data)
        with nogil:
            self.parse(first, end, most)

    cdef int parse(self, Cursor first, Cursor end, size_t most) except -1 nogil:
        cdef Marks marks = self.marks
        cdef Cursor at = first
        cdef Cursor start
        self.text.reserve(end - first)
        self.cell_bounds.push_back(0)
        self.row_bounds.push_back(0)
        while at < end and self.row_starts.size() < most:
            start = at
            while at < end and (at[0] == marks.delimiter or at[0] == marks.padding):
                at += 1
            if at < end and not is_line_break(at[0]):
                self.misquoted.push_back(False)
                at = self.add_cell(start, end)
                while at < end and at[0] == marks.delimiter:
                    at = self.add_cell(at + 1, end)
                self.row_bounds.push_back(self.cell_bounds.size() - 1)
                self.row_starts.push_back(start - first)
                self.row_ends.push_back(at - first)
            at += at < end
        return 0

    cdef inline Cursor add_cell(self, Cursor at, Cursor end) except NULL nogil:
        cdef Marks marks = self.marks
        cdef Cursor stop
        at = after_padding(at, end, marks)
        if at < end and at[0] == marks.quote:
            at = self.add_quoted(at, end)
        stop = skip_within_cell(at, end, marks.delimiter)
        while stop < end and not ends_cell(stop[0], marks):
            stop += 1
        if is_plain(marks):
            self.text.append(at, stop - at)
        else:
            stop = self.add_unquoted(at, stop, end)
        self.cell_bounds.push_back(self.text.size())
        return stop

    cdef Cursor add_quoted(self, Cursor at, Cursor end) except NULL nogil:
        """From an opening quote to just after the one that closes it."""
        cdef Marks marks = self.marks
        cdef Cursor following
        cdef Cursor quote = at
        cdef Cursor stop
        at += 1
        while True:
            if quote < at:
                quote = find(marks.quote, at, end)
            stop = find(marks.escape, at, quote)
            self.text.append(at, stop - at)
            if stop < quote:
                at = self.add_escaped(stop, end)
                continue
            at = following = quote + (quote < end)
            while following < end and following[0] == SPACE and marks.delimiter != SPACE:
                following += 1
            if following == end or ends_cell(following[0], marks):
                return at
            if at[0] != marks.quote:
                self.misquoted[self.misquoted.size() - 1] = True
                if following[0] != marks.quote or marks.padding == NO_BYTE:
                    return at
            self.text.push(following[0])
            at = following + 1

    cdef Cursor add_unquoted(self, Cursor at, Cursor stop, Cursor end) except NULL nogil:
        """To the cell's end, which is `stop` unless that is escaped."""
        cdef Marks marks = self.marks
        cdef Cursor escape = find(marks.escape, at, stop)
        while escape < stop:
            self.text.append(at, escape - at)
            at = self.add_escaped(escape, end)
            while stop < end and (stop < at or not ends_cell(stop[0], marks)):
                stop += 1
            escape = find(marks.escape, at, stop)
        while escape > at and (escape - 1)[0] == marks.padding:
            escape -= 1
        self.text.append(at, escape - at)
        return stop

    cdef Cursor add_escaped(self, Cursor escape, Cursor end) except NULL nogil:
        r"""Before an ordinary byte the escape stays, as Spark leaves the one in C:\temp."""
        cdef Marks marks = self.marks
        if escape + 1 == end:
            self.text.push(escape[0])
            return end
        cdef char byte = escape[1]
        # The csv module escapes double quotes even when it quotes nothing.
        cdef bint is_mark = byte in (marks.quote, DOUBLE_QUOTE, marks.escape, marks.padding)
        if not (is_mark or ends_cell(byte, marks)):
            self.text.push(escape[0])
        self.text.push(byte)
        return escape + 2

    cdef inline str cell(self, int64_t index):
        cdef int64_t start = self.cell_bounds[index]
        cdef Span text = span(self.text.data() + start, self.cell_bounds[index + 1] - start)
        if self.is_ascii and text.size > 1:  # Python keeps one of each shorter string.
            return from_ascii(text)
        if self.is_utf8 or self.is_ascii:
            return PyUnicode_DecodeUTF8(<Cursor>text.data, text.size, self.errors)
        return PyUnicode_Decode(<Cursor>text.data, text.size, self.encoding, self.errors)

    cdef inline bint fits(self, size_t row, int64_t width, int64_t spare) noexcept:
        cdef int64_t named_end = self.row_bounds[row] + width
        cdef int64_t end = self.row_bounds[row + 1]
        if self.misquoted[row] or not 0 <= end - named_end <= spare:
            return False
        return self.cell_bounds[named_end] == self.cell_bounds[end]

    def __len__(self):
        return self.row_starts.size()

    def start(self, size_t row):
        return self.row_starts.at(row)

    def end(self, size_t row):
        """Where a row ends, before its line break."""
        return self.row_ends.at(row)

    def is_misquoted(self, size_t row):
        """Does one of its cells go on, with more than spaces, after its closing quote?"""
        return bool(self.misquoted.at(row))

    def cells(self, size_t row):
        cdef int64_t index
        cdef int64_t end = self.row_bounds.at(row + 1)
        return [self.cell(index) for index in range(self.row_bounds.at(row), end)]

    def columns(self, size_t width, size_t spare):
        """Each column's 32-bit Arrow offsets and its bytes. None unless every row is a record."""
        cdef size_t row
        for row in range(self.row_starts.size()):
            if not self.fits(row, width, spare):
                return None
        if self.text.size() >> 31:
            return None
        return [self.column(index) for index in range(width)]

    cdef tuple column(self, size_t index):
        cdef vector[int] offsets
        cdef string text
        cdef size_t row
        cdef int64_t start, cell
        with nogil:
            offsets.push_back(0)
            for row in range(self.row_starts.size()):
                cell = self.row_bounds[row] + index
                start = self.cell_bounds[cell]
                text.append(<Cursor>self.text.data() + start, self.cell_bounds[cell + 1] - start)
                offsets.push_back(text.size())
        return (<char*>offsets.data())[:offsets.size() * sizeof(int)], text


@cython.final
cdef class Records:
    """Each row's offset, and the row as a dict if `named`, or else a list.

    A row is regular if it decodes, is well quoted and within `limit`, and has a cell for each name
    and up to `spare` empty ones more. Any other is `irregular(row)`, and left out if that is None.
    """

    cdef Rows rows
    cdef tuple names
    cdef dict blank
    cdef object irregular
    cdef int64_t start, offset, spare, limit
    cdef size_t next_row

    def __init__(
        self, Rows rows not None, start, tuple names not None, spare, named, limit, irregular
    ):
        self.rows, self.names, self.irregular = rows, names, irregular
        self.start, self.offset, self.spare, self.limit = start, start, spare, min(limit, 1 << 62)
        self.blank = dict.fromkeys(names) if named else None

    def last_offset(self):
        return self.offset

    def __iter__(self):
        return self

    def __next__(self):
        cdef size_t row
        while self.rows is not None and self.next_row < self.rows.row_starts.size():
            row = self.next_row
            self.next_row += 1
            self.offset = self.start + self.rows.row_starts[row]
            record = self.regular(row)
            if record is not None or (record := self.irregular(row)) is not None:
                return self.offset, record
        # The attempt keeps this for its last offset, and should not keep the block with it.
        self.rows = self.irregular = None
        raise StopIteration

    cdef object regular(self, size_t row):
        cdef Rows rows = self.rows
        cdef Py_ssize_t index, width = len(self.names)
        cdef dict record
        if rows.row_ends[row] - rows.row_starts[row] > self.limit:
            return None
        if not rows.fits(row, width, self.spare):
            return None
        try:
            if self.blank is None:
                return rows.cells(row)
            record = self.blank.copy()
            for index in range(width):
                record[self.names[index]] = rows.cell(rows.row_bounds[row] + index)
        except UnicodeDecodeError:
            return None
        return record
