from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastrp_ext.core.isa cimport LEAF, RUN_WORDS, STAGE_UNDO, WEIGHT, screen_tiles
from fastrp_ext.search.codes.quantizer cimport Quantizer
from fastrp_ext.search.codes.tree cimport Tree


cdef class RecordTree(Tree):
    cdef const int32_t[:, ::1] records
    cdef int32_t places[LEAF]  # 0, 1, 2 and so on


# A query as the `score_records` tile takes it, for codes whose stages all have one step.
cdef struct Probe:
    int32_t* code  # its bytes, and then RUN_WORDS of zeros
    int first, words
    int32_t weight, undo


cdef inline Probe probe_of(
    Quantizer quantizer, const int32_t* record, int32_t* room
) noexcept nogil:
    """`room` holds RUN_WORDS more words than a leaf stores of each record."""
    cdef int first = quantizer.stages[0].first, words = quantizer.words - first, stage
    cdef Probe probe = Probe(room, first, words, record[quantizer.stages[0].extra + WEIGHT], 0)
    for stage in range(quantizer.n_stages):
        probe.undo += record[quantizer.stages[stage].extra + STAGE_UNDO]
    memcpy(room, record + first, words * sizeof(int32_t))
    memset(room + words, 0, RUN_WORDS * sizeof(int32_t))
    return probe


cdef inline void score_rows(
    const Probe* probe, const int32_t* records, Py_ssize_t stride, const int32_t* rows, int count,
    int32_t* scores,
) noexcept nogil:
    """Score some rows, with no allowance for rounding."""
    screen_tiles().score_records(
        records, stride, rows, count, probe.first, probe.words, probe.code, probe.weight,
        probe.undo, scores,
    )
