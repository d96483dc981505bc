// Rounding to any float format in any direction, in integer arithmetic. Switching the hardware's rounding mode
// would put ZLUDA's whole module in strict-FP.
#pragma once
#include "types.h"

namespace splice {

enum Rounding { RN, RZ, RM, RP, RNA };

template <class T> struct Format;
template <int Exponent, int Fraction, u64 Largest = (((1ull << Exponent) - 1) << Fraction) - 1> struct FormatOf {
    static constexpr int FRACTION = Fraction, BIAS = (1 << (Exponent - 1)) - 1;
    static constexpr u64 SIGN = 1ull << (Exponent + Fraction), LARGEST = Largest, NOT_A_NUMBER = SIGN - 1;
};
struct tf32 { u32 bits; };
template <> struct Format<f64> : FormatOf<11, 52> {};
template <> struct Format<f32> : FormatOf<8, 23> {};
template <> struct Format<tf32> : FormatOf<8, 10> {};
template <> struct Format<f16> : FormatOf<5, 10> {};
template <> struct Format<bf16> : FormatOf<8, 7> {};
template <> struct Format<e5m2> : FormatOf<5, 2> {};
template <> struct Format<e4m3> : FormatOf<4, 3, 0x7e> {};

// The bits of significand * 2^exponent.
template <class T, Rounding R> SPLICE_FN u64 round_parts(bool is_negative, u64 significand, int exponent) {
    using F = Format<T>;
    u64 sign = is_negative ? F::SIGN : 0;
    if (significand == 0) return sign;
    int spare = __builtin_clzll(significand), biased = exponent + 63 - spare + F::BIAS;
    significand <<= spare;
    int dropped = 63 - F::FRACTION + (biased < 1 ? 1 - biased : 0);
    u64 kept = dropped < 64 ? significand >> dropped : 0, half = 1ull << 63;
    u64 rest = dropped < 64 ? significand << (64 - dropped) : dropped == 64 ? significand : 1;
    bool is_outward = R == (is_negative ? RM : RP);
    bool goes_up = R == RN ? rest > half || (rest == half && (kept & 1)) : R == RNA ? rest >= half : is_outward && rest;
    u64 magnitude = (u64(biased < 1 ? 0 : biased - 1) << F::FRACTION) + kept + goes_up;
    bool overflows = R == RN || R == RNA || is_outward;
    return sign | (magnitude > F::LARGEST ? F::LARGEST + overflows : magnitude);
}

template <class T, Rounding R> SPLICE_FN u64 round_to(f64 x) {
    using F = Format<T>;
    u64 bits = SPLICE_AS(u64, x), fraction = bits & ((1ull << 52) - 1);
    int exponent = bits >> 52 & 0x7ff;
    if (exponent == 0x7ff) return fraction ? F::NOT_A_NUMBER : (bits >> 63 ? F::SIGN : 0) | (F::LARGEST + 1);
    return round_parts<T, R>(bits >> 63, fraction | u64(exponent != 0) << 52, (exponent ? exponent : 1) - 1075);
}

// a + b with the last bit set if it is inexact, so that rounding it once more is as good as rounding the true sum.
template <Rounding R> SPLICE_FN f64 sticky_sum(f64 a, f64 b) {
    f64 sum = a + b, from_b = sum - a, error = (a - (sum - from_b)) + (b - from_b);
    u64 bits = SPLICE_AS(u64, sum);
    if (R == RM && sum == 0) bits = (SPLICE_AS(u64, a) | SPLICE_AS(u64, b)) & 1ull << 63;
    if ((error < 0 || error > 0) && !(bits & 1)) bits += (error > 0) == (sum > 0) ? 1 : -1;
    return SPLICE_AS(f64, bits);
}

}  // namespace splice
