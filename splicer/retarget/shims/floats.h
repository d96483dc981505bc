// Conversions and float functions. A NaN that one of them makes is the executor's single NaN.

// ---- FP8 ("fp8" is e4m3, "bf8" is e5m2), with the FP16_OVFL mode bit clear, as HIP and ZLUDA leave it ----

// Nothing saturates: what rounds past the largest number becomes NaN in e4m3 and infinity in e5m2. The ISA does not
// say which NaN; this keeps the sign, so a body cannot pass by counting on NVIDIA's 0x7f for a negative NaN.
INLINE u32 unsaturated(u32 code, float value, u32 last_in_range, u32 overflow) {
  u32 size = as<u32>(value) & 0x7fffffff, sign = as<u32>(value) >> 24 & 0x80;
  return size <= last_in_range ? code & 0xff : sign | (size > 0x7f800000 ? 0x7f : overflow);
}

#define FP8_SHIMS(name, format, last_in_range, overflow)                                                               \
  SHIM("llvm.amdgcn.cvt.pk." name ".f32", u32, float a, float b, u32 old, bool upper) {                                \
    u16 codes;                                                                                                         \
    asm("cvt.rn.satfinite." format "x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(b), "f"(a));                               \
    u32 pair = unsaturated(codes, a, last_in_range, overflow) | unsaturated(codes >> 8, b, last_in_range, overflow) << 8; \
    return upper ? pair << 16 | (old & 0xffff) : (old & 0xffff0000) | pair;                                            \
  }                                                                                                                    \
  SHIM("llvm.amdgcn.cvt.pk.f32." name, float2, u32 codes, bool upper) {                                         \
    u32 halves;                                                                                                        \
    asm("cvt.rn.f16x2." format "x2 %0, %1;" : "=r"(halves) : "h"(u16(upper ? codes >> 16 : codes)));                   \
    return __builtin_convertvector(as<half2>(halves), float2);                                                  \
  }                                                                                                                    \
  SHIM("llvm.amdgcn.cvt.f32." name, float, u32 codes, u32 byte) {                                                      \
    u32 halves;                                                                                                        \
    asm("cvt.rn.f16x2." format "x2 %0, %1;" : "=r"(halves) : "h"(u16(codes >> 8 * (byte & 3))));                       \
    return as<half2>(halves).x;                                                                                        \
  }

FP8_SHIMS("fp8", "e4m3", 0x43e80000, 0x7f)  // 464 is a tie, and rounds to 448
FP8_SHIMS("bf8", "e5m2", 0x476fffff, 0x7c)  // 61440 is a tie, and rounds to infinity

// With FP16_OVFL set, only an infinity still becomes NaN.
SHIM("saturating.cvt.pk.fp8.f32", u32, float a, float b, u32 old, bool upper) {
  u16 codes;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(b), "f"(a));
  u32 pair = unsaturated(codes, a, 0x7f7fffff, 0x7f) | unsaturated(codes >> 8, b, 0x7f7fffff, 0x7f) << 8;
  return upper ? pair << 16 | (old & 0xffff) : (old & 0xffff0000) | pair;
}

INLINE half toward_zero(float value) {
  u16 code;
  asm("cvt.rz.f16.f32 %0, %1;" : "=h"(code) : "f"(value));
  return as<half>(code);
}

SHIM("llvm.amdgcn.cvt.pkrtz", half2, float a, float b) { return {toward_zero(a), toward_zero(b)}; }

// ---- Approximate functions, which the `amd` numerics take to be correctly rounded ----

#define UNARY(function, instruction)                                                                                   \
  INLINE float function(float x) {                                                                                     \
    asm(instruction " %0, %0;" : "+f"(x));                                                                             \
    return x;                                                                                                          \
  }

UNARY(flushed, "cvt.ftz.f32.f32")

#if defined(ON_GPU) || defined(GPU_TWIN)
#include "exact_functions.h"
#else
UNARY(reciprocal, "rcp.approx.f32")
UNARY(square_root, "sqrt.approx.f32")
UNARY(inverse_root, "rsqrt.approx.f32")
UNARY(power_of_two, "ex2.approx.f32")
UNARY(logarithm, "lg2.approx.f32")

INLINE half power_of_two(half x) {
  u16 code = as<u16>(x);
  asm("ex2.approx.f16 %0, %0;" : "+h"(code));
  return as<half>(code);
}
#endif

// The f32 instructions flush subnormal operands and results whatever the mode; the f16 ones keep them.
#define APPROXIMATE(name, function)                                                                                    \
  SHIM("llvm.amdgcn." name ".f32", float, float x) { return flushed(function(flushed(x))); }                           \
  SHIM("llvm.amdgcn." name ".f16", half, half x) { return function(x); }

APPROXIMATE("rcp", reciprocal)
APPROXIMATE("sqrt", square_root)
APPROXIMATE("rsq", inverse_root)
APPROXIMATE("exp2", power_of_two)
APPROXIMATE("log", logarithm)

// sin(2 pi turns + quarters * pi / 2), in f64 on either device, since PTX's instructions take radians.
OUTLINE float sine_of_turns(float turns, int quarters) {
  if (!(__builtin_fabsf(turns) < __builtin_inff())) return as<float>(0x7fffffffu);
  double in_quarters = __builtin_fabsf(turns) < 0x1p26f ? 4.0 * turns : 0, nearest = __builtin_rint(in_quarters);
  double rest = (in_quarters - nearest) * 0x1.921fb54442d18p0, series = 1;
  int quadrant = int(nearest) + quarters, is_cosine = quadrant & 1;
#pragma unroll
  for (int term = 18; term > 0; term -= 2)
    series = __builtin_fma(-series * rest, rest * (is_cosine ? 1.0 / (term * (term - 1)) : 1.0 / (term * (term + 1))), 1);
  if (!is_cosine) series *= rest;
  return series == 0 ? (turns == 0 ? turns : 0) : quadrant & 2 ? -series : series;
}

SHIM("llvm.amdgcn.sin.f32", float, float turns) { return sine_of_turns(turns, 0); }
SHIM("llvm.amdgcn.cos.f32", float, float turns) { return sine_of_turns(turns, 1); }

// LLVM's own exp2 and log2, and ZLUDA's library, scale subnormals into range first.
SHIM("llvm.exp2.f32", float, float x) { return power_of_two(x); }
SHIM("llvm.log2.f32", float, float x) { return logarithm(x); }
SHIM("llvm.exp2.f16", half, half x) { return power_of_two(x); }
SHIM("llvm.log2.f16", half, half x) { return logarithm(x); }
SHIM("__zluda_ptx_impl_rcp_approx_f32", float, float x) { return reciprocal(x); }
SHIM("__zluda_ptx_impl_sqrt_approx_f32", float, float x) { return square_root(x); }
SHIM("__zluda_ptx_impl_rsqrt_approx_f32", float, float x) { return inverse_root(x); }
SHIM("__zluda_ptx_impl_ex2_approx_f32", float, float x) { return power_of_two(x); }
SHIM("__zluda_ptx_impl_lg2_approx_f32", float, float x) { return logarithm(x); }

// ---- Exact functions ----

// With a NaN among the operands, the result is the least of the others.
INLINE float median(float a, float b, float c) {
  float low = __builtin_fminf(a, b), high = __builtin_fmaxf(a, b);
  return (a != a) | (b != b) | (c != c) ? __builtin_fminf(low, c) : __builtin_fmaxf(low, __builtin_fminf(high, c));
}

SHIM("llvm.amdgcn.fmed3.f32", float, float a, float b, float c) { return median(a, b, c); }
SHIM("llvm.amdgcn.fmed3.f16", half, half a, half b, half c) { return median(a, b, c); }

// Exact in f64, so the conversion back is the only rounding.
INLINE double scaled(double x, int exponent) {
  return x * as<double>(u64(1023 + (exponent < -400 ? -400 : exponent > 400 ? 400 : exponent)) << 52);
}

INLINE float canonical(float x) {
  asm("mul.rn.f32 %0, %0, 0f3F800000;" : "+f"(x));
  return x;
}

INLINE double canonical(double x) {
  asm("mul.rn.f64 %0, %0, 0d3FF0000000000000;" : "+d"(x));
  return x;
}

SHIM("llvm.ldexp.f32.i32", float, float x, int exponent) { return canonical(float(scaled(x, exponent))); }
SHIM("llvm.ldexp.f16.i32", half, half x, int exponent) { return canonical(float(scaled(x, exponent))); }
SHIM("llvm.ldexp.f16.i16", half, half x, short exponent) { return canonical(float(scaled(x, exponent))); }
SHIM("llvm.canonicalize.f64", double, double x) { return canonical(x); }
SHIM("llvm.canonicalize.f32", float, float x) { return canonical(x); }
SHIM("llvm.canonicalize.f16", half, half x) { return canonical(float(x)); }

#define EACH(name, Vector, count, ...)                                                                                    \
  SHIM(name, Vector, Vector values) {                                                                    \
    _Pragma("unroll") for (int i = 0; i < count; i++) values[i] = __VA_ARGS__(values[i]);                              \
    return values;                                                                                                     \
  }

#define VECTOR_SHIMS(count)                                                                                            \
  using float##count = vec<float, count>; \
  using half##count = vec<half, count>; \
  EACH("llvm.canonicalize.v" #count "f32", float##count, count, canonical)                                                    \
  EACH("llvm.canonicalize.v" #count "f16", half##count, count, [](float x) { return canonical(x); })                          \
  EACH("llvm.exp2.v" #count "f16", half##count, count, power_of_two)

VECTOR_SHIMS(2)
VECTOR_SHIMS(4)
VECTOR_SHIMS(8)
VECTOR_SHIMS(16)
