"""Cuts empty gaps out of single coordinates."""

cimport cython


@cython.final
cdef class GapCloser:
    """Column j keeps the intervals bounds[j] to bounds[j + 1], if any.

    Interval i runs from starts[i] for lengths[i], and goes to places[i]. The first reaches down
    without end.
    """

    def __init__(self, *, bounds, starts, lengths, places):
        self.bounds, self.starts, self.lengths, self.places = bounds, starts, lengths, places

    def close(self, double[:, ::1] points):
        """Move each coordinate of the `points` to its place once the gaps are cut out."""
        cdef Py_ssize_t i
        with nogil:
            for i in range(points.shape[0]):
                self.close_row(&points[i, 0])

    cdef void close_row(self, double* point) noexcept nogil:
        cdef Py_ssize_t j, at, count
        cdef double x
        for j in range(len(self.bounds) - 1):
            x, at, count = point[j], self.bounds[j], self.bounds[j + 1] - self.bounds[j]
            if count == 0:
                continue
            while count > 1:  # bisection, with no branch
                at += count // 2 * (self.starts[at + count // 2] <= x)
                count -= count // 2
            point[j] = self.places[at] + min(x - self.starts[at], self.lengths[at])
