from libc.stdint cimport uint64_t


cdef class Pulse:
    cdef readonly uint64_t beats
    cdef public uint64_t bytes_merged
    cdef public bint cancelled, asked
    cdef int stop(self) except -1


cdef inline int beat(Pulse pulse) except -1:
    pulse.beats += 1
    return pulse.stop() if pulse.cancelled else 0


cdef extern from *:
    """
    static inline PyObject* next_or(PyObject* iterator, PyObject* end) {
        PyObject* item = Py_TYPE(iterator)->tp_iternext(iterator);
        if (item) return item;
        if (PyErr_Occurred()) {
            if (!PyErr_ExceptionMatches(PyExc_StopIteration)) return NULL;
            PyErr_Clear();
        }
        return Py_NewRef(end);
    }
    """
    # next(iterator, end), with nothing between the caller and the iterator's own code.
    object next_or(object iterator, object end)


cdef class Calls:
    cdef object records, function, results
    cdef str role
    cdef Pulse pulse
    cdef readonly object key, value
    cdef readonly uint64_t records_in, pairs_out
    cdef readonly bint busy
    cdef tuple next_pair(self)
    cdef tuple next_record(self)
    cdef bint call_next(self) except -1
