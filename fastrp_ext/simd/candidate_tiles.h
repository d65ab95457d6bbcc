/* The tiles of the approximate search, besides `screen`: single rows' scores, and the best rows. */

enum {
    DOUBLES = VECTOR_BYTES / 8,
    ROWS_TOGETHER = 4, /* that share each load of the query, and whose sums are added up as one */
    ROWS_AHEAD = 16,   /* whose records are on their way from memory */
    MOST_INSERTED = 2, /* keys that go in one by one; more are merged sooner */
    SLACK = 1          /* spare keys, which cost less to merge than to leave out */
};

typedef VECTOR(int32_t, 16) four_words;

/* The sums of the lanes of four vectors. */
INLINE four_words totals_of_four(const vi32 *x) {
    const vf32 a = (vf32)x[0], b = (vf32)x[1], c = (vf32)x[2], d = (vf32)x[3];
    const vf64 ab = (vf64)((vi32)zip_low_f32(a, b) + (vi32)zip_high_f32(a, b));
    const vf64 cd = (vf64)((vi32)zip_low_f32(c, d) + (vi32)zip_high_f32(c, d));
    const vi32 pieces = (vi32)zip_low_f64(ab, cd) + (vi32)zip_high_f64(ab, cd);
    four_words totals = {0};
    UNROLL for (int at = 0; at < WORDS / 4; at++) totals += ((const four_words *)&pieces)[at];
    return totals;
}

static void score_records(const int32_t *records, ptrdiff_t stride, const int32_t *rows, int count,
                          int first, int words, const int32_t *query, int32_t weight, int32_t undo,
                          int32_t *scores) {
    const vi32 offset = SPLAT(vi32, (int32_t)0x80808080u); /* a leaf adds 128 to each byte */
#ifndef SHORT_SUMS
    undo *= UNSIGNED_BYTES;
#endif
    for (int i = 0, fetched = 0; i < count; i += ROWS_TOGETHER) {
        for (; fetched < count && fetched < i + ROWS_AHEAD; fetched++) {
            const char *later = (const char *)(records + rows[fetched] * stride);
            for (int at = 0; at < 4 * (first + words); at += LINE) PREFETCH_FAR(later + at);
            PREFETCH_FAR(later + 4 * (first + words) - 1);
        }
        const int32_t *record[ROWS_TOGETHER];
        vi32 sums[ROWS_TOGETHER] = {0};
        UNROLL for (int r = 0; r < ROWS_TOGETHER; r++)
            record[r] = records + rows[i + r < count ? i + r : i] * stride;
        for (int w = 0; w < words; w += WORDS) {
            const vi32 q = *(const vi32 *)(query + w);
            UNROLL for (int r = 0; r < ROWS_TOGETHER; r++) {
                const vi32 x = *(const vi32 *)(record[r] + first + w) ^ offset;
#ifdef SHORT_SUMS
                sums[r] += madd(byte_pairs(x, q), SPLAT(vi32, 0x10001));
#else
                ADD_BYTE_PRODUCTS(sums[r], x, q);
#endif
            }
        }
        const four_words biases = {record[0][BIAS_WORD], record[1][BIAS_WORD], record[2][BIAS_WORD],
                                   record[3][BIAS_WORD]};
        *(four_words *)(scores + i) = biases + weight * (totals_of_four(sums) + undo);
    }
}

/* A key's bits are those of a positive, normal double, so keys can be compared as doubles. Not
 * every instruction set compares 64-bit integers. */
INLINE vf64 in_every_lane(int64_t key) { return (vf64)SPLAT(vu64, (uint64_t)key); }
INLINE vf64 as_unexplored(const int64_t *keys) { return (vf64)(*(const vu64 *)keys | UNEXPLORED); }

/* Move the keys above a new one up by a place. */
INLINE void insert_key(int64_t key, int64_t *keys, int room) {
    const vf64 lanes = in_every_lane(key);
    vu64 is_known = {0};
    for (int at = 0; at < room; at += DOUBLES) is_known |= (vu64)(as_unexplored(keys + at) == lanes);
    if (at_least(SPLAT(vi32, -1), (vi32)is_known)) return;
    for (int64_t *at = keys + room - DOUBLES; at >= keys; at -= DOUBLES)
        *(vf64 *)at = max_f64(*(const vf64 *)(at - 1), min_f64(*(const vf64 *)at, lanes));
}

/* For each of a vector of keys, count those of n others that are less. */
INLINE vu64 count_less(vf64 lanes, const int64_t *others, int n) {
    vu64 counts = {0};
    for (int i = 0; i < n; i++) counts -= (vu64)(in_every_lane(others[i]) < lanes);
    return counts;
}

/* Put each key at its rank among them all. Unlike insertions, those counts wait for nothing.
 * Equal keys get the same rank, and the holes that they leave are then closed. */
INLINE void merge_keys(int64_t *fresh, int n, int64_t *keys, int count) {
    int64_t old[MOST_KEYS], merged[MOST_KEYS + LEAF + DOUBLES];
    uint64_t ranks[MOST_KEYS + DOUBLES];
    for (int at = 0; at < count; at += DOUBLES) *(vf64 *)(old + at) = as_unexplored(keys + at);
    for (int at = 0; at < count + n; at += DOUBLES) *(vu64 *)(merged + at) = (vu64){0};
    for (int at = 0; at < n; at += DOUBLES) {
        const vf64 lanes = *(const vf64 *)(fresh + at);
        *(vu64 *)(ranks + at) = count_less(lanes, fresh, n) + count_less(lanes, old, count);
    }
    for (int i = 0; i < n; i++) merged[ranks[i]] = fresh[i];
    for (int at = 0; at < count; at += DOUBLES)
        *(vu64 *)(ranks + at) = count_less(*(const vf64 *)(old + at), fresh, n);
    for (int i = 0; i < count; i++) merged[i + ranks[i]] = keys[i];
    for (int i = 0, kept = 0; kept < count; i++)
        if (merged[i]) keys[kept++] = merged[i];
}

/* Leave out most of the places that `count` others beat, as quickselect would. */
INLINE uint64_t about_the_best(const int32_t *scores, uint64_t places, int count) {
    for (uint64_t pivots = places; pivots && __builtin_popcountll(places) > count + SLACK;) {
        const int32_t pivot = scores[__builtin_ctzll(pivots)];
        const uint64_t better = places & reaching_in((const vi32 *)scores, pivot);
        const int are_enough = __builtin_popcountll(better) >= count;
        places = are_enough ? better : places;
        pivots &= (pivots - 1) & (are_enough ? better : ~better);
    }
    return places;
}

static void keep_best(const int32_t *scores, const int32_t *rows, uint64_t places, int64_t *keys,
                      int count) {
    int64_t fresh[LEAF + DOUBLES];
    int n = 0;
    places &= reaching_in((const vi32 *)scores, BEST_SCORE - (keys[count - 1] >> 32));
    for (places = about_the_best(scores, places, count); places; places &= places - 1) {
        const int place = __builtin_ctzll(places);
        fresh[n++] = (int64_t)(BEST_SCORE - scores[place]) << 32 | (int64_t)rows[place] << 1 |
                     UNEXPLORED;
    }
    if (n > MOST_INSERTED) {
        *(vf64 *)(fresh + n) = in_every_lane(fresh[0]); /* so that the last vector is defined */
        merge_keys(fresh, n, keys, count);
    } else {
        const int room = (count + DOUBLES - 1) / DOUBLES * DOUBLES;
        for (int i = 0; i < n; i++) insert_key(fresh[i], keys, room);
    }
}

/* Each 16-byte piece of a vector is loaded from another record, which leaves squares of four words
 * to transpose. The last square may overlap the one before. */
static void lay_out_leaf(const int32_t *records, int first, int words, int32_t *leaf) {
    for (int i = 0; i < LEAF; i += WORDS)
        for (int next = 0; next < words; next += 4) {
            const int w = next + 4 <= words ? next : words - 4;
            vf32 x[4];
            UNROLL for (int r = 0; r < 4; r++)
                x[r] = pieces((const char *)(records + (i + r) * words + w), 16 * words);
            const vf32 a = zip_low_f32(x[0], x[2]), b = zip_high_f32(x[0], x[2]);
            const vf32 c = zip_low_f32(x[1], x[3]), d = zip_high_f32(x[1], x[3]);
            x[0] = zip_low_f32(a, c), x[1] = zip_high_f32(a, c);
            x[2] = zip_low_f32(b, d), x[3] = zip_high_f32(b, d);
            UNROLL for (int r = 0; r < 4; r++) {
                const int32_t offset = w + r < first ? 0 : (int32_t)0x80808080u;
                *(vi32 *)(leaf + (w + r) * LEAF + i) = (vi32)x[r] ^ SPLAT(vi32, offset);
            }
        }
}
