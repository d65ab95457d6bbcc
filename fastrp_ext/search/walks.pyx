"""Takes a tile of queries through rows that no tree holds, and offers them to a collector."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.collectors cimport Collector, consider
from fastrp_ext.search.comparers cimport Products, estimate_cycles, exactly
from fastrp_ext.search.postings cimport Postings

cdef enum:
    BOUND_CYCLES = 8  # to bound one row's key from the postings, and look at the bound

cdef double CLEARLY = 1e-6  # a share by which bounds differ by more than their rounding


def walk_all(Collector collector not None, checkpoint):
    """Offer every row to every query."""
    cdef Interrupts interrupts = Interrupts(checkpoint)
    cdef int64_t row, cycles = collector.count * estimate_cycles(collector.comparer)
    cdef int slot
    with nogil:
        for row in range(collector.comparer.X.n):
            for slot in range(collector.count):
                if collector.limits[slot] > -INFINITY:
                    consider(collector, slot, row)
            interrupts.allow_after(cycles)
        collector.finish(0, collector.count)


def walk_candidates(const int64_t[:, ::1] candidates, Collector collector not None, checkpoint):
    """Offer each query its own sorted row of `candidates`, less repeats and -1."""
    cdef Interrupts interrupts = Interrupts(checkpoint)
    cdef int64_t row, previous, cycles = candidates.shape[1] * estimate_cycles(collector.comparer)
    cdef Py_ssize_t slot, at
    with nogil:
        for slot in range(collector.count):
            previous = -1
            for at in range(candidates.shape[1]):
                row = candidates[slot, at]
                if row != previous:
                    consider(collector, slot, row)
                previous = row
            interrupts.allow_after(cycles)
        collector.finish(0, collector.count)


def walk_postings(Postings postings not None, Collector collector not None, checkpoint):
    """Offer each query the sparse rows whose bounds are within its limit."""
    cdef Interrupts interrupts = Interrupts(checkpoint)
    cdef Scratch workspace = postings.new_workspace()
    cdef Products bounds
    cdef double typical
    cdef int slot
    with nogil:
        for slot in range(collector.count):
            bounds = postings.bound_keys(collector.comparer, collector.queries[slot], workspace)
            # Rows that share no column with the query often tie, and ties are dear to settle.
            # So go first through the rows that are clearly nearer than a typical one.
            typical = max(bounds.values[bounds.count // 2], bounds.values[bounds.count // 3])
            typical *= 1 - CLEARLY
            _offer_between(postings, collector, slot, bounds, -INFINITY, typical, interrupts)
            _offer_between(postings, collector, slot, bounds, typical, INFINITY, interrupts)
            interrupts.allow_after(BOUND_CYCLES * bounds.count)
        collector.finish(0, collector.count)


cdef inline int _offer_between(
    Postings postings, Collector collector, int slot, Products bounds, double low, double high,
    Interrupts interrupts,
) except -1 nogil:
    cdef const double* limit = &collector.limits[slot]
    cdef int64_t cycles = estimate_cycles(collector.comparer)
    cdef Py_ssize_t at
    for at in range(bounds.count):
        if bounds.values[at] <= limit[0] and low <= bounds.values[at] < high:
            if bounds.is_exact[at]:
                collector.offer(slot, postings.rows[at], exactly(bounds.values[at]))
            else:
                consider(collector, slot, postings.rows[at])
            interrupts.allow_after(cycles)
    return 0
