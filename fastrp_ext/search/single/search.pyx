"""Searches an index for one query at a time, with no Python and no allocation on the way.

The comparers, collectors and walks are those of any search. They are built once, into a workspace,
around a Q of one row that each query is copied into.
"""

cimport cython
from libc.math cimport INFINITY, fabs, ldexp, sqrt
from libc.stdint cimport INT64_MIN, int64_t
from libc.string cimport memcpy

from fastrp_ext.core.file_watch cimport FileWatch
from fastrp_ext.core.isa cimport LINE, TYPE_F32, TYPE_F64, TYPE_U8, real_tiles
from fastrp_ext.core.memory cimport ANY, Scratch, View, input_view, real
from fastrp_ext.core.points cimport Points
from fastrp_ext.search.approximate.link_walk cimport LinkWalk
from fastrp_ext.search.metrics.comparers cimport Comparer
from fastrp_ext.search.metrics.sums cimport exact_product
from fastrp_ext.search.metrics.user_function cimport FunctionComparer
from fastrp_ext.search.single.encode cimport QueryEncoder
from fastrp_ext.search.walk.descent cimport Descent

import numpy as np


cdef extern from "<pthread.h>" nogil:
    """
    #define this_thread() ((size_t)pthread_self())
    #define load_shared(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    #define store_shared(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
    #define replace_shared(place, old, value) __sync_bool_compare_and_swap(place, old, value)
    """
    size_t this_thread()
    size_t load_shared(const size_t* place)
    void store_shared(size_t* place, size_t value)
    bint replace_shared(size_t* place, size_t old, size_t value)


@cython.final
cdef class SegmentWalk:
    """The search of one segment, after which that of the `following` one runs, if it is not None.

    A query whose relative norm is over `far` takes the `far_walk`. One over `too_far` is declined,
    unless it comes from compiled code. The `encoder` may be None, or the previous segment's.
    Any `link_walk` is tried first.
    """

    cdef Descent walk, far_walk
    cdef readonly QueryEncoder encoder
    cdef FunctionComparer function  # the walk's comparer if that calls a user's function, or None
    cdef double far, too_far
    cdef public SegmentWalk following
    cdef public LinkWalk link_walk

    def __init__(
        self, Descent walk not None, *, encoder=None, far_walk=None, double far=INFINITY,
        double too_far=INFINITY,
    ):
        self.walk, self.encoder = walk, encoder
        self.far_walk, self.far, self.too_far = far_walk, far, too_far
        if isinstance(walk.collector.comparer, FunctionComparer):
            self.function = walk.collector.comparer

    cdef int run(self, Py_ssize_t k, bint is_encoded, bint interruptible) except -1 nogil:
        """Say whether it took the query, and every key could be computed."""
        if self.encoder is not None and not is_encoded:
            self.encoder.encode()
        if self.function is not None:
            self.function.has_failed, self.function.is_interruptible = False, interruptible
        if self.link_walk is not None and not _run(self.link_walk, k, interruptible):
            pass
        elif self.far_walk is not None and self.encoder.relative_norms[0] > self.far:
            if interruptible and self.encoder.relative_norms[0] > self.too_far:
                return False
            _run(self.far_walk, k, interruptible)
        else:
            _run(self.walk, k, interruptible)
        if self.function is not None and self.function.has_failed:
            if self.function.interruption is not None:
                _raise_interruption(self.function)
            return False
        if self.following is None:
            return True
        return self.following.run(k, self.following.encoder is self.encoder, interruptible)


cdef int _raise_interruption(FunctionComparer function) except -1 with gil:
    try:
        raise function.interruption
    finally:
        function.interruption = None  # for the next query


cdef inline int _run(Descent walk, Py_ssize_t k, bint interruptible) except -1 nogil:
    """Return how many queries the walk has declined."""
    walk.interrupts.cycles = 0 if interruptible else INT64_MIN  # or no check is ever due
    walk.collector.restart(k)
    return walk.run()


@cython.final
cdef class Workspace:
    """All that one thread needs to find from `fewest` neighbours to as many as `keys` has room for.

    The segments' walks share their comparers' Q, and their collectors' `keys` and `indices`. Each
    value of a query has `size` bytes, and none may exceed `largest`. If none reaches `tiny`, they
    are multiplied by 2**`lift`. It serves either exact queries, or those at a recall.
    """

    cdef SegmentWalk first
    cdef Comparer comparer
    cdef double[:, ::1] keys
    cdef int64_t[:, ::1] indices
    cdef double largest, tiny
    cdef int lift
    # Other threads read the fields below, so the changing `is_busy` has its own cache line.
    cdef Py_ssize_t size, fewest, most
    cdef bint follows_links
    cdef size_t last_user, older  # a thread's id, and the address of the list's next workspace
    cdef size_t* is_busy
    cdef Scratch line

    def __init__(
        self, SegmentWalk first not None, *, keys, indices, Py_ssize_t size, Py_ssize_t fewest,
        double largest, double tiny, int lift, bint follows_links,
    ):
        self.first, self.comparer = first, first.walk.collector.comparer
        self.keys, self.indices = keys, indices
        self.largest, self.tiny, self.lift = largest, tiny, lift
        self.size, self.fewest, self.most = size, fewest, keys.shape[1]
        self.line, self.follows_links = Scratch(LINE), follows_links
        self.is_busy = <size_t*>self.line.data
        self.is_busy[0], self.last_user = True, this_thread()

    cdef inline bint take(
        self, Py_ssize_t size, Py_ssize_t k, bint follows_links, bint only_if_own
    ) noexcept nogil:
        """Mark the workspace as busy if it is free and suits the query, and say whether it did."""
        cdef bint is_own = load_shared(&self.last_user) == this_thread()
        if size != self.size or not self.fewest <= k <= self.most or (only_if_own and not is_own):
            return False
        if follows_links != self.follows_links or not replace_shared(self.is_busy, False, True):
            return False
        if not is_own:
            store_shared(&self.last_user, this_thread())
        return True

    cdef int answer(
        self, const char* x, Py_ssize_t k, double* distances, int64_t* ids, bint interruptible
    ) except -1 nogil:
        """Search, and say whether the query and its keys were sound. Then give the workspace up."""
        cdef Py_ssize_t j
        try:
            if not _read(self, x):
                return False
            for j in range(k):
                self.keys[0, j], self.indices[0, j] = INFINITY, -1
            if not self.first.run(k, False, interruptible):
                return False
            for j in range(k):
                distances[j], ids[j] = self.comparer.distance(self.keys[0, j]), self.indices[0, j]
            return True
        finally:
            store_shared(self.is_busy, False)


cdef inline bint _read(Workspace workspace, const char* x) noexcept nogil:
    """Copy a query, and say whether the copy is sound. The user's may change meanwhile."""
    cdef const View* q = &workspace.comparer.Q.values
    cdef int type = TYPE_F32 if workspace.size == 4 else TYPE_F64
    if workspace.size == 1:  # packed bits
        memcpy(q.data, x, q.cols)
        return True
    real_tiles(q.size).pack(x, type, 0, 1, q.cols, NULL, q.data, 0)
    if q.size == 4:
        return _prepare(workspace, <float*>q.data)
    return _prepare(workspace, <double*>q.data)


cdef inline bint _prepare(Workspace workspace, real* q) noexcept nogil:
    cdef Py_ssize_t d = workspace.comparer.Q.d, j
    cdef int in_range = True, is_tiny = workspace.tiny > 0
    for j in range(d):
        in_range &= fabs(q[j]) <= workspace.largest
        is_tiny &= fabs(q[j]) < workspace.tiny
    for j in range(d if is_tiny else 0):
        q[j] = ldexp(q[j], workspace.lift)
    if workspace.comparer.Q.norms is not None:
        _measure(workspace.comparer.Q)
    return in_range


cdef inline void _measure(Points Q) noexcept nogil:
    (<double*>&Q.norm[0])[0] = sqrt(exact_product(Q, 0, 1, Q, 0, 1))


cdef class WorkspaceList:
    """The workspaces of an index of d columns, which serve up to `most` neighbours.

    Threads may share it. Each takes the workspace that it had last, which is still in its cache, or
    else any that is free. So there are as many of a kind as have ever been in use at once.
    A tuning covers queries for up to `tuned_neighbors`, at up to the `tuned_recall`.
    """

    cdef readonly Py_ssize_t d, most
    cdef public Py_ssize_t tuned_neighbors
    cdef public double tuned_recall
    cdef size_t newest  # the address of a workspace, or 0
    cdef list workspaces
    cdef FileWatch watch  # over the file that the index has mapped, or None

    def __init__(self, Py_ssize_t d, Py_ssize_t most, FileWatch watch):
        self.d, self.most, self.workspaces, self.watch = d, most, [], watch

    cdef inline bint is_suspect(self) noexcept nogil:
        return self.watch is not None and self.watch.is_suspect()

    cdef inline bint covers(self, Py_ssize_t k, double recall) noexcept nogil:
        return recall == 1 or (0 < recall <= self.tuned_recall and k <= self.tuned_neighbors)

    def new_workspace(self, dtype, Py_ssize_t k, bint follows_links):
        """Return a `Workspace` for queries of this type that want k neighbours."""
        raise NotImplementedError

    def search(self, x, Py_ssize_t k, double recall):
        """Return the distances and the ids for an aligned x of the metric's `query_type`.

        Returns None if a value of x is out of range, a key cannot be computed, a segment declines
        the query, no tuning covers it, or a mapped file may have changed.
        """
        cdef View query = input_view(x, ANY, 1, self.d)
        if not 1 <= k <= self.most or query.type not in (TYPE_F32, TYPE_F64, TYPE_U8):
            raise ValueError("The kernel cannot take this query.")
        if self.is_suspect() or not self.covers(k, recall):
            return None
        distances, ids = np.empty(k), np.empty(k, _INT64)
        cdef double* distance = <double*>input_view(distances, ANY, 1, k).data
        cdef int64_t* id = <int64_t*>input_view(ids, ANY, 1, k).data
        cdef void* taken = self._take(query.size, k, recall < 1)
        cdef Workspace workspace = <Workspace>taken if taken else self._add(x.dtype, k, recall)
        cdef bint worked
        with nogil:
            worked = workspace.answer(query.data, k, distance, id, True)
        return (distances, ids) if worked and not self.is_suspect() else None

    cdef Workspace _add(self, dtype, Py_ssize_t k, double recall):
        cdef Workspace workspace = <Workspace?>self.new_workspace(dtype, k, recall < 1)
        self.workspaces.append(workspace)
        while True:
            workspace.older = load_shared(&self.newest)
            if replace_shared(&self.newest, workspace.older, <size_t><void*>workspace):
                return workspace

    cdef void* _take(self, Py_ssize_t size, Py_ssize_t k, bint follows_links) noexcept nogil:
        """Return a workspace that is now busy, or NULL if none is free."""
        cdef void* each
        cdef int attempt
        for attempt in range(2):
            each = <void*>load_shared(&self.newest)
            while each:
                if (<Workspace>each).take(size, k, follows_links, attempt == 0):
                    return each
                each = <void*>(<Workspace>each).older
        return NULL


cdef object _INT64 = np.dtype(np.int64)


cdef api int query_one(
    void* search, const char* x, Py_ssize_t d, Py_ssize_t size, Py_ssize_t k, double recall,
    double* distances, int64_t* ids,
) noexcept nogil:
    """Run `WorkspaceList.search` for compiled code, and say whether that worked.

    `x` holds d values of `size` bytes. It fails where `search` does, or if no workspace is free.
    """
    if d != (<WorkspaceList>search).d or k > (<WorkspaceList>search).most:
        return False
    if (<WorkspaceList>search).is_suspect() or not (<WorkspaceList>search).covers(k, recall):
        return False
    cdef void* workspace = (<WorkspaceList>search)._take(size, k, recall < 1)
    if workspace == NULL or not (<Workspace>workspace).answer(x, k, distances, ids, False):
        return False
    return not (<WorkspaceList>search).is_suspect()
