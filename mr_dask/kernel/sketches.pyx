"""Accumulators of distinct items and of quantiles.

Each state is a function of the items alone, whatever their order, and is the same on any machine.
"""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, M_LN2, NAN, fabs, frexp, isinf, isnan, ldexp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset
from libcpp.unordered_map cimport unordered_map
from libcpp.unordered_set cimport unordered_set

from mr_dask.kernel.accumulators cimport Accumulator
from mr_dask.kernel.buffers cimport Buffer, Span, contents, leading_zeros, span_of, to_bytes
from mr_dask.kernel.keys cimport put_key

from bisect import bisect_right
from decimal import Decimal
from itertools import accumulate
from numbers import Real

from xxhash import xxh3_64_intdigest

from mr_dask.core.errors import UsageError
from mr_dask.core.plain import plain
from mr_dask.core.showing import brief

cdef enum:
    # The standard error is 1.04 / sqrt(REGISTERS), or 0.41 %, so 2 % is five of them.
    INDEX_BITS = 16
    REGISTERS = 1 << INDEX_BITS
    RANK_BITS = 64 - INDEX_BITS
    # An entry of a C++ hash table, and one of a Python set of bytes.
    NODE_BYTES = 40
    SET_ITEM_BYTES = 100
    # Buckets for each power of two. A number is within 1 / (2 * STEPS) of its bucket's.
    STEPS = 64
    # Makes the exponent of the least float positive.
    BIAS = 1074
    INFINITE_BUCKET = 1 << 20
    NAN_BUCKET = INFINITE_BUCKET + 1


cdef bytes order_of(object item, object aggregator):
    cdef Buffer order, shape
    try:
        put_key(item, order, shape, 0)
    except UsageError as error:
        problem, _, remedy = str(error).partition(".\n")
        raise aggregator._refusal(f"compares its values as keys. {problem}", remedy) from None
    return to_bytes(contents(order))


@cython.final
@cython.no_gc
cdef class Distinct(Accumulator):
    """The order bytes of each distinct item."""

    cdef set seen

    def __cinit__(self):
        self.seen = set()

    cdef Py_ssize_t add_object(self, object item) except -1:
        cdef Py_ssize_t before = len(self.seen)
        cdef bytes order = order_of(item, self.aggregator)
        self.seen.add(order)
        return SET_ITEM_BYTES + len(order) if len(self.seen) > before else 0

    def pack(self):
        return list(self.seen)

    def absorb(self, list seen):
        self.seen.update(seen)

    def result(self):
        return len(self.seen)


@cython.final
@cython.no_gc
cdef class HyperLogLog(Accumulator):
    """The items' hashes while they are few, and then a byte for each register."""

    cdef unordered_set[uint64_t] hashes
    cdef Buffer registers

    cdef Py_ssize_t add_object(self, object item) except -1:
        return self.add_hash(xxh3_64_intdigest(order_of(item, self.aggregator)))

    cdef Py_ssize_t add_hash(self, uint64_t hashed) except -1:
        cdef uint8_t* held
        if self.registers.size():
            held = self.registers.data() + (hashed >> RANK_BITS)
            held[0] = max(held[0], 1 + leading_zeros(hashed << INDEX_BITS | REGISTERS // 2))
            return 0
        if not self.hashes.insert(hashed).second:
            return 0
        if self.hashes.size() * NODE_BYTES > REGISTERS:
            self.use_registers()
        return NODE_BYTES

    cdef int use_registers(self) except -1:
        cdef unordered_set[uint64_t] hashes
        hashes.swap(self.hashes)
        memset(self.registers.extend(REGISTERS), 0, REGISTERS)
        for hashed in hashes:
            self.add_hash(hashed)
        return 0

    def pack(self):
        if self.registers.size():
            return to_bytes(contents(self.registers))
        return [<int64_t>hashed for hashed in self.hashes]

    def absorb(self, packed):
        cdef int at
        if type(packed) is list:
            for hashed in packed:
                self.add_hash(<int64_t>hashed)
            return
        cdef Span later = span_of(packed).take(REGISTERS)
        if not self.registers.size():
            self.use_registers()
        cdef uint8_t* registers = self.registers.data()
        for at in range(REGISTERS):
            registers[at] = max(registers[at], later.data[at])

    def result(self):
        """By Ertl's estimator, which needs no table of corrections.

        Its term for full registers is left out, since that takes some 2**60 items to matter.
        """
        cdef double total = 0
        cdef int at
        if not self.registers.size():
            return self.hashes.size()
        cdef size_t[256] counts
        memset(counts, 0, sizeof(counts))
        for at in range(REGISTERS):
            counts[self.registers.data()[at]] += 1
        for at in range(RANK_BITS + 1, 0, -1):
            total = (total + counts[at]) / 2
        total += REGISTERS * sigma(counts[0] / <double>REGISTERS)
        return round(<double>REGISTERS * REGISTERS / (2 * M_LN2 * total))


cdef double sigma(double share_empty) noexcept:
    cdef double power = share_empty, weight = 1, total = share_empty, before = -1
    while total != before:
        before = total
        power *= power
        total += power * weight
        weight *= 2
    return total


@cython.final
@cython.no_gc
cdef class Histogram(Accumulator):
    """Counts numbers in logarithmic buckets, as DDSketch does.

    A bucket is a number rounded to seven bits, since log() may differ between machines. So whole
    numbers up to 128 stay exact.
    """

    cdef unordered_map[int32_t, uint64_t] counts
    cdef double least, greatest

    def __cinit__(self):
        self.least, self.greatest = INFINITY, -INFINITY

    cdef Py_ssize_t add_integer(self, int64_t number) except -1:
        return self.add_real(number)

    cdef Py_ssize_t add_real(self, double number) except -1:
        cdef size_t before = self.counts.size()
        self.counts[bucket_of(number)] += 1
        self.widen(number, number)
        return NODE_BYTES * (self.counts.size() - before)

    cdef Py_ssize_t add_object(self, object item) except -1:
        number = plain(item)
        if number is None:
            return 0
        if not isinstance(number, (Real, Decimal)):
            raise self.aggregator._not_a_number(item)
        try:
            return self.add_real(float(number))
        except (OverflowError, ValueError):
            raise self.aggregator._refusal(
                f"cannot take {brief(item)} as a float", "Leave out such values."
            ) from None

    cdef inline void widen(self, double least, double greatest) noexcept:
        if least < self.least:
            self.least = least
        if greatest > self.greatest:
            self.greatest = greatest

    def pack(self):
        buckets = [entry.first for entry in self.counts]
        return self.least, self.greatest, buckets, [entry.second for entry in self.counts]

    def absorb(self, tuple packed):
        least, greatest, buckets, counts = packed
        self.widen(least, greatest)
        for bucket, count in zip(buckets, counts):
            self.counts[<int32_t>bucket] += <uint64_t>count

    def quantiles(self, shares):
        if self.counts.empty():
            return [None] * len(shares)
        buckets = sorted([entry.first for entry in self.counts])
        ends = list(accumulate([self.counts[bucket] for bucket in buckets]))
        last = ends[-1] - 1
        ranks = [min(int(share * last), last) for share in shares]
        return [self.number_at(rank, last, buckets[bisect_right(ends, rank)]) for rank in ranks]

    cdef double number_at(self, uint64_t rank, uint64_t last, int32_t bucket) noexcept:
        if bucket == NAN_BUCKET:
            return NAN
        if rank == 0 or rank == last:
            return self.greatest if rank else self.least
        return min(max(number_of(bucket), self.least), self.greatest)


cdef inline int32_t bucket_of(double number) noexcept:
    cdef int exponent
    cdef int32_t bucket = INFINITE_BUCKET
    if isnan(number) or number == 0:
        return NAN_BUCKET if number else 0
    if not isinf(number):
        bucket = <int32_t>(frexp(fabs(number), &exponent) * 2 * STEPS + 0.5) - STEPS
        bucket += STEPS * (exponent + BIAS)
    return bucket if number > 0 else -bucket


cdef double number_of(int32_t bucket) noexcept:
    if bucket <= 0:
        return -number_of(-bucket) if bucket else 0
    if bucket == INFINITE_BUCKET:
        return INFINITY
    return min(ldexp((STEPS + bucket % STEPS) / (2.0 * STEPS), bucket // STEPS - BIAS), DBL_MAX)
