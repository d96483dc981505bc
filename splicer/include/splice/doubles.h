// f64 arithmetic that rounds in a direction. No wider float holds its exact results, so it is done in integers.
#pragma once
#include "rounding.h"

namespace splice {

using u128 = unsigned __int128;

// A number that is finite and not zero: significand * 2^exponent, with bit 52 of the significand set.
struct DoubleParts {
    bool is_negative;
    u64 significand;
    int exponent;
};

SPLICE_FN bool is_finite_double(u64 bits) { return (bits >> 52 & 0x7ff) != 0x7ff; }
SPLICE_FN bool has_parts(u64 bits) { return bits << 1 && is_finite_double(bits); }

SPLICE_FN DoubleParts parts_of(u64 bits) {
    int biased = bits >> 52 & 0x7ff;
    u64 significand = (bits & ((1ull << 52) - 1)) | u64(biased != 0) << 52;
    int spare = __builtin_clzll(significand) - 11;
    return {bool(bits >> 63), significand << spare, (biased ? biased : 1) - 1075 - spare};
}

// The last bit is set if any other was lost.
SPLICE_FN u128 sticky_shift(u128 x, int count) { return count > 127 ? x != 0 : x >> count | (x >> count << count != x); }

template <Rounding R> SPLICE_FN u64 directed_fma(u64 a, u64 b, u64 c) {
    f64 x = SPLICE_AS(f64, a), y = SPLICE_AS(f64, b), z = SPLICE_AS(f64, c);
    // These are exact. Rounding down is the one mode in which zeros of unlike sign add up to -0.
    if (!has_parts(a) || !has_parts(b) || !is_finite_double(c)) {
        u64 nearest = SPLICE_AS(u64, __builtin_fma(x, y, z));
        return R == RM && nearest << 1 == 0 ? ((a ^ b) | c) & Format<f64>::SIGN : nearest;
    }
    DoubleParts left = parts_of(a), right = parts_of(b);
    bool is_negative = left.is_negative != right.is_negative;
    u128 total = u128(left.significand) * right.significand << 20;
    int exponent = left.exponent + right.exponent - 20;
    if (has_parts(c)) {
        DoubleParts addend = parts_of(c);
        u128 other = u128(addend.significand) << 73;
        int above = addend.exponent - 73 - exponent;
        if (above > 0) total = sticky_shift(total, above), exponent += above;
        else other = sticky_shift(other, -above);
        if (addend.is_negative == is_negative) total += other;
        else if (total >= other) total -= other;
        else total = other - total, is_negative = !is_negative;
        if (!total) return R == RM ? Format<f64>::SIGN : 0;
    }
    int excess = total >> 64 ? 64 - __builtin_clzll(total >> 64) : 0;
    return round_parts<f64, R>(is_negative, sticky_shift(total, excess), exponent + excess);
}

template <Rounding R> SPLICE_FN u64 directed_add(u64 a, u64 b) { return directed_fma<R>(a, SPLICE_AS(u64, 1.0), b); }
template <Rounding R> SPLICE_FN u64 directed_mul(u64 a, u64 b) { return directed_fma<R>(a, b, (a ^ b) & Format<f64>::SIGN); }

// Long division, to 56 places.
template <Rounding R> SPLICE_FN u64 directed_div(u64 a, u64 b) {
    if (!has_parts(a) || !has_parts(b)) return SPLICE_AS(u64, SPLICE_AS(f64, a) / SPLICE_AS(f64, b));
    DoubleParts above = parts_of(a), below = parts_of(b);
    u64 rest = above.significand, quotient = 0;
#pragma nounroll
    for (int place = 0; place <= 56; ++place) {
        bool fits = rest >= below.significand;
        quotient = quotient << 1 | fits;
        rest = (fits ? rest - below.significand : rest) << 1;
    }
    return round_parts<f64, R>(above.is_negative != below.is_negative, quotient | (rest != 0), above.exponent - below.exponent - 56);
}

// Digit by digit, from two bits of the number at a time.
template <Rounding R> SPLICE_FN u64 directed_sqrt(u64 a) {
    if (!has_parts(a) || a >> 63) return SPLICE_AS(u64, __builtin_sqrt(SPLICE_AS(f64, a)));
    DoubleParts parts = parts_of(a);
    int is_odd = parts.exponent & 1;
    u64 unread = parts.significand << (10 + is_odd), rest = 0, root = 0;
#pragma nounroll
    for (int place = 0; place < 56; ++place, unread <<= 2) {
        rest = rest << 2 | unread >> 62;
        u64 step = root << 2 | 1;
        bool fits = rest >= step;
        root = root << 1 | fits;
        if (fits) rest -= step;
    }
    return round_parts<f64, R>(false, root | (rest != 0), (parts.exponent - is_odd) / 2 - 29);
}

// rcp and rsqrt with .approx.ftz read and write only the upper word, and flush subnormals.
SPLICE_FN u64 upper_word(u64 bits) { return bits & (bits << 1 >> 53 ? ~0ull << 32 : Format<f64>::SIGN); }
template <bool TakesRoot> SPLICE_FN u64 coarse_reciprocal(u64 a) {
    f64 x = SPLICE_AS(f64, upper_word(a)), result = 1 / (TakesRoot ? __builtin_sqrt(x) : x);
    return result != result ? 0x7fffffffull << 32 : upper_word(SPLICE_AS(u64, result) + 0x80000000);
}

}  // namespace splice
