"""Matchings in the graph of conflicts, which is never listed."""

from cpython.object cimport PyObject
from libc.stdint cimport INT64_MAX, int64_t, uint8_t

from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.pools cimport Pool

import numpy as np


def augment(
    *, Pool free not None, Pool unseen not None, const int64_t[::1] roots, int64_t[::1] mates,
    uint8_t[::1] hopeless, uint8_t[::1] reached, bint backwards,
):
    """Run one phase of Pothen and Fan's search for augmenting paths. Returns how many it found.

    Left vertices are rows of the pools' Q; right vertices are rows of their X. `free` holds
    the unmatched right vertices and `unseen` all of them. `roots` are the unmatched left
    vertices. `mates` gives each right vertex's partner or -1.
    `hopeless` flags left vertices known to have no free neighbour. `reached` gets a flag for each
    right vertex visited: after a phase that finds nothing, those that König's theorem drops.
    """
    cdef int64_t[::1] path = np.empty(len(mates) + 1, np.int64)  # its right vertices
    cdef Py_ssize_t i, depth, found = 0
    cdef int64_t left, right
    unseen.backwards = backwards
    with nogil:
        for i in range(len(roots)):
            depth = 0
            while depth >= 0:
                left = mates[path[depth - 1]] if depth else roots[i]
                right = -1 if hopeless[left] else free.take(left)
                if right >= 0:
                    path[depth] = right
                    for depth in range(depth, 0, -1):
                        mates[path[depth]] = mates[path[depth - 1]]
                    mates[path[0]] = roots[i]
                    found += 1
                    break
                hopeless[left] = True
                right = unseen.take(left)
                if right < 0:
                    depth -= 1
                else:
                    reached[right] = True
                    path[depth] = right
                    depth += 1
    return found


def match_greedily(tuple pools, const int64_t[::1] classes, const int64_t[::1] places):
    """Pair each row, in order, with the lowest unpaired row of another class that conflicts.

    Row i is row `places[i]` of `pools[classes[i]]`. Returns a flag for each paired row.
    """
    result = np.zeros(len(classes), bool)
    cdef uint8_t[::1] paired = result
    cdef Py_ssize_t row, code, n_classes = len(pools)
    cdef int64_t partner
    cdef Scratch pointers = Scratch(n_classes * sizeof(PyObject*))  # a tuple needs the GIL
    cdef PyObject** pool_of = <PyObject**>pointers.data
    cdef Pool pool
    for code, pool in enumerate(pools):
        pool_of[code] = <PyObject*>pool
    with nogil:
        for row in range(len(classes)):
            if paired[row]:
                continue
            (<Pool>pool_of[classes[row]]).remove(places[row])
            partner = INT64_MAX
            for code in range(n_classes):
                if code != classes[row] and (<Pool>pool_of[code]).find(row, partner, False) >= 0:
                    partner = (<Pool>pool_of[code]).found_name
            if partner != INT64_MAX:
                (<Pool>pool_of[classes[partner]]).remove(places[partner])
                paired[row] = paired[partner] = True
    return result
