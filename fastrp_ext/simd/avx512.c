/* The tiles for AVX-512. instance.h explains each setting.
 * FASTRP_EMULATE_AVX512 builds them on SIMDe, to test them on a CPU that has only AVX2. */
#ifdef __x86_64__
#ifdef FASTRP_EMULATE_AVX512
#pragma GCC target("avx2,fma")
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#undef _mm512_madd_epi16 /* SIMDe 0.7 gives this alias the wrong number of arguments */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#else
#include <immintrin.h>
#define TARGET "avx2,fma,bmi2,avx512f,avx512bw,avx512dq,avx512vl"
#endif
#define TILES fastrp_avx512
#define SCREEN_TILES fastrp_avx512_screen
#define VECTOR_BYTES 64
#define HEIGHT 12 /* 24 sums, 2 loads and a broadcast fill 27 of 32 registers */
#define PHILOX_WAYS 1
#define HAS_AVX2
#define HAS_AVX512
#include "instance.h"
#endif
