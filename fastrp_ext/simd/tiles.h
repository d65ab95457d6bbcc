/* The contract between the Cython drivers and the register tiles.
 *
 * Each tile is written once and compiled for every instruction set; dispatch.c lists the sets.
 * No tile allocates, starts a thread or needs more than its elements' natural alignment.
 * `void *` arrays hold the table's real type, and strides named ld* count elements.
 */
#ifndef FASTRP_TILES_H
#define FASTRP_TILES_H

#include <stddef.h>
#include <stdint.h>

/* Element types that `pack` reads. The integers come last. */
enum { TYPE_F16, TYPE_F32, TYPE_F64, TYPE_U8, TYPE_I8, TYPE_U16, TYPE_I16, TYPE_I32, TYPE_I64 };

enum {
    DEPTH = 256,      /* columns in a packed sliver, and the usual distance between its rows */
    LONE_RUN = 3,     /* slivers of a single row that are summed at once */
    MOST_DOTS = 12,   /* inner products that one pass over a row gives */
    LINE = 64,        /* bytes in a panel line: one column of 16 float32 or 8 float64 rows */
    SHEET = 256,      /* outputs whose lookups are sorted together */
    SHEET_HEAD = 2,   /* words before a sheet's records */
    CHUNK = 256,      /* columns in a Hadamard pass */
    SLOT_BITS = 12,   /* the low bits of a place, which name a row of b for `accumulate` */
    LEAF = 64,        /* points that the integer screen takes at once */
    BOX = 16,         /* leading coordinates in a bounding box */
    DRAW_BATCH = 16,  /* columns that the random tiles take at once */
    SIGN_BATCH = 64,  /* columns that `sign_gram` takes at once */
    EXACT_BATCH = 8,  /* pairs, and columns, that `exact_gaps` takes at once */
    KEY_BATCH = 8,    /* candidates' keys that `keep_best` takes at once */
    MOST_KEYS = 1024, /* candidates of one query */
    BIT_BLOCK = 256,  /* rows of bits that are spread out together */
    TRIAL_BATCH = 32  /* trial counts are padded to a multiple of this */
};

/* A lookup pass has TABLES tables, each of the signed sums of DIGITS columns. */
#define TABLES(base) ((base) == 2 ? 7 : 6)
#define DIGITS(base) ((base) == 2 ? 6 : 4)
#define TABLE_SIZE(base) ((base) == 2 ? 32 : 41)

/* Tiles on a panel: a few rows of X, transposed so that each column is one line.
 * `sums` has a line for each output. A one-row table does the same arithmetic on lines of a
 * single element, so a row gets the same bits from either. */
typedef struct {
    int rows;
    /* One pass, for entries +-1 (base 2) or 0 and +-1 (base 3). Each output has a record: its low
     * bytes name a line in each table, counted from the first table, and its top byte the output's
     * place in its sheet. The first few of those lines are added and the rest subtracted. A sheet's
     * records are sorted by how many they add, and its head holds the uint16 count of each sort. */
    void (*lookup)(int base, const void *panel, const uint64_t *records, ptrdiff_t outputs,
                   void *sums);
    /* sums[j] += the lines panel[code / 8] for the codes from bounds[2j] to bounds[2j + 1], less
     * those from there to bounds[2j + 2]. Every run has an even length. */
    void (*gather)(const void *panel, const uint16_t *codes, const uint32_t *bounds,
                   ptrdiff_t outputs, void *sums);
    /* sums[codes[e] / 2] += panel[columns[e]] for e < count in turn; odd codes subtract. */
    void (*scatter)(const void *panel, const uint8_t *columns, const uint32_t *codes,
                    ptrdiff_t count, void *sums);
    /* sums[j] += sum over c < CHUNK of H[picks[j]][chunk * CHUNK + c] * signs[c] * panel[c],
     * where H[r][c] = (-1)^popcount(r & c). Overwrites the panel. */
    void (*hadamard)(void *panel, const void *signs, uint64_t chunk, const int64_t *picks,
                     ptrdiff_t outputs, void *sums);
} PanelTiles;

typedef struct {
    int type;    /* TYPE_F32 or TYPE_F64 */
    int size;    /* bytes in a real */
    int height;  /* rows that the product tile takes at once */
    int width;   /* most outputs in a strip */
    /* Convert a rows x cols block, `stride` bytes between rows, less `centre` if that is not NULL.
     * Returns the sum of squares, so that the caller notices NaN and huge values for free. */
    double (*pack)(const char *src, int type, ptrdiff_t stride, ptrdiff_t rows, ptrdiff_t cols,
                   const void *centre, void *dst, ptrdiff_t ldd);
    /* Convert a block as `pack` does, but cut each row into LINEs and pad the last with zeros. Line
     * p of row i goes to dst + i * ldd + p * apart. Prefetches later rows, even past the block. */
    double (*pack_lines)(const char *src, int type, ptrdiff_t stride, ptrdiff_t rows,
                         ptrdiff_t cols, void *dst, ptrdiff_t ldd, ptrdiff_t apart);
    /* dst[j][i] = scale * src[i][j]. Returns the sum of squares of src. */
    double (*transpose)(const void *src, ptrdiff_t lds, ptrdiff_t rows, ptrdiff_t cols,
                        double scale, void *dst, ptrdiff_t ldd);
    /* c[i][j] = scale * ((carry ? c[i][j] : 0) + sum over p < depth of a[i][p] * b[p][j]).
     * a is a sliver; b is a strip of `width` columns, and may be read a LINE past its end.
     * The order of summation depends on depth and width alone.
     * Error: at most (depth + 2) / 2 * epsilon * sum |a * b|, barring under- and overflow. */
    void (*product)(int rows, int width, int depth, const void *a, ptrdiff_t lda, const void *b,
                    int carry, double scale, void *c, ptrdiff_t ldc);
    /* The same with (a[i][p] - b[p][j])^2 in place of the product. */
    void (*difference)(int rows, int width, int depth, const void *a, ptrdiff_t lda,
                       const void *b, int carry, double scale, void *c, ptrdiff_t ldc);
    /* The same bits as `product` on a whole sliver and some whole strips in turn, with no carry.
     * At a small depth, a call for each strip would cost more than its sums. */
    void (*shallow)(ptrdiff_t strips, int depth, const void *a, const void *b, double scale,
                    void *c, ptrdiff_t ldc);
    /* The same bits as `product` on LONE_RUN consecutive slivers of one row in turn, whose strips
     * lie `apart`. One row alone has too few sums in flight to keep the multipliers busy. */
    void (*lone)(int width, const void *a, const void *b, ptrdiff_t apart, int carry, double scale,
                 void *c);
    /* c[j] = scale * ((carry ? c[j] : 0) + sum over p < depth of a[p] * b[j][p]), for j < count.
     * Finite values follow each row of b up to a whole LINE. Returns the sum of squares of a. */
    double (*dots)(int count, ptrdiff_t depth, const void *a, const void *b, ptrdiff_t ldb,
                   int carry, double scale, void *c);
    /* Widen c[0][j] and c[1][j] to cover the products of a whole strip, and store no product. */
    void (*span)(int rows, int depth, const void *a, const void *b, void *c, ptrdiff_t ldc);
    /* c[i] = scale * sum over CSR row i of values[e] * b[slots[e]], for `width` outputs.
     * b has `width` columns, and may be read a LINE past its end. */
    void (*combine)(ptrdiff_t rows, const int64_t *indptr, const int32_t *slots,
                    const void *values, const void *b, ptrdiff_t width, double scale, void *c,
                    ptrdiff_t ldc);
    /* c[places[e] >> SLOT_BITS] += values[e] * b[the low bits of places[e]], for e < count in turn,
     * with the arithmetic of `combine`. The rows of b and c are `lines` LINEs long. */
    void (*accumulate)(ptrdiff_t count, const uint32_t *places, const void *values, const void *b,
                       int lines, void *c);
    /* As a panel's `scatter`, where line i is row i of src: `cols` reals, for i < rows. `columns`
     * rises, and the rows of c are padded to whole LINEs. Returns the sum of squares of src. */
    double (*scatter_rows)(const void *src, ptrdiff_t lds, int rows, ptrdiff_t cols,
                           const uint8_t *columns, const uint32_t *codes, ptrdiff_t count, void *c,
                           ptrdiff_t ldc);
    /* v += S^T S h, where S[i][j] = 1 - 2 * (bit i of words[j]) for i < rows <= 32.
     * d is a multiple of SIGN_BATCH, |h| <= 1, and `total` is the sum of h. */
    void (*sign_gram)(const uint32_t *words, ptrdiff_t d, int rows, const void *h, double total,
                      void *v);
    /* Count the trials in which sign * (products[t] + along * slopes[t] + offsets[t]) <= slack, and
     * add 1 to per_trial[t] for each. `ties` gets how many of those are within slack of 0. */
    int (*tally)(const void *products, const void *slopes, const void *offsets, ptrdiff_t trials,
                 double sign, double along, double slack, int *per_trial, int *ties);
    /* Widen low[t] and high[t] to cover p[i][t] for i < rows. */
    void (*extremes)(const void *p, ptrdiff_t rows, ptrdiff_t trials, void *low, void *high);
    /* Raise best[t] to |points[i][t] - others[j][t]| / sqrt(squared[i * ld + j]), for i < rows and
     * j < count <= LEAF. `squared` is overwritten, and `room` holds a real for each row. */
    void (*secants)(const void *points, ptrdiff_t rows, const void *others, int count,
                    ptrdiff_t trials, void *squared, ptrdiff_t ld, void *room, void *best);
    /* The squared distance, with a relative error under (d / 8 + 24) * epsilon if it is normal. */
    double (*gap)(const void *x, const void *y, ptrdiff_t d);
    /* The inner product. Its error is as small, relative to the sum of |x * y|. */
    double (*dot)(const void *x, const void *y, ptrdiff_t d);
    /* For each point i of a leaf, whose coordinate j is leaf[j * LEAF + i], sum the squared
     * differences from the query in order. scores[i] is the complement of the sum's leading 32
     * bits, so it falls as the sum rises. */
    void (*score_gaps)(const void *query, const void *leaf, ptrdiff_t d, int32_t *scores);
    /* keys[i] = the squared distance between X[rows[i]] and Q[queries[i]], summed in float64 in
     * column order. d is a multiple of EXACT_BATCH, and the three lists are padded to one. */
    void (*exact_gaps)(const void *X, const void *Q, ptrdiff_t d, const int32_t *rows,
                       const int32_t *queries, ptrdiff_t count, double *keys);
    /* Lower least[i] to the same sum for each of `count` rows and the point i of a strip, whose
     * coordinate j is strip[j * LEAF + i]. A pair takes a third as long. */
    void (*least_gaps)(const void *X, ptrdiff_t ldx, ptrdiff_t count, const double *strip,
                       ptrdiff_t d, double *least);
    /* Add to the totals of EXACT_BATCH rows, in the same order, their products with the query or,
     * if `differ`, their squared differences from it, once they are divided by any `norms`. */
    void (*exact_rows)(int differ, const void *const *rows, const double *norms,
                       const double *query, ptrdiff_t d, double *totals);
    /* The sum of |x - y|, with the relative error of `gap`. */
    double (*manhattan)(const void *x, const void *y, ptrdiff_t d);
    PanelTiles panel, single;
} RealTiles;

/* A point's record is a row of int32 words, and a leaf holds word w of its point i at
 * leaf[w * LEAF + i]. A word of coordinates holds two int16 or four int8; a leaf adds 128 to each
 * int8, since x86 multiplies signed bytes only by unsigned ones. */
enum {
    BIAS_WORD = 0,  /* where a point's score starts */
    ERROR_WORD = 1, /* of bytes only: a bound on how far rounding moved the point, under 2^15 */
    RUN_WORDS = 16  /* words of bytes whose products may be summed in int16 */
};

/* A query's further words for each stage of bytes. */
enum {
    WEIGHT,       /* what the product of two bytes counts for, under 2^15 */
    WEIGHT_TWICE, /* the same, in both halves of the word */
    STAGE_UNDO,   /* -128 times the sum of its bytes */
    RUN_UNDO      /* and from here, the same for the two halves of each run, modulo 2^16 */
};

typedef struct {
    int first, count; /* the words that this stage multiplies */
    int tail;         /* the word whose high half bounds the norm of what is left, and whose low
                       * half is the error. The last stage has ERROR_WORD for bytes, or else 0 */
    int extra;        /* where a query's further words start; 0 if the coordinates are int16 */
} Stage;

/* The queries of one tile, by slot. */
typedef struct {
    const int32_t *records;
    ptrdiff_t stride;       /* words in a record */
    const int32_t *floors;  /* a point can matter only if its score reaches this */
    const int32_t *lengths; /* under 2^15: what each point's error counts for in its score */
} QueryTable;

/* A candidate's key is (BEST_SCORE - its score) << 32 | its row << 1, so the best has the least.
 * The lowest bit is UNEXPLORED until the search has followed the row's links. */
enum { BEST_SCORE = 1 << 30, UNEXPLORED = 1 };

typedef struct {
    double squared_error; /* from the coordinates to `step` times the bytes */
    int64_t squares;      /* of the bytes */
    int32_t undo;         /* as STAGE_UNDO, if `run_undo` was given */
} Rounded;

/* A digit of a query, and where the same digit of a block's rows starts among its `planes`. */
typedef struct {
    uint16_t offset, value;
} Digit;

/* Rows of packed bits are compared a digit at a time: half a byte, or a pair of bytes. */
typedef struct {
    int digit_bits;
    /* Write a plane for each digit of a row, the lowest bits first. It has that digit of BIT_BLOCK
     * rows, each in whole bytes. n_bytes is a multiple of 16. */
    void (*spread)(const uint8_t *rows, ptrdiff_t stride, int n_bytes, uint8_t *planes);
    /* Add to each row's overlap, which starts at 0 if `fresh`, the set bits that it shares with
     * `count` of a query's digits. */
    void (*add_overlaps)(const uint8_t *planes, const Digit *query, int count, int fresh,
                         int16_t *overlaps);
    /* For `count` packed rows, the bits that differ from the query's and, unless `weights` is NULL,
     * the bits that are set. The tile for pairs of bytes fills up a multiple of four rows. */
    void (*count_bits)(const uint8_t *rows, ptrdiff_t stride, ptrdiff_t n_bytes, int count,
                       const uint8_t *query, int32_t *differing, int32_t *weights);
} BitTiles;

typedef struct {
    RealTiles f32, f64;
    /* Fill a float32 panel from 16 rows of 8- or 16-bit integers, with at least 16 columns. */
    void (*unpack)(const char *src, int type, ptrdiff_t stride, ptrdiff_t cols, float *panel);
    /* Philox4x32-10 under `seed` of the counters (block, column's low word, its high word,
     * purpose), for a multiple of DRAW_BATCH columns: out[w][c] is word w of column c. */
    void (*words)(uint64_t seed, uint32_t purpose, uint32_t block, const int64_t *columns,
                  ptrdiff_t count, uint32_t *out);
    /* The same words, turned into four rows of normals and multiplied by `scale`. */
    void (*normals)(uint64_t seed, uint32_t purpose, uint32_t block, const int64_t *columns,
                    ptrdiff_t count, float scale, float *out, ptrdiff_t ld);
    /* out = factor * src - centre, in float64. Returns its sum of squares. */
    double (*centre_row)(const char *src, int type, ptrdiff_t d, double factor,
                         const double *centre, double *out);
    /* out = factor * src, rounded to float32. */
    void (*narrow_row)(const double *src, ptrdiff_t d, double factor, float *out);
    /* The least divisor at which `round_bytes` shrinks nothing, and no pair of a query's bytes can
     * saturate an int16. */
    float (*least_step)(const float *u, ptrdiff_t count);
    /* Round u / divisor to bytes, and pad them with under 16 zeros. They are clipped, and shrunk
     * where the product of two such runs could overflow an int16. `run_undo` may be NULL. */
    Rounded (*round_bytes)(const float *u, ptrdiff_t count, float divisor, float step,
                           int8_t *code, int32_t *run_undo);
    /* For each point of a leaf that is laid out as for `score_gaps`, its squared distance from the
     * query, its product with it, or its Manhattan distance from it: the same bits as a plain loop
     * gives, on every CPU. */
    void (*leaf_gaps)(const double *query, const double *leaf, ptrdiff_t d, double *sums);
    void (*leaf_products)(const double *query, const double *leaf, ptrdiff_t d, double *sums);
    void (*leaf_manhattan)(const double *query, const double *leaf, ptrdiff_t d, double *sums);
    BitTiles bits; /* by half bytes */
    /* flags[i] = whether weights[i] - 2 * overlaps[i] - (weights[i] * slope >> 16) <= most, for a
     * block's rows. Returns whether any is set. */
    int (*flag_near)(const int16_t *overlaps, const int16_t *weights, int16_t most, uint16_t slope,
                     uint8_t *flags);
    /* As f32's `gap`, or unless they `differ` its `dot`, for x in float16 and y in that or float32.
     * NULL where the CPU cannot convert a vector of float16. */
    double (*half_sum)(int differ, const void *x, const void *y, int y_is_half, ptrdiff_t d);
} Tiles;

typedef struct {
    /* For each query list[i], add the products of each stage in turn to scores[i], which start from
     * the biases if `fresh`, and at last the length times the errors. A query is dropped once no
     * score can reach its floor, whatever the tails hold. The rest are kept in order, with their
     * scores. Returns how many. `kept` may be `list`. */
    int (*screen)(const int32_t *leaf, const Stage *stages, int n_stages, int fresh,
                  const QueryTable *table, const int32_t *list, int count, int32_t *kept,
                  int32_t *scores);
    /* The same for one query, afresh. Returns a bit for each score that reaches the floor. */
    uint64_t (*screen_one)(const int32_t *leaf, const Stage *stages, int n_stages,
                           const int32_t *record, int32_t floor, int32_t length);
    /* Start scores[i] so that they end at 0 or more if either the query list[i] can want the point,
     * or the point, with its own floor and length, can want the query. */
    void (*start_both_ways)(const int32_t *leaf, int bytes, const int32_t *leaf_floors,
                            const int32_t *leaf_lengths, const QueryTable *table,
                            const int32_t *list, int count, int32_t *scores);
    /* A bit for each of a leaf's scores that reaches `floor`. */
    uint64_t (*reaching)(const int32_t *scores, int32_t floor);
    /* The squared distance from a box (BOX lows, then BOX highs) to the int16 head of a record. */
    int32_t (*box_distance)(const int16_t *box, const int32_t *head);
    /* Keep the queries for which that is at most limits[query]. `heads` is the first record's. */
    int (*near_box)(const int16_t *box, const int32_t *heads, ptrdiff_t stride,
                    const int32_t *limits, const int32_t *list, int count, int32_t *kept);
    /* A strip is laid out as a leaf, and holds only int16 pairs. Row i's score for its point j is
     * biases[i] + norms[j] * (codes[i] . point j). Bit j of lanes[i] says whether that is within
     * slack[0] + slack[1] * norms[j] + slack[2] * norms[j]^2 of the best among `count` rows.
     * `room` holds count * LEAF scores. */
    void (*near_best)(const int32_t *strip, const float *norms, const int32_t *codes,
                      const float *biases, ptrdiff_t words, int count, const float *slack,
                      float *room, uint64_t *lanes);
    /* scores[i] = the bias of the record rows[i], plus `weight` times the product of its `words` of
     * bytes from `first` on with the query's. `undo` is as STAGE_UNDO, for all of those. Zeros pad
     * the query to a whole vector, and a record may be read as far past its bytes. Up to three
     * more scores are written after the last. */
    void (*score_records)(const int32_t *records, ptrdiff_t stride, const int32_t *rows, int count,
                          int first, int words, const int32_t *query, int32_t weight, int32_t undo,
                          int32_t *scores);
    /* Insert those `places` of LEAF rows that are among the best `count` into a query's ascending
     * keys, unless they are there already. The keys are padded to a multiple of KEY_BATCH, and the
     * word before them is 0 or 1. */
    void (*keep_best)(const int32_t *scores, const int32_t *rows, uint64_t places, int64_t *keys,
                      int count);
    /* Write LEAF packed records of at least four `words` as a leaf, which adds 128 to each byte of
     * the words from `first` on. */
    void (*lay_out_leaf)(const int32_t *records, int first, int words, int32_t *leaf);
} ScreenTiles;

typedef struct {
    const char *name;
    unsigned needs; /* bits of `fastrp_cpu_features` */
    const Tiles *tiles;
    const ScreenTiles *screen;
    const BitTiles *popcount; /* by pairs of bytes, or NULL */
} InstructionSet;

/* From the slowest to the fastest, and then one without a name. Of two with the same name, the
 * later is used if the CPU runs it. */
extern const InstructionSet fastrp_instruction_sets[];
unsigned fastrp_cpu_features(void);

#endif
