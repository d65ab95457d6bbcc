"""Cuts empty gaps out of single coordinates."""

from libc.stdint cimport int64_t


def close_gaps(
    double[:, ::1] points, *, const int64_t[::1] bounds, const double[::1] starts,
    const double[::1] lengths, const double[::1] places,
):
    """Move each coordinate of the `points` to its place once the gaps are cut out.

    Column j keeps the intervals bounds[j] to bounds[j + 1], if any. Interval i runs from starts[i]
    for lengths[i], and goes to places[i]. The first reaches down without end.
    """
    cdef Py_ssize_t i, j, at, count
    cdef double x
    with nogil:
        for i in range(points.shape[0]):
            for j in range(points.shape[1]):
                x, at, count = points[i, j], bounds[j], bounds[j + 1] - bounds[j]
                if count == 0:
                    continue
                while count > 1:  # bisection, with no branch
                    at += count // 2 * (starts[at + count // 2] <= x)
                    count -= count // 2
                points[i, j] = places[at] + min(x - starts[at], lengths[at])
