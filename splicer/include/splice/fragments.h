// Putting together the words of NVIDIA's matrix fragments.
#pragma once
#include "lanes.h"

namespace splice {

// Each argument has a byte in each half.
SPLICE_FN u32 interleave_bytes(u32 even, u32 odd) { return __builtin_amdgcn_perm(odd, even, 0x06020400); }

// A sparse A keeps two of a group's four places. The low four bits of `group` name them, two bits each.
// This gives a byte for each place: 0 or `Step` for the kept ones, which select from a word, and 4 for the rest.
template <u32 Step> SPLICE_FN u32 places_of(u32 group) {
    return 0x04040404 ^ 4u << (group << 3 & 24) ^ (4u ^ Step) << (group << 1 & 24);
}

// The group whose kept bytes are `first` and the next of `kept`.
SPLICE_FN u32 spread_bytes(u32 kept, u32 group, u32 first) {
    return __builtin_amdgcn_perm(0, kept, places_of<1>(group) | first * 0x01010101);
}

// Places `first` and the next, of the group whose kept halves are `kept`.
SPLICE_FN u32 spread_halves(u32 kept, u32 group, u32 first) {
    u32 low_bytes = __builtin_amdgcn_perm(0, places_of<2>(group), 0x01010000 | first * 0x01010101);
    return __builtin_amdgcn_perm(0, kept, low_bytes | 0x01000100);
}

// The same number, which LLVM cannot look into.
template <class T> SPLICE_FN T held_in_lanes(T word) {
    asm("" : "+v"(word));
    return word;
}
SPLICE_FN u64 held_in_scalars(u64 same_in_all) {
    u64 number = join(uniform(same_in_all), uniform(same_in_all >> 32));
    asm("" : "+s"(number));
    return number;
}

}  // namespace splice
