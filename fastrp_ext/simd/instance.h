/* Compiles every tile for the VECTOR_BYTES and TARGET of the including file, into TILES. */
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

#include "random_bits.h"
#include "screen_tiles.h"

#define real float
#define vec vf32
#define R(name) name##_f32
#include "real_tiles.h"

#include "integer_tiles.h"

#define real double
#define vec vf64
#define R(name) name##_f64
#include "real_tiles.h"

const Tiles TILES = {
    TILES_NAME, REAL_TILES(_f32, float, TYPE_F32), REAL_TILES(_f64, double, TYPE_F64),
    unpack, words, normals, screen, reaching, near_box,
};

#if defined(TARGET) && defined(__clang__)
#pragma clang attribute pop
#endif
