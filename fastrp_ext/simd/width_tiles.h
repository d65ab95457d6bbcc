/* Reductions for the Gaussian widths, with the trials across the lanes. */
#define RUN_VECTORS (TRIAL_BATCH / LANES < 4 ? TRIAL_BATCH / LANES : 4)

static void R(extremes)(const void *p, ptrdiff_t rows, ptrdiff_t trials, void *low, void *high) {
    const ptrdiff_t vectors = trials / LANES;
    for (ptrdiff_t t = 0; t < vectors; t += RUN_VECTORS) {
        vec least[RUN_VECTORS], most[RUN_VECTORS];
        UNROLL for (int v = 0; v < RUN_VECTORS; v++) {
            least[v] = ((vec *)low)[t + v];
            most[v] = ((vec *)high)[t + v];
        }
        for (ptrdiff_t i = 0; i < rows; i++)
            UNROLL for (int v = 0; v < RUN_VECTORS; v++) {
                vec x = ((const vec *)p)[i * vectors + t + v];
                least[v] = R(min)(least[v], x);
                most[v] = R(max)(most[v], x);
            }
        UNROLL for (int v = 0; v < RUN_VECTORS; v++) {
            ((vec *)low)[t + v] = least[v];
            ((vec *)high)[t + v] = most[v];
        }
    }
}

/* No secant from the point to one of the others exceeds its reach to their extremes, over their
 * distance. So only pairs closer than the largest reach / best can raise a trial; the rest are
 * skipped, with a margin that covers rounding, and the result is the same as if none were. */
static void R(secants)(const void *point, const void *others, const void *squared, int count,
                       ptrdiff_t trials, const void *low, const void *high, const void *slack,
                       void *best) {
    const ptrdiff_t vectors = trials / LANES;
    const vec *own = point;
    vec reaches[RUN_VECTORS] = {{0}};
    for (ptrdiff_t t = 0; t < vectors; t += RUN_VECTORS)
        UNROLL for (int v = 0; v < RUN_VECTORS; v++) {
            vec span = R(max)(((const vec *)high)[t + v] - own[t + v],
                              own[t + v] - ((const vec *)low)[t + v]);
            reaches[v] = R(max)(reaches[v], span * ((const vec *)slack)[t + v]);
        }
    UNROLL for (int v = 1; v < RUN_VECTORS; v++) reaches[0] = R(max)(reaches[0], reaches[v]);
    real reach = 0;
    UNROLL for (int i = 0; i < LANES; i++) reach = reaches[0][i] > reach ? reaches[0][i] : reach;
    reach *= reach * (real)1.0001;

    const real *distances = squared;
    int close = 0;
    for (int j = 0; j < count; j++) close += distances[j] < reach;
    if (!close) return;
    const vec *rows[LEAF];
    real weights[LEAF + LANES];
    close = 0;
    for (int j = 0; j < count; j++) {
        rows[close] = (const vec *)others + j * vectors;
        weights[close] = distances[j];
        close += distances[j] < reach;
    }
    *(vec *)(weights + close) = SPLAT(vec, (real)1);
    for (int j = 0; j < close; j += LANES)
        *(vec *)(weights + j) = 1 / R(sqrt)(*(vec *)(weights + j));
    for (ptrdiff_t t = 0; t < vectors; t += RUN_VECTORS) {
        vec most[RUN_VECTORS];
        UNROLL for (int v = 0; v < RUN_VECTORS; v++) most[v] = ((vec *)best)[t + v];
        for (int j = 0; j < close; j++)
            UNROLL for (int v = 0; v < RUN_VECTORS; v++)
                most[v] = R(max)(most[v], R(abs)(own[t + v] - rows[j][t + v]) * weights[j]);
        UNROLL for (int v = 0; v < RUN_VECTORS; v++) ((vec *)best)[t + v] = most[v];
    }
}
