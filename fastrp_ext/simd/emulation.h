/* With FASTRP_EMULATE_AVX512, the AVX-512 and VNNI tiles are built on SIMDe, which turns their
 * intrinsics into AVX2. That tests their source on a CPU that cannot run them. */
#pragma GCC target("avx2,fma")
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#undef _mm512_madd_epi16 /* SIMDe 0.7 gives this alias the wrong number of arguments */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
