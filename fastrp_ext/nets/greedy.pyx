"""The sequential cores of the two nets, on a few hundred or thousand rows at a time.

Each takes a comparer whose X and Q are the same points.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.search.metrics.comparers cimport Comparer, estimate_cycles, is_within

import numpy as np


def greedy_net(Comparer comparer not None, rows, double bound, checkpoint):
    """Return the `rows` whose key from each earlier kept one reaches `bound`."""
    result = rows.copy()
    cdef int64_t[::1] kept = result
    cdef Interrupts interrupts = Interrupts(checkpoint)
    cdef Py_ssize_t count = 0, i, j
    with nogil:
        for i in range(len(kept)):
            for j in range(count):
                if is_within(comparer, kept[j], kept[i], bound):
                    break
            else:
                kept[count] = kept[i]
                count += 1
            interrupts.allow_after(count * estimate_cycles(comparer))
    comparer.check()
    return result[:count]


def greedy_from_conflicts(const uint8_t[:, ::1] flags):
    """Flag each row that conflicts with no earlier flagged one, given `flags[row, earlier]`."""
    result = np.zeros(len(flags), bool)
    cdef uint8_t[::1] kept = result
    cdef Py_ssize_t i, j
    cdef uint8_t any_conflict
    with nogil:
        for i in range(len(flags)):
            any_conflict = 0
            for j in range(i):
                any_conflict |= flags[i, j] & kept[j]
            kept[i] = not any_conflict
    return result


def greedy_from_lists(const int64_t[:, ::1] conflicts):
    """Return for each row an earlier member that it lists or that lists it, or else the row itself.

    The members are the rows of that last kind. In a list, -1 is no row.
    """
    result = np.full(len(conflicts), -1, np.int64)
    cdef int64_t[::1] covering = result
    cdef Py_ssize_t width = conflicts.shape[1], i, j
    cdef int64_t other
    with nogil:
        for i in range(len(conflicts)):
            for j in range(width):
                other = conflicts[i, j]
                if covering[i] < 0 and other >= 0 and covering[other] == other:
                    covering[i] = other
            if covering[i] < 0:
                covering[i] = i
                for j in range(width):
                    if conflicts[i, j] > i and covering[conflicts[i, j]] < 0:
                        covering[conflicts[i, j]] = i
    return result


def meet_centres(
    Comparer comparer not None, const int64_t[::1] rows, double[::1] keys,
    const int64_t[::1] centres, double floor, checkpoint,
):
    """Lower the `keys` of some rows by each centre in turn, until they are down to the `floor`.

    Returns the greatest of them after each centre, or the floor if that is greater.
    """
    result = np.full(len(centres), floor)
    cdef double[::1] greatest = result
    cdef Interrupts interrupts = Interrupts(checkpoint)
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(len(rows)):
            for j in range(len(centres)):
                if keys[i] <= floor:
                    break
                if centres[j] == rows[i]:  # under the cosine, a zero row is 2 from itself
                    keys[i] = 0
                elif keys[i] == INFINITY or is_within(comparer, centres[j], rows[i], keys[i]):
                    keys[i] = min(keys[i], comparer.exact(centres[j], rows[i]))
                greatest[j] = max(greatest[j], keys[i])
                interrupts.allow_after(estimate_cycles(comparer))
    comparer.check()
    return result


def farthest_among(
    Comparer comparer not None, const int64_t[::1] rows, double[::1] keys, *, last, double bound,
    int64_t[::1] taken, double[::1] reached, checkpoint,
):
    """Continue a farthest-first traversal among the rows that are now farthest.

    `last` is a pair of a key and a row. Every row outside `rows` comes after it, so the traversal
    stops there. It also stops when `taken` is full, and after a key under `bound`. It writes the
    new centres to `taken` and their keys to `reached`, and returns how many there are. Their
    `keys` become -1, and those of the other rows are lowered.
    """
    cdef Py_ssize_t total = len(rows), count = 0, best = 0, i
    cdef double last_key = last[0]
    cdef int64_t last_row = last[1]
    cdef Interrupts interrupts = Interrupts(checkpoint)
    with nogil:
        while count < len(taken) and (count == 0 or reached[count - 1] >= bound):
            for i in range(total):
                if _comes_before(keys[i], rows[i], keys[best], rows[best]):
                    best = i
            if _comes_before(last_key, last_row, keys[best], rows[best]):
                break
            taken[count], reached[count] = rows[best], keys[best]
            keys[best] = -1
            for i in range(total):
                if keys[i] >= last_key and is_within(comparer, taken[count], rows[i], keys[i]):
                    keys[i] = min(keys[i], comparer.exact(taken[count], rows[i]))
            count += 1
            interrupts.allow_after(total * estimate_cycles(comparer))
    comparer.check()
    return count


cdef inline bint _comes_before(
    double key, int64_t row, double other_key, int64_t other_row
) noexcept nogil:
    return key > other_key or (key == other_key and row < other_row)
