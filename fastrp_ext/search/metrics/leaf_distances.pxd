from libc.stdint cimport int32_t, int64_t

from fastrp_ext.core.isa cimport RealTiles
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.core.points cimport Points
from fastrp_ext.search.metrics.comparers cimport Comparer

cdef enum:
    WIDEST_LEAF = 4096  # up to so many columns, a thread's leaves take under 4 MiB


cdef class Leaf:
    cdef Comparer comparer
    cdef const RealTiles* reals
    cdef const int64_t* rows     # those that are loaded
    cdef int count
    cdef Scratch block, columns  # room for a few of them, and all of them transposed
    cdef void load(self, const int64_t* rows, int count) noexcept nogil
    cdef void read(self, Points points, int64_t row, void* out) noexcept nogil


cdef class DifferenceLeaf(Leaf):
    cdef double rounding, drift
    cdef void score(self, int64_t query, int32_t* scores) noexcept nogil
    cdef int32_t floor(self, int64_t query, double limit) noexcept nogil
    cdef int32_t ceiling(self, int64_t query, double limit) noexcept nogil


cdef class ExactLeaf(Leaf):
    cdef void measure(self, int64_t query, const double* values, double* keys) noexcept nogil
