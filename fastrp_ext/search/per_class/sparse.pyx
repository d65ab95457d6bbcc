"""Each query's key from the nearest sparse row of each of many classes, by one inverted index."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.metrics.comparers cimport Comparer, estimate_cycles
from fastrp_ext.search.postings.index cimport KeyBounds, Postings

import numpy as np

cdef enum:
    BOUND_CYCLES = 12  # to bound one row's key from the postings, and look at the bound twice


def scan_postings(
    Postings postings not None, Comparer comparer not None, const int64_t[::1] sizes, groups,
    queries, *, const int64_t[::1] query_groups, const int64_t[::1] columns, double[:, ::1] keys,
    checkpoint,
):
    """Write `keys[query, columns[class]]` for a slice of the queries.

    The postings list every row of X, which come class after class, with these `sizes`. `groups` is
    None, or numbers their groups from 0 without gaps. A query finds no row of its group, which is
    -1 if none of these rows is in it.
    """
    cdef Interrupts interrupts = Interrupts(checkpoint)
    cdef Scratch workspace = postings.new_workspace()
    cdef const int64_t[::1] places = np.argsort(postings.rows, kind="stable")
    cdef const int64_t[::1] grouped_places = None, group_starts = None
    if groups is not None:
        grouped_places = np.argsort(groups[postings.rows])
        group_starts = np.append(0, np.cumsum(np.bincount(groups)))
    cdef Py_ssize_t start = queries.start, stop = queries.stop, query, code, first, group, at
    cdef KeyBounds bounds
    with nogil:
        for query in range(start, stop):
            bounds, first = postings.bound_keys(comparer, query, workspace), 0
            group = -1 if query_groups is None else query_groups[query]
            if group >= 0:
                for at in range(group_starts[group], group_starts[group + 1]):
                    bounds.values[grouped_places[at]] = INFINITY
            for code in range(len(sizes)):
                keys[query, columns[code]] = _least_key(
                    comparer, query, &bounds, &places[0], first, first + sizes[code], interrupts
                )
                first += sizes[code]
            interrupts.allow_after(BOUND_CYCLES * bounds.count)


cdef inline double _least_key(
    Comparer comparer, int64_t query, const KeyBounds* bounds, const int64_t* places,
    int64_t first, int64_t stop, Interrupts interrupts,
) except? -1 nogil:
    """Measure the row with the least bound, and then those whose bounds are under the best key."""
    cdef int64_t row, likeliest = first
    cdef double least = INFINITY
    for row in range(first, stop):
        likeliest = row if bounds.values[places[row]] < least else likeliest
        least = min(least, bounds.values[places[row]])
    if least == INFINITY or bounds.is_exact[places[likeliest]]:
        return least
    least = comparer.exact(likeliest, query)
    interrupts.cycles += estimate_cycles(comparer)
    for row in range(first, stop):
        if bounds.values[places[row]] < least and row != likeliest:
            least = min(least, comparer.exact(row, query))
            interrupts.allow_after(estimate_cycles(comparer))
    return least
