// Runs blocks: one warp at a time, each as far as it can go.
//
// A strand is a set of lanes at one op. A divergent branch splits a strand and opens a join at the branch's
// post-dominator, where the parts park until all have come. A call opens a join too, which holds the return address.
// Parked lanes go on alone only when their warp could otherwise not go on at all.
#include "machine.h"

enum { READY, YIELDED, PARKED, AT_SYNC, AT_BARRIER };
enum { MOST_JOINS = 2048, BARRIERS = 16, POLLS_A_TURN = 32, TURNS_BEFORE_PARTING = 64 };

typedef struct { u32 op, resume, mask, parent; } Join;  // free once none of its lanes is alive
typedef struct { u32 op, mask, join, state; } Strand;

typedef struct {
    Strand strands[32];
    Join joins[MOST_JOINS];
    u32 strand_count, joins_used, alive, bypassing, bypassed_op, turns, is_waiting;
} Warp;

// `passed` holds the warps that arrived and went on, and `gathered` what they had done by then.
typedef struct { u32 arrived, bare, passed, threads, votes, voters; Clock gathered; } Barrier;

// What a wave of machine code has asked of memory; see waves.h. Ordered loads take a ticket from `issued`, and the
// others are back at the next wait for zero. A register has a mark for each counter and each of its halves.
typedef struct { u32 ticket, op, is_unordered; } Load;
typedef struct {
    u32 issued[COUNTERS], returned[COUNTERS], drains[COUNTERS], has_signalled;
    Load last_in_lds;
    u8 marks[WAVE_REGISTERS];
    Load loads[WAVE_REGISTERS][2 * COUNTERS];
} Waits;

typedef struct {
    Machine machine;
    _Alignas(64) Slot strand_lanes, guard_lanes;
    Warp warps[32];
    Waits waits[32];
    Barrier barriers[BARRIERS];
    u32 live_warps, polls;
    u64 steps;
} Block;

u64 state_size(void) { return sizeof(Block); }

#define EACH_STRAND(s, w) for (Strand *s = (w)->strands; s < (w)->strands + (w)->strand_count; s++)

INLINE const u32 *operands(const Machine *m, const Op *op) { return m->job->operands + op->operands; }
INLINE const Op *op_of(const Machine *m, const Strand *strand) { return &m->job->ops[strand->op]; }
INLINE u32 first_lane(u32 mask) { return __builtin_ctz(mask); }

static void enter_warp(Block *b, u32 index) {
    Machine *m = &b->machine;
    u64 size = m->job->slot_bytes;
    m->warp = index;
    m->values = m->worker->values + index * size;
    m->unset = m->worker->unset ? m->worker->unset + index * size : 0;
    m->bypassing = b->warps[index].bypassing, m->bypassed_op = b->warps[index].bypassed_op;
}

static void activate(Block *b, u32 mask) {
    spread(b->strand_lanes, b->machine.mask = mask);
    b->machine.lanes = b->strand_lanes;
}

INLINE void perform(Machine *m, const Op *op, const u32 *o) {
    if (op->track) ((Routine *)op->track)(m, o);
    ((Routine *)op->run)(m, o);
}

// Joins

static u32 open_join(Machine *m, Warp *w, Join join) {
    u32 index = 1;
    while (index < w->joins_used && w->joins[index].mask & w->alive) index++;
    if (index == MOST_JOINS) return fault(m, FAULT_TOO_DEEP, first_lane(join.mask), 0, 0), 0;
    w->joins_used = MAX(w->joins_used, index + 1);
    w->joins[index] = join;
    return index;
}

// Sends some of a strand's lanes to another op.
static void split(Machine *m, Warp *w, Strand *strand, u32 lanes, u32 target, u32 meeting) {
    if (w->joins[strand->join].op != meeting)
        strand->join = open_join(m, w, (Join){meeting, meeting, strand->mask, strand->join});
    strand->mask &= ~lanes;
    w->strands[w->strand_count++] = (Strand){target, lanes, strand->join, READY};
}

static u32 parked_at(const Warp *w, u32 join) {
    u32 lanes = 0;
    for (u32 i = 0; i < w->strand_count; i++)
        if (w->strands[i].state == PARKED && w->strands[i].join == join) lanes |= w->strands[i].mask;
    return lanes;
}

// Merges the strands parked at one join and lets them go on. Returns their lanes, or 0 if there were none.
static u32 leave_join(Warp *w, int wait_for_all) {
    for (u32 i = w->strand_count; i--;) {
        if (w->strands[i].state != PARKED) continue;
        Join *join = &w->joins[w->strands[i].join];
        u32 lanes = parked_at(w, w->strands[i].join), kept = 0;
        if (wait_for_all && join->mask & w->alive & ~lanes) continue;
        for (u32 j = 0; j < w->strand_count; j++)
            if (!(w->strands[j].mask & lanes)) w->strands[kept++] = w->strands[j];
        w->strands[kept] = (Strand){join->resume, lanes, join->parent, READY};
        w->strand_count = kept + 1;
        join->mask &= ~lanes;
        w->turns = 0;
        return lanes;
    }
    return 0;
}

// Instructions that wait for other lanes

static u32 members(const Machine *m, const Op *op, u32 mask) {
    if (op->kind == OP_ALIGNED) return ALL;
    const u32 *named = SLOT(operands(m, op)[op->count - 1]);
    u32 lanes = 0;
    EACH_LANE lanes |= mask & 1u << (u32)l ? named[l] : 0;
    return lanes;
}

static void copy_lanes(Machine *m, u32 to, u32 from, u32 mask) {
    EACH_BIT(l, mask) {
        SLOT(to)[l] = SLOT(from)[l];
        if (m->unset) UNSET(to)[l] = UNSET(from)[l];
    }
}

// Strands at different instructions of one form can meet. Their operands go through spare slots.
static void perform_together(Block *b, Warp *w, const Op *op, u32 lanes) {
    Machine *m = &b->machine;
    u32 spare[SPARE_SLOTS];
    for (u32 i = 0; i < op->count; i++) spare[i] = m->job->spare_slots + i * sizeof(Slot);
    EACH_STRAND(s, w)
        for (u32 i = op->outputs; s->mask & lanes && i < op->count; i++)
            copy_lanes(m, spare[i], operands(m, op_of(m, s))[i], s->mask);
    perform(m, op, spare);
    EACH_STRAND(s, w)
        for (u32 i = 0; s->mask & lanes && i < op->outputs; i++)
            copy_lanes(m, operands(m, op_of(m, s))[i], spare[i], s->mask);
}

static int complete_sync(Block *b, Warp *w) {
    Machine *m = &b->machine;
    EACH_STRAND(first, w) {
        if (first->state != AT_SYNC) continue;
        const Op *op = op_of(m, first);
        u32 needed = (members(m, op, first->mask) | first->mask) & w->alive, present = 0;
        EACH_STRAND(s, w) {
            int is_alike = op->kind == OP_ALIGNED ? s->op == first->op : op_of(m, s)->run == op->run;
            if (s->state == AT_SYNC && s->mask & needed && is_alike) present |= s->mask;
        }
        if (needed & ~present) continue;
        m->op = first->op;
        activate(b, present);
        if (op->kind == OP_ALIGNED) perform(m, op, operands(m, op));
        else perform_together(b, w, op, present);
        EACH_STRAND(s, w) if (s->mask & present) s->state = READY, s->op++;
        return 1;
    }
    return 0;
}

// Barriers. Operands: the result, the barrier's number, its thread count (0 for all), a predicate, a BAR_ kind,
// and whether a warp's lanes must all be at one instruction.

static void resume_after_barrier(Block *b, Warp *w, const Barrier *barrier) {
    Machine *m = &b->machine;
    EACH_STRAND(s, w) {
        const u32 *o = operands(m, op_of(m, s));
        u32 result = o[4] == BAR_POPC ? barrier->votes : o[4] == BAR_AND ? barrier->votes == barrier->voters : barrier->votes > 0;
        if (o[4] >= BAR_POPC) EACH_BIT(l, s->mask) {
            SLOT(o[0])[l] = result;
            if (m->unset) UNSET(o[0])[l] = 0;
        }
        s->state = READY, s->op++;
    }
    w->is_waiting = w->bypassing = 0;
}

// Warps that came by a bare barrier pass on only what they did before their last fence.
static void order_accesses(Machine *m, u32 *latest, u32 present, u32 bare, u32 leaving) {
    if (!looks_for_races(m)) return;
    m->barrier_time = ++m->time;
    EACH_BIT(v, present & ALL >> (32 - m->job->warps)) {
        if (!(bare >> v & 1)) m->seen[v][v] = m->time;
        join_clocks(m, latest, m->seen[v]);
    }
    EACH_BIT(v, leaving) __builtin_memcpy(m->seen[v], latest, sizeof(Clock));
}

// Warps that have exited count as arrived at a barrier for the whole block.
static void release_barriers(Block *b) {
    Machine *m = &b->machine;
    for (u32 number = 0; number < BARRIERS; number++) {
        Barrier *barrier = &b->barriers[number];
        if (!barrier->arrived) continue;
        int is_for_all = barrier->threads == 32 * m->job->warps;
        if (is_for_all ? b->live_warps & ~barrier->arrived : 32 * __builtin_popcount(barrier->arrived) < barrier->threads) continue;
        u32 leaving = 0;
        EACH_BIT(v, barrier->arrived) if (b->warps[v].is_waiting == number + 1) {
            enter_warp(b, v);
            resume_after_barrier(b, &b->warps[v], barrier);
            leaving |= 1u << v;
        }
        u32 exited = is_for_all ? ~b->live_warps : 0;
        order_accesses(m, barrier->gathered, (barrier->arrived | exited) & ~barrier->passed, barrier->bare, leaving);
        m->vain_waits = 0;
        *barrier = (Barrier){0};
    }
}

static void arrive(Block *b, Warp *w) {
    Machine *m = &b->machine;
    const u32 *first = operands(m, op_of(m, w->strands));
    u32 lane = first_lane(w->strands->mask), number = SLOT(first[1])[lane];
    Barrier *barrier = &b->barriers[number % BARRIERS];
    EACH_STRAND(s, w) {
        const u32 *o = operands(m, op_of(m, s));
        m->op = s->op;
        if ((o[5] && s->op != w->strands->op) || SLOT(o[1])[first_lane(s->mask)] != number || number >= BARRIERS)
            return fault(m, FAULT_BARRIER_SPLIT, first_lane(s->mask), 0, w->strands->op);
        barrier->votes += __builtin_popcount(nonzero_lanes(SLOT(o[3])) & s->mask);
        barrier->voters += __builtin_popcount(s->mask);
    }
    u32 threads = SLOT(first[2])[lane] ? SLOT(first[2])[lane] : 32 * m->job->warps;
    if (barrier->arrived >> m->warp & 1) return fault(m, FAULT_BARRIER_TWICE, lane, 0, number);
    if (threads % 32 || (barrier->arrived && threads != barrier->threads)) return fault(m, FAULT_BARRIER_COUNT, lane, 0, threads);
    barrier->arrived |= 1u << m->warp;
    if (first[4] == BAR_BARE) barrier->bare |= 1u << m->warp;
    barrier->threads = threads;
    w->is_waiting = number + 1;
    if (first[4] != BAR_ARRIVE) return;
    barrier->passed |= 1u << m->warp;
    mark_time(m);
    join_clocks(m, barrier->gathered, m->seen[m->warp]);
    resume_after_barrier(b, w, barrier);
}

// Running

static void count(Block *b, u32 first, u32 last, u32 mask) {
    Tally *tallies = b->machine.worker->tallies;  // differences: Python adds them up along the ops
    u32 threads = __builtin_popcount(mask);
    tallies[first].warps++, tallies[last + 1].warps--;
    tallies[first].threads += threads, tallies[last + 1].threads -= threads;
    b->steps += last + 1 - first;
}

INLINE u32 guarded_lanes(const Machine *m, const Op *op, u32 mask) {
    u32 set = nonzero_lanes(SLOT(op->guard & ~1u));
    return mask & (op->guard & 1 ? ~set : set);
}

static void perform_guarded(Block *b, const Op *op) {
    Machine *m = &b->machine;
    u32 mask = m->mask;
    warn_if_unset(m, WARN_UNSET_BRANCH, op->guard & ~1u, 0);
    if ((m->mask = guarded_lanes(m, op, mask))) {
        spread(b->guard_lanes, m->mask);
        m->lanes = b->guard_lanes;
        perform(m, op, operands(m, op));
    } else {
        m->worker->tallies[m->op].idle_warps++, m->worker->tallies[m->op + 1].idle_warps--;
    }
    m->mask = mask, m->lanes = b->strand_lanes;
}

// Operands: the target, and where the two sides meet.
static void branch(Block *b, Warp *w, Strand *strand, const Op *op, const u32 *o) {
    Machine *m = &b->machine;
    u32 taken = strand->mask;
    if (op->guard != NO_GUARD) {
        warn_if_unset(m, WARN_UNSET_BRANCH, op->guard & ~1u, 0);
        taken = guarded_lanes(m, op, taken);
    }
    if (taken == strand->mask) strand->op = o[0];
    else if (taken) split(m, w, strand, taken, o[0], o[1]);
}

// Operands: the index, where the ways meet, and the targets.
static void branch_by_index(Machine *m, Warp *w, Strand *strand, const Op *op, const u32 *o) {
    warn_if_unset(m, WARN_UNSET_BRANCH, o[0], 0);
    for (;;) {
        u32 lane = first_lane(strand->mask), index = SLOT(o[0])[lane], alike = 0;
        if (index >= op->count - 2) return fault(m, FAULT_BAD_BRANCH, lane, index, 0);
        EACH_BIT(l, strand->mask) alike |= (u32)(SLOT(o[0])[l] == index) << l;
        if (alike == strand->mask) return (void)(strand->op = o[2 + index]);
        split(m, w, strand, alike, o[2 + index], o[1]);
    }
}

// Runs a strand up to and including the next op that changes where or whether it goes on.
static void advance(Block *b, Warp *w, Strand *strand) {
    Machine *m = &b->machine;
    const Op *ops = m->job->ops, *op;
    const u32 *all_operands = m->job->operands, *faulted = &m->worker->fault.kind;
    u32 at = strand->op;
    if (m->mask != strand->mask) activate(b, strand->mask);
    for (;; at++) {
        op = &ops[m->op = at];
        if (op->kind > OP_POLL) {
            if (op->kind == OP_JOIN && w->joins[strand->join].op != at) continue;
            if (op->kind > OP_ALIGNED || (m->mask != w->alive && members(m, op, m->mask) & w->alive & ~m->mask)) break;
        }
        if (op->guard == NO_GUARD) perform(m, op, all_operands + op->operands);
        else perform_guarded(b, op);
        if (*faulted) return;
        if (op->kind == OP_POLL && ++b->polls % POLLS_A_TURN == 0) break;
    }
    count(b, strand->op, at, strand->mask);
    if (b->steps > m->job->step_limit) return fault(m, FAULT_STEP_LIMIT, first_lane(strand->mask), 0, 0);
    const u32 *o = operands(m, op);
    strand->op = at + 1;
    switch (op->kind) {
    case OP_POLL: strand->state = YIELDED; break;  // it may be waiting for another strand's store
    case OP_SYNC: case OP_ALIGNED: strand->op = at, strand->state = AT_SYNC; break;
    case OP_BARRIER: strand->op = at, strand->state = AT_BARRIER; break;
    case OP_JOIN: case OP_RETURN: strand->op = at, strand->state = PARKED; break;
    case OP_BRANCH: branch(b, w, strand, op, o); break;
    case OP_SWITCH: branch_by_index(m, w, strand, op, o); break;
    case OP_CALL:
        strand->join = open_join(m, w, (Join){ALL, at + 1, strand->mask, strand->join});
        strand->op = o[0];
        break;
    case OP_EXIT:
        w->alive &= ~strand->mask;
        *strand = w->strands[--w->strand_count];
        break;
    case OP_TRAP: fault(m, FAULT_TRAP, first_lane(strand->mask), 0, 0); break;
    }
}

static Strand *strand_in(Warp *w, u32 state) {
    EACH_STRAND(s, w) if (s->state == state) return s;
    return 0;
}

// Returns when the warp has exited, reached a barrier, or yielded.
static void run_warp(Block *b, Warp *w) {
    Machine *m = &b->machine;
    EACH_STRAND(s, w) if (s->state == YIELDED) s->state = READY;
    while (w->alive && !m->worker->fault.kind) {
        Strand *strand = strand_in(w, READY);
        if (strand) {
            advance(b, w, strand);
            continue;
        }
        if (leave_join(w, 1) || complete_sync(b, w)) continue;
        if (strand_in(w, YIELDED)) {
            if (++w->turns > TURNS_BEFORE_PARTING) leave_join(w, 0);  // a parked lane may hold the lock
            return;
        }
        strand = strand_in(w, AT_BARRIER);
        u32 aligned_barrier = strand && operands(m, op_of(m, strand))[5] ? strand->op : 0, parted = leave_join(w, 0);
        if (parted && aligned_barrier) m->bypassing = w->bypassing |= parted, m->bypassed_op = w->bypassed_op = aligned_barrier;
        if (parted) continue;
        if (!(strand = strand_in(w, AT_SYNC))) return arrive(b, w);
        m->op = strand->op;
        fault(m, FAULT_PARTIAL_WARP, first_lane(strand->mask), strand->mask, 0);
    }
}

#include "waves.h"

static void start_block(Block *b) {
    Machine *m = &b->machine;
    const Job *job = m->job;
    u32 place[3] = {m->block % job->grid_x, m->block / job->grid_x % job->grid_y, m->block / job->grid_x / job->grid_y};
    b->steps = b->polls = 0;
    b->live_warps = ALL >> (32 - job->warps);
    m->mbarrier_count = m->vain_waits = 0;
    if (m->has_read_clock) __builtin_memset(m->clock_reads, 0, sizeof m->clock_reads);
    for (u32 number = 0; number < BARRIERS; number++)
        if (b->barriers[number].arrived) b->barriers[number] = (Barrier){0};
    __builtin_memset(m->worker->shared, 0, job->regions[REGION_SHARED].size);
    for (u32 index = 0; index < job->warps; index++) {
        Warp *w = &b->warps[index];
        w->alive = ALL >> (32 - MIN(job->threads - 32 * index, 32));
        w->strands[0] = (Strand){0, w->alive, 0, READY};
        w->joins[0] = (Join){ALL};
        w->strand_count = w->joins_used = 1;
        w->bypassing = w->turns = w->is_waiting = 0;
        enter_warp(b, index);
        for (int axis = 0; axis < 3; axis++) EACH_LANE SLOT(job->block_slots)[32 * axis + l] = place[axis];
        __builtin_memset(m->values, 0, job->local_bytes * 32ull);
        if (m->unset) __builtin_memset(m->unset, 0xff, job->local_bytes * 32ull);
    }
    if (m->unset) __builtin_memset(m->worker->shared_unset, 0xff, job->regions[REGION_SHARED].size);
    m->block_time = m->barrier_time = ++m->time;
    for (u32 index = 0; looks_for_races(m) && index < job->warps; index++) EACH(agent, AGENTS) m->seen[index][agent] = m->time;
}

static void run_block(Block *b) {
    Machine *m = &b->machine;
    start_block(b);
    while (b->live_warps) {
        int moved = 0;
        EACH_BIT(turn, m->job->is_backwards ? __builtin_bitreverse32(b->live_warps) : b->live_warps) {
            u32 index = m->job->is_backwards ? 31 - turn : turn;
            Warp *w = &b->warps[index];
            if (w->is_waiting) continue;
            enter_warp(b, index);
            u32 vain_waits = m->vain_waits;
            if (m->job->exec_slot) run_wave(b, w);
            else run_warp(b, w);
            if (m->worker->fault.kind) return;
            if (m->vain_waits == vain_waits) m->vain_waits = 0;  // this warp is at work, and may yet arrive
            if (!w->alive) b->live_warps &= ~(1u << index);
            release_barriers(b);
            moved = 1;
        }
        if (moved) continue;
        const Warp *stuck = &b->warps[m->warp = first_lane(b->live_warps)];
        m->op = stuck->strands->op;
        return fault(m, FAULT_BARRIER_STUCK, first_lane(stuck->alive), b->barriers[stuck->is_waiting - 1].arrived, 0);
    }
}

void run_blocks(const Job *job, Worker *worker, Queue *queue, u64 count) {
    Block *b = worker->state;
    b->machine.job = job, b->machine.worker = worker;
    for (u64 i = 0; i < count && !worker->fault.kind && worker->logged < queue->enough; i++) {
        u64 taken = __atomic_load_n(&queue->next, __ATOMIC_RELAXED);
        do {
            if (taken >= queue->end) return;
        } while (!__atomic_compare_exchange_n(&queue->next, &taken, taken + 1, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
        b->machine.block = queue->chosen ? queue->chosen[taken] : taken;
        worker->logged_by_block = 0;
        run_block(b);
    }
}
