/* Sums of products and of squared differences. */

/* 6 rows by 2 vectors on AVX2: 12 sums, 2 loads and a broadcast fill 15 of 16 registers. */
#define HEIGHT (VECTOR_BYTES == 64 ? 12 : 6)

static __attribute__((noinline)) void R(finish_edge)(vec sum, int count, int carry, real scale,
                                                     real *c) {
    UNROLL for (int j = 0; j < LANES - 1; j++) {
        if (j == count) break;
        c[j] = (carry ? c[j] + sum[j] : sum[j]) * scale;
    }
}

/* Store the first `count` lanes of scale * (sum + what `carry` says to keep). */
INLINE void R(finish)(vec sum, int count, int carry, real scale, real *c) {
    if (count < LANES) {
        R(finish_edge)(sum, count, carry, scale, c);
    } else {
        if (carry) sum += *(vec *)c;
        *(vec *)c = sum * scale;
    }
}

INLINE vec R(term)(int differ, real a, vec b, vec sum) {
    vec x = SPLAT(vec, a);
    if (differ) b = x = x - b;
    R(ADD_PRODUCT)(sum, x, b);
    return sum;
}

INLINE void R(sum_strip)(int differ, int rows, int width, int depth, const real *a, const real *b,
                         vec sums[][2]) {
    UNROLL for (int i = 0; i < rows; i++) sums[i][0] = sums[i][1] = (vec){0};
    _Pragma("GCC unroll 4") for (int p = 0; p < depth; p++, b += width) {
        __builtin_prefetch(b + 32 * LANES);
        vec left = *(const vec *)b, right = *(const vec *)(b + LANES);
        UNROLL for (int i = 0; i < rows; i++) {
            sums[i][0] = R(term)(differ, a[i * DEPTH + p], left, sums[i][0]);
            sums[i][1] = R(term)(differ, a[i * DEPTH + p], right, sums[i][1]);
        }
    }
}

/* A strip of one vector spends the second set of sums on the odd columns. */
INLINE void R(tile)(int differ, int rows, int narrow, int width, int depth, const real *a,
                    const real *b, int carry, real scale, real *c, ptrdiff_t ldc) {
    vec sums[HEIGHT][2];
    UNROLL for (int i = 0; i < rows; i++) __builtin_prefetch(c + i * ldc + width - 1);
    if (narrow) {
        UNROLL for (int i = 0; i < rows; i++) sums[i][0] = sums[i][1] = (vec){0};
        int p = 0;
        for (; p + 1 < depth; p += 2, b += 2 * width)
            UNROLL for (int i = 0; i < rows; i++) {
                sums[i][0] = R(term)(differ, a[i * DEPTH + p], *(const vec *)b, sums[i][0]);
                sums[i][1] =
                    R(term)(differ, a[i * DEPTH + p + 1], *(const vec *)(b + width), sums[i][1]);
            }
        UNROLL for (int i = 0; i < rows; i++) {
            if (p < depth)
                sums[i][0] = R(term)(differ, a[i * DEPTH + p], *(const vec *)b, sums[i][0]);
            R(finish)(sums[i][0] + sums[i][1], width, carry, scale, c + i * ldc);
        }
        return;
    }
    R(sum_strip)(differ, rows, width, depth, a, b, sums);
    UNROLL for (int i = 0; i < rows; i++) {
        R(finish)(sums[i][0], LANES, carry, scale, c + i * ldc);
        R(finish)(sums[i][1], width - LANES, carry, scale, c + i * ldc + LANES);
    }
}

INLINE void R(sliver)(int differ, int rows, int width, int depth, const real *a, const real *b,
                      int carry, real scale, real *c, ptrdiff_t ldc) {
#define TAKE(n)                                                                   \
    for (; rows >= n; rows -= n, a += n * DEPTH, c += n * ldc) {                  \
        if (n == HEIGHT && width == 2 * LANES)                                    \
            R(tile)(differ, n, 0, 2 * LANES, depth, a, b, carry, scale, c, ldc);  \
        else if (width > LANES)                                                   \
            R(tile)(differ, n, 0, width, depth, a, b, carry, scale, c, ldc);      \
        else                                                                      \
            R(tile)(differ, n, 1, width, depth, a, b, carry, scale, c, ldc);      \
    }
    TAKE(HEIGHT)
    if (!differ) {
        TAKE(4) TAKE(2)
    }
    TAKE(1)
#undef TAKE
}

static void R(product)(int rows, int width, int depth, const void *a, const void *b, int carry,
                       double scale, void *c, ptrdiff_t ldc) {
    R(sliver)(0, rows, width, depth, a, b, carry, scale, c, ldc);
}

static void R(difference)(int rows, int width, int depth, const void *a, const void *b, int carry,
                          double scale, void *c, ptrdiff_t ldc) {
    R(sliver)(1, rows, width, depth, a, b, carry, scale, c, ldc);
}

INLINE void R(span_rows)(int rows, int depth, const real *a, const real *b, vec *low, vec *high) {
    vec sums[HEIGHT][2];
    R(sum_strip)(0, rows, 2 * LANES, depth, a, b, sums);
    UNROLL for (int v = 0; v < 2; v++) {
        vec least = low[v], most = high[v];
        UNROLL for (int i = 0; i < rows; i++) {
            least = R(min)(least, sums[i][v]);
            most = R(max)(most, sums[i][v]);
        }
        low[v] = least;
        high[v] = most;
    }
}

static void R(span)(int rows, int depth, const void *a, const void *b, void *c, ptrdiff_t ldc) {
    vec *high = (vec *)((real *)c + ldc);
    if (rows == HEIGHT)
        R(span_rows)(HEIGHT, depth, a, b, c, high);
    else
        for (int i = 0; i < rows; i++)
            R(span_rows)(1, depth, (const real *)a + i * DEPTH, b, c, high);
}

INLINE void R(combine_row)(int vectors, int64_t start, int64_t stop, int64_t end,
                           const int32_t *slots, const real *values, const real *b, ptrdiff_t ldb,
                           ptrdiff_t count, real scale, real *c) {
    enum { AHEAD = 16 }; /* the rows of b come in random order, so ask for them early */
    vec sums[8];
    UNROLL for (int v = 0; v < vectors; v++) sums[v] = (vec){0};
    for (int64_t e = start; e < stop; e++) {
        const char *later = (const char *)(b + slots[e + AHEAD < end ? e + AHEAD : e] * ldb);
        UNROLL for (int at = 0; at < vectors * VECTOR_BYTES; at += LINE)
            __builtin_prefetch(later + at);
        const vec *row = (const vec *)(b + slots[e] * ldb);
        UNROLL for (int v = 0; v < vectors; v++) sums[v] = R(term)(0, values[e], row[v], sums[v]);
    }
    UNROLL for (int v = 0; v < vectors; v++)
        R(finish)(sums[v], v + 1 < vectors || count > vectors * LANES ? LANES : count - v * LANES,
                  0, scale, c + v * LANES);
}

static void R(combine)(ptrdiff_t rows, const int64_t *indptr, const int32_t *slots,
                       const void *values, const void *b, ptrdiff_t width, double scale, void *c,
                       ptrdiff_t ldc) {
    for (ptrdiff_t i = 0; i < rows; i++) {
        ptrdiff_t j = 0;
#define TAKE(n)                                                                                  \
    for (; width - j > (n - 1) * LANES; j += n * LANES)                                          \
        R(combine_row)(n, indptr[i], indptr[i + 1], indptr[rows], slots, values,                 \
                       (const real *)b + j, width, width - j, scale, (real *)c + i * ldc + j);
        TAKE(8) TAKE(4) TAKE(2) TAKE(1)
#undef TAKE
    }
}

INLINE vec R(load)(int from_float, const void *x, ptrdiff_t j) {
    typedef VECTOR(float, LANES * 4) floats;
    if (from_float) return __builtin_convertvector(*(const floats *)((const float *)x + j), vec);
    return *(const vec *)((const real *)x + j);
}

INLINE double R(gap_as)(int from_float, const void *x, const real *y, ptrdiff_t d) {
    vec sums[4] = {{0}};
    ptrdiff_t j = 0;
    for (; j + 4 * LANES <= d; j += 4 * LANES)
        UNROLL for (int v = 0; v < 4; v++) {
            vec step = R(load)(from_float, x, j + v * LANES) - R(load)(0, y, j + v * LANES);
            sums[v] = R(fma)(step, step, sums[v]);
        }
    for (; j + LANES <= d; j += LANES) {
        vec step = R(load)(from_float, x, j) - R(load)(0, y, j);
        sums[0] = R(fma)(step, step, sums[0]);
    }
    real sum = R(total)(sums[0] + sums[1] + (sums[2] + sums[3]));
    for (; j < d; j++) {
        real step = (from_float ? ((const float *)x)[j] : ((const real *)x)[j]) - y[j];
        sum += step * step;
    }
    return sum;
}

static double R(gap)(const void *x, const void *y, ptrdiff_t d) { return R(gap_as)(0, x, y, d); }

static double R(gap_to_float)(const float *x, const void *y, ptrdiff_t d) {
    return R(gap_as)(1, x, y, d);
}
