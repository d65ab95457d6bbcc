"""Takes a tile of queries through a float tree, and offers a collector the exact keys."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from fastrp_ext.core.isa cimport LEAF
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.collect.collectors cimport Collector
from fastrp_ext.search.float_tree.tree cimport FloatTree, is_right_of_cut
from fastrp_ext.search.metrics.comparers cimport exactly
from fastrp_ext.search.metrics.leaf_distances cimport ExactLeaf
from fastrp_ext.search.walk.descent cimport Descent
from fastrp_ext.search.walk.nodes cimport Node

cdef enum:
    LEAF_CYCLES = 500  # for one query, with its share of the boxes and the offers

cdef double KEY_ROUNDING = 1e-12  # relative: how far a cosine's key can be under a squared distance


@cython.final
cdef class FloatTreeWalk(Descent):
    """One tile's search."""

    cdef FloatTree tree
    cdef ExactLeaf leaf
    cdef Py_ssize_t d
    cdef Scratch workspace  # holds the arrays below, each with a place for every slot
    cdef double* box_limits
    cdef double* values

    def __init__(self, FloatTree tree not None, Collector collector not None, checkpoint):
        super().__init__(tree.n_leaves, collector, checkpoint)
        self.tree, self.leaf, self.d = tree, ExactLeaf(collector.comparer), collector.comparer.X.d
        self.workspace = Scratch(collector.count * (1 + self.d) * sizeof(double))
        self.box_limits = <double*>self.workspace.data
        self.values = self.box_limits + collector.count

    cdef int run(self) except -1 nogil:
        cdef int slot
        for slot in range(self.collector.count):
            self.leaf.read(self.leaf.comparer.Q, self.collector.queries[slot], self._query(slot))
            self._tighten(slot)
        self.search_all(True)
        self.collector.finish(0, self.collector.count)
        return 0

    cdef inline double* _query(self, int slot) noexcept nogil:
        return self.values + slot * self.d

    cdef inline void _tighten(self, int slot) noexcept nogil:
        self.box_limits[slot] = (1 + KEY_ROUNDING) * self.collector.comparer.squared_limit(
            self.collector.queries[slot], self.collector.limits[slot]
        )

    cdef bint goes_right(self, Node node, int slot) noexcept nogil:
        return is_right_of_cut(self.tree, node, self._query(slot))

    cdef int near_box(
        self, Node node, const int32_t* slots, int count, int32_t* kept
    ) noexcept nogil:
        cdef const double* least = &self.tree.boxes[node.number, 0, 0]
        cdef const double* greatest = least + self.d
        cdef const double* query
        cdef double squared, step
        cdef int n_kept = 0, i, j
        for i in range(count):
            query, squared = self._query(slots[i]), 0
            for j in range(self.d):
                step = query[j] - min(max(query[j], least[j]), greatest[j])
                squared += step * step
            kept[n_kept] = slots[i]
            n_kept += squared <= self.box_limits[slots[i]]
        return n_kept

    cdef int search_leaf(
        self, Py_ssize_t leaf, const int32_t* slots, int count, int32_t* spare
    ) except -1 nogil:
        cdef const int64_t* rows = &self.tree.rows[leaf * LEAF]
        cdef double keys[LEAF]
        cdef int i
        self.leaf.load(rows, min(LEAF, len(self.tree.rows) - leaf * LEAF))
        for i in range(count):
            self.leaf.measure(self.collector.queries[slots[i]], self._query(slots[i]), keys)
            self._offer(slots[i], keys)
        return self.interrupts.allow_after(<int64_t>count * LEAF_CYCLES)

    cdef inline void _offer(self, int slot, const double* keys) noexcept nogil:
        cdef const double* limit = &self.collector.limits[slot]
        cdef int place
        for place in range(self.leaf.count):
            if keys[place] <= limit[0]:
                self.collector.offer(slot, self.leaf.rows[place], exactly(keys[place]))
        self._tighten(slot)
