// Routines that move words between slots and between lanes. Each carries the unset bits along with the values.
#include "machine.h"

// Operands: a count, then that many pairs of destination and source, copied in order.
void copy(Machine *m, const u32 *o) {
    for (u32 i = 0; i < o[0]; i++) {
        put(m, SLOT(o[1 + 2 * i]), SLOT(o[2 + 2 * i]));
        if (m->unset) put(m, UNSET(o[1 + 2 * i]), UNSET(o[2 + 2 * i]));
    }
}

// Operands: the first of a run of slots, and their number. They become zero and unset.
void forget(Machine *m, const u32 *o) {
    for (u32 i = 0; i < o[1]; i++) {
        put_all(m, SLOT(o[0]) + 32 * i, 0);
        if (m->unset) put_all(m, UNSET(o[0]) + 32 * i, ALL);
    }
}

// Operands: the stack pointer's slot, the stack's first slot and its size, a count, and that many slots.
static void exchange_with_stack(Machine *m, const u32 *o, int pushes) {
    EACH_BIT(l, m->mask) {
        u32 *top = &SLOT(o[0])[l], first = pushes ? *top : *top - o[3];
        if ((u64)first + o[3] > o[2]) return fault(m, FAULT_TOO_DEEP, l, 0, 0);
        *top = pushes ? first + o[3] : first;
        for (u32 i = 0; i < o[3]; i++) {
            u32 kept = o[1] + (first + i) * sizeof(Slot), to = pushes ? kept : o[4 + i], from = pushes ? o[4 + i] : kept;
            SLOT(to)[l] = SLOT(from)[l];
            if (m->unset) UNSET(to)[l] = UNSET(from)[l];
        }
    }
}

void push(Machine *m, const u32 *o) { exchange_with_stack(m, o, 1); }
void pop(Machine *m, const u32 *o) { exchange_with_stack(m, o, 0); }

// Operands: the watch's number, a count, and that many pairs of a slot and the bits of it that count.
// The record's layout is in watches.py.
void watch(Machine *m, const u32 *o) {
    Worker *worker = m->worker;
    u64 size = 4 + 33 * o[1];
    worker->logged += 4 * size;
    worker->logged_by_block += 4 * size;
    if (worker->logged_by_block > m->job->log_limit) return fault(m, FAULT_LOG_FULL, __builtin_ctz(m->mask), 0, 0);
    if (worker->log_used + size > worker->log_size) ((void (*)(void))worker->empty_log)();
    if (worker->log_used + size > worker->log_size) return fault(m, FAULT_NO_MEMORY, __builtin_ctz(m->mask), 0, 0);
    u32 *record = worker->log + worker->log_used;
    worker->log_used += size;
    record[0] = o[0], record[1] = m->block, record[2] = m->warp, record[3] = m->mask;
    for (u32 i = 0; i < o[1]; i++) {
        u32 *word = record + 4 + 33 * i, slot = o[2 + 2 * i], bits = o[3 + 2 * i];
        Slot unset;
        EACH_LANE word[1 + l] = SLOT(slot)[l] & m->lanes[l] & bits;
        if (m->unset) EACH_LANE unset[l] = UNSET(slot)[l] & bits;
        word[0] = m->unset ? nonzero_lanes(unset) & m->mask : 0;
    }
}

// A word from an inactive lane is zero; `missing` says whether it also counts as unset.
INLINE void gather(Machine *m, u32 to, u32 from, const u32 *source, u32 chosen_by, u32 missing) {
    Slot words;
    const u32 *lanes = m->lanes, *values = SLOT(from);
    if (m->unset) {
        for (int l = 0; l < 32; l++) words[l] = UNSET(chosen_by)[l] ? ALL : blend(lanes[source[l]], UNSET(from)[source[l]], missing);
        put(m, UNSET(to), words);
    }
    for (int l = 0; l < 32; l++) words[l] = values[source[l]] & lanes[source[l]];
    put(m, SLOT(to), words);
}

INLINE void put_set(Machine *m, u32 to, const u32 *words) {
    put(m, SLOT(to), words);
    if (m->unset) put_all(m, UNSET(to), 0);
}

// Operands: the result, the value, the lane.
void lane_read(Machine *m, const u32 *o) {
    Slot source;
    EACH_LANE source[l] = SLOT(o[2])[l] & 31;
    gather(m, o[0], o[1], source, o[2], 0);
}

enum { UP, DOWN, BUTTERFLY, INDEX };

// Operands: d, p, a, b, c, the members.
INLINE void shuffle(Machine *m, const u32 *o, int mode) {
    Slot source, is_valid;
    EACH_LANE {
        s32 lane = l, b = SLOT(o[3])[l] & 31, c = SLOT(o[4])[l], segment = c >> 8 & 31;
        s32 first = lane & segment, bound = first | (c & 31 & ~segment);
        s32 from = mode == UP ? lane - b : mode == DOWN ? lane + b : mode == BUTTERFLY ? lane ^ b : first | (b & ~segment);
        is_valid[l] = mode == UP ? from >= bound : from <= bound;
        source[l] = is_valid[l] ? from : lane;
    }
    gather(m, o[0], o[2], source, o[3], ALL);
    put_set(m, o[1], is_valid);
}

void shfl_up(Machine *m, const u32 *o) { shuffle(m, o, UP); }
void shfl_down(Machine *m, const u32 *o) { shuffle(m, o, DOWN); }
void shfl_bfly(Machine *m, const u32 *o) { shuffle(m, o, BUTTERFLY); }
void shfl_idx(Machine *m, const u32 *o) { shuffle(m, o, INDEX); }

void nothing(Machine *m, const u32 *o) {}

void activemask(Machine *m, const u32 *o) {
    put_all(m, SLOT(o[0]), m->mask);
    if (m->unset) put_all(m, UNSET(o[0]), 0);
}

// Operands: the low and the high word. No real time would repeat, so it moves on by a fixed step at each reading.
void read_clock(Machine *m, const u32 *o) {
    m->has_read_clock = 1;
    EACH_BIT(l, m->mask) {
        u64 now = (u64)CLOCK_STEP * ++m->clock_reads[m->warp][l];
        SLOT(o[0])[l] = now, SLOT(o[1])[l] = now >> 32;
        if (m->unset) UNSET(o[0])[l] = UNSET(o[1])[l] = 0;
    }
}

// Operands: d, p, the members.
void elect(Machine *m, const u32 *o) {
    Slot leader, is_leader;
    for (u32 l = 0; l < 32; l++) leader[l] = __builtin_ctz((SLOT(o[2])[l] & m->mask) | 1u << l), is_leader[l] = leader[l] == l;
    put_set(m, o[0], leader);
    put_set(m, o[1], is_leader);
}

// Operands: d, a, the members. `group` holds a lane's members, and `yes` those of them whose a is not zero.
#define ACROSS_MEMBERS(name, result, unset_result)                                  \
    void name(Machine *m, const u32 *o) {                                           \
        Slot words, unset;                                                          \
        const u32 *a = SLOT(o[1]);                                                  \
        u32 nonzero = nonzero_lanes(a), all_unset = m->unset ? nonzero_lanes(UNSET(o[1])) : 0; \
        for (int l = 0; l < 32; l++) {                                              \
            u32 group = SLOT(o[2])[l] & m->mask, yes = nonzero & group, unknown = all_unset & group; \
            words[l] = (result), unset[l] = (unset_result);                         \
        }                                                                           \
        put(m, SLOT(o[0]), words);                                                  \
        if (m->unset) put(m, UNSET(o[0]), unset);                                   \
    }

ACROSS_MEMBERS(vote_ballot, yes, unknown)
ACROSS_MEMBERS(vote_all, yes == group, unknown != 0)
ACROSS_MEMBERS(vote_any, yes != 0, unknown != 0)
ACROSS_MEMBERS(vote_uni, !yes || yes == group, unknown != 0)

#define REDUCTION(name, type, start, combined)                  \
    OUTLINE u32 fold_##name(const u32 *a, u32 group) {          \
        type x = start;                                         \
        EACH_BIT(l, group) { type y = a[l]; x = combined; }     \
        return x;                                               \
    }                                                           \
    ACROSS_MEMBERS(redux_##name, fold_##name(a, group), unknown ? ALL : 0)

REDUCTION(add, u32, 0, x + y)
REDUCTION(and, u32, ALL, x & y)
REDUCTION(or, u32, 0, x | y)
REDUCTION(xor, u32, 0, x ^ y)
REDUCTION(min_u32, u32, ALL, MIN(x, y))
REDUCTION(max_u32, u32, 0, MAX(x, y))
REDUCTION(min_s32, s32, 0x7fffffff, MIN(x, y))
REDUCTION(max_s32, s32, -0x7fffffff - 1, MAX(x, y))

// Operands: d, p, a's low and high word, the members.
INLINE void match(Machine *m, const u32 *o, int needs_all) {
    Slot alike = {0}, are_all;
    u32 unknown = m->unset ? (nonzero_lanes(UNSET(o[2])) | nonzero_lanes(UNSET(o[3]))) & m->mask : 0;
    for (int l = 0; l < 32; l++) {
        u32 group = SLOT(o[4])[l] & m->mask;
        EACH_BIT(k, group) alike[l] |= (u32)(SLOT(o[2])[k] == SLOT(o[2])[l] && SLOT(o[3])[k] == SLOT(o[3])[l]) << k;
        are_all[l] = alike[l] == group;
        if (needs_all && !are_all[l]) alike[l] = 0;
    }
    put(m, SLOT(o[0]), alike);
    put(m, SLOT(o[1]), are_all);
    for (int i = 0; m->unset && i < 2; i++) put_all(m, UNSET(o[i]), unknown ? ALL : 0);
}

void match_any(Machine *m, const u32 *o) { match(m, o, 0); }
void match_all(Machine *m, const u32 *o) { match(m, o, 1); }

static void transpose(u32 *to, const u32 *from) {
    u16 cells[8][8], turned[8][8];
    __builtin_memcpy(cells, from, sizeof cells);
    for (int row = 0; row < 8; row++)
        for (int column = 0; column < 8; column++) turned[row][column] = cells[column][row];
    __builtin_memcpy(to, turned, sizeof turned);
}

// Operands: d, a.
void movmatrix(Machine *m, const u32 *o) {
    if (m->mask != ALL) return fault(m, FAULT_PARTIAL_WARP, __builtin_ctz(m->mask), m->mask, 0);
    transpose(SLOT(o[0]), SLOT(o[1]));
    if (m->unset) transpose(UNSET(o[0]), UNSET(o[1]));
}
