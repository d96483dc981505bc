// How gfx11 and gfx12 add up a WMMA: in steps that cut their terms to a common unit, and then round. The rules and
// their sources are in docs/internals/executor.md.
//
// `wmma_element` states the rules for any input. The rest gives the same results eight at a time, for ordinary numbers.
#pragma once
#include "floats.h"

typedef float Floats __attribute__((ext_vector_type(8), aligned(4)));
typedef s32 Ints __attribute__((ext_vector_type(8), aligned(4)));

#define FLOATS(pointer) (*(Floats *)(pointer))
#define INTS(pointer) (*(Ints *)(pointer))
#define UNROLLED _Pragma("unroll")

// A's rows or B's columns, which are both called lines. k is in the order in which the hardware takes it.
typedef struct {
    _Alignas(64) float value[16][16];  // [k][line]
    s32 exponent[16][16];              // as stored, so a subnormal has its format's lowest; see `EXPONENT_ZERO`
    // Of each line. A size is at least 2^exponent, and `largest` is infinite unless the whole line is ordinary.
    float total[16], largest[16], grain[16];
} Factor;

// `group` is the number of products in one register. `accumulator` is what each step rounds to.
typedef struct { u32 generation, group, accumulator; } Adder;

enum {
    EXPONENT_FIELD = 0x7f800000,
    // A factor's exponent sits where a float's does, and the sum of two is the float 2^(E - 24): their product's unit.
    EXPONENT_ZERO = (127 - 24) << 22,
    NO_EXPONENT = -(128 << 23),
    // Within these bounds, no product, unit or sum leaves the normal floats.
    LEAST_FACTOR = (127 - 40) << 23, MOST_FACTOR = (127 + 40) << 23,
    LEAST_SUM = (127 - 90) << 23, MOST_SUM = (127 + 100) << 23,
};

INLINE Ints bits_of(Floats x) { return __builtin_bit_cast(Ints, x); }
INLINE Floats floats_of(Ints x) { return __builtin_bit_cast(Floats, x); }
INLINE Ints larger(Ints a, Ints b) { return __builtin_elementwise_max(a, b); }
INLINE Ints smaller(Ints a, Ints b) { return __builtin_elementwise_min(a, b); }
INLINE Ints truncated(Floats x) { return __builtin_convertvector(x, Ints); }
INLINE Ints floored(Floats x) { return truncated(__builtin_elementwise_floor(x)); }
INLINE Floats inverse_of(Ints power) { return floats_of((254 << 23) - power); }

INLINE u32 lanes_where(Ints condition) {
    typedef _Bool Bits __attribute__((ext_vector_type(8)));
    return __builtin_bit_cast(u8, __builtin_convertvector(condition < 0, Bits));
}

// Fills in a factor whose values are there. `least` is the exponent of its format's subnormals.
static void measure_factor(Factor *f, u32 lines, s32 least) {
    for (u32 n = 0; n < lines; n += 8) {
        Floats total = 0;
        Ints largest = 0, below_grain = 0x7fffffff;
        for (u32 k = 0; k < 16; k++) {
            Ints size = bits_of(FLOATS(&f->value[k][n])) & 0x7fffffff, is_zero = size == 0;
            Ints raised = larger(size, (least + 127) << 23) & ~is_zero;
            Ints lowest_bit = bits_of(floats_of(size) - floats_of(size & (size - 1)));  // or a little less
            INTS(&f->exponent[k][n]) = is_zero ? NO_EXPONENT : (raised & EXPONENT_FIELD) + (EXPONENT_ZERO - (127 << 23));
            total += floats_of(raised);
            largest = larger(largest, raised);
            below_grain = smaller(below_grain, (lowest_bit - 1) & 0x7fffffff);
        }
        Ints grain = smaller(below_grain, MOST_FACTOR) + 1;
        FLOATS(&f->total[n]) = total;
        INTS(&f->largest[n]) = (largest >= MOST_FACTOR) | (grain < LEAST_FACTOR) ? EXPONENT_FIELD : largest;
        INTS(&f->grain[n]) = grain;
    }
}

// One element

enum { NO_UNIT = -1000 };

typedef struct { double value; int unit; } Term;

INLINE int leading_exponent(double x) { return x == 0 ? NO_UNIT : (int)(double_bits(x) << 1 >> 53) - 1023; }
INLINE double without_subnormal(double x) { return __builtin_fabs(x) < 0x1p-126 ? 0 * x : x; }
INLINE double floor_to(double x, int unit) { return __builtin_floor(x * power_of_two(-unit)) * power_of_two(unit); }

// A term against C's sign is complemented where it should be negated, which takes a unit from it even if it is zero.
INLINE double gfx11_step(const Term *products, double c, int unit) {
    unit = MAX(unit, MAX(products[0].unit, products[1].unit));
    if (unit <= NO_UNIT) return 0;
    double total = floor_to(__builtin_fabs(c), unit);
    for (int i = 0; i < 2; i++) {
        double size = floor_to(__builtin_fabs(products[i].value), unit);
        total += (double_bits(products[i].value) ^ double_bits(c)) >> 63 ? -size - power_of_two(unit) : size;
    }
    return double_bits(c) >> 63 ? -total : total;
}

INLINE double gfx12_step(const Term *products, u32 group, double c, int unit) {
    double sums[2] = {0, 0};
    for (int i = 0; i < 2; i++, products += group) {
        int own = NO_UNIT;
        for (u32 k = 0; k < group; k++) own = MAX(own, products[k].unit);
        for (u32 k = 0; k < group; k++) sums[i] += floor_to(products[k].value, own);
        unit = MAX(unit, own);
    }
    if (unit > -126 && __builtin_fabs(c) < power_of_two(unit)) c = 0;
    return floor_to(c, unit) + floor_to(sums[0], unit) + floor_to(sums[1], unit);
}

// One step on finite numbers.
INLINE u32 finite_step(Adder adder, const Term *products, double c) {
    int least = adder.accumulator == F16 ? -14 : adder.generation == 12 ? -126 : NO_UNIT;
    if (adder.generation == 11) c = without_subnormal(c);
    int unit = MAX(leading_exponent(c), least) - 26;
    double sum = adder.generation == 11 ? gfx11_step(products, c, unit) : gfx12_step(products, adder.group, c, unit);
    if (adder.accumulator == F16) return float_bits(widen(F16, round_double(F16, RN, sum)) + 0.0f);
    // gfx11 rounds as if exponents had no lower end, and then drops what is not normal.
    if (adder.generation == 11 && __builtin_fabsf((float)(sum * 0x1p64)) < 0x1p-62f) return 0;
    return float_bits((float)sum + 0.0f) & (adder.accumulator == BF16 ? 0xffff0000 : ALL);
}

// C and the result are floats, whatever the accumulator: a 16-bit NaN's payload is at the top of theirs.
OUTLINE u32 wmma_element(Adder adder, const Factor *a, const Factor *b, u32 row, u32 column, u32 c) {
    u32 count = adder.generation == 11 ? 2 : 2 * adder.group;
    u32 from_nan = adder.accumulator == F16 ? 0xffc7a000 : adder.accumulator == BF16 ? 0xfffd0000 : 0xffc00a3d;
    u32 invalid = adder.group == 4 ? from_nan : 0xffc00000;
    for (u32 first = 0; first < 16; first += count) {
        Term products[8];
        double plain = 0, before = as_float(c);
        int has_nan = 0;
        for (u32 i = 0; i < count; i++) {
            double x = a->value[first + i][row], y = b->value[first + i][column];
            s64 unit = (s64)a->exponent[first + i][row] + b->exponent[first + i][column];
            if (adder.generation == 11) x = without_subnormal(x), y = without_subnormal(y);
            products[i] = (Term){x * y, x * y == 0 ? NO_UNIT : (unit >> 23) - 127};
            has_nan |= x != x || y != y;
            plain += x * y;
        }
        if (has_nan) c = from_nan;
        else if (plain != plain) c = invalid;
        else if (before != before) c |= 0x400000;
        else if (!is_finite(plain + before)) c = plain == -before ? invalid : float_bits(plain + before);
        else c = finite_step(adder, products, before);
    }
    return c;
}

// Eight elements of a row. `tile` has 16 rows of `columns`.

// There is no short cut here: what a step loses depends on the signs, even where the true sum would fit.
INLINE void gfx11_tile(const Factor *a, const Factor *b, float *tile, u32 columns) {
#pragma clang fp contract(fast)  // every product is exact
    for (u32 n = 0; n < columns; n += 8)
        for (u32 k = 0; k < 16; k += 2) {
            Floats b0 = FLOATS(&b->value[k][n]), b1 = FLOATS(&b->value[k + 1][n]);
            Ints e0 = INTS(&b->exponent[k][n]), e1 = INTS(&b->exponent[k + 1][n]);
#pragma unroll 2
            for (u64 row = 0; row < 16; row++) {
                Floats c = FLOATS(tile + row * columns + n);
                Ints of_products = larger(e0 + a->exponent[k][row], e1 + a->exponent[k + 1][row]);
                Ints of_c = larger(bits_of(c) & EXPONENT_FIELD, 26 << 23) - (26 << 23);
                Ints unit = larger(of_products, of_c) | (bits_of(c) & (s32)0x80000000);  // with C's sign
                Floats scale = inverse_of(unit), p0 = b0 * a->value[k][row] * scale, p1 = b1 * a->value[k + 1][row] * scale;
                Ints total = truncated(c * scale) + (truncated(p0) + (bits_of(p0) >> 31)) + (truncated(p1) + (bits_of(p1) >> 31));
                FLOATS(tile + row * columns + n) = __builtin_convertvector(total, Floats) * floats_of(unit) + 0.0f;
            }
        }
}

INLINE Floats gfx12_row(u32 group, const Factor *a, const Factor *b, u64 row, u64 n, Floats c) {
    for (u32 first = 0; first < 16; first += 2 * group) {
        Ints own[2], sums[2];
        UNROLLED for (u32 i = 0; i < 2; i++) {
            u32 start = first + i * group;
            own[i] = 1 << 23;
            sums[i] = 0;
            UNROLLED for (u32 k = 0; k < group; k++)
                own[i] = larger(own[i], INTS(&b->exponent[start + k][n]) + a->exponent[start + k][row]);
            UNROLLED for (u32 k = 0; k < group; k++)
                sums[i] += floored(FLOATS(&b->value[start + k][n]) * a->value[start + k][row] * inverse_of(own[i]));
        }
        Ints unit = larger(larger(own[0], own[1]), (bits_of(c) & EXPONENT_FIELD) - (26 << 23));
        Ints total = floored(c * inverse_of(unit)) & ((bits_of(c) & 0x7fffffff) >= unit);
        UNROLLED for (u32 i = 0; i < 2; i++) total += sums[i] >> smaller((unit - own[i]) >> 23, 31);
        c = __builtin_convertvector(total, Floats) * floats_of(unit);
    }
    return c;
}

// No partial sum can pass `reach`. If every term is a multiple of the last place of that, then no step loses a bit.
INLINE int is_exact(const Factor *a, const Factor *b, u64 row, u64 n, Floats c) {
    Floats size = __builtin_elementwise_abs(c), reach = FLOATS(&b->largest[n]) * a->total[row] + size;
    Floats power = floats_of(bits_of(reach) & EXPONENT_FIELD);
    return lanes_where((FLOATS(&b->grain[n]) * a->grain[row] >= power * 0x1p-23f) & (size + power - power == size)) == 0xff;
}

INLINE void gfx12_tile(u32 group, const Factor *a, const Factor *b, float *tile, u32 columns) {
#pragma clang fp contract(fast)  // these sums are used only where they are exact
    for (u32 n = 0; n < columns; n += 8)
        for (u64 top = 0; top < 16; top += 8) {
            float *rows = tile + top * columns + n;
            Floats sums[8];
            u32 inexact = 0;
            UNROLLED for (u32 i = 0; i < 8; i++) inexact |= !is_exact(a, b, top + i, n, FLOATS(rows + i * columns)) << i;
            if (inexact != 0xff) {
                UNROLLED for (u32 i = 0; i < 8; i++) sums[i] = FLOATS(rows + i * columns) + 0.0f;
                for (u32 k = 0; k < 16; k++)
                    UNROLLED for (u32 i = 0; i < 8; i++) sums[i] += FLOATS(&b->value[k][n]) * a->value[k][top + i];
                UNROLLED for (u32 i = 0; i < 8; i++) if (!(inexact >> i & 1)) FLOATS(rows + i * columns) = sums[i];
            }
            EACH_BIT(i, inexact) FLOATS(rows + i * columns) = gfx12_row(group, a, b, top + i, n, FLOATS(rows + i * columns));
        }
}

INLINE Ints is_rare_sum(Ints c) {
    Ints size = c & 0x7fffffff;
    return (size >= MOST_SUM) | ((size < LEAST_SUM) & (size != 0));
}

// tile = A x B + tile, for 8 or 16 columns. `before` is room for a copy of the tile.
OUTLINE void wmma_tile(Adder adder, const Factor *a, const Factor *b, float *tile, float *before, u32 columns) {
    Ints rare = adder.accumulator == F32 ? 0 : -1;
    rare |= (INTS(a->largest) == EXPONENT_FIELD) | (INTS(a->largest + 8) == EXPONENT_FIELD);
    for (u32 n = 0; n < columns; n += 8) rare |= INTS(b->largest + n) == EXPONENT_FIELD;
    for (u32 i = 0; i < 16 * columns; i += 8) rare |= is_rare_sum(INTS(before + i) = INTS(tile + i));

    if (adder.generation == 11) gfx11_tile(a, b, tile, columns);
    else if (adder.group == 4) gfx12_tile(4, a, b, tile, columns);
    else gfx12_tile(2, a, b, tile, columns);

    if (!lanes_where(rare)) return;
    for (u32 i = 0; i < 16 * columns; i += 8) {
        u32 row = i / columns, n = i % columns;
        rare = is_rare_sum(INTS(before + i)) | (INTS(b->largest + n) == EXPONENT_FIELD);
        EACH_BIT(l, adder.accumulator == F32 && is_finite(a->largest[row]) ? lanes_where(rare) : 0xff)
            ((u32 *)tile)[i + l] = wmma_element(adder, a, b, row, n + l, ((u32 *)before)[i + l]);
    }
}
