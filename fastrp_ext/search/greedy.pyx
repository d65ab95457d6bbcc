"""The sequential cores of the two nets, on a few hundred or thousand rows at a time.

Their comparer has the same points as its X and its Q.
"""

from libc.stdint cimport int64_t, uint8_t

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.search.comparers cimport Comparer, estimate_cycles, is_within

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


def farthest_among(
    Comparer comparer not None, const int64_t[::1] rows, double[::1] keys, *, Py_ssize_t most,
    double bound, checkpoint,
):
    """Continue a farthest-first traversal among the rows that are now farthest.

    `rows` are in falling order of `keys` and then rising; `keys` is overwritten. No other row can
    come before the last of them as it stands now, so the traversal is right until it passes that
    one. It also stops after `most` rows, and under `bound`.
    Returns the rows taken, and their keys when taken.
    """
    cdef Py_ssize_t total = len(rows), count = 0, best = 0, i
    cdef double last_key = keys[total - 1]
    cdef int64_t[::1] taken = np.empty(total, np.int64)
    cdef double[::1] taken_keys = np.empty(total)
    cdef Interrupts interrupts = Interrupts(checkpoint)
    with nogil:
        while count < most and keys[best] >= bound:
            if _comes_before(last_key, rows[total - 1], keys[best], rows[best]):
                break
            taken[count], taken_keys[count] = rows[best], keys[best]
            keys[best] = -1
            for i in range(total):
                if keys[i] >= last_key and is_within(comparer, taken[count], rows[i], keys[i]):
                    keys[i] = comparer.exact(taken[count], rows[i])
            for i in range(total):
                if _comes_before(keys[i], rows[i], keys[best], rows[best]):
                    best = i
            count += 1
            interrupts.allow_after(total * estimate_cycles(comparer))
    return np.asarray(taken)[:count], np.asarray(taken_keys)[:count]


cdef inline bint _comes_before(
    double key, int64_t row, double other_key, int64_t other_row
) noexcept nogil:
    return key > other_key or (key == other_key and row < other_row)
