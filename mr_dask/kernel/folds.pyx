"""Combiners and reducers that the collector can apply to numbers as they arrive."""

from mr_dask.core.showing import brief
from numbers import Integral


cdef class Fold:
    def __call__(self, key, values):
        values = iter(values)
        try:
            result = next(values)
        except StopIteration:
            return ()
        if self.operation == ADD:
            result = first_term(result)
            for value in values:
                result = result + exact(value)
        elif self.operation == LEAST:
            for value in values:
                if is_less(value, result):
                    result = value
        else:
            for value in values:
                if is_less(result, value):
                    result = value
        return ((key, result),)

    def __reduce__(self):
        return type(self), ()

    def __repr__(self):
        return f"{type(self).__name__}()"


cdef inline object first_term(object value):
    """As sum() starts from 0, so that True counts as 1; but timedeltas and Counters add up too."""
    if type(value) is int:
        return value
    if isinstance(value, (str, bytes)):
        raise TypeError(f"Sum() got the text {value[:40]!r}. Convert it with int() or float().")
    if value is None:
        raise TypeError("Sum() got None. Leave such pairs out, or yield 0 in its place.")
    if isinstance(value, tuple):
        raise TypeError(f"Sum() got {brief(value)}. Add up tuples in your own function.")
    try:
        return exact(0 + value)
    except TypeError:
        return value


cdef inline object exact(object term):
    """NumPy's integers would wrap around."""
    if type(term) is int or type(term) is float or not isinstance(term, Integral):
        return term
    # NumPy counts its timedeltas as integers.
    return term.__index__() if hasattr(term, "__index__") else term


cdef inline bint is_less(object a, object b) except -1:
    # NaN is the greatest, as among keys. Python's own min() depends on where a NaN stands, so
    # combining would change its answer.
    return a < b or (b != b and a == a)


cdef class Sum(Fold):
    """Adds a key's values. Integers are exact at any size."""

    def __cinit__(self):
        self.operation = ADD


cdef class Min(Fold):
    """Keeps a key's least value; the first, if several are equal."""

    def __cinit__(self):
        self.operation = LEAST


cdef class Max(Fold):
    """Keeps a key's greatest value; the first, if several are equal."""

    def __cinit__(self):
        self.operation = GREATEST
