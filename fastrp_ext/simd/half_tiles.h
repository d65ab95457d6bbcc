/* Quick sums over a row of float16, which would take longer to convert than to add up. */
#ifdef HAS_F16C

INLINE double half_sum_as(int differ, const uint16_t *x, const void *y, int y_is_half, ptrdiff_t d) {
    vf32 sums[4] = {{0}};
    ptrdiff_t j = 0;
#define ADD_VECTOR(sum, at)                                                                  \
    {                                                                                        \
        const vf32 a = from_halves(x + at);                                                  \
        const vf32 b = y_is_half ? from_halves((const uint16_t *)y + at)                     \
                                 : *(const vf32 *)((const float *)y + at);                   \
        sum = differ ? fma_f32(a - b, a - b, sum) : fma_f32(a, b, sum);                      \
    }
    for (; j + 4 * WORDS <= d; j += 4 * WORDS)
        UNROLL for (int v = 0; v < 4; v++) ADD_VECTOR(sums[v], j + v * WORDS)
    for (; j + WORDS <= d; j += WORDS) ADD_VECTOR(sums[0], j)
#undef ADD_VECTOR
    float sum = total_f32(sums[0] + sums[1] + (sums[2] + sums[3]));
    for (; j < d; j++) {
        const float a = from_half(x[j]);
        const float b = y_is_half ? from_half(((const uint16_t *)y)[j]) : ((const float *)y)[j];
        sum += differ ? (a - b) * (a - b) : a * b;
    }
    return sum;
}

static double half_sum(int differ, const void *x, const void *y, int y_is_half, ptrdiff_t d) {
    if (differ) return y_is_half ? half_sum_as(1, x, y, 1, d) : half_sum_as(1, x, y, 0, d);
    return y_is_half ? half_sum_as(0, x, y, 1, d) : half_sum_as(0, x, y, 0, d);
}

#else
#define half_sum NULL
#endif
