"""Rows of a dense or CSR matrix, as the kernels read them."""

cimport cython
from libc.math cimport fabs, frexp, ldexp, sqrt

from fastrp_ext.core.memory cimport view

import numpy as np

cdef double TOO_SMALL_TO_SQUARE = 1e-100  # with room to spare for a row's lesser entries


@cython.final
cdef class Points:
    """Checked rows in a working type: a C-ordered array, or CSR with sorted, distinct indices.

    Rows that were normalised come with `blank`, which flags the zero ones.
    """

    def __init__(self, matrix, blank=None):
        self.matrix, self.blank, self.is_blank = matrix, blank, blank
        self.n, self.d = matrix.shape
        self.sparse = not isinstance(matrix, np.ndarray)
        self.values_owner = matrix.data if self.sparse else matrix
        self.values = view(self.values_owner)
        if self.sparse:  # the wrapper is our own, so it may share the wider indices
            self.indptr = matrix.indptr = np.asarray(matrix.indptr, np.int64)
            self.indices = matrix.indices = np.asarray(matrix.indices, np.int64)

    def take(self, rows):
        """Return some rows, named by a slice or an array."""
        return Points(self.matrix[rows], None if self.blank is None else self.blank[rows])


def normalise(Points points, Py_ssize_t start, Py_ssize_t stop, uint8_t[::1] blank):
    """Scale some rows of float64 points to norm 1 in place, and flag the zero ones in `blank`."""
    cdef Py_ssize_t row, j, count
    cdef double* x
    cdef double largest, norm
    cdef int exponent
    with nogil:
        for row in range(start, stop):
            x, count = <double*>row_values(points, row), row_length(points, row)
            largest = norm = 0
            for j in range(count):
                largest = max(largest, fabs(x[j]))
            blank[row] = largest == 0
            if largest == 0:
                continue
            if largest < TOO_SMALL_TO_SQUARE:
                frexp(largest, &exponent)
                for j in range(count):
                    x[j] = ldexp(x[j], -exponent)
            for j in range(count):
                norm += x[j] * x[j]
            norm = sqrt(norm)
            for j in range(count):
                x[j] /= norm
