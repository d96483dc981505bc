// PTX's ids, and its warp instructions whose pattern is known only when they run. L is one of lanes.h's Lanes.
#pragma once
#include "lanes.h"
#include "memory.h"

namespace splice {

// The start of code object 5's hidden kernel arguments.
SPLICE_FN u32 grid_blocks(int axis) { return load<CONSTANT, u32>(u64(__builtin_amdgcn_implicitarg_ptr()), 4 * axis); }
SPLICE_FN u32 block_threads(int axis) { return load<CONSTANT, u16>(u64(__builtin_amdgcn_implicitarg_ptr()), 12 + 2 * axis); }

SPLICE_FN u32 warp_in_block() {
    u32 row = __builtin_amdgcn_workitem_id_y() + block_threads(1) * __builtin_amdgcn_workitem_id_z();
    return uniform((__builtin_amdgcn_workitem_id_x() + block_threads(0) * row) / 32);
}

// The dispatch packet has the size of all the workgroup's LDS.
SPLICE_FN u32 dynamic_shared_bytes() {
    return load<CONSTANT, u32>(u64(__builtin_amdgcn_dispatch_ptr()), 28) - __builtin_amdgcn_groupstaticsize();
}

enum Shuffle { UP, DOWN, BFLY, IDX };

// The lane that shfl reads, and whether it is in range. If it is not, a lane reads itself.
template <Shuffle Mode> SPLICE_FN Words<2> shuffle_source(u32 lane, u32 b, u32 c) {
    int own = lane, step = b & 31, segment = c >> 8 & 31, first = own & segment, limit = first | (c & 31 & ~segment);
    int source = Mode == UP ? own - step : Mode == DOWN ? own + step : Mode == BFLY ? own ^ step : first | (step & ~segment);
    bool is_in_range = Mode == UP ? source >= limit : source <= limit;
    return {u32(is_in_range ? source : own), is_in_range};
}

// A lane that is no member may be inactive, so the reader takes its own word instead.
template <class L> SPLICE_FN u32 read_member(u32 word, u32 members, u32 lane) {
    return L::read(word, members >> lane & 1 ? lane : L::id());
}

// redux.sync, by reading each member in turn.
template <class L, class Combine> SPLICE_FN u32 reduce(u32 word, u32 members, Combine combine) {
    u32 result = 0;
    bool is_first = true;
#pragma nounroll
    for (u32 lane = 0; lane < 32; ++lane) {
        u32 other = read_member<L>(word, members, lane);
        if (members >> lane & 1) result = is_first ? other : combine(result, other), is_first = false;
    }
    return result;
}

// match.any: the members that hold the same word as this lane.
template <class L> SPLICE_FN u32 matching(u32 word, u32 members) {
    u32 same = 0;
#pragma nounroll
    for (u32 lane = 0; lane < 32; ++lane) same |= u32(read_member<L>(word, members, lane) == word) << lane;
    return same & members;
}

}  // namespace splice
