/* The tiles for rows of packed bits. */

enum {
    BIT_VECTORS = BIT_BLOCK / VECTOR_BYTES,
    SUMS_AT_ONCE = BIT_VECTORS < 8 ? BIT_VECTORS : 8, /* which leaves registers for the rest */
    MOST_SUMMED = 63 /* half bytes, each of which adds at most 4 to a byte */
};

/* OVERLAPS[a][b] is the number of bits that the half bytes a and b share. */
#define SHARED(a, b) (((a) & (b) & 1) + ((a) & (b) & 2) / 2 + ((a) & (b) & 4) / 4 + ((a) & (b) & 8) / 8)
#define FOUR_SHARED(a, b) SHARED(a, b), SHARED(a, b + 1), SHARED(a, b + 2), SHARED(a, b + 3)
#define LINE_OF(a) {FOUR_SHARED(a, 0), FOUR_SHARED(a, 4), FOUR_SHARED(a, 8), FOUR_SHARED(a, 12)}
#define FOUR_LINES(a) LINE_OF(a), LINE_OF(a + 1), LINE_OF(a + 2), LINE_OF(a + 3)
static const uint8_t OVERLAPS[16][16] __attribute__((aligned(64))) = {
    FOUR_LINES(0), FOUR_LINES(4), FOUR_LINES(8), FOUR_LINES(12),
};

static void spread_halves(const uint8_t *rows, ptrdiff_t stride, int n_bytes, uint8_t *halves) {
    for (int first = 0; first < BIT_BLOCK; first += VECTOR_BYTES)
        for (int column = 0; column < n_bytes; column += 16) {
            /* Four rounds of interleaving transpose each square of 16 rows and 16 bytes. */
            vu8 x[16], mixed[16];
            UNROLL for (int i = 0; i < 16; i++)
                x[i] = (vu8)pieces((const char *)rows + (first + i) * stride + column, 16 * stride);
            UNROLL for (int round = 0; round < 4; round++) {
                UNROLL for (int i = 0; i < 8; i++) {
                    mixed[2 * i] = zip_low_u8(x[i], x[i + 8]);
                    mixed[2 * i + 1] = zip_high_u8(x[i], x[i + 8]);
                }
                UNROLL for (int i = 0; i < 16; i++) x[i] = mixed[i];
            }
            UNROLL for (int i = 0; i < 16; i++) {
                uint8_t *low = halves + 2 * (column + i) * BIT_BLOCK + first;
                *(vu8 *)low = x[i] & 15;
                *(vu8 *)(low + BIT_BLOCK) = (vu8)((vu32)x[i] >> 4) & 15;
            }
        }
}

INLINE vu8 shared_bits(int half, vu8 halves) {
#ifdef HAS_LOOK_UP
    return look_up(OVERLAPS[half], halves);
#else
    const vu8 both = halves & (uint8_t)half, pairs = both - ((vu8)((vu32)both >> 1) & 5);
    return (pairs & 3) + ((vu8)((vu32)pairs >> 2) & 3);
#endif
}

static void add_overlaps(const uint8_t *halves, const Digit *query, int count, int fresh,
                         int16_t *restrict overlaps) {
    uint8_t totals[BIT_BLOCK] __attribute__((aligned(64)));
    do {
        const int some = count < MOST_SUMMED ? count : MOST_SUMMED;
        for (int first = 0; first < BIT_BLOCK; first += SUMS_AT_ONCE * VECTOR_BYTES) {
            vu8 sums[SUMS_AT_ONCE] = {0};
            for (int i = 0; i < some; i++) {
                const vu8 *column = (const vu8 *)(halves + query[i].offset + first);
                UNROLL for (int v = 0; v < SUMS_AT_ONCE; v++)
                    sums[v] += shared_bits(query[i].value, column[v]);
            }
            UNROLL for (int v = 0; v < SUMS_AT_ONCE; v++) ((vu8 *)(totals + first))[v] = sums[v];
        }
        if (fresh)
            for (int row = 0; row < BIT_BLOCK; row++) overlaps[row] = totals[row];
        else
            for (int row = 0; row < BIT_BLOCK; row++) overlaps[row] += totals[row];
        query += some, count -= some, fresh = 0;
    } while (count);
}

static int flag_near(const int16_t *overlaps, const int16_t *weights, int16_t most, uint16_t slope,
                     uint8_t *restrict flags) {
    uint8_t any = 0;
    for (int row = 0; row < BIT_BLOCK; row++) {
        const uint16_t allowance = (uint32_t)(uint16_t)weights[row] * slope >> 16;
        flags[row] = (int16_t)(weights[row] - 2 * overlaps[row] - allowance) <= most;
        any |= flags[row];
    }
    return any;
}

/* Up to eight bytes as a word. */
INLINE uint64_t word_at(const uint8_t *bytes, ptrdiff_t count) {
    uint64_t word = 0;
    if (count >= 8)
        memcpy(&word, bytes, 8);
    else
        for (int i = 0; i < count; i++) word = word << 8 | bytes[i];
    return word;
}

INLINE void count_rows(const uint8_t *rows, ptrdiff_t stride, ptrdiff_t n_bytes, int count,
                       const uint8_t *restrict query, int32_t *restrict differing,
                       int32_t *restrict weights) {
    for (int i = 0; i < count; i++, rows += stride) {
        int32_t differ = 0, weight = 0;
        _Pragma("GCC unroll 16") for (ptrdiff_t at = 0; at < n_bytes; at += 8) {
            const uint64_t word = word_at(rows + at, n_bytes - at);
            differ += __builtin_popcountll(word ^ word_at(query + at, n_bytes - at));
            if (weights) weight += __builtin_popcountll(word);
        }
        differing[i] = differ;
        if (weights) weights[i] = weight;
    }
}

static void count_bits(const uint8_t *rows, ptrdiff_t stride, ptrdiff_t n_bytes, int count,
                       const uint8_t *query, int32_t *differing, int32_t *weights) {
    /* At a fixed width the query stays in registers, and the loop over its words disappears. */
    if (weights) count_rows(rows, stride, n_bytes, count, query, differing, weights);
    else if (n_bytes == 8) count_rows(rows, stride, 8, count, query, differing, NULL);
    else if (n_bytes == 16) count_rows(rows, stride, 16, count, query, differing, NULL);
    else if (n_bytes == 32) count_rows(rows, stride, 32, count, query, differing, NULL);
    else if (n_bytes == 64) count_rows(rows, stride, 64, count, query, differing, NULL);
    else if (n_bytes == 128) count_rows(rows, stride, 128, count, query, differing, NULL);
    else count_rows(rows, stride, n_bytes, count, query, differing, NULL);
}
