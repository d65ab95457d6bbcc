/* The tiles for AVX2 with FMA and BMI2. */
#ifdef __x86_64__
#include <immintrin.h>
#define VECTOR_BYTES 32
#define TILES fastrp_avx2
#define TILES_NAME "avx2"
#define TARGET "avx2,fma,bmi2"
#include "instance.h"
#endif
