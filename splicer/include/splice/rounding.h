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

// a * b + c, which no wider float holds, in a direction other than the nearest.
template <Rounding R> SPLICE_FN u64 directed_fma(f64 a, f64 b, f64 c) {
    using Wide = unsigned __int128;
    struct Term { Wide size; int exponent; bool is_negative; };
    constexpr u64 SIGN = Format<f64>::SIGN;
    if (a == 0 || b == 0 || !__builtin_isfinite(a) || !__builtin_isfinite(b) || !__builtin_isfinite(c)) {
        u64 exact = SPLICE_AS(u64, __builtin_fma(a, b, c)), signs = (SPLICE_AS(u64, a) ^ SPLICE_AS(u64, b)) | SPLICE_AS(u64, c);
        return R == RM && !(exact << 1) ? signs & SIGN : exact;
    }
    auto term_of = [](f64 x) SPLICE_LAMBDA {  // with its leading bit at place 62
        u64 bits = SPLICE_AS(u64, x), field = bits >> 52 & 0x7ff, size = (bits & ((1ull << 52) - 1)) | u64(field != 0) << 52;
        int spare = __builtin_clzll(size | 1) - 1;
        return Term{size << spare, size ? int(field ? field : 1) - 1075 - spare : -9999, bits >= SIGN};
    };
    Term x = term_of(a), y = term_of(b), z = term_of(c);
    Term terms[] = {{x.size * y.size, x.exponent + y.exponent, x.is_negative != y.is_negative}, {z.size << 62, z.exponent - 62, z.is_negative}};
    int exponent = terms[0].exponent > terms[1].exponent ? terms[0].exponent : terms[1].exponent;
    // Whatever is shifted out leaves the last bit set. A term that loses bits is too small to cancel the other.
    auto shifted = [](Wide size, int count) SPLICE_LAMBDA {
        Wide kept = size >> (count < 127 ? count : 127);
        return kept | (kept << (count < 127 ? count : 127) != size);
    };
    auto aligned = [=](Term term) SPLICE_LAMBDA {
        __int128 size = shifted(term.size, exponent - term.exponent);
        return term.is_negative ? -size : size;
    };
    __int128 sum = aligned(terms[0]) + aligned(terms[1]);
    if (sum == 0) return R == RM ? SIGN : 0;
    Wide size = sum < 0 ? -sum : sum;
    int dropped = size >> 64 ? 64 - __builtin_clzll(u64(size >> 64)) : 0;
    return round_parts<f64, R>(sum < 0, u64(shifted(size, dropped)), exponent + dropped);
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
