/* The tiles for AVX-512. FASTRP_EMULATE_AVX512 builds them on SIMDe, to test them under AVX2. */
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
#define VECTOR_BYTES 64
#define TILES fastrp_avx512
#define TILES_NAME "avx512"
#include "instance.h"
#endif
