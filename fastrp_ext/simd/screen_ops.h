/* The screen's multiplications, by what the CPU has. x comes from a leaf, and q from a query.
 *
 * ADD_PAIR_PRODUCTS  adds to each 32-bit lane the dot product of two pairs of int16
 * ADD_BYTE_PRODUCTS  adds the dot product of four bytes: those of x plus 128, and signed ones of q
 * UNSIGNED_BYTES     0 if that takes the 128 off again itself, else 1
 * SHORT_SUMS         defined if it adds each pair's products to an int16 half of the lane instead
 */

/* A word from memory, in every lane. GCC would pass it through a scalar register, which takes a
 * turn from the multiplications. */
INLINE vi32 splat_word(const int32_t *word) {
#ifdef SUM_REGISTER
    vi32 lanes;
    __asm__("vpbroadcastd %1, %0" : "=" SUM_REGISTER(lanes) : "m"(*word));
    return lanes;
#else
    return SPLAT(vi32, *word);
#endif
}

#if defined(HAS_VNNI) && defined(FASTRP_EMULATE_AVX512)

#define UNSIGNED_BYTES 1
#define ADD_PAIR_PRODUCTS(sum, x, q) sum += madd(x, q)
#define ADD_BYTE_PRODUCTS(sum, x, q) \
    sum = (vi32)MM(dpbusd_epi32)((native_int)sum, (native_int)x, (native_int)q)

#elif defined(HAS_VNNI)

#ifdef HAS_AVX512
#define VNNI_PREFIX ""
#else
#define VNNI_PREFIX "%{vex%} " /* else the assembler takes the AVX-512 encoding */
#endif
#define UNSIGNED_BYTES 1
#define ADD_PAIR_PRODUCTS(sum, x, q) ONTO(VNNI_PREFIX "vpdpwssd", sum, x, q)
#define ADD_BYTE_PRODUCTS(sum, x, q) ONTO(VNNI_PREFIX "vpdpbusd", sum, x, q)

#elif defined(HAS_AVX2)

#define SHORT_SUMS
typedef VECTOR(uint16_t, VECTOR_BYTES) vu16;
INLINE vi32 byte_pairs(vi32 x, vi32 q) {
    return (vi32)MM(maddubs_epi16)((native_int)x, (native_int)q);
}
#ifdef SUM_REGISTER
#define ADD_PAIR_PRODUCTS(sum, x, q) ADD_IN_PLACE("vpaddd", sum, madd(x, q))
#define ADD_BYTE_PRODUCTS(sum, x, q) ADD_IN_PLACE("vpaddw", sum, byte_pairs(x, q))
#else
#define ADD_PAIR_PRODUCTS(sum, x, q) sum += madd(x, q)
#define ADD_BYTE_PRODUCTS(sum, x, q) sum = (vi32)((vu16)sum + (vu16)byte_pairs(x, q))
#endif

#elif defined(__x86_64__)

/* SSE2 multiplies no bytes, so the even and the odd ones are widened to int16. */
#define UNSIGNED_BYTES 1
typedef VECTOR(int16_t, VECTOR_BYTES) vi16;
typedef VECTOR(uint16_t, VECTOR_BYTES) vu16;
INLINE vi32 byte_dots(vi32 x, vi32 q) {
    return madd((vi32)((vu16)x & 255), (vi32)((vi16)((vu16)q << 8) >> 8)) +
           madd((vi32)((vu16)x >> 8), (vi32)((vi16)q >> 8));
}
#define ADD_PAIR_PRODUCTS(sum, x, q) sum += madd(x, q)
#define ADD_BYTE_PRODUCTS(sum, x, q) sum += byte_dots(x, q)

#else

#define UNSIGNED_BYTES 0
INLINE int8x16_t signed_bytes(vi32 x) { return veorq_s8((int8x16_t)x, vdupq_n_s8(-128)); }
#ifdef __clang__
#define ADD_PAIR_PRODUCTS(sum, x, q) sum += madd(x, q)
#else /* GCC would start all the products first, and spill the sums to make room */
#define ADD_PAIR_PRODUCTS(sum, x, q) \
    __asm__ volatile("add %0.4s, %0.4s, %1.4s" : "+w"(sum) : "w"(madd(x, q)))
#endif
#ifdef HAS_DOT_PRODUCT
#define ADD_BYTE_PRODUCTS(sum, x, q) \
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(signed_bytes(x)), "w"(q))
#else
INLINE int16x8_t byte_pairs(int8x16_t x, int8x16_t q) {
    return vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(q)), vmull_high_s8(x, q));
}
#define ADD_BYTE_PRODUCTS(sum, x, q) \
    sum = vpadalq_s16(sum, byte_pairs(signed_bytes(x), (int8x16_t)q))
#endif

#endif
