"""Byte codes that lie row by row, so that a link can lead to any one of them."""

cimport cython

from fastrp_ext.core.isa cimport ERROR_WORD, QueryTable
from fastrp_ext.search.codes.tree cimport put_in_leaf

cdef enum:
    QUERIES_TO_TRANSPOSE = 8  # fewer are scored sooner from the records as they lie

SPARE_RECORDS = RUN_WORDS  # that follow the last, since a tile may read so many words past its end


@cython.final
cdef class RecordTree(Tree):
    """Stands in for a tree without order, each of whose leaves is LEAF consecutive `records`.

    They are the codes of the `rows`, and have one stage.
    """

    def __init__(self, Quantizer quantizer not None, *, rows, records, outermost):
        shape = len(rows) + SPARE_RECORDS, quantizer.words
        if not quantizer.bytes or quantizer.n_stages != 1 or records.shape != shape:
            raise ValueError("The kernel needs records of bytes, with one stage.")
        self.quantizer, self.rows, self.records = quantizer, rows, records
        self.n_leaves, self.outermost = (len(rows) + LEAF - 1) // LEAF, outermost
        self.room_words = quantizer.words * LEAF
        for place in range(LEAF):
            self.places[place] = place

    cdef int screen(
        self, Py_ssize_t leaf, const QueryTable* table, const int32_t* slots, int count,
        int32_t* kept, int32_t* scores, int32_t* room,
    ) noexcept nogil:
        cdef const int32_t* records = &self.records[leaf * LEAF, 0]
        cdef int n_rows = min(LEAF, len(self.rows) - leaf * LEAF), words = self.quantizer.words
        cdef int first_bytes = self.quantizer.stages[0].first, n_kept = 0, i, place
        cdef Probe probe
        if count >= QUERIES_TO_TRANSPOSE:
            for place in range(LEAF):
                put_in_leaf(
                    records + min(place, n_rows - 1) * words, room + place, first_bytes, words
                )
            return screen_tiles().screen(
                room, self.quantizer.stages, 1, True, table, slots, count, kept, scores
            )
        for i in range(count):
            probe = probe_of(self.quantizer, table.records + slots[i] * table.stride, room)
            score_rows(&probe, records, words, self.places, n_rows, scores)
            for place in range(n_rows):
                scores[place] += records[place * words + ERROR_WORD] * table.lengths[slots[i]]
            for place in range(n_rows, LEAF):
                scores[place] = scores[n_rows - 1]
            if screen_tiles().reaching(scores, table.floors[slots[i]]):
                kept[n_kept] = slots[i]
                n_kept, scores = n_kept + 1, scores + LEAF
        return n_kept
