/* The tiles for AVX-512. instance.h explains each setting. */
#ifdef __x86_64__
#ifdef FASTRP_EMULATE_AVX512
#include "emulation.h"
#else
#include <immintrin.h>
#define TARGET "avx2,fma,bmi2,avx512f,avx512bw,avx512dq,avx512vl"
#define SUM_REGISTER "v"
#define HAS_F16C
#endif
#define TILES fastrp_avx512
#define SCREEN_TILES fastrp_avx512_screen
#define VECTOR_BYTES 64
#define HEIGHT 12 /* 24 sums, 2 loads and a broadcast fill 27 of 32 registers */
#define PHILOX_WAYS 1
#define SCREEN_QUERIES 6 /* 24 sums, 6 broadcasts, a load and a product fill all 32 */
#define HAS_AVX2
#define HAS_AVX512
#include "instance.h"
#endif
