from libc.stdint cimport int32_t, int64_t, uint64_t

from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.codes.records cimport Probe, RecordTree

cdef enum:
    NODE_CYCLES = 100  # to fetch and score one node


cdef class LinkGraph:
    cdef RecordTree tree
    cdef const int64_t[::1] starts
    cdef const int32_t[::1] targets
    cdef int32_t entry


cdef class BestFirst:
    cdef LinkGraph graph
    cdef Probe probe
    cdef int64_t offset  # a node's gap is this, less its score, plus its squared error
    cdef int depth, slack
    cdef Scratch code, seen_owner, met_owner, pool_owner
    cdef uint64_t* seen  # a bit for each node that is met or absent
    cdef int32_t* met    # the nodes so far, each with its score and its code's error
    cdef int32_t* scores
    cdef int32_t* errors
    cdef int n_met, most_met
    cdef int64_t* pool   # the keys of those that may yet matter to the walk, the nearest first
    cdef int n_pooled, cursor  # all the pool's nodes before the cursor are explored
    cdef void start(self, const int32_t* record, int depth, int slack) noexcept nogil
    cdef bint advance(self) noexcept nogil
    cdef void explore(self) noexcept nogil
    cdef void _meet(self, int count) noexcept nogil
    cdef void _fetch_ahead(self) noexcept nogil


cdef inline bint is_seen(BestFirst walk, int32_t node) noexcept nogil:
    return walk.seen[node >> 6] >> (node & 63) & 1
