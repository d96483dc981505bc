// Loads, stores, atomics and barriers, by state space. An address is an integer: 32 bits for shared and local memory.
#pragma once
#include "types.h"

namespace splice {

// AMDGPU's address spaces. A kernel's parameters are CONSTANT.
enum Space { GENERIC = 0, GLOBAL = 1, SHARED = 3, CONSTANT = 4, LOCAL = 5 };
template <Space S> using Address = typename UnsignedOf<S == SHARED || S == LOCAL ? 4 : 8>::type;

// `offset` is added as a pointer, which lets it become the instruction's own.
template <Space S, class T> SPLICE_FN auto pointer(Address<S> base, s64 offset = 0) {
    return (__attribute__((address_space(S))) T *)((__attribute__((address_space(S))) char *)base + offset);
}

template <Space S> SPLICE_FN u64 to_generic(Address<S> address) { return u64((char *)pointer<S, char>(address)); }
template <Space S> SPLICE_FN Address<S> from_generic(u64 address) { return Address<S>(u64((__attribute__((address_space(S))) char *)(char *)address)); }

template <class T, int N, int Align> struct __attribute__((packed, aligned(Align))) Packed { Vector<T, N> items; };

template <Space S, class T> SPLICE_FN T load(Address<S> base, s64 offset) { return *pointer<S, T>(base, offset); }
template <Space S, class T> SPLICE_FN void store(Address<S> base, s64 offset, T value) { *pointer<S, T>(base, offset) = value; }

template <Space S, class T, int N, int Align = N * sizeof(T)> SPLICE_FN Words<N, T> load(Address<S> base, s64 offset) {
    Vector<T, N> v = pointer<S, Packed<T, N, Align>>(base, offset)->items;
    if constexpr (N == 2) return {v[0], v[1]};
    else if constexpr (N == 4) return {v[0], v[1], v[2], v[3]};
    else return {v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]};
}
template <Space S, class T, class... More> SPLICE_FN void store(Address<S> base, s64 offset, T first, T second, More... more) {
    using Items = Vector<T, 2 + sizeof...(More)>;
    *pointer<S, Items>(base, offset) = Items{first, second, T(more)...};
}

// .volatile, .relaxed, .acquire and .release; `Order` is one of clang's __ATOMIC_ constants.
template <Space S, class T, int Order> SPLICE_FN T load_ordered(Address<S> base, s64 offset) {
    return __atomic_load_n(pointer<S, T>(base, offset), Order);
}
template <Space S, class T, int Order> SPLICE_FN void store_ordered(Address<S> base, s64 offset, T value) {
    __atomic_store_n(pointer<S, T>(base, offset), value, Order);
}

// An atomic that AMD has no instruction for. Returns the old value.
template <int Order, class Pointer, class Change> SPLICE_FN auto update(Pointer place, Change change) {
    auto seen = __atomic_load_n(place, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(place, &seen, change(seen), false, Order, __ATOMIC_RELAXED)) {}
    return seen;
}
template <int Order, class Pointer, class T> SPLICE_FN T compare_and_swap(Pointer place, T expected, T value) {
    __atomic_compare_exchange_n(place, &expected, value, false, Order, __ATOMIC_RELAXED);
    return expected;
}

// cp.async, done at once: the first `size` bytes are copied and the rest are zero. Nothing past `size` is read.
template <int Bytes> SPLICE_FN void copy_to_shared(u32 to, u64 from, u32 size) {
    using Chunk = Vector<u32, Bytes / 4>;
    Chunk chunk = 0;
    if (size >= Bytes) chunk = *pointer<GLOBAL, Chunk>(from);
    *pointer<SHARED, Chunk>(to) = chunk;
#pragma nounroll
    for (u32 byte = 0; byte < size % Bytes; ++byte) store<SHARED, u8>(to + byte, 0, load<GLOBAL, u8>(from + byte, 0));
}

// The loading half of cp.async: the first `size` bytes, and then zeros. Nothing past `size` is read. For a size of 0
// the words are left unset, which saves clearing them, and `land` does not look at them.
template <int Bytes> SPLICE_FN auto fetch(u64 base, s64 offset, u32 size) {
    using Chunk = Vector<u32, Bytes / 4>;
    Chunk chunk;
    if (size >= Bytes) {
        chunk = *pointer<GLOBAL, Chunk>(base, offset);
    } else if (size) {
        chunk = 0;
#pragma nounroll
        for (u32 byte = size; byte-- > 0;) {
#pragma unroll
            for (int word = Bytes / 4 - 1; word > 0; --word) chunk[word] = chunk[word] << 8 | chunk[word - 1] >> 24;
            chunk[0] = chunk[0] << 8 | load<GLOBAL, u8>(base + byte, offset);
        }
    }
    if constexpr (Bytes == 4) return u32(chunk[0]);
    else if constexpr (Bytes == 8) return Words<2>{chunk[0], chunk[1]};
    else return Words<4>{chunk[0], chunk[1], chunk[2], chunk[3]};
}

// The storing half.
template <class... Word> SPLICE_FN void land(u32 to, s64 offset, u32 size, Word... words) {
    if (size) {
        store<SHARED, u32>(to, offset, words...);
    } else {
        store<SHARED, u32>(to, offset, Word(0)...);
        asm volatile("");  // or LLVM makes the two stores one, after a select for each word
    }
}

// What a kernel's parameter holds at a byte.
template <class T, class Parameter> SPLICE_FN T field_of(const Parameter &parameter, int offset) {
    T value;
    __builtin_memcpy(&value, parameter.bytes + offset, sizeof value);
    return value;
}

SPLICE_FN void block_barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
SPLICE_FN void wave_barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

// bar.red: a barrier that also counts the block's threads that vote true. It takes a word of LDS.
SPLICE_FN u32 block_count(bool vote) {
    static __attribute__((shared)) u32 count;
    __atomic_exchange_n(&count, 0, __ATOMIC_RELAXED);
    block_barrier();
    __atomic_fetch_add(&count, vote, __ATOMIC_RELAXED);
    block_barrier();
    u32 total = count;
    block_barrier();
    return total;
}

}  // namespace splice
