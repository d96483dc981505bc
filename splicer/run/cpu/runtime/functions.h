// The `.approx` instructions, as the true function rounded to nearest. The host's libm would differ between hosts.
#pragma once
#include "floats.h"

#define LN2 0x1.62e42fefa39efp-1

// e^x - 1, for |x| up to about 0.35.
INLINE double small_expm1(double x) {
    double tail = 0;
#pragma unroll
    for (int n = 14; n > 1; n--) tail = (tail + 1) * (x * (1.0 / n));
    return x + x * tail;
}

INLINE double exp2_of(double x) {
    double bounded = x > -200 ? MIN(x, 200) : -200, nearest = __builtin_rint(bounded);
    // Rounding to odd keeps a result that lies just beside a midpoint on its own side of it.
    return x != x ? x : odd_sum(1, small_expm1((bounded - nearest) * LN2)) * power_of_two((int)nearest);
}

INLINE double log2_of(double x) {
    s32 exponent = (s32)((double_bits(x) - double_bits(0x1.6a09e667f3bcdp-1)) >> 32) >> 20;
    double fraction = as_double(double_bits(x) - ((u64)exponent << 52));
    double s = (fraction - 1) / (fraction + 1), tail = 0;
#pragma unroll
    for (int n = 23; n > 1; n -= 2) tail = (tail + 1.0 / n) * (s * s);
    double ordinary = odd_sum(exponent, (s + s * tail) * 0x1.71547652b82fep1);
    return x == 0 ? -__builtin_inf() : x < 0 ? __builtin_nan("") : is_finite(x) ? ordinary : x;
}

INLINE double tanh_of(double x) {
    double twice = 2 * MIN(__builtin_fabs(x), 20), nearest = __builtin_rint(twice / LN2);
    double scale = power_of_two((int)nearest), grown = small_expm1(twice - nearest * LN2) * scale + (scale - 1);
    return x != x ? x : __builtin_copysign(grown / (grown + 2), x);
}

// sin(x + quarters * pi / 2). Accurate for |x| below 2^26; the hardware's own result means little beyond 100 pi.
INLINE double sine(double x, int quarters) {
    double bounded = __builtin_fabs(x) < 0x1p26 ? x : 0, turns = __builtin_rint(bounded * 0x1.45f306dc9c883p-1);
    double r = bounded - turns * 0x1.921fb5p0 - turns * 0x1.110b46p-26 - turns * 0x1.1a62633145c07p-54;
    int quadrant = (int)turns + quarters, as_cosine = quadrant & 1;
    double series = 1;
#pragma unroll
    for (int n = 18; n > 0; n -= 2) series = 1 - series * r * r * (as_cosine ? 1.0 / (n * (n - 1)) : 1.0 / (n * (n + 1)));
    if (!as_cosine) series *= turns == 0 ? bounded : r;
    return !is_finite(x) ? __builtin_nan("") : quadrant & 2 ? -series : series;
}

// The sine of so many turns, and so many quarter turns more.
INLINE double sine_of_turns(double turns, int quarters) {
    double nearest = __builtin_rint(4 * turns), rest = (turns - nearest / 4) * 0x1.921fb54442d18p2;
    double y = sine(rest, quarters + (is_finite(turns) ? (int)(nearest - 4 * __builtin_floor(nearest / 4)) : 0));
    return y == 0 ? (turns == 0 ? turns : 0) : y;
}

INLINE u32 float_ex2(int type, int how, u32 a) { return narrow_double(type, how, exp2_of(operand(type, how, a))); }
INLINE u32 float_lg2(int type, int how, u32 a) { return narrow_double(type, how, log2_of(operand(type, how, a))); }
INLINE u32 float_tanh(int type, int how, u32 a) { return narrow_double(type, how, tanh_of(operand(type, how, a))); }
INLINE u32 float_sin(int type, int how, u32 a) { return narrow_double(type, how, sine(operand(type, how, a), 0)); }
INLINE u32 float_cos(int type, int how, u32 a) { return narrow_double(type, how, sine(operand(type, how, a), 1)); }
INLINE u32 float_sin_turns(int type, int how, u32 a) { return narrow_double(type, how, sine_of_turns(operand(type, how, a), 0)); }
INLINE u32 float_cos_turns(int type, int how, u32 a) { return narrow_double(type, how, sine_of_turns(operand(type, how, a), 1)); }

INLINE u32 float_rsqrt(int type, int how, u32 a) {
    return narrow_double(type, how, 1 / __builtin_sqrt(operand(type, how, a)));
}

// PTX defines `div.approx` as a * (1 / b), with a reciprocal of zero where b is above 2^126.
INLINE u32 float_quick_div(int type, int how, u32 a, u32 b) {
    u32 tiny = !(b & 0x7f800000) && !(how & FTZ);  // scaled, or else the reciprocal could overflow
    u32 scale = float_bits(tiny ? 0x1p24f : 1);
    return float_mul(type, how, float_mul(type, how, a, scale), float_rcp(type, FTZ, float_mul(type, how, b, scale)));
}

INLINE u64 double_rsqrt(int how, u64 a) { return double_result(how, 1 / __builtin_sqrt(as_double(a)), a, 0, 0); }

// The `.approx.ftz.f64` forms read and write only the upper word.
INLINE u64 upper_word(u64 x) { return x & (x << 1 >> 53 ? ~0ull << 32 : DOUBLE_SIGN); }
INLINE u64 coarse(double x) { return x != x ? 0x7fffffffull << 32 : upper_word(double_bits(x) + 0x80000000); }
INLINE u64 double_coarse_rcp(int how, u64 a) { return coarse(1 / as_double(upper_word(a))); }
INLINE u64 double_coarse_rsqrt(int how, u64 a) { return coarse(1 / __builtin_sqrt(as_double(upper_word(a)))); }
