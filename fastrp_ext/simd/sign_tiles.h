/* Products with 32 rows of a matrix of signs, given as the bits of one word a column.
 *
 * A bit that is moved into the exponent field and masked is already a number: 0, or a known power
 * of two. So one AND and one multiply-add serve a whole vector of entries, and exactly.
 */

/* With 16 registers, the masks and tables do not fit beside the sums. Called in each turn of a
 * loop, this makes them operands in memory, so that the compiler need not choose what to spill. */
INLINE const void *R(left_in_memory)(const void *constants) {
#if defined(__x86_64__) && !defined(HAS_AVX512)
    __asm__ volatile("" : "+r"(constants) : : "memory");
#endif
    return constants;
}

INLINE R(bits) R(byte_in_exponent)(const uint32_t *words, int byte) {
    typedef VECTOR(uint32_t, LANES * 4) narrow;
    R(bits) wide = __builtin_convertvector(*(const narrow *)words, R(bits));
    int shift = (sizeof(real) == 4 ? FLT_MANT_DIG : DBL_MANT_DIG) - 1 - 8 * byte;
    if (shift < 0) return wide >> -shift;
    return wide << shift;
}

static void R(sign_gram)(const uint32_t *words, ptrdiff_t d, int rows, const void *weights,
                         double total, void *result) {
    const vec *h = weights;
    const real lift = sizeof(real) == 4 ? 0x1p80 : 0x1p900; /* keeps the products normal */
    R(bits) masks[8];
    UNROLL for (int b = 0; b < 8; b++) {
        uint32_t ones[LANES];
        for (int i = 0; i < LANES; i++) ones[i] = 1 << b;
        masks[b] = R(byte_in_exponent)(ones, 0);
    }
    real u[36] = {0}; /* S h */
    UNROLL for (int byte = 0; byte < 4; byte++) {
        vec sums[8] = {{0}};
        for (ptrdiff_t j = 0; j < d / LANES; j++) {
            R(bits) bits = R(byte_in_exponent)(words + j * LANES, byte);
            const R(bits) *mask = R(left_in_memory)(masks);
            vec lifted = h[j] * lift;
            UNROLL for (int b = 0; b < 8; b++)
                sums[b] = R(plus_product)(sums[b], (vec)(bits & mask[b]), lifted);
        }
        UNROLL for (int b = 0; b < 8; b++)
            if (8 * byte + b < rows)
                u[8 * byte + b] =
                    (real)total - 2 * (R(total)(sums[b]) / (((vec)masks[b])[0] * lift));
    }
#ifdef PICK_BITS
    if (sizeof(real) == 4) { /* a register can hold all the signed sums of a few entries of u */
        enum { TABLES = (32 + PICK_BITS - 1) / PICK_BITS };
        vf32 tables[TABLES] = {{0}};
        for (int bit = 0; bit < TABLES * PICK_BITS; bit++)
            for (int i = 0; i < WORDS; i++)
                tables[bit / PICK_BITS][i] += i >> bit % PICK_BITS & 1 ? -u[bit] : u[bit];
        for (ptrdiff_t j = 0; j < d / WORDS; j += 4) {
            const vf32 *table = R(left_in_memory)(tables);
            vu32 bits[4];
            vf32 sums[4];
            UNROLL for (int v = 0; v < 4; v++) bits[v] = ((const vu32 *)words)[j + v];
            UNROLL for (int t = 0; t < TABLES; t++) UNROLL for (int v = 0; v < 4; v++) {
                vf32 entry = pick(table[t], bits[v] >> t * PICK_BITS);
                if (t) entry += sums[v];
                sums[v] = entry;
                KEEP_ORDER(sums[v]);
            }
            UNROLL for (int v = 0; v < 4; v++) ((vf32 *)result)[j + v] += sums[v];
        }
        return;
    }
#endif
    UNROLL for (int byte = 0; byte < 4; byte++) {
        vec factors[8];
        real sum = 0;
        UNROLL for (int b = 0; b < 8; b++) {
            factors[b] = SPLAT(vec, u[8 * byte + b] / (((vec)masks[b])[0] * lift));
            sum += u[8 * byte + b];
        }
        for (ptrdiff_t j = 0; j < d / LANES; j += 4) {
            const R(bits) *mask = R(left_in_memory)(masks);
            const vec *factor = R(left_in_memory)(factors);
            R(bits) bits[4];
            vec parts[4];
            UNROLL for (int v = 0; v < 4; v++) {
                bits[v] = R(byte_in_exponent)(words + (j + v) * LANES, byte);
                parts[v] = SPLAT(vec, sum / (-2 * lift));
            }
            UNROLL for (int b = 0; b < 8; b++) UNROLL for (int v = 0; v < 4; v++)
                parts[v] = R(plus_product)(parts[v], (vec)(bits[v] & mask[b]), factor[b]);
            UNROLL for (int v = 0; v < 4; v++)
                R(ADD_PRODUCT)(((vec *)result)[j + v], parts[v], SPLAT(vec, -2 * lift));
        }
    }
}

static int R(tally)(const void *products, const void *slopes, const void *offsets, ptrdiff_t trials,
                    double sign, double along, double slack, int *restrict per_trial, int *ties) {
    const real *p = products, *slope = slopes, *offset = offsets;
    const real side = sign, length = along, zero = slack;
    int flips = 0, zeros = 0;
    for (ptrdiff_t t = 0; t < trials; t++) { /* vectorised by the compiler */
        real score = (p[t] + length * slope[t] + offset[t]) * side;
        int flipped = score <= zero;
        per_trial[t] += flipped;
        flips += flipped;
        zeros += flipped & (score >= -zero);
    }
    *ties = zeros;
    return flips;
}
