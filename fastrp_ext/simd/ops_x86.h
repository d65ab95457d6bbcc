/* The operations that vector.h lists, on x86-64. */

#if VECTOR_BYTES == 64
#define MM(name) _mm512_##name
typedef __m512i native_int;
#elif VECTOR_BYTES == 32
#define MM(name) _mm256_##name
typedef __m256i native_int;
#else
#include <emmintrin.h>
#define MM(name) _mm_##name
typedef __m128i native_int;
#endif

INLINE vf32 max_f32(vf32 a, vf32 b) { return MM(max_ps)(a, b); }
INLINE vf64 max_f64(vf64 a, vf64 b) { return MM(max_pd)(a, b); }
INLINE vf32 min_f32(vf32 a, vf32 b) { return MM(min_ps)(a, b); }
INLINE vf64 min_f64(vf64 a, vf64 b) { return MM(min_pd)(a, b); }
INLINE vf32 sqrt_f32(vf32 a) { return MM(sqrt_ps)(a); }
INLINE vf64 sqrt_f64(vf64 a) { return MM(sqrt_pd)(a); }
INLINE vf32 zip_low_f32(vf32 a, vf32 b) { return MM(unpacklo_ps)(a, b); }
INLINE vf64 zip_low_f64(vf64 a, vf64 b) { return MM(unpacklo_pd)(a, b); }
INLINE vf32 zip_high_f32(vf32 a, vf32 b) { return MM(unpackhi_ps)(a, b); }
INLINE vf64 zip_high_f64(vf64 a, vf64 b) { return MM(unpackhi_pd)(a, b); }
INLINE vu8 zip_low_u8(vu8 a, vu8 b) { return (vu8)MM(unpacklo_epi8)((native_int)a, (native_int)b); }
INLINE vu8 zip_high_u8(vu8 a, vu8 b) { return (vu8)MM(unpackhi_epi8)((native_int)a, (native_int)b); }
INLINE vi32 madd(vi32 a, vi32 b) { return (vi32)MM(madd_epi16)((native_int)a, (native_int)b); }
INLINE vu64 mul_low(vu64 a, vu64 b) { return (vu64)MM(mul_epu32)((native_int)a, (native_int)b); }
INLINE vu32 odd_words(vu64 a, vu64 b) { return (vu32)MM(shuffle_ps)((vf32)a, (vf32)b, 0xdd); }
INLINE __m128 piece(const char *p) { return _mm_loadu_ps((const float *)p); }

#ifndef HAS_AVX2
INLINE vf32 fma_f32(vf32 a, vf32 b, vf32 c) { return a * b + c; }
INLINE vf64 fma_f64(vf64 a, vf64 b, vf64 c) { return a * b + c; }
INLINE vi32 max_i32(vi32 a, vi32 b) { return (a & (a > b)) | (b & ~(a > b)); }
INLINE uint32_t at_least(vi32 a, vi32 b) { return _mm_movemask_ps((__m128)(b > a)) ^ 0xf; }
INLINE vf32 pieces(const char *p, ptrdiff_t stride) { return (void)stride, piece(p); }
#else
INLINE vf32 fma_f32(vf32 a, vf32 b, vf32 c) { return MM(fmadd_ps)(a, b, c); }
INLINE vf64 fma_f64(vf64 a, vf64 b, vf64 c) { return MM(fmadd_pd)(a, b, c); }
INLINE vi32 max_i32(vi32 a, vi32 b) { return (vi32)MM(max_epi32)((native_int)a, (native_int)b); }
#define HAS_LOOK_UP
INLINE vu8 look_up(const uint8_t *table, vu8 index) {
    const __m128i entries = _mm_load_si128((const __m128i *)table);
#ifdef HAS_AVX512
    return (vu8)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(entries), (__m512i)index);
#else
    return (vu8)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(entries), (__m256i)index);
#endif
}
#endif

#if defined(HAS_AVX512)
INLINE uint32_t at_least(vi32 a, vi32 b) {
    return _mm512_cmpgt_epi32_mask((__m512i)b, (__m512i)a) ^ 0xffff;
}
INLINE vf32 pieces(const char *p, ptrdiff_t stride) {
    __m512 v = _mm512_insertf32x4(_mm512_castps128_ps512(piece(p)), piece(p + stride), 1);
    v = _mm512_insertf32x4(v, piece(p + 2 * stride), 2);
    return _mm512_insertf32x4(v, piece(p + 3 * stride), 3);
}
#define PICK_BITS 4
INLINE vf32 pick(vf32 table, vu32 index) { return _mm512_permutexvar_ps((__m512i)index, table); }
#elif defined(HAS_AVX2)
INLINE uint32_t at_least(vi32 a, vi32 b) { return _mm256_movemask_ps((__m256)(b > a)) ^ 0xff; }
INLINE vf32 pieces(const char *p, ptrdiff_t stride) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(piece(p)), piece(p + stride), 1);
}
#define PICK_BITS 3
INLINE vf32 pick(vf32 table, vu32 index) { return _mm256_permutevar8x32_ps(table, (__m256i)index); }
#endif

#if defined(HAS_AVX512) && !defined(FASTRP_EMULATE_AVX512)
#define HAS_MASKED_LOAD
INLINE vf32 first_lanes(const float *p, int n) { return _mm512_maskz_loadu_ps((1 << n) - 1, p); }
#elif defined(HAS_AVX2) && !defined(HAS_AVX512)
#define HAS_MASKED_LOAD
INLINE vf32 first_lanes(const float *p, int n) {
    return _mm256_maskload_ps(p, (__m256i)((vi32){0, 1, 2, 3, 4, 5, 6, 7} < n));
}
#define HAS_STORE_BYTES
INLINE void store_bytes(vi32 x, int8_t *p) {
    __m128i low = _mm256_castsi256_si128((__m256i)x);
    __m128i high = _mm256_extracti128_si256((__m256i)x, 1);
    __m128i shorts = _mm_packs_epi32(low, high);
    _mm_storel_epi64((__m128i *)p, _mm_packs_epi16(shorts, shorts));
}
#endif

#if defined(HAS_AVX512) && defined(FASTRP_EMULATE_AVX512)
INLINE vf64 widen(const float *p) { return (vf64){p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7]}; }
INLINE vf64 even_pieces(vf64 a, vf64 b) {
    return (vf64){a[0], a[1], a[4], a[5], b[0], b[1], b[4], b[5]};
}
INLINE vf64 odd_pieces(vf64 a, vf64 b) {
    return (vf64){a[2], a[3], a[6], a[7], b[2], b[3], b[6], b[7]};
}
#elif defined(HAS_AVX512)
INLINE vf64 widen(const float *p) { return _mm512_cvtps_pd(_mm256_loadu_ps(p)); }
INLINE vf64 even_pieces(vf64 a, vf64 b) { return _mm512_shuffle_f64x2(a, b, 0x88); }
INLINE vf64 odd_pieces(vf64 a, vf64 b) { return _mm512_shuffle_f64x2(a, b, 0xdd); }
#elif defined(HAS_AVX2)
INLINE vf64 widen(const float *p) { return _mm256_cvtps_pd(_mm_loadu_ps(p)); }
INLINE vf64 even_pieces(vf64 a, vf64 b) { return _mm256_permute2f128_pd(a, b, 0x20); }
INLINE vf64 odd_pieces(vf64 a, vf64 b) { return _mm256_permute2f128_pd(a, b, 0x31); }
#else
INLINE vf64 widen(const float *p) { return (vf64){p[0], p[1]}; }
#endif

#ifdef HAS_F16C
INLINE vf32 from_halves(const uint16_t *p) {
    VECTOR(long long, VECTOR_BYTES / 2) halves;
    __builtin_memcpy(&halves, p, sizeof halves); /* since p may have any alignment */
    return MM(cvtph_ps)(halves);
}
#endif
