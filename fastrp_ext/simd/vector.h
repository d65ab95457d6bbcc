/* Vector types, and the few operations that GCC's and Clang's vector extensions lack.
 *
 * fma        a * b + c; fused everywhere but on SSE2
 * zip        interleave the low or high halves of each 16-byte piece
 * pieces     a vector made of the 16 bytes at p, at p + stride, and so on
 * madd       in each 32-bit lane, the dot product of two pairs of int16
 * mul_low    in each 64-bit lane, the full product of the low 32-bit halves
 * odd_words  in each 16-byte piece, the high halves of the two lanes of a, then those of b
 * at_least   a bit for each 32-bit lane in which a >= b
 */
#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

#define VECTOR(type, bytes) type __attribute__((vector_size(bytes), aligned(1), may_alias))
typedef VECTOR(float, VECTOR_BYTES) vf32;
typedef VECTOR(double, VECTOR_BYTES) vf64;
typedef VECTOR(int32_t, VECTOR_BYTES) vi32;
typedef VECTOR(uint32_t, VECTOR_BYTES) vu32;
typedef VECTOR(uint64_t, VECTOR_BYTES) vu64;
typedef vi32 bits_f32; /* integers as wide as the reals */
typedef vu64 bits_f64;
enum { WORDS = VECTOR_BYTES / 4 };

/* x in every lane. Subtracting zero changes no value, not even -0, so it compiles to nothing. */
#define SPLAT(type, x) ((x) - (type){0})

#ifdef __x86_64__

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
INLINE vi32 madd(vi32 a, vi32 b) { return (vi32)MM(madd_epi16)((native_int)a, (native_int)b); }
INLINE vu64 mul_low(vu64 a, vu64 b) { return (vu64)MM(mul_epu32)((native_int)a, (native_int)b); }
INLINE vu32 odd_words(vu64 a, vu64 b) { return (vu32)MM(shuffle_ps)((vf32)a, (vf32)b, 0xdd); }
INLINE __m128 piece(const char *p) { return _mm_loadu_ps((const float *)p); }

#if VECTOR_BYTES == 16
INLINE vf32 fma_f32(vf32 a, vf32 b, vf32 c) { return a * b + c; }
INLINE vf64 fma_f64(vf64 a, vf64 b, vf64 c) { return a * b + c; }
INLINE vi32 max_i32(vi32 a, vi32 b) { return (a & (a > b)) | (b & ~(a > b)); }
INLINE uint32_t at_least(vi32 a, vi32 b) { return _mm_movemask_ps((__m128)(b > a)) ^ 0xf; }
INLINE vf32 pieces(const char *p, ptrdiff_t stride) { return (void)stride, piece(p); }
#else
INLINE vf32 fma_f32(vf32 a, vf32 b, vf32 c) { return MM(fmadd_ps)(a, b, c); }
INLINE vf64 fma_f64(vf64 a, vf64 b, vf64 c) { return MM(fmadd_pd)(a, b, c); }
INLINE vi32 max_i32(vi32 a, vi32 b) { return (vi32)MM(max_epi32)((native_int)a, (native_int)b); }
#endif

#if VECTOR_BYTES == 32
INLINE uint32_t at_least(vi32 a, vi32 b) { return _mm256_movemask_ps((__m256)(b > a)) ^ 0xff; }
INLINE vf32 pieces(const char *p, ptrdiff_t stride) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(piece(p)), piece(p + stride), 1);
}
#elif VECTOR_BYTES == 64
INLINE uint32_t at_least(vi32 a, vi32 b) {
    return _mm512_cmpgt_epi32_mask((__m512i)b, (__m512i)a) ^ 0xffff;
}
INLINE vf32 pieces(const char *p, ptrdiff_t stride) {
    __m512 v = _mm512_insertf32x4(_mm512_castps128_ps512(piece(p)), piece(p + stride), 1);
    v = _mm512_insertf32x4(v, piece(p + 2 * stride), 2);
    return _mm512_insertf32x4(v, piece(p + 3 * stride), 3);
}
#endif

#elif defined(__aarch64__)

#include <arm_neon.h>
INLINE vf32 max_f32(vf32 a, vf32 b) { return vmaxq_f32(a, b); }
INLINE vf64 max_f64(vf64 a, vf64 b) { return vmaxq_f64(a, b); }
INLINE vf32 min_f32(vf32 a, vf32 b) { return vminq_f32(a, b); }
INLINE vf64 min_f64(vf64 a, vf64 b) { return vminq_f64(a, b); }
INLINE vf32 sqrt_f32(vf32 a) { return vsqrtq_f32(a); }
INLINE vf64 sqrt_f64(vf64 a) { return vsqrtq_f64(a); }
INLINE vf32 zip_low_f32(vf32 a, vf32 b) { return vzip1q_f32(a, b); }
INLINE vf64 zip_low_f64(vf64 a, vf64 b) { return vzip1q_f64(a, b); }
INLINE vf32 zip_high_f32(vf32 a, vf32 b) { return vzip2q_f32(a, b); }
INLINE vf64 zip_high_f64(vf64 a, vf64 b) { return vzip2q_f64(a, b); }
INLINE vf32 fma_f32(vf32 a, vf32 b, vf32 c) { return vfmaq_f32(c, a, b); }
INLINE vf64 fma_f64(vf64 a, vf64 b, vf64 c) { return vfmaq_f64(c, a, b); }
INLINE vi32 max_i32(vi32 a, vi32 b) { return vmaxq_s32(a, b); }
INLINE vi32 madd(vi32 a, vi32 b) {
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}
INLINE vu64 mul_low(vu64 a, vu64 b) {
    return (vu64)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
}
INLINE vu32 odd_words(vu64 a, vu64 b) { return vuzp2q_u32((uint32x4_t)a, (uint32x4_t)b); }
INLINE uint32_t at_least(vi32 a, vi32 b) { return vaddvq_s32((a >= b) & (vi32){1, 2, 4, 8}); }
INLINE vf32 pieces(const char *p, ptrdiff_t stride) { return (void)stride, *(const vf32 *)p; }

#else
#error "fastrp runs on x86-64 and AArch64 only"
#endif

/* In each lane, the entry of `table` that the low bits of `index` name. */
#if VECTOR_BYTES == 32
#define PICK_BITS 3
INLINE vf32 pick(vf32 table, vu32 index) { return _mm256_permutevar8x32_ps(table, (__m256i)index); }
#elif VECTOR_BYTES == 64
#define PICK_BITS 4
INLINE vf32 pick(vf32 table, vu32 index) { return _mm512_permutexvar_ps((__m512i)index, table); }
#endif

INLINE vf32 abs_f32(vf32 a) { return (vf32)((vu32)a & INT32_MAX); }
INLINE vf64 abs_f64(vf64 a) { return (vf64)((vu64)a & INT64_MAX); }

/* sum += a * b, and sum += x, in the register that holds sum. With only 16 registers, GCC's own
 * choices spill or copy the sums of an unrolled loop. */
#if VECTOR_BYTES == 32
#define ADD_PRODUCT_f32(sum, a, b) __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#define ADD_PRODUCT_f64(sum, a, b) __asm__("vfmadd231pd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#define ADD_WORDS(sum, x) __asm__("vpaddd %1, %0, %0" : "+x"(sum) : "x"(x))
#else
#define ADD_PRODUCT_f32(sum, a, b) sum = fma_f32(a, b, sum)
#define ADD_PRODUCT_f64(sum, a, b) sum = fma_f64(a, b, sum)
#define ADD_WORDS(sum, x) sum += x
#endif

/* x is computed here and no later. Left alone, GCC takes interleaved sums one after the other. */
#if VECTOR_BYTES == 32
#define KEEP_ORDER(x) __asm__ volatile("" : "+x"(x))
#else
#define KEEP_ORDER(x) (void)0
#endif
