// The state that every routine sees. A routine is `void f(Machine *m, const u32 *o)`, and `o` holds its operands.
//
// A warp's registers are slots: one 32-bit word for each of 32 lanes, named by their byte offset. A 64-bit register
// takes two slots, a predicate holds 0 or 1, and the bits above a narrow register's width mean nothing. With checks
// on, each slot has a twin whose bits are set where the value stems from something that was never written.
#pragma once
#include "abi.h"

#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline, unused))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ALL 0xffffffffu

// Iterations touch only their own lane, so it does not matter that a destination may also be a source.
#define EACH_LANE _Pragma("clang loop vectorize(assume_safety) vectorize_width(8) unroll(disable)") \
    for (u64 l = 0; l < 32; l++)
#define EACH(i, count) _Pragma("clang loop vectorize(assume_safety)") for (u64 i = 0, end_ = (count); i < end_; i++)
#define EACH_BIT(l, bits) for (u32 left_ = (bits), l; left_ && (l = __builtin_ctz(left_), 1); left_ &= left_ - 1)

typedef u32 Slot[32];

// Whoever touches memory: the warps, then each warp's bulk stores, then the bulk loads that signal each mbarrier.
enum { FIRST_STORE_AGENT = 32, FIRST_LOAD_AGENT = 64, LOAD_AGENTS = 32, AGENTS = FIRST_LOAD_AGENT + LOAD_AGENTS };
enum { MOST_MBARRIERS = 1024, KEPT_GROUPS = 8 };

typedef u32 Clock[AGENTS];  // what each agent did up to its time here is ordered before whoever holds the clock

typedef struct {
    u32 offset, is_valid, phase, expected, pending;
    s32 bytes;                 // expected less copied
    Clock gathered, released;  // from the arrivals so far, and from those of the phases that have ended
} Mbarrier;

typedef struct {
    u8 *values, *unset;  // the running warp's slots; `unset` is null without checks
    const u32 *lanes;    // all ones in each active lane
    u32 mask;            // the same, as bits
    u32 block, warp, op;
    u32 bypassing, bypassed_op;  // lanes that went round a barrier at which the rest of their warp waits
    const Job *job;
    Worker *worker;
    u32 time;        // it advances at barriers and fences
    u32 agent;       // 0, or the bulk copy that the running warp is making
    Clock seen[32];  // each warp's
    u32 block_time, barrier_time;  // when the block began, and when a barrier last let warps go
    _Alignas(64) Slot narrowed_lanes;  // what `lanes` points to while a DPP instruction writes only some
    _Alignas(64) u8 scratch[32768];  // large temporaries live here: a big stack frame needs a helper on Windows
    _Alignas(64) u8 kept[16 * 9216];  // matrix.c's recently decoded operands
    _Alignas(64) u8 factors[32 * 3072];  // and wmma.h's
    u32 clock_reads[32][32], has_read_clock;  // by each thread of the block
    u32 commit_times[32][32][KEPT_GROUPS];    // of each thread's latest groups of bulk copies
    u32 mbarrier_count, vain_waits;           // the latter, since anything happened that could end a wait
    Mbarrier mbarriers[MOST_MBARRIERS];
} Machine;

typedef void Routine(Machine *m, const u32 *o);

#define SLOT(offset) ((u32 *)(m->values + (offset)))
#define UNSET(offset) ((u32 *)(m->unset + (offset)))

INLINE u64 wide(u32 low, u32 high) { return (u64)high << 32 | low; }
INLINE u32 blend(u32 chosen, u32 yes, u32 no) { return (yes & chosen) | (no & ~chosen); }

INLINE void put(const Machine *m, u32 *to, const u32 *from) {
    const u32 *lanes = m->lanes;
    EACH_LANE to[l] = blend(lanes[l], from[l], to[l]);
}

INLINE void put_all(const Machine *m, u32 *to, u32 value) {
    const u32 *lanes = m->lanes;
    EACH_LANE to[l] = blend(lanes[l], value, to[l]);
}

INLINE u32 nonzero_lanes(const u32 *words) {
    typedef u32 Eight __attribute__((ext_vector_type(8), aligned(4)));
    typedef _Bool Bits __attribute__((ext_vector_type(8)));
    u32 bits = 0;
    for (int i = 0; i < 4; i++)
        bits |= (u32)__builtin_bit_cast(u8, __builtin_convertvector(((const Eight *)words)[i] != 0, Bits)) << 8 * i;
    return bits;
}

INLINE void spread(u32 *lanes, u32 bits) { EACH_LANE lanes[l] = bits & 1u << (u32)l ? ALL : 0; }

INLINE int looks_for_races(const Machine *m) { return m->unset || m->job->claims; }

// Lets the running warp's clock cover all that it has done so far.
INLINE void mark_time(Machine *m) { m->seen[m->warp][m->warp] = ++m->time; }

INLINE void join_clocks(const Machine *m, u32 *into, const u32 *other) {
    if (looks_for_races(m)) EACH(agent, AGENTS) into[agent] = MAX(into[agent], other[agent]);
}

// Ends the block once the current routine returns.
OUTLINE void fault(Machine *m, u32 kind, u32 lane, u64 subject, u32 detail) {
    if (!m->worker->fault.kind) m->worker->fault = (Event){subject, kind, m->op, m->block, m->warp, lane, detail};
}

// Keeps the first warning of each kind at each op.
OUTLINE void warn(Machine *m, u32 kind, u32 lane, u64 subject, u32 detail) {
    Event *event = &m->worker->warnings[(u64)m->op * WARNING_KINDS + kind - 1];
    if (!event->kind) *event = (Event){subject, kind, m->op, m->block, m->warp, lane, detail};
}

INLINE void warn_if_unset(Machine *m, u32 kind, u32 slot, u64 subject) {
    u32 lanes = m->unset ? nonzero_lanes(UNSET(slot)) & m->mask : 0;
    if (lanes) warn(m, kind, __builtin_ctz(lanes), subject, 0);
}

// The region that an address with this high word lies in, or null.
INLINE const Region *region_at(const Machine *m, u32 high) {
    u32 index = high >> (REGION_SHIFT - 32);
    return index << (REGION_SHIFT - 32) == high && index && index < m->job->region_count ? &m->job->regions[index] : 0;
}
