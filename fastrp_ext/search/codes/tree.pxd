from libc.stdint cimport int16_t, int32_t, int64_t, uint64_t

from fastrp_ext.core.isa cimport LEAF, QueryTable, screen_tiles
from fastrp_ext.search.codes.quantizer cimport Quantizer
from fastrp_ext.search.walk.nodes cimport Node

cdef enum:
    WORD_CYCLES = 4  # to multiply one word of a query with a leaf


cdef class Tree:
    cdef Quantizer quantizer
    cdef readonly Py_ssize_t n_leaves
    cdef readonly bint ordered
    cdef double outermost
    cdef const int64_t[::1] rows
    cdef const int32_t[:, :, ::1] leaves
    cdef const int16_t[:, ::1] boxes, splits
    cdef Py_ssize_t room_words  # of scratch that `screen` needs
    cdef int screen(
        self, Py_ssize_t leaf, const QueryTable* table, const int32_t* slots, int count,
        int32_t* kept, int32_t* scores, int32_t* room,
    ) noexcept nogil


cdef inline void put_in_leaf(
    const int32_t* record, int32_t* column, int first_bytes, int words
) noexcept nogil:
    """Write a record down one column of a leaf. Its words from `first_bytes` on hold bytes."""
    cdef int w
    for w in range(first_bytes):
        column[w * LEAF] = record[w]
    for w in range(first_bytes, words):
        column[w * LEAF] = record[w] ^ <int32_t>0x80808080U  # adds 128 to each byte


cdef inline bint goes_right(Tree tree, Node node, const int32_t* record) noexcept nogil:
    cdef const int16_t* head = <const int16_t*>(record + tree.quantizer.head)
    return head[tree.splits[node.number, 0]] >= tree.splits[node.number, 1]


cdef inline uint64_t occupied(Tree tree, Py_ssize_t leaf) noexcept nogil:
    """Return a bit for each place in a leaf that holds a row; only the last has spare ones."""
    return ~<uint64_t>0 >> max(0, (leaf + 1) * LEAF - len(tree.rows))


cdef inline int screen_leaf(
    Tree tree, Py_ssize_t leaf, bint fresh, const QueryTable* table, const int32_t* slots,
    int count, int32_t* kept, int32_t* scores,
) noexcept nogil:
    """Run the `screen` tile on one leaf."""
    return screen_tiles().screen(
        &tree.leaves[leaf, 0, 0], tree.quantizer.stages, tree.quantizer.n_stages, fresh, table,
        slots, count, kept, scores,
    )
