// Matrix products on integers, and those that no WMMA takes. Tiles and tile form are as in wmma.h.
#pragma once
#include "floats.h"
#include "lanes.h"

namespace splice {

// 16 rows or columns by 16 bytes or 32 nibbles. Integer sums are exact, so any order of k will do if A and B share it.
struct IntegerOperand { Vector<s32, SPLICE_GENERATION == 11 ? 4 : 2> words; };
using IntegerSums = Vector<s32, 8>;

SPLICE_FN IntegerOperand integer_operand(u32 w0, u32 w1) {
#if SPLICE_GENERATION == 11
    auto [a0, a2] = from_both_halves(w0);
    auto [a1, a3] = from_both_halves(w1);
    return {{s32(a0), s32(a1), s32(a2), s32(a3)}};
#else
    return {{s32(w0), s32(w1)}};
#endif
}

// Tiles of factors that have `Width` bits, 8 or 4. The operands are A's, then B's.
template <int Width, bool IsASigned, bool IsBSigned> struct IntegerTile {
    static SPLICE_FN IntegerSums add_to(IntegerSums sums, IntegerOperand a, IntegerOperand b) {
#if SPLICE_GENERATION == 11
        if constexpr (Width == 8) return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(IsBSigned, b.words, IsASigned, a.words, sums, false);
        sums = __builtin_amdgcn_wmma_i32_16x16x16_iu4_w32(IsBSigned, b.words.lo, IsASigned, a.words.lo, sums, false);
        return __builtin_amdgcn_wmma_i32_16x16x16_iu4_w32(IsBSigned, b.words.hi, IsASigned, a.words.hi, sums, false);
#else
        if constexpr (Width == 8) return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(IsBSigned, b.words, IsASigned, a.words, sums, false);
        return __builtin_amdgcn_wmma_i32_16x16x32_iu4_w32_gfx12(IsBSigned, b.words, IsASigned, a.words, sums, false);
#endif
    }
    static SPLICE_FN IntegerSums add_to(IntegerSums sums, IntegerOperand a0, IntegerOperand a1, IntegerOperand b0, IntegerOperand b1) {
        return add_to(add_to(sums, a0, b0), a1, b1);
    }

    template <class... Operand> static SPLICE_FN Words<8> wrapping(Words<8> c, Operand... operands) {
        return words_of(add_to(sums_of(c), operands...));
    }

    // .satfinite clamps once. WMMA's own clamp would act after each part of k.
    template <class... Operand> static SPLICE_FN Words<8> saturating(Words<8> c, Operand... operands) {
        return words_of(__builtin_elementwise_add_sat(sums_of(c), add_to(0, operands...)));
    }

    // The same, for a caller that knows when no sum can overflow. `may_overflow` must be in a scalar register.
    template <class... Operand> static SPLICE_FN Words<8> saturating_if(u32 may_overflow, Words<8> c, Operand... operands) {
        IntegerSums sums = add_to(sums_of(c), operands...);
        asm volatile("" : "+s"(may_overflow));  // or LLVM keeps one lane mask for all tiles, and tests it on the vector port
        if (__builtin_expect(may_overflow, 0)) {
            using Unsigned = Vector<u32, 8>;
            IntegerSums products = add_to(0, operands...);
            Unsigned before = SPLICE_AS(Unsigned, sums) - SPLICE_AS(Unsigned, products);
            sums = __builtin_elementwise_add_sat(SPLICE_AS(IntegerSums, before), products);
        }
        return words_of(sums);
    }

  private:
    static SPLICE_FN IntegerSums sums_of(Words<8> c) { return SPLICE_AS(IntegerSums, Vector<u32, 8>{c.w0, c.w1, c.w2, c.w3, c.w4, c.w5, c.w6, c.w7}); }
    static SPLICE_FN Words<8> words_of(IntegerSums sums) {
        auto d = SPLICE_AS(Vector<u32, 8>, sums);
        return {d[0], d[1], d[2], d[3], d[4], d[5], d[6], d[7]};
    }
};

// One k of a lane's own sums: one row by two columns.
template <class T, Rounding R> SPLICE_FN Words<2, Bits<T>> outer_product(Bits<T> a, Bits<T> b0, Bits<T> b1, Bits<T> c0, Bits<T> c1) {
    return {fma<T, R>(a, b0, c0), fma<T, R>(a, b1, c1)};
}

// Two rows by two columns. Two f32 instructions issue as one if their registers lie in different banks, as a vector's
// neighbours do, so each diagonal is a pair.
template <class T, Rounding R>
SPLICE_FN Words<4, Bits<T>> outer_product(Bits<T> a0, Bits<T> a1, Bits<T> b0, Bits<T> b1, Bits<T> c00, Bits<T> c01, Bits<T> c10, Bits<T> c11) {
    using Two = Vector<Bits<T>, 2>;
    auto together = [](Two x) SPLICE_LAMBDA {
        if constexpr (__is_same(T, f32)) asm("" : "+v"(x));
        return x;
    };
    Two a = together(Two{a0, a1}), b = together(Two{b0, b1});
    Bits<T> d00 = fma<T, R>(a.x, b.x, c00), d11 = fma<T, R>(a.y, b.y, c11);
    Bits<T> d01 = fma<T, R>(a.x, b.y, c01), d10 = fma<T, R>(a.y, b.x, c10);
    return {d00, d01, d10, d11};
}

}  // namespace splice
