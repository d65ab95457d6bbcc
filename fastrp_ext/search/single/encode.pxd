from libc.stdint cimport int32_t

from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.codes.gaps cimport GapCloser
from fastrp_ext.search.codes.quantizer cimport Quantizer
from fastrp_ext.search.metrics.comparers cimport Comparer


cdef class QueryEncoder:
    cdef readonly int32_t[:, ::1] records
    cdef readonly double[::1] relative_norms
    cdef Quantizer quantizer
    cdef Comparer comparer
    cdef GapCloser gaps
    cdef const float[:, ::1] axes
    cdef Scratch placed, centred, confined, rotated
    cdef void encode(self) noexcept nogil
