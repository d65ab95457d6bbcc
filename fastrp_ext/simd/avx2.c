/* The tiles for AVX2 with FMA, BMI2 and F16C. instance.h explains each setting. */
#ifdef __x86_64__
#include <immintrin.h>
#define TILES fastrp_avx2
#define SCREEN_TILES fastrp_avx2_screen
#define TARGET "avx2,fma,bmi2,f16c"
#define VECTOR_BYTES 32
#define HEIGHT 6 /* 12 sums, 2 loads and a broadcast fill 15 of 16 registers */
#define PHILOX_WAYS 2
#define SCREEN_QUERIES 2
#define HAS_AVX2
#define HAS_F16C
#define SUM_REGISTER "x"
#include "instance.h"
#endif
