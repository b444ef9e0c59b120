/* The steps of a schedule, for a chunk of points.

   The arena has a row for each feature, which spans the points. A block of threads owns TILE
   points: threadIdx.x is the point, and the LANES values of threadIdx.y share out the rows of each
   step. No step reads another block's points, so a barrier between steps lets one launch run any
   number of them. A vector's place is two words: its first row, and the step to its next one. */

struct position {
    const real *table; /* the numbers that are the same at every point */
    real *arena;
    real *sums; /* this block's share of the gradient */
    const real *columns, *seeds;
    real *results;
    word n, stride, p; /* the lengths of the arena's rows and of the caller's, and the point */
};

#define STEP(name) INLINE void name(const position &t, const word *__restrict__ a)
#define AT(row) t.arena[(row) * t.n + t.p]
#define ENTRY(place, i) AT((place)[0] + (i) * (place)[1])
/* Unrolling the loops that are not hot would only slow the compiler down. */
#define FOR _Pragma("unroll 1") for
#define EACH(i, count) FOR (word i = threadIdx.y; t.p < t.n && i < (count); i += LANES)

/* Moving and combining rows. The first word is the number of rows to make. */

STEP(step_columns) { EACH(i, a[0]) ENTRY(a + 1, i) = t.columns[i * t.stride + t.p]; }
STEP(step_seeds) { EACH(i, a[0]) ENTRY(a + 1, i) = t.seeds[i * t.stride + t.p]; }
STEP(step_outputs) { EACH(i, a[0]) t.results[i * t.stride + t.p] = ENTRY(a + 1, i); }
STEP(step_copy) { EACH(i, a[0]) ENTRY(a + 1, i) = ENTRY(a + 3, i); }

INLINE void combine(const position &t, const word *a, bool largest) {
    const word *starts = a + 3, *rows = starts + a[0] + 1;
    EACH(i, a[0]) {
        real y = starts[i] < starts[i + 1] ? AT(rows[starts[i]]) : 0;
        FOR (word j = starts[i] + 1; j < starts[i + 1]; j++)
            y = largest ? pn_maximum(y, AT(rows[j])) : y + AT(rows[j]);
        ENTRY(a + 1, i) = y;
    }
}
STEP(step_sum) { combine(t, a, false); }
STEP(step_max) { combine(t, a, true); }

/* The words are three sizes, the places of the result, the operand and the indices, and whether the
   operand is in the table. An index out of range, which is what NaN becomes, takes NaN and puts it.
   */
STEP(step_take) {
    word count = a[0], blocks = a[1], length = a[2];
    EACH(i, count * length) {
        real at = ENTRY(a + 7, i / length), y = NOT_A_NUMBER;
        if (at >= 0 && at < blocks) {
            word far = (word)at * length + i % length;
            y = a[9] ? t.table[a[5] + far] : ENTRY(a + 5, far);
        }
        ENTRY(a + 3, i) = y;
    }
}

STEP(step_put) {
    word count = a[0], blocks = a[1], length = a[2];
    EACH(j, length) {
        FOR (word b = 0; b < blocks; b++) ENTRY(a + 3, b * length + j) = 0;
        FOR (word i = 0; i < count; i++) {
            real at = ENTRY(a + 7, i);
            if (at >= 0 && at < blocks)
                ENTRY(a + 3, (word)at * length + j) += ENTRY(a + 5, i * length + j);
            else
                ENTRY(a + 3, j) = NOT_A_NUMBER;
        }
    }
}

/* Products too small for cuBLAS. In a stack, feature i of channel c is row i * channels + c. */

STEP(step_product) {
    word k = a[0], m = a[1], channels = a[2], x = a[4], y = a[5];
    EACH(row, m * channels) {
        const real *w = t.table + a[3] + row / channels, *in = &AT(x + row % channels);
        real sum = 0;
        for (word i = 0; i < k; i++) sum += w[i * m] * in[i * channels * t.n];
        AT(y + row) = sum;
    }
}

/* Entry e of a sum over channels of outer products, summed over `points` points from p on. The
   words are k, m, the channels, the first factor's place, and the second's row or -1 for ones. */
INLINE real outer(const position &t, const word *a, word e, word p, word points) {
    const real *x = t.arena + (a[3] + e / a[1] * a[4]) * t.n + p;
    real sum = 0;
    if (a[5] < 0) {
        FOR (word q = 0; q < points; q++) sum += x[q];
        return sum;
    }
    const real *y = t.arena + (a[5] + e % a[1] * a[2]) * t.n + p;
    FOR (word c = 0; c < a[2]; c++, x += t.n, y += t.n)
        for (word q = 0; q < points; q++) sum += x[q] * y[q];
    return sum;
}

STEP(step_outer) {
    word first = t.p - threadIdx.x, points = t.n - first < TILE ? t.n - first : TILE;
    FOR (word e = threadIdx.y * TILE + threadIdx.x; e < a[0] * a[1]; e += TILE * LANES)
        t.sums[a[6] + e] = outer(t, a, e, first, points);
}

STEP(step_outer_rows) {
    const word *targets = a + 6;
    EACH(e, a[0] * a[1])
        if (targets[e] >= 0) t.results[targets[e] * t.stride + t.p] += outer(t, a, e, t.p, 1);
}

/* GENERATED */

/* Each step in `code` is its kind, the number of its words, and those. The chunk is the n points
   from `start` on, and each block has `entries` sums. */
extern "C" __global__ void __launch_bounds__(TILE * LANES) sweep(
    const word *code, word length, const real *table, real *arena, real *sums, const real *columns,
    const real *seeds, real *results, word n, word start, word stride, word entries) {
    const position t = {table, arena, sums + blockIdx.x * entries, columns + start, seeds + start,
                        results + start, n, stride, (word)blockIdx.x * TILE + threadIdx.x};
    for (word at = 0; at < length; at += 2 + code[at + 1]) {
        run(code[at], t, code + at + 2);
        __syncthreads();
    }
}
