// Bytes, bit fields and integer products.

// Selectors 0-7 pick a byte of {high, low}; 8-11 spread the sign of byte 1, 3, 5 or 7; 12 gives 0x00; the rest 0xff.
// `prmt` can do the first two kinds, so constant selectors fold to one `prmt` and two masks.
SHIM("llvm.amdgcn.perm", u32, u32 high, u32 low, u32 selectors) {
  u32 nibbles = 0, cleared = 0, filled = 0;
#pragma unroll
  for (int byte = 0; byte < 4; byte++) {
    u32 selector = selectors >> 8 * byte & 0xff;
    nibbles |= (selector < 8 ? selector : selector < 12 ? 2 * selector - 7 : 0) << 4 * byte;
    cleared |= (selector == 12 ? 0xffu : 0) << 8 * byte;
    filled |= (selector > 12 ? 0xffu : 0) << 8 * byte;
  }
  u32 picked;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(nibbles));
  return (picked & ~cleared) | filled;
}

// `alignbit` reaches the bitcode as llvm.fshr, which needs no shim.
SHIM("llvm.amdgcn.alignbyte", u32, u32 high, u32 low, u32 bytes) { return (u64(high) << 32 | low) >> 8 * (bytes & 3); }

SHIM("llvm.amdgcn.ubfe.i32", u32, u32 value, u32 offset, u32 width) {
  return value >> (offset & 31) & ((1u << (width & 31)) - 1);
}

SHIM("llvm.amdgcn.sbfe.i32", int, int value, u32 offset, u32 width) {
  u32 spare = -width & 31;
  return width & 31 ? int(u32(value >> (offset & 31)) << spare) >> spare : 0;
}

INLINE int byte_products(bool a_signed, u32 a, bool b_signed, u32 b) {
  int sum = 0;
#pragma unroll
  for (int shift = 0; shift < 32; shift += 8) {
    int x = a >> shift & 0xff, y = b >> shift & 0xff;
    sum += (a_signed ? (signed char)x : x) * (b_signed ? (signed char)y : y);
  }
  return sum;
}

INLINE int accumulate(int sum, int base, bool clamp) {
  return clamp ? __builtin_elementwise_add_sat(sum, base) : int(u32(sum) + u32(base));
}

SHIM("llvm.amdgcn.sudot4", int, bool a_signed, u32 a, bool b_signed, u32 b, int base, bool clamp) {
  return accumulate(byte_products(a_signed, a, b_signed, b), base, clamp);
}

SHIM("llvm.amdgcn.udot4", u32, u32 a, u32 b, u32 base, bool clamp) {
  u32 sum = byte_products(false, a, false, b);
  return clamp ? __builtin_elementwise_add_sat(sum, base) : sum + base;
}
