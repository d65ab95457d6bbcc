from libc.stdint cimport int32_t

from fastrp_ext.core.isa cimport Stage
from fastrp_ext.core.memory cimport Scratch

cdef enum:
    LONGEST_CODE = 1 << 14  # of int16: the radius, with room for the axes' gain and for rounding
    UNSCREENED = 1 << 29    # the bias of a point that must reach every floor


# What a query's limit on the squared distance comes to. tiles.h describes the first two.
cdef struct Thresholds:
    int32_t floor, length
    int32_t box_limit  # on the squared distance from a box


cdef class Quantizer:
    cdef const double[::1] centre
    cdef const float[::1] steps
    cdef const Py_ssize_t[::1] stops
    cdef double scale, gain, rounding
    cdef double drift  # what placing two points may add to their distance, in the ball's units
    cdef double error, box_error  # how far a code, or its head, can be from where it should be
    cdef Scratch stages_owner
    cdef Stage* stages
    cdef int n_stages, head_column
    cdef int boxed                # coordinates in the head, which is padded with zeros in a query
    cdef readonly bint bytes
    cdef bint queries_share_steps
    cdef readonly int words       # that a leaf stores of each record
    cdef readonly int head        # the word at which the int16 coordinates for the boxes start
    cdef readonly int row_stride  # words in a reference's record
    cdef readonly int stride      # words in a query's record
    cdef double confine_row(
        self, const char* x, int type, double factor, double* room, Py_ssize_t width, float* out
    ) noexcept nogil
    cdef void round_row(
        self, const float* coordinates, int32_t* record, Py_ssize_t stride, bint is_query
    ) noexcept nogil
    cdef void _round_pairs(self, const float* coordinates, int32_t* record) noexcept nogil
    cdef bint _round_bytes(
        self, const float* coordinates, int32_t* record, bint is_query, bint to_zero
    ) noexcept nogil
    cdef Thresholds thresholds(
        self, double squared_limit, int32_t bias, int32_t error, double relative_norm,
        double outermost,
    ) noexcept nogil
