// Finding accesses by two warps that no barrier orders, one of which changes what the other touches.
//
// Besides warning, both checks record which bytes raced and how. Unlike a line, that survives compiling the code anew.
// Storing what another warp has just stored is harmless, and common.
#pragma once
#include "machine.h"

// Shared memory

INLINE int is_unordered(const Machine *m, Touch touch, int is_atomic) {
    return touch.time > m->seen[m->warp][touch.warp] && touch.warp != m->warp && !(touch.is_atomic && is_atomic);
}

// A byte counts once between two barriers, however often the code touches it.
static void shared_race(Machine *m, u32 lane, u32 at, u32 kind, Touch other) {
    History *byte = &m->worker->histories[at];
    u32 *counted = kind == RACE_WRITES ? &byte->writes_raced : &byte->read_raced;
    warn(m, WARN_RACE, lane, wide(at, other.warp), other.op);
    if (*counted == m->barrier_time) return;
    *counted = m->barrier_time;
    __atomic_fetch_add(&m->job->shared_races[2 * at + kind], 1, __ATOMIC_RELAXED);
}

// The last write and the last reads of two different warps are enough to tell whether anything conflicts.
static void note_shared(Machine *m, u32 lane, u32 offset, u32 size, u32 flags, const u8 *stored) {
    int is_atomic = (flags & ACCESS_ATOMIC) != 0, is_write = flags & ACCESS_WRITE;
    Touch now = {m->time + 1, m->op, m->agent ? m->agent : m->warp, is_atomic};
    for (u32 at = offset; at < offset + size; at++) {
        History *byte = &m->worker->histories[at];
        int repeats = stored && stored[at - offset] == m->worker->shared[at];
        if (is_write && is_unordered(m, byte->read, is_atomic)) shared_race(m, lane, at, RACE_READ, byte->read);
        if (is_write && is_unordered(m, byte->earlier_read, is_atomic)) shared_race(m, lane, at, RACE_READ, byte->earlier_read);
        if (!repeats && is_unordered(m, byte->write, is_atomic)) shared_race(m, lane, at, is_write ? RACE_WRITES : RACE_READ, byte->write);
        if (!is_write && byte->read.warp != now.warp) byte->earlier_read = byte->read;
        *(is_write ? &byte->write : &byte->read) = now;
    }
}

// Global memory. It is large, so each word remembers just one writer and one reader.

enum { LATEST = 0xffff };  // a claim's time stops here, and then it counts as ordered within its block

INLINE int is_own(const Machine *m, Claim claim) { return claim.block == m->block && claim.warp == m->warp; }

// Whether another warp made the claim, with no barrier since. Nothing orders two blocks.
INLINE int is_rival(const Machine *m, Claim claim) {
    if (!(claim.marks & MARK_BYTES) || is_own(m, claim)) return 0;
    return claim.block != m->block || (claim.time != LATEST && m->block_time + claim.time > m->seen[m->warp][claim.warp]);
}

INLINE int conflicts(const Machine *m, Claim claim, u32 marks) {
    return claim.marks & marks & MARK_BYTES && !(claim.marks & marks & MARK_ATOMIC) && is_rival(m, claim);
}

INLINE void stake(const Machine *m, Claim *claim, u32 marks) {
    u32 time = MIN(m->time + 1 - m->block_time, LATEST);
    u32 kept = is_own(m, *claim) && claim->time == time ? claim->marks : claim->marks & MARK_RACED;
    *claim = (Claim){m->block, time, m->warp, marks | kept};
}

// `stored` is null for a read.
static void note_global(Machine *m, u32 lane, u32 region, u32 offset, u32 size, u32 flags, const u8 *stored) {
    const u8 *held = m->job->regions[region].data;
    u32 atomic = flags & ACCESS_ATOMIC ? MARK_ATOMIC : 0;
    for (u32 done = 0, count; done < size; done += count) {
        u32 at = offset + done;
        count = MIN(size - done, 4 - at % 4);
        WordClaims *word = &m->job->claims[region][at / 4];
        u32 marks = ((1u << count) - 1) << at % 4 | atomic, changed = atomic;
        for (u32 i = 0; stored && i < count; i++) changed |= (u32)(stored[done + i] != held[at + i]) << (at + i) % 4;
        int read_races = conflicts(m, stored ? word->read : word->write, marks);
        int writes_race = stored && conflicts(m, word->write, changed);
        if (read_races || writes_race) {
            Claim other = stored && read_races ? word->read : word->write;
            warn(m, WARN_GLOBAL_RACE, lane, ((u64)region << REGION_SHIFT) + m->job->regions[region].start + at, other.block);
            if (read_races) word->read.marks |= MARK_RACED;
            if (writes_race) word->write.marks |= MARK_RACED;
        }
        // A warp runs to its next barrier, so of two rival readers it is the earlier that a write could still meet.
        if (stored) stake(m, &word->write, marks);
        else if (!is_rival(m, word->read)) stake(m, &word->read, marks);
    }
}
