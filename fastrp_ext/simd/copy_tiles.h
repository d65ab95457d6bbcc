/* Tiles that bring input into the layouts the other tiles read. */

INLINE void R(pack_halves)(const uint16_t *from, ptrdiff_t count, real *to) {
    ptrdiff_t j = 0;
#ifdef HAS_F16C
    typedef VECTOR(real, WORDS * sizeof(real)) reals;
    for (; j + WORDS <= count; j += WORDS)
        *(reals *)(to + j) = __builtin_convertvector(from_halves(from + j), reals);
#endif
    for (; j < count; j++) to[j] = from_half(from[j]);
}

static double R(pack)(const char *src, int type, ptrdiff_t stride, ptrdiff_t rows, ptrdiff_t cols,
                      const void *centre, void *dst, ptrdiff_t ldd) {
    const int own = sizeof(real) == 4 ? TYPE_F32 : TYPE_F64;
    const real *shift = centre;
    vec squares[4] = {{0}};
    real rest = 0;
    for (ptrdiff_t i = 0; i < rows; i++, src += stride) {
        real *to = (real *)dst + i * ldd;
        const real *from = type == own ? (const real *)src : to;
#define WIDEN(code, source) \
    if (type == code && type != own) \
        for (ptrdiff_t j = 0; j < cols; j++) to[j] = (real)((const source *)src)[j];
        WIDEN(TYPE_U8, uint8_t) WIDEN(TYPE_I8, int8_t) WIDEN(TYPE_U16, uint16_t)
        WIDEN(TYPE_I16, int16_t) WIDEN(TYPE_I32, int32_t) WIDEN(TYPE_I64, int64_t)
        WIDEN(TYPE_F32, float) WIDEN(TYPE_F64, double)
#undef WIDEN
        if (type == TYPE_F16) R(pack_halves)((const uint16_t *)src, cols, to);
        if (shift) {
            for (ptrdiff_t j = 0; j < cols; j++) to[j] = from[j] - shift[j];
            from = to;
        }
        if (type > TYPE_F64) continue; /* integers are always in range */
        ptrdiff_t j = 0;
        for (; j + 4 * LANES <= cols; j += 4 * LANES)
            UNROLL for (int v = 0; v < 4; v++) {
                vec x = ((vec *)(to + j))[v] = ((const vec *)(from + j))[v];
                squares[v] = R(fma)(x, x, squares[v]);
            }
        for (; j + LANES <= cols; j += LANES) {
            vec x = *(vec *)(to + j) = *(const vec *)(from + j);
            squares[0] = R(fma)(x, x, squares[0]);
        }
        real edge = 0;
        for (; j < cols; j++) {
            real x = to[j] = from[j];
            edge += x * x;
        }
        rest += edge;
    }
    return R(total)(squares[0] + squares[1] + (squares[2] + squares[3])) + rest;
}

/* The first few reals at p, and zeros. */
INLINE vec R(first_reals)(const real *p, int count) {
    return (vec)first_lanes((const float *)p, count * (sizeof(real) / sizeof(float)));
}

/* In rows of so many bytes, how far ahead to prefetch so that memory is kept busy. */
INLINE ptrdiff_t R(rows_ahead)(ptrdiff_t bytes) { return 1 + 128 * LINE / (bytes + LINE); }

INLINE void R(fetch_row)(const char *row, ptrdiff_t bytes) {
    for (ptrdiff_t at = 0; at < bytes; at += LINE) PREFETCH_FAR(row + at);
    PREFETCH_FAR(row + bytes - 1);
}

/* Copy `count` reals into lines that lie `apart`, and add their squares to `squares`. */
INLINE void R(cut_row)(const real *from, ptrdiff_t count, real *to, ptrdiff_t apart, vec *squares) {
    vec own = {0}; /* so that a row need not wait for the sums of the row before */
    for (; count >= LINE_REALS; count -= LINE_REALS, from += LINE_REALS, to += apart)
        UNROLL for (int v = 0; v < LINE_VECTORS; v++) {
            vec x = ((vec *)to)[v] = ((const vec *)from)[v];
            own = R(fma)(x, x, own);
        }
    if (count) UNROLL for (int v = 0; v < LINE_VECTORS; v++) {
        int lanes = count < LANES ? count : LANES;
        vec x = ((vec *)to)[v] = R(first_reals)(from, lanes);
        own = R(fma)(x, x, own);
        count -= lanes, from += lanes;
    }
    *squares += own;
}

static double R(pack_lines)(const char *src, int type, ptrdiff_t stride, ptrdiff_t rows,
                            ptrdiff_t cols, void *dst, ptrdiff_t ldd, ptrdiff_t apart) {
    static const int sizes[] = {
        [TYPE_F16] = 2, [TYPE_F32] = 4, [TYPE_F64] = 8, [TYPE_U8] = 1,  [TYPE_I8] = 1,
        [TYPE_U16] = 2, [TYPE_I16] = 2, [TYPE_I32] = 4, [TYPE_I64] = 8,
    };
    const int own = sizeof(real) == 4 ? TYPE_F32 : TYPE_F64;
    const ptrdiff_t bytes = cols * sizes[type], later = R(rows_ahead)(bytes) * stride;
    real widened[DEPTH];
    vec squares = {0};
    for (ptrdiff_t i = 0; i < rows; i++, src += stride) {
        real *to = (real *)dst + i * ldd;
        R(fetch_row)(src + later, bytes);
        if (type == own) {
            R(cut_row)((const real *)src, cols, to, apart, &squares);
            continue;
        }
        for (ptrdiff_t j = 0; j < cols; j += DEPTH) {
            ptrdiff_t count = cols - j < DEPTH ? cols - j : DEPTH;
            R(pack)(src + j * sizes[type], type, 0, 1, count, NULL, widened, 0);
            R(cut_row)(widened, count, to + j / LINE_REALS * apart, apart, &squares);
        }
    }
    return R(total)(squares);
}

/* x[j] = column j of LANES rows of 16 bytes. Each 16-byte piece of a vector is loaded from a
 * different row, which leaves only a small square to transpose within the pieces. */
INLINE void R(columns)(const char *src, ptrdiff_t stride, vec *x) {
    enum { SIDE = 16 / sizeof(real) };
    vec zipped[SIDE];
    UNROLL for (int r = 0; r < SIDE; r++) x[r] = (vec)pieces(src + r * stride, SIDE * stride);
    UNROLL for (int round = 1; round < SIDE; round *= 2) {
        UNROLL for (int r = 0; r < SIDE / 2; r++) {
            zipped[2 * r] = R(zip_low)(x[r], x[r + SIDE / 2]);
            zipped[2 * r + 1] = R(zip_high)(x[r], x[r + SIDE / 2]);
        }
        UNROLL for (int r = 0; r < SIDE; r++) x[r] = zipped[r];
    }
}

INLINE double R(transpose_as)(const real *src, ptrdiff_t lds, ptrdiff_t rows, ptrdiff_t cols,
                              real scale, real *dst, ptrdiff_t ldd) {
    enum { SIDE = 16 / sizeof(real) };
    const ptrdiff_t whole_rows = rows - rows % LANES, whole_cols = cols - cols % SIDE;
    vec squares[SIDE] = {{0}};
    for (ptrdiff_t i = 0; i < whole_rows; i += LANES)
        for (ptrdiff_t j = 0; j < whole_cols; j += SIDE) {
            vec x[SIDE];
            R(columns)((const char *)(src + i * lds + j), lds * (int)sizeof(real), x);
            UNROLL for (int r = 0; r < SIDE; r++) {
                squares[r] = R(fma)(x[r], x[r], squares[r]);
                *(vec *)(dst + (j + r) * ldd + i) = x[r] * scale;
            }
        }
    real rest = 0;
    for (ptrdiff_t i = whole_cols < cols ? 0 : whole_rows; i < rows; i++) {
        real edge = 0;
        for (ptrdiff_t j = i < whole_rows ? whole_cols : 0; j < cols; j++) {
            real x = src[i * lds + j];
            dst[j * ldd + i] = x * scale;
            edge += x * x;
        }
        rest += edge;
    }
    UNROLL for (int r = 1; r < SIDE; r++) squares[0] += squares[r];
    return R(total)(squares[0]) + rest;
}

static double R(transpose)(const void *src, ptrdiff_t lds, ptrdiff_t rows, ptrdiff_t cols,
                           double scale, void *dst, ptrdiff_t ldd) {
    if (scale == 1 && ldd == LINE / sizeof(real)) /* into a panel: the hot case */
        return R(transpose_as)(src, lds, rows, cols, 1, dst, LINE / sizeof(real));
    return R(transpose_as)(src, lds, rows, cols, scale, dst, ldd);
}
