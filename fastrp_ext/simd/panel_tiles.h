/* Tiles for matrices of 0 and +-1, on lines of PARTS values of type `part`, named through P. */
#define EACH_PART UNROLL for (int h = 0; h < PARTS; h++)

/* Line code / 8. On a full panel, that is an address which one instruction can form. */
INLINE const part *P(line)(const void *lines, size_t code) {
    enum { BYTES = PARTS * sizeof(part) };
    return (const part *)((const char *)lines + (BYTES < 8 ? code / 2 : code * (BYTES / 8)));
}

INLINE void P(tabulate)(int base, const part *x, part *table) {
    if (base == 2) {
        part a = x[0], b = x[PARTS], c = x[2 * PARTS], d = x[3 * PARTS], e = x[4 * PARTS];
        part low[4] = {-a - b, a - b, b - a, a + b}, middle[4] = {-c - d, c - d, d - c, c + d};
        UNROLL for (int i = 0; i < 8; i++) {
            part high = i < 4 ? middle[i] - e : middle[i - 4] + e;
            UNROLL for (int j = 0; j < 4; j++) table[(4 * i + j) * PARTS] = high + low[j];
        }
    } else {
        part a = x[0], b = x[PARTS], c = x[2 * PARTS], zero = {0};
        part low[9] = {-a - b, -b, a - b, -a, zero, a, b - a, b, a + b};
        UNROLL for (int j = 0; j < 9; j++) {
            table[j * PARTS] = low[j] - c;
            table[(9 + j) * PARTS] = low[j];
            table[(18 + j) * PARTS] = low[j] + c;
        }
    }
}

static void P(lookup)(int base, const void *panel, const uint8_t *codes, ptrdiff_t outputs,
                      void *sums) {
    part tables[GROUPS][32 * PARTS] __attribute__((aligned(LINE)));
    for (int g = 0; g < GROUPS; g++) EACH_PART {
        if (base == 2)
            P(tabulate)(2, (const part *)panel + 5 * g * PARTS + h, tables[g] + h);
        else
            P(tabulate)(3, (const part *)panel + 3 * g * PARTS + h, tables[g] + h);
    }
    for (part *line = sums, *end = line + outputs * PARTS; line < end; line += PARTS) {
        part sum[2][PARTS];
        const char *start = (const char *)tables;
        uint64_t eight; /* loads are the limit, so take all the codes in one */
        memcpy(&eight, codes, GROUPS);
        codes += GROUPS;
        UNROLL for (int g = 0; g < GROUPS; g++) {
            size_t code = eight >> 8 * g & 255;
            EACH_PART {
                /* Hidden from the compiler, the whole address folds into each load. */
                __asm__("" : "+r"(start), "+r"(code));
                part entry = P(line)(start, code)[g * 32 * PARTS + h];
                if (g < 2)
                    sum[g][h] = entry;
                else
                    sum[g % 2][h] += entry;
            }
        }
        EACH_PART line[h] += sum[0][h] + sum[1][h];
    }
}

static void P(gather)(const void *panel, const uint16_t *codes, const uint32_t *bounds,
                      ptrdiff_t outputs, void *sums) {
    for (ptrdiff_t j = 0; j < outputs; j++) {
        part sum[2][2][PARTS];
        UNROLL for (int sign = 0; sign < 2; sign++) {
            const uint16_t *code = codes + bounds[2 * j + sign];
            const uint16_t *stop = codes + bounds[2 * j + sign + 1];
            EACH_PART sum[sign][0][h] = sum[sign][1][h] = (part){0};
            for (; code < stop; code += 2) UNROLL for (int i = 0; i < 2; i++) {
                const part *line = P(line)(panel, code[i]);
                EACH_PART sum[sign][i][h] += line[h];
            }
        }
        EACH_PART((part *)sums)[j * PARTS + h] +=
            (sum[0][0][h] + sum[0][1][h]) - (sum[1][0][h] + sum[1][1][h]);
    }
}

/* Transform each run of `size` lines that lie `step` apart, in registers. */
INLINE void P(butterflies)(int size, int step, const real *signs, part *panel) {
    for (int start = 0; start < CHUNK; start += size * step)
        for (int at = start * PARTS; at < (start + step) * PARTS; at++) {
            part x[8];
            UNROLL for (int i = 0; i < size; i++) {
                x[i] = panel[at + i * step * PARTS];
                if (step == 1) x[i] *= signs[start + i];
            }
            UNROLL for (int span = 1; span < size; span *= 2)
                UNROLL for (int i = 0; i < size; i++)
                    if (!(i & span)) {
                        part left = x[i], right = x[i + span];
                        x[i] = left + right;
                        x[i + span] = left - right;
                    }
            UNROLL for (int i = 0; i < size; i++) panel[at + i * step * PARTS] = x[i];
        }
}

static void P(hadamard)(void *panel, const void *signs, uint64_t chunk, const int64_t *picks,
                        ptrdiff_t outputs, void *sums) {
    static const real sign_of_parity[2] = {1, -1};
    P(butterflies)(8, 1, signs, panel);
    P(butterflies)(8, 8, signs, panel);
    P(butterflies)(4, 64, signs, panel);
    for (ptrdiff_t j = 0; j < outputs; j++) {
        uint64_t pick = picks[j];
        real sign = sign_of_parity[__builtin_parityll(pick / CHUNK & chunk)];
        const part *x = (const part *)panel + pick % CHUNK * PARTS;
        EACH_PART((part *)sums)[j * PARTS + h] += x[h] * sign;
    }
}

#undef part
#undef PARTS
#undef P
