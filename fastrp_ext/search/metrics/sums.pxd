from libc.stdint cimport int64_t

from fastrp_ext.core.isa cimport RealTiles
from fastrp_ext.core.points cimport Points, row_values

cdef enum:
    LONGEST_SUM = 2048  # terms; more would round so much that near keys could not be told apart


cdef double exact_manhattan(Points X, int64_t row, Points Q, int64_t query) noexcept nogil
cdef double vector_manhattan(
    const RealTiles* reals, Points X, int64_t row, Points Q, int64_t query
) noexcept nogil
cdef double exact_gap(
    Points X, int64_t row, double x_norm, Points Q, int64_t query, double q_norm
) noexcept nogil
cdef double exact_product(
    Points X, int64_t row, double x_norm, Points Q, int64_t query, double q_norm
) noexcept nogil
cdef void exact_sums(
    bint differ, Points X, const int64_t* rows, Points Q, int64_t query, double* sums
) noexcept nogil
cdef double sum_by_pieces(
    const RealTiles* reals, bint differ, Points X, int64_t row, Points Q, int64_t query
) noexcept nogil


cdef inline double vector_sum(
    const RealTiles* reals, bint differ, Points X, int64_t row, Points Q, int64_t query
) noexcept nogil:
    """Return two dense rows' inner product or, if they `differ`, squared distance, in any order."""
    if X.values.type != reals.type or Q.values.type != reals.type or X.d > LONGEST_SUM:
        return sum_by_pieces(reals, differ, X, row, Q, query)
    return (reals.gap if differ else reals.dot)(row_values(X, row), row_values(Q, query), X.d)
