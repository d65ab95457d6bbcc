"""The screen for sparse rows: an inverted index, which lists the rows that use each column."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs
from libc.stdint cimport uint8_t
from libc.string cimport memset

from fastrp_ext.core.memory cimport view
from fastrp_ext.core.points cimport column_at, row_length, value_at
from fastrp_ext.search.metrics.comparers cimport Interval, SparseSums, exactly, key_from_product

import numpy as np

cdef double EXACT_SQUARES = 2.0**50  # up to here, sums of a few such integers are exact in float64


@cython.final
cdef class Postings:
    """Reads the arrays that `fastrp.neighbors._screens.postings.PostingsArrays` describes."""

    def __init__(
        self, *, rows, columns, starts, places, values, magnitudes, squares, by_squares,
        level_lengths, level_norms, longest_row,
    ):
        self.rows, self.columns, self.starts, self.places = rows, columns, starts, places
        self.values_owner, self.values, self.magnitudes = values, view(values), magnitudes
        self.squares, self.by_squares, self.longest_row = squares, by_squares, longest_row
        self.level_lengths, self.level_norms = level_lengths, level_norms
        self.largest_norms = np.max(level_norms, axis=1)
        self.all_integers = squares.max() < EXACT_SQUARES and _are_integers(&self.values)

    cdef Py_ssize_t find_column(self, int64_t column) noexcept nogil:
        """Return a column's position among those in use, or -1."""
        cdef Py_ssize_t low = 0, count = len(self.columns), half
        while count > 1:  # the steps do not depend on the comparisons, so none is mispredicted
            half = count // 2
            low += half * (self.columns[low + half] <= column)
            count -= half
        return low if count and self.columns[low] == column else -1

    cdef KeyFormula key_formula(
        self, Comparer comparer, int64_t query, double magnitude
    ) noexcept nogil:
        """Return a query's formula, given the sum of its magnitudes times those of its columns."""
        cdef SparseSums sums
        cdef Py_ssize_t entry
        cdef double value
        sums.query_squares, sums.magnitude = 0, magnitude
        sums.all_integers, sums.is_zero = self.all_integers, True
        for entry in range(comparer.Q.indptr[query], comparer.Q.indptr[query + 1]):
            value = value_at(&comparer.Q.values, entry)
            sums.query_squares += value * value
            sums.is_zero &= value == 0
            if not (sums.query_squares < EXACT_SQUARES and value == <int64_t>value):
                sums.all_integers = False
        # Each addition errs by an epsilon at most, and a key takes a few more besides its sums.
        sums.rounding = 8 * (self.longest_row + row_length(comparer.Q, query) + 8) * DBL_EPSILON
        return comparer.key_formula(sums)

    cdef Scratch new_workspace(self):
        return Scratch(len(self.rows) * (sizeof(double) + sizeof(uint8_t)))

    cdef KeyBounds bound_keys(
        self, Comparer comparer, int64_t query, Scratch workspace
    ) noexcept nogil:
        """Bound every distinct row's key from below."""
        cdef Py_ssize_t column, entry, at
        cdef double value, magnitude = 0
        cdef double* sums = <double*>workspace.data
        memset(sums, 0, len(self.rows) * sizeof(double))
        for entry in range(comparer.Q.indptr[query], comparer.Q.indptr[query + 1]):
            value = value_at(&comparer.Q.values, entry)
            column = self.find_column(column_at(comparer.Q, entry))
            if column >= 0:
                magnitude += fabs(value) * self.magnitudes[column]
                for at in range(self.starts[column], self.starts[column + 1]):
                    sums[self.places[at]] += value * value_at(&self.values, at)
        cdef KeyFormula formula = self.key_formula(comparer, query, magnitude)
        if formula.exact_in_order:
            formula.margin = formula.margin_per_square = 0
        cdef const double* squares = &self.squares[0]
        cdef Py_ssize_t count = len(self.rows)
        cdef uint8_t* is_exact = <uint8_t*>(sums + count)
        cdef Interval key
        for at in range(count):
            key = key_from_product(&formula, squares[at], sums[at])
            if formula.exact_if_disjoint and sums[at] == 0:
                key = exactly(formula.constant + formula.per_square * squares[at])
            sums[at], is_exact[at] = key.low, key.low == key.high
        return KeyBounds(count=count, values=sums, is_exact=is_exact)


cdef bint _are_integers(const View* values) noexcept nogil:
    """Say whether the values, whose squares are under `EXACT_SQUARES`, are all whole."""
    cdef Py_ssize_t at
    for at in range(values.cols):
        if value_at(values, at) != <int64_t>value_at(values, at):
            return False
    return True
