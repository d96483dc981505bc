// Integer instructions that take more than one expression. Each is total: inactive lanes hold arbitrary values.
#pragma once
#include "machine.h"

INLINE u32 halves(u32 low, u32 high) { return (low & 0xffff) | high << 16; }
INLINE s64 clamp(s64 x, s64 least, s64 most) { return MIN(MAX(x, least), most); }
INLINE s64 saturate32(s64 x) { return clamp(x, -0x80000000ll, 0x7fffffff); }
INLINE u64 ones(u32 count) { return count > 63 ? ~0ull : (1ull << count) - 1; }
INLINE s32 signed24(u32 x) { return (s32)(x << 8) >> 8; }

INLINE u64 high_u64(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }
INLINE u64 high_s64(s64 a, s64 b) { return (__int128)a * b >> 64; }

// PTX leaves division by zero open. An H100 gives all ones, for the remainder too.
INLINE u64 div_u(u64 a, u64 b) { return b ? a / b : ~0ull; }
INLINE u64 rem_u(u64 a, u64 b) { return b ? a % b : ~0ull; }
INLINE s64 div_s(s64 a, s64 b) { return b == -1 ? -a : b ? a / b : -1; }
INLINE s64 rem_s(s64 a, s64 b) { return b == -1 ? 0 : b ? a % b : -1; }

INLINE u32 carry_of(u32 bits, u64 a, u64 b, u32 carry) {
    u64 sum = (a + b + carry) & ones(bits);
    return carry ? sum <= (a & ones(bits)) : sum < (a & ones(bits));
}

INLINE u32 leading_zeros(u32 bits, u64 a) { return a ? __builtin_clzll(a) - (64 - bits) : bits; }

INLINE u32 find_top_bit(u32 bits, int is_signed, int as_shift, u64 a) {
    if (is_signed && (s64)a < 0) a = ~a;
    return !a ? ALL : as_shift ? leading_zeros(bits, a) : 63 - __builtin_clzll(a);
}

INLINE u32 find_nth_bit(u32 mask, u32 base, s32 offset) {
    if (!offset) return base < 32 && mask >> base & 1 ? base : ALL;
    u32 wanted = offset < 0 ? -offset : offset;
    for (u32 at = base; at < 32; at += offset < 0 ? -1 : 1)
        if (mask >> at & 1 && !--wanted) return at;
    return ALL;
}

INLINE u64 extract_field(u32 bits, int is_signed, u64 a, u32 position, u32 length) {
    if (bits == 32) position &= 0xff, length &= 0xff;
    u64 kept = position >= bits ? 0 : ones(MIN(length, bits - position));
    u64 sign = is_signed && length && a >> MIN((u64)position + length - 1, bits - 1) & 1;
    return (a >> (position & 63) & kept) | (-sign & ~kept);
}

INLINE u64 insert_field(u32 bits, u64 a, u64 b, u32 position, u32 length) {
    if (bits == 32) position &= 0xff, length &= 0xff;
    u64 field = position >= bits ? 0 : ones(length) << position;
    return (a << (position & 63) & field) | (b & ~field);
}

INLINE u32 bit_mask(int wraps, u32 position, u32 length) {
    if (wraps) position &= 31, length &= 31;
    return position > 31 ? 0 : ones(length) << position;
}

INLINE u32 extend_from(int is_signed, int wraps, u32 a, u32 bits) {
    bits = wraps ? bits & 31 : MIN(bits, 32);
    return extract_field(32, is_signed, a, 0, bits);
}

INLINE u32 funnel(int left, int wraps, u32 low, u32 high, u32 count) {
    count = wraps ? count & 31 : MIN(count, 32);
    return left ? wide(low, high) << count >> 32 : wide(low, high) >> count;
}

INLINE u32 permute_bytes(u32 a, u32 b, u32 selectors) {
    u32 result = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        u32 selector = selectors >> 4 * i, byte = (selector & 4 ? b : a) >> 8 * (selector & 3) & 0xff;
        result |= (selector & 8 ? (byte & 0x80 ? 0xff : 0) : byte) << 8 * i;
    }
    return result;
}

INLINE u32 lookup3(u32 a, u32 b, u32 c, u32 table) {
    u32 result = 0;
#pragma unroll
    for (int row = 0; row < 8; row++)
        result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) & -(table >> row & 1);
    return result;
}

// The bits of a lookup that some setting of the unset inputs would change.
INLINE u32 lookup3_unset(u32 a, u32 b, u32 c, u32 table, u32 ua, u32 ub, u32 uc) {
    u32 unset = 0;
    for (int flips = 1; flips < 8; flips++)
        unset |= lookup3(a, b, c, table) ^ lookup3(flips & 4 ? a ^ ua : a, flips & 2 ? b ^ ub : b, flips & 1 ? c ^ uc : c, table);
    return unset;
}
