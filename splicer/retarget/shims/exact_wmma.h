// WMMA for an NVIDIA GPU, exact to the `amd` model: 16 exact products plus C, rounded once to f32.

struct F16 {
  static constexpr int bits = 16;
  static double value(u32 code) { return as<half>(u16(code)); }
};

struct BF16 {
  static constexpr int bits = 16;
  static double value(u32 code) { return as<float>(code << 16); }
};

struct E5M2 {
  static constexpr int bits = 8;
  static double value(u32 code) { return F16::value(code << 8); }
};

struct E4M3 {
  static constexpr int bits = 8;
  static double value(u32 code) {
    return (code & 0x7f) == 0x7f ? __builtin_nan("") : F16::value((code & 0x80) << 8 | (code & 0x7f) << 7) * 256;
  }
};

// Knuth's two-sum: `sum + error` is exactly `a + b`.
INLINE double two_sum(double a, double b, double &error) {
  double sum = a + b, from_b = sum - a;
  error = (a - (sum - from_b)) + (b - from_b);
  return sum;
}

// The exact sum of finite terms, rounded to odd, so that rounding it again to f32 is as good as rounding once.
OUTLINE double sum_to_odd(double *terms, int count) {
  // The front of `terms` becomes parts that do not overlap, smallest first, and add up to the same sum.
  int parts = 0;
  for (int next = 0; next < count; next++) {
    double carried = terms[next], error;
    int kept = 0;
    for (int part = 0; part < parts; part++) {
      carried = two_sum(carried, terms[part], error);
      if (error != 0) terms[kept++] = error;
    }
    terms[kept] = carried;
    parts = kept + 1;
  }
  double sum = terms[--parts], error = 0;
  while (parts > 0 && error == 0) sum = two_sum(sum, terms[--parts], error);
  u64 bits = as<u64>(sum);
  return error == 0 || bits & 1 ? sum : as<double>((error > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

// The 16 values of row or column `line`. On gfx11 one lane holds them all; on gfx12 each half of the wave holds 8.
template <class Format, int Words> INLINE void fetch_line(vec<u32, Words> operand, u32 line, double *values) {
  constexpr int per_word = 32 / Format::bits;
#pragma unroll
  for (int word = 0; word < 16 / per_word; word++) {
    u32 codes = read_lane(operand[word % Words], line + word / Words * 16);
#pragma unroll
    for (int item = 0; item < per_word; item++)
      values[word * per_word + item] = Format::value(codes >> item * Format::bits & ((1u << Format::bits) - 1));
  }
}

template <class A, class B, int Words>
INLINE accumulator exact_wmma(vec<u32, Words> a, vec<u32, Words> b, accumulator c) {
  u32 upper = this_lane() >> 4;
  double column[16], row[16], terms[17];
  fetch_line<B, Words>(b, this_lane() & 15, column);
#pragma nounroll
  for (int i = 0; i < 8; i++) {
    fetch_line<A, Words>(a, Words == 8 ? 2 * i + upper : 8 * upper + i, row);
    double sum = terms[16] = c[i], error;
    bool rounded = false;
#pragma unroll
    for (int k = 0; k < 16; k++) {
      sum = two_sum(sum, terms[k] = row[k] * column[k], error);
      rounded |= error != 0;
    }
    if (rounded && __builtin_isfinite(sum)) sum = sum_to_odd(terms, 17);
    c[i] = as<float>(sum != sum ? 0x7fffffffu : as<u32>(float(sum)));
    __nvvm_bar_warp_sync(~0u);
  }
  return c;
}
