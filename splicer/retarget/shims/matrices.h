// WMMA, 16x16x16. A lane holds A's row, and B's and D's column, `lane & 15`. With h = lane >> 4, element i of D is row
// 2i + h on gfx11 and row 8h + i on gfx12. The operands' type tells the generations apart.

using accumulator = vec<float, 8>;

#define WMMA(name, kind, words, ...)                                                                                   \
  SHIM("llvm.amdgcn.wmma.f32.16x16x16." name, accumulator, __VA_ARGS__ a, __VA_ARGS__ b, accumulator c) {              \
    return as<accumulator>(wmma_##kind(as<vec<u32, words>>(a), as<vec<u32, words>>(b), as<vec<u32, 8>>(c)));           \
  }

WMMA("f16.v8f32.v16f16", gfx11_f16, 8, vec<half, 16>)
WMMA("bf16.v8f32.v16i16", gfx11_bf16, 8, vec<u16, 16>)
WMMA("f16.v8f32.v8f16", gfx12_f16, 4, vec<half, 8>)
WMMA("bf16.v8f32.v8i16", gfx12_bf16, 4, vec<u16, 8>)
WMMA("fp8.fp8.v8f32.v2i32", gfx12_fp8_fp8, 2, vec<u32, 2>)
WMMA("fp8.bf8.v8f32.v2i32", gfx12_fp8_bf8, 2, vec<u32, 2>)
WMMA("bf8.fp8.v8f32.v2i32", gfx12_bf8_fp8, 2, vec<u32, 2>)
WMMA("bf8.bf8.v8f32.v2i32", gfx12_bf8_bf8, 2, vec<u32, 2>)

using half16 = vec<half, 16>;
using half8 = vec<half, 8>;
using short16 = vec<u16, 16>;
using short8 = vec<u16, 8>;

// With 16-bit sums, gfx11 uses one half of each register. The other half of D is C's in the tied form, else undefined.
#define GFX11_NARROW_WMMA(name, kind, is_tied, Type)                                                                   \
  SHIM("llvm.amdgcn.wmma." name, Type, Type a, Type b, Type c, bool is_upper) {                                        \
    using words = vec<u32, 8>;                                                                                         \
    words d = wmma_gfx11_##kind##_narrow(as<words>(a), as<words>(b), as<words>(c) >> (is_upper ? 16 : 0));             \
    words other = is_tied ? as<words>(c) : words(unset());                                                             \
    return as<Type>(is_upper ? d << 16 | (other & 0xffff) : (d & 0xffff) | (other & 0xffff0000));                      \
  }

#define GFX12_NARROW_WMMA(name, kind, Type)                                                                            \
  SHIM("llvm.amdgcn.wmma." name, Type, Type a, Type b, Type c, bool) {                                                 \
    using words = vec<u32, 4>;                                                                                         \
    return as<Type>(wmma_gfx12_##kind##_narrow(as<words>(a), as<words>(b), as<words>(c)));                             \
  }

GFX11_NARROW_WMMA("f16.16x16x16.f16.v16f16.v16f16", f16, false, half16)
GFX11_NARROW_WMMA("f16.16x16x16.f16.tied.v16f16.v16f16", f16, true, half16)
GFX11_NARROW_WMMA("bf16.16x16x16.bf16.v16i16.v16i16", bf16, false, short16)
GFX11_NARROW_WMMA("bf16.16x16x16.bf16.tied.v16i16.v16i16", bf16, true, short16)
GFX12_NARROW_WMMA("f16.16x16x16.f16.v8f16.v8f16", f16, half8)
GFX12_NARROW_WMMA("bf16.16x16x16.bf16.v8i16.v8i16", bf16, short8)

using sums = vec<int, 8>;

// gfx12 clamps after each half-wave's share of k.
template <int Words>
OUTLINE sums integer_wmma(u32 a_signed, vec<u32, Words> a, u32 b_signed, vec<u32, Words> b, sums c, u32 clamp) {
  u32 upper = this_lane() >> 4;
#pragma unroll
  for (int holder = 0; holder < (Words == 4 ? 16 : 32); holder += 16) {
    sums products = 0;
#pragma unroll
    for (int word = 0; word < Words; word++) {
      u32 column = read_lane(b[word], (this_lane() & 15) + holder);
#pragma unroll
      for (int i = 0; i < 8; i++) {
        u32 row = read_lane(a[word], (Words == 4 ? 2 * i + upper : 8 * upper + i) + holder);
        products[i] += byte_products(a_signed, row, b_signed, column);
      }
    }
    for (int i = 0; i < 8; i++) c[i] = accumulate(products[i], c[i], clamp);
  }
  return c;
}

#define INTEGER_WMMA(words)                                                                                            \
  SHIM("llvm.amdgcn.wmma.i32.16x16x16.iu8.v8i32.v" #words "i32", sums, bool a_signed, vec<u32, words> a,               \
       bool b_signed, vec<u32, words> b, sums c, bool clamp) {                                                         \
    return integer_wmma<words>(a_signed, a, b_signed, b, c, clamp);                                                    \
  }

INTEGER_WMMA(4)
INTEGER_WMMA(2)
