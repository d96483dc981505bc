// WMMA, 16x16x16. A lane holds A's row, and B's and D's column, `lane & 15`. With h = lane >> 4, element i of D is row
// 2i + h on gfx11 and row 8h + i on gfx12. The operands' type tells the generations apart.
//
// WMMA with 16-bit accumulators has no shim: how it rounds is neither documented nor measured.

#define WMMA(name, kind, words, ...)                                                                                   \
  SHIM("llvm.amdgcn.wmma.f32.16x16x16." name, accumulator, __VA_ARGS__ a, __VA_ARGS__ b, accumulator c) {              \
    return wmma_##kind(as<vec<u32, words>>(a), as<vec<u32, words>>(b), c);                                             \
  }

WMMA("f16.v8f32.v16f16", gfx11_f16, 8, vec<half, 16>)
WMMA("bf16.v8f32.v16i16", gfx11_bf16, 8, vec<u16, 16>)
WMMA("f16.v8f32.v8f16", gfx12_f16, 4, vec<half, 8>)
WMMA("bf16.v8f32.v8i16", gfx12_bf16, 4, vec<u16, 8>)
WMMA("fp8.fp8.v8f32.v2i32", gfx12_fp8_fp8, 2, vec<u32, 2>)
WMMA("fp8.bf8.v8f32.v2i32", gfx12_fp8_bf8, 2, vec<u32, 2>)
WMMA("bf8.fp8.v8f32.v2i32", gfx12_bf8_fp8, 2, vec<u32, 2>)
WMMA("bf8.bf8.v8f32.v2i32", gfx12_bf8_bf8, 2, vec<u32, 2>)

using sums = vec<int, 8>;

template <int Words>
OUTLINE sums integer_wmma(u32 a_signed, vec<u32, Words> a, u32 b_signed, vec<u32, Words> b, sums c, u32 clamp) {
  u32 upper = this_lane() >> 4;
  sums products = 0;
#pragma unroll
  for (int word = 0; word < 4; word++) {
    u32 holder = word / Words * 16, column = read_lane(b[word % Words], (this_lane() & 15) + holder);
#pragma unroll
    for (int i = 0; i < 8; i++) {
      u32 row = read_lane(a[word % Words], (Words == 4 ? 2 * i + upper : 8 * upper + i) + holder);
      products[i] += byte_products(a_signed, row, b_signed, column);
    }
  }
  for (int i = 0; i < 8; i++) c[i] = accumulate(products[i], c[i], clamp);
  return c;
}

#define INTEGER_WMMA(words)                                                                                            \
  SHIM("llvm.amdgcn.wmma.i32.16x16x16.iu8.v8i32.v" #words "i32", sums, bool a_signed, vec<u32, words> a,               \
       bool b_signed, vec<u32, words> b, sums c, bool clamp) {                                                         \
    return integer_wmma<words>(a_signed, a, b_signed, b, c, clamp);                                                    \
  }

INTEGER_WMMA(4)
INTEGER_WMMA(2)
