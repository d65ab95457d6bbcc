from libc.stdint cimport int64_t

from fastrp_ext.core.isa cimport LINE, RealTiles, prefetch, prefetch_to_second_level
from fastrp_ext.core.points cimport Points, row_values

cdef enum:
    FETCHED_LINES = 8  # after so many lines of a row, the CPU fetches the rest by itself
    MOST_FETCHED_LINES = 64  # a page


# Holds a key. It is the key itself when its ends are equal.
cdef struct Interval:
    double low, high


# One query's inner products with a block of dense rows.
cdef struct Products:
    Py_ssize_t count
    int64_t first_row
    double* values         # `bound_keys` overwrites them with lower bounds on the keys
    const double* squares  # each row's sum of squares
    const double* lengths  # their square roots
    double query_squares   # summed in float64
    double rounding        # no other sum errs by more than half this share of its terms' magnitudes
    double underflow       # and this much besides
    # `bound_keys` may lower these. No key is over its bound by more than width + per_square * s,
    # where s is its row's sum of squares.
    double width, width_per_square


# What is known of one sparse query's inner products with the rows, summed in any order.
cdef struct SparseSums:
    double query_squares
    double magnitude   # no product's terms add up to more in magnitude
    double rounding    # no sum errs by more than an eighth of this share of its terms' magnitudes
    bint all_integers  # whether all values are small integers, so that no sum is rounded
    bint is_zero       # whether all the query's values are 0


# For one sparse query, the key of a row with the sum of squares s and the inner product p is
# constant + per_square * s - per_product * p, give or take margin + margin_per_square * s.
cdef struct KeyFormula:
    double constant, per_square, per_product  # per_square >= margin_per_square, and per_product > 0
    double margin, margin_per_square
    # A product that was summed in column order needs no margin:
    bint exact_if_disjoint  # if it is 0, as for a row that shares no column with the query
    bint exact_in_order     # whatever it is


# Up to LEAF dense rows of X, transposed in float64. They and the query's values are divided by
# their norms where the comparer's `key_is_gap`.
cdef struct Transposed:
    const int64_t* rows
    int count
    const double* columns


cdef class Comparer:
    cdef readonly Points X, Q
    cdef const RealTiles* reals  # for vector sums: float32 if that holds both X and Q
    cdef bint has_vector_sums
    cdef bint key_is_gap         # the key is the squared distance of the rows, over any norms
    cdef double epsilon          # the machine epsilon of `reals`
    cdef double tolerance        # bounds the relative error of a vector sum against the exact sum
    cdef double smallest         # under this, what a vector sum loses to underflow could matter
    cdef double largest          # under this, a vector sum cannot overflow
    cdef int64_t extra_cycles    # what an `estimate` may cost beyond a vector sum
    cdef bint has_failed         # whether some key could not be computed, so that `check` raises
    cdef double exact(self, int64_t row, int64_t query) noexcept nogil
    cdef void exact_batch(self, const int64_t* rows, int64_t query, double* keys) noexcept nogil
    cdef void exact_leaf(
        self, Transposed leaf, int64_t query, const double* values, double* keys
    ) noexcept nogil
    cdef Interval estimate(self, int64_t row, int64_t query) noexcept nogil
    cdef double squared_limit(self, int64_t query, double limit) noexcept nogil
    cdef void bound_keys(self, int64_t query, Products* products) noexcept nogil
    cdef KeyFormula key_formula(self, SparseSums sums) noexcept nogil
    cdef double placing_factor(self, int64_t query) noexcept nogil
    cdef double distance(self, double key) noexcept nogil


cdef inline Interval exactly(double key) noexcept nogil:
    return Interval(key, key)


cdef inline Interval key_from_product(
    const KeyFormula* formula, double squares, double product
) noexcept nogil:
    cdef double key = (
        formula.constant + formula.per_square * squares - formula.per_product * product
    )
    cdef double margin = formula.margin + formula.margin_per_square * squares
    return Interval(key - margin, key + margin)


cdef inline double settle(
    Comparer comparer, int64_t row, int64_t query, Interval key
) noexcept nogil:
    """Return the key that an interval holds.

    A settled key may be of a row that is no longer in X, so not even NaN is measured again.
    """
    return comparer.exact(row, query) if key.low < key.high else key.low


cdef inline bint is_under(
    Comparer comparer, int64_t row, int64_t query, Interval key, double bound
) noexcept nogil:
    """Say whether the key that an interval holds is under `bound`."""
    return key.high < bound or (key.low < bound and comparer.exact(row, query) < bound)


cdef inline int64_t estimate_cycles(Comparer comparer) noexcept nogil:
    """Return the rough cost of one `estimate`, which paces the checks for Ctrl-C."""
    if comparer.X.sparse:  # a merge of two rows takes several cycles for each entry
        return 50 + 16 * comparer.X.values.cols // comparer.X.n
    return 50 + comparer.X.d // 2 + comparer.extra_cycles


cdef inline bint is_within(
    Comparer comparer, int64_t row, int64_t query, double bound
) noexcept nogil:
    """Say whether a row's key is under `bound`."""
    return is_under(comparer, row, query, comparer.estimate(row, query), bound)


cdef inline void fetch_row(Comparer comparer, int64_t row) noexcept nogil:
    """Start to bring a dense row of X into the cache."""
    cdef const char* start = row_values(comparer.X, row)
    cdef Py_ssize_t at, size = min(comparer.X.d * comparer.X.values.size, FETCHED_LINES * LINE)
    for at from 0 <= at < size by LINE:
        prefetch(start + at)


cdef inline void fetch_whole_row(Comparer comparer, int64_t row) noexcept nogil:
    """Fetch up to a page of a row that is sure to be read soon, and is probably in no cache."""
    cdef const char* start = row_values(comparer.X, row)
    cdef Py_ssize_t at, size = min(comparer.X.d * comparer.X.values.size, MOST_FETCHED_LINES * LINE)
    for at from 0 <= at < size + LINE by LINE:
        prefetch_to_second_level(start + at)
