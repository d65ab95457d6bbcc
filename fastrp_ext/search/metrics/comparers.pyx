"""The compiled half of each metric: the one definition of the distance between two rows.

Rows are ranked by a key, which rises with the distance. For Euclidean distance it is the square.
"""

cimport cython
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs, sqrt

from fastrp_ext.core.isa cimport EXACT_BATCH, LEAF, real_tiles, tiles
from fastrp_ext.search.metrics.sums cimport (
    LONGEST_SUM, exact_gap, exact_manhattan, exact_product, exact_sums, vector_manhattan,
    vector_sum,
)

cdef double UNDERFLOW_SLACK = 1e-290  # more than all that a float64 sum can lose to underflow
cdef double LOST_NORM = 1e-150  # more than the norm of a row whose squares underflow
cdef double _LEAST_PLACED_NORM = 1e-100  # keeps the ratio and the product of two norms in range
cdef double RIGHT_ANGLE = 2  # the squared distance between orthogonal unit rows
cdef double NEAR_RIGHT_ANGLE = 1e-6  # far more than rounding moves such a key by, for any width
cdef double COARSE_MARGINS = 20  # a key under so many times its error is estimated again in float64

LEAST_PLACED_NORM = _LEAST_PLACED_NORM


cdef class Comparer:
    """The keys of rows of X for rows of Q, which are both dense or both sparse.

    A metric must define `exact`. The other methods only save work, and their defaults rule no
    row out. Threads may share a comparer.
    """

    def __init__(self, Points X not None, Points Q not None):
        if X.sparse != Q.sparse or X.d != Q.d:
            raise ValueError("The kernel's points do not match.")
        self.X, self.Q = X, Q
        cdef bint single = X.values.size <= 4 and Q.values.size <= 4
        self.reals = real_tiles(4 if single else 8)
        self.epsilon = FLT_EPSILON if single else DBL_EPSILON
        # Each of at least eight running sums takes its share of the terms, and a few more roundings
        # join them. The last term is the error of adding up a long row's pieces, and of the key.
        self.tolerance = (min(X.d, LONGEST_SUM) / 8.0 + 32) * self.epsilon + 2 * X.d * DBL_EPSILON
        self.smallest, self.largest = (1e-25, 1e35) if single else (1e-280, 1e305)
        self.has_vector_sums = not X.sparse

    def check(self):
        """Raise if some key could not be computed. Whoever has asked for keys must call this."""

    cdef double exact(self, int64_t row, int64_t query) noexcept nogil:
        """Return the key, with the same bits on every CPU."""
        return INFINITY

    cdef void exact_batch(self, const int64_t* rows, int64_t query, double* keys) noexcept nogil:
        """Set the same keys for EXACT_BATCH dense rows."""
        cdef int i
        for i in range(EXACT_BATCH):
            keys[i] = self.exact(rows[i], query)

    cdef void exact_leaf(
        self, Transposed leaf, int64_t query, const double* values, double* keys
    ) noexcept nogil:
        """Set the same keys for a leaf's rows, or NaN where `exact` fails. `keys` holds LEAF."""
        cdef int i
        for i in range(leaf.count):
            keys[i] = self.exact(leaf.rows[i], query)

    cdef Interval estimate(self, int64_t row, int64_t query) noexcept nogil:
        """Return an interval that holds the key, as cheaply as possible."""
        return exactly(self.exact(row, query))

    cdef double squared_limit(self, int64_t query, double limit) noexcept nogil:
        """Bound the squared distance from the query of the dense rows with keys up to `limit`.

        The distance is Euclidean, between the rows as the metric's `place` and `place_queries`
        scale them, and any penalty is added to its square.
        """
        return INFINITY

    cdef void bound_keys(self, int64_t query, Products* products) noexcept nogil:
        """Turn a query's inner products into lower bounds on the keys."""
        cdef Py_ssize_t at
        for at in range(products.count):
            products.values[at] = -INFINITY

    cdef KeyFormula key_formula(self, SparseSums sums) noexcept nogil:
        """Say how a sparse query's keys follow from its inner products."""
        return KeyFormula(
            constant=0, per_square=0, per_product=1, margin=INFINITY, margin_per_square=0,
            exact_if_disjoint=False, exact_in_order=False,
        )

    cdef double placing_factor(self, int64_t query) noexcept nogil:
        """Return the factor that the metric's `place_queries` gives a dense query."""
        return 1

    cdef double distance(self, double key) noexcept nogil:
        """Return what the metric's `to_distances` makes of a finite key."""
        return key


@cython.final
cdef class EuclideanComparer(Comparer):
    """The key is the float64 sum of squared differences, in column order."""

    def __cinit__(self):
        self.key_is_gap = True

    cdef double exact(self, int64_t row, int64_t query) noexcept nogil:
        return exact_gap(self.X, row, 1, self.Q, query, 1)

    cdef void exact_batch(self, const int64_t* rows, int64_t query, double* keys) noexcept nogil:
        exact_sums(True, self.X, rows, self.Q, query, keys)

    cdef void exact_leaf(
        self, Transposed leaf, int64_t query, const double* values, double* keys
    ) noexcept nogil:
        tiles().leaf_gaps(values, leaf.columns, self.X.d, keys)

    cdef Interval estimate(self, int64_t row, int64_t query) noexcept nogil:
        cdef double squared
        if self.has_vector_sums:
            squared = vector_sum(self.reals, True, self.X, row, self.Q, query)
            if self.smallest < squared < INFINITY:
                return Interval(squared * (1 - self.tolerance), squared * (1 + self.tolerance))
        return exactly(self.exact(row, query))

    cdef double squared_limit(self, int64_t query, double limit) noexcept nogil:
        return limit + UNDERFLOW_SLACK

    cdef void bound_keys(self, int64_t query, Products* products) noexcept nogil:
        cdef Products p = products[0]
        # The query's sum of squares is rounded, and so is the key.
        cdef double query_error = 4 * (self.X.d + 8) * DBL_EPSILON * p.query_squares + p.underflow
        cdef double constant = p.query_squares - query_error
        cdef double per_length = 2 * p.rounding * sqrt(p.query_squares)
        cdef Py_ssize_t at
        for at in range(p.count):
            p.values[at] = (
                constant + p.squares[at] * (1 - p.rounding) - 2 * p.values[at]
                - per_length * p.lengths[at]
            )
        # The errors may go either way, and 2‖x‖‖q‖ is at most ‖x‖² + ‖q‖². A third is slack.
        products.width = 3 * (query_error + p.rounding * p.query_squares)
        products.width_per_square = 3 * 2 * p.rounding

    cdef KeyFormula key_formula(self, SparseSums sums) noexcept nogil:
        cdef bint is_exact = sums.all_integers or sums.is_zero
        return KeyFormula(
            constant=sums.query_squares, per_square=1, per_product=2,
            margin=0 if is_exact else sums.rounding * sums.query_squares + UNDERFLOW_SLACK,
            margin_per_square=0 if is_exact else sums.rounding, exact_if_disjoint=is_exact,
            exact_in_order=is_exact,
        )

    cdef double distance(self, double key) noexcept nogil:
        return sqrt(key)


cdef class _NormedComparer(Comparer):
    """A comparer of points that come with their norms."""

    def __init__(self, Points X, Points Q):
        super().__init__(X, Q)
        if X.norms is None or Q.norms is None:
            raise ValueError("This kernel needs the norms of its points.")


cdef inline bint _product_is_safe(Comparer comparer, int64_t row, int64_t query) noexcept nogil:
    """Say whether a vector sum can neither overflow nor lose much to underflow."""
    cdef double x = comparer.X.norm[row], q = comparer.Q.norm[query]
    return (
        comparer.has_vector_sums
        and min(x, q) > LOST_NORM
        and comparer.smallest < x * q < comparer.largest
    )


@cython.final
cdef class CosineComparer(_NormedComparer):
    """The key is twice the cosine distance: the squared distance between normalised rows.

    Dense rows are divided by their norms as they are read. Sparse ones were divided already.
    """

    def __cinit__(self):
        self.key_is_gap = True

    cdef double exact(self, int64_t row, int64_t query) noexcept nogil:
        cdef double x_norm = self.X.norm[row], q_norm = self.Q.norm[query]
        if x_norm == 0 or q_norm == 0:
            return RIGHT_ANGLE
        cdef double squared = exact_gap(self.X, row, x_norm, self.Q, query, q_norm)
        # Near a right angle, the rounding of the norms would break the ties of orthogonal rows.
        if fabs(squared - RIGHT_ANGLE) < NEAR_RIGHT_ANGLE:
            return RIGHT_ANGLE - 2 * exact_product(self.X, row, x_norm, self.Q, query, q_norm)
        return squared

    cdef void exact_batch(self, const int64_t* rows, int64_t query, double* keys) noexcept nogil:
        cdef int i
        exact_sums(True, self.X, rows, self.Q, query, keys)
        for i in range(EXACT_BATCH):
            if not fabs(keys[i] - RIGHT_ANGLE) >= NEAR_RIGHT_ANGLE:  # a zero row gives NaN
                keys[i] = self.exact(rows[i], query)

    cdef void exact_leaf(
        self, Transposed leaf, int64_t query, const double* values, double* keys
    ) noexcept nogil:
        cdef double products[LEAF]
        cdef bint has_products = False
        cdef int i
        tiles().leaf_gaps(values, leaf.columns, self.X.d, keys)
        for i in range(leaf.count):
            if self.X.norm[leaf.rows[i]] == 0 or self.Q.norm[query] == 0:
                keys[i] = RIGHT_ANGLE
            elif fabs(keys[i] - RIGHT_ANGLE) < NEAR_RIGHT_ANGLE:
                if not has_products:
                    tiles().leaf_products(values, leaf.columns, self.X.d, products)
                keys[i], has_products = RIGHT_ANGLE - 2 * products[i], True

    cdef Interval estimate(self, int64_t row, int64_t query) noexcept nogil:
        if not _product_is_safe(self, row, query):
            return exactly(self.exact(row, query))
        cdef double key = self._from_product(self.reals, row, query)
        cdef double margin = 2 * self.tolerance + _normalising_error(self)
        if key < COARSE_MARGINS * margin and self.reals.size == 4:  # the rows are near copies
            key = self._from_product(real_tiles(8), row, query)
            margin = 2 * _normalising_error(self)  # which is more than a float64 sum's error
        return Interval(key - margin, key + margin)

    cdef inline double _from_product(
        self, const RealTiles* reals, int64_t row, int64_t query
    ) noexcept nogil:
        cdef double product = vector_sum(reals, False, self.X, row, self.Q, query)
        return RIGHT_ANGLE - 2 * product / (self.X.norm[row] * self.Q.norm[query])

    cdef double squared_limit(self, int64_t query, double limit) noexcept nogil:
        return limit + UNDERFLOW_SLACK

    cdef void bound_keys(self, int64_t query, Products* products) noexcept nogil:
        cdef Products p = products[0]
        cdef double highest = RIGHT_ANGLE - p.rounding - _normalising_error(self)
        cdef Py_ssize_t at
        cdef const double* norms = &self.X.norm[p.first_row]
        cdef double half_norm = self.Q.norm[query] / 2
        for at in range(p.count):  # a zero row divides by 0, and gets -infinity
            p.values[at] = highest - (p.values[at] + p.underflow) / (norms[at] * half_norm)

    cdef KeyFormula key_formula(self, SparseSums sums) noexcept nogil:
        return KeyFormula(
            constant=RIGHT_ANGLE, per_square=0, per_product=2, margin=RIGHT_ANGLE * sums.rounding,
            margin_per_square=0, exact_if_disjoint=True, exact_in_order=False,
        )

    cdef double placing_factor(self, int64_t query) noexcept nogil:
        return 1 / self.Q.norm[query] if self.Q.norm[query] > 0 else 0

    cdef double distance(self, double key) noexcept nogil:
        return min(key / 2, 2.0)


cdef inline double _normalising_error(Comparer comparer) noexcept nogil:
    """Bound how far the key is from 2 - 2 cos: its sum and both norms are rounded."""
    return 8 * (comparer.X.d + 8) * DBL_EPSILON


@cython.final
cdef class InnerProductComparer(_NormedComparer):
    """The key is minus the float64 inner product, in column order."""

    cdef double exact(self, int64_t row, int64_t query) noexcept nogil:
        return 0 - exact_product(self.X, row, 1, self.Q, query, 1)  # never -0

    cdef void exact_batch(self, const int64_t* rows, int64_t query, double* keys) noexcept nogil:
        cdef int i
        exact_sums(False, self.X, rows, self.Q, query, keys)
        for i in range(EXACT_BATCH):
            keys[i] = 0 - keys[i]

    cdef void exact_leaf(
        self, Transposed leaf, int64_t query, const double* values, double* keys
    ) noexcept nogil:
        cdef int i
        tiles().leaf_products(values, leaf.columns, self.X.d, keys)
        for i in range(LEAF):
            keys[i] = 0 - keys[i]

    cdef Interval estimate(self, int64_t row, int64_t query) noexcept nogil:
        if not _product_is_safe(self, row, query):
            return exactly(self.exact(row, query))
        cdef double key = -vector_sum(self.reals, False, self.X, row, self.Q, query)
        cdef double margin = self.tolerance * self.X.norm[row] * self.Q.norm[query]
        return Interval(key - margin, key + margin)

    cdef double squared_limit(self, int64_t query, double limit) noexcept nogil:
        """With q scaled to the ceiling M, |x - q|² + (M² - |x|²) is 2 M² - 2 x·q."""
        cdef double ceiling = self.X.norm_ceiling, norm = self.Q.norm[query]
        if limit == -INFINITY:
            return limit
        if min(ceiling, norm) < _LEAST_PLACED_NORM:
            return INFINITY
        cdef double base = 2 * ceiling * ceiling * (1 + 8 * (self.X.d + 8) * DBL_EPSILON)
        # Not below 0, which would also rule out the rows beyond the ceiling.
        return max(base + 2 * (ceiling / norm) * (limit + UNDERFLOW_SLACK), 0.0)

    cdef double placing_factor(self, int64_t query) noexcept nogil:
        cdef double norm = self.Q.norm[query]
        return self.X.norm_ceiling / norm if norm >= _LEAST_PLACED_NORM else 0

    cdef void bound_keys(self, int64_t query, Products* products) noexcept nogil:
        cdef Products p = products[0]
        cdef Py_ssize_t at
        cdef const double* norms = &self.X.norm[p.first_row]
        cdef double error = p.rounding * (self.Q.norm[query] + LOST_NORM)
        for at in range(p.count):
            p.values[at] = -p.values[at] - error * (norms[at] + LOST_NORM) - p.underflow

    cdef KeyFormula key_formula(self, SparseSums sums) noexcept nogil:
        cdef double margin = sums.rounding * sums.magnitude + UNDERFLOW_SLACK
        return KeyFormula(
            constant=0, per_square=0, per_product=1, margin=0 if sums.all_integers else margin,
            margin_per_square=0, exact_if_disjoint=True, exact_in_order=True,
        )


@cython.final
cdef class ManhattanComparer(Comparer):
    """The key is the float64 sum of absolute differences, in column order."""

    cdef double exact(self, int64_t row, int64_t query) noexcept nogil:
        return exact_manhattan(self.X, row, self.Q, query)

    cdef void exact_leaf(
        self, Transposed leaf, int64_t query, const double* values, double* keys
    ) noexcept nogil:
        tiles().leaf_manhattan(values, leaf.columns, self.X.d, keys)

    cdef Interval estimate(self, int64_t row, int64_t query) noexcept nogil:
        cdef double total
        if self.has_vector_sums:
            total = vector_manhattan(self.reals, self.X, row, self.Q, query)
            if self.smallest < total < INFINITY:
                return Interval(total * (1 - self.tolerance), total * (1 + self.tolerance))
        return exactly(self.exact(row, query))

    cdef double squared_limit(self, int64_t query, double limit) noexcept nogil:
        """The Euclidean distance is never the greater of the two."""
        if limit < 0:
            return limit
        return limit * limit * (1 + 4 * (self.X.d + 8) * DBL_EPSILON) + UNDERFLOW_SLACK
