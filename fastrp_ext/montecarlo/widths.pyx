"""The reductions of the Gaussian widths. Trial counts are multiples of TRIALS."""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from fastrp_ext.core.isa cimport LEAF, TRIAL_BATCH, RealTiles, real_tiles
from fastrp_ext.core.memory cimport Scratch, View, address, real, view

import numpy as np

TRIALS = TRIAL_BATCH


def extremes(products, low, high):
    """Widen `low` and `high` to cover every row of the C-ordered `products`."""
    cdef View p = view(products)
    cdef void* least = address(low)
    cdef void* most = address(high)
    with nogil:
        real_tiles(p.size).extremes(p.data, p.rows, p.cols, least, most)


def scan_secants(squared, products, Py_ssize_t first_row, Py_ssize_t first_column, close, best):
    """Raise `best` to |products[i] - products[j]| / distance for a block of pairs j < i.

    `squared` holds the squared distances from rows `first_row`... to rows `first_column`..., and
    is overwritten. Pairs under `close[i]` are left out: returns their places in `squared`.
    """
    cdef View s = view(squared), p = view(products)
    cdef const RealTiles* t = real_tiles(p.size)
    cdef void* limits = address(close)
    cdef char* most = <char*>address(best)
    cdef Py_ssize_t line = p.cols * p.size, i, j, count, n_close
    cdef Scratch scratch = Scratch(3 * line)
    cdef char* low = scratch.data
    cdef char* high = low + line
    cdef char* slack = high + line
    cdef const char* others
    with nogil:
        if p.size == 4:
            n_close = _mask(s, first_row - first_column, <float*>limits + first_row)
        else:
            n_close = _mask(s, first_row - first_column, <double*>limits + first_row)
    places = None
    if n_close:
        places = np.nonzero(squared < close[first_row:first_row + s.rows, None])
        squared[places] = INFINITY
    with nogil:
        for j from 0 <= j < s.cols by LEAF:
            count, others = min(LEAF, s.cols - j), p.data + (first_column + j) * line
            memcpy(low, others, line)
            memcpy(high, others, line)
            t.extremes(others, count, p.cols, low, high)
            if p.size == 4:
                _invert(<float*>most, p.cols, <float*>slack)
            else:
                _invert(<double*>most, p.cols, <double*>slack)
            for i in range(max(0, first_column + j + 1 - first_row), s.rows):
                t.secants(
                    p.data + (first_row + i) * line, others, s.data + i * s.stride + j * s.size,
                    count, p.cols, low, high, slack, most,
                )
    return places


cdef Py_ssize_t _mask(View s, Py_ssize_t below, const real* close) noexcept nogil:
    """Put pairs on or above the diagonal out of reach, and count the close ones among the rest."""
    cdef Py_ssize_t i, j, total = 0
    cdef real* row
    cdef real limit
    cdef int found
    for i in range(s.rows):
        row, limit, found = <real*>s.data + i * s.ld, close[i], 0
        for j in range(below + i, s.cols):
            row[j] = INFINITY
        for j in range(s.cols):
            found += row[j] < limit
        total += found
    return total


cdef void _invert(const real* best, Py_ssize_t count, real* slack) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(count):
        slack[t] = 1 / max(best[t], <real>1e-18)
