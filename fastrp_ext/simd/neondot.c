/* The screen for NEON with the dot product; its other tiles are those of baseline.c. */
#ifdef __aarch64__
#include <arm_neon.h>
#ifdef __clang__
#define TARGET "dotprod"
#else
#define TARGET "arch=armv8.2-a+dotprod"
#endif
#define SCREEN_TILES fastrp_neondot_screen
#define VECTOR_BYTES 16
#define SCREEN_QUERIES 4
#define HAS_DOT_PRODUCT
#include "instance.h"
#endif
