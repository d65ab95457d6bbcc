"""The sequential cores of the two nets, on a few hundred rows at a time."""

from libc.stdint cimport int64_t

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.memory cimport address
from fastrp_ext.core.points cimport Gauge, Points

import numpy as np


def greedy_net(Points points, rows, double bound, checkpoint):
    """Return the int64 `rows` whose squared distance from each earlier kept one reaches `bound`."""
    kept = rows.copy()
    cdef int64_t* chosen = <int64_t*>address(kept)
    cdef Gauge gauge = Gauge(points, points)
    cdef Interrupts interrupts = Interrupts(checkpoint)
    cdef Py_ssize_t count = 0, i, j, total = len(rows)
    with nogil:
        for i in range(total):
            for j in range(count):
                if gauge.within(chosen[j], chosen[i], bound):
                    break
            else:
                chosen[count] = chosen[i]
                count += 1
            interrupts.allow_after(count * (50 + points.stride // 8))
    return kept[:count]


def farthest_among(Points points, rows, squared, Py_ssize_t most, double bound, checkpoint):
    """Continue a farthest-first traversal among the rows that are now farthest.

    `rows` are int64, in falling order of `squared` and then rising; `squared` is overwritten.
    No other row can come before the last of them as it stands now, so the traversal is right
    until it passes that one. It also stops after `most` rows, and under `bound`.
    Returns the rows taken, and their squared distances when taken.
    """
    cdef const int64_t* candidates = <int64_t*>address(rows)
    cdef double* s = <double*>address(squared)
    cdef Py_ssize_t total = len(rows), count = 0, best = 0, i
    cdef double last = s[total - 1]
    taken, radii = np.empty(total, np.int64), np.empty(total)
    cdef int64_t* out = <int64_t*>address(taken)
    cdef double* out_squared = <double*>address(radii)
    cdef Gauge gauge = Gauge(points, points)
    cdef Interrupts interrupts = Interrupts(checkpoint)
    with nogil:
        while count < most and s[best] >= bound and (
            s[best] > last or (s[best] == last and candidates[best] <= candidates[total - 1])
        ):
            out[count], out_squared[count] = candidates[best], s[best]
            s[best] = -1
            for i in range(total):
                if s[i] >= last and gauge.within(out[count], candidates[i], s[i]):
                    s[i] = gauge.exact(out[count], candidates[i])
            for i in range(total):
                if s[i] > s[best] or (s[i] == s[best] and candidates[i] < candidates[best]):
                    best = i
            count += 1
            interrupts.allow_after(total * (50 + points.stride // 8))
    return taken[:count], radii[:count]
