/* The tiles for packed bits on a CPU whose AVX-512 counts bits itself. tiles.h describes each. */
#if defined(__x86_64__) && !defined(FASTRP_EMULATE_AVX512)
#include <immintrin.h>

#include "tiles.h"

#define TILE static __attribute__((target("avx512f,avx512bw,avx512vpopcntdq,avx512bitalg")))
#define UNROLL _Pragma("GCC unroll 8")

enum {
    SIDE = 8,          /* pairs of bytes in a piece of 16 bytes, and so the side of a square */
    VECTOR_ROWS = 32,  /* whose pairs of bytes fill a vector */
    BLOCK_VECTORS = BIT_BLOCK / VECTOR_ROWS,
    ROWS_TOGETHER = 4, /* whose counts are added up as one */
    BYTES_AHEAD = 2048 /* that are on their way from memory */
};

TILE void spread_pairs(const uint8_t *rows, ptrdiff_t stride, int n_bytes, uint8_t *planes) {
    for (int first = 0; first < BIT_BLOCK; first += VECTOR_ROWS)
        for (int column = 0; column < n_bytes; column += 2 * SIDE) {
            /* Three rounds of interleaving transpose each square of 8 rows and 8 pairs. */
            __m512i x[SIDE], mixed[SIDE];
            UNROLL for (int i = 0; i < SIDE; i++) {
                const uint8_t *row = rows + (first + i) * stride + column;
#define PIECE(p) _mm_loadu_si128((const __m128i *)(row + p * SIDE * stride))
                x[i] = _mm512_inserti32x4(_mm512_castsi128_si512(PIECE(0)), PIECE(1), 1);
                x[i] = _mm512_inserti32x4(_mm512_inserti32x4(x[i], PIECE(2), 2), PIECE(3), 3);
            }
            UNROLL for (int round = 0; round < 3; round++) {
                UNROLL for (int i = 0; i < SIDE / 2; i++) {
                    mixed[2 * i] = _mm512_unpacklo_epi16(x[i], x[i + SIDE / 2]);
                    mixed[2 * i + 1] = _mm512_unpackhi_epi16(x[i], x[i + SIDE / 2]);
                }
                UNROLL for (int i = 0; i < SIDE; i++) x[i] = mixed[i];
            }
            UNROLL for (int i = 0; i < SIDE; i++)
                _mm512_storeu_si512(planes + (column + 2 * i) * BIT_BLOCK + 2 * first, x[i]);
        }
}

TILE void add_overlaps(const uint8_t *planes, const Digit *query, int count, int fresh,
                       int16_t *overlaps) {
    __m512i sums[BLOCK_VECTORS];
    UNROLL for (int v = 0; v < BLOCK_VECTORS; v++)
        sums[v] = fresh ? _mm512_setzero_si512() : _mm512_loadu_si512(overlaps + v * VECTOR_ROWS);
    for (int i = 0; i < count; i++) {
        const __m512i *plane = (const __m512i *)(planes + query[i].offset);
        const __m512i digit = _mm512_set1_epi16(query[i].value);
        UNROLL for (int v = 0; v < BLOCK_VECTORS; v++)
            sums[v] = _mm512_add_epi16(sums[v], _mm512_popcnt_epi16(plane[v] & digit));
    }
    UNROLL for (int v = 0; v < BLOCK_VECTORS; v++)
        _mm512_storeu_si512(overlaps + v * VECTOR_ROWS, sums[v]);
}

/* The sums of the 64-bit lanes of four vectors, each of which is under 2³¹. */
TILE inline __m128i totals_of_four(const __m512i *x) {
    const __m512i low = x[0] | _mm512_slli_epi64(x[1], 32), high = x[2] | _mm512_slli_epi64(x[3], 32);
    const __m512i pieces =
        _mm512_add_epi32(_mm512_unpacklo_epi64(low, high), _mm512_unpackhi_epi64(low, high));
    const __m256i halves =
        _mm256_add_epi32(_mm512_castsi512_si256(pieces), _mm512_extracti64x4_epi64(pieces, 1));
    return _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
}

TILE void count_bits(const uint8_t *rows, ptrdiff_t stride, ptrdiff_t n_bytes, int count,
                     const uint8_t *query, int32_t *differing, int32_t *weights) {
    const __mmask64 last_bytes = ~(uint64_t)0 >> (-n_bytes & 63);
    for (int i = 0; i < count; i += ROWS_TOGETHER) {
        __m512i differ[ROWS_TOGETHER] = {0}, weight[ROWS_TOGETHER] = {0};
        for (ptrdiff_t at = 0; at < n_bytes; at += 64) {
            const __mmask64 bytes = at + 64 < n_bytes ? ~(uint64_t)0 : last_bytes;
            const __m512i q = _mm512_maskz_loadu_epi8(bytes, query + at);
            UNROLL for (int r = 0; r < ROWS_TOGETHER; r++) {
                const uint8_t *row = rows + (i + r < count ? i + r : i) * stride + at;
                const __m512i x = _mm512_maskz_loadu_epi8(bytes, row);
                __builtin_prefetch(row + BYTES_AHEAD);
                differ[r] += _mm512_popcnt_epi64(x ^ q);
                if (weights) weight[r] += _mm512_popcnt_epi64(x);
            }
        }
        _mm_storeu_si128((__m128i *)(differing + i), totals_of_four(differ));
        if (weights) _mm_storeu_si128((__m128i *)(weights + i), totals_of_four(weight));
    }
}

const BitTiles fastrp_avx512_popcount = {16, spread_pairs, add_overlaps, count_bits};
#endif
