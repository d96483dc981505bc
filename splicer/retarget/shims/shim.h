// Types, and the macros that declare a shim.

using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using half = _Float16;
template <class T, int N> using vec __attribute__((ext_vector_type(N))) = T;
using half2 = vec<half, 2>;
using float2 = vec<float, 2>;

// Constant memory (4) has become generic by the time a shim sees it.
using global_pointer = __attribute__((address_space(1))) void *;

#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline))

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define SHIM_AS(function, name, Result, ...)                                                                           \
  __attribute__((always_inline)) Result function(__VA_ARGS__) asm("shim." name);                                       \
  Result function(__VA_ARGS__)

// SHIM("llvm.amdgcn.perm", u32, u32 high, u32 low, u32 selectors) { ... }
#define SHIM(name, ...) SHIM_AS(JOIN(shim_, __COUNTER__), name, __VA_ARGS__)

template <class To, class From> INLINE To as(From value) { return __builtin_bit_cast(To, value); }

// A value that hardware leaves undefined. It comes from a register that is never written, so the executor's checks
// report it if it reaches memory, an address or a branch.
INLINE u32 unset() {
  u32 value;
  asm("{ .reg .b32 %%never_written; mov.b32 %0, %%never_written; }" : "=r"(value));
  return value;
}
