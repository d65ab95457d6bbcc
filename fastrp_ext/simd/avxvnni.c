/* The screen for AVX2 with AVX-VNNI; its other tiles are those of avx2.c. */
#if defined(__x86_64__) && !defined(FASTRP_NO_AVXVNNI)
#ifdef FASTRP_EMULATE_AVX512
#include "emulation.h"
#else
#include <immintrin.h>
#define TARGET "avx2,fma,bmi2,avxvnni"
#define SUM_REGISTER "x"
#endif
#define SCREEN_TILES fastrp_avxvnni_screen
#define VECTOR_BYTES 32
#define SCREEN_QUERIES 3 /* 12 sums, 3 broadcasts and a load fill all 16 registers */
#define HAS_AVX2
#define HAS_VNNI
#include "instance.h"
#endif
