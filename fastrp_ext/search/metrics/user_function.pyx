"""The comparer for a user's function, which it calls through the loop of `user_function_loop`.

No driver can know what a call costs, so the comparer itself looks for Ctrl-C, by the clock.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, NAN, isnan
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from fastrp_ext.core.isa cimport TYPE_F64
from fastrp_ext.core.memory cimport bits_of
from fastrp_ext.core.points cimport Points, row_values
from fastrp_ext.search.metrics.comparers cimport Transposed

from itertools import count as _count


cdef extern from "Python.h":
    bint Py_IsInitialized() nogil


cdef extern from * nogil:
    """
    typedef struct { int64_t comparer, run, calls_left, run_start, last_check; } Pace;
    static _Thread_local Pace thread_pace;
    """
    # A thread reads the clock after each run of calls. Times are in nanoseconds.
    ctypedef struct Pace:
        int64_t comparer, run, calls_left, run_start, last_check
    Pace thread_pace


cdef enum:
    COLUMN_CYCLES = 8  # a guess, by which drivers weigh a call against their other work
    LONGEST_RUN = 256  # calls, which hide the reading of the clock even for the quickest function
    QUICK_RUN = 100_000  # nanoseconds, that a run should take at most
    BETWEEN_CHECKS = 10_000_000  # nanoseconds: prompt, yet taking the GIL costs nothing

_numbers = _count(1)


@cython.final
cdef class FunctionComparer(Comparer):
    """The key is the function's value for two dense float64 rows, raised to at least `floor`.

    It fails if that value is under `least` or not finite, or if the function raises. From then on
    every key is infinite, and `check` passes the two rows to `refuse`, which must raise. It also
    fails at Ctrl-C or when `checkpoint` raises, and `check` then raises that.
    """

    def __init__(self, Points X, Points Q, *, loop, double least, double floor, refuse, checkpoint):
        super().__init__(X, Q)
        cdef bint are_doubles = X.values.type == Q.values.type == TYPE_F64
        if X.sparse or not are_doubles or not X.matrix.flags.c_contiguous:
            raise ValueError("This kernel needs dense points in float64 and in C order.")
        self.loop_owner, self.loop = loop, <Loop><size_t>loop.address
        self.least, self.floor, self.refuse = least, floor, refuse
        self.checkpoint, self.is_interruptible, self.number = checkpoint, True, next(_numbers)
        self.extra_cycles = COLUMN_CYCLES * X.d

    def check(self):
        if self.interruption is not None:
            raise self.interruption
        if self.has_failed:
            row, query = divmod(self.failed_pair, self.Q.n)
            self.refuse(self.X.matrix[row], self.Q.matrix[query])

    cdef double exact(self, int64_t row, int64_t query) noexcept nogil:
        cdef double key
        _measure(self, &row, 1, query, &key)
        if isnan(key):
            self.failed_pair = row * self.Q.n + query
            self.has_failed = True
            return INFINITY
        return key

    cdef void exact_leaf(
        self, Transposed leaf, int64_t query, const double* values, double* keys
    ) noexcept nogil:
        _measure(self, leaf.rows, leaf.count, query, keys)


cdef inline void _measure(
    FunctionComparer comparer, const int64_t* rows, int count, int64_t query, double* keys
) noexcept nogil:
    """Set the keys of some rows, and NaN for those that would fail."""
    cdef Pace* pace = &thread_pace
    cdef int done = 0, calls, i
    while done < count:
        if pace.calls_left <= 0 or pace.comparer != comparer.number:
            _start_run(comparer, pace)
        if comparer.has_failed:
            for i in range(count):
                keys[i] = INFINITY
            return
        calls = min(count - done, pace.calls_left)
        pace.calls_left -= calls
        comparer.loop(
            <const double*>comparer.X.values.data, comparer.X.n, rows + done, calls,
            <const double*>row_values(comparer.Q, query), comparer.X.d, keys + done,
        )
        done += calls
    # This is not done in the Numba loop, where a function's `fastmath` could drop the tests.
    if not _all_finite_from(keys, count, comparer.floor):
        for i in range(count):
            keys[i] = max(keys[i], comparer.floor) if comparer.least <= keys[i] < INFINITY else NAN


cdef void _start_run(FunctionComparer comparer, Pace* pace) noexcept nogil:
    """Size the next run of calls by the time of the last. Look for Ctrl-C if that is due."""
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    cdef int64_t now = time.tv_sec * <int64_t>1_000_000_000 + time.tv_nsec
    if comparer.is_interruptible and now - pace.last_check > BETWEEN_CHECKS:
        pace.last_check = now
        if Py_IsInitialized():  # a daemon thread may outlive the interpreter, and its GIL
            _allow_interruption(comparer)
    cdef int64_t took = max(now - pace.run_start, 1)
    if pace.comparer != comparer.number:
        pace.run = 1
    elif took < QUICK_RUN:
        pace.run = min(2 * pace.run, LONGEST_RUN)
    else:
        pace.run = max(pace.run * QUICK_RUN // took, 1)
    pace.comparer, pace.calls_left, pace.run_start = comparer.number, pace.run, now


cdef void _allow_interruption(FunctionComparer comparer) noexcept with gil:
    try:
        PyErr_CheckSignals()
        comparer.checkpoint()
    except BaseException as error:
        comparer.interruption = error
        comparer.has_failed = True


cdef inline bint _all_finite_from(const double* keys, int count, double floor) noexcept nogil:
    """Say whether every key is finite and at least `floor`.

    Compilers vectorise this on sign bits. For infinity and NaN, key - key is NaN and not 0.
    """
    cdef int64_t signs = 0, residues = 0
    cdef int i
    for i in range(count):
        signs |= bits_of(keys[i] - floor)
        residues |= bits_of(keys[i] - keys[i])
    return signs >= 0 and residues == 0
