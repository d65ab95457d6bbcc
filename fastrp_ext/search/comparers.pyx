"""The compiled half of each metric: the one definition of the distance between two rows.

Rows are ranked by a key, which rises with the distance. For Euclidean distance it is the square.
"""

cimport cython
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs

from fastrp_ext.core.isa cimport real_tiles
from fastrp_ext.core.memory cimport real
from fastrp_ext.core.points cimport row_length, row_values, value_at

ctypedef fused other_real:
    float
    double

cdef double UNDERFLOW_SLACK = 1e-290  # more than all that a sum of squares can lose to underflow
cdef double RIGHT_ANGLE = 2  # the squared distance between orthogonal unit rows
cdef double NEAR_RIGHT_ANGLE = 1e-6


cdef class Comparer:
    """The keys of rows of X for rows of Q, which are both dense or both sparse.

    A metric must define `exact`. The other methods only save work: as they stand here they rule
    nothing out. A comparer never changes, so threads may share it.
    """

    def __init__(self, Points X not None, Points Q not None):
        if X.sparse != Q.sparse or X.d != Q.d:
            raise ValueError("The kernel's points do not match.")
        self.X, self.Q = X, Q

    cdef double exact(self, int64_t row, int64_t query) noexcept nogil:
        """Return the key, with the same bits on every CPU."""
        return INFINITY

    cdef Interval estimate(self, int64_t row, int64_t query) noexcept nogil:
        """Return an interval that holds the key, as cheaply as possible."""
        return exactly(self.exact(row, query))

    cdef double squared_limit(self, int64_t query, double limit) noexcept nogil:
        """Bound the squared Euclidean distance of the dense rows whose key is at most `limit`."""
        return INFINITY

    cdef void bound_keys(self, int64_t query, Products* products) noexcept nogil:
        """Turn a sparse query's products into lower bounds on the keys."""
        cdef Py_ssize_t at
        for at in range(products.count):
            products.values[at], products.is_exact[at] = -INFINITY, False


cdef class EuclideanComparer(Comparer):
    """The key is the float64 sum of squared differences, in column order."""

    cdef bint has_vector_sum
    cdef double tolerance  # the vector sum's relative error, and the exact one's, with room over
    cdef double smallest   # under this, what the vector sum loses to underflow could matter

    def __init__(self, Points X, Points Q):
        super().__init__(X, Q)
        cdef bint single = X.values.size == Q.values.size == 4
        self.tolerance = 2 * (X.d + 8) * (FLT_EPSILON if single else DBL_EPSILON)
        self.smallest = 1e-25 if single else 1e-280
        self.has_vector_sum = not X.sparse and self.tolerance < 0.1  # else it would settle little

    cdef double exact(self, int64_t row, int64_t query) noexcept nogil:
        return _squared_distance(self.X, row, self.Q, query)

    cdef Interval estimate(self, int64_t row, int64_t query) noexcept nogil:
        cdef double squared
        if self.has_vector_sum:
            squared = _vector_sum(self.X, row, self.Q, query)
            if self.smallest < squared < INFINITY:
                return Interval(squared * (1 - self.tolerance), squared * (1 + self.tolerance))
        return exactly(self.exact(row, query))

    cdef double squared_limit(self, int64_t query, double limit) noexcept nogil:
        return limit + UNDERFLOW_SLACK

    cdef void bound_keys(self, int64_t query, Products* products) noexcept nogil:
        cdef Products p = products[0]
        cdef double shrink = 1 if p.all_integers else 1 - p.rounding
        cdef double slack = 0 if p.all_integers else UNDERFLOW_SLACK
        cdef Py_ssize_t at
        for at in range(p.count):
            p.values[at] = (p.squares[at] + p.query_squares) * shrink - 2 * p.values[at] - slack
            p.is_exact[at] = p.all_integers


@cython.final
cdef class CosineComparer(EuclideanComparer):
    """The key is twice the cosine distance: the squared distance between normalised rows."""

    def __init__(self, Points X, Points Q):
        if X.blank is None or Q.blank is None:
            raise ValueError("The cosine kernel needs normalised points.")
        super().__init__(X, Q)
        self.tolerance *= 2  # near a right angle the key is another sum, with errors of its own

    cdef double exact(self, int64_t row, int64_t query) noexcept nogil:
        if self.X.is_blank[row] or self.Q.is_blank[query]:
            return RIGHT_ANGLE
        cdef double squared = _squared_distance(self.X, row, self.Q, query)
        # There the rounding of the norms would decide among orthogonal rows.
        if fabs(squared - RIGHT_ANGLE) < NEAR_RIGHT_ANGLE:
            return RIGHT_ANGLE - 2 * _product(self.X, row, self.Q, query)
        return squared

    cdef Interval estimate(self, int64_t row, int64_t query) noexcept nogil:
        if self.X.is_blank[row] or self.Q.is_blank[query]:
            return exactly(RIGHT_ANGLE)
        return EuclideanComparer.estimate(self, row, query)

    cdef void bound_keys(self, int64_t query, Products* products) noexcept nogil:
        cdef Products p = products[0]
        cdef double squares
        cdef Py_ssize_t at
        for at in range(p.count):
            squares = (p.squares[at] + p.query_squares) * (1 - p.rounding)
            p.is_exact[at] = p.values[at] == 0
            p.values[at] = RIGHT_ANGLE if p.is_exact[at] else squares - 2 * p.values[at]


cdef inline double _vector_sum(Points X, int64_t row, Points Q, int64_t query) noexcept nogil:
    cdef const char* x = row_values(X, row)
    cdef const char* q = row_values(Q, query)
    if X.values.size == Q.values.size:
        return real_tiles(X.values.size).gap(x, q, X.d)
    if X.values.size == 8:
        x, q = q, x
    return real_tiles(8).gap_to_float(<const float*>x, q, X.d)


cdef double _squared_distance(Points X, int64_t row, Points Q, int64_t query) noexcept nogil:
    if X.sparse:
        return _merged(X, row, Q, query)
    cdef const char* x = row_values(X, row)
    cdef const char* q = row_values(Q, query)
    if X.values.size == Q.values.size == 4:
        return _dense(<const float*>x, <const float*>q, X.d)
    if X.values.size == Q.values.size:
        return _dense(<const double*>x, <const double*>q, X.d)
    if X.values.size == 8:
        x, q = q, x
    return _dense(<const float*>x, <const double*>q, X.d)


cdef inline double _dense(const real* x, const other_real* q, Py_ssize_t d) noexcept nogil:
    cdef double total = 0, step
    cdef Py_ssize_t j
    for j in range(d):
        step = <double>x[j] - <double>q[j]
        total += step * step
    return total


cdef double _merged(Points X, int64_t row, Points Q, int64_t query) noexcept nogil:
    """The same sum over the union of two rows' columns: the others would add exact zeros."""
    cdef int64_t a = X.indptr[row], b = Q.indptr[query]
    cdef int64_t a_end = X.indptr[row + 1], b_end = Q.indptr[query + 1]
    cdef double total = 0, step
    cdef int in_x, in_q
    while a < a_end and b < b_end:
        in_x, in_q = X.indices[a] <= Q.indices[b], Q.indices[b] <= X.indices[a]
        step = value_at(&X.values, a) * in_x - value_at(&Q.values, b) * in_q
        total += step * step
        a += in_x
        b += in_q
    for a in range(a, a_end):
        step = value_at(&X.values, a)
        total += step * step
    for b in range(b, b_end):
        step = value_at(&Q.values, b)
        total += step * step
    return total


cdef double _product(Points X, int64_t row, Points Q, int64_t query) noexcept nogil:
    """The inner product of two float64 rows, in column order."""
    cdef Py_ssize_t x_count = row_length(X, row), q_count = row_length(Q, query)
    cdef Py_ssize_t a = 0, b = 0, step = 0
    cdef const double* x = <const double*>row_values(X, row)
    cdef const double* q = <const double*>row_values(Q, query)
    cdef double total = 0
    while a < x_count and b < q_count:
        if X.sparse:
            step = X.indices[X.indptr[row] + a] - Q.indices[Q.indptr[query] + b]
        if step == 0:
            total += x[a] * q[b]
        a += step <= 0
        b += step >= 0
    return total
