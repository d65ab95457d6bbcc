"""Counts the pairs of a sample that would outlive a stage of the screen."""

from libc.stdint cimport int32_t

import numpy as np


def count_within(
    const float[:, ::1] products, const float[:, ::1] limits, *, const float[::1] row_squares,
    const float[::1] row_tails, const float[::1] probe_tails,
):
    """Count, for each row of `limits` and each probe, the rows that are within the probe's limit.

    What is compared is row_squares[i] - 2 (products[i, p] + row_tails[i] * probe_tails[p]): a lower
    bound on the squared distance, less the probe's own square.
    """
    result = np.zeros((limits.shape[0], limits.shape[1]), np.int32)
    cdef int32_t[:, ::1] counts = result
    cdef Py_ssize_t which, i, p, n_probes = limits.shape[1]
    cdef const float* row
    cdef const float* limit
    cdef const float* tails = &probe_tails[0]
    cdef int32_t* count
    cdef float squares, tail
    with nogil:
        for which in range(len(limits)):
            limit, count = &limits[which, 0], &counts[which, 0]
            for i in range(len(products)):
                row, squares, tail = &products[i, 0], row_squares[i], row_tails[i]
                for p in range(n_probes):
                    count[p] += squares - <float>2 * (row[p] + tail * tails[p]) <= limit[p]
    return result
