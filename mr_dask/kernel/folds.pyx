"""A bare Sum(), Min() or Max(): a reducer, and a combiner that the collector can apply itself."""

from mr_dask.kernel.accumulators cimport is_less

from numbers import Integral

from mr_dask.core.showing import brief

cdef dict OPERATIONS = {"add": ADD, "least": LEAST, "greatest": GREATEST}


cdef class Fold:
    """A subclass names its `_operation`, and is an Aggregator for when it is not bare."""

    def __cinit__(self):
        self.operation = OPERATIONS[self._operation]

    @property
    def _is_bare(self):
        return self.operation != NO_FOLD

    def _become_aggregator(self):
        self.operation = NO_FOLD

    def __call__(self, key, values):
        if self.operation == NO_FOLD:
            return super().__call__(key, values)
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
