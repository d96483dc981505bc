// One function per PTX instruction, spelled as NVIDIA's layers spell it: inline asm in brace scopes.
// A u32 holds two f16 values or four e4m3 codes. ptxas fuses an unmarked multiply and add while ZLUDA
// does not, so arithmetic says .rn wherever a product could meet a sum.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

#define FN __device__ __forceinline__
#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); ++i)

#define UNARY(name, opcode, To, to, From, from) \
    FN To name(From a) { To d; asm volatile("{" opcode " %0,%1;\n}" : "=" to(d) : from(a)); return d; }
#define BINARY(name, opcode, T, t) \
    FN T name(T a, T b) { T d; asm volatile("{" opcode " %0,%1,%2;\n}" : "=" t(d) : t(a), t(b)); return d; }
#define TERNARY(name, opcode, T, t) \
    FN T name(T a, T b, T c) { T d; asm volatile("{" opcode " %0,%1,%2,%3;\n}" : "=" t(d) : t(a), t(b), t(c)); return d; }

// Pairs of f16.
BINARY(add2, "add.rn.f16x2", u32, "r")
BINARY(sub2, "sub.rn.f16x2", u32, "r")
BINARY(mul2, "mul.rn.f16x2", u32, "r")
BINARY(min2, "min.f16x2", u32, "r")
BINARY(max2, "max.f16x2", u32, "r")
TERNARY(fma2, "fma.rn.f16x2", u32, "r")
UNARY(abs2, "abs.f16x2", u32, "r", u32, "r")
UNARY(neg2, "neg.f16x2", u32, "r", u32, "r")

// One f16.
BINARY(add1, "add.rn.f16", u16, "h")
BINARY(sub1, "sub.rn.f16", u16, "h")
BINARY(mul1, "mul.rn.f16", u16, "h")
BINARY(max1, "max.f16", u16, "h")
TERNARY(fma1, "fma.rn.f16", u16, "h")
UNARY(widen, "cvt.f32.f16", float, "f", u16, "h")
UNARY(narrow, "cvt.rn.f16.f32", u16, "h", float, "f")

FN bool is_nan(u16 a) {
    u16 d;
    asm volatile("{set.nan.f16.f16 %0,%1,%1;\n}" : "=h"(d) : "h"(a));
    return d != 0;
}

// f32. No result of mul32 reaches add32, so these two need no .rn.
BINARY(add32, "add.ftz.f32", float, "f")
BINARY(mul32, "mul.ftz.f32", float, "f")
TERNARY(fma32, "fma.rn.ftz.f32", float, "f")
UNARY(abs32, "abs.ftz.f32", float, "f", float, "f")
UNARY(rcp32, "rcp.approx.ftz.f32", float, "f", float, "f")
UNARY(rsqrt32, "rsqrt.approx.ftz.f32", float, "f", float, "f")
UNARY(exp2_32, "ex2.approx.ftz.f32", float, "f", float, "f")

// x as f16 in both halves. As in NVIDIA's layers, a constant is converted again at every use.
FN u32 both(float x) {
    u32 d;
    asm volatile("{.reg .f16 low;\n  cvt.rn.f16.f32 low, %1;\n  mov.b32 %0, {low,low};}\n" : "=r"(d) : "f"(x));
    return d;
}
FN u32 join(u16 low, u16 high) {
    u32 d;
    asm volatile("{  mov.b32 %0, {%1,%2};}\n" : "=r"(d) : "h"(low), "h"(high));
    return d;
}
FN u16 half_of(u32 a, int which) {
    u16 d;
    if (which == 0) asm volatile("{.reg .f16 low,high;\n mov.b32 {low,high}, %1;\n mov.b16 %0, low;}" : "=h"(d) : "r"(a));
    else asm volatile("{.reg .f16 low,high;\n mov.b32 {low,high}, %1;\n mov.b16 %0, high;}" : "=h"(d) : "r"(a));
    return d;
}
FN u32 swap_halves(u32 a) {
    u32 d;
    asm volatile("{.reg .f16 low,high;\n  mov.b32 {low,high}, %1;\n  mov.b32 %0, {high,low};}\n" : "=r"(d) : "r"(a));
    return d;
}

// An f32 instruction applied to each half of a pair, through scoped names that are overwritten.
#define THROUGH_F32(name, opcode) \
    FN u32 name(u32 a) { \
        u32 d; \
        asm volatile("{.reg.b16 hl, hu;\n .reg.b32 fl, fu;\n mov.b32 {hl, hu}, %1;\n" \
                     " cvt.f32.f16 fl, hl;\n cvt.f32.f16 fu, hu;\n " opcode " fl, fl;\n " opcode " fu, fu;\n" \
                     " cvt.rn.f16.f32 hl, fl;\n cvt.rn.f16.f32 hu, fu;\n mov.b32 %0, {hl, hu};\n}" : "=r"(d) : "r"(a)); \
        return d; \
    }
THROUGH_F32(rcp2, "rcp.approx.ftz.f32")
THROUGH_F32(rsqrt2, "rsqrt.approx.ftz.f32")

FN u16 encode(u32 a) { u16 d; asm volatile("cvt.rn.satfinite.e4m3x2.f16x2 %0, %1;\n" : "=h"(d) : "r"(a)); return d; }
FN u32 decode(u16 a) { u32 d; asm volatile("cvt.rn.f16x2.e4m3x2 %0, %1;\n" : "=r"(d) : "h"(a)); return d; }

FN int lane() { int d; asm("mov.u32 %0, %%laneid;" : "=r"(d)); return d; }
FN u32 butterfly(u32 a, int mask) { return __shfl_xor_sync(~0u, a, mask); }
FN u32 transpose(u32 a) {
    u32 d;
    asm volatile("movmatrix.sync.trans.aligned.m8n8.b16 %0, %1;\n" : "=r"(d) : "r"(a));
    return d;
}

FN void mma(u32 (&c)[2], const u32 (&a)[4], const u32 (&b)[2]) {
    asm volatile("mma.sync.aligned.m16n8k32.row.col.f16.e4m3.e4m3.f16 {%0, %1},\n{%2, %3, %4, %5},\n{%6, %7},\n{%8, %9};\n"
                 : "=r"(c[0]), "=r"(c[1])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(c[0]), "r"(c[1]));
}

FN u32 load_word(const u8* p) { return *(const u32*)p; }
FN uint4 load_four_words(const u8* p) {
    uint4 d;
    asm volatile("ld.weak.global.ca.v4.u32 { %0,%1,%2,%3},[%4];"
                 : "=r"(d.x), "=r"(d.y), "=r"(d.z), "=r"(d.w) : "l"(__cvta_generic_to_global(p)));
    return d;
}

// Red, green and blue as f16. A texel's alpha is ignored, and a stored pixel's is 1.
struct Colour { u16 channel[3]; };

FN Colour fetch(u64 texture, int x, int y) {
    [[maybe_unused]] u16 r, g, b, a;
    asm volatile("tex.base.2d.v4.f16.s32 {%0,%1,%2,%3}, [%4, {%5,%6}];"
                 : "=h"(r), "=h"(g), "=h"(b), "=h"(a) : "l"(texture), "r"(x), "r"(y));
    return {r, g, b};
}
FN Colour sample(u64 texture, float u, float v) {
    [[maybe_unused]] u16 r, g, b, a;
    asm volatile("tex.base.2d.v4.f16.f32 {%0,%1,%2,%3}, [%4, {%5,%6}];"
                 : "=h"(r), "=h"(g), "=h"(b), "=h"(a) : "l"(texture), "f"(u), "f"(v));
    return {r, g, b};
}
FN void store_colour(u64 surface, int x, int y, Colour c) {
    asm volatile("sust.b.2d.v4.b16.zero [%0, {%1,%2}], {%3,%4,%5,%6};"
                 :: "l"(surface), "r"(8 * x), "r"(y), "h"(c.channel[0]), "h"(c.channel[1]), "h"(c.channel[2]), "h"(u16(0x3c00)));
}
FN void store_formatted(u64 surface, int x, int y, const float (&v)[4]) {
    asm volatile("sust.p.2d.v4.b32.zero [%0, {%1,%2}], {%3,%4,%5,%6};"
                 :: "l"(surface), "r"(x), "r"(y), "f"(v[0]), "f"(v[1]), "f"(v[2]), "f"(v[3]));
}
