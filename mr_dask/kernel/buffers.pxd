from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_DecodeUTF8, PyUnicode_GET_LENGTH
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t


cdef extern from "buffers.h" namespace "mr_dask" nogil:
    cppclass Buffer:
        uint8_t* data()
        size_t size()
        void truncate(size_t size)
        void swap(Buffer& other)
        void release()
        void set_ceiling(size_t ceiling)
        bint hit_ceiling()
        void reserve(size_t capacity) except +
        uint8_t* extend(size_t count) except +
        void push(uint8_t byte) except +
        void append(const void* start, size_t count) except +
        void append_moving(const void* start, size_t count) except +
        void push_varint(uint64_t number) except +
        void push_big_endian(uint64_t number, int width) except +

    cppclass Span:
        const uint8_t* data
        size_t size
        Span take(size_t count) except +
        uint8_t take_byte() except +
        uint64_t take_varint() except +
        Span take_sized() except +

    const size_t LARGE

    Span span(const void* data, size_t size)
    void copy_bytes(uint8_t* to, const uint8_t* start, size_t count)
    bint is_short_ascii(const uint8_t* text, size_t count)
    void move_bytes(uint8_t* to, const uint8_t* start, size_t count)
    void discard(const uint8_t* start, size_t size)
    int compare(Span a, Span b)
    uint64_t sort_prefix(const uint8_t* key, size_t size)
    uint32_t table_hash(const uint8_t* key, size_t size)
    bint same_key(const uint8_t* a, const uint8_t* b, size_t size)

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)
    bint add_overflows "__builtin_add_overflow"(int64_t a, int64_t b, int64_t* total)
    int leading_zeros "__builtin_clzll"(uint64_t number)

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)
    object PyUnicode_New(Py_ssize_t size, Py_UCS4 largest)


cdef inline Span span_of(bytes data) noexcept:
    return span(PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data))


cdef inline Span contents(Buffer& buffer) noexcept nogil:
    return span(buffer.data(), buffer.size())


cdef inline Span ascii_span(object text) noexcept:
    return span(PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text))


cdef inline bytes to_bytes(Span data):
    return PyBytes_FromStringAndSize(<const char*>data.data, data.size)


cdef inline bytes take_bytes(Buffer& buffer):
    """Its contents, leaving it empty."""
    cdef bytes taken = PyBytes_FromStringAndSize(NULL, buffer.size())
    move_bytes(<uint8_t*>PyBytes_AS_STRING(taken), buffer.data(), buffer.size())
    buffer.truncate(0)
    return taken


cdef inline bytes to_utf8(str text):
    return text.encode("utf-8", "surrogatepass")


cdef inline str from_ascii(Span data):
    """For a few bytes, Python's decoders take longer to set up than to run."""
    cdef str text = <str>PyUnicode_New(data.size, 127)
    copy_bytes(<uint8_t*>PyUnicode_DATA(text), data.data, data.size)
    return text


cdef inline str from_utf8(Span data):
    if is_short_ascii(data.data, data.size):
        return from_ascii(data)
    return PyUnicode_DecodeUTF8(<const char*>data.data, data.size, "surrogatepass")
