// The three things that shims need from a warp: which lanes are active, another lane's value, and WMMA.
//
// The CPU executor does each in one step. With ON_GPU they are PTX code that needs all 32 lanes, and with GPU_TWIN
// the CPU traps where that code would not be valid.

INLINE u32 this_lane() { return __nvvm_read_ptx_sreg_laneid(); }

#ifdef ON_GPU

INLINE u32 active_lanes() { return ~0u; }
INLINE u32 read_lane(u32 value, u32 lane) { return __nvvm_shfl_sync_idx_i32(~0u, value, lane & 31, 31); }

#include "exact_wmma.h"

#define WMMA_PRIMITIVE(kind, words, sums, A, B, Sum)                                                                   \
  OUTLINE vec<u32, sums> wmma_##kind(vec<u32, words> a, vec<u32, words> b, vec<u32, sums> c) {                         \
    return exact_wmma<A, B, Sum, words, sums>(a, b, c);                                                                \
  }

#else

INLINE u32 active_lanes() {
  u32 mask;
  asm volatile("activemask.b32 %0;" : "=r"(mask));
#ifdef GPU_TWIN
  asm volatile("{ .reg .pred %%partial; setp.ne.u32 %%partial, %0, -1; @%%partial trap; }" : : "r"(mask));
#endif
  return mask;
}

extern "C" u32 __splice_lane_read(u32 value, u32 lane);

// The value in `lane & 31`, or 0 if that lane is not active.
INLINE u32 read_lane(u32 value, u32 lane) {
#ifdef GPU_TWIN
  active_lanes();
#endif
  return __splice_lane_read(value, lane);
}

#define WMMA_PRIMITIVE(kind, words, sums, A, B, Sum)                                                                   \
  extern "C" vec<u32, sums> __splice_wmma_##kind(vec<u32, words>, vec<u32, words>, vec<u32, sums>);                    \
  INLINE vec<u32, sums> wmma_##kind(vec<u32, words> a, vec<u32, words> b, vec<u32, sums> c) {                          \
    return __splice_wmma_##kind(a, b, c);                                                                              \
  }

#endif

WMMA_PRIMITIVE(gfx11_f16, 8, 8, F16, F16, F32)
WMMA_PRIMITIVE(gfx11_bf16, 8, 8, BF16, BF16, F32)
WMMA_PRIMITIVE(gfx11_f16_narrow, 8, 8, F16, F16, F16)
WMMA_PRIMITIVE(gfx11_bf16_narrow, 8, 8, BF16, BF16, BF16)
WMMA_PRIMITIVE(gfx12_f16, 4, 8, F16, F16, F32)
WMMA_PRIMITIVE(gfx12_bf16, 4, 8, BF16, BF16, F32)
WMMA_PRIMITIVE(gfx12_f16_narrow, 4, 4, F16, F16, F16)
WMMA_PRIMITIVE(gfx12_bf16_narrow, 4, 4, BF16, BF16, BF16)
WMMA_PRIMITIVE(gfx12_fp8_fp8, 2, 8, E4M3, E4M3, F32)
WMMA_PRIMITIVE(gfx12_fp8_bf8, 2, 8, E4M3, E5M2, F32)
WMMA_PRIMITIVE(gfx12_bf8_fp8, 2, 8, E5M2, E4M3, F32)
WMMA_PRIMITIVE(gfx12_bf8_bf8, 2, 8, E5M2, E5M2, F32)

INLINE bool is_active(u32 lane) { return active_lanes() >> (lane & 31) & 1; }
