from libc.stdint cimport int32_t, int64_t

from fastrp_ext.search.walk.nodes cimport Node


cdef class FloatTree:
    cdef readonly Py_ssize_t n_leaves
    cdef const int64_t[::1] rows
    cdef const double[:, :, ::1] boxes
    cdef const int32_t[::1] axes
    cdef const double[::1] cuts


cdef inline bint is_right_of_cut(FloatTree tree, Node node, const double* values) noexcept nogil:
    return values[tree.axes[node.number]] >= tree.cuts[node.number]
