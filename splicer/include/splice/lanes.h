// Moving words between the lanes of a wave.
//
// NVIDIA's lane is the bits (g2 g1 g0 t1 t0). A body either lets each hardware lane be itself (UnchangedLanes), or has
// it play the NVIDIA lane whose bits are a permutation of its own (RenamedLanes), chosen so that mma's fragments are one
// cheap exchange away from WMMA's. Renaming needs all 32 lanes to be active. See docs/internals/lifter.md.
#pragma once
#include "types.h"

namespace splice {

SPLICE_FN u32 hardware_lane() { return __builtin_amdgcn_mbcnt_lo(~0u, 0) & 31; }

// The word of any hardware lane. This goes through LDS, and is the dearest way to move one.
SPLICE_FN u32 permute(u32 word, u32 lane) { return __builtin_amdgcn_ds_bpermute(lane << 2, word); }

// The word of the hardware lane whose number differs by Mask, without LDS.
template <u32 Mask> SPLICE_FN u32 hardware_xor(u32 word) {
    constexpr u32 ROW_XMASK = 0x160, in_row = Mask & 15, each = 0x11111111 * in_row;
    if constexpr (Mask & 16) return __builtin_amdgcn_permlanex16(word, word, 0x76543210 ^ each, 0xfedcba98 ^ each, false, false);
    else if constexpr (Mask) return __builtin_amdgcn_update_dpp(0u, word, ROW_XMASK | in_row, 0xf, 0xf, true);
    else return word;
}

// Transposes two words between the lanes that differ in hardware bit 2 or 3: the lower lane ends with both lanes' a,
// and the upper with both lanes' b.
template <int Bit> SPLICE_FN Words<2> hardware_exchange(u32 a, u32 b) {
    static_assert(Bit == 2 || Bit == 3, "DPP's bank mask selects by these bits only");
    constexpr u32 control = 0x160 | 1 << Bit, upper = Bit == 2 ? 0xa : 0xc;
    return {u32(__builtin_amdgcn_update_dpp(a, b, control, 0xf, upper, false)),
            u32(__builtin_amdgcn_update_dpp(b, a, control, 0xf, upper ^ 0xf, false))};
}

// Bit i of a hardware lane's number is bit Played[i] of the lane that it plays.
template <int... Played> struct Lanes {

    static constexpr SPLICE_FN u32 played_by(u32 hardware) {
        int bit = 0;
        u32 played = 0;
        ((played |= (hardware >> bit++ & 1) << Played), ...);
        return played;
    }
    static constexpr SPLICE_FN u32 player_of(u32 played) {
        int bit = 0;
        u32 hardware = 0;
        ((hardware |= (played >> Played & 1) << bit++), ...);
        return hardware;
    }
    static constexpr bool IS_RENAMED = !__is_same(Lanes, Lanes<0, 1, 2, 3, 4>);

    // What %laneid reads.
    static SPLICE_FN u32 id() { return played_by(hardware_lane()); }

    // A word that crosses the call: from the lane that this one plays, and back to it.
    static SPLICE_FN u32 enter(u32 word) { return IS_RENAMED ? permute(word, id()) : word; }
    static SPLICE_FN u32 leave(u32 word) { return IS_RENAMED ? permute(word, player_of(hardware_lane())) : word; }

    // Shuffles, by the numbers of the lanes that are played.
    static SPLICE_FN u32 read(u32 word, u32 lane) { return permute(word, player_of(lane)); }
    template <u32 Mask> static SPLICE_FN u32 read_xor(u32 word) { return hardware_xor<player_of(Mask)>(word); }
    template <u32 Lane> static SPLICE_FN u32 broadcast(u32 word) { return __builtin_amdgcn_readlane(word, player_of(Lane)); }

    static SPLICE_FN u32 ballot(bool vote) {
        u32 hardware = __builtin_amdgcn_ballot_w32(vote), played = 0;
        if (!IS_RENAMED) return hardware;
#pragma unroll
        for (u32 lane = 0; lane < 32; ++lane) played |= (hardware >> lane & 1) << played_by(lane);
        return played;
    }
};

using UnchangedLanes = Lanes<0, 1, 2, 3, 4>;
using RenamedLanes = Lanes<SPLICE_PLAYED_BITS>;

// Where lanes are renamed: the hardware lane that plays a lane, and the lane that a hardware lane plays.
SPLICE_FN u32 hardware_lane_of(u32 played) { return RenamedLanes::player_of(played); }
SPLICE_FN u32 lane_played_in(u32 hardware) { return RenamedLanes::played_by(hardware); }

// Tile form is how WMMA wants a pair of words: t0 and the choice between the two have traded places. In the renamed lane
// (g, t1, i), result j is word i of NVIDIA's lane (g, t1, j). Unchanged lanes must gather each word from afar.
template <class L> SPLICE_FN Words<2> to_tile(u32 a, u32 b) {
    if constexpr (L::IS_RENAMED) return hardware_exchange<SPLICE_EXCHANGE_BIT>(a, b);
    u32 lane = RenamedLanes::id(), even = lane & ~1u, odd = lane | 1;
    u32 a0 = permute(a, even), b0 = permute(b, even), a1 = permute(a, odd), b1 = permute(b, odd);
    return {lane & 1 ? b0 : a0, lane & 1 ? b1 : a1};
}

template <class L> SPLICE_FN Words<2> from_tile(u32 first, u32 second) {
    if constexpr (L::IS_RENAMED) return hardware_exchange<SPLICE_EXCHANGE_BIT>(first, second);
    u32 lane = hardware_lane(), has_a = RenamedLanes::player_of(lane & ~1u), has_b = RenamedLanes::player_of(lane | 1);
    u32 a0 = permute(first, has_a), a1 = permute(second, has_a), b0 = permute(first, has_b), b1 = permute(second, has_b);
    return {lane & 1 ? a1 : a0, lane & 1 ? b1 : b0};
}

// Both half-waves' words, the lower half's first, in every lane. LDS does this with no vector instruction and no memory.
SPLICE_FN Words<2> from_both_halves(u32 word) {
    constexpr int PLACE_IN_ROW = 0xf, UPPER_HALF = 16 << 5;
    return {u32(__builtin_amdgcn_ds_swizzle(word, PLACE_IN_ROW)), u32(__builtin_amdgcn_ds_swizzle(word, PLACE_IN_ROW | UPPER_HALF))};
}

// Tells the compiler that a word is the same in all lanes, so that it can live in a scalar register.
SPLICE_FN u32 uniform(u32 word) { return __builtin_amdgcn_readfirstlane(word); }

}  // namespace splice
