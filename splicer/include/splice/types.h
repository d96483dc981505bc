// The types that the other headers share. Values travel as unsigned bits, as they do in PTX's registers.
#pragma once
#include <splice_target.h>

// LLVM takes quadratic time to force thousands of calls inline before it has simplified their functions. A long source
// defines SPLICE_INLINES_LATE, and leaves them to the ordinary inliner, which splice tells to take them all.
#ifdef SPLICE_INLINES_LATE
#define SPLICE_FN __attribute__((device)) inline
#else
#define SPLICE_FN __attribute__((device, always_inline)) inline
#endif
#define SPLICE_LAMBDA __attribute__((always_inline))

// A source that defines SPLICE_FINITE as 1 promises that no f16 overflows and no NaN arises.
#ifndef SPLICE_FINITE
#define SPLICE_FINITE 0
#endif

namespace splice {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using s8 = signed char;
using s16 = short;
using s32 = int;
using s64 = long long;
using f16 = _Float16;
using f32 = float;
using f64 = double;

template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));
using f16x2 = Vector<f16, 2>;
using u16x2 = Vector<u16, 2>;

// Formats that have no arithmetic type of their own.
struct bf16 { u16 bits; };
struct e4m3 { u8 bits; };
struct e5m2 { u8 bits; };

// Several results at once: `auto [a, b] = ...`.
template <int N, class T = u32> struct Words;
template <class T> struct Words<2, T> { T w0, w1; };
template <class T> struct Words<3, T> { T w0, w1, w2; };
template <class T> struct Words<4, T> { T w0, w1, w2, w3; };
template <class T> struct Words<8, T> { T w0, w1, w2, w3, w4, w5, w6, w7; };

template <int Bytes> struct UnsignedOf;
template <> struct UnsignedOf<1> { using type = u8; };
template <> struct UnsignedOf<2> { using type = u16; };
template <> struct UnsignedOf<4> { using type = u32; };
template <> struct UnsignedOf<8> { using type = u64; };
template <class T> using Bits = typename UnsignedOf<sizeof(T)>::type;
template <class T> constexpr u32 WIDTH = 8 * sizeof(T);

#define SPLICE_AS(type, ...) __builtin_bit_cast(type, __VA_ARGS__)

SPLICE_FN u32 join(u16 low, u16 high) { return SPLICE_AS(u32, u16x2{low, high}); }
SPLICE_FN u64 join(u32 low, u32 high) { return SPLICE_AS(u64, Vector<u32, 2>{low, high}); }
SPLICE_FN u16 join(u8 low, u8 high) { return low | high << 8; }
SPLICE_FN u16 low_half(u32 word) { return SPLICE_AS(u16x2, word).x; }
SPLICE_FN u16 high_half(u32 word) { return SPLICE_AS(u16x2, word).y; }

// The same number, hidden from the optimiser. Without it LLVM merges f16(fma(a, b, c)) into v_fma_mixlo_f16, which
// rounds once where PTX rounds twice. What ships has a pin in its place (docs/internals/linking.md).
extern "C" __attribute__((device, const)) f32 fenced(f32) __asm("llvm.arithmetic.fence.f32");

// LLVM's scheduler moves nothing across this.
SPLICE_FN void keep_order() { __builtin_amdgcn_sched_barrier(0); }

// LLVM makes no second copy of the code round this, as it does when it peels or unrolls a loop.
extern "C" __attribute__((device, noduplicate)) void keep_single() __asm("llvm.sideeffect");

// Keeps pairs of halves in one register each, where LLVM would hold the halves apart.
template <class... Word> SPLICE_FN void keep_packed(Word &...words) { ((words = SPLICE_AS(u32, fenced(SPLICE_AS(f32, words)))), ...); }

SPLICE_FN f16 narrowed(f32 x) { return f16(fenced(x)); }
SPLICE_FN f32 widened(f16 x) { return fenced(f32(x)); }

// Conversions of halves in place, times a power of two. Each is one v_fma_mix, which reads or writes either half of a
// word and so needs no shift or pack. Adding -0 changes no number, not even a zero's sign.
SPLICE_FN f32 widened(f16 x, f32 scale) {
    return __builtin_constant_p(x) ? f32(x) * scale : __builtin_fmaf(f32(x), fenced(scale), fenced(-0.0f));
}
SPLICE_FN f32 widened_low(u32 word) { return widened(SPLICE_AS(f16x2, word).x); }
SPLICE_FN f32 widened_high(u32 word) { return widened(SPLICE_AS(f16x2, word).y, 1); }
SPLICE_FN u32 narrowed(f32 low, f32 high, f32 scale = 1) {
    auto in_place = [=](f32 x) SPLICE_LAMBDA { return f16(__builtin_fmaf(x, fenced(scale), fenced(-0.0f))); };
    return SPLICE_AS(u32, f16x2{scale == 1 ? narrowed(low) : in_place(low), in_place(high)});
}

// The same words, which LLVM takes for new ones. It then does again what it has done with them before.
template <class... Word> SPLICE_FN void renew(Word &...words) {
    auto one = [](u32 &word) SPLICE_LAMBDA { asm volatile("" : "+v"(word)); };
    (one(words), ...);
}

}  // namespace splice
