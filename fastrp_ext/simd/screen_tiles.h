/* The integer screen of the neighbour search. Codes have norms under 2^14, so nothing overflows. */

/* One query against a leaf: 8 sums on AVX2, each fed by a load that hits the first-level cache,
 * since the driver brings all its queries to a leaf before it moves on. */
enum { LEAF_VECTORS = LEAF / WORDS, SUMS = LEAF_VECTORS < 8 ? LEAF_VECTORS : 8 };

INLINE int screen_as(int fresh, int bounded, const int32_t *leaf, const Stage *stage,
                     const int32_t *records, ptrdiff_t stride, const int32_t *floors,
                     const int32_t *list, int count, int32_t *kept, int32_t *scores) {
    const int first = stage->first, last = first + stage->count, tail = stage->tail;
    int n_kept = 0;
    for (int i = 0; i < count; i++) {
        int32_t query = list[i];
        const int32_t *record = records + query * stride;
        vi32 top = SPLAT(vi32, INT32_MIN);
        for (int part = 0; part < LEAF_VECTORS; part += SUMS) {
            const vi32 *points = (const vi32 *)leaf + part;
            const vi32 *from = fresh ? points : (const vi32 *)(scores + i * LEAF) + part;
            vi32 sums[SUMS];
            UNROLL for (int v = 0; v < SUMS; v++) sums[v] = from[v];
            _Pragma("GCC unroll 2") for (int w = first; w < last; w++) {
                vi32 word = SPLAT(vi32, record[w]);
                UNROLL for (int v = 0; v < SUMS; v++)
                    ADD_WORDS(sums[v], madd(word, points[w * LEAF_VECTORS + v]));
            }
            vi32 *to = (vi32 *)(scores + n_kept * LEAF) + part, rest = SPLAT(vi32, record[tail]);
            UNROLL for (int v = 0; v < SUMS; v++) {
                to[v] = sums[v];
                if (bounded) sums[v] += madd(rest, points[tail * LEAF_VECTORS + v]);
            }
            UNROLL for (int v = 0; v < SUMS / 2; v++)
                top = max_i32(top, max_i32(sums[v], sums[v + SUMS / 2]));
        }
        kept[n_kept] = query;
        n_kept += at_least(top, SPLAT(vi32, floors[query])) != 0;
    }
    return n_kept;
}

static int screen(const int32_t *leaf, const Stage *stage, const int32_t *records, ptrdiff_t stride,
                  const int32_t *floors, const int32_t *list, int count, int32_t *kept,
                  int32_t *scores) {
#define SCREEN(fresh, bounded) \
    screen_as(fresh, bounded, leaf, stage, records, stride, floors, list, count, kept, scores)
    if (stage->fresh) return stage->tail ? SCREEN(1, 1) : SCREEN(1, 0);
    return stage->tail ? SCREEN(0, 1) : SCREEN(0, 0);
#undef SCREEN
}

static uint64_t reaching(const int32_t *scores, int32_t floor) {
    uint64_t bits = 0;
    UNROLL for (int v = 0; v < LEAF_VECTORS; v++)
        bits |= (uint64_t)at_least(((const vi32 *)scores)[v], SPLAT(vi32, floor)) << v * WORDS;
    return bits;
}

static int near_box(const int16_t *box, const int32_t *heads, ptrdiff_t stride,
                    const int32_t *reach, const int32_t *list, int count, int32_t *kept) {
    int16_t low[BOX], high[BOX];
    memcpy(low, box, sizeof low);
    memcpy(high, box + BOX, sizeof high);
    int n_kept = 0;
    for (int i = 0; i < count; i++) {
        int32_t query = list[i], squared = 0;
        const int16_t *head = (const int16_t *)(heads + query * stride);
        _Pragma("GCC unroll 1") for (int j = 0; j < BOX; j++) { /* vectorised by the compiler */
            int16_t raised = head[j] > low[j] ? head[j] : low[j];
            int16_t step = head[j] - (raised < high[j] ? raised : high[j]);
            squared += step * step;
        }
        kept[n_kept] = query;
        n_kept += squared <= reach[query];
    }
    return n_kept;
}
