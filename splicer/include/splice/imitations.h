// NVIDIA's named barriers, mbarriers and bulk copies, imitated with atomics in LDS and waves that spin.
//
// They serve only the code that `verify` runs in ZLUDA's place, round a body. No build ships them: a wave whose lanes
// wait for each other here would hang.
#pragma once
#include "warp.h"

namespace splice {

struct NamedBarrier { u32 arrived, round; };
constexpr u32 NAMED_BARRIERS = 16;

SPLICE_FN NamedBarrier *named_barriers() {
    static __attribute__((shared)) NamedBarrier barriers[NAMED_BARRIERS];
    return barriers;
}

SPLICE_FN void start_named_barriers() {
    for (u32 number = 0; number < NAMED_BARRIERS; ++number) named_barriers()[number] = {};
    block_barrier();
}

// A count of 0 stands for the block.
template <bool Waits> SPLICE_FN void named_barrier(u32 number, u32 threads) {
    NamedBarrier *barrier = named_barriers() + number;
    if (!threads) threads = (block_threads(0) * block_threads(1) * block_threads(2) + 31) & ~31u;
    u32 round = __atomic_load_n(&barrier->round, __ATOMIC_RELAXED);
    bool is_first = hardware_lane() == __builtin_ctz(__builtin_amdgcn_ballot_w32(true));
    if (is_first && __atomic_add_fetch(&barrier->arrived, 32, __ATOMIC_ACQ_REL) == threads) {
        __atomic_store_n(&barrier->arrived, 0, __ATOMIC_RELAXED);
        __atomic_store_n(&barrier->round, round + 1, __ATOMIC_RELEASE);
    }
    wave_barrier();
    while (Waits && __atomic_load_n(&barrier->round, __ATOMIC_ACQUIRE) == round) __builtin_amdgcn_s_sleep(1);
}

struct Mbarrier { u64 phase : 1, expected : 20, pending : 20, bytes : 23; };

SPLICE_FN void mbarrier_init(u32 address, u32 count) {
    store_ordered<SHARED, u64, __ATOMIC_RELEASE>(address, 0, SPLICE_AS(u64, Mbarrier{0, count, count, 0}));
}

// Gives the state that `mbarrier.arrive` does: the phase, and the arrivals that were pending.
SPLICE_FN u64 mbarrier_update(u32 address, u32 arrivals, u32 dropped, u32 bytes) {
    u64 old = update<__ATOMIC_ACQ_REL>(pointer<SHARED, u64>(address), [=](u64 bits) SPLICE_LAMBDA {
        Mbarrier barrier = SPLICE_AS(Mbarrier, bits);
        barrier.pending -= arrivals;
        barrier.expected -= dropped;
        barrier.bytes += bytes;
        if (!barrier.pending && !barrier.bytes) barrier = {barrier.phase ^ 1u, barrier.expected, barrier.expected, 0};
        return SPLICE_AS(u64, barrier);
    });
    return join(u32(SPLICE_AS(Mbarrier, old).phase), u32(SPLICE_AS(Mbarrier, old).pending));
}

SPLICE_FN bool mbarrier_test(u32 address, u32 phase) {
    __builtin_amdgcn_s_sleep(1);
    u64 bits = load_ordered<SHARED, u64, __ATOMIC_ACQUIRE>(address, 0);
    return SPLICE_AS(Mbarrier, bits).phase != (phase & 1);
}

// An address of 32 bits is shared, and one of 64 global.
template <class To, class From> SPLICE_FN void bulk_copy(To to, From from, u32 size) {
    using Chunk = Vector<u32, 4>;
    constexpr Space TO = sizeof(To) == 4 ? SHARED : GLOBAL, FROM = sizeof(From) == 4 ? SHARED : GLOBAL;
#pragma nounroll
    for (u32 done = 0; done < size; done += sizeof(Chunk)) *pointer<TO, Chunk>(to + done) = *pointer<FROM, Chunk>(from + done);
}

}  // namespace splice
