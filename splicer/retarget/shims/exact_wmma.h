// WMMA for an NVIDIA GPU, step by step as AMD's hardware rounds it (docs/internals/executor.md). It shares no code with
// the CPU executor's, which it is there to confirm.

// `least` is the exponent of subnormals. An accumulator also has the NaNs that WMMA makes, and the rounding of a step.
struct F32 {
  static constexpr int bits = 32, least = -126;
  static constexpr u32 from_nan = 0xffc00a3d, invalid = 0xffc00000, quiet = 0x400000;
  static double value(u32 code) { return as<float>(code); }
  static u32 rounded(double x) { return as<u32>(float(x) + 0.0f); }
};

struct F16 {
  static constexpr int bits = 16, least = -14;
  static constexpr u32 from_nan = 0xfe3d, invalid = 0xfe00, quiet = 0x200;
  static double value(u32 code) { return as<half>(u16(code)); }
  static u32 rounded(double x) { return __builtin_fabs(x) <= 0x1p-25 ? 0 : as<u16>(half(x)); }
};

struct BF16 {
  static constexpr int bits = 16, least = -126;
  static constexpr u32 from_nan = 0xfffd, invalid = 0xffc0, quiet = 0x40;
  static double value(u32 code) { return as<float>(code << 16); }
  static u32 rounded(double x) { return F32::rounded(x) >> 16; }
};

struct E5M2 {
  static constexpr int bits = 8, least = -14;
  static double value(u32 code) { return F16::value(code << 8); }
};

struct E4M3 {
  static constexpr int bits = 8, least = -6;
  static double value(u32 code) {
    return (code & 0x7f) == 0x7f ? __builtin_nan("") : F16::value((code & 0x80) << 8 | (code & 0x7f) << 7) * 256;
  }
};

constexpr int NO_UNIT = -1000;

INLINE int highest(int a, int b) { return a > b ? a : b; }
INLINE int exponent_of(double x, int least) { return highest(int(as<u64>(x) << 1 >> 53) - 1023, least); }
INLINE double two_to(int exponent) { return as<double>(u64(exponent + 1023) << 52); }
INLINE double floor_to(double x, int unit) { return __builtin_floor(x * two_to(-unit)) * two_to(unit); }
INLINE double without_subnormal(double x) { return __builtin_fabs(x) < 0x1p-126 ? 0 * x : x; }
INLINE bool is_negative(double x) { return as<u64>(x) >> 63; }

INLINE double gfx11_sum(const double *products, double c, int unit) {
  double total = floor_to(__builtin_fabs(c), unit);
  for (int k = 0; k < 2; k++) {
    double size = floor_to(__builtin_fabs(products[k]), unit);
    total += is_negative(products[k]) == is_negative(c) ? size : -size - two_to(unit);
  }
  return is_negative(c) ? -total : total;
}

// `units` has each product's own, and `unit` is the largest of the step.
template <int Group> INLINE double gfx12_sum(const double *products, const int *units, double c, int unit) {
  double total = unit > -126 && __builtin_fabs(c) < two_to(unit) ? 0 : floor_to(c, unit);
  for (int first = 0; first < 2 * Group; first += Group) {
    int own = NO_UNIT;
    double sum = 0;
    for (int k = first; k < first + Group; k++) own = highest(own, units[k]);
    for (int k = first; k < first + Group; k++) sum += floor_to(products[k], own);
    total += floor_to(sum, unit);
  }
  return total;
}

template <int Generation, class A, class B, class Sum, int Count>
INLINE u32 wmma_step(const double *row, const double *column, u32 code) {
  double products[Count], plain = 0, c = Sum::value(code);
  if (Generation == 11) c = without_subnormal(c);
  int units[Count], unit = exponent_of(c, Generation == 12 || Sum::least > -126 ? Sum::least : NO_UNIT + 26) - 26;
  bool has_nan = false;
  for (int k = 0; k < Count; k++) {
    has_nan |= __builtin_isunordered(row[k], column[k]);
    products[k] = Generation == 11 ? without_subnormal(row[k]) * without_subnormal(column[k]) : row[k] * column[k];
    units[k] = products[k] == 0 ? NO_UNIT : exponent_of(row[k], A::least) + exponent_of(column[k], B::least) - 24;
    unit = highest(unit, units[k]);
    plain += products[k];
  }
  if (has_nan || plain != plain) return has_nan || A::bits == 8 ? Sum::from_nan : Sum::invalid;
  if (c != c) return code | Sum::quiet;
  if (__builtin_isnan(plain + c)) return A::bits == 8 ? Sum::from_nan : Sum::invalid;
  if (__builtin_isinf(plain + c)) return Sum::rounded(plain + c);
  if (Generation == 12) return Sum::rounded(gfx12_sum<Count / 2>(products, units, c, unit));
  double sum = gfx11_sum(products, c, unit);
  return __builtin_fabsf(float(sum * 0x1p64)) < 0x1p-62f ? 0 : Sum::rounded(sum);
}

// The 16 values of row or column `line`, in the order of the steps. On gfx11 one lane holds them all. gfx12 takes two
// registers from each half of the wave in turn.
template <class Format, int Words> INLINE void fetch_line(vec<u32, Words> operand, u32 line, double *values) {
  constexpr int per_word = 32 / Format::bits;
#pragma unroll
  for (int word = 0; word < 16 / per_word; word++) {
    u32 codes = Words == 8 ? read_lane(operand[word], line) : read_lane(operand[word / 4 * 2 + word % 2], line + word / 2 % 2 * 16);
#pragma unroll
    for (int item = 0; item < per_word; item++)
      values[word * per_word + item] = Format::value(codes >> item * Format::bits & ((1u << Format::bits) - 1));
  }
}

// A 16-bit sum is in the lower half of a word on gfx11, and gfx12 packs two in one.
template <class A, class B, class Sum, int Words, int SumWords>
INLINE vec<u32, SumWords> exact_wmma(vec<u32, Words> a, vec<u32, Words> b, vec<u32, SumWords> c) {
  constexpr int generation = Words == 8 ? 11 : 12, count = generation == 11 ? 2 : 64 / A::bits, per_word = 8 / SumWords;
  constexpr u32 mask = ~0u >> (32 - Sum::bits);
  u32 upper = this_lane() >> 4;
  double column[16], row[16];
  fetch_line<B, Words>(b, this_lane() & 15, column);
#pragma nounroll
  for (int i = 0; i < 8; i++) {
    fetch_line<A, Words>(a, generation == 11 ? 2 * i + upper : 8 * upper + i, row);
    u32 shift = i % per_word * 16, word = c[i / per_word], code = word >> shift & mask;
#pragma nounroll
    for (int k = 0; k < 16; k += count) code = wmma_step<generation, A, B, Sum, count>(row + k, column + k, code);
    c[i / per_word] = (word & ~(mask << shift)) | code << shift;
    __nvvm_bar_warp_sync(~0u);
  }
  return c;
}
