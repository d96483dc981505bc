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

template <int Bits> INLINE int word_products(bool a_signed, u32 a, bool b_signed, u32 b) {
  if (Bits == 8) return byte_products(a_signed, a, b_signed, b);
  int sum = 0;
#pragma unroll
  for (int spare = 0; spare < 32; spare += 4) {
    u32 x = a << spare, y = b << spare;
    sum += (a_signed ? int(x) >> 28 : int(x >> 28)) * (b_signed ? int(y) >> 28 : int(y >> 28));
  }
  return sum;
}

// gfx12 clamps after each half-wave's share of k.
template <int Generation, int Bits, int Words>
OUTLINE sums integer_wmma(u32 a_signed, vec<u32, Words> a, u32 b_signed, vec<u32, Words> b, sums c, u32 clamp) {
  u32 upper = this_lane() >> 4;
#pragma unroll
  for (int holder = 0; holder < (Generation == 11 ? 16 : 32); holder += 16) {
    sums products = 0;
#pragma unroll
    for (int word = 0; word < Words; word++) {
      u32 column = read_lane(b[word], (this_lane() & 15) + holder);
#pragma unroll
      for (int i = 0; i < 8; i++) {
        u32 row = read_lane(a[word], (Generation == 11 ? 2 * i + upper : 8 * upper + i) + holder);
        products[i] += word_products<Bits>(a_signed, row, b_signed, column);
      }
    }
    for (int i = 0; i < 8; i++) c[i] = accumulate(products[i], c[i], clamp);
  }
  return c;
}

// The CPU executor does one that does not clamp in a single step.
#ifdef ON_GPU
#define IN_ONE_STEP(kind, words)
#else
#define IN_ONE_STEP(kind, words)                                                                                       \
  using Step = sums(vec<u32, words>, vec<u32, words>, sums);                                                           \
  extern Step kind##_ss asm("__splice_wmma_" #kind "_ss"), kind##_su asm("__splice_wmma_" #kind "_su");                \
  extern Step kind##_us asm("__splice_wmma_" #kind "_us"), kind##_uu asm("__splice_wmma_" #kind "_uu");                \
  if (!clamp && a_signed) return b_signed ? kind##_ss(a, b, c) : kind##_su(a, b, c);                                   \
  if (!clamp) return b_signed ? kind##_us(a, b, c) : kind##_uu(a, b, c);
#endif

#define INTEGER_WMMA(generation, bits, depth, words)                                                                   \
  SHIM("llvm.amdgcn.wmma.i32.16x16x" #depth ".iu" #bits ".v8i32.v" #words "i32", sums, bool a_signed,                  \
       vec<u32, words> a, bool b_signed, vec<u32, words> b, sums c, bool clamp) {                                      \
    IN_ONE_STEP(gfx##generation##_i##bits##_k##depth, words)                                                           \
    return integer_wmma<generation, bits, words>(a_signed, a, b_signed, b, c, clamp);                                  \
  }

INTEGER_WMMA(11, 8, 16, 4)
INTEGER_WMMA(11, 4, 16, 2)
INTEGER_WMMA(12, 8, 16, 2)
INTEGER_WMMA(12, 4, 32, 2)
