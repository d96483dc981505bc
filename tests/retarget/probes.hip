// One kernel for each thing that retargeting must keep. Thread t reads its 24 words of `in` and writes 8 of `out`.

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using half = _Float16;
template <class T, int N> using vec __attribute__((ext_vector_type(N))) = T;
#define DEVICE static inline __attribute__((device))
#define KERNEL extern "C" __attribute__((global)) void
#define LDS __attribute__((address_space(3)))
#define PRIVATE __attribute__((address_space(5)))
#define AMD(name) __builtin_amdgcn_##name

template <class T> DEVICE T at(const u32 *words, int index) {
  T value;
  __builtin_memcpy(&value, words + index, sizeof value);
  return value;
}
template <class T> DEVICE void put(u32 *words, int index, T value) { __builtin_memcpy(words + index, &value, sizeof value); }

// A lane whose last word is 0 sits the probe out.
#define PROBE(name)                                                                                                    \
  DEVICE __attribute__((always_inline)) void name##_body(const u32 *x, u32 *y);                                        \
  KERNEL name(const u32 *in, u32 *out) {                                                                               \
    u32 thread = AMD(workgroup_id_x)() * AMD(workgroup_size_x)() + AMD(workitem_id_x)();                               \
    if (in[24 * thread + 23]) name##_body(in + 24 * thread, out + 8 * thread);                                         \
  }                                                                                                                    \
  DEVICE void name##_body(const u32 *x, u32 *y)

#define DPP(name, rows, banks, bound)                                                                                  \
  PROBE(name) {                                                                                                        \
    y[0] = AMD(update_dpp)(x[0], x[1], 0x1b, rows, banks, bound);                                                      \
    y[1] = AMD(update_dpp)(x[0], x[1], 0x103, rows, banks, bound);                                                     \
    y[2] = AMD(update_dpp)(x[0], x[1], 0x115, rows, banks, bound);                                                     \
    y[3] = AMD(update_dpp)(x[0], x[1], 0x123, rows, banks, bound);                                                     \
    y[4] = AMD(update_dpp)(x[0], x[1], 0x140, rows, banks, bound);                                                     \
    y[5] = AMD(update_dpp)(x[0], x[1], 0x141, rows, banks, bound);                                                     \
    y[6] = AMD(update_dpp)(x[0], x[1], 0x159, rows, banks, bound);                                                     \
    y[7] = AMD(update_dpp)(x[0], x[1], 0x166, rows, banks, bound);                                                     \
  }
DPP(dpp_keep, 15, 15, false)
DPP(dpp_zero, 15, 15, true)
DPP(dpp_masked_keep, 15, 10, false)
DPP(dpp_masked_zero, 2, 5, true)

PROBE(permutes) {
  y[0] = AMD(mov_dpp)(x[1], 0x164, 15, 15, true);
  y[1] = AMD(mov_dpp8)(x[1], 053170246);
  y[2] = AMD(permlane16)(x[0], x[1], 0x3b1f8042, 0x5ce9a677, false, false);
  y[3] = AMD(permlanex16)(x[0], x[1], 0x3b1f8042, 0x5ce9a677, false, true);
  y[4] = AMD(ds_bpermute)(x[2], x[1]);
  y[5] = AMD(ds_permute)(x[2], x[1]);
  y[6] = AMD(permlanex16)(x[0], x[1], x[2], x[3], false, false);
}

PROBE(swizzles) {
  y[0] = AMD(ds_swizzle)(x[1], 0x401f);  // swap 16
  y[1] = AMD(ds_swizzle)(x[1], 0x1c1f);  // reverse 8
  y[2] = AMD(ds_swizzle)(x[1], 0x0078);  // broadcast lane 3 of 8
  y[3] = AMD(ds_swizzle)(x[1], 0x80b1);  // quads
  y[4] = AMD(ds_swizzle)(x[1], 0xc020);  // rotate left
  y[5] = AMD(ds_swizzle)(x[1], 0xc438);  // rotate right in groups of 8
  y[6] = AMD(ds_swizzle)(x[1], 0xe000);  // FFT
}

extern "C" __attribute__((device)) u32 writelane(u32, u32, u32) asm("llvm.amdgcn.writelane.i32");
extern "C" __attribute__((device)) u64 readfirstlane(u64) asm("llvm.amdgcn.readfirstlane.i64");

PROBE(scalars) {
  y[0] = AMD(readlane)(x[1], 5);
  put(y, 1, readfirstlane(at<u64>(x, 0)));
  y[3] = writelane(77, 9, x[1]);
  y[4] = AMD(ballot_w32)(x[1] & 1);
  y[5] = AMD(mbcnt_hi)(x[2], AMD(mbcnt_lo)(x[0], x[1]));
  y[6] = AMD(mbcnt_lo)(~0u, 0);
}

PROBE(undefined_lanes) { y[0] = AMD(mov_dpp)(x[1], 0x111, 15, 15, false); }

PROBE(bytes) {
  y[0] = AMD(perm)(x[0], x[1], x[2] & 0x0f0f1f0f);
  y[1] = AMD(perm)(x[0], x[1], 0x0c0b0500);
  y[2] = AMD(alignbit)(x[0], x[1], x[2]);
  y[3] = AMD(alignbyte)(x[0], x[1], x[2]);
  y[4] = AMD(ubfe)(x[0], x[1], x[2]);
  y[5] = AMD(sbfe)(x[0], x[1], x[2]);
  y[6] = AMD(sudot4)(true, x[0], false, x[1], x[2], false);
  y[7] = x[0] << x[1];
}

#define APPROXIMATE(name, T, suffix, exp2, log2)                                                                       \
  PROBE(name) {                                                                                                        \
    put(y, 0, AMD(rcp##suffix)(at<T>(x, 0)));                                                                          \
    put(y, 1, AMD(rsq##suffix)(at<T>(x, 0)));                                                                          \
    put(y, 2, AMD(sqrt##suffix)(at<T>(x, 0)));                                                                         \
    put(y, 3, exp2(at<T>(x, 0)));                                                                                      \
    put(y, 4, log2(at<T>(x, 0)));                                                                                      \
  }
APPROXIMATE(functions_f32, float, f, AMD(exp2f), AMD(logf))
APPROXIMATE(functions_f16, half, h, __builtin_exp2f16, __builtin_log2f16)

extern "C" __attribute__((device)) float fence(float) asm("llvm.arithmetic.fence.f32");
extern "C" __attribute__((device)) vec<half, 2> maximum(vec<half, 2>, vec<half, 2>) asm("llvm.maximum.v2f16");
extern "C" __attribute__((device)) float minimum(float, float) asm("llvm.minimum.f32");

PROBE(floats) {
  float a = at<float>(x, 0), b = at<float>(x, 1), c = at<float>(x, 2);
  put(y, 0, AMD(cvt_pkrtz)(a, b));
  put(y, 1, AMD(fmed3f)(a, b, c));
  put(y, 2, __builtin_ldexpf(a, int(x[3]) >> 23));
  put(y, 3, minimum(a, b));
  put(y, 4, maximum(at<vec<half, 2>>(x, 4), at<vec<half, 2>>(x, 5)));
  put(y, 5, __builtin_elementwise_min(at<vec<half, 2>>(x, 4), at<vec<half, 2>>(x, 5)));
  put(y, 6, __builtin_canonicalizef(a));
  put(y, 7, fence(a * b) + c);
}

#ifdef __GFX12__
PROBE(fp8) {
  y[0] = AMD(cvt_pk_fp8_f32)(at<float>(x, 0), at<float>(x, 1), x[2], false);
  y[1] = AMD(cvt_pk_bf8_f32)(at<float>(x, 0), at<float>(x, 1), x[2], true);
  put(y, 2, AMD(cvt_pk_f32_fp8)(x[3], true));
  put(y, 4, AMD(cvt_pk_f32_bf8)(x[3], false));
  put(y, 6, AMD(cvt_f32_fp8)(x[3], 1));
  put(y, 7, AMD(cvt_f32_bf8)(x[3], 3));
}
#define WMMA(kind, ...) PROBE(wmma_##kind) { put(y, 0, AMD(wmma_f32_16x16x16_##kind##_w32_gfx12)(at<__VA_ARGS__>(x, 0), at<__VA_ARGS__>(x, 8), accumulators(x))); }
#define UPPER
#else
#define UPPER , true
#define WMMA(kind, ...) PROBE(wmma_##kind) { put(y, 0, AMD(wmma_f32_16x16x16_##kind##_w32)(at<__VA_ARGS__>(x, 0), at<__VA_ARGS__>(x, 8), accumulators(x))); }
#endif

#define NARROW_WMMA(kind, ending, ...) PROBE(narrow_wmma_##kind) { put(y, 0, AMD(wmma_##kind##_16x16x16_##kind##_##ending)(at<__VA_ARGS__>(x, 0), at<__VA_ARGS__>(x, 8), at<__VA_ARGS__>(x, 16) UPPER)); }

DEVICE vec<float, 8> accumulators(const u32 *x) { return at<vec<float, 8>>(x, 16); }

#ifdef __GFX12__
WMMA(f16, vec<half, 8>)
WMMA(bf16, vec<short, 8>)
NARROW_WMMA(f16, w32_gfx12, vec<half, 8>)
NARROW_WMMA(bf16, w32_gfx12, vec<short, 8>)
WMMA(fp8_fp8, vec<int, 2>)
WMMA(fp8_bf8, vec<int, 2>)
WMMA(bf8_fp8, vec<int, 2>)
WMMA(bf8_bf8, vec<int, 2>)
PROBE(wmma_iu8) { put(y, 0, AMD(wmma_i32_16x16x16_iu8_w32_gfx12)(true, at<vec<int, 2>>(x, 0), false, at<vec<int, 2>>(x, 8), at<vec<int, 8>>(x, 16), false)); }
#else
WMMA(f16, vec<half, 16>)
WMMA(bf16, vec<short, 16>)
NARROW_WMMA(f16, tied_w32, vec<half, 16>)
NARROW_WMMA(bf16, tied_w32, vec<short, 16>)
PROBE(wmma_iu8) { put(y, 0, AMD(wmma_i32_16x16x16_iu8_w32)(true, at<vec<int, 4>>(x, 0), false, at<vec<int, 4>>(x, 8), at<vec<int, 8>>(x, 16), false)); }
#endif

static const __attribute__((constant)) u32 PRIMES[8] = {2, 3, 5, 7, 11, 13, 17, 19};
struct Linked { LDS u32 *place; u32 after; };

DEVICE __attribute__((noinline)) u32 follow(const Linked *link) { return *link->place + link->after; }
DEVICE __attribute__((noinline)) u32 by_address(u32 lds, u32 stack) { return *(LDS u32 *)lds ^ *(PRIVATE u32 *)stack; }

PROBE(memory) {
  __attribute__((shared)) u32 tile[64], total;
  u32 thread = AMD(workitem_id_x)(), own[8];
  for (int i = 0; i < 8; i++) own[i] = x[i];
  tile[thread] = x[0];
  if (thread == 0) total = 0;
  AMD(fence)(__ATOMIC_RELEASE, "workgroup");
  AMD(s_barrier)();
  AMD(fence)(__ATOMIC_ACQUIRE, "workgroup");
  __hip_atomic_fetch_add(&total, x[1], __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
  AMD(fence)(__ATOMIC_SEQ_CST, "wavefront");
  AMD(wave_barrier)();
  AMD(sched_barrier)(0);
  AMD(s_sleep)(1);
  AMD(s_waitcnt)(0);
  AMD(s_barrier)();
  Linked link = {(LDS u32 *)&tile[63 - thread], x[1]};
  u32 opaque = x[2];
  asm volatile("" : "+v"(opaque));
  y[0] = follow(&link);
  y[1] = by_address((u32)(u64)link.place, (u32)(u64)(PRIVATE u32 *)&own[opaque & 7]);
  y[2] = PRIMES[x[3] & 7];
  y[3] = total;
  __hip_atomic_fetch_or(y + 4, x[4], __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

// A whole kernel with a struct parameter, and a `_prep` kernel that fills a global of the module.
struct Parameters { u32 scale, table[4]; u32 *out; };
__attribute__((device)) u32 prepared[4];

DEVICE __attribute__((noinline)) u32 from_parameters(u64 address, u32 index) {
  return ((const __attribute__((address_space(4))) Parameters *)address)->table[index];
}

KERNEL whole_prep(Parameters p) { prepared[AMD(workitem_id_x)() & 3] = p.table[AMD(workitem_id_x)() & 3] * p.scale; }

KERNEL whole(Parameters p) {
  u32 x = AMD(workitem_id_x)(), y = AMD(workitem_id_y)(), z = AMD(workitem_id_z)();
  u32 across = AMD(grid_size_x)() / AMD(workgroup_size_x)(), down = ((const u32 *)AMD(implicitarg_ptr)())[1];
  u32 block = (AMD(workgroup_id_z)() * down + AMD(workgroup_id_y)()) * across + AMD(workgroup_id_x)();
  u32 thread = ((block * AMD(workgroup_size_z)() + z) * AMD(workgroup_size_y)() + y) * AMD(workgroup_size_x)() + x;
  p.out[thread] = thread + prepared[x & 3] + from_parameters((u64)&p, y & 3);
}
