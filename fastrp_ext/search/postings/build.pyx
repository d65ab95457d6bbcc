"""Makes the arrays that `fastrp.neighbors._screens.postings.PostingsArrays` describes."""

from libc.float cimport FLT_EPSILON, FLT_MIN
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, int64_t

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.memory cimport real
from fastrp_ext.core.points cimport Points, row_length

import numpy as np

cdef enum:
    FILING_CYCLES = 100  # to file one entry under its column, which is seldom in the cache
    ADDING_CYCLES = 10  # to add one entry's square to its row's sum

# A norm is raised by this factor before it is rounded to float32, so that it stays an upper bound.
cdef double ROUNDING_UP = 1 + 16 * FLT_EPSILON


def list_by_column(
    Points X not None, const real[::1] entries, const int64_t[::1] rows, const int32_t[::1] slots,
    Py_ssize_t n_columns, checkpoint,
):
    """Return the `starts`, `places`, `values` and `squares` of some sparse rows.

    `entries` are X's values, and `slots` gives the place of each among the columns in use.
    """
    cdef Interrupts interrupts = Interrupts(checkpoint)
    # Column c's count is at c + 2, so that its cursor at c + 1 ends as the start of the next.
    cdef int64_t[::1] cursors = np.zeros(n_columns + 2, np.int64)
    cdef Py_ssize_t place, entry, at
    cdef double value, total
    with nogil:
        for place in range(len(rows)):
            for entry in range(X.indptr[rows[place]], X.indptr[rows[place] + 1]):
                cursors[slots[entry] + 2] += 1
        for at in range(1, len(cursors)):
            cursors[at] += cursors[at - 1]
    cdef real[::1] values = np.empty(cursors[n_columns + 1], X.matrix.dtype)
    cdef int32_t[::1] places = np.empty(len(values), np.int32)
    cdef double[::1] squares = np.empty(len(rows))
    with nogil:
        for place in range(len(rows)):
            total = 0
            for entry in range(X.indptr[rows[place]], X.indptr[rows[place] + 1]):
                at, value = cursors[slots[entry] + 1], entries[entry]
                cursors[slots[entry] + 1], places[at], values[at] = at + 1, place, <real>value
                total += value * value
            squares[place] = total
            interrupts.allow_after(FILING_CYCLES * (1 + row_length(X, rows[place])))
    starts = np.asarray(cursors)[:n_columns + 1]
    return starts, np.asarray(places), np.asarray(values), np.asarray(squares)


def measure_levels(
    const int64_t[::1] starts, const int32_t[::1] places, const real[::1] values,
    const int64_t[::1] level_lengths, Py_ssize_t n_rows, checkpoint,
):
    """Return the `magnitudes` and the `level_norms`."""
    cdef Interrupts interrupts = Interrupts(checkpoint)
    cdef double[::1] magnitudes = np.empty(len(starts) - 1), squares = np.zeros(n_rows)
    cdef float[:, ::1] norms = np.empty((len(level_lengths), n_rows), np.float32)
    cdef Py_ssize_t level, column, at, length, too_long = n_rows + 1
    cdef double value, largest
    with nogil:
        for level in range(len(level_lengths)):
            for column in range(len(magnitudes)):
                length = starts[column + 1] - starts[column]
                if level_lengths[level] <= length < too_long:
                    largest = 0
                    for at in range(starts[column], starts[column + 1]):
                        value = values[at]
                        squares[places[at]] += value * value
                        largest = max(largest, fabs(value))
                    magnitudes[column] = largest
                    interrupts.allow_after(ADDING_CYCLES * length)
            for at in range(n_rows):  # FLT_MIN is more than underflow can have lost
                norms[level, at] = <float>(sqrt(squares[at]) * ROUNDING_UP + FLT_MIN)
            too_long = level_lengths[level]
    return np.asarray(magnitudes), np.asarray(norms)
