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

template <class Code, class Accumulator> SPLICE_FN Fp8Operand fp8_operand(u32 w0, u32 w1) {
#if SPLICE_NATIVE_FP8
    return {{w0, w1}};
#else
    constexpr bool is_scaled = IS_SCALED<Code, Accumulator>;
    u32 low0 = is_scaled ? widen_scaled<false>(w0) : widen<Code, false>(w0);
    u32 high0 = is_scaled ? widen_scaled<true>(w0) : widen<Code, true>(w0);
    u32 low1 = is_scaled ? widen_scaled<false>(w1) : widen<Code, false>(w1);
    u32 high1 = is_scaled ? widen_scaled<true>(w1) : widen<Code, true>(w1);
    return widened_operand(low0, high0, low1, high1);
#endif
}

// Of eight halves rounded to e4m3, for an f16 accumulator.
SPLICE_FN Fp8Operand rounded_operand(u32 w0, u32 w1, u32 w2, u32 w3) {
#if SPLICE_NATIVE_FP8
    return {{encode4(w0, w1), encode4(w2, w3)}};
#else
    return widened_operand(round_scaled(w0), round_scaled(w1), round_scaled(w2), round_scaled(w3));
#endif
}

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
    Sums sums = __builtin_convertvector(SPLICE_AS(Vector<f16, 8>, Vector<u32, 4>{c.w0, c.w1, c.w2, c.w3}), Sums);
    if constexpr (Shift != 0) {
#pragma unroll
        for (int i = 0; i < 8; ++i) sums[i] = (__builtin_constant_p(sums[i]) ? sums[i] : fenced(sums[i])) / (1 << Shift);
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
        if constexpr (Shift != 0) {
#pragma unroll
            for (int i = 0; i < 8; ++i) sums[i] = fenced(sums[i] * (1 << Shift));
        }
        auto d = SPLICE_AS(Vector<u32, 4>, __builtin_convertvector(sums, Vector<f16, 8>));
        return {d[0], d[1], d[2], d[3]};
    }
}

template <int N> struct AccumulatorOf { using type = f32; };
template <> struct AccumulatorOf<4> { using type = f16; };

// Two m16n8k32: a0 and b0 are k 0 to 15, a1 and b1 the rest. c is four words of f16 or eight of f32.
template <int N, class A = e4m3, class B = A>
SPLICE_FN Words<N> tile_k32(Fp8Operand a0, Fp8Operand a1, Fp8Operand b0, Fp8Operand b1, Words<N> c) {
    using Accumulator = typename AccumulatorOf<N>::type;
    constexpr int shift = 8 * (IS_SCALED<A, Accumulator> + IS_SCALED<B, Accumulator>);
    return from_sums<N, shift>(wmma_fp8<A, B>(a1, b1, wmma_fp8<A, B>(a0, b0, to_sums<shift>(c))));
}

// Two m16n8k16, or two m16n8k8 whose operands end in zeros.
template <int N, class Element = f16> SPLICE_FN Words<N> tile_k16(HalfOperand a, HalfOperand b, Words<N> c) {
    return from_sums<N>(wmma<Element>(a, b, to_sums(c)));
}

}  // namespace splice
