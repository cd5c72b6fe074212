cdef enum Operation:
    NO_FOLD
    ADD
    LEAST
    GREATEST


cdef class Fold:
    cdef Operation operation
