/* Vector primitives on GCC and Clang's vector types: all that the kernels know of the CPU.
 * The build sets VECTOR_BYTES, REGISTERS and REAL_BYTES for each compiled module. */
#include <float.h>
#include <stdint.h>
#include <string.h>
#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* A tile's accumulators stay in registers only if its constant bounds are propagated by inlining. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
#define PRIMITIVE static CYTHON_INLINE

#if REAL_BYTES == 4
typedef float real;
typedef uint32_t word;
#define BY_PRECISION(single, double_) single
#else
typedef double real;
typedef uint64_t word;
#define BY_PRECISION(single, double_) double_
#endif
#define EPSILON BY_PRECISION(FLT_EPSILON, DBL_EPSILON)
#define MIN_NORMAL BY_PRECISION(FLT_MIN, DBL_MIN)
#define MANTISSA_BITS BY_PRECISION(23, 52)
#define EXPONENT_BIAS BY_PRECISION(127, 1023)
#define LANES (VECTOR_BYTES / REAL_BYTES)

/* Tile shapes that fill the register file. */
#define TILE_ROWS 6
#define TILE_VECTORS (REGISTERS / 8)
#define DOT_ROWS (REGISTERS == 32 ? 6 : 3)
#define DOT_COLUMNS (LANES < 4 ? LANES : 4)

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef word bits __attribute__((vector_size(VECTOR_BYTES)));
typedef real unaligned_vec __attribute__((vector_size(VECTOR_BYTES), aligned(REAL_BYTES)));
typedef real unaligned_head __attribute__((vector_size(DOT_COLUMNS * REAL_BYTES), aligned(REAL_BYTES)));

#define EACH_2(f, d, i) f(d, i), f(d, i + 1)
#define EACH_4(f, d, i) EACH_2(f, d, i), EACH_2(f, d, i + 2)
#define EACH_8(f, d, i) EACH_4(f, d, i), EACH_4(f, d, i + 4)
#if LANES == 2
#define EACH_LANE(f, d) EACH_2(f, d, 0)
#elif LANES == 4
#define EACH_LANE(f, d) EACH_4(f, d, 0)
#elif LANES == 8
#define EACH_LANE(f, d) EACH_8(f, d, 0)
#else
#define EACH_LANE(f, d) EACH_8(f, d, 0), EACH_8(f, d, 8)
#endif
#define BROADCAST_LANE(x, i) x
#define LANE_INDEX(x, i) i

PRIMITIVE vec load(const real *p) { return *(const unaligned_vec *)p; }
PRIMITIVE void store(real *p, vec v) { *(unaligned_vec *)p = v; }
typedef double unaligned_doubles __attribute__((vector_size(LANES * 8), aligned(8)));
/* Scales before it rounds, so the doubles may lie outside the range of `real`. */
PRIMITIVE vec load_scaled_doubles(const double *p, double scale) {
    return __builtin_convertvector(*(const unaligned_doubles *)p * scale, vec);
}
PRIMITIVE vec splat(real x) { return (vec){EACH_LANE(BROADCAST_LANE, x)}; }
PRIMITIVE vec get_lane_indices(void) { return (vec){EACH_LANE(LANE_INDEX, 0)}; }
PRIMITIVE void prefetch(const void *p) { __builtin_prefetch(p, 0, 2); }

/* Adds the first DOT_COLUMNS lanes of v to memory. */
PRIMITIVE void add_leading_lanes(real *p, vec v) {
    union { vec whole; unaligned_head head; } parts = {v};
    *(unaligned_head *)p += parts.head;
}

/* a > b ? if_true : if_false, lane by lane. */
PRIMITIVE vec select_greater(vec a, vec b, vec if_true, vec if_false) {
#if defined(__AVX512F__) && VECTOR_BYTES == 64
    return BY_PRECISION(_mm512_mask_blend_ps, _mm512_mask_blend_pd)(
        BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(a, b, _CMP_GT_OQ), if_false, if_true);
#else
    bits mask = (bits)(a > b);
    return (vec)((mask & (bits)if_true) | (~mask & (bits)if_false));
#endif
}

/* The lane-wise maximum; b where a is NaN. */
PRIMITIVE vec vmax(vec a, vec b) {
#if defined(__AVX512F__) && VECTOR_BYTES == 64
    return BY_PRECISION(_mm512_max_ps, _mm512_max_pd)(a, b);
#elif defined(__AVX__) && VECTOR_BYTES == 32
    return BY_PRECISION(_mm256_max_ps, _mm256_max_pd)(a, b);
#elif defined(__x86_64__) && VECTOR_BYTES == 16
    return BY_PRECISION(_mm_max_ps, _mm_max_pd)(a, b);
#elif defined(__aarch64__) && VECTOR_BYTES == 16
    return BY_PRECISION(vmaxnmq_f32, vmaxnmq_f64)(a, b);
#else
    return select_greater(a, b, a, b);
#endif
}

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (bits){__VA_ARGS__})
#endif
#define LOWER(d, i) (((i) & (d) ? (i) - (d) + LANES : (i)) % (2 * LANES))
#define UPPER(d, i) (((i) & (d) ? (i) + LANES : (i) + (d)) % (2 * LANES))
#define EXCHANGE(d) case d: \
    *a = SHUFFLE(x, y, EACH_LANE(LOWER, d)); *b = SHUFFLE(x, y, EACH_LANE(UPPER, d)); break;

/* One butterfly stage: swaps a's odd runs of `distance` lanes with b's even runs. */
PRIMITIVE void exchange_lanes(vec *a, vec *b, int distance) {
    vec x = *a, y = *b;
    switch (distance) { EXCHANGE(1) EXCHANGE(2) EXCHANGE(4) EXCHANGE(8) }
}

/* Returns m in [sqrt(1/2), sqrt(2)) and sets e so that a positive normal x is m * 2^e. */
PRIMITIVE vec split_exponent(vec x, vec *e) {
    const word unit = (word)1 << MANTISSA_BITS;
    const bits lowest = (bits)splat((real)0.7071067811865476);
    bits shifted = (bits)x + ((bits)splat(1) - lowest);
    *e = (vec)((shifted >> MANTISSA_BITS) | (bits)splat(unit)) - splat(unit + EXPONENT_BIAS);
    return (vec)((shifted & (unit - 1)) + lowest);
}

/* Sets n to the integer nearest x, and returns 2^n. */
PRIMITIVE vec round_to_power_of_two(vec x, vec *n) {
    const vec magic = splat(((word)3 << (MANTISSA_BITS - 1)) + EXPONENT_BIAS);
    vec sum = x + magic;
    *n = sum - magic;
    return (vec)((bits)sum << MANTISSA_BITS);
}

/* This thread's floating-point mode, and the bits in it that flush subnormal numbers to zero. */
#if defined(__x86_64__)
#define FLUSH_TO_ZERO 0x8040
PRIMITIVE uint64_t get_float_mode(void) { return _mm_getcsr(); }
PRIMITIVE void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
#define FLUSH_TO_ZERO (1 << 24)
PRIMITIVE uint64_t get_float_mode(void) { uint64_t m; __asm__ volatile("mrs %0, fpcr" : "=r"(m)); return m; }
PRIMITIVE void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#define FLUSH_TO_ZERO 0
PRIMITIVE uint64_t get_float_mode(void) { return 0; }
PRIMITIVE void set_float_mode(uint64_t mode) { (void)mode; }
#endif

#if defined(__x86_64__)
#define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define HAS_AVX512 (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && \
                    __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
#else
#define HAS_AVX2 0
#define HAS_AVX512 0
#endif
