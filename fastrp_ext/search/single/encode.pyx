"""Encodes one query at a time, by the steps that the code screen's `Encoder` takes for many."""

cimport cython

from fastrp_ext.core.isa cimport DEPTH, TYPE_F64, real_tiles
from fastrp_ext.core.points cimport value_at

import numpy as np


@cython.final
cdef class QueryEncoder:
    """Keeps the record and the relative norm of the only row of the comparer's Q.

    It belongs to one thread. `gaps` and `axes` may be None.
    """

    def __init__(self, Quantizer quantizer not None, Comparer comparer not None, gaps, axes):
        cdef Py_ssize_t d = comparer.Q.d
        self.quantizer, self.comparer, self.gaps, self.axes = quantizer, comparer, gaps, axes
        self.records, self.relative_norms = np.empty((1, quantizer.stride), np.int32), np.empty(1)
        self.centred, self.confined = Scratch(d * sizeof(double)), Scratch(d * sizeof(float))
        if gaps is not None:
            self.placed = Scratch(d * sizeof(double))
        if axes is not None:
            self.rotated = Scratch(len(axes) * sizeof(float))

    cdef void encode(self) noexcept nogil:
        """Encode the values that the row holds at present."""
        cdef const char* x = self.comparer.Q.values.data
        cdef int type = self.comparer.Q.values.type
        cdef double factor = self.comparer.placing_factor(0)
        cdef float* coordinates = <float*>self.confined.data
        if self.gaps is not None:
            _place(self, factor)
            x, type, factor = self.placed.data, TYPE_F64, 1
        self.relative_norms[0] = self.quantizer.confine_row(
            x, type, factor, <double*>self.centred.data, self.comparer.Q.d, coordinates
        )
        if self.axes is not None:
            _rotate(self)
            coordinates = <float*>self.rotated.data
        self.quantizer.round_row(coordinates, &self.records[0, 0], self.quantizer.stride, True)


cdef inline void _place(QueryEncoder encoder, double factor) noexcept nogil:
    cdef double* placed = <double*>encoder.placed.data
    cdef Py_ssize_t j
    for j in range(encoder.comparer.Q.d):
        placed[j] = value_at(&encoder.comparer.Q.values, j) * factor
    encoder.gaps.close_row(placed)


cdef inline void _rotate(QueryEncoder encoder) noexcept nogil:
    """Sum DEPTH terms at a time in float32, which is what the quantizer allows for."""
    cdef const float* confined = <const float*>encoder.confined.data
    cdef Py_ssize_t d = encoder.axes.shape[1], axis, start
    cdef double total
    for axis in range(encoder.axes.shape[0]):
        total = 0
        for start from 0 <= start < d by DEPTH:
            total += real_tiles(4).dot(
                confined + start, &encoder.axes[axis, start], min(DEPTH, d - start)
            )
        (<float*>encoder.rotated.data)[axis] = total
