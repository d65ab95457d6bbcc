"""Up to LEAF dense rows as they were given, transposed so that a query meets them all at once.

A leaf belongs to one thread.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport sqrt
from libc.stdint cimport INT32_MAX, INT32_MIN
from libc.string cimport memcpy

from fastrp_ext.core.isa cimport LEAF, TYPE_F32, TYPE_F64, real_tiles
from fastrp_ext.core.memory cimport bits_of, real
from fastrp_ext.core.points cimport row_values
from fastrp_ext.search.metrics.comparers cimport Transposed, fetch_row

cdef enum:
    BLOCK = 16  # rows that are transposed at a time: whole vectors on every instruction set
    NARROW = 16  # columns, up to which calling the tiles takes longer than moving each value
    FETCHED_AHEAD = 4  # rows


cdef class Leaf:
    """Rows of the comparer's X, in floats of `size` bytes.

    They are divided by their norms if they have any and the comparer's `key_is_gap`.
    """

    def __init__(self, Comparer comparer not None, Py_ssize_t size):
        cdef Py_ssize_t d = comparer.X.d
        self.comparer, self.reals = comparer, real_tiles(size)
        self.block, self.columns = Scratch(BLOCK * d * size), Scratch(LEAF * d * size)

    cdef void load(self, const int64_t* rows, int count) noexcept nogil:
        """Take `count` rows, at most LEAF. The last one fills the places that are left."""
        cdef Py_ssize_t d = self.comparer.X.d, size = self.reals.size
        cdef int given = self.comparer.X.values.type
        self.rows, self.count = rows, count
        cdef bint is_narrow = d <= NARROW and size == 8 and self.comparer.X.norms is None
        if is_narrow and given == TYPE_F32:
            _load_narrow(self, <float>0)
        elif is_narrow and given == TYPE_F64:
            _load_narrow(self, <double>0)
        else:
            _load_by_tiles(self)

    cdef void read(self, Points points, int64_t row, void* out) noexcept nogil:
        """Convert a row of X or Q."""
        self.reals.pack(row_values(points, row), points.values.type, 0, 1, points.d, NULL, out, 0)
        if points.norms is None or not self.comparer.key_is_gap or points.norm[row] == 0:
            return
        cdef double norm = points.norm[row], inverse = 1 / norm
        cdef Py_ssize_t j
        if self.reals.size == 4:
            for j in range(points.d):
                (<float*>out)[j] = (<float*>out)[j] * inverse
        else:  # as the exact sums do it
            for j in range(points.d):
                (<double*>out)[j] /= norm


cdef inline const void* _query(Leaf leaf, int64_t query) noexcept nogil:
    """Return what `read` gives for a row of Q, without a copy if that changes nothing."""
    if leaf.comparer.Q.values.type == leaf.reals.type and leaf.comparer.Q.norms is None:
        return row_values(leaf.comparer.Q, query)
    leaf.read(leaf.comparer.Q, query, leaf.block.data)
    return leaf.block.data


cdef void _load_by_tiles(Leaf leaf) noexcept nogil:
    cdef Py_ssize_t d = leaf.comparer.X.d, size = leaf.reals.size, last = leaf.count - 1, first, i
    for first from 0 <= first < LEAF by BLOCK:
        for i in range(BLOCK):
            fetch_row(leaf.comparer, leaf.rows[min(first + i + FETCHED_AHEAD, last)])
            leaf.read(
                leaf.comparer.X, leaf.rows[min(first + i, last)], leaf.block.data + i * d * size
            )
        leaf.reals.transpose(
            leaf.block.data, d, BLOCK, d, 1, leaf.columns.data + first * size, LEAF
        )


cdef inline void _load_narrow(Leaf leaf, real given) noexcept nogil:
    cdef double* columns = <double*>leaf.columns.data
    cdef const real* x
    cdef Py_ssize_t d = leaf.comparer.X.d, stride = leaf.comparer.X.values.stride, i, j
    cdef const char* values = leaf.comparer.X.values.data
    for i in range(LEAF):
        x = <const real*>(values + leaf.rows[min(i, leaf.count - 1)] * stride)
        for j in range(d):
            columns[j * LEAF + i] = x[j]


@cython.final
cdef class DifferenceLeaf(Leaf):
    """A screen in the working type, for a comparer whose `key_is_gap`.

    It sums squared differences, so its error is relative to the distance itself, however tight the
    cluster.
    """

    def __init__(self, Comparer comparer not None):
        super().__init__(comparer, comparer.reals.size)
        # The relative error of this sum and of the exact key, together.
        self.rounding = (comparer.X.d + 8) * (comparer.epsilon + 2 * DBL_EPSILON)
        # What dividing two rows by their norms can add to their distance.
        self.drift = 0 if comparer.X.norms is None else 4 * comparer.epsilon

    cdef void score(self, int64_t query, int32_t* scores) noexcept nogil:
        """Set the LEAF scores of a row of Q, which fall as the distances rise."""
        self.reals.score_gaps(_query(self, query), self.columns.data, self.comparer.X.d, scores)

    cdef int32_t floor(self, int64_t query, double limit) noexcept nogil:
        """Return the score that every row reaches whose key is at most `limit`."""
        cdef double squared = self.comparer.squared_limit(query, limit)
        if squared < 0:
            return INT32_MAX
        squared = (sqrt(squared) + self.drift) ** 2 * (1 + self.rounding) + self.comparer.smallest
        if not squared < self.comparer.largest:  # a sum may have overflowed
            return INT32_MIN
        return _as_score(self, squared)

    cdef int32_t ceiling(self, int64_t query, double limit) noexcept nogil:
        """Return a score under which a row may tie with `limit`. No result depends on it."""
        cdef double squared = self.comparer.squared_limit(query, limit) * (1 - 2 * self.rounding)
        return _as_score(self, max(squared, 0.0))


cdef inline int32_t _as_score(DifferenceLeaf leaf, double squared) noexcept nogil:
    """Return the complement of a number's leading 32 bits, as the `score_gaps` tile does."""
    if leaf.reals.size == 8:
        return ~<int32_t>(bits_of(squared) >> 32)
    cdef float single = min(squared, leaf.comparer.largest)
    cdef int32_t bits
    memcpy(&bits, &single, sizeof(single))
    return ~bits


@cython.final
cdef class ExactLeaf(Leaf):
    """Gives the exact keys of all its rows at once, so that no addition waits for the last."""

    def __init__(self, Comparer comparer not None):
        super().__init__(comparer, sizeof(double))

    cdef void measure(self, int64_t query, const double* values, double* keys) noexcept nogil:
        """Set the LEAF `keys` of a row of Q. `values` are what `read` gave for it, or NULL."""
        if values == NULL:
            values = <const double*>_query(self, query)
        cdef Transposed leaf = Transposed(self.rows, self.count, <const double*>self.columns.data)
        self.comparer.exact_leaf(leaf, query, values, keys)
