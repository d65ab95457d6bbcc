/* Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) and normals, one column a lane.
 *
 * These bits are a file format. Every step is an integer operation or a single correctly rounded
 * float32 one: no libm, no fused multiply-add, and the build forbids contraction.
 */

/* Each word rides in the low half of a 64-bit lane, so a product needs no shuffle; the high
 * halves carry junk that no low half ever reads. */
INLINE void philox(uint64_t seed, uint32_t purpose, uint32_t block, const int64_t *columns,
                   vu32 out[4]) {
    vu64 c[2][4] = {{{0}}};
    UNROLL for (int h = 0; h < 2; h++) {
        UNROLL for (int i = 0; i < WORDS / 2; i++) c[h][1][i] = columns[2 * i + h];
        c[h][0] = SPLAT(vu64, block);
        c[h][2] = c[h][1] >> 32;
        c[h][3] = SPLAT(vu64, purpose);
    }
    uint32_t key0 = (uint32_t)seed, key1 = seed >> 32;
    UNROLL for (int round = 0; round < 10; round++) {
        UNROLL for (int h = 0; h < 2; h++) {
            vu64 p0 = mul_low(c[h][0], SPLAT(vu64, 0xD2511F53u));
            vu64 p1 = mul_low(c[h][2], SPLAT(vu64, 0xCD9E8D57u));
            c[h][0] = (p1 >> 32) ^ (c[h][1] ^ (vu64)SPLAT(vu32, key0));
            c[h][2] = (p0 >> 32) ^ (c[h][3] ^ (vu64)SPLAT(vu32, key1));
            c[h][1] = p1;
            c[h][3] = p0;
        }
        key0 += 0x9E3779B9u;
        key1 += 0xBB67AE85u;
    }
    UNROLL for (int w = 0; w < 4; w++) out[w] = (vu32)((c[0][w] & UINT32_MAX) | c[1][w] << 32);
}

static void words(uint64_t seed, uint32_t purpose, uint32_t block, const int64_t *columns,
                  ptrdiff_t count, uint32_t *out) {
    for (ptrdiff_t c = 0; c < count; c += WORDS) {
        vu32 bits[4];
        philox(seed, purpose, block, columns + c, bits);
        UNROLL for (int w = 0; w < 4; w++) *(vu32 *)(out + w * count + c) = bits[w];
    }
}

/* Box and Muller's radius, sqrt(-2 ln u), for u = (bits / 2 + 1/2) / 2^31: at most 6.66. */
INLINE vf32 radius(vu32 bits) {
    vf32 scaled = __builtin_convertvector((vi32)(bits >> 1), vf32) + 0.5f;
    /* u = 2^e m with m between the square roots of 1/2 and 2, and ln m = 2 atanh s. */
    vi32 exponent = ((vi32)scaled - 0x3f3504f3) >> 23;
    vf32 m = (vf32)((vu32)scaled - ((vu32)exponent << 23));
    vf32 s = (m - 1.0f) / (m + 1.0f), z = s * s;
    vf32 series = 4.0f + z * (4.0f / 3 + z * (4.0f / 5 + z * (4.0f / 7)));
    return sqrt_f32(__builtin_convertvector(31 - exponent, vf32) * 1.38629436f - s * series);
}

/* A uniform direction: the top 30 bits give an angle within 45 degrees of the first axis,
 * bit 1 swaps the axes and bit 0 reverses the direction. */
INLINE void turn(vu32 bits, vf32 length, vf32 *x, vf32 *y) {
    vf32 t = __builtin_convertvector((vi32)(bits & ~3u) | 2, vf32) * (0.785398163f * 0x1p-31f);
    vf32 z = t * t;
    vf32 sine = t * (1.0f + z * (-1.0f / 6 + z * (1.0f / 120 + z * (-1.0f / 5040))));
    vf32 cosine = 1.0f + z * (-0.5f + z * (1.0f / 24 + z * (-1.0f / 720 + z * (1.0f / 40320))));
    vu32 swap = ((vu32)sine ^ (vu32)cosine) & (vu32)((vi32)(bits << 30) >> 31);
    length = (vf32)((vu32)length ^ bits << 31);
    *x = length * (vf32)((vu32)cosine ^ swap);
    *y = length * (vf32)((vu32)sine ^ swap);
}

static void normals(uint64_t seed, uint32_t purpose, uint32_t block, ptrdiff_t blocks,
                    const int64_t *columns, float *out, ptrdiff_t ld) {
    /* Short loops over a few blocks let the CPU overlap their long chains of dependent steps. */
    enum { RUN = 8 };
    for (ptrdiff_t b = 0; b < blocks; b += RUN)
        for (int c = 0; c < DRAW_BATCH; c += WORDS) {
            int run = blocks - b < RUN ? blocks - b : RUN;
            vu32 bits[4 * RUN];
            vf32 lengths[2 * RUN];
            for (int i = 0; i < run; i++)
                philox(seed, purpose, block + b + i, columns + c, bits + 4 * i);
            for (int i = 0; i < 2 * run; i++) lengths[i] = radius(bits[2 * i]);
            for (int i = 0; i < 2 * run; i++) {
                float *row = out + (4 * b + 2 * i) * ld + c;
                turn(bits[2 * i + 1], lengths[i], (vf32 *)row, (vf32 *)(row + ld));
            }
        }
}
