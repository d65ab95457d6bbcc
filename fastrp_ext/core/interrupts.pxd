from libc.stdint cimport int64_t


cdef class Interrupts:
    cdef object checkpoint
    cdef int64_t cycles
    cdef int allow_after(self, int64_t cycles) except -1 nogil
