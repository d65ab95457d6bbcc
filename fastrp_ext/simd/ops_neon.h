/* The operations that vector.h lists, on AArch64. */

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
INLINE vu8 zip_low_u8(vu8 a, vu8 b) { return vzip1q_u8(a, b); }
INLINE vu8 zip_high_u8(vu8 a, vu8 b) { return vzip2q_u8(a, b); }
#define HAS_LOOK_UP
INLINE vu8 look_up(const uint8_t *table, vu8 index) { return vqtbl1q_u8(vld1q_u8(table), index); }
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
INLINE vf64 widen(const float *p) { return vcvt_f64_f32(vld1_f32(p)); }
