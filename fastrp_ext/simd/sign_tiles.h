/* Products with 32 rows of a matrix of signs, given as the bits of one word a column.
 *
 * A bit that is moved into the exponent field and masked is already a number: 0, or a known power
 * of two. So one AND and one multiply-add serve a whole vector of entries, and exactly.
 */

static void R(sign_gram)(const uint32_t *words, ptrdiff_t d, int rows, const void *weights,
                         double total, void *result) {
    typedef R(bits) bits;
    typedef VECTOR(uint32_t, LANES * 4) narrow;
    enum { FIELD = sizeof(real) == 4 ? FLT_MANT_DIG - 1 : DBL_MANT_DIG - 1, RUN = 4 };
    const vec *h = weights;
    const real lift = sizeof(real) == 4 ? 0x1p80 : 0x1p900; /* keeps the products normal */
    bits masks[8];
    UNROLL for (int b = 0; b < 8; b++) masks[b] = ((bits){0} + 1) << (FIELD + b);
#define BYTE(at, byte)                                                             \
    ((__builtin_convertvector(((const narrow *)words)[at] >> 8 * (byte) & 255, bits)) << FIELD)

    real factors[32], sum = 0;
    for (int byte = 0; byte < 4; byte++) {
        vec sums[8] = {{0}};
        for (ptrdiff_t j = 0; j < d / LANES; j++) {
            bits moved = BYTE(j, byte);
            vec lifted = h[j] * lift;
            UNROLL for (int b = 0; b < 8; b++)
                R(ADD_PRODUCT)(sums[b], (vec)(moved & masks[b]), lifted);
        }
        UNROLL for (int b = 0; b < 8; b++) {
            real unit = ((vec)masks[b])[0] * lift;
            real u = 8 * byte + b < rows ? (real)total - 2 * (R(total)(sums[b]) / unit) : 0;
            factors[8 * byte + b] = u / unit;
            sum += u;
        }
    }
    for (ptrdiff_t j = 0; j < d / LANES; j += RUN) {
        vec sums[RUN][2] = {{{0}}};
        UNROLL for (int byte = 0; byte < 4; byte++) {
            bits moved[RUN];
            UNROLL for (int v = 0; v < RUN; v++) moved[v] = BYTE(j + v, byte);
            UNROLL for (int b = 0; b < 8; b++) UNROLL for (int v = 0; v < RUN; v++)
                R(ADD_PRODUCT)(sums[v][b % 2], (vec)(moved[v] & masks[b]),
                               SPLAT(vec, factors[8 * byte + b]));
        }
        UNROLL for (int v = 0; v < RUN; v++)
            ((vec *)result)[j + v] += sum - (sums[v][0] + sums[v][1]) * (2 * lift);
    }
#undef BYTE
}
