"""The structures that rule rows out: a tree of integer codes, and an inverted index."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.stdint cimport int16_t, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from fastrp_ext.core.isa cimport BOX, LEAF, prefetch, tiles
from fastrp_ext.core.memory cimport View, address, view
from fastrp_ext.core.points cimport value_at

import numpy as np


cdef class Index:
    """The distinct `rows` of some points, with the links from each row to its next copy.

    By itself it rules nothing out.
    """

    def __cinit__(self, Points points, rows, next_copy, *_):
        self.points, self.count = points, len(rows)
        self._links = rows.copy(), next_copy
        self.rows, self.next_copy = <int64_t*>address(self._links[0]), <int64_t*>address(next_copy)


@cython.final
cdef class Tree(Index):
    """Codes in leaves of LEAF points. If `ordered`, the leaves are those of a k-d tree with boxes.

    To build it, call `divide` on nodes from the root down, as far as threads need, then `grow` on
    the nodes reached, then `close`. A node is (number, first leaf, leaf after the last).
    """

    def __cinit__(self, points, rows, next_copy, Coder coder, bint ordered):
        self.coder, self.ordered = coder, ordered
        self.n_leaves = (self.count + LEAF - 1) // LEAF
        self.leaves = Scratch(self.n_leaves * LEAF * coder.words * sizeof(int32_t))
        self.boxes = Scratch(2 * self.n_leaves * 2 * BOX * sizeof(int16_t))
        self.splits = Scratch(2 * self.n_leaves * 2 * sizeof(int16_t))

    cdef inline int32_t* leaf(self, Py_ssize_t at) noexcept nogil:
        return <int32_t*>self.leaves.data + at * LEAF * self.coder.words

    cdef inline int16_t* box(self, Py_ssize_t node) noexcept nogil:
        return <int16_t*>self.boxes.data + node * 2 * BOX

    cdef inline bint goes_right(self, Py_ssize_t node, const int32_t* record) noexcept nogil:
        cdef const int16_t* split = <int16_t*>self.splits.data + 2 * node
        return (<const int16_t*>(record + self.coder.head))[split[0]] >= split[1]

    cdef inline uint64_t occupied(self, Py_ssize_t at) noexcept nogil:
        return ~<uint64_t>0 >> max(0, (at + 1) * LEAF - self.count)

    cdef int screen(
        self, Py_ssize_t at, const int32_t* records, const int32_t* floors, const int32_t* slots,
        int count, int32_t* kept, int32_t* scores,
    ) noexcept nogil:
        """Run the stages on one leaf; return how many of the queries survive into `kept`."""
        cdef int s
        for s in range(self.coder.n_stages):
            count = tiles().screen(
                self.leaf(at), self.coder.stages + s, records, self.coder.stride, floors,
                slots, count, kept, scores,
            )
            slots = kept
            if count == 0:
                break
        return count

    def divide(self, records, node):
        """Split one node's rows in two, and return its children."""
        cdef const int32_t* codes = <int32_t*>address(records)
        cdef Py_ssize_t number, low, high
        number, low, high = node
        with nogil:
            _divide(self, codes, number, low, high)
        middle = (low + high) // 2
        return [(number + 1, low, middle), (right_child(number, low, high), middle, high)]

    def grow(self, records, node):
        """Build everything under one node."""
        cdef const int32_t* codes = <int32_t*>address(records)
        cdef Py_ssize_t number, low, high
        number, low, high = node
        with nogil:
            _grow(self, codes, number, low, high)

    def close(self, double outermost):
        """Finish the build, given the largest stretch among the points."""
        self.outermost = outermost
        with nogil:
            _enclose(self, 0, 0, self.n_leaves)

    def homes(self, records, queries):
        """Return the leaf into which each of the int64 `queries` falls."""
        result = np.empty(len(queries), np.int32)
        cdef int32_t* out = <int32_t*>address(result)
        cdef const int64_t* chosen = <int64_t*>address(queries)
        cdef View codes = view(records)
        cdef Py_ssize_t i, node, low, high, right, count = len(queries)
        with nogil:
            for i in range(count):
                node, low, high = 0, 0, self.n_leaves
                while high - low > 1:
                    right = self.goes_right(node, <int32_t*>codes.data + chosen[i] * codes.ld)
                    node = right_child(node, low, high) if right else node + 1
                    low, high = ((low + high) // 2, high) if right else (low, (low + high) // 2)
                out[i] = low
        return result


cdef inline const int16_t* _head(Tree tree, const int32_t* records, int64_t row) noexcept nogil:
    return <const int16_t*>(records + row * tree.coder.stride + tree.coder.head)


cdef void _divide(
    Tree tree, const int32_t* records, Py_ssize_t node, Py_ssize_t low, Py_ssize_t high
) noexcept nogil:
    """Split at the median of the coordinate that varies most in a sample."""
    if not tree.ordered:
        return
    cdef int64_t* rows = tree.rows + low * LEAF
    cdef Py_ssize_t count = min(high * LEAF, tree.count) - low * LEAF, i
    cdef float sums[BOX]
    cdef float squares[BOX]
    cdef float step
    cdef const int16_t* origin = _head(tree, records, rows[0])
    cdef const int16_t* head
    cdef int j, axis = 0, sample = min(count // 4, 256)
    memset(sums, 0, sizeof(sums))
    memset(squares, 0, sizeof(squares))
    for i in range(sample):
        head = _head(tree, records, rows[i * count // sample])
        for j in range(BOX):
            step = head[j] - origin[j]
            sums[j] += step
            squares[j] += step * step
    for j in range(BOX):
        squares[j] -= sums[j] * sums[j] / sample
        if squares[j] > squares[axis]:
            axis = j
    # The coordinate rides in each row number's upper half while the median is selected.
    for i in range(count):
        if i + 16 < count:
            prefetch(_head(tree, records, rows[i + 16]) + axis)
        rows[i] |= <int64_t>(_head(tree, records, rows[i])[axis] + 32768) << 32
    cdef Py_ssize_t middle = (high - low) // 2 * LEAF
    _select(rows, count, middle)
    (<int16_t*>tree.splits.data)[2 * node] = axis
    (<int16_t*>tree.splits.data)[2 * node + 1] = (rows[middle] >> 32) - 32768
    for i in range(count):
        rows[i] = <uint32_t>rows[i]


cdef void _select(int64_t* keys, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Quickselect of distinct keys, with no branch in its inner loop."""
    cdef Py_ssize_t i, below, a, b
    cdef int64_t pivot, key
    cdef uint64_t state = count
    while count > 1:
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        a, b = (state >> 32) * count >> 32, (state >> 8 & 0xFFFFFF) * count >> 24
        i = count - 1
        if (keys[a] < keys[b]) != (keys[a] < keys[i]):  # the median of three goes last
            keys[a], keys[i] = keys[i], keys[a]
        elif (keys[b] < keys[a]) != (keys[b] < keys[i]):
            keys[b], keys[i] = keys[i], keys[b]
        pivot, below = keys[count - 1], 0
        for i in range(count):
            key = keys[i]
            keys[i] = keys[below]
            keys[below] = key
            below += key < pivot
        if rank == below:
            return
        if rank < below:
            count = below
        else:
            keys += below + 1
            count -= below + 1
            rank -= below + 1


cdef void _grow(
    Tree tree, const int32_t* records, Py_ssize_t node, Py_ssize_t low, Py_ssize_t high
) noexcept nogil:
    if high - low > 1:
        _divide(tree, records, node, low, high)
        _grow(tree, records, node + 1, low, (low + high) // 2)
        _grow(tree, records, right_child(node, low, high), (low + high) // 2, high)
        return
    cdef int32_t* leaf = tree.leaf(low)
    cdef int16_t* box = tree.box(node)
    cdef const int32_t* record
    cdef const int16_t* head
    cdef int i, j, words = tree.coder.words
    cdef int64_t row
    for j in range(BOX):
        box[j], box[BOX + j] = 32767, -32768
    for i in range(LEAF):
        row = tree.rows[min(low * LEAF + i, tree.count - 1)]  # the last leaf repeats a point
        record, head = records + row * tree.coder.stride, _head(tree, records, row)
        for j in range(words):
            leaf[j * LEAF + i] = record[j]
        for j in range(BOX):
            box[j], box[BOX + j] = min(box[j], head[j]), max(box[BOX + j], head[j])


cdef void _enclose(Tree tree, Py_ssize_t node, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    if high - low == 1:
        return
    cdef Py_ssize_t right = right_child(node, low, high), j
    _enclose(tree, node + 1, low, (low + high) // 2)
    _enclose(tree, right, (low + high) // 2, high)
    for j in range(BOX):
        tree.box(node)[j] = min(tree.box(node + 1)[j], tree.box(right)[j])
        tree.box(node)[BOX + j] = max(tree.box(node + 1)[BOX + j], tree.box(right)[BOX + j])


@cython.final
cdef class Postings(Index):
    """Sparse rows listed by column. `by_column` is their CSC matrix over the `columns` in use."""

    def __cinit__(self, Points points, rows, next_copy, columns, by_column, norms):
        starts = np.asarray(by_column.indptr, np.int64)
        places = np.asarray(by_column.indices, np.int32)
        self._arrays = columns, starts, places, by_column.data, norms
        self.whole = norms.max() < 2.0**50 and (by_column.data == by_column.data.round()).all()
        self.n_columns, self.columns = len(columns), <int64_t*>address(columns)
        self.starts, self.places = <int64_t*>address(starts), <int32_t*>address(places)
        self.values, self.norms = <char*>address(by_column.data), <double*>address(norms)

    cdef double bounds(
        self, Points Q, int64_t query, double* lower, char* is_exact
    ) noexcept nogil:
        """Bound each distinct row's squared distance from below, and return the smallest bound.

        Flags the bounds that are the distance itself. Those settle most of sparse data's ties.
        """
        cdef bint whole = self.whole
        cdef Py_ssize_t low = 0, high, middle, e, p
        cdef double norm = 0, value, least = 1e308
        memset(lower, 0, self.count * sizeof(double))
        for e in range(Q.indptr[query], Q.indptr[query + 1]):
            value = value_at(Q.data, Q.size, e)
            norm += value * value
            whole = whole and norm < 2.0**50 and value == <int64_t>value
            high = self.n_columns
            while low < high:
                middle = (low + high) // 2
                if self.columns[middle] < Q.indices[e]:
                    low = middle + 1
                else:
                    high = middle
            if low < self.n_columns and self.columns[low] == Q.indices[e]:
                for p in range(self.starts[low], self.starts[low + 1]):
                    lower[self.places[p]] += value * value_at(self.values, self.points.size, p)
        # No sum has more terms than this, and each errs by that many epsilons of the two norms.
        cdef Py_ssize_t terms = self.n_columns + Q.indptr[query + 1] - Q.indptr[query] + 8
        cdef double shrink = 1 - 8 * terms * DBL_EPSILON
        for p in range(self.count):
            is_exact[p] = lower[p] == 0 if Q.is_blank else whole
            if is_exact[p]:
                lower[p] = 2 if Q.is_blank else self.norms[p] + norm - 2 * lower[p]
            else:
                lower[p] = (self.norms[p] + norm) * shrink - 2 * lower[p] - 1e-290
            least = min(least, lower[p])
        return least
