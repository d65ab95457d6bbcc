"""The screen for sparse rows: an inverted index, which gives a query's products with them all."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.stdint cimport uint8_t
from libc.string cimport memset

from fastrp_ext.core.memory cimport view
from fastrp_ext.core.points cimport value_at

cdef double EXACT_SQUARES = 2.0**50  # up to here, sums of a few such integers are exact in float64
cdef double UNDERFLOW = 1e-290  # more than all that a float64 sum can lose to it


@cython.final
cdef class Postings:
    """Reads the arrays that `fastrp.neighbors._postings.PostingsArrays` describes."""

    def __init__(self, *, rows, columns, starts, places, values, squares):
        self.rows, self.columns, self.starts, self.places = rows, columns, starts, places
        self.values_owner, self.values, self.squares = values, view(values), squares
        self.all_integers = squares.max() < EXACT_SQUARES and (values == values.round()).all()

    cdef Scratch new_workspace(self):
        return Scratch(len(self.rows) * (sizeof(double) + sizeof(uint8_t)))

    cdef Products bound_keys(
        self, Comparer comparer, int64_t query, Scratch workspace
    ) noexcept nogil:
        """Bound each distinct row's key from below. The exact bounds settle most sparse ties."""
        cdef Products products
        cdef Py_ssize_t column = 0, entry, at
        cdef double value
        cdef double* sums = <double*>workspace.data
        products.count, products.values, products.squares = len(self.rows), sums, &self.squares[0]
        products.is_exact = <uint8_t*>(sums + products.count)
        products.query_squares, products.all_integers = 0, self.all_integers
        memset(sums, 0, products.count * (sizeof(double) + sizeof(uint8_t)))
        for entry in range(comparer.Q.indptr[query], comparer.Q.indptr[query + 1]):
            value = value_at(&comparer.Q.values, entry)
            products.query_squares += value * value
            if products.query_squares >= EXACT_SQUARES or value != <int64_t>value:
                products.all_integers = False
            column = _bisect(self, column, comparer.Q.indices[entry])
            if column < len(self.columns) and self.columns[column] == comparer.Q.indices[entry]:
                for at in range(self.starts[column], self.starts[column + 1]):
                    sums[self.places[at]] += value * value_at(&self.values, at)
        # No sum has more terms than this, and each errs by that many epsilons of the two norms.
        cdef Py_ssize_t terms = (
            len(self.columns) + comparer.Q.indptr[query + 1] - comparer.Q.indptr[query] + 8
        )
        products.rounding, products.underflow = 8 * terms * DBL_EPSILON, UNDERFLOW
        comparer.bound_keys(query, &products)
        return products


cdef inline Py_ssize_t _bisect(Postings postings, Py_ssize_t low, int64_t column) noexcept nogil:
    """Return the first place from `low` on whose column is not below `column`."""
    cdef Py_ssize_t high = len(postings.columns), middle
    while low < high:
        middle = (low + high) // 2
        if postings.columns[middle] < column:
            low = middle + 1
        else:
            high = middle
    return low
