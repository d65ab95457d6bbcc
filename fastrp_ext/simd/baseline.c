/* The tiles for SSE2 or NEON. instance.h explains each setting. */
#define TILES fastrp_baseline
#define SCREEN_TILES fastrp_baseline_screen
#define VECTOR_BYTES 16
#define HEIGHT 6
#define PHILOX_WAYS 2
#define SCREEN_QUERIES 1 /* with more, SSE2 runs out of registers; neondot.c has four */
#include "instance.h"
