// PTX's integer instructions that C++ has no operator for, or whose edge cases it leaves undefined.
#pragma once
#include "types.h"

namespace splice {

template <class T> constexpr bool IS_SIGNED = T(-1) < T(0);
template <class T> constexpr T HIGHEST = T(Bits<T>(-1) >> IS_SIGNED<T>);
template <class T> constexpr T LOWEST = T(~HIGHEST<T>);

template <class T> SPLICE_FN Bits<T> shift_left(Bits<T> a, u32 count) { return count < WIDTH<T> ? a << count : 0; }
template <class T> SPLICE_FN Bits<T> shift_right(Bits<T> a, u32 count) {
    return count < WIDTH<T> ? T(a) >> count : IS_SIGNED<T> ? T(a) >> (WIDTH<T> - 1) : 0;
}

template <class T> SPLICE_FN Bits<T> multiply_high(Bits<T> a, Bits<T> b) {
    if constexpr (sizeof(T) == 8) return (unsigned __int128)T(a) * (unsigned __int128)T(b) >> 64;
    else return u64(T(a)) * u64(T(b)) >> WIDTH<T>;
}
template <class T> SPLICE_FN u64 multiply24(u32 a, u32 b) { return u64(T(a << 8) >> 8) * u64(T(b << 8) >> 8); }

// Division by zero gives all ones, as NVIDIA's hardware does.
template <class T> SPLICE_FN Bits<T> divide(Bits<T> a, Bits<T> b) {
    return b == 0 ? Bits<T>(-1) : IS_SIGNED<T> && T(b) == T(-1) ? Bits<T>(-a) : Bits<T>(T(a) / T(b));
}
template <class T> SPLICE_FN Bits<T> remainder_of(Bits<T> a, Bits<T> b) {
    return b == 0 ? Bits<T>(-1) : IS_SIGNED<T> && T(b) == T(-1) ? 0 : Bits<T>(T(a) % T(b));
}

template <class To, class From> SPLICE_FN Bits<To> saturate(Bits<From> bits) {
    From x = bits;
    if (x < 0) return s64(x) < s64(LOWEST<To>) ? LOWEST<To> : To(x);
    return u64(x) > u64(HIGHEST<To>) ? HIGHEST<To> : To(x);
}

template <class T> SPLICE_FN u32 leading_zeros(T a) { return a ? __builtin_clzll(a) - (64 - WIDTH<T>) : WIDTH<T>; }
template <class T, bool AsShift> SPLICE_FN u32 find_top_bit(Bits<T> a) {
    u32 zeros = leading_zeros<Bits<T>>(T(a) < 0 ? ~a : a);
    return zeros == WIDTH<T> ? ~0u : AsShift ? zeros : WIDTH<T> - 1 - zeros;
}

// fns: the place of the offset-th set bit, counting from `base` upwards or, for a negative offset, downwards.
SPLICE_FN u32 find_set_bit(u32 mask, u32 base, u32 offset) {
    if (base > 31) return ~0u;
    if (!offset) return mask >> base & 1 ? base : ~0u;
    bool goes_down = s32(offset) < 0;
    u32 ahead = goes_down ? __builtin_bitreverse32(mask) >> (31 - base) : mask >> base;
    for (u32 left = goes_down ? -offset : offset; ahead && left > 1; --left) ahead &= ahead - 1;
    return !ahead ? ~0u : goes_down ? base - __builtin_ctz(ahead) : base + __builtin_ctz(ahead);
}

template <class T> SPLICE_FN Bits<T> low_ones(u32 count) { return ~shift_left<T>(-1, count); }

template <class T> SPLICE_FN Bits<T> extract_field(Bits<T> a, u32 start, u32 length) {
    if (sizeof(T) == 4) start &= 255, length &= 255;
    Bits<T> mask = low_ones<T>(length), field = shift_right<T>(a, start) & mask;
    return IS_SIGNED<T> && length && (shift_right<T>(field, length - 1) & 1) ? field | ~mask : field;
}
template <class T> SPLICE_FN T insert_field(T field, T into, u32 start, u32 length) {
    if (sizeof(T) == 4) start &= 255, length &= 255;
    T mask = shift_left<T>(low_ones<T>(length), start);
    return (into & ~mask) | (shift_left<T>(field, start) & mask);
}

template <bool Clamp> SPLICE_FN u32 bit_mask(u32 start, u32 length) {
    return Clamp ? shift_left<u32>(low_ones<u32>(length), start) : low_ones<u32>(length & 31) << (start & 31);
}
template <class T, bool Clamp> SPLICE_FN u32 extend_field(u32 a, u32 length) {
    return extract_field<T>(a, 0, !Clamp ? length & 31 : length < 32 ? length : 32);
}
template <bool Left, bool Clamp> SPLICE_FN u32 funnel_shift(u32 low, u32 high, u32 count) {
    count = !Clamp ? count & 31 : count < 32 ? count : 32;
    return Left ? join(low, high) << count >> 32 : join(low, high) >> count;
}

// prmt: four nibbles each pick a byte of b:a, or with their top bit its sign.
SPLICE_FN u32 pick_bytes(u32 a, u32 b, u32 nibbles) {
    u32 selectors = 0, signs = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) selectors |= (nibbles >> 4 * i & 7) << 8 * i, signs |= (nibbles >> (4 * i + 3) & 1) << 8 * i;
    u32 bytes = __builtin_amdgcn_perm(b, a, selectors);
    return (bytes & ~(signs * 255)) | (bytes >> 7 & signs) * 255;
}

template <u32 Table> SPLICE_FN u32 logic3(u32 a, u32 b, u32 c) {
    u32 result = 0;
#pragma unroll
    for (int row = 0; row < 8; ++row)
        if (Table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

// dp4a, and dp2a with b already shifted to the bytes that it uses.
template <class A, class B, int Terms> SPLICE_FN u32 dot_product(u32 a, u32 b, u32 sum) {
    if (Terms == 4) return __builtin_amdgcn_sudot4(IS_SIGNED<A>, a, IS_SIGNED<B>, b, sum, false);
#pragma unroll
    for (int i = 0; i < Terms; ++i) sum += extract_field<A>(a, 32 / Terms * i, 32 / Terms) * extract_field<B>(b, 8 * i, 8);
    return sum;
}

}  // namespace splice
