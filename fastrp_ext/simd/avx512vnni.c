/* The screen for AVX-512 with VNNI; its other tiles are those of avx512.c. */
#ifdef __x86_64__
#ifdef FASTRP_EMULATE_AVX512
#include "emulation.h"
#else
#include <immintrin.h>
#define TARGET "avx2,fma,bmi2,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni"
#define SUM_REGISTER "v"
#endif
#define SCREEN_TILES fastrp_avx512vnni_screen
#define VECTOR_BYTES 64
#define SCREEN_QUERIES 6 /* 24 sums, 6 broadcasts and a load fill 31 of 32 registers */
#define HAS_AVX2
#define HAS_AVX512
#define HAS_VNNI
#include "instance.h"
#endif
