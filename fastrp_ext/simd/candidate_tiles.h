/* The tiles of the approximate search, besides `screen`: single rows' scores, and the best rows. */

enum {
    DOUBLES = VECTOR_BYTES / 8,
    ROWS_AHEAD = 8,    /* whose records are on their way from memory */
    MOST_INSERTED = 2, /* keys that go in one by one; more are merged sooner */
    SLACK = 1          /* spare keys, which cost less to merge than to leave out */
};

static void score_records(const int32_t *records, ptrdiff_t stride, const int32_t *rows, int count,
                       int first, int words, const int32_t *query, int32_t weight, int32_t undo,
                       int32_t *scores) {
    const vi32 offset = SPLAT(vi32, (int32_t)0x80808080u); /* a leaf adds 128 to each byte */
    for (int i = -ROWS_AHEAD; i < count; i++) {
        if (i + ROWS_AHEAD < count) {
            const char *later = (const char *)(records + rows[i + ROWS_AHEAD] * stride);
            for (int at = 0; at < 4 * (first + words) + LINE - 4; at += LINE)
                __builtin_prefetch(later + at);
        }
        if (i < 0) continue;
        const int32_t *record = records + rows[i] * stride;
        vi32 sums = {0};
        for (int w = 0; w < words; w += WORDS) {
            vi32 x = *(const vi32 *)(record + first + w) ^ offset, q = *(const vi32 *)(query + w);
#ifdef SHORT_SUMS
            sums += madd(byte_pairs(x, q), SPLAT(vi32, 0x10001));
#else
            ADD_BYTE_PRODUCTS(sums, x, q);
#endif
        }
#ifdef SHORT_SUMS
        int32_t product = undo;
#else
        int32_t product = undo * UNSIGNED_BYTES;
#endif
        UNROLL for (int lane = 0; lane < WORDS; lane++) product += sums[lane];
        scores[i] = record[BIAS_WORD] + weight * product;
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
