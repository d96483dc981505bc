// FP8 conversions with NVIDIA's results: round to nearest even, saturate, and NaN is 0x7f.
// gfx12 has instructions for them, which do not saturate and keep a NaN's sign.
#pragma once
#include "rounding.h"

namespace splice {

namespace detail {

SPLICE_FN u16x2 pair_of(u16 bits) { return {bits, bits}; }

// Two codes, each in the low byte of its half.
template <class Code, bool Relu> SPLICE_FN u32 encode_in_software(u32 halves) {
    constexpr bool is_e4m3 = __is_same(Code, e4m3);
    u16x2 bits = SPLICE_AS(u16x2, halves), magnitude = bits & pair_of(0x7fff), code;
    u16x2 clamped = __builtin_elementwise_min(magnitude, pair_of(is_e4m3 ? 0x5f00 : 0x7b00));
    if constexpr (is_e4m3) {
        // Below 2^-6, adding 2 leaves the code in the last bits of the sum. Above, the fraction is rounded as an integer.
        u16x2 small = __builtin_elementwise_min(clamped, pair_of(0x2400)), excess = clamped - small;
        code = SPLICE_AS(u16x2, SPLICE_AS(f16x2, small) + f16x2{2, 2}) - pair_of(0x4000);
        code += (excess + pair_of(0x3f) + (excess >> 7 & pair_of(1))) >> 7;
    } else {
        code = (clamped + pair_of(0x7f) + (clamped >> 8 & pair_of(1))) >> 8;
    }
    u16x2 nan = SPLICE_AS(u16x2, SPLICE_AS(Vector<s16, 2>, u16x2(magnitude + pair_of(0x03ff))) >> 15);
    u16x2 negative = SPLICE_AS(u16x2, SPLICE_AS(Vector<s16, 2>, bits) >> 15);
    code = Relu ? code & ~negative : code | (negative & pair_of(0x80));
    return SPLICE_AS(u32, (code & ~nan) | (nan & pair_of(0x7f)));
}

#if SPLICE_GENERATION >= 12
extern "C" __attribute__((device, const)) f32 minimum_or_nan(f32, f32) __asm("llvm.minimum.f32");
extern "C" __attribute__((device, const)) f32 maximum_or_nan(f32, f32) __asm("llvm.maximum.f32");
extern "C" __attribute__((device, const)) f16x2 pair_minimum_or_nan(f16x2, f16x2) __asm("llvm.minimum.v2f16");

// In f32 the clamp is one instruction. With SPLICE_FINITE the conversion saturates by itself.
template <bool Relu> SPLICE_FN f32 clamped(f32 x) {
    if (SPLICE_FINITE) return Relu ? maximum_or_nan(x, 0) : x;
    return minimum_or_nan(maximum_or_nan(x, Relu ? 0 : -448), 448);
}

// Two codes in the lower half of a word, or in the upper half of `other`.
template <bool Upper> SPLICE_FN u32 encode_in_range(f32 low, f32 high, u32 other = 0) {
    // With nothing to keep, a register that is about to die saves the move that any other word would cost.
    return __builtin_amdgcn_cvt_pk_fp8_f32(low, high, Upper ? other : SPLICE_AS(u32, low), Upper);
}
template <bool Relu, bool Upper> SPLICE_FN u32 encode_in_hardware(u32 halves, u32 other = 0) {
    return encode_in_range<Upper>(clamped<Relu>(widened_low(halves)), clamped<Relu>(widened_high(halves)), other);
}
#endif

}  // namespace detail

// With SPLICE_FINITE, this must run before any conversion to e4m3. It sets the wave's FP16_OVFL mode bit, and leaves it set.
SPLICE_FN void saturate_conversions() {
    constexpr int MODE = 1, FP16_OVFL = 23;
    if (SPLICE_FINITE && SPLICE_GENERATION >= 12) __builtin_amdgcn_s_setreg(MODE | FP16_OVFL << 6, 1);
}

// Four codes from two pairs of halves. A NaN may come out as 0x7f or 0xff, which is all one to a product.
template <class Code = e4m3, bool Relu = false> SPLICE_FN u32 encode4(u32 low, u32 high) {
#if SPLICE_GENERATION >= 12
    if constexpr (__is_same(Code, e4m3))
        return detail::encode_in_hardware<Relu, true>(high, detail::encode_in_hardware<Relu, false>(low));
#endif
    return __builtin_amdgcn_perm(detail::encode_in_software<Code, Relu>(high), detail::encode_in_software<Code, Relu>(low), 0x06040200);
}

// The same for numbers that cannot be below -448, which one packed instruction clamps.
SPLICE_FN u32 encode4_from_above(u32 low, u32 high) {
#if SPLICE_GENERATION >= 12
    auto capped = [](u32 word) SPLICE_LAMBDA { return SPLICE_AS(u32, detail::pair_minimum_or_nan(SPLICE_AS(f16x2, word), f16x2(448))); };
    low = capped(low), high = capped(high);
    u32 first = detail::encode_in_range<false>(widened_low(low), widened_high(low));
    return detail::encode_in_range<true>(widened_low(high), widened_high(high), first);
#else
    return encode4(low, high);
#endif
}

// encode4 of a * b and c * d, whose products are not rounded to f16 where the hardware converts.
template <bool Relu> SPLICE_FN u32 encode_products(u32 a, u32 b, u32 c, u32 d) {
#if SPLICE_GENERATION >= 12
    auto product = [](u32 x, u32 y, int half) SPLICE_LAMBDA {
        f32 left = SPLICE_AS(f16x2, x)[half], right = SPLICE_AS(f16x2, y)[half];
        return detail::clamped<Relu>(__builtin_fmaf(left, right, fenced(-0.0f)));
    };
    u32 first = detail::encode_in_range<false>(product(a, b, 0), product(a, b, 1));
    return detail::encode_in_range<true>(product(c, d, 0), product(c, d, 1), first);
#else
    auto product = [](u32 x, u32 y) SPLICE_LAMBDA { return SPLICE_AS(u32, SPLICE_AS(f16x2, x) * SPLICE_AS(f16x2, y)); };
    return encode4<e4m3, Relu>(product(a, b), product(c, d));
#endif
}

// Makes every NaN among encode4's codes 0x7f, for codes that are stored or looked at.
SPLICE_FN u32 positive_nans(u32 codes) {
    if (SPLICE_GENERATION < 12 || SPLICE_FINITE) return codes;
    return codes & ~(((codes & 0x7f7f7f7f) + 0x01010101) & 0x80808080);
}

// cvt.rn.satfinite[.relu].e4m3x2.f16x2, and e5m2x2.
template <class Code = e4m3, bool Relu = false> SPLICE_FN u16 encode2(u32 halves) {
#if SPLICE_GENERATION >= 12
    if constexpr (__is_same(Code, e4m3)) return positive_nans(detail::encode_in_hardware<Relu, false>(halves));
#endif
    return __builtin_amdgcn_perm(0, detail::encode_in_software<Code, Relu>(halves), 0x0c0c0200);
}

// cvt.rn.satfinite[.relu].e4m3x2.f32, and e5m2x2.
template <class Code = e4m3, bool Relu = false> SPLICE_FN u16 encode2(f32 low, f32 high) {
    // Rounding to odd first leaves the second rounding as good as the only one.
    f16x2 cut = SPLICE_AS(f16x2, __builtin_amdgcn_cvt_pkrtz(low, high));
    return encode2<Code, Relu>(SPLICE_AS(u32, cut) | join(u16(f32(cut.x) != low), u16(f32(cut.y) != high)));
}

// Two e4m3 codes as halves of 2^-8 their value. NaN stays NaN.
template <bool Upper> SPLICE_FN u32 widen_scaled(u32 codes) {
    u32 spread = __builtin_amdgcn_perm(0, codes, Upper ? 0x030c020c : 0x010c000c);
    u32 scaled = SPLICE_AS(u32, SPLICE_AS(Vector<s16, 2>, spread) >> 1) & 0xbfffbfff;
    if (SPLICE_FINITE) return scaled;
    // The NaN's code has become 1.875. Only that overflows the product, and an infinity times 0 is NaN.
    f16x2 halves = SPLICE_AS(f16x2, scaled);
    return SPLICE_AS(u32, __builtin_elementwise_fma(halves * f16x2(36864), f16x2(0), halves));
}

// What encoding two halves and then widen_scaled would give, without making the codes. Taking a number's power of two
// from 2^-8 of it leaves three of its fraction bits. `InRange` promises numbers from 0 to 448.
template <bool InRange = false> SPLICE_FN u32 round_scaled(u32 halves) {
    using Shorts = Vector<s16, 2>;
    u32 bits = halves;
    if (!InRange) {
        // The offset makes a NaN negative, so that it gets past the clamp.
        constexpr u32 OFFSET = SPLICE_FINITE ? 0 : 0x03ff;
        Shorts raised = SPLICE_AS(Shorts, (bits & 0x7fff7fff) + 0x10001 * OFFSET);
        bits = SPLICE_AS(u32, __builtin_elementwise_min(raised, Shorts(0x5f00 + OFFSET))) - 0x10001 * OFFSET;
    }
    f16x2 power = SPLICE_AS(f16x2, __builtin_elementwise_max(SPLICE_AS(u16x2, bits & 0x7c007c00), u16x2(0x2400)));
    bits = SPLICE_AS(u32, __builtin_elementwise_fma(SPLICE_AS(f16x2, bits), f16x2(0x1p-8), -power) + power);
    return InRange ? bits : bits | (halves & 0x80008000);
}

// Two codes as halves of their true value.
template <class Code, bool Upper> SPLICE_FN u32 widen(u32 codes) {
    if constexpr (__is_same(Code, e5m2)) return __builtin_amdgcn_perm(0, codes, Upper ? 0x030c020c : 0x010c000c);
#if SPLICE_GENERATION >= 12
    Vector<f32, 2> wide = __builtin_amdgcn_cvt_pk_f32_fp8(codes, Upper);
    return SPLICE_AS(u32, __builtin_amdgcn_cvt_pkrtz(wide.x, wide.y));
#else
    return SPLICE_AS(u32, SPLICE_AS(f16x2, widen_scaled<Upper>(codes)) * f16x2{256, 256});
#endif
}

// cvt.rn[.relu].f16x2.e4m3x2, and e5m2x2, of the lower or upper two codes of a word.
template <class Code = e4m3, bool Relu = false, bool Upper = false> SPLICE_FN u32 decode2(u32 codes) {
    u16x2 halves = SPLICE_AS(u16x2, widen<Code, Upper>(codes));
    if constexpr (__is_same(Code, e5m2) || Relu) {
        auto is_nan = (halves & detail::pair_of(0x7fff)) > detail::pair_of(0x7c00);
        if (Relu) halves = halves >= detail::pair_of(0x8000) ? detail::pair_of(0) : halves;
        halves = is_nan ? detail::pair_of(0x7fff) : halves;
    }
    return SPLICE_AS(u32, halves);
}

}  // namespace splice
