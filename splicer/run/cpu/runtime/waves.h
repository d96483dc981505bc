// Runs one wave of RDNA machine code. scheduler.c includes this, and treats a wave as a warp with a single strand.
//
// Every register is a slot, and a scalar one holds its word in all lanes. An op's `guard` indexes a list of the
// registers that its instruction names. The job's operands begin with the number of words of code, and then give the op
// that starts at each.

// Memory answers at once here. So that a missing wait still shows, a register stays marked until a wait covers its load.

INLINE int has_returned(const Waits *waits, u32 counter, Load load) {
    return load.ticket <= (load.is_unordered ? waits->drains[counter] : waits->returned[counter]);
}

// Each entry is a register's number, and below it the marks that this instruction must not meet.
OUTLINE int meets_a_load(Machine *m, Waits *waits, u32 entry) {
    u32 number = entry >> 8;
    EACH_BIT(mark, waits->marks[number] & entry) {
        Load load = waits->loads[number][mark];
        if (!has_returned(waits, mark / 2, load)) return fault(m, FAULT_NOT_WAITED, 0, number, load.op), 1;
        waits->marks[number] &= ~(1u << mark);
    }
    return 0;
}

INLINE int names_a_pending_register(Machine *m, Waits *waits, const u32 *list) {
    for (u32 i = 1; i <= list[0]; i++)
        if (waits->marks[list[i] >> 8] & list[i] && meets_a_load(m, waits, list[i])) return 1;
    return 0;
}

// Operands: the counter, ISSUE_ bits, and the registers to come, as above.
static void issue(Machine *m, Waits *waits, const u32 *o, u32 count) {
    u32 counter = o[0], is_unordered = o[1] & ISSUE_UNORDERED;
    Load load = {is_unordered ? waits->drains[counter] + 1 : ++waits->issued[counter], m->op, is_unordered};
    if (o[1] & ISSUE_IN_LDS && m->mask) waits->last_in_lds = load;
    for (u32 i = 2; i < count; i++) {
        waits->marks[o[i] >> 8] |= o[i];
        EACH_BIT(mark, o[i] & 0xff) waits->loads[o[i] >> 8][mark] = load;
    }
}

static void wait_for(Waits *waits, u32 counter, u32 left) {
    if (!left) waits->drains[counter]++;
    if (waits->issued[counter] - waits->returned[counter] > left) waits->returned[counter] = waits->issued[counter] - left;
}

static void signal_barrier(Machine *m, Waits *waits) {
    waits->has_signalled = 1;
    if (m->job->warps > 1 && !has_returned(waits, COUNTER_LDS, waits->last_in_lds))
        fault(m, FAULT_LDS_NOT_WAITED, 0, 0, waits->last_in_lds.op);
}

static void jump(Machine *m, Strand *strand, u32 word) {
    const u32 *starts = m->job->operands;
    if (word < starts[0] && starts[1 + word]) strand->op = starts[1 + word];
    else fault(m, FAULT_BAD_JUMP, 0, 0, 0);
}

// Operands: a scalar, whether the branch is taken when that is not zero, and the target.
static void branch_wave(Machine *m, Strand *strand, const u32 *o) {
    u32 value = SLOT(o[0])[0], unset = m->unset ? UNSET(o[0])[0] : 0;
    if (unset && !(value & ~unset)) warn(m, WARN_UNSET_BRANCH, 0, 0, 0);
    if ((value != 0) == o[1]) jump(m, strand, o[2]);
}

// Runs up to and including the next op that changes EXEC, or where or whether the wave goes on. Null after a fault.
static const Op *run_straight(Block *b, Strand *strand) {
    static const _Alignas(64) Slot every_lane = {[0 ... 31] = ALL};
    Machine *m = &b->machine;
    Waits *waits = &b->waits[m->warp];
    const u32 *all_operands = m->job->operands, *faulted = &m->worker->fault.kind;
    const Op *ops = m->job->ops;
    u32 exec = SLOT(m->job->exec_slot)[0];
    activate(b, exec);
    for (u32 at = strand->op; !*faulted; at++) {
        const Op *op = &ops[m->op = at];
        const u32 *o = all_operands + op->operands;
        if (op->guard != NO_GUARD && names_a_pending_register(m, waits, all_operands + op->guard)) break;
        if (op->kind == OP_PLAIN) {
            if (m->mask) perform(m, op, o);
            continue;
        }
        switch (op->kind) {
        case OP_SCALAR: {
            const u32 *active = m->lanes;
            m->lanes = every_lane;
            perform(m, op, o);
            m->lanes = active;
            continue;
        }
        case OP_SKIP: continue;
        case OP_ALL_ACTIVE: m->mask = exec, m->lanes = b->strand_lanes; continue;
        case OP_ISSUE: issue(m, waits, o, op->count); continue;
        case OP_WAIT: wait_for(waits, o[0], o[1]); continue;
        case OP_SIGNAL: signal_barrier(m, waits); continue;
        }
        count(b, strand->op, at, exec);
        strand->op = at + 1;
        if (b->steps <= m->job->step_limit) return op;
        fault(m, FAULT_STEP_LIMIT, 0, 0, 0);
    }
    return 0;
}

// Returns when the wave has ended, reached a barrier, or yielded.
static void run_wave(Block *b, Warp *w) {
    Machine *m = &b->machine;
    Waits *waits = &b->waits[m->warp];
    Strand *strand = w->strands;
    if (!strand->op) __builtin_memset(waits, 0, __builtin_offsetof(Waits, loads));
    for (const Op *op; (op = run_straight(b, strand));) {
        const u32 *o = operands(m, op);
        switch (op->kind) {
        case OP_NEW_EXEC:
            if (m->unset && UNSET(m->job->exec_slot)[0]) warn(m, WARN_UNSET_BRANCH, first_lane(UNSET(m->job->exec_slot)[0]), 0, 0);
            break;
        case OP_BRANCH: branch_wave(m, strand, o); break;
        case OP_SWITCH: jump(m, strand, SLOT(o[0])[0]); break;
        case OP_POLL:  // it may be waiting for another wave's store
            if (++b->polls % POLLS_A_TURN == 0) return;
            break;
        case OP_BARRIER:
            if (!waits->has_signalled && m->job->warps > 1) return fault(m, FAULT_NOT_SIGNALLED, 0, 0, 0);
            waits->has_signalled = 0;
            strand->op = m->op;
            return arrive(b, w);
        case OP_EXIT: w->alive = 0; return;
        default: return fault(m, FAULT_TRAP, 0, 0, 0);
        }
    }
}
