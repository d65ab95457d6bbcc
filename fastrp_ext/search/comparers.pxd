from libc.stdint cimport int64_t, uint8_t

from fastrp_ext.core.points cimport Points


# Holds a key. It is the key itself when its ends are equal.
cdef struct Interval:
    double low, high


# One sparse query's inner products with the distinct rows of an inverted index.
cdef struct Products:
    Py_ssize_t count
    double* values         # `bound_keys` overwrites them with lower bounds on the keys
    uint8_t* is_exact      # and flags here the bounds that are the key itself
    const double* squares  # each row's sum of squares
    double query_squares
    double rounding        # no sum errs by more than this share of the two sums of squares
    bint all_integers      # so no sum was rounded at all


cdef class Comparer:
    cdef readonly Points X, Q
    cdef double exact(self, int64_t row, int64_t query) noexcept nogil
    cdef Interval estimate(self, int64_t row, int64_t query) noexcept nogil
    cdef double squared_limit(self, int64_t query, double limit) noexcept nogil
    cdef void bound_keys(self, int64_t query, Products* products) noexcept nogil


cdef inline Interval exactly(double key) noexcept nogil:
    return Interval(key, key)


cdef inline double settle(
    Comparer comparer, int64_t row, int64_t query, Interval key
) noexcept nogil:
    """Return the key that an interval holds."""
    return key.low if key.low == key.high else comparer.exact(row, query)


cdef inline bint is_under(
    Comparer comparer, int64_t row, int64_t query, Interval key, double bound
) noexcept nogil:
    """Say whether the key that an interval holds is under `bound`."""
    return key.high < bound or (key.low < bound and comparer.exact(row, query) < bound)


cdef inline int64_t estimate_cycles(Comparer comparer) noexcept nogil:
    """Return the rough cost of one `estimate`, which paces the checks for Ctrl-C."""
    if comparer.X.sparse:  # a merge of two rows takes several cycles for each entry
        return 50 + 16 * comparer.X.values.cols // comparer.X.n
    return 50 + comparer.X.d // 2


cdef inline bint is_within(
    Comparer comparer, int64_t row, int64_t query, double bound
) noexcept nogil:
    """Say whether a row's key is under `bound`."""
    return is_under(comparer, row, query, comparer.estimate(row, query), bound)
