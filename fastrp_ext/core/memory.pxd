from libc.stdint cimport int64_t
from libc.string cimport memcpy

ctypedef fused real:
    float
    double


# An array of one or two dimensions whose rows are contiguous. A 1-D array is a single row.
# It borrows the memory: the caller keeps the array alive.
cdef struct View:
    char* data
    Py_ssize_t rows, cols
    Py_ssize_t stride  # bytes between rows
    Py_ssize_t ld      # elements between rows
    int size           # bytes in an element
    int type           # as the `pack` tile names it; -1 if it has no name


cdef enum:
    ANY = -2  # as a size, any size; as a type, any that the `pack` tile reads


# Arrays whose element type is known only at run time reach a kernel through these. Each raises
# ValueError unless the array is as described. Other arrays are typed memoryviews.
cdef View view(array) except *
cdef View input_view(array, int type, Py_ssize_t rows, Py_ssize_t cols) except *
cdef View output_view(array, int type, Py_ssize_t rows, Py_ssize_t cols) except *
cdef View block_view(array, int type, Py_ssize_t rows, Py_ssize_t cols, Py_ssize_t first) except *


cdef class Scratch:
    cdef char* data
    cdef void* _allocation
    cdef object _array


cdef inline int64_t bits_of(double value) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits
