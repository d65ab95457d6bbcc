/* The instruction sets, and the CPU features that each one needs. Compiled for the baseline. */
#include "tiles.h"

extern const Tiles fastrp_baseline, fastrp_avx2, fastrp_avx512;
extern const ScreenTiles fastrp_baseline_screen, fastrp_avx2_screen, fastrp_avx512_screen;

#ifdef __x86_64__

enum {
    AVX2 = 1 << 0,   /* with FMA and BMI2 */
    AVX512 = 1 << 1, /* the F, BW, DQ and VL parts */
};

unsigned fastrp_cpu_features(void) {
#define HAS __builtin_cpu_supports
    unsigned features = 0;
    if (HAS("avx2") && HAS("fma") && HAS("bmi2")) features |= AVX2;
    if (HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl")) features |= AVX512;
#ifdef FASTRP_EMULATE_AVX512
    features |= AVX512;
#endif
    return features;
}

const InstructionSet fastrp_instruction_sets[] = {
    {"baseline", 0, &fastrp_baseline, &fastrp_baseline_screen},
    {"avx2", AVX2, &fastrp_avx2, &fastrp_avx2_screen},
    {"avx512", AVX2 | AVX512, &fastrp_avx512, &fastrp_avx512_screen},
    {0},
};

#else

unsigned fastrp_cpu_features(void) { return 0; }

const InstructionSet fastrp_instruction_sets[] = {
    {"baseline", 0, &fastrp_baseline, &fastrp_baseline_screen},
    {0},
};

#endif
