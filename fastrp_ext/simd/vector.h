/* Vector types, and the few operations that GCC's and Clang's vector extensions lack.
 *
 * fma        a * b + c; fused everywhere but on SSE2
 * zip        interleave the low or high halves of each 16-byte piece
 * look_up    for each byte under 16, that entry of a table of 16; only with HAS_LOOK_UP
 * pieces     a vector made of the 16 bytes at p, at p + stride, and so on
 * madd       in each 32-bit lane, the dot product of two pairs of int16
 * mul_low    in each 64-bit lane, the full product of the low 32-bit halves
 * odd_words  in each 16-byte piece, the high halves of the two lanes of a, then those of b
 * pick       in each lane, the entry of `table` that the low PICK_BITS of `index` name; optional
 * first_lanes  a vector of the first few floats at p, and zeros; it reads no further
 * store_bytes  store each 32-bit lane, which must fit, as an int8
 * at_least   a bit for each 32-bit lane in which a >= b
 * from_halves  a vector of float32 from the float16 at p; only with HAS_F16C
 * widen      a vector of float64 from the floats at p
 * even_pieces, odd_pieces  those 16-byte pieces of a, and then those of b; for wider vectors only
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
typedef VECTOR(uint8_t, VECTOR_BYTES) vu8;
typedef VECTOR(int32_t, VECTOR_BYTES) vi32;
typedef VECTOR(uint32_t, VECTOR_BYTES) vu32;
typedef VECTOR(uint64_t, VECTOR_BYTES) vu64;
typedef vi32 bits_f32; /* integers as wide as the reals */
typedef vu64 bits_f64;
enum { WORDS = VECTOR_BYTES / 4 };

/* x in every lane. Subtracting zero changes no value, not even -0, so it compiles to nothing. */
#define SPLAT(type, x) ((x) - (type){0})

/* For a line that is far from the CPU. More of these can be on their way than of plain prefetches,
 * each of which holds one of the first-level cache's few buffers until its line arrives. */
#define PREFETCH_FAR(address) __builtin_prefetch(address, 0, 2)

#ifdef __x86_64__
#include "ops_x86.h"
#elif defined(__aarch64__)
#include "ops_neon.h"
#else
#error "fastrp runs on x86-64 and AArch64 only"
#endif

#ifndef HAS_MASKED_LOAD
INLINE vf32 first_lanes(const float *p, int n) {
    vf32 lanes = {0};
    for (int i = 0; i < n; i++) lanes[i] = p[i];
    return lanes;
}
#endif

#ifndef HAS_STORE_BYTES
INLINE void store_bytes(vi32 x, int8_t *p) {
    typedef VECTOR(int8_t, WORDS) narrow;
    *(narrow *)p = __builtin_convertvector(x, narrow);
}
#endif

/* Transpose as many vectors of float64 as each has lanes: within the pieces, then among them. */
INLINE void transpose_square(vf64 *x) {
    enum { SIDE = VECTOR_BYTES / sizeof(double) };
    vf64 mixed[SIDE];
    UNROLL for (int i = 0; i < SIDE / 2; i++) {
        mixed[i] = zip_low_f64(x[2 * i], x[2 * i + 1]);
        mixed[SIDE / 2 + i] = zip_high_f64(x[2 * i], x[2 * i + 1]);
    }
    UNROLL for (int i = 0; i < SIDE; i++) x[i] = mixed[i];
#if VECTOR_BYTES > 16
    UNROLL for (int round = 2; round < SIDE; round *= 2) {
        UNROLL for (int i = 0; i < SIDE / 2; i++) {
            mixed[i] = even_pieces(x[2 * i], x[2 * i + 1]);
            mixed[SIDE / 2 + i] = odd_pieces(x[2 * i], x[2 * i + 1]);
        }
        UNROLL for (int i = 0; i < SIDE; i++) x[i] = mixed[i];
    }
#endif
}

/* A float16, by steps that the compiler can vectorise without F16C. */
INLINE float from_half(uint16_t half) {
    typedef union { uint32_t bits; float value; } single;
    const uint32_t magnitude = half & 0x7fff, rebias = (127 - 15) << 23;
    const uint32_t is_subnormal = -(magnitude < 0x400), is_special = -(magnitude >= 0x7c00);
    single normal = {(magnitude << 13) + rebias + (rebias & is_special)};
    single subnormal = {.value = (int32_t)magnitude * 0x1p-24f};
    uint32_t bits = (subnormal.bits & is_subnormal) | (normal.bits & ~is_subnormal);
    return (single){bits | (uint32_t)(half & 0x8000) << 16}.value;
}

INLINE vf32 abs_f32(vf32 a) { return (vf32)((vu32)a & INT32_MAX); }
INLINE vf64 abs_f64(vf64 a) { return (vf64)((vu64)a & INT64_MAX); }

/* ADD_PRODUCT is sum += a * b, in the register that holds sum: GCC's own choices
 * spill or copy the sums of an unrolled loop.
 * KEEP_ORDER computes x here and no later: GCC would take interleaved sums one after the other. */
#ifdef SUM_REGISTER
#define ONTO(instruction, sum, a, b) \
    __asm__(instruction " %2, %1, %0" : "+" SUM_REGISTER(sum) : SUM_REGISTER(a), SUM_REGISTER(b))
#define ADD_PRODUCT_f32(sum, a, b) ONTO("vfmadd231ps", sum, a, b)
#define ADD_PRODUCT_f64(sum, a, b) ONTO("vfmadd231pd", sum, a, b)
#define ADD_IN_PLACE(instruction, sum, x) \
    __asm__(instruction " %1, %0, %0" : "+" SUM_REGISTER(sum) : SUM_REGISTER(x))
#define KEEP_ORDER(x) __asm__ volatile("" : "+" SUM_REGISTER(x))
#else
#define ADD_PRODUCT_f32(sum, a, b) sum = fma_f32(a, b, sum)
#define ADD_PRODUCT_f64(sum, a, b) sum = fma_f64(a, b, sum)
#define KEEP_ORDER(x) (void)0
#endif
