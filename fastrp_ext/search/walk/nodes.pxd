# The nodes of a k-d tree of either kind, and the selection that splits one.

from libc.stdint cimport int64_t, uint64_t


# Nodes are numbered in preorder. One covers the leaves [low, high), and splits them in the middle.
cdef struct Node:
    Py_ssize_t number, low, high


cdef inline Node root(Py_ssize_t n_leaves) noexcept nogil:
    return Node(0, 0, n_leaves)


cdef inline bint is_leaf(Node node) noexcept nogil:
    return node.high - node.low == 1


cdef inline Node left_child(Node node) noexcept nogil:
    return Node(node.number + 1, node.low, (node.low + node.high) // 2)


cdef inline Node right_child(Node node) noexcept nogil:
    cdef Py_ssize_t left_leaves = (node.high - node.low) // 2
    return Node(node.number + 2 * left_leaves, node.low + left_leaves, node.high)


cdef inline void select_rank(int64_t* keys, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Put the key of some rank in its place, by a quickselect with no branch in its inner loop.

    Many equal keys would make it slow.
    """
    cdef Py_ssize_t i, below, a, b
    cdef int64_t pivot, key
    cdef uint64_t state = count
    while count > 1:
        state = state * 6364136223846793005ULL + 1442695040888963407ULL  # Knuth's generator
        a, b = (state >> 32) * count >> 32, (state >> 8 & 0xFFFFFF) * count >> 24
        i = count - 1
        if (keys[a] < keys[b]) != (keys[a] < keys[i]):  # the median of three goes last
            keys[a], keys[i] = keys[i], keys[a]
        elif (keys[b] < keys[a]) != (keys[b] < keys[i]):
            keys[b], keys[i] = keys[i], keys[b]
        pivot, below = keys[count - 1], 0
        for i in range(count):
            key = keys[i]
            keys[i] = keys[below]
            keys[below] = key
            below += key < pivot
        if rank == below:
            return
        if rank < below:
            count = below
        else:
            keys += below + 1
            count -= below + 1
            rank -= below + 1
