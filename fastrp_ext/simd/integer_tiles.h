/* Narrow integers are transposed four bytes at a time, and only then taken apart. */

INLINE void unpack_as(int bits, int is_signed, const char *src, ptrdiff_t stride, ptrdiff_t cols,
                      float *panel) {
    const int run = 128 / bits, each = 32 / bits, rows = LINE / sizeof(float);
    for (int i = 0; i < rows; i += WORDS)
        for (ptrdiff_t next = 0; next < cols; next += run) {
            ptrdiff_t j = next + run <= cols ? next : cols - run; /* the last run may overlap */
            vf32 x[4];
            columns_f32(src + i * stride + j * (bits / 8), stride, x);
            UNROLL for (int c = 0; c < run; c++) {
                vu32 word = (vu32)x[c / each];
                int shift = c % each * bits;
                vi32 value = is_signed ? (vi32)(word << (32 - bits - shift)) >> (32 - bits)
                                       : (vi32)(word >> shift & ((1u << bits) - 1));
                *(vf32 *)(panel + (j + c) * rows + i) = __builtin_convertvector(value, vf32);
            }
        }
}

static void unpack(const char *src, int type, ptrdiff_t stride, ptrdiff_t cols, float *panel) {
    if (type == TYPE_U8) unpack_as(8, 0, src, stride, cols, panel);
    if (type == TYPE_I8) unpack_as(8, 1, src, stride, cols, panel);
    if (type == TYPE_U16) unpack_as(16, 0, src, stride, cols, panel);
    if (type == TYPE_I16) unpack_as(16, 1, src, stride, cols, panel);
}
