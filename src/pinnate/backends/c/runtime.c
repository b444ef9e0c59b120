/* Takes tiles of points through a list of steps. The steps that every program shares are here.
   A step's arguments are laid out in encode.py; places in the arena count rows. */

/* Fixed when a kernel is built. `code` is a list of: a step, its argument count, its arguments. */
typedef struct {
    const word *code, *table_index, *sum_targets;
    word code_size, table_size, sum_size, arena_rows;
} program;

/* One call, over `points` points. Each array's rows lie `stride` numbers apart. */
typedef struct call {
    const real *uniforms, *columns, *seeds;
    real *outputs, *gradient, *scratch;
    word points, stride, gradient_stride, threads, groups;
} call;

#define STEP(name) void name(const tile *t, const word *a)
#define AT(row) (t->arena + (row) * ROW)
#define MIN(a, b) ((a) < (b) ? (a) : (b))

/* Only AVX-512 and NEON have the registers for four whole rows of sums. */
#if VECTOR_BYTES == 64 || defined(__aarch64__)
#define PANEL ROW
#else
#define PANEL (ROW / 2)
#endif

/* A loop over a register block. Its fixed bound lets it be unrolled before it is inlined. */
#define BLOCK(i, count, most) UNROLL for (int i = 0; i < most; i++) if (i < count)

/* Load x here and once. Left alone, compilers load it again for each use, or spill the sums. */
INLINE vec held(vec x) {
#if defined(__x86_64__)
    __asm__ volatile("" : "+v"(x));
#endif
    return x;
}

/* Moving rows in and out */

/* A short tile repeats its first point, as zeros could give NaN, with a seed of zero. */
static void read_row(const tile *t, vec *row, const real *from, real padding) {
    if (t->count == TILE) {
        UNROLL for (int v = 0; v < ROW; v++) row[v] = ((const unaligned *)from)[v];
    } else {
        for (word p = 0; p < TILE; p++) ((real *)row)[p] = p < t->count ? from[p] : padding;
    }
}

static __attribute__((noinline))
void write_part(const tile *t, real *to, const vec *row, word add) {
    const real *from = (const real *)row;
    for (word p = 0; p < t->count; p++) to[p] = add ? to[p] + from[p] : from[p];
}

INLINE void write_row(const tile *t, real *to, const vec *row, word add) {
    if (t->count < TILE || add) write_part(t, to, row, add);
    else UNROLL for (int v = 0; v < ROW; v++) ((unaligned *)to)[v] = row[v];
}

STEP(step_columns) {
    for (word i = 0; i < a[0]; i++) {
        const real *from = t->call->columns + i * t->call->stride + t->start;
        read_row(t, AT(a[1] + i), from, from[0]);
    }
}

STEP(step_seeds) {
    const real *seeds = t->call->seeds;
    for (word i = 0; i < a[0]; i++) {
        const real *from = seeds ? seeds + i * t->call->stride + t->start : (real *)AT(a[2] + i);
        read_row(t, AT(a[1] + i), from, 0);
    }
}

STEP(step_outputs) {
    for (word i = 0; i < a[0] && t->call->outputs; i++)
        write_row(t, t->call->outputs + i * t->call->stride + t->start, AT(a[1] + i), 0);
}

/* Moving and combining rows */

INLINE void combine(const tile *t, const word *a, int largest) {
    const word *counts = a + 2, *rows = counts + a[0];
    for (word i = 0; i < a[0]; rows += counts[i++]) {
        vec y[ROW];
        UNROLL for (int v = 0; v < ROW; v++) y[v] = counts[i] ? AT(rows[0])[v] : splat(0);
        for (word j = 1; j < counts[i]; j++)
            UNROLL for (int v = 0; v < ROW; v++)
                y[v] = largest ? pn_maximum(y[v], AT(rows[j])[v]) : y[v] + AT(rows[j])[v];
        UNROLL for (int v = 0; v < ROW; v++) AT(a[1] + i)[v] = y[v];
    }
}

STEP(step_sum) { combine(t, a, 0); }
STEP(step_max) { combine(t, a, 1); }

/* An index out of range, which is what NaN becomes, takes NaN and puts it. */
INLINE void indexed(const tile *t, const word *a, int put) {
    word count = a[0], blocks = a[1], length = a[2], uniform = a[3];
    real *y = (real *)AT(a[4]);
    const real *x = uniform ? t->table + a[5] : (real *)AT(a[5]), *index = (real *)AT(a[6]);
    if (put) __builtin_memset(y, 0, blocks * length * TILE * sizeof(real));
    for (word i = 0; i < count; i++)
        for (word p = 0; p < TILE; p++) {
            real at = index[i * TILE + p];
            int valid = at >= 0 && at < blocks;
            for (word j = 0; j < length; j++) {
                word far = (valid ? (word)at : 0) * length + j, near = (i * length + j) * TILE + p;
                if (put) y[far * TILE + p] += valid ? x[near] : __builtin_nan("");
                else y[near] = valid ? x[uniform ? far : far * TILE + p] : __builtin_nan("");
            }
        }
}

STEP(step_take) { indexed(t, a, 0); }
STEP(step_put) { indexed(t, a, 1); }

/* Products with a matrix, packed in panels of 4, 2 and 1 columns */

INLINE void product_block(int columns, int vectors, word k, const vec *x, const real *w, vec *y) {
    vec sum[4][ROW] = {{{0}}}, in[ROW];
    _Pragma("GCC unroll 2") for (word i = 0; i < k; i++, x += ROW, w += columns) {
        BLOCK(v, vectors, ROW) in[v] = columns > 2 ? held(x[v]) : x[v];
        BLOCK(j, columns, 4) {
            vec weight = splat(w[j]);
            BLOCK(v, vectors, ROW) sum[j][v] += in[v] * weight;
        }
    }
    BLOCK(j, columns, 4) BLOCK(v, vectors, ROW) y[j * ROW + v] = sum[j][v];
}

STEP(step_product) {
    word k = a[0], n = a[1];
    for (const word *pair = a + 4; pair < a + 4 + 2 * a[3]; pair += 2) {
        const vec *x = AT(pair[0]);
        const real *w = t->table + a[2];
        vec *y = AT(pair[1]);
        word j = 0;
        for (; j + 4 <= n; j += 4)
            for (word v = 0; v < ROW; v += PANEL)
                product_block(4, PANEL, k, x + v, w + j * k, y + j * ROW + v);
        if (n & 2) product_block(2, ROW, k, x, w + j * k, y + j * ROW), j += 2;
        if (n & 1) product_block(1, ROW, k, x, w + j * k, y + j * ROW);
    }
}

/* The gradient, summed over the points. Four entries at a time are folded into a quad, in which
   number l is a part of entry l % 4; the parts are added up once, at the end of the call. */

#define QUAD (LANES < 4 ? 4 : LANES)
#define EACH_2(f, l) f(l), f(l + 1)
#define EACH_4(f, l) EACH_2(f, l), EACH_2(f, l + 2)
#define EACH_8(f, l) EACH_4(f, l), EACH_4(f, l + 4)
#if LANES == 2
#define EACH(f) EACH_2(f, 0)
#elif LANES == 4
#define EACH(f) EACH_4(f, 0)
#elif LANES == 8
#define EACH(f) EACH_8(f, 0)
#else
#define EACH(f) EACH_8(f, 0), EACH_8(f, 8)
#endif
#ifdef __clang__
#define SHUFFLE(a, b, f) __builtin_shufflevector(a, b, EACH(f))
#else
#define SHUFFLE(a, b, f) __builtin_shuffle(a, b, (bits){EACH(f)})
#endif
/* Lanes with the bit of the distance set come from the second vector. */
#define KEEP(l, distance) ((l) + ((l) & distance ? LANES : 0))
#define CROSS(l, distance) (KEEP(l, distance) ^ distance)
#define KEEP_1(l) KEEP(l, 1)
#define CROSS_1(l) CROSS(l, 1)
#define KEEP_2(l) KEEP(l, 2)
#define CROSS_2(l) CROSS(l, 2)
#define FOLD(a, b, distance) (SHUFFLE(a, b, KEEP_##distance) + SHUFFLE(a, b, CROSS_##distance))

INLINE void add_quad(vec *quad, const vec *x) {
    vec low = FOLD(x[0], x[1], 1), high = FOLD(x[2], x[3], 1);
#if LANES == 2
    quad[0] += low, quad[1] += high;
#else
    quad[0] += FOLD(low, high, 2);
#endif
}

/* This and the next read up to three rows too many, whose sums have no target. */
STEP(step_total) {
    for (word j = 0; j < a[0]; j += 4) {
        const vec *x = AT(a[2] + j);
        vec sum[4];
        UNROLL for (int r = 0; r < 4; r++) {
            sum[r] = x[r * ROW];
            UNROLL for (int v = 1; v < ROW; v++) sum[r] += x[r * ROW + v];
        }
        add_quad(t->sums + (a[1] + j / 4) * (QUAD / LANES), sum);
    }
}

INLINE void outer_block(int rows, const tile *t, const word *a, word i, word j) {
    word quads = (a[1] + 3) / 4;
    vec sum[3][4] = {{{0}}};
    for (const word *pair = a + 4; pair < a + 4 + 2 * a[3]; pair += 2) {
        const vec *x = AT(pair[0] + i), *y = AT(pair[1] + j);
        UNROLL for (int v = 0; v < ROW; v++) {
            vec left[3];
            BLOCK(r, rows, 3) left[r] = held(x[r * ROW + v]);
            UNROLL for (int c = 0; c < 4; c++) {
                vec right = held(y[c * ROW + v]);
                BLOCK(r, rows, 3) sum[r][c] = held(sum[r][c] + left[r] * right);
            }
        }
    }
    BLOCK(r, rows, 3)
        add_quad(t->sums + (a[2] + (i + r) * quads + j / 4) * (QUAD / LANES), sum[r]);
}

STEP(step_outer) {
    /* So many rows of the second factors stay in the first-level cache while the others pass. */
    word k = a[0], n = a[1], span = 4 + 3072 / (a[3] * ROW * VECTOR_BYTES) * 4;
    for (word first = 0; first < n; first += span) {
        word last = MIN(first + span, n), i = 0;
        for (; i + 3 <= k; i += 3)
            for (word j = first; j < last; j += 4) outer_block(3, t, a, i, j);
        for (word j = first; j < last && k - i == 2; j += 4) outer_block(2, t, a, i, j);
        for (word j = first; j < last && k - i == 1; j += 4) outer_block(1, t, a, i, j);
    }
}

/* The gradient at each point. A target is twice its row, plus one to add to it, or negative. */

INLINE real *destination(const tile *t, word target) {
    return t->call->gradient + (target >> 1) * t->call->gradient_stride + t->start;
}

INLINE void emit(const tile *t, word target, const vec *row) {
    if (target >= 0) write_row(t, destination(t, target), row, target & 1);
}

STEP(step_clear_rows) {
    static const vec zeros[ROW];
    for (word j = 0; j < a[0]; j++) emit(t, a[1 + j], zeros);
}

STEP(step_total_rows) {
    for (word j = 0; j < a[0]; j++) emit(t, a[2 + j], AT(a[1] + j));
}

STEP(step_outer_rows) {
    const word *pairs = a + 3, *end = pairs + 2 * a[2], *target = end;
    const word *last = target + a[0] * a[1] - 1;
    for (word i = 0; i < a[0]; i++)
        for (word j = 0; j < a[1]; j++) {
            vec sum[ROW] = {{0}};
            for (const word *pair = pairs; pair < end; pair += 2)
                UNROLL for (int v = 0; v < ROW; v++)
                    sum[v] += AT(pair[0] + i)[v] * AT(pair[1] + j)[v];
            /* The rows lie too far apart for the processor to foresee them. */
            const char *soon = (char *)destination(t, target[MIN(16, last - target)]);
            UNROLL for (int at = 0; at <= ROW * VECTOR_BYTES; at += 64)
                __builtin_prefetch(soon + at, 1);
            emit(t, *target++, sum);
        }
}

/* The driver. Threads take groups of tiles as they come free, but each group has its own sums, so
   the result does not depend on who took which. */

typedef struct {
    job base;
    const program *program;
    const call *call;
    real *table, *sums, *arenas;
    _Atomic word next;
} sweep;

/* Groups get smaller, so that the threads finish at nearly the same time. */
static word first_tile(word group, word groups, word tiles) {
    return tiles - tiles * (groups - group) * (groups - group) / (groups * groups);
}

static void run_groups(job *base, word thread) {
    sweep *s = (sweep *)base;
    const program *p = s->program;
    word tiles = (s->call->points + TILE - 1) / TILE, groups = s->call->groups;
    tile t = {(vec *)s->arenas + thread * p->arena_rows * ROW, s->table, 0, s->call, 0, 0};
    for (word group; (group = s->next++) < groups;) {
        t.sums = __builtin_memset(s->sums + group * p->sum_size, 0, p->sum_size * sizeof(real));
        word end = first_tile(group + 1, groups, tiles);
        for (word i = first_tile(group, groups, tiles); i < end; i++) {
            t.start = i * TILE;
            t.count = MIN(TILE, s->call->points - t.start);
            for (const word *at = p->code; at < p->code + p->code_size; at += 2 + at[1])
                ((void (*)(const tile *, const word *))at[0])(&t, at + 2);
        }
    }
}

/* The scratch holds each group's sums, each thread's arena, and the table. */
void run(const program *p, const call *c) {
    sweep s = {{run_groups, c->threads}, p, c, 0, c->scratch, 0, 0};
    s.arenas = s.sums + c->groups * p->sum_size;
    s.table = s.arenas + c->threads * p->arena_rows * TILE;
    for (word i = 0; i < p->table_size; i++) s.table[i] = c->uniforms[p->table_index[i]];
    share(&s.base);
    word vectors = p->sum_size / LANES;
    vec *sums = (vec *)s.sums;
    for (word group = 1; group < c->groups; group++)
        for (word i = 0; i < vectors; i++) sums[i] += sums[group * vectors + i];
    for (word i = 0; i < p->sum_size / QUAD * 4; i++) {
        real sum = 0;
        UNROLL for (int l = 0; l < QUAD; l += 4) sum += s.sums[i / 4 * QUAD + i % 4 + l];
        if (p->sum_targets[i] >= 0) c->gradient[p->sum_targets[i]] += sum;
    }
}

const word tile_points = TILE, quad_size = QUAD;
