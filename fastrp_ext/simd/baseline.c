/* The tiles for SSE2 or NEON, and the choice among instruction sets. */
#define VECTOR_BYTES 16
#define TILES fastrp_baseline
#define TILES_NAME "baseline"
#include "instance.h"

extern const Tiles fastrp_avx2, fastrp_avx512;

const Tiles *fastrp_tiles(int level) {
#ifdef __x86_64__
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __builtin_cpu_supports("bmi2");
#ifdef FASTRP_EMULATE_AVX512
    int avx512 = avx2;
#else
    int avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                 __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
    if (level == 1 && avx2) return &fastrp_avx2;
    if (level == 2 && avx512) return &fastrp_avx512;
#endif
    return level == 0 ? &fastrp_baseline : NULL;
}
