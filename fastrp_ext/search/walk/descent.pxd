from libc.stdint cimport int32_t

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.memory cimport Scratch
from fastrp_ext.search.collect.collectors cimport Collector
from fastrp_ext.search.walk.nodes cimport Node


cdef class Descent:
    cdef Collector collector
    cdef Interrupts interrupts
    cdef Py_ssize_t n_leaves
    cdef Scratch lists  # a stack of lists of slots, one for each level; the first has them all
    cdef int run(self) except -1 nogil
    cdef int search_all(self, bint ordered) except -1 nogil
    cdef bint goes_right(self, Node node, int slot) noexcept nogil
    cdef int near_box(
        self, Node node, const int32_t* slots, int count, int32_t* kept
    ) noexcept nogil
    cdef int search_leaf(
        self, Py_ssize_t leaf, const int32_t* slots, int count, int32_t* spare
    ) except -1 nogil


cdef enum:
    UNTESTED = -1  # what `near_box` returns if it keeps all the slots where they are


cdef inline Py_ssize_t scattering_step(Py_ssize_t n) noexcept nogil:
    """Return a step whose multiples modulo n take every place once, and spread out evenly."""
    cdef Py_ssize_t step = <Py_ssize_t>(0.382 * n), a = 0, b  # 1 over the golden ratio squared
    while a != 1:
        step += 1
        a, b = n, step
        while b:  # Euclid's algorithm
            a, b = b, a % b
    return step
