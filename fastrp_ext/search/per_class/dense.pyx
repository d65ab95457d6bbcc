"""Each query's squared distance from the nearest row of each of many classes, in one pass.

Dense rows are taken a run at a time: some rows of one class, with mean m and radius r about it.
With o amid the queries, q' = q - o and u = x - m, a row's key is the same for the whole run, less
twice its score q'·u - (|u|²/2 + (m - o)·u). The product is taken in int16, where q' and u have
scales of their own, so it errs by a share of |q'| r however tight the class is. Only the rows
within that error of the run's best score are measured. Where the rows or the columns are very
few, or the codes rule little out, all the pairs are measured instead.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int16_t, int32_t, int64_t, uint64_t
from libc.string cimport memcmp

from fastrp_ext.core.interrupts cimport Interrupts
from fastrp_ext.core.isa cimport (
    EXACT_BATCH, LEAF, RealTiles, lowest_bit, real_tiles, screen_tiles, tiles,
)
from fastrp_ext.core.memory cimport ANY, Scratch, View, input_view

import numpy as np

cdef enum:
    RUN = 96  # rows: their scores stay in the first-level cache, and every tile's height divides it
    WRITTEN_TOGETHER = 16  # classes, so that a query's results fill whole cache lines
    LISTED_BLINDLY = 4  # lanes of a row that are listed between tests of whether any is left
    INT16_SHIFT = 1 << 15  # makes every code positive, which a cast then rounds down
    WORD_CYCLES = 4  # to multiply one word of a row with a strip

# Cycles for one query and one row: a fixed part, and a part for each column.
cdef double MEASURING_ROW = 0.3, MEASURING_COLUMN = 0.25  # to measure it with the whole strip
cdef double SCREENING_ROW = 1.2, SCREENING_COLUMN = 0.04  # to screen it
cdef double PICKING_ROW = 25, PICKING_COLUMN = 0.75       # to measure it alone, after the screen

cdef double CODE_LENGTH = 30_000  # leaves room in int16 for rounding, up to millions of columns
cdef double RANGE = 1e12  # of lengths, either side of the unit, in which float32 holds the scores
cdef double SCORE_ROUNDING = 1e-6  # relative: more than the float32 steps to two scores lose

COLUMN_MULTIPLE = EXACT_BATCH


# Some rows of one class.
cdef struct Run:
    Py_ssize_t first, count
    bint ends_class
    bint is_screened
    float slack[3]  # as `near_best` takes it


@cython.final
cdef class QueryStrips:
    """Queries as int16 codes about an `origin`, LEAF to a strip.

    `values` is in C order, with `d` columns and then zeros up to a multiple of COLUMN_MULTIPLE.
    `unit` is a usual distance from the origin.
    """

    cdef object values_owner
    cdef View values
    cdef Py_ssize_t d, words
    cdef const double[::1] origin
    cdef double unit
    cdef Scratch codes, columns  # both a strip at a time; the second holds the values in float64
    cdef float[:, ::1] norms  # each query's distance from the origin, over `unit`
    cdef uint64_t[::1] unscreened  # a bit for each query that lies too far out

    def __init__(self, values, Py_ssize_t d, origin, double unit):
        self.values_owner, self.values = values, input_view(values, ANY, ANY, len(origin))
        self.d, self.words, self.origin, self.unit = d, (d + 1) // 2, origin, unit
        cdef Py_ssize_t n_strips = (len(values) + LEAF - 1) // LEAF
        self.codes = Scratch(n_strips * self.words * LEAF * sizeof(int32_t))
        self.columns = Scratch(n_strips * d * LEAF * sizeof(double))
        self.norms = np.zeros((n_strips, LEAF), np.float32)
        self.unscreened = np.zeros(n_strips, np.uint64)

    def encode(self, strips):
        """Fill a slice of the strips. Threads may take different ones at once."""
        cdef double[::1] offsets = np.empty(self.values.cols), zeros = np.zeros(self.values.cols)
        cdef int32_t[::1] code = np.empty(self.words, np.int32)
        cdef Py_ssize_t start = strips.start, stop = strips.stop, strip, lane, query, word, j
        cdef double norm
        with nogil:
            for strip in range(start, stop):
                for lane in range(LEAF):
                    query = min(strip * LEAF + lane, self.values.rows - 1)  # the last one repeats
                    norm = sqrt(_subtract(&self.values, query, &self.origin[0], &offsets[0]))
                    norm = max(norm, self.unit / RANGE)
                    if norm < self.unit * RANGE:
                        self.norms[strip, lane] = norm / self.unit
                    else:
                        self.unscreened[strip] |= <uint64_t>1 << lane
                    _round(&offsets[0], self.words, CODE_LENGTH / norm, &code[0])
                    for word in range(self.words):
                        self._strip(strip)[word * LEAF + lane] = code[word]
                    _subtract(&self.values, query, &zeros[0], &offsets[0])
                    for j in range(self.d):
                        self._columns(strip)[j * LEAF + lane] = offsets[j]

    cdef inline double* _columns(self, Py_ssize_t strip) noexcept nogil:
        return <double*>self.columns.data + strip * self.d * LEAF

    cdef inline int32_t* _strip(self, Py_ssize_t strip) noexcept nogil:
        return <int32_t*>self.codes.data + strip * self.words * LEAF


@cython.final
cdef class ClassScan:
    """Rows of the same type and width as the queries, class after class, with these `sizes`.

    `groups` is None, or numbers the rows' groups from 0 without gaps. It belongs to one thread.
    """

    cdef QueryStrips queries
    cdef const RealTiles* reals
    cdef object values_owner
    cdef View values
    cdef Scratch runs_owner, scores
    cdef Run* runs
    cdef Py_ssize_t n_runs
    cdef int32_t[:, ::1] codes
    cdef float[::1] biases
    cdef int32_t[::1] pair_rows, pair_lanes  # of the pairs that are to be measured
    cdef double[::1] pair_keys
    cdef const int64_t[::1] groups
    cdef uint64_t[::1] group_lanes  # a bit for each query of the current strip that is in the group

    def __init__(self, values, const int64_t[::1] sizes, groups, QueryStrips queries not None):
        self.groups, self.group_lanes = groups, np.zeros(len(values), np.uint64)
        self.queries, self.reals = queries, real_tiles(queries.values.size)
        self.values_owner = values
        self.values = input_view(values, queries.values.type, np.sum(sizes), queries.values.cols)
        self.runs_owner = Scratch((len(sizes) + len(values) // RUN) * sizeof(Run))
        self.runs, self.scores = <Run*>self.runs_owner.data, Scratch(RUN * LEAF * sizeof(float))
        self.codes = np.empty((len(values), queries.words), np.int32)
        self.biases = np.empty(len(values), np.float32)
        self.pair_rows, self.pair_lanes = np.empty((2, RUN * LEAF + EXACT_BATCH), np.int32)
        self.pair_keys = np.empty(RUN * LEAF + EXACT_BATCH)
        cdef double[:, ::1] room = np.empty((3, self.values.cols))
        cdef Py_ssize_t code, first = 0, end = 0
        cdef Run* run
        with nogil:
            for code in range(len(sizes)):
                end += sizes[code]
                while first < end:
                    run = self.runs + self.n_runs
                    run.first, run.count = first, min(RUN, end - first)
                    first += run.count
                    run.ends_class = first == end
                    run.is_screened = self._screen_pays(run.count) and self._encode(
                        run, &room[0, 0], &room[1, 0], &room[2, 0]
                    )
                    self.n_runs += 1

    cdef inline double _cycles(self, double fixed, double a_column) noexcept nogil:
        return fixed + a_column * self.queries.d

    cdef inline bint _screen_pays(self, Py_ssize_t n_rows) noexcept nogil:
        cdef double saved = self._cycles(MEASURING_ROW, MEASURING_COLUMN)
        saved -= self._cycles(SCREENING_ROW, SCREENING_COLUMN)
        return n_rows * saved > self._cycles(PICKING_ROW, PICKING_COLUMN)

    cdef bint _encode(self, Run* run, double* mean, double* shift, double* offsets) noexcept nogil:
        """Set a run's codes, biases and slack. Say whether its scores are in range."""
        cdef Py_ssize_t width = self.values.cols, row, j
        cdef const double* origin = &self.queries.origin[0]
        cdef double unit = self.queries.unit, squares = 0, bias
        for j in range(width):
            shift[j] = 0
        for row in range(run.first, run.first + run.count):
            _subtract(&self.values, row, origin, offsets)
            for j in range(width):
                shift[j] += offsets[j]
        for j in range(width):
            mean[j] = origin[j] + shift[j] * (1.0 / run.count)
            shift[j] = mean[j] - origin[j]
        for row in range(run.first, run.first + run.count):
            squares = max(squares, _subtract(&self.values, row, mean, offsets))
        cdef double radius = max(sqrt(squares), unit / RANGE)
        cdef double reach = (sqrt(real_tiles(8).dot(shift, shift, width)) + radius) / unit
        if not reach < RANGE:
            return False
        for row in range(run.first, run.first + run.count):
            squares = _subtract(&self.values, row, mean, offsets)
            bias = squares / 2 + real_tiles(8).dot(shift, offsets, width)
            self.biases[row] = -bias / (radius * unit) * CODE_LENGTH**2
            if self._is_copy(run.first, row):
                self.biases[row] = -INFINITY
            _round(offsets, self.queries.words, CODE_LENGTH / radius, &self.codes[row, 0])
        # Two scores each err by what rounding does to the two codes. And the keys are rounded too,
        # so a row whose score is lower by a share of their size may yet have the least.
        cdef double moved = sqrt(self.queries.d) / 2, float_error = SCORE_ROUNDING * CODE_LENGTH**2
        cdef double key_error = 2 * (width + 4) * DBL_EPSILON * CODE_LENGTH**2 * unit / radius
        run.slack[0] = reach * (float_error + reach * key_error)
        run.slack[1] = 2 * moved * (2 * CODE_LENGTH + moved) + float_error
        run.slack[2] = key_error
        return True

    cdef inline bint _is_copy(self, Py_ssize_t first, Py_ssize_t row) noexcept nogil:
        """Say whether a row equals one before it in its run, which would have the same bias."""
        cdef const char* values = self.values.data
        cdef Py_ssize_t other, size = self.values.stride
        for other in range(first, row):
            if self.biases[other] == self.biases[row]:
                if memcmp(values + other * size, values + row * size, size) == 0:
                    return True
        return False

    def run(
        self, strips, *, const int64_t[::1] query_groups, const int64_t[::1] columns,
        double[:, ::1] keys, checkpoint,
    ):
        """Write `keys[query, columns[class]]` for a slice of the strips.

        A query finds no row of its group, which is -1 if none of these rows is in it.
        """
        cdef Interrupts interrupts = Interrupts(checkpoint)
        cdef double least[WRITTEN_TOGETHER][LEAF]
        cdef Py_ssize_t start = strips.start, stop = strips.stop, strip, at, written, i
        cdef int lanes, lane, held
        cdef const int64_t* own_groups = NULL
        cdef bint is_filtered = False
        with nogil:
            for strip in range(start, stop):
                lanes, written, held = min(LEAF, len(keys) - strip * LEAF), 0, 0
                if query_groups is not None:
                    own_groups = &query_groups[strip * LEAF]
                    is_filtered = self._toggle_lanes(own_groups, lanes)
                for at in range(self.n_runs):
                    if at == 0 or self.runs[at - 1].ends_class:
                        for lane in range(LEAF):
                            least[held][lane] = INFINITY
                    self._search(self.runs + at, strip, lanes, is_filtered, least[held])
                    held += self.runs[at].ends_class
                    if held == WRITTEN_TOGETHER or at == self.n_runs - 1:
                        for lane in range(lanes):
                            for i in range(held):
                                keys[strip * LEAF + lane, columns[written + i]] = least[i][lane]
                        written, held = written + held, 0
                if is_filtered:
                    self._toggle_lanes(own_groups, lanes)
                interrupts.allow_after(self.values.rows * self.values.cols * WORD_CYCLES)

    cdef bint _toggle_lanes(self, const int64_t* own_groups, int lanes) noexcept nogil:
        """Set or clear a strip's bits in `group_lanes`, and say whether it has any."""
        cdef bint has_any = False
        cdef int lane
        for lane in range(lanes):
            if own_groups[lane] >= 0:
                self.group_lanes[own_groups[lane]] ^= <uint64_t>1 << lane
                has_any = True
        return has_any

    cdef inline uint64_t _denied(self, Py_ssize_t row) noexcept nogil:
        """Return the lanes that must not find a row."""
        return self.group_lanes[self.groups[row]]

    cdef void _search(
        self, const Run* run, Py_ssize_t strip, int lanes, bint is_filtered, double* least
    ) noexcept nogil:
        """Lower each lane's `least` key to that of the nearest row of a run that it may find."""
        if not run.is_screened:
            self._measure_all(run, strip, is_filtered, least)
            return
        cdef uint64_t near[RUN]
        cdef uint64_t present = ~<uint64_t>0 >> (LEAF - lanes), left
        cdef uint64_t always = self.queries.unscreened[strip]
        cdef uint64_t last = <uint64_t>1 << (LEAF - 1)  # keeps `lowest_bit` from getting 0
        cdef int32_t* pair_rows = &self.pair_rows[0]
        cdef int32_t* pair_lanes = &self.pair_lanes[0]
        cdef double* pair_keys = &self.pair_keys[0]
        cdef Py_ssize_t count = 0, i, _
        screen_tiles().near_best(
            self.queries._strip(strip), &self.queries.norms[strip, 0], &self.codes[run.first, 0],
            &self.biases[run.first], self.queries.words, run.count, run.slack,
            <float*>self.scores.data, near,
        )
        if is_filtered:
            for i in range(run.count):  # a denied row that may be the nearest hides the others
                always |= near[i] & self._denied(run.first + i)
        for i in range(run.count):
            left = (near[i] | always) & present
            if is_filtered:
                left &= ~self._denied(run.first + i)
            while True:
                for _ in range(LISTED_BLINDLY):
                    pair_rows[count], pair_lanes[count] = run.first + i, lowest_bit(left | last)
                    count += left != 0
                    left &= left - 1
                if not left:
                    break
        cdef double all_pairs = run.count * LEAF * self._cycles(MEASURING_ROW, MEASURING_COLUMN)
        if count * self._cycles(PICKING_ROW, PICKING_COLUMN) > all_pairs:
            self._measure_all(run, strip, is_filtered, least)
            return
        for i in range(count, count + EXACT_BATCH):
            pair_rows[i] = pair_lanes[i] = 0
        self.reals.exact_gaps(
            self.values.data, self.queries.values.data + strip * LEAF * self.values.stride,
            self.values.cols, pair_rows, pair_lanes, count, pair_keys,
        )
        for i in range(count):
            least[pair_lanes[i]] = min(least[pair_lanes[i]], pair_keys[i])

    cdef void _measure_all(
        self, const Run* run, Py_ssize_t strip, bint is_filtered, double* least
    ) noexcept nogil:
        """Do as `_search` does, with no screen."""
        cdef Py_ssize_t first = run.first, stop, end = run.first + run.count
        if not is_filtered:
            self._measure(first, end, strip, least)
            return
        cdef double before[LEAF]
        cdef uint64_t denied
        while first < end:  # take together the rows that are denied to the same lanes
            denied, stop = self._denied(first), first + 1
            while stop < end and self._denied(stop) == denied:
                stop += 1
            _copy_lanes(denied, least, before)
            self._measure(first, stop, strip, least)
            _copy_lanes(denied, before, least)
            first = stop

    cdef inline void _measure(
        self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t strip, double* least
    ) noexcept nogil:
        self.reals.least_gaps(
            self.values.data + first * self.values.stride, self.values.ld, stop - first,
            self.queries._columns(strip), self.queries.d, least,
        )


cdef inline void _copy_lanes(uint64_t lanes, const double* source, double* target) noexcept nogil:
    while lanes:
        target[lowest_bit(lanes)] = source[lowest_bit(lanes)]
        lanes &= lanes - 1


cdef inline double _subtract(
    const View* values, Py_ssize_t row, const double* centre, double* offsets
) noexcept nogil:
    """Set a row's offsets from a centre, and return their sum of squares."""
    return tiles().centre_row(
        values.data + row * values.stride, values.type, values.cols, 1, centre, offsets
    )


cdef inline void _round(
    const double* offsets, Py_ssize_t words, double scale, int32_t* code
) noexcept nogil:
    cdef int16_t* halves = <int16_t*>code
    cdef Py_ssize_t j
    for j in range(2 * words):
        halves[j] = <int16_t>(<int>(offsets[j] * scale + (INT16_SHIFT + 0.5)) - INT16_SHIFT)
