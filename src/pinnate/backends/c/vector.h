/* The machine's widest vector, in GCC's and Clang's notation. REAL_BYTES is 4 or 8. */

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#define LANES (VECTOR_BYTES / REAL_BYTES)

/* The vectors in a row: one feature at all the points of a tile. */
#define ROW 6
#define TILE (ROW * LANES)

#if REAL_BYTES == 8
typedef double real;
typedef __UINT64_TYPE__ real_bits;
#define BY_PRECISION(single, twice) twice
#define LIBM(name) __builtin_##name
#else
typedef float real;
typedef __UINT32_TYPE__ real_bits;
#define BY_PRECISION(single, twice) single
#define LIBM(name) __builtin_##name##f
#endif

typedef __INT64_TYPE__ word;
typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(REAL_BYTES)));
typedef real_bits bits __attribute__((vector_size(VECTOR_BYTES)));

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

/* What a step works on. A step is a function of this and of its arguments, a list of words. */
typedef struct {
    vec *arena;
    const real *table; /* the numbers that are the same at every point */
    vec *sums;         /* the gradient, partly summed over the lanes */
    const struct call *call;
    word start, count; /* the points of the tile */
} tile;

INLINE vec splat(real x) { return x - (vec){0}; }

#define SELECT(mask, yes, no) ((vec)(((bits)(mask) & (bits)(yes)) | (~(bits)(mask) & (bits)(no))))

/* Like NumPy's, these give NaN if either operand is NaN. */
INLINE vec pn_maximum(vec a, vec b) { return SELECT((a > b) | (a != a), a, b); }
INLINE vec pn_minimum(vec a, vec b) { return SELECT((a < b) | (a != a), a, b); }
