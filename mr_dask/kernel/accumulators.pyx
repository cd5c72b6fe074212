"""The states of the built-in aggregators, each for one key.

An accumulator's result does not depend on how its items were shared out, as long as the parts are
absorbed in order. `pack` gives its contents as plain values, which cross the shuffle without a
pickle, and `absorb` takes in those of a later one.
"""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport fabs, isfinite

from mr_dask.kernel.buffers cimport add_overflows

import decimal
import math
from datetime import timedelta
from numbers import Rational

from mr_dask.core.plain import plain
from mr_dask.core.showing import brief

cdef enum:
    LEVELS = 3
    # Every float is a whole multiple of two to the power of minus this.
    SCALE_BITS = 1074
    OBJECT_BYTES = 64

# No count of floats below this can add up to infinity.
cdef double HUGE = 2.0 ** 950

# A thread's own context would round each partial sum.
cdef object EXACTLY = decimal.Context(
    100_000, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[decimal.Inexact]
)
cdef object AS_USUAL = decimal.Context(28, decimal.ROUND_HALF_EVEN, traps=[])


@cython.no_gc
cdef class Accumulator:
    def __init__(self, aggregator):
        self.aggregator = aggregator

    def add(self, item):
        cdef int overflow = True
        cdef int64_t number = 0
        if type(item) is int:
            number = PyLong_AsLongLongAndOverflow(item, &overflow)
        if not overflow:
            self.add_integer(number)
        elif type(item) is float:
            self.add_real(item)
        elif not is_missing(item):
            self.add_object(item)

    cdef Py_ssize_t add_integer(self, int64_t number) except -1:
        return self.add_object(number)

    cdef Py_ssize_t add_real(self, double number) except -1:
        return self.add_object(number)

    cdef Py_ssize_t add_object(self, object item) except -1:
        raise NotImplementedError

    def __reduce__(self):
        return self.aggregator._accumulator, (), (self.pack(),)

    def __setstate__(self, state):
        self.absorb(state[0])


@cython.final
@cython.no_gc
cdef class Tally(Accumulator):
    """How many items there were."""

    cdef Py_ssize_t add_object(self, object item) except -1:
        self.count += 1
        return 0

    def pack(self):
        return self.count

    def absorb(self, uint64_t count):
        self.count += count

    def result(self):
        return self.count


@cython.final
@cython.no_gc
cdef class Total(Accumulator):
    """An exact sum, which is rounded only for its result.

    A float is added to the first level, and what that loses by rounding to the next, as in
    math.fsum. The rare remainder goes to `scaled`, an int that counts the least of all floats.
    """

    cdef uint64_t count
    cdef int64_t small
    cdef double[LEVELS] levels
    # The sum of the infinities and NaNs.
    cdef double unbounded
    cdef bint has_integers, has_reals
    cdef object large, scaled
    # The sum of the Decimals, Fractions or timedeltas.
    cdef object other

    def __cinit__(self):
        self.large = self.scaled = 0

    cdef Py_ssize_t add_integer(self, int64_t number) except -1:
        cdef int64_t total
        self.count += 1
        self.has_integers = True
        if add_overflows(self.small, number, &total):
            self.large += number
        else:
            self.small = total
        return 0

    cdef Py_ssize_t add_real(self, double number) except -1:
        cdef double held, total, taken
        cdef int level
        self.count += 1
        self.has_reals = True
        if fabs(number) < HUGE:
            for level in range(LEVELS):
                held = self.levels[level]
                self.levels[level] = total = held + number
                taken = total - held
                number = (held - (total - taken)) + (number - taken)
                # Whether the first level was exact cannot be predicted, so it is not asked.
                if level and number == 0:
                    return 0
        return self.add_remainder(number)

    cdef Py_ssize_t add_remainder(self, double number) except -1:
        if not isfinite(number):
            self.unbounded += number
            return 0
        growth = 0 if self.scaled else 2 * SCALE_BITS // 8
        self.scaled += scale(number)
        return growth

    cdef Py_ssize_t add_object(self, object item) except -1:
        number = item if type(item) is decimal.Decimal else plain(item)
        if number is None:
            return 0
        if isinstance(number, float):
            return self.add_real(number)
        if isinstance(number, int):
            self.has_integers = True
            self.large += number
        elif isinstance(number, (decimal.Decimal, Rational, timedelta)):
            self.add_other(number)
        else:
            raise self.aggregator._not_a_number(item)
        self.count += 1
        return 0

    cdef int add_other(self, object number) except -1:
        try:
            if self.other is None:
                self.other = number
            elif isinstance(number, decimal.Decimal):
                self.other = EXACTLY.add(self.other, number)
            else:
                self.other = self.other + number
        except TypeError:
            raise self.cannot_mix(type(number)) from None
        except ArithmeticError:
            raise self.aggregator._refusal(
                f"cannot add {brief(number)} exactly", "Leave out such values, or use floats."
            ) from None
        return 0

    cdef object cannot_mix(self, object kind):
        return self.aggregator._refusal(
            f"cannot add {kind.__name__} values to {type(self.other).__name__} values",
            "Convert them to one type in the mapper.",
        )

    def pack(self):
        integers = self.large + self.small if self.has_integers else None
        reals = None
        if self.has_reals:
            reals = [part for part in self.levels if part]
            if self.unbounded:
                reals.append(self.unbounded)
        return self.count, integers, reals, self.scaled, self.other

    def absorb(self, tuple packed):
        count, integers, reals, scaled, other = packed
        count += self.count
        if integers is not None:
            self.has_integers = True
            self.large += integers
        if reals is not None:
            self.has_reals = True
            for part in reals:
                self.add_real(part)
        if other is not None:
            self.add_other(other)
        self.count = count
        self.scaled += scaled

    def result(self):
        integers = self.large + self.small
        if self.other is None:
            return self.rounded(integers) if self.has_reals else integers if self.count else None
        if self.has_reals or (self.has_integers and isinstance(self.other, timedelta)):
            raise self.cannot_mix(float if self.has_reals else int)
        if isinstance(self.other, decimal.Decimal):
            return EXACTLY.add(self.other, integers)
        return self.other + integers if integers else self.other

    def mean(self):
        total = self.result()
        if total is None:
            return None
        if isinstance(total, decimal.Decimal):
            return AS_USUAL.divide(total, self.count)
        if type(total) is int:
            return quotient(total, self.count)
        if type(total) is float and not isfinite(total) and not self.unbounded:
            count = <object>self.count << SCALE_BITS
            return quotient(self.exact(self.large + self.small), count)
        return total / self.count

    cdef object rounded(self, object integers):
        if self.unbounded:
            return self.unbounded
        if integers or self.scaled or self.levels[2]:
            return quotient(self.exact(integers), <object>1 << SCALE_BITS)
        return self.levels[0] + self.levels[1]

    cdef object exact(self, object integers):
        return (integers << SCALE_BITS) + self.scaled + sum([scale(part) for part in self.levels])


cdef object scale(object number):
    numerator, denominator = number.as_integer_ratio()
    return numerator << (SCALE_BITS + 1 - denominator.bit_length())


cdef object quotient(object dividend, object divisor):
    """Python divides ints exactly, and rounds once."""
    try:
        return dividend / divisor
    except OverflowError:
        return math.inf if dividend > 0 else -math.inf


@cython.final
@cython.no_gc
cdef class Extreme(Accumulator):
    """The least or the greatest item; the first, if several are equal."""

    cdef object best
    cdef bint greatest
    # A copy of `best` to compare with, if it came as a machine's number.
    cdef bint is_integer, is_real
    cdef int64_t integer
    cdef double real

    def __init__(self, aggregator, bint greatest):
        self.aggregator, self.greatest = aggregator, greatest

    cdef Py_ssize_t add_integer(self, int64_t number) except -1:
        if self.is_integer:
            if number <= self.integer if self.greatest else number >= self.integer:
                return 0
        if self.add_object(number):
            self.is_integer, self.integer = True, number
        return 0

    cdef Py_ssize_t add_real(self, double number) except -1:
        if self.is_real and (number <= self.real if self.greatest else number >= self.real):
            return 0
        if self.add_object(number):
            self.is_real, self.real = True, number
        return 0

    cdef Py_ssize_t add_object(self, object item) except -1:
        if self.best is not None:
            lower, higher = (self.best, item) if self.greatest else (item, self.best)
            if not precedes(lower, higher, self.aggregator):
                return 0
        self.best = item
        self.is_integer = self.is_real = False
        return OBJECT_BYTES

    def pack(self):
        return self.best

    def absorb(self, best):
        self.add(best)

    def result(self):
        return self.best


cdef bint precedes(object a, object b, object aggregator) except -1:
    try:
        return is_less(a, b)
    except decimal.InvalidOperation:  # Decimal's NaN refuses to be compared.
        return b != b and a == a
    except (TypeError, ValueError, ArithmeticError):
        raise aggregator._refusal(
            f"cannot compare {brief(a)} with {brief(b)}",
            "Yield values of one type that has an order, or give a field that has one.",
        ) from None


@cython.final
@cython.no_gc
cdef class Top(Accumulator):
    """The `most` values of the greatest rank. Its items are (rank, value).

    It gathers twice as many, and then keeps the better half, whose last rank is the `floor`.
    """

    def __init__(self, aggregator, Py_ssize_t most):
        self.aggregator, self.most, self.ranked = aggregator, most, []

    cdef bint admits(self, object rank) except -1:
        if is_missing(rank):
            return False
        return self.floor is None or precedes(self.floor, rank, self.aggregator)

    cdef Py_ssize_t add_object(self, object item) except -1:
        if not self.admits(item[0]):
            return 0
        self.ranked.append(item)
        if len(self.ranked) // 2 >= self.most:
            self.floor = self.pack()[-1][0]
        return OBJECT_BYTES

    def pack(self):
        try:
            # The sort is stable, also in reverse.
            self.ranked.sort(key=with_nan_greatest, reverse=True)
        except (TypeError, ValueError, ArithmeticError) as error:
            raise self.aggregator._refusal(
                f"cannot rank its values: {error}", "Give a field of one type that has an order."
            ) from None
        del self.ranked[self.most:]
        return self.ranked

    def absorb(self, list ranked):
        for item in ranked.copy():
            self.add_object(item)

    def result(self):
        return [value for _, value in self.pack()]


def with_nan_greatest(tuple item):
    rank = item[0]
    return (True,) if rank != rank else (False, rank)
