// D = A * B + C on plain matrices, by fused multiply-adds or as an H100's tensor cores do.
#pragma once
#include "floats.h"

typedef double Four __attribute__((ext_vector_type(4)));

// A has 16 rows of `depth` values, B has `depth` rows of `columns`, and the others have 16 rows of `columns`.
typedef struct {
    _Alignas(64) double b[64 * 8];
    double sums[256];
    float tile[256], spare[256];
    u32 a_words[128], b_words[128], tile_words[256];
    s32 b_exponents[16][8];
    const double *a;
    u32 depth, columns;
} Work;

_Static_assert(sizeof(Work) <= sizeof((Machine *)0)->scratch, "the scratch area is too small");

// Four rows and eight columns at a time.
static void multiply(Work *w) {
#pragma clang fp contract(fast)  // the products are exact, so fusing changes nothing
    u64 depth = w->depth, columns = w->columns;
    for (u64 n = 0; n < columns; n += 8)
        for (u64 row = 0; row < 16; row += 4) {
            Four sums[8];
#pragma unroll
            for (int i = 0; i < 8; i++) sums[i] = 0;
#pragma unroll 4
            for (u64 k = 0; k < depth; k++)
#pragma unroll
                for (int i = 0; i < 8; i++) sums[i] += w->a[(row + i / 2) * depth + k] * ((const Four *)&w->b[k * columns + n])[i % 2];
#pragma unroll
            for (int i = 0; i < 8; i++) ((Four *)&w->sums[(row + i / 2) * columns + n])[i % 2] = sums[i];
        }
}

// `amd`'s rule for tf32, which no WMMA takes: a fused multiply-add for each k, in order.
static void fused_product(Work *w) {
    for (u32 row = 0; row < 16; row++)
        for (u32 k = 0; k < w->depth; k++)
            EACH(n, 8) w->tile[8 * row + n] = __builtin_fmaf(w->a[row * w->depth + k], w->b[8 * k + n], w->tile[8 * row + n]);
}

INLINE s32 exponent_of(float x, s32 least) { return x == 0 ? -4096 : MAX((s32)(float_bits(x) << 1 >> 24) - 127, least); }

// One step of an H100's tensor core over the k in `ks`: each term is cut to 25 bits below the largest exponent, and
// then they are added.
static void hopper_step(Work *w, const u8 *ks, u32 count, s32 least_exponent, int c_type, int d_type) {
    for (u32 k = 0; k < count; k++) EACH(n, 8) w->b_exponents[k][n] = exponent_of(w->b[8 * ks[k] + n], least_exponent);
    for (u32 row = 0; row < 16; row++) {
        const double *a = &w->a[row * w->depth];
        float *tile = &w->tile[8 * row];
        s32 top[8];
        double scale[8], sum[8];
        EACH(n, 8) top[n] = MAX(exponent_of(tile[n], 1 - bias(c_type)), -400);
        for (u32 k = 0; k < count; k++) {
            s32 exponent = exponent_of(a[ks[k]], least_exponent);
            EACH(n, 8) top[n] = MAX(top[n], exponent + w->b_exponents[k][n]);
        }
        EACH(n, 8) scale[n] = power_of_two(25 - top[n]), sum[n] = __builtin_trunc(tile[n] * scale[n]);
        for (u32 k = 0; k < count; k++) EACH(n, 8) sum[n] += __builtin_trunc(a[ks[k]] * w->b[8 * ks[k] + n] * scale[n]);
        EACH(n, 8) w->sums[8 * row + n] = sum[n] / scale[n];
    }
    if (d_type == F16) EACH(i, 128) w->tile[i] = widen(F16, narrow_double(F16, RN, w->sums[i])) + 0.0f;
    else EACH(i, 128) w->tile[i] = (__builtin_fabs(w->sums[i]) < 0x1p128 ? to_float(RZ, w->sums[i]) : (float)w->sums[i]) + 0.0f;
}

// An H100 runs FP8 as two f16 steps from zero, over the low and then the high half of each word, and adds C last.
static void hopper_product(Work *w, int a_type, int c_type, int d_type) {
    u8 ks[16];
    if (a_type != E4M3 && a_type != E5M2) {
        for (u32 k = 0; k < w->depth; k++) ks[k] = k;
        return hopper_step(w, ks, w->depth, 1 - bias(a_type), c_type, d_type);
    }
    EACH(i, 128) w->spare[i] = w->tile[i], w->tile[i] = 0;
    for (u32 half = 0; half < 2; half++) {
        for (u32 k = 0; k < w->depth / 2; k++) ks[k] = k / 2 * 4 + 2 * half + k % 2;
        hopper_step(w, ks, w->depth / 2, 1 - bias(F16), d_type, d_type);
    }
    EACH(i, 128) w->tile[i] += w->spare[i];
}
