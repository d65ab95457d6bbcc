"""Sums over two rows. The exact ones are in float64 and in column order, so the same on every CPU.

A gap is a squared Euclidean distance, and a vector sum is a quick one, in any order.
The exact sums divide dense rows by the norms that they are given. Sparse rows are taken as given.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t

from fastrp_ext.core.isa cimport EXACT_BATCH, TYPE_F16, TYPE_F32, TYPE_F64, real_tiles, tiles
from fastrp_ext.core.memory cimport real
from fastrp_ext.core.points cimport PIECE, as_reals, column_at, value_at


cdef double exact_gap(
    Points X, int64_t row, double x_norm, Points Q, int64_t query, double q_norm
) noexcept nogil:
    """Return the squared distance."""
    if X.sparse:
        return _sparse_gap(X, row, Q, query)
    return _dense_sum(True, X, row, x_norm, Q, query, q_norm)


cdef double exact_product(
    Points X, int64_t row, double x_norm, Points Q, int64_t query, double q_norm
) noexcept nogil:
    """Return the inner product."""
    if X.sparse:
        return _sparse_product(X, row, Q, query)
    return _dense_sum(False, X, row, x_norm, Q, query, q_norm)


cdef void exact_sums(
    bint differ, Points X, const int64_t* rows, Points Q, int64_t query, double* sums
) noexcept nogil:
    """Set the inner products of EXACT_BATCH dense rows, or if `differ` their squared distances.

    For the distances, the rows are divided by their norms if they have any.
    """
    cdef const RealTiles* reals = real_tiles(8 if X.values.size == 8 else 4)
    cdef bint divide = differ and X.norms is not None
    cdef float x_room[EXACT_BATCH][PIECE]  # float64 rows need no converting
    cdef double q_room[PIECE]
    cdef double norms[EXACT_BATCH]
    cdef const void* x[EXACT_BATCH]
    cdef Py_ssize_t start, count, i
    for i in range(EXACT_BATCH):
        sums[i], norms[i] = 0, X.norm[rows[i]] if divide else 1
    for start from 0 <= start < X.d by PIECE:
        count = min(PIECE, X.d - start)
        for i in range(EXACT_BATCH):
            x[i] = as_reals(X, rows[i], start, count, reals, x_room[i])
        reals.exact_rows(
            differ, x, &norms[0] if divide else NULL,
            _divided(Q, query, start, count, Q.norm[query] if divide else 1, q_room), count, sums,
        )


cdef double sum_by_pieces(
    const RealTiles* reals, bint differ, Points X, int64_t row, Points Q, int64_t query
) noexcept nogil:
    """As `vector_sum`, for rows that are long or not in the type of `reals`."""
    cdef bint q_is_half = Q.values.type == TYPE_F16
    if (
        X.values.type == TYPE_F16 and reals.type == TYPE_F32 and X.d <= LONGEST_SUM
        and (q_is_half or Q.values.type == TYPE_F32) and tiles().half_sum
    ):
        return tiles().half_sum(differ, row_values(X, row), row_values(Q, query), q_is_half, X.d)
    cdef double x_room[PIECE]
    cdef double q_room[PIECE]
    cdef double total = 0
    cdef Py_ssize_t start, count
    for start from 0 <= start < X.d by PIECE:
        count = min(PIECE, X.d - start)
        total += (reals.gap if differ else reals.dot)(
            as_reals(X, row, start, count, reals, x_room),
            as_reals(Q, query, start, count, reals, q_room), count,
        )
    return total


cdef inline double _dense_sum(
    bint differ, Points X, int64_t row, double x_norm, Points Q, int64_t query, double q_norm
) noexcept nogil:
    cdef const char* x = row_values(X, row)
    cdef const char* q = row_values(Q, query)
    if x_norm == q_norm == 1 and X.values.type == Q.values.type == TYPE_F32:
        return _add_terms(differ, <const float*>x, <const float*>q, X.d, 0)
    if x_norm == q_norm == 1 and X.values.type == Q.values.type == TYPE_F64:
        return _add_terms(differ, <const double*>x, <const double*>q, X.d, 0)
    cdef double x_room[PIECE]
    cdef double q_room[PIECE]
    cdef double total = 0
    cdef Py_ssize_t start, count
    for start from 0 <= start < X.d by PIECE:
        count = min(PIECE, X.d - start)
        total = _add_terms(
            differ, _divided(X, row, start, count, x_norm, x_room),
            _divided(Q, query, start, count, q_norm, q_room), count, total,
        )
    return total


cdef inline const double* _divided(
    Points points, int64_t row, Py_ssize_t start, Py_ssize_t count, double norm, double* room
) noexcept nogil:
    cdef const double* x = <const double*>as_reals(points, row, start, count, real_tiles(8), room)
    cdef Py_ssize_t j
    if norm == 1:
        return x
    for j in range(count):
        room[j] = x[j] / norm
    return room


cdef inline double _add_terms(
    bint differ, const real* x, const real* q, Py_ssize_t count, double total
) noexcept nogil:
    cdef double step
    cdef Py_ssize_t j
    for j in range(count):
        step = <double>x[j] - <double>q[j]
        total += step * step if differ else <double>x[j] * <double>q[j]
    return total


cdef double _sparse_gap(Points X, int64_t row, Points Q, int64_t query) noexcept nogil:
    if X.indices.size == Q.indices.size == 4 and X.values.size == Q.values.size == 8:
        return _merged_sum(X, row, Q, query, True, True)
    return _merged_sum(X, row, Q, query, True, False)


cdef inline double _merged_sum(
    Points X, int64_t row, Points Q, int64_t query, bint squared, bint is_usual
) noexcept nogil:
    """Sum the squared or absolute differences in the columns that either sparse row uses.

    `is_usual` says that the types are int32 and float64, which saves testing them at each step.
    """
    cdef int64_t a = X.indptr[row], b = Q.indptr[query], ahead
    cdef int64_t a_end = X.indptr[row + 1], b_end = Q.indptr[query + 1]
    cdef double total = 0, step
    cdef int in_x, in_q
    while a < a_end and b < b_end:
        ahead = _column(X, a, is_usual) - _column(Q, b, is_usual)
        in_x, in_q = ahead <= 0, ahead >= 0
        step = _value(X, a, is_usual) * in_x - _value(Q, b, is_usual) * in_q
        total += step * step if squared else fabs(step)
        a += in_x
        b += in_q
    for a in range(a, a_end):
        step = _value(X, a, is_usual)
        total += step * step if squared else fabs(step)
    for b in range(b, b_end):
        step = _value(Q, b, is_usual)
        total += step * step if squared else fabs(step)
    return total


cdef inline int64_t _column(Points points, int64_t at, bint is_int32) noexcept nogil:
    return (<const int32_t*>points.indices.data)[at] if is_int32 else column_at(points, at)


cdef inline double _value(Points points, int64_t at, bint is_float64) noexcept nogil:
    return (<const double*>points.values.data)[at] if is_float64 else value_at(&points.values, at)


cdef double _sparse_product(Points X, int64_t row, Points Q, int64_t query) noexcept nogil:
    cdef int64_t a = X.indptr[row], b = Q.indptr[query], ahead
    cdef double total = 0
    while a < X.indptr[row + 1] and b < Q.indptr[query + 1]:
        ahead = column_at(X, a) - column_at(Q, b)
        if ahead == 0:
            total += value_at(&X.values, a) * value_at(&Q.values, b)
        a += ahead <= 0
        b += ahead >= 0
    return total


cdef double exact_manhattan(Points X, int64_t row, Points Q, int64_t query) noexcept nogil:
    """Return the sum of the absolute differences."""
    if X.sparse:
        return _merged_sum(X, row, Q, query, False, False)
    cdef double x_room[PIECE]
    cdef double q_room[PIECE]
    cdef const double* x
    cdef const double* q
    cdef double total = 0
    cdef Py_ssize_t start, count, j
    for start from 0 <= start < X.d by PIECE:
        count = min(PIECE, X.d - start)
        x = <const double*>as_reals(X, row, start, count, real_tiles(8), x_room)
        q = <const double*>as_reals(Q, query, start, count, real_tiles(8), q_room)
        for j in range(count):
            total += fabs(x[j] - q[j])
    return total


cdef double vector_manhattan(
    const RealTiles* reals, Points X, int64_t row, Points Q, int64_t query
) noexcept nogil:
    """Sum the absolute differences of two dense rows in any order, in the type of `reals`."""
    cdef double x_room[PIECE]
    cdef double q_room[PIECE]
    cdef double total = 0
    cdef Py_ssize_t start, count
    for start from 0 <= start < X.d by PIECE:
        count = min(PIECE, X.d - start)
        total += reals.manhattan(
            as_reals(X, row, start, count, reals, x_room),
            as_reals(Q, query, start, count, reals, q_room), count,
        )
    return total
