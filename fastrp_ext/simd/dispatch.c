/* The instruction sets, and the CPU features that each one needs. Compiled for the baseline. */
#include "tiles.h"

extern const Tiles fastrp_baseline;
extern const ScreenTiles fastrp_baseline_screen;

#ifdef __x86_64__

#include <cpuid.h>

extern const Tiles fastrp_avx2, fastrp_avx512;
extern const ScreenTiles fastrp_avx2_screen, fastrp_avxvnni_screen, fastrp_avx512_screen,
    fastrp_avx512vnni_screen;
extern const BitTiles fastrp_avx512_popcount;

enum {
    AVX2 = 1 << 0,   /* with FMA, BMI2 and F16C */
    AVX512 = 1 << 1, /* the F, BW, DQ and VL parts */
    AVX_VNNI = 1 << 2,
    AVX512_VNNI = 1 << 3,
    AVX512_POPCOUNT = 1 << 4, /* the VPOPCNTDQ and BITALG parts */
};

unsigned fastrp_cpu_features(void) {
#define HAS __builtin_cpu_supports
    unsigned features = 0, eax, ebx, ecx, edx;
    const int has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_F16C;
    if (HAS("avx2") && HAS("fma") && HAS("bmi2") && has_f16c) features |= AVX2;
    if (HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl")) features |= AVX512;
    if (HAS("avx512vnni")) features |= AVX512_VNNI;
    if (HAS("avx512vpopcntdq") && HAS("avx512bitalg")) features |= AVX512_POPCOUNT;
    /* Clang 14 has no name for this one: it is bit 4 of EAX in leaf 7, subleaf 1. */
    if (__get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && eax & 1 << 4) features |= AVX_VNNI;
#ifdef FASTRP_EMULATE_AVX512
    features |= AVX512 | AVX_VNNI | AVX512_VNNI;
#endif
    return features;
}

const InstructionSet fastrp_instruction_sets[] = {
    {"baseline", 0, &fastrp_baseline, &fastrp_baseline_screen},
    {"avx2", AVX2, &fastrp_avx2, &fastrp_avx2_screen},
#ifndef FASTRP_NO_AVXVNNI /* which setup.py defines if the assembler is too old */
    {"avxvnni", AVX2 | AVX_VNNI, &fastrp_avx2, &fastrp_avxvnni_screen},
#endif
    {"avx512", AVX2 | AVX512, &fastrp_avx512, &fastrp_avx512_screen},
    {"avx512vnni", AVX2 | AVX512 | AVX512_VNNI, &fastrp_avx512, &fastrp_avx512vnni_screen},
#ifndef FASTRP_EMULATE_AVX512
    {"avx512vnni", AVX2 | AVX512 | AVX512_VNNI | AVX512_POPCOUNT, &fastrp_avx512,
     &fastrp_avx512vnni_screen, &fastrp_avx512_popcount},
#endif
    {0},
};

#else

extern const ScreenTiles fastrp_neondot_screen;

enum { DOT_PRODUCT = 1 << 0 };

#ifdef __APPLE__
unsigned fastrp_cpu_features(void) { return DOT_PRODUCT; } /* every Arm Mac has it */
#else
#include <sys/auxv.h>
unsigned fastrp_cpu_features(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? DOT_PRODUCT : 0; }
#endif

const InstructionSet fastrp_instruction_sets[] = {
    {"baseline", 0, &fastrp_baseline, &fastrp_baseline_screen},
    {"neondot", DOT_PRODUCT, &fastrp_baseline, &fastrp_neondot_screen},
    {0},
};

#endif
