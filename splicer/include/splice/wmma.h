// Matrix products on WMMA, with the same operands, k order and rounding steps as ZLUDA's translation of mma.
//
// A tile is 16 x 16, computed transposed: it is two m16n8 mma that share A. Everything here is in tile form (lanes.h).
// A lane then holds one row of A and of the result, and one column of B:
//
//   an FP8 operand     k = 8h .. 8h+7 of a 16-deep step, in two words          (h is the half-wave)
//   an f16 operand     k = 4h .. 4h+3, then 8+4h .. 8+4h+3, in four words
//   a result           columns 4h .. 4h+3 of the first mma, then of the second: four words of f16, or eight of f32
//
// The forms are the same on gfx11, where making an Operand fetches the other half-wave's share.
#pragma once
#include "fp8.h"
#include "lanes.h"

namespace splice {

using Sums = Vector<f32, 8>;

// 16 rows or columns by 16 k, as the target's WMMA takes them. Make one once, however often it is used.
struct HalfOperand { Vector<u32, SPLICE_GENERATION == 11 ? 8 : 4> words; };
#if SPLICE_NATIVE_FP8
struct Fp8Operand { Vector<u32, 2> words; };
#else
using Fp8Operand = HalfOperand;
#endif

// WMMA rounds as it goes, so the order of k matters. On gfx12 ZLUDA's is 0 1 8 9, 4 5 12 13, 2 3 10 11, 6 7 14 15.
SPLICE_FN HalfOperand half_operand(u32 w0, u32 w1, u32 w2, u32 w3) {
#if SPLICE_GENERATION == 11
    auto [a0, a2] = from_both_halves(w0);
    auto [a1, a3] = from_both_halves(w1);
    auto [b0, b2] = from_both_halves(w2);
    auto [b1, b3] = from_both_halves(w3);
    return {{a0, a1, a2, a3, b0, b1, b2, b3}};
#else
    return {{w0, w2, w1, w3}};
#endif
}

// Of eight FP8 values that have been widened, in order of k.
SPLICE_FN HalfOperand widened_operand(u32 w0, u32 w1, u32 w2, u32 w3) {
    return half_operand(w0, w2, w1, w3);
}

// Widened e4m3 is left at 2^-8 of its value when the accumulator is f16. Scaling an f32 accumulator would lose bits.
template <class Code, class Accumulator>
constexpr bool IS_SCALED = !SPLICE_NATIVE_FP8 && __is_same(Code, e4m3) && __is_same(Accumulator, f16);

// A share is a lane's own eight values of an FP8 operand: four words if they are widened, else two words and two zeros.
// On gfx11 it takes half the registers of the operand.
template <class Code, class Accumulator> SPLICE_FN Words<4> fp8_share(u32 w0, u32 w1) {
    if constexpr (SPLICE_NATIVE_FP8) return {w0, w1, 0, 0};
    else if constexpr (IS_SCALED<Code, Accumulator>)
        return {widen_scaled<false>(w0), widen_scaled<true>(w0), widen_scaled<false>(w1), widen_scaled<true>(w1)};
    else return {widen<Code, false>(w0), widen<Code, true>(w0), widen<Code, false>(w1), widen<Code, true>(w1)};
}

// Of eight halves rounded to e4m3, for an f16 accumulator.
SPLICE_FN Words<4> rounded_share(u32 w0, u32 w1, u32 w2, u32 w3) {
    if constexpr (SPLICE_NATIVE_FP8) return {encode4(w0, w1), encode4(w2, w3), 0, 0};
    else return {round_scaled(w0), round_scaled(w1), round_scaled(w2), round_scaled(w3)};
}

SPLICE_FN Fp8Operand operand_of_share(Words<4> share) {
#if SPLICE_NATIVE_FP8
    return {{share.w0, share.w1}};
#else
    return widened_operand(share.w0, share.w1, share.w2, share.w3);
#endif
}
template <class Code, class Accumulator> SPLICE_FN Fp8Operand fp8_operand(u32 w0, u32 w1) {
    return operand_of_share(fp8_share<Code, Accumulator>(w0, w1));
}
SPLICE_FN Fp8Operand rounded_operand(u32 w0, u32 w1, u32 w2, u32 w3) { return operand_of_share(rounded_share(w0, w1, w2, w3)); }

// One WMMA: sums + a x b.
template <class Element = f16> SPLICE_FN Sums wmma(HalfOperand a, HalfOperand b, Sums sums) {
    using Halves = Vector<f16, sizeof(HalfOperand) / 2>;
    using Shorts = Vector<s16, sizeof(HalfOperand) / 2>;
#if SPLICE_GENERATION == 11
    if constexpr (__is_same(Element, bf16))
        return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(SPLICE_AS(Shorts, b), SPLICE_AS(Shorts, a), sums);
    else
        return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(SPLICE_AS(Halves, b), SPLICE_AS(Halves, a), sums);
#else
    if constexpr (__is_same(Element, bf16))
        return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(SPLICE_AS(Shorts, b), SPLICE_AS(Shorts, a), sums);
    else
        return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(SPLICE_AS(Halves, b), SPLICE_AS(Halves, a), sums);
#endif
}

template <class A = e4m3, class B = A> SPLICE_FN Sums wmma_fp8(Fp8Operand a, Fp8Operand b, Sums sums) {
#if SPLICE_NATIVE_FP8
    auto rows = SPLICE_AS(Vector<s32, 2>, b), columns = SPLICE_AS(Vector<s32, 2>, a);
    if constexpr (__is_same(B, e4m3) && __is_same(A, e4m3)) return __builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12(rows, columns, sums);
    else if constexpr (__is_same(B, e4m3)) return __builtin_amdgcn_wmma_f32_16x16x16_fp8_bf8_w32_gfx12(rows, columns, sums);
    else if constexpr (__is_same(A, e4m3)) return __builtin_amdgcn_wmma_f32_16x16x16_bf8_fp8_w32_gfx12(rows, columns, sums);
    else return __builtin_amdgcn_wmma_f32_16x16x16_bf8_bf8_w32_gfx12(rows, columns, sums);
#else
    return wmma(a, b, sums);
#endif
}

// An accumulator as WMMA's sums, times 2^-Shift, and back. Back to f16 is the one rounding of an mma.
template <int Shift = 0> SPLICE_FN Sums to_sums(Words<4> c) {
    const u32 words[] = {c.w0, c.w1, c.w2, c.w3};
    Sums sums;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        f16 half = SPLICE_AS(f16x2, words[i / 2])[i % 2];
        sums[i] = Shift == 0 && i % 2 == 0 && !__builtin_constant_p(half) ? widened(half) : widened(half, 1.0f / (1 << Shift));
    }
    return sums;
}
template <int Shift = 0> SPLICE_FN Sums to_sums(Words<8> c) {
    return SPLICE_AS(Sums, Vector<u32, 8>{c.w0, c.w1, c.w2, c.w3, c.w4, c.w5, c.w6, c.w7});
}

template <int N, int Shift = 0> SPLICE_FN Words<N> from_sums(Sums sums) {
    if constexpr (N == 8) {
        auto d = SPLICE_AS(Vector<u32, 8>, sums);
        return {d[0], d[1], d[2], d[3], d[4], d[5], d[6], d[7]};
    } else {
        auto word = [=](int i) SPLICE_LAMBDA { return narrowed(sums[2 * i], sums[2 * i + 1], 1 << Shift); };
        return {word(0), word(1), word(2), word(3)};
    }
}

template <int N> struct AccumulatorOf { using type = f32; };
template <> struct AccumulatorOf<4> { using type = f16; };

// The power of two by which the sums of an FP8 tile are too small.
template <int N, class A, class B>
constexpr int SHIFT_OF = 8 * (IS_SCALED<A, typename AccumulatorOf<N>::type> + IS_SCALED<B, typename AccumulatorOf<N>::type>);

// Two m16n8k32, left as sums: a0 and b0 are k 0 to 15, a1 and b1 the rest. c is four words of f16 or eight of f32.
template <int N, class A = e4m3, class B = A>
SPLICE_FN Sums sums_k32(Fp8Operand a0, Fp8Operand a1, Fp8Operand b0, Fp8Operand b1, Sums c) {
    return wmma_fp8<A, B>(a1, b1, wmma_fp8<A, B>(a0, b0, c));
}
template <int N, class A = e4m3, class B = A> SPLICE_FN Sums sums_of(Words<N> c) { return to_sums<SHIFT_OF<N, A, B>>(c); }
template <int N, class A = e4m3, class B = A> SPLICE_FN Words<N> words_of(Sums d) { return from_sums<N, SHIFT_OF<N, A, B>>(d); }

template <int N, class A = e4m3, class B = A>
SPLICE_FN Words<N> tile_k32(Fp8Operand a0, Fp8Operand a1, Fp8Operand b0, Fp8Operand b1, Words<N> c) {
    return words_of<N, A, B>(sums_k32<N, A, B>(a0, a1, b0, b1, sums_of<N, A, B>(c)));
}

// Two m16n8k16 on FP8.
template <int N, class A, class B> SPLICE_FN Sums sums_k16(Fp8Operand a, Fp8Operand b, Sums c) { return wmma_fp8<A, B>(a, b, c); }
template <int N, class A, class B> SPLICE_FN Words<N> tile_k16(Fp8Operand a, Fp8Operand b, Words<N> c) {
    return words_of<N, A, B>(wmma_fp8<A, B>(a, b, sums_of<N, A, B>(c)));
}

// To an f16's 11 bits, nearest even, by two instructions of a kind that can be issued in pairs. This equals f32(f16(x)) for
// multiples of 2^-24 below 65,520, as gfx12's sums of e4m3 products are. The opposite signs fail under a power of two.
template <int N> SPLICE_FN Vector<f32, N> as_if_half(Vector<f32, N> x) {
    // Two instructions pair only if their registers lie in different banks, as a vector's neighbours do.
    asm("" : "+v"(x));
    Vector<f32, N> lower = x * -8191.0f;
    asm("" : "+v"(lower));
    return __builtin_elementwise_fma(x, Vector<f32, N>(8192), lower);
}

// What the next tile of a chain starts from, if no sum overflows an f16.
SPLICE_FN Sums rounded_sums(Sums sums) {
    if (!SPLICE_NATIVE_FP8) return sums_of<4>(words_of<4>(sums));
    return as_if_half<8>(sums);
}

// encode4 of word `Low` of one e4m3 tile's result and word `High` of another's. A sum that has been clamped cannot
// overflow, so this is exact. Without `Rounds`, the sums are not rounded to f16 on the way.
template <int Low, int High, bool Relu, bool Rounds> SPLICE_FN u32 encode_sums(Sums low, Sums high) {
#if SPLICE_NATIVE_FP8
    using detail::clamped, detail::encode_in_range;
    using Two = Vector<f32, 2>;
    auto ready = [](Two x) SPLICE_LAMBDA {
        x = Two{clamped<Relu>(x[0]), clamped<Relu>(x[1])};
        return Rounds ? as_if_half<2>(x) : x;
    };
    Two first = ready(Two{low[2 * Low], low[2 * Low + 1]}), second = ready(Two{high[2 * High], high[2 * High + 1]});
    return encode_in_range<true>(second[0], second[1], encode_in_range<false>(first[0], first[1]));
#else
    auto word = [](Sums sums, int i) SPLICE_LAMBDA { return narrowed(sums[2 * i], sums[2 * i + 1], 1 << SHIFT_OF<4, e4m3, e4m3>); };
    return encode4<e4m3, Relu>(word(low, Low), word(high, High));
#endif
}

// Two m16n8k16, or two m16n8k8 whose operands end in zeros.
template <int N, class Element = f16> SPLICE_FN Sums sums_k16(HalfOperand a, HalfOperand b, Sums c) { return wmma<Element>(a, b, c); }
template <int N, class Element = f16> SPLICE_FN Words<N> tile_k16(HalfOperand a, HalfOperand b, Words<N> c) {
    return from_sums<N>(wmma<Element>(a, b, to_sums(c)));
}

}  // namespace splice
