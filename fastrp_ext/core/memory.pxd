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


cdef View view(array) except *
cdef void* address(array) except? NULL


cdef class Scratch:
    cdef char* data
    cdef void* _allocation
    cdef object _array
