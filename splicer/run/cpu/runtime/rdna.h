// RDNA's instructions that take more than one expression, for splicer/run/rdna/operations.py.
#pragma once
#include "functions.h"
#include "integers.h"

// Bits of MODE. The first two are for f32, and two places up for f16 and f64, as the rounding below them is.
enum {
    KEEPS_SUBNORMAL_INPUTS = 1 << 4, KEEPS_SUBNORMAL_RESULTS = 1 << 5,
    CLAMPS_NAN = 1 << 8, SIGNALS_NAN = 1 << 9, HALVES_SATURATE = 1 << 23,
};

INLINE int rounding_of(u32 field) { return (field & 3) == 0 ? RN : (field & 3) == 1 ? RP : (field & 3) == 2 ? RM : RZ; }

// The e for which |x| / 2^e lies in [0.5, 1).
INLINE s32 binade_of(double x) {
    int is_tiny = __builtin_fabs(x) < 0x1p-1000;
    return (s32)(double_bits(is_tiny ? x * 0x1p100 : x) << 1 >> 53) - (is_tiny ? 1122 : 1022);
}

// x * 2^exponent. For a type narrower than a double it is exact, or so far out of range as makes no difference.
INLINE double shifted(int how, int fraction, double x, s32 exponent) {
    if (fraction < 52) return x * power_of_two(clamp(exponent, -400, 400));
    if (x == 0 || !is_finite(x)) return x;
    s32 from = binade_of(x), to = clamp((s64)from + exponent, -1200, 1200);
    double mantissa = x * power_of_two(-from / 2) * power_of_two(-from - -from / 2);
    return as_double(double_mul(how, double_bits(mantissa * power_of_two(to / 2)), double_bits(power_of_two(to - to / 2))));
}

// (a * b + c) * scale, so that the whole is rounded only once.
INLINE double scaled_fma(int fraction, double a, double b, double c, double scale) {
    if (fraction < 52) return odd_sum(a * b, c) * scale;
    double nearest = __builtin_fma(a, b, c), result = nearest * scale;
    if (scale > 1 || __builtin_fabs(nearest - result / scale) != 0x1p-1074 / scale / 2) return result;
    return (nearest + residual_sign(a, b, c, nearest) * (0x1p-1074 / scale / 2)) * scale;  // a tie, unless it was rounded
}

#define NAMED(name) name##_f16
#define WORD u32
#define SIGNED s32
#define VALUE float
#define FRACTION 10
#define EXPONENT 5
#define MODE_SHIFT 2
#define WIDENED(x) widen(F16, x)
#define ROUNDED(how, x) round_double(F16, how, x)
#define SUM(how, a, b) float_add(F16, how, a, b)
#define PRODUCT(how, a, b) float_mul(F16, how, a, b)
#define FUSED(how, a, b, c) ((how) == RN ? float_fma(F16, RN, a, b, c) : rounded_sum(F16, how, widen(F16, a) * widen(F16, b), widen(F16, c)))
#include "rdna_float_rules.h"

#define NAMED(name) name##_f32
#define WORD u32
#define SIGNED s32
#define VALUE float
#define FRACTION 23
#define EXPONENT 8
#define MODE_SHIFT 0
#define WIDENED(x) as_float(x)
#define ROUNDED(how, x) round_double(F32, how, x)
#define SUM(how, a, b) float_add(F32, how, a, b)
#define PRODUCT(how, a, b) float_mul(F32, how, a, b)
#define FUSED(how, a, b, c) float_fma(F32, how, a, b, c)
#include "rdna_float_rules.h"

#define NAMED(name) name##_f64
#define WORD u64
#define SIGNED s64
#define VALUE double
#define FRACTION 52
#define EXPONENT 11
#define MODE_SHIFT 2
#define WIDENED(x) as_double(x)
#define ROUNDED(how, x) double_bits(x)
#define SUM(how, a, b) double_add(how, a, b)
#define PRODUCT(how, a, b) double_mul(how, a, b)
#define FUSED(how, a, b, c) double_fma(how, a, b, c)
#include "rdna_float_rules.h"

// Rounded once. The hardware cuts its terms first, as a step of WMMA does, and may differ in the last place.
INLINE u32 dot_of_halves(u32 a, u32 b, u32 c) {
    double low = (double)widen(F16, a & 0xffff) * widen(F16, b & 0xffff), high = (double)widen(F16, a >> 16) * widen(F16, b >> 16);
    return float_bits((float)(low + high + as_float(c)));
}

// Conversions. A NaN keeps its sign and the top of its payload.

INLINE u32 f32_of_f16(u32 mode, u32 a) {
    return is_nan(F16, a) ? (a & 0x8000) << 16 | 0x7fc00000 | (a & 0x3ff) << 13 : float_bits(value_f16(mode, a));
}

INLINE u32 f16_of_f32(u32 mode, u32 a) {
    u32 special = (a & 0x7f800000) == 0x7f800000 ? (a >> 16 & 0x8000) | 0x7c00 | (a >> 13 & 0x3ff) | is_nan(F32, a) << 9 : 0;
    return result_f16(mode, narrow(F16, rounding_of(mode >> 2), value_f32(mode, a)), special, 0, 0);
}

INLINE u32 f16_toward_zero(u32 mode, u32 a) { return f16_of_f32(mode | 3 << 2, a); }

INLINE u64 f64_of_f32(u32 mode, u32 a) {
    return is_nan(F32, a) ? (u64)(a >> 31) << 63 | 0x7ff8ull << 48 | (u64)(a & 0x7fffff) << 29 : double_bits(value_f32(mode, a));
}

INLINE u32 f32_of_f64(u32 mode, u64 a) {
    return rounded_f32(mode, value_f64(mode, a), is_double_nan(a) ? (a >> 63) << 31 | 0x7fc00000 | (a >> 29 & 0x7fffff) : 0);
}

// What is too large gives e4m3's NaN or e5m2's infinity. With FP16_OVFL only an infinity does.
INLINE u32 fp8_of_f32(int type, u32 mode, u32 a) {
    s32 size = a & 0x7fffffff, first_too_large = mode & HALVES_SATURATE ? 0x7f800000 : type == E4M3 ? 0x43e80001 : 0x47700000;
    u32 code = size >= first_too_large ? largest_code(type) + 1 : narrow(type, RN | SATFINITE, as_float(size));
    return (size > 0x7f800000 ? nan_code(type) : code) | a >> 31 << 7;
}

INLINE u32 f32_of_fp8(int type, u32 a) { return is_nan(type, a) ? (a & 0x80) << 24 | 0x7fc00000 : float_bits(widen(type, a & 0xff)); }

// Integers

INLINE u32 first_one_from_top(u32 bits, u64 a) { return a ? leading_zeros(bits, a) : ALL; }
INLINE u32 first_one_from_bottom(u64 a) { return a ? __builtin_ctzll(a) : ALL; }
INLINE u32 unsigned_field(u32 a, u32 position, u32 length) { return a >> (position & 31) & ((1u << (length & 31)) - 1); }

INLINE u32 signed_field(s32 a, u32 position, u32 length) {
    u32 spare = -length & 31;
    return length & 31 ? (s32)((u32)(a >> (position & 31)) << spare) >> spare : 0;
}

// A scalar instruction's field, whose position and length share an operand.
INLINE u64 scalar_field(u32 bits, int is_signed, u64 a, u32 place) {
    return extract_field(bits, is_signed, a, place & (bits - 1), place >> 16 & 0x7f);
}

// Selectors 0 to 7 choose a byte, 8 to 11 spread the sign of a half, 12 gives 0 and the rest `otherwise`.
INLINE u32 select_bytes(u32 high, u32 low, u32 selectors, u32 otherwise) {
    u32 result = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        u32 selector = selectors >> 8 * i & 0xff, byte = (selector & 4 ? high : low) >> 8 * (selector & 3) & 0xff;
        u32 sign = (selector & 2 ? high : low) >> (selector & 1 ? 31 : 15) & 1 ? 0xff : 0;
        result |= (selector < 8 ? byte : selector < 12 ? sign : selector == 12 ? 0 : otherwise) << 8 * i;
    }
    return result;
}

INLINE s32 dot_of_parts(u32 bits, int a_is_signed, int b_is_signed, u32 a, u32 b) {
    s32 sum = 0;
#pragma unroll
    for (u32 at = 0; at < 32; at += bits)
        sum += (a_is_signed ? signed_field(a, at, bits) : unsigned_field(a, at, bits)) *
               (b_is_signed ? signed_field(b, at, bits) : unsigned_field(b, at, bits));
    return sum;
}

INLINE u32 distance_of_parts(u32 bits, u32 a, u32 b) {
    u32 sum = 0;
#pragma unroll
    for (u32 at = 0; at < 32; at += bits) sum += __builtin_abs((s32)(unsigned_field(a, at, bits) - unsigned_field(b, at, bits)));
    return sum;
}

// One word of a sparse A, as the two words that it stands for. Each element has two bits in `places`, which say where in
// its group of four it lies.
INLINE u64 spread_sparse(u32 bits, u32 a, u32 places) {
    u64 dense = 0;
#pragma unroll
    for (u32 i = 0; i < 32 / bits; i++) dense |= (u64)unsigned_field(a, i * bits, bits) << (i / 2 * 4 + (places >> 2 * i & 3)) * bits;
    return dense;
}
