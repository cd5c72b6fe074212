"""Finds the records in a block of bytes, and hands them out as pairs or as Arrow buffers."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_Decode, PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcpy
from libcpp.vector cimport vector

from mr_dask.kernel.buffers cimport LARGE, from_ascii, span
from mr_dask.kernel.calls cimport next_or


cdef extern from "string.h" nogil:
    void* memmem(const void* data, size_t size, const void* mark, size_t mark_size)

cdef extern from * nogil:
    int trailing_zeros "__builtin_ctzll"(uint64_t number)

cdef enum:
    STRIDE = 64


cdef struct Range:
    Py_ssize_t start
    Py_ssize_t end


cdef inline Py_ssize_t find(
    const char* data, Range within, const char* mark, Py_ssize_t size
) noexcept nogil:
    """Where `mark` first lies within the range, or else the range's end."""
    cdef const void* found
    if size == 1:
        found = memchr(data + within.start, mark[0], within.end - within.start)
    else:
        found = memmem(data + within.start, within.end - within.start, mark, size)
    return <const char*>found - data if found else within.end


cdef inline bint is_ascii(const char* data, Py_ssize_t size) noexcept nogil:
    # With no early exit, the compiler makes this a vector loop.
    cdef uint8_t bits = 0
    cdef Py_ssize_t index
    for index in range(size):
        bits |= <uint8_t>data[index]
    return bits < 128


cdef inline uint64_t line_breaks(const char* data, Py_ssize_t size) noexcept nogil:
    """A bit for each CR or LF in the first 64 bytes. Short lines make memchr's set-up dear."""
    cdef uint64_t words[8]
    cdef uint8_t* flags = <uint8_t*>words
    cdef uint64_t bits = 0
    cdef int index
    if size < STRIDE:
        for index in range(size):
            bits |= <uint64_t>((data[index] == 10) | (data[index] == 13)) << index
        return bits
    for index in range(STRIDE):
        flags[index] = (data[index] == 10) | (data[index] == 13)
    for index in range(STRIDE // 8):
        # The product gathers the low bits of a little-endian word's bytes in its top byte.
        bits |= (words[index] * 0x0102040810204080ULL >> 56) << (8 * index)
    return bits


@cython.final
cdef class Block:
    """The whole records in `data`, which begins with one, at `offset` in its file.

    Without a delimiter, records end at LF, CR or CRLF. Iterating gives (offset, bytes), once.
    A large record has a block to itself, which lets go of its `data` as it is iterated.
    """

    cdef readonly bytes data
    cdef readonly int64_t offset
    # The bytes after these are an unfinished record.
    cdef readonly Py_ssize_t consumed
    # Unless this is set: then they follow a large record, and may be whole ones.
    cdef readonly bint is_cut_short
    cdef readonly bint ascii
    cdef const char* text
    cdef vector[Range] records
    cdef size_t position, stop
    cdef bytes encoding, errors, separator
    cdef bint utf8
    cdef Py_ssize_t prefix
    cdef object on_undecodable, value

    def __init__(self, bytes data not None, int64_t offset, bytes delimiter, bint final):
        cdef Py_ssize_t size = len(data)
        if delimiter == b"":
            raise ValueError("the delimiter is empty")
        self.data, self.text, self.offset = data, data, offset
        self.records.reserve(min(<size_t>size, LARGE) // 16)
        if delimiter is None:
            self.scan_lines(size, final)
        else:
            self.scan_delimited(size, delimiter, len(delimiter))
        if final and self.consumed < size:
            self.add(size, size)
        if self.records.size() > 1 and self.records[0].end > max(<Py_ssize_t>LARGE, size // 2):
            self.consumed, self.is_cut_short = self.records[1].start, True
            self.records.resize(1)
        self.stop = self.records.size()
        self.ascii = is_ascii(self.text, self.consumed)

    cdef inline int add(self, Py_ssize_t end, Py_ssize_t following) except -1:
        self.records.push_back(Range(self.consumed, end))
        self.consumed = following
        return 0

    cdef int scan_lines(self, Py_ssize_t size, bint final) except -1:
        cdef const char* text = self.text
        cdef Py_ssize_t base = 0, end
        cdef uint64_t breaks
        while base < size:
            breaks = line_breaks(text + base, size - base)
            while breaks:
                end = base + trailing_zeros(breaks)
                breaks &= breaks - 1
                if text[end] == 10:
                    if end >= self.consumed:
                        self.add(end, end + 1)
                elif end + 1 < size:
                    self.add(end, end + 2 if text[end + 1] == 10 else end + 1)
                elif final:  # Otherwise an LF may yet follow.
                    self.add(end, size)
            base += STRIDE
        return 0

    cdef int scan_delimited(self, Py_ssize_t size, const char* mark, Py_ssize_t width) except -1:
        cdef Py_ssize_t end = find(self.text, Range(0, size), mark, width)
        while end < size:
            self.add(end, end + width)
            end = find(self.text, Range(self.consumed, size), mark, width)
        return 0

    def keep(self, int64_t first, int64_t last):
        """Drop the records that start before offset `first` or after `last`."""
        while self.position < self.stop and self.start_of(self.position) < first:
            self.position += 1
        while self.position < self.stop and self.start_of(self.stop - 1) > last:
            self.stop -= 1

    def skip_prefix(self, Py_ssize_t size):
        """Leave bytes out of the value of the block's first record. Its offset stays."""
        if self.records.size():
            self.prefix = self.records[0].start = max(0, min(size, self.records[0].end))

    def drop_longer(self, Py_ssize_t limit):
        """Drop the records of over `limit` bytes, and return their offsets."""
        cdef size_t index, kept = self.position
        dropped = []
        for index in range(self.position, self.stop):
            if self.records[index].end - self.records[index].start > limit:
                dropped.append(self.start_of(index))
            else:
                self.records[kept] = self.records[index]
                kept += 1
        self.stop = kept
        return dropped

    def decode_as(self, str encoding not None, str errors not None, on_undecodable):
        """Give str. A record that does not decode goes to `on_undecodable(error, its offset)`."""
        self.encoding, self.errors = encoding.encode(), errors.encode()
        self.utf8 = encoding == "utf-8"
        self.on_undecodable = on_undecodable

    def split_at(self, bytes separator not None):
        """Give what comes before and after a record's first separator."""
        self.separator = separator

    def last_offset(self):
        """The offset of the record that was given out last."""
        return self.start_of(self.position - 1) if self.position else None

    def offset_of(self, size_t row):
        """The offset of a row of `buffers`."""
        return self.start_of(self.position + row) if row < self.stop - self.position else None

    cdef inline int64_t start_of(self, size_t index) noexcept:
        cdef Py_ssize_t start = self.records[index].start
        return self.offset if start == self.prefix else self.offset + start

    def __len__(self):
        return self.stop - self.position

    def __iter__(self):
        # zip uses one tuple over and over, whenever its caller has let go of the last.
        pairs = zip(Keys(self), Values(self))
        if len(self) == 1 and self.consumed > <Py_ssize_t>LARGE:
            pairs = iter(list(pairs))
            self.data, self.value = b"", None
        return pairs

    cdef inline object next_key(self):
        """Moves to the next record that decodes, and leaves its value in `value`."""
        cdef Range record
        cdef object key
        while self.position < self.stop:
            record = self.records[self.position]
            self.position += 1
            if self.separator is None:
                key = self.start_of(self.position - 1)
            else:
                key = self.value_of(self.cut_key(&record))
            if key is not None:
                self.value = self.value_of(record)
                if self.value is not None:
                    return key
        raise StopIteration

    cdef inline Range cut_key(self, Range* record) noexcept:
        cdef Py_ssize_t width = len(self.separator)
        cdef Range key = Range(record.start, find(self.text, record[0], self.separator, width))
        record.start = min(key.end + width, record.end)
        return key

    cdef inline object value_of(self, Range part):
        """None if it does not decode."""
        cdef const char* start = self.text + part.start
        cdef Py_ssize_t size = part.end - part.start
        if self.encoding is None:
            return PyBytes_FromStringAndSize(start, size)
        if self.ascii or is_ascii(start, size):
            return from_ascii(span(start, size))
        return self.decode(start, size)

    cdef object decode(self, const char* start, Py_ssize_t size):
        try:
            if self.utf8:
                return PyUnicode_DecodeUTF8(start, size, self.errors)
            return PyUnicode_Decode(start, size, self.encoding, self.errors)
        except UnicodeDecodeError as error:
            failure = error
        self.on_undecodable(failure, self.offset + (start - self.text))

    def buffers(self):
        """Arrow buffers for the keys and for the values, not decoded. The block is not used up."""
        cdef vector[Range] keys, values
        cdef vector[int64_t] offsets
        cdef size_t index
        for index in range(self.position, self.stop):
            values.push_back(self.records[index])
            if self.separator is None:
                offsets.push_back(self.start_of(index))
            else:
                keys.push_back(self.cut_key(&values.back()))
        if self.separator is not None:
            return self.gather(keys), self.gather(values)
        numbers = PyBytes_FromStringAndSize(<char*>offsets.data(), offsets.size() * sizeof(int64_t))
        return (numbers,), self.gather(values)

    cdef tuple gather(self, vector[Range]& parts):
        """The bounds and the bytes of an Arrow string column."""
        cdef Py_ssize_t size = 0
        cdef size_t index
        for index in range(parts.size()):
            size += parts[index].end - parts[index].start
        if size >= 2**31:
            raise OverflowError("a batch cannot hold 2 GiB")
        cdef bytes bounds = PyBytes_FromStringAndSize(NULL, (parts.size() + 1) * sizeof(int32_t))
        cdef bytes joined = PyBytes_FromStringAndSize(NULL, size)
        cdef int32_t* ends = <int32_t*>PyBytes_AS_STRING(bounds)
        cdef char* target = PyBytes_AS_STRING(joined)
        ends[0] = 0
        for index in range(parts.size()):
            size = parts[index].end - parts[index].start
            memcpy(target + ends[index], self.text + parts[index].start, size)
            ends[index + 1] = ends[index] + size
        return bounds, joined


cdef class Column:
    cdef Block block

    def __init__(self, Block block not None):
        self.block = block

    def __iter__(self):
        return self


cdef class Keys(Column):
    def __next__(self):
        return self.block.next_key()


cdef class Values(Column):
    def __next__(self):
        return self.block.value


@cython.final
cdef class Parsed:
    """Each record's offset, and what `parse` makes of its bytes.

    One that it refuses goes to `second_try(offset, bytes)`, for a record or None in its place.
    """

    cdef object records, parse, second_try

    def __init__(self, Block block not None, parse, second_try):
        self.records, self.parse, self.second_try = iter(block), parse, second_try

    def __iter__(self):
        return self

    def __next__(self):
        while (record := next_or(self.records, None)) is not None:
            offset, line = <tuple>record
            try:
                return offset, self.parse(line)
            except (ValueError, RecursionError):
                if (record := self.second_try(offset, line)) is not None:
                    return record
        raise StopIteration
