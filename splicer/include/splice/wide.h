// Atomics of 128 bits, which AMD has no instruction for. Each takes a lock that all of a code object's share, so they
// are atomic among themselves, but not against narrower accesses to the same bytes.
#pragma once
#include "lanes.h"
#include "memory.h"

namespace splice {

SPLICE_FN u32 *wide_lock() {
    static __attribute__((device)) u32 lock;
    return &lock;
}

enum WideAccess { WIDE_LOAD, WIDE_EXCHANGE, WIDE_COMPARE };

// The lanes take turns, since one that spun would keep its whole wave from letting go of the lock.
template <Space S, WideAccess Access>
SPLICE_FN Words<2, u64> wide_atomic(Address<S> base, s64 offset, u64 low = 0, u64 high = 0, u64 new_low = 0, u64 new_high = 0) {
    auto place = pointer<S, u64>(base, offset);
    Words<2, u64> old = {};
    for (u32 waiting = __builtin_amdgcn_ballot_w32(true); waiting; waiting &= waiting - 1) {
        if (hardware_lane() == __builtin_ctz(waiting)) {
            while (__atomic_exchange_n(wide_lock(), 1, __ATOMIC_ACQUIRE)) {}
            old = {__atomic_load_n(place, __ATOMIC_RELAXED), __atomic_load_n(place + 1, __ATOMIC_RELAXED)};
            if (Access == WIDE_EXCHANGE || (Access == WIDE_COMPARE && old.w0 == low && old.w1 == high)) {
                __atomic_exchange_n(place, Access == WIDE_EXCHANGE ? low : new_low, __ATOMIC_RELAXED);
                __atomic_exchange_n(place + 1, Access == WIDE_EXCHANGE ? high : new_high, __ATOMIC_RELAXED);
            }
            __atomic_exchange_n(wide_lock(), 0, __ATOMIC_RELEASE);
        }
        wave_barrier();
    }
    return old;
}

}  // namespace splice
