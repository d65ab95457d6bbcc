/* Compiles the tiles for one instruction set. The file that includes this one defines:
 *
 * TILES, SCREEN_TILES  the names of the tables to make; without TILES, only the screen
 * TARGET               the features that the compiler may use, if any beyond the baseline's
 * HAS_*                the features whose operations the ops_*.h headers may use
 * VECTOR_BYTES         the width of a vector
 * HEIGHT               rows in the product tile, which holds two vectors of sums for each
 * PHILOX_WAYS          vectors of counters in flight; WAYS * lanes must divide DRAW_BATCH
 * SCREEN_QUERIES       queries that share each load of a leaf, with four vectors of sums for each
 * SUM_REGISTER         an assembly constraint that pins running sums to registers, if needed
 */
#include <float.h>
#include <math.h>
#include <string.h>

#include "tiles.h"

#define PRAGMA(text) _Pragma(#text)
#ifdef TARGET
#ifdef __clang__
#define USE_TARGET(t) PRAGMA(clang attribute push(__attribute__((target(t))), apply_to = function))
#else
#define USE_TARGET(t) PRAGMA(GCC target(t))
#endif
USE_TARGET(TARGET)
#endif

#include "vector.h"

#include "screen_ops.h"
#include "screen_tiles.h"

#include "class_tiles.h"
#include "candidate_tiles.h"

const ScreenTiles SCREEN_TILES = {
    screen, screen_one, start_both_ways, reaching, box_distance, near_box, near_best, score_records,
    keep_best, lay_out_leaf,
};

#ifdef TILES
#include "random_bits.h"

#define real float
#define vec vf32
#define R(name) name##_f32
#include "real_tiles.h"

#include "integer_tiles.h"

#define real double
#define vec vf64
#define R(name) name##_f64
#include "real_tiles.h"

#include "bit_tiles.h"
#include "code_tiles.h"
#include "half_tiles.h"
#include "leaf_tiles.h"

const Tiles TILES = {
    REAL_TILES(_f32, float, TYPE_F32), REAL_TILES(_f64, double, TYPE_F64), unpack, words, normals,
    centre_row, narrow_row, least_step, round_bytes, leaf_gaps, leaf_products, leaf_manhattan,
    {4, spread_halves, add_overlaps, count_bits}, flag_near, half_sum,
};
#endif

#if defined(TARGET) && defined(__clang__)
#pragma clang attribute pop
#endif
