/* Tiles that turn a point into its code. */

static double centre_row(const char *src, int type, ptrdiff_t d, double factor,
                         const double *centre, double *out) {
    const double *from = (const double *)src;
    if (type == TYPE_F32) { /* the common case, in one pass */
        for (ptrdiff_t j = 0; j < d; j++) out[j] = ((const float *)src)[j] * factor - centre[j];
    } else {
        if (type != TYPE_F64) pack_f64(src, type, 0, 1, d, NULL, out, 0), from = out;
        for (ptrdiff_t j = 0; j < d; j++) out[j] = from[j] * factor - centre[j];
    }
    return dot_f64(out, out, d);
}

static void narrow_row(const double *src, ptrdiff_t d, double factor, float *out) {
    for (ptrdiff_t j = 0; j < d; j++) out[j] = (float)(src[j] * factor);
}

/* A run is RUN_WORDS words of four bytes. Its low half is the first two bytes of every word, and
 * its high half the other two: each half is summed in an int16 of its own. */
enum { RUN_BYTES = 4 * RUN_WORDS, RUN_FLOATS = RUN_BYTES / WORDS };
/* Rounding adds at most sqrt(2 * RUN_WORDS) / 2 < 2.9 to a half's norm, and 181^2 < 2^15. */
static const float HALF_NORM = 178;
/* Rounding adds at most 1 to the magnitudes of a pair, and 255 * 128 < 2^15. */
static const float LARGEST_BYTE = 127;

/* Load the next run of the values that are `left`, padded with zeros. Returns its vectors. */
INLINE int load_run(const float *u, ptrdiff_t left, vf32 *run) {
    const int count = left < RUN_BYTES ? left : RUN_BYTES, whole = count / WORDS;
    for (int v = 0; v < whole; v++) {
        run[v] = ((const vf32 *)u)[v];
        __asm__(""); /* else GCC calls memcpy */
    }
    if (count % WORDS == 0) return whole;
    run[whole] = first_lanes(u + whole * WORDS, count % WORDS);
    return whole + 1;
}

/* Set totals[0] and totals[1] to the sums of the lanes that belong to each half. */
INLINE void half_totals(vf32 lanes, float *totals) {
    typedef VECTOR(float, 16) word;
    word sum = {0};
    UNROLL for (int i = 0; i < WORDS / 4; i++) sum += ((const word *)&lanes)[i];
    totals[0] = sum[0] + sum[1], totals[1] = sum[2] + sum[3];
}

INLINE void half_squares(const vf32 *run, int vectors, float *squares) {
    vf32 lanes = {0};
    for (int v = 0; v < vectors; v++) lanes += run[v] * run[v];
    half_totals(lanes, squares);
}

static float least_step(const float *u, ptrdiff_t count) {
    float most_squares = 0, widest_pair = 0;
    vf32 pairs = {0};
    for (ptrdiff_t start = 0; start < count; start += RUN_BYTES) {
        vf32 run[RUN_FLOATS];
        float squares[2];
        const int vectors = load_run(u + start, count - start, run);
        half_squares(run, vectors, squares);
        UNROLL for (int h = 0; h < 2; h++)
            most_squares = squares[h] > most_squares ? squares[h] : most_squares;
        for (int v = 0; v < vectors; v++) {
            vf32 sizes = abs_f32(run[v]);
            pairs = max_f32(pairs, sizes + (vf32)((vu64)sizes >> 32));
        }
    }
    UNROLL for (int i = 0; i < WORDS; i += 2)
        widest_pair = pairs[i] > widest_pair ? pairs[i] : widest_pair;
    float for_norms = sqrtf(most_squares) / HALF_NORM, for_pairs = widest_pair / LARGEST_BYTE;
    return for_norms > for_pairs ? for_norms : for_pairs;
}

static Rounded round_bytes(const float *u, ptrdiff_t count, float divisor, float step,
                           int8_t *code, int32_t *run_undo) {
    const float whole = 0x1.8p23f; /* adding this leaves no bits for a fraction */
    const float inverse = 1 / divisor, most_squares = HALF_NORM * divisor * HALF_NORM * divisor;
    vi32 is_high;
    UNROLL for (int i = 0; i < WORDS; i++) is_high[i] = i & 2 ? -1 : 0;
    Rounded total = {0, 0, 0};
    for (ptrdiff_t start = 0; start < count; start += RUN_BYTES) {
        vf32 run[RUN_FLOATS], errors = {0}, squares = {0}, sums = {0};
        float halves[2], factors[2];
        const int vectors = load_run(u + start, count - start, run);
        half_squares(run, vectors, halves);
        UNROLL for (int h = 0; h < 2; h++) /* a half that is too long is shrunk */
            factors[h] = halves[h] > most_squares ? HALF_NORM / sqrtf(halves[h]) : inverse;
        vf32 factor = (vf32)(((vi32)SPLAT(vf32, factors[0]) & ~is_high) |
                             ((vi32)SPLAT(vf32, factors[1]) & is_high));
        for (int v = 0; v < vectors; v++) {
            vf32 top = SPLAT(vf32, LARGEST_BYTE);
            vf32 rounded = (min_f32(max_f32(run[v] * factor, -top), top) + whole) - whole;
            vf32 error = run[v] - rounded * step;
            errors += error * error, squares += rounded * rounded, sums += rounded;
            store_bytes(__builtin_convertvector(rounded, vi32), code + start + v * WORDS);
        }
        total.squared_error += total_f32(errors);
        total.squares += (int32_t)total_f32(squares); /* whole numbers under 2^24, so exact */
        if (run_undo) {
            half_totals(sums, halves);
            int32_t low = -128 * (int32_t)halves[0], high = -128 * (int32_t)halves[1];
            run_undo[start / RUN_BYTES] = (int32_t)((uint16_t)low | (uint32_t)high << 16);
            total.undo += low + high;
        }
    }
    return total;
}
