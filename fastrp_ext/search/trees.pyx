"""The screen for dense rows: their codes in leaves of LEAF points, under a k-d tree."""

cimport cython

from fastrp_ext.core.isa cimport LEAF, screen_tiles

import numpy as np


@cython.final
cdef class Tree:
    """Reads the arrays that `fastrp.neighbors._tree.TreeArrays` describes."""

    def __init__(
        self, Quantizer quantizer not None, *, bint ordered, rows, leaves, boxes, splits, outermost
    ):
        self.quantizer, self.ordered, self.outermost = quantizer, ordered, outermost
        self.rows, self.leaves, self.boxes, self.splits = rows, leaves, boxes, splits
        self.n_leaves = len(leaves)

    cdef inline bint goes_right(self, Node node, const int32_t* record) noexcept nogil:
        cdef const int16_t* head = <const int16_t*>(record + self.quantizer.head)
        return head[self.splits[node.number, 0]] >= self.splits[node.number, 1]

    cdef inline uint64_t occupied(self, Py_ssize_t leaf) noexcept nogil:
        """Return a bit for each place in a leaf that holds a row; only the last has spare ones."""
        return ~<uint64_t>0 >> max(0, (leaf + 1) * LEAF - len(self.rows))

    cdef int screen(
        self, Py_ssize_t leaf, const int32_t* records, const int32_t* floors, const int32_t* slots,
        int count, int32_t* kept, int32_t* scores,
    ) noexcept nogil:
        """Run the stages on one leaf; return how many of the queries survive into `kept`."""
        cdef int stage
        for stage in range(self.quantizer.n_stages):
            count = screen_tiles().screen(
                &self.leaves[leaf, 0, 0], self.quantizer.stages + stage, records,
                self.quantizer.stride, floors, slots, count, kept, scores,
            )
            slots = kept
            if count == 0:
                break
        return count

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
                    if self.goes_right(node, &records[queries[at], 0]):
                        node = right_child(node)
                    else:
                        node = left_child(node)
                leaves[at] = node.low
        return result
