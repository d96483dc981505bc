// Float instructions, on bit patterns. `type` and `how` are constants wherever these are inlined.
//
// The host only ever rounds to nearest. Another mode is had by stepping from that result, and a narrower type by
// first rounding to odd in a wider one, so the results are the same on every host.
#pragma once
#include "exact.h"

enum {
    RN, RZ, RM, RP, RNA, ODD, MODE = 7,
    FTZ = 8, SAT = 16, RELU = 32, SATFINITE = 64, NAN_WINS = 128, XORSIGN = 256, HOPPER = 512,
};

INLINE int exponent_bits(int type) { return type == E4M3 ? 4 : type == E5M2 || type == F16 ? 5 : 8; }
INLINE int fraction_bits(int type) {
    return type == E4M3 ? 3 : type == E5M2 ? 2 : type == BF16 ? 7 : type == F32 ? 23 : 10;
}
INLINE int bias(int type) { return (1 << (exponent_bits(type) - 1)) - 1; }
INLINE u32 sign_bit(int type) { return 1u << (exponent_bits(type) + fraction_bits(type)); }
INLINE u32 nan_code(int type) { return sign_bit(type) - 1; }
INLINE u32 largest_code(int type) { return nan_code(type) - (type == E4M3 ? 1 : 1u << fraction_bits(type)); }
INLINE int is_nan(int type, u32 x) { return (s32)(x & nan_code(type)) > (s32)(largest_code(type) + (type != E4M3)); }

INLINE u32 flushed(int type, int how, u32 x) {
    return how & FTZ && !((x & nan_code(type)) >> fraction_bits(type)) ? x & sign_bit(type) : x;
}

// The value of the low bits of x.
INLINE float widen(int type, u32 x) {
    if (type == F32) return as_float(x);
    if (type == TF32) return as_float(x & 0xffffe000);
    if (type == BF16) return as_float(x << 16);
#ifdef HOST_CONVERTS_HALVES
    if (type == E4M3) return (x & 0x7f) == 0x7f ? __builtin_nanf("") : 256 * (float)__builtin_bit_cast(
        _Float16, (u16)((x & 0x7f) << 7 | (x & 0x80) << 8));
    return __builtin_bit_cast(_Float16, (u16)(type == E5M2 ? x << 8 : x));
#else
    u32 size = x & nan_code(type), moved = size << (23 - fraction_bits(type));
    u32 bits = moved + ((127 - bias(type)) << 23);
    if (!(size >> fraction_bits(type)))
        bits = float_bits((s32)size * as_float((128 - bias(type) - fraction_bits(type)) << 23));
    if (size > largest_code(type)) bits = moved | 0x7f800000;
    return as_float(bits | (x & sign_bit(type) ? 0x80000000 : 0));
#endif
}

// What the modifiers do to a rounded result.
INLINE u32 finish(int type, int how, u32 x) {
    u32 sign = x & sign_bit(type), one = bias(type) << fraction_bits(type);
    int nan = is_nan(type, x);
    x = flushed(type, how, x);
    if (how & SAT) return nan || sign ? 0 : MIN(x, one);
    if (how & SATFINITE) x = MIN(x ^ sign, largest_code(type)) | sign;
    if (how & RELU && sign) x = 0;
    return nan ? nan_code(type) : x;
}

INLINE int goes_outwards(int mode, int negative) { return mode == (negative ? RM : RP); }

INLINE u32 narrow(int type, int how, float value) {
    int mode = how & MODE;
    if (type == F32) return finish(F32, how, float_bits(value));
#ifdef HOST_CONVERTS_HALVES
    if (type == F16 && mode == RN) return finish(F16, how, __builtin_bit_cast(u16, (_Float16)value));
#endif
    s32 size = float_bits(value) & 0x7fffffff, negative = float_bits(value) >> 31;
    if (mode == RN && bias(type) < 127) {  // quicker: the host rounds a subnormal, and a carry rounds the rest
        s32 extra = 23 - fraction_bits(type), rebias = (127 - bias(type)) << 23, anchor = rebias + ((extra + 1) << 23);
        s32 normal = (size - rebias + (1 << (extra - 1)) - 1 + (size >> extra & 1)) >> extra;
        s32 code = size < rebias + (1 << 23) ? (s32)float_bits(as_float(size) + as_float(anchor)) - anchor : normal;
        code = MIN(code, (s32)largest_code(type) + (type != E4M3 && !(how & SATFINITE)));
        return size > 0x7f800000 ? finish(type, how, nan_code(type)) : how & ~SATFINITE
            ? finish(type, how, code | negative * sign_bit(type)) : code | negative * sign_bit(type);
    }
    s32 exponent = MAX(size >> 23, 1), above = exponent - (128 - bias(type));
    s32 significand = size - ((exponent - 1) << 23), dropped = MIN(23 - fraction_bits(type) - MIN(above, 0), 26);
    s32 kept = significand >> dropped, rest = significand - (kept << dropped), half = 1 << (dropped - 1);
    s32 up = mode == RN ? rest + (kept & 1) > half : mode == RNA ? rest >= half : rest && goes_outwards(mode, negative);
    s32 overflows = type != E4M3 && (mode == RN || mode == RNA || goes_outwards(mode, negative) || size == 0x7f800000);
    s32 code = MIN(kept + up + (MAX(above, 0) << fraction_bits(type)), (s32)largest_code(type) + overflows);
    return finish(type, how, size > 0x7f800000 ? nan_code(type) : code | (negative ? sign_bit(type) : 0));
}

// How far the code of a result rounded to nearest must move. `excess` is the sign of |exact| - |result|.
INLINE int step(int mode, int negative, int is_odd, int excess) {
    if (mode == RN) return 0;
    if (mode == ODD) return is_odd ? 0 : excess;
    return goes_outwards(mode, negative) ? excess > 0 : -(excess < 0);
}

#define SIGN_OF(x) (((x) > 0) - ((x) < 0))

// `error` has the sign of exact - nearest.
INLINE double redirect(int mode, double nearest, int error) {
    u64 bits = double_bits(nearest);
    return as_double(bits + step(mode, bits >> 63, bits & 1, bits >> 63 ? -error : error));
}

INLINE float to_float(int mode, double x) {
    u32 bits = float_bits((float)x);
    double size = __builtin_fabs(x), rounded = __builtin_fabsf((float)x);
    if (mode == RNA) return as_float(bits + (size - rounded == as_float((bits << 1 >> 1) + 1) - size));
    return as_float(bits + step(mode, bits >> 31, bits & 1, (size > rounded) - (size < rounded)));
}

INLINE u32 round_double(int type, int how, double x) { return narrow(type, how, to_float(type == F32 ? how & MODE : ODD, x)); }

// An H100 decides whether to flush as if exponents had no lower end, so it flushes some results that would round up
// to the smallest normal number.
INLINE int flushes_early(int how) { return how & HOPPER && how & FTZ; }

INLINE u32 narrow_double(int type, int how, double x) {
    if (flushes_early(how) && (round_double(type, how & MODE, 2 * x) & nan_code(type)) < 2u << fraction_bits(type)) x *= 0;
    return round_double(type, how, x);
}

INLINE double odd_sum(double a, double b) {
    double sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
    return redirect(ODD, sum, SIGN_OF(error));
}

INLINE float odd_sum_of_floats(float a, float b) {
    float sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
    u32 bits = float_bits(sum), inwards = (bits ^ float_bits(error)) >> 31;
    return as_float(__builtin_fabsf(error) > 0 ? (bits - inwards) | 1 : bits);
}

// Types of up to 32 bits

INLINE float operand(int type, int how, u32 x) { return widen(type, flushed(type, how, x)); }

// Rounding down is the one mode in which x - x is -0.
INLINE u32 rounded_sum(int type, int how, double a, double b) {
    return narrow_double(type, how, (how & MODE) == RM ? -odd_sum(-a, -b) : odd_sum(a, b));
}

// A float has over twice the digits of the 16-bit types, so rounding a sum to a float first does no harm.
INLINE u32 float_add(int type, int how, u32 a, u32 b) {
    float x = operand(type, how, a), y = operand(type, how, b);
    return how & MODE ? rounded_sum(type, how, x, y) : narrow(type, how, x + y);
}

INLINE u32 float_sub(int type, int how, u32 a, u32 b) { return float_add(type, how, a, b ^ sign_bit(type)); }

INLINE u32 float_mul(int type, int how, u32 a, u32 b) {
    float x = operand(type, how, a), y = operand(type, how, b);
    if (how & MODE || type == BF16 || flushes_early(how)) return narrow_double(type, how, (double)x * y);
    return narrow(type, how, x * y);
}

INLINE u32 float_fma(int type, int how, u32 a, u32 b, u32 c) {
    float x = operand(type, how, a), y = operand(type, how, b), z = operand(type, how, c);
    if (flushes_early(how)) return rounded_sum(type, how, (double)x * y, z);
    if (type == F16) return narrow(F16, how, odd_sum_of_floats(x * y, z));
    if (type == F32 && !(how & MODE)) return narrow(F32, how, __builtin_fmaf(x, y, z));
    return rounded_sum(type, how, (double)x * y, z);
}

// An inexact quotient or root of floats is never within a double's rounding error of a float or a midpoint.
INLINE u32 float_div(int type, int how, u32 a, u32 b) {
    float x = operand(type, how, a), y = operand(type, how, b);
    return how & MODE || flushes_early(how) ? narrow_double(type, how, (double)x / y) : narrow(type, how, x / y);
}

INLINE u32 float_rcp(int type, int how, u32 a) { return float_div(type, how, float_bits(1), a); }
INLINE u32 float_sqrt(int type, int how, u32 a) { return narrow_double(type, how, __builtin_sqrt(operand(type, how, a))); }

INLINE u32 float_neg(int type, int how, u32 a) {
    return how & HOPPER ? finish(type, how, a ^ sign_bit(type)) : flushed(type, how, a) ^ sign_bit(type);
}

INLINE u32 float_abs(int type, int how, u32 a) {
    return how & HOPPER ? finish(type, how, a & nan_code(type)) : flushed(type, how, a) & nan_code(type);
}

// Numbers in the order of their values, with -0 below +0.
INLINE s32 rank(int type, u32 x) { return (x & nan_code(type)) ^ (x & sign_bit(type) ? ALL : 0); }

INLINE u32 extreme(int type, int how, int is_max, u32 a, u32 b) {
    u32 sign = how & XORSIGN ? (a ^ b) & sign_bit(type) : 0, kept = nan_code(type) | (how & XORSIGN ? 0 : sign_bit(type));
    a = flushed(type, how, a) & kept, b = flushed(type, how, b) & kept;
    int a_nan = is_nan(type, a), b_nan = is_nan(type, b);
    u32 chosen = b_nan | (!a_nan & ((rank(type, a) > rank(type, b)) == is_max)) ? a : b;
    return (how & NAN_WINS ? a_nan | b_nan : a_nan & b_nan) ? nan_code(type) : chosen | sign;
}

INLINE u32 float_min(int type, int how, u32 a, u32 b) { return extreme(type, how, 0, a, b); }
INLINE u32 float_max(int type, int how, u32 a, u32 b) { return extreme(type, how, 1, a, b); }

// Doubles

#define DOUBLE_NAN 0xfff8000000000000ull
#define DOUBLE_SIGN 0x8000000000000000ull
#define DOUBLE_QUIET 0x0008000000000000ull

INLINE int is_double_nan(u64 x) { return as_double(x) != as_double(x); }

// An H100 passes on the payload of an operand that is NaN; they are given here in its order of preference.
INLINE u64 double_result(int how, double x, u64 first, u64 second, u64 third) {
    if (how & SAT) return double_bits(x > 0 ? MIN(x, 1) : 0);
    if (x == x) return double_bits(x);
    u64 source = is_double_nan(first) ? first : is_double_nan(second) ? second : is_double_nan(third) ? third : DOUBLE_NAN;
    return how & HOPPER ? source | DOUBLE_QUIET : DOUBLE_NAN;
}

INLINE double directed_fma(int mode, double a, double b, double c) {
    double nearest = mode == RM ? -__builtin_fma(-a, b, -c) : __builtin_fma(a, b, c);
    if (mode == RN || !is_finite(a) || !is_finite(b) || !is_finite(c)) return nearest;
    return redirect(mode, nearest, is_finite(nearest) ? residual_sign(a, b, c, nearest) : -SIGN_OF(nearest));
}

INLINE u64 double_fma(int how, u64 a, u64 b, u64 c) {
    return double_result(how, directed_fma(how & MODE, as_double(a), as_double(b), as_double(c)), b, c, a);
}

INLINE u64 double_add(int how, u64 a, u64 b) {
    return double_result(how, directed_fma(how & MODE, as_double(a), 1, as_double(b)), b, a, 0);
}

INLINE u64 double_sub(int how, u64 a, u64 b) {
    return double_result(how, directed_fma(how & MODE, as_double(a), 1, -as_double(b)), b, a, 0);
}

INLINE u64 double_mul(int how, u64 a, u64 b) {
    double zero = as_double((a ^ b) & DOUBLE_SIGN);
    return double_result(how, directed_fma(how & MODE, as_double(a), as_double(b), zero), b, a, 0);
}

INLINE u64 double_div(int how, u64 a, u64 b) {
    double x = as_double(a), y = as_double(b), q = x / y;
    if (how & MODE && is_finite(x) && is_finite(y) && y != 0)
        q = redirect(how & MODE, q, is_finite(q) ? residual_sign(-q, y, x, 0) * SIGN_OF(y) : -SIGN_OF(q));
    return double_result(how, q, a, b, 0);
}

INLINE u64 double_rcp(int how, u64 a) { return double_div(how, double_bits(1), a); }

INLINE u64 double_sqrt(int how, u64 a) {
    double x = as_double(a), root = __builtin_sqrt(x);
    if (how & MODE && is_finite(root)) root = redirect(how & MODE, root, residual_sign(-root, root, x, 0));
    return double_result(how, root, a, 0, 0);
}

INLINE u64 double_neg(int how, u64 a) { return how & HOPPER && is_double_nan(a) ? a | DOUBLE_QUIET : a ^ DOUBLE_SIGN; }
INLINE u64 double_abs(int how, u64 a) { return how & HOPPER && is_double_nan(a) ? a | DOUBLE_QUIET : a & ~DOUBLE_SIGN; }

INLINE u64 double_extreme(int how, int is_max, u64 a, u64 b) {
    s64 rank_a = a ^ (u64)((s64)a >> 63) >> 1, rank_b = b ^ (u64)((s64)b >> 63) >> 1;
    u64 chosen = is_double_nan(b) || (!is_double_nan(a) && (rank_a > rank_b) == is_max) ? a : b;
    return double_result(how, as_double(chosen), b, a, 0);
}

INLINE u64 double_min(int how, u64 a, u64 b) { return double_extreme(how, 0, a, b); }
INLINE u64 double_max(int how, u64 a, u64 b) { return double_extreme(how, 1, a, b); }

// Conversions

INLINE double whole(int mode, double x) {
    return mode == RN ? __builtin_rint(x) : mode == RZ ? __builtin_trunc(x) : mode == RM ? __builtin_floor(x) : __builtin_ceil(x);
}

INLINE u64 to_integer(int bits, int is_signed, u64 if_nan, double x) {
    double end = power_of_two(bits - is_signed), least = is_signed ? -end : 0;
    if (x != x) return if_nan;
    if (bits < 64) return is_signed ? (s32)MIN(MAX(x, least), end - 1) : (s64)MIN(MAX(x, least), end - 1);
    return x >= end ? ~0ull >> is_signed : is_signed ? (u64)(s64)MAX(x, least) : (u64)MAX(x, least);
}

INLINE double from_integer(int mode, int is_signed, u64 x) {
    double high = (is_signed ? (double)(s32)(x >> 32) : (double)(u32)(x >> 32)) * 0x1p32, low = (u32)x;
    double nearest = high + low, error = low - (nearest - high);
    return redirect(mode, nearest, SIGN_OF(error));
}

// Conversions to and from f64 keep as much of a NaN's payload as fits, on an H100.
INLINE u64 to_double(int type, int how, u32 a) {
    if (how & FTZ) a = finish(type, FTZ, a);
    u64 payload = (a & sign_bit(type) ? DOUBLE_SIGN : 0) | 0x7ffull << 52 | (u64)(a & nan_code(type)) << (52 - fraction_bits(type));
    return double_result(how, operand(type, how, a), payload, 0, 0);
}

INLINE u32 from_double(int type, int how, u64 a) {
    u32 payload = (a >> 63 ? sign_bit(type) : 0) | (largest_code(type) + 1) |
                  ((a | DOUBLE_QUIET) << 12 >> (64 - fraction_bits(type)));
    return how & HOPPER && !(how & SAT) && is_double_nan(a) ? payload : narrow_double(type, how, as_double(a));
}

// On an H100 `.rna` is integer arithmetic, which lets a NaN's upper bits through.
INLINE u32 to_tf32(int how, u32 a) {
    if (how & HOPPER && (how & MODE) == RNA && is_nan(F32, a)) return (a & ~0x1fff) - (how & SATFINITE ? 0x2000 : 0);
    return narrow(TF32, how, as_float(a)) << 13;
}
