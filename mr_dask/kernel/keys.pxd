from libc.stdint cimport int64_t, uint8_t, uint64_t

from mr_dask.kernel.buffers cimport Buffer, Span


# A key's first byte, which also ranks the types that Python cannot compare. Partitions are hashed
# from these bytes, so they never change.
cdef enum Tag:
    END = 0x00
    NONE = 0x01
    MINUS_INFINITY = 0x10
    NEGATIVE = 0x1f  # less the width of the whole part
    POSITIVE = 0x20  # plus the width of the whole part
    INFINITY = 0x30
    NAN = 0x31
    STR = 0x40
    BYTES = 0x41
    DATE = 0x50
    NAIVE_DATETIME = 0x51
    AWARE_DATETIME = 0x52
    NAIVE_TIME = 0x53
    AWARE_TIME = 0x54
    TIMEDELTA = 0x55
    UUID = 0x58
    ENUM = 0x59
    TUPLE = 0x60
    DESCENDING = 0x70

# What a field was emitted as. USUAL is its tag's own type: for a number, int if it is whole and
# else float.
cdef enum Shape:
    USUAL
    WHOLE_FLOAT
    BOOL
    MINUS_ZERO
    SECOND_FOLD
    # Sized bytes follow these: the field's text, its pickle, or that of its class.
    DECIMAL
    PICKLED
    MEMBER
    NAMED_TUPLE


cdef int put_key(object key, Buffer& order, Buffer& shape, int depth) except -1
cdef int put_string(uint8_t tag, Span text, Buffer& order, int depth) except -1
cdef int put_int(int64_t number, Buffer& order) except -1
cdef int put_float(double number, Buffer& order, Buffer& shape) except -1
cdef int put_time(uint8_t tag, int64_t since_epoch, Buffer& order) except -1
cdef void invert_from(size_t start, Buffer& order) noexcept

cdef object get_key(Span order, Span shape)
cdef Span group_of(Span order, int fields) except *
cdef uint64_t mixing_hash(Span order, bint lacks_end) except? 0
cdef object get_group(Span order, Span shape, int fields)
