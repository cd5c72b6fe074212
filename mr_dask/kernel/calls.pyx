"""The loop that calls a mapper or reducer on each record, and checks what it gives back."""

cimport cython

from time import perf_counter

from cpython.object cimport Py_TYPE, PyTypeObject

from mr_dask.core.attempt import AttemptCancelled
from mr_dask.core.errors import UsageError
from mr_dask.core.showing import brief

cdef extern from "Python.h":
    bint PyType_HasFeature(PyTypeObject* kind, unsigned long flags)
    unsigned long MAY_NOT_BE_PAIRS """(
        Py_TPFLAGS_UNICODE_SUBCLASS | Py_TPFLAGS_BYTES_SUBCLASS | Py_TPFLAGS_DICT_SUBCLASS |
        Py_TPFLAGS_TUPLE_SUBCLASS)"""

cdef object END = object()
cdef object NOTHING = iter(())


cdef class Pulse:
    """Lets another thread see that an attempt's loops are turning, and stop them.

    Once the attempt is `asked` to divide, it pauses before its next record.
    """

    cdef int stop(self) except -1:
        raise AttemptCancelled


cdef class Calls:
    """The pairs that `function(key, value)` gives for each record; the records if it is None.

    While `busy`, `key` and `value` are those of the record being worked on, for error messages.
    """

    def __init__(self, records, function, str role, Pulse pulse not None):
        self.records = iter(records)
        self.function = function
        self.results = NOTHING
        self.role = role
        self.pulse = pulse

    def __iter__(self):
        return self

    def __next__(self):
        pair = self.next_pair()
        if pair is None:
            raise StopIteration
        return pair

    cdef tuple next_pair(self):
        """None at the end."""
        if self.function is None:
            record = self.next_record()
            self.pairs_out = self.records_in
            return record
        pair = next_or(self.results, END)
        while pair is END:
            if not self.call_next():
                return None
            pair = next_or(self.results, END)
        beat(self.pulse)
        self.pairs_out += 1
        if type(pair) is tuple and len(<tuple>pair) == 2:
            return <tuple>pair
        return as_pair(pair, self.role)

    cdef tuple next_record(self):
        """None at the end."""
        self.busy, self.value = False, None
        record = next_or(self.records, END)
        if record is END:
            return None
        beat(self.pulse)
        if type(record) is not tuple or len(<tuple>record) != 2:
            record = as_pair(record, "record reader")
        self.records_in += 1
        self.key, self.value = (<tuple>record)[0], (<tuple>record)[1]
        self.busy = True
        return <tuple>record

    cdef bint call_next(self) except -1:
        self.results = NOTHING
        cdef tuple record = self.next_record()
        if record is None:
            return False
        try:
            results = self.function(self.key, self.value)
        except StopIteration as error:
            # Passed on, it would look like the end of the input.
            raise RuntimeError(f"The {self.role} raised StopIteration.") from error
        if results is not None:
            self.results = iterate(results, self.key, self.role)
        return True


@cython.final
cdef class Stretch:
    """The next `most` records, or those until the attempt is asked to divide.

    `ended` says that there are no more after it. If `timed`, `seconds` were spent in getting them.
    """

    cdef object records
    cdef Pulse pulse
    cdef uint64_t most
    cdef bint timed
    cdef readonly uint64_t taken
    cdef readonly bint ended
    cdef readonly double seconds

    def __init__(self, records, uint64_t most, Pulse pulse not None, bint timed=False):
        self.records, self.most, self.pulse, self.timed = iter(records), most, pulse, timed

    def __iter__(self):
        return self

    def __next__(self):
        if self.taken == self.most or self.pulse.asked or self.ended:
            raise StopIteration
        cdef double start = perf_counter() if self.timed else 0
        record = next_or(self.records, END)
        if self.timed:
            self.seconds += perf_counter() - start
        if record is END:
            self.ended = True
            raise StopIteration
        self.taken += 1
        return record


cdef inline object iterate(object results, object key, str role):
    if PyType_HasFeature(Py_TYPE(results), MAY_NOT_BE_PAIRS) and is_not_pairs(results, key):
        raise not_pairs(results, role, "returned")
    try:
        return iter(results)
    except TypeError:
        raise not_pairs(results, role, "returned") from None


cdef bint is_not_pairs(object results, object key) except -1:
    # With a key of two fields, `return key, (total, count)` would pass for two pairs.
    return not isinstance(results, tuple) or (len(results) == 2 and results[0] is key)


cpdef tuple as_pair(object item, str role):
    if isinstance(item, (tuple, list)) and len(item) == 2:
        return tuple(item)
    raise not_pairs(item, role, "gave")


cdef object not_pairs(object found, str role, str verb):
    return UsageError(
        f"The {role} {verb} {brief(found)} where (key, value) pairs belong.\n"
        "Write `yield key, value`, or return a list of pairs: [(key, value)]."
    )
