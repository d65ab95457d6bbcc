"""The screen for dense rows: their codes in leaves of LEAF points, under a k-d tree."""

from fastrp_ext.search.walk.nodes cimport is_leaf, left_child, right_child, root

import numpy as np


cdef class Tree:
    """Reads the arrays that `fastrp.neighbors._screens.codes.tree.TreeArrays` describes."""

    def __init__(
        self, Quantizer quantizer not None, *, bint ordered, rows, leaves, boxes, splits, outermost
    ):
        self.quantizer, self.ordered, self.outermost = quantizer, ordered, outermost
        self.rows, self.leaves, self.boxes, self.splits = rows, leaves, boxes, splits
        self.n_leaves = len(leaves)

    cdef int screen(
        self, Py_ssize_t leaf, const QueryTable* table, const int32_t* slots, int count,
        int32_t* kept, int32_t* scores, int32_t* room,
    ) noexcept nogil:
        """Do what the `screen` tile does, afresh, for one leaf."""
        return screen_leaf(self, leaf, True, table, slots, count, kept, scores)

    def homes(self, const int32_t[:, ::1] records, const int64_t[::1] queries):
        """Return the leaf into which each of the `queries` falls."""
        result = np.empty(len(queries), np.int32)
        cdef int32_t[::1] leaves = result
        cdef Py_ssize_t at
        cdef Node node
        with nogil:
            for at in range(len(queries)):
                node = root(self.n_leaves)
                while not is_leaf(node):
                    if goes_right(self, node, &records[queries[at], 0]):
                        node = right_child(node)
                    else:
                        node = left_child(node)
                leaves[at] = node.low
        return result
