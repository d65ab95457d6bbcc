"""A walk along links, always from the nearest node that is still unexplored.

A node's *gap* is about half its code's squared distance from the query's. The walk ends when no
unexplored node's gap is within a *slack* of that of the nearest `depth` so far. Nothing else
depends on the depth or the slack, so a walk with more slack meets all that one with less does.
"""

cimport cython
from libc.stdint cimport INT32_MAX, int16_t
from libc.string cimport memmove, memset

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport BIAS_WORD, ERROR_WORD, LEAF, UNEXPLORED, lowest_bit, prefetch
from fastrp_ext.search.approximate.candidates cimport fetch_bytes, row_of
from fastrp_ext.search.codes.records cimport RUN_WORDS, probe_of, score_rows

import numpy as np

cdef enum:
    SLACK_UNIT = 1024  # a slack of s admits gaps up to 1 + s / SLACK_UNIT times as large
    _MOST_SLACK = 1024
    _MOST_POOLED = 2048  # nodes, which bounds the time of a query that nothing is near
    MOST_MET = 1 << 16  # nodes; few walks that explore a whole pool meet half as many
    _MOST_DEGREE = 512  # links of one node, from all the layers
    # Nodes are tested into the bits of a word, and then taken from it. A branch on each could not
    # be predicted, and a store at a place that depends on the last test holds up the next.
    FLAGS = 64
    AHEAD = 2  # nodes whose links are fetched early

MOST_SLACK, MOST_POOLED, MOST_DEGREE = _MOST_SLACK, _MOST_POOLED, _MOST_DEGREE


@cython.final
cdef class LinkGraph:
    """Node i is the tree's record i, and links to targets[starts[i] : starts[i + 1]]."""

    def __init__(self, RecordTree tree not None, *, starts, targets, entry):
        self.tree, self.starts, self.targets, self.entry = tree, starts, targets, entry


@cython.final
cdef class BestFirst:
    """One thread's walks. Call `start`, and then `explore` for as long as `advance` says so."""

    def __init__(self, LinkGraph graph not None):
        cdef Py_ssize_t n = len(graph.tree.rows), size = (n // 64 + 1) * sizeof(uint64_t)
        self.graph, self.most_met = graph, min(n, MOST_MET)
        cdef Py_ssize_t room = self.most_met + _MOST_DEGREE + LEAF
        self.code = Scratch((graph.tree.quantizer.words + RUN_WORDS) * sizeof(int32_t))
        self.seen_owner, self.met_owner = Scratch(size), Scratch(3 * room * sizeof(int32_t))
        self.pool_owner = Scratch((_MOST_POOLED + 1) * sizeof(int64_t))
        self.seen, self.pool = <uint64_t*>self.seen_owner.data, <int64_t*>self.pool_owner.data
        self.met = <int32_t*>self.met_owner.data
        self.scores, self.errors = self.met + room, self.met + 2 * room
        memset(self.seen, 0, size)

    cdef void start(self, const int32_t* record, int depth, int slack) noexcept nogil:
        """Begin a query's walk."""
        cdef int i
        for i in range(self.n_met):
            self.seen[self.met[i] >> 6] = 0
        self.probe = probe_of(self.graph.tree.quantizer, record, <int32_t*>self.code.data)
        self.offset = <int64_t>record[ERROR_WORD] * record[ERROR_WORD] - record[BIAS_WORD]
        self.depth, self.slack = depth, slack
        self.n_met = self.n_pooled = self.cursor = 0
        self.met[0] = self.graph.entry
        _see(self, self.graph.entry)
        self._meet(1)

    cdef bint advance(self) noexcept nogil:
        """Move the cursor to the nearest unexplored node, and say whether there is one."""
        while self.cursor < self.n_pooled and not self.pool[self.cursor] & UNEXPLORED:
            self.cursor += 1
        return self.cursor < self.n_pooled and self.n_met < self.most_met

    cdef void explore(self) noexcept nogil:
        """Meet the nodes that the one at the cursor links to."""
        cdef int32_t node = row_of(self.pool[self.cursor]), target
        cdef const int32_t* targets = &self.graph.targets[0]
        cdef int32_t* fresh = self.met + self.n_met
        cdef int64_t first, stop = self.graph.starts[node + 1], link
        cdef uint64_t unseen
        cdef int count = 0
        self.pool[self.cursor] ^= UNEXPLORED
        for first from self.graph.starts[node] <= first < stop by FLAGS:
            unseen = 0
            for link in range(min(first + FLAGS, stop) - 1, first - 1, -1):
                unseen = 2 * unseen + (not is_seen(self, targets[link]))
            while unseen:
                target, unseen = targets[first + lowest_bit(unseen)], unseen & (unseen - 1)
                if not is_seen(self, target):  # since a file could list a target twice
                    _see(self, target)
                    fresh[count], count = target, count + 1
        self._fetch_ahead()
        self._meet(count)

    cdef void _fetch_ahead(self) noexcept nogil:
        """Fetch the links of the nodes that are likely to be explored next."""
        cdef const int64_t* start
        cdef int n_fetched = 0, at = self.cursor + 1
        while at < self.n_pooled and n_fetched < AHEAD:
            if self.pool[at] & UNEXPLORED:
                start = &self.graph.starts[row_of(self.pool[at])]
                fetch_bytes(&self.graph.targets[start[0]], (start[1] - start[0]) * sizeof(int32_t))
                n_fetched += 1
            at += 1

    cdef void _meet(self, int count) noexcept nogil:
        """Score the next so many nodes of `met`, and pool those that are within the slack."""
        cdef int start = self.n_met, stop = start + count, first, i
        cdef int64_t most = _most_gap(self), gap
        cdef uint64_t near
        _score(self, start, count)
        self.n_met = stop
        for first from start <= first < stop by FLAGS:
            near = 0
            for i in range(min(first + FLAGS, stop) - 1, first - 1, -1):
                near = 2 * near + (_gap(self, i) <= most)
            while near:
                i, near = first + lowest_bit(near), near & (near - 1)
                gap = _gap(self, i)
                if gap <= most:
                    prefetch(&self.graph.starts[self.met[i]])
                    _pool(self, gap << 32 | <int64_t>self.met[i] << 1 | UNEXPLORED)
                    most = _most_gap(self)
        while self.pool[self.n_pooled - 1] >> 32 > most:
            self.n_pooled -= 1

    def gaps(self, const int32_t[:, ::1] records, const int32_t[:, ::1] nodes):
        """Return the gap of each query's `nodes`, and the greatest possible for the node -1."""
        cdef int64_t[:, ::1] gaps = np.full_like(nodes, INT32_MAX, np.int64)
        cdef Py_ssize_t query, j
        with nogil:
            for query in range(len(nodes)):
                self.start(&records[query, 0], 1, 0)
                for j in range(nodes.shape[1]):
                    if nodes[query, j] >= 0:
                        self.met[1] = nodes[query, j]  # after the entry
                        _score(self, 1, 1)
                        gaps[query, j] = _gap(self, 1)
        return np.asarray(gaps)

    def slacks_to_meet(
        self, const int32_t[:, ::1] records, const int32_t[:, ::1] absent,
        const int32_t[::1] depths, const int32_t[:, ::1] wanted, checkpoint,
    ):
        """Return the least slack at which each query, at each depth, meets each `wanted` node.

        That is MOST_SLACK + 1 for a node that it never meets, and 0 for the node -1. The `depths`
        ascend. A query never meets its `absent` nodes, but for the entry; -1 stands for none.
        """
        cdef Interrupts interrupts = Interrupts(checkpoint)
        unmet = np.where(np.less(wanted, 0), 0, _MOST_SLACK + 1).astype(np.int16)
        result = np.repeat(unmet[:, None], len(depths), axis=1)
        cdef int16_t[:, :, ::1] slacks = result
        cdef int16_t[::1] so_far = np.empty(len(depths), np.int16)
        cdef Py_ssize_t query, j
        with nogil:
            for query in range(len(wanted)):
                self.start(&records[query, 0], depths[len(depths) - 1], _MOST_SLACK)
                for j in range(absent.shape[1]):
                    if absent[query, j] >= 0:
                        _see(self, absent[query, j])
                so_far[:] = 0
                _note_slacks(self, depths, wanted[query], so_far, slacks[query])
                for j in range(absent.shape[1]):  # the next `start` clears only those that were met
                    if absent[query, j] >= 0:
                        self.seen[absent[query, j] >> 6] = 0
                interrupts.allow_after(self.n_met * NODE_CYCLES)
        return result


cdef void _note_slacks(
    BestFirst walk, const int32_t[::1] depths, const int32_t[::1] wanted, int16_t[::1] so_far,
    int16_t[:, ::1] slacks,
) noexcept nogil:
    """Walk until all the wanted nodes are met, and note the slack that each depth needs so far."""
    cdef int last = len(depths) - 1, first = 0, level, j  # the nodes before the `first` are met
    cdef int64_t gap, anchor, needed
    while True:
        for j in range(first, len(wanted)):
            if slacks[last, j] > _MOST_SLACK and is_seen(walk, wanted[j]):
                for level in range(last + 1):
                    slacks[level, j] = so_far[level]
        while first < len(wanted) and slacks[last, first] <= _MOST_SLACK:
            first += 1
        if first == len(wanted) or not walk.advance():
            return
        for level in range(last + 1):
            if walk.cursor >= depths[level]:
                gap, anchor = walk.pool[walk.cursor] >> 32, walk.pool[depths[level] - 1] >> 32
                needed = ((gap - anchor) * SLACK_UNIT + anchor - 1) // anchor
                so_far[level] = max(so_far[level], min(needed, _MOST_SLACK + 1))
        walk.explore()


cdef inline void _see(BestFirst walk, int32_t node) noexcept nogil:
    walk.seen[node >> 6] |= <uint64_t>1 << (node & 63)


cdef inline void _score(BestFirst walk, int start, int count) noexcept nogil:
    """Note the scores and errors of so many nodes of `met`."""
    cdef const int32_t* records = &walk.graph.tree.records[0, 0]
    cdef Py_ssize_t words = walk.graph.tree.quantizer.words, i
    score_rows(&walk.probe, records, words, walk.met + start, count, walk.scores + start)
    for i in range(start, start + count):
        walk.errors[i] = records[walk.met[i] * words + ERROR_WORD]


cdef inline int64_t _gap(BestFirst walk, int i) noexcept nogil:
    """Return the gap of the ith node that was met."""
    cdef int64_t error = walk.errors[i]
    return min(max(walk.offset - walk.scores[i] + error * error, 1), INT32_MAX)


cdef inline int64_t _most_gap(BestFirst walk) noexcept nogil:
    if walk.n_pooled < walk.depth:
        return INT32_MAX
    cdef int64_t anchor = walk.pool[walk.depth - 1] >> 32
    return anchor + anchor * walk.slack // SLACK_UNIT


cdef inline void _pool(BestFirst walk, int64_t key) noexcept nogil:
    """Insert a key. The search for its place has no branch that could be mispredicted."""
    cdef Py_ssize_t at = 0, left = walk.n_pooled + 1, half
    while left > 1:
        half = left >> 1
        at += half & -<Py_ssize_t>(walk.pool[at + half - 1] < key)
        left -= half
    memmove(walk.pool + at + 1, walk.pool + at, (walk.n_pooled - at) * sizeof(int64_t))
    walk.pool[at] = key
    walk.n_pooled, walk.cursor = min(walk.n_pooled + 1, _MOST_POOLED), min(walk.cursor, at)
