cimport cython
from libc.stdint cimport int64_t

from fastrp_ext.search.metrics.comparers cimport Comparer

ctypedef void (*Loop)(
    const double* X, Py_ssize_t n, const int64_t* rows, Py_ssize_t count, const double* query,
    Py_ssize_t d, double* keys,
) noexcept nogil


@cython.final
cdef class FunctionComparer(Comparer):
    cdef object loop_owner, refuse, checkpoint
    cdef Loop loop
    cdef double least, floor
    cdef int64_t failed_pair    # row * Q.n + query, in one word, since threads may race to set it
    cdef object interruption    # the exception that stopped it, or None
    cdef bint is_interruptible  # if not, it never takes the GIL
    cdef int64_t number         # tells it from every other comparer, unlike an address
