"""The rows that one query keeps: making their keys exact, and putting them in order.

The order is by the high end of the key, and then by index.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from fastrp_ext.core.isa cimport EXACT_BATCH
from fastrp_ext.search.metrics.comparers cimport exactly, fetch_row

cdef enum:
    LEAST_BATCH = 3  # rows; fewer are measured sooner one by one
    FEW_TO_SORT = 8  # entries that are sorted by insertion


cdef void settle_entries(
    Comparer comparer, int64_t query, Entry* entries, Py_ssize_t count, int64_t offset
) noexcept nogil:
    """Make the keys exact. The row of an entry that needs it is its index less `offset`."""
    cdef Entry* batch[EXACT_BATCH]
    cdef Py_ssize_t at
    cdef int size = 0
    for at in range(count):
        if at + EXACT_BATCH < count and _is_open(entries[at + EXACT_BATCH]):
            fetch_row(comparer, entries[at + EXACT_BATCH].index - offset)
        batch[size] = entries + at
        size += _is_open(entries[at])
        if size == EXACT_BATCH or at == count - 1:
            _settle_batch(comparer, query, batch, size, offset)
            size = 0


cdef inline bint _is_open(Entry entry) noexcept nogil:
    return entry.key.low < entry.key.high


cdef inline void _settle_batch(
    Comparer comparer, int64_t query, Entry** batch, int size, int64_t offset
) noexcept nogil:
    cdef int64_t rows[EXACT_BATCH]
    cdef double keys[EXACT_BATCH]
    cdef int i
    if size >= LEAST_BATCH and not comparer.X.sparse:
        for i in range(EXACT_BATCH):
            rows[i] = batch[min(i, size - 1)].index - offset
        comparer.exact_batch(rows, query, keys)
    else:
        for i in range(size):
            keys[i] = comparer.exact(batch[i].index - offset, query)
    for i in range(size):  # an edited row may give NaN, among which no pivot would make progress
        batch[i].key = exactly(keys[i] if keys[i] == keys[i] else INFINITY)


cdef inline bint _before(Entry a, Entry b) noexcept nogil:
    return (a.key.high < b.key.high) | ((a.key.high == b.key.high) & (a.index < b.index))


cdef Py_ssize_t _partition(Entry* entries, Py_ssize_t count) noexcept nogil:
    """Partition about the median of three entries, with no branch. Returns the pivot's place."""
    cdef uint64_t state = count * 0x9E3779B97F4A7C15ULL  # 2**64 over the golden ratio
    cdef Py_ssize_t a = (state >> 32) % count, b = count // 2, last = count - 1, below = 0, at
    if _before(entries[a], entries[b]) != _before(entries[a], entries[last]):
        entries[a], entries[last] = entries[last], entries[a]
    elif _before(entries[b], entries[a]) != _before(entries[b], entries[last]):
        entries[b], entries[last] = entries[last], entries[b]
    cdef Entry pivot = entries[last], entry
    for at in range(count):
        entry = entries[at]
        entries[at] = entries[below]
        entries[below] = entry
        below += _before(entry, pivot)
    return below


cdef void select_entry(Entry* entries, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Put the entry of some rank in its place, after all those that come before it."""
    cdef Py_ssize_t place
    while count > 1:
        place = _partition(entries, count)
        if place == rank:
            return
        if rank < place:
            count = place
        else:
            entries, count, rank = entries + place + 1, count - place - 1, rank - place - 1


cdef void sort_entries(Entry* entries, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t place, at
    cdef Entry entry
    while count > FEW_TO_SORT:
        place = _partition(entries, count)
        if place < count // 2:  # recursing on the shorter side keeps the stack shallow
            sort_entries(entries, place)
            entries, count = entries + place + 1, count - place - 1
        else:
            sort_entries(entries + place + 1, count - place - 1)
            count = place
    for at in range(1, count):
        entry, place = entries[at], at
        while place > 0 and _before(entry, entries[place - 1]):
            entries[place] = entries[place - 1]
            place -= 1
        entries[place] = entry
