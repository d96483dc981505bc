// The approximate functions for an NVIDIA GPU, whose own `.approx` instructions are up to 2 ulps from the correctly
// rounded results of the `amd` numerics. These work in f64 and round once more at the end.

UNARY(reciprocal, "rcp.rn.f32")
UNARY(square_root, "sqrt.rn.f32")

INLINE float single(double x) { return as<float>(x != x ? 0x7fffffffu : as<u32>(float(x))); }

constexpr double LN_2 = 0x1.62e42fefa39efp-1;

OUTLINE double wide_power_of_two(double x) {
  if (x != x) return x;
  x = __builtin_fmin(__builtin_fmax(x, -300), 300);
  double whole = __builtin_rint(x), rest = (x - whole) * LN_2, series = 1;
#pragma unroll
  for (int term = 15; term > 0; term--) series = __builtin_fma(series, rest * (1.0 / term), 1);
  return series * as<double>(u64(1023 + int(whole)) << 52);
}

OUTLINE float logarithm(float x) {
  if (!(x > 0) || x == __builtin_inff()) return single(x == 0 ? -__builtin_inf() : x > 0 ? x : __builtin_nan(""));
  // x is 2^whole * rest, with rest between sqrt(1/2) and sqrt(2); ln(rest) = 2 atanh((rest - 1) / (rest + 1)).
  long long bits = as<long long>(double(x)), whole = (bits - 0x3fe6a09e667f3bcd) >> 52;
  double rest = as<double>(bits - whole * (1ll << 52)), ratio = (rest - 1) / (rest + 1), series = 0;
#pragma unroll
  for (int power = 23; power > 0; power -= 2) series = __builtin_fma(series, ratio * ratio, 1.0 / power);
  return __builtin_fma(series * ratio, 2 / LN_2, whole);
}

OUTLINE float inverse_root(float x) { return single(1 / __builtin_sqrt(x)); }
INLINE float power_of_two(float x) { return single(wide_power_of_two(x)); }
INLINE half power_of_two(half x) { return as<half>(x != x ? u16(0x7fff) : as<u16>(half(wide_power_of_two(x)))); }
