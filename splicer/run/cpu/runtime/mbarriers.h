// `mbarrier` objects and bulk copies. memory.c includes this.
//
// A copy is done as soon as it is issued. For the race check, though, an agent of its own makes it, which a warp has
// seen only once it has waited for the copy's mbarrier or its group. An object's state is kept beside its eight bytes.

enum { MOST_ARRIVALS = (1 << 20) - 1, MOST_VAIN_WAITS = 1 << 16, CHUNK = 16 };

INLINE u64 address_in(const Staging *s, u32 lane) { return wide(s->low[lane], s->high[lane]); }

static Mbarrier *known_mbarrier(Machine *m, u32 offset) {
    for (u32 i = 0; i < m->mbarrier_count; i++)
        if (m->mbarriers[i].offset == offset) return &m->mbarriers[i];
    return 0;
}

// The object at a lane's address. Null after a fault.
static Mbarrier *mbarrier_at(Machine *m, Staging *s, u32 lane) {
    if (!fetch(m, s, 1u << lane, ACCESS_ATOMIC, 8, 8)) return 0;
    Mbarrier *found = s->place.region == REGION_SHARED ? known_mbarrier(m, s->low[lane]) : 0;
    if (found && found->is_valid) return found;
    fault(m, FAULT_NO_MBARRIER, lane, address_in(s, lane), 0);
    return 0;
}

static void end_phase_if_complete(Machine *m, Mbarrier *barrier) {
    m->vain_waits = 0;
    if (barrier->pending || barrier->bytes) return;
    barrier->phase ^= 1;
    barrier->pending = barrier->expected;
    __builtin_memcpy(barrier->released, barrier->gathered, sizeof(Clock));
}

// Operands after the access: the slot of the count.
void mbarrier_init(Machine *m, const u32 *o) {
    const Access *access = (const Access *)o;
    Staging *s = (Staging *)m->scratch;
    find_addresses(m, access, s);
    EACH_BIT(l, m->mask) {
        u32 count = SLOT(VALUES(access)[0])[l];
        s->words[0][l] = s->words[1][l] = s->unset[0][l] = s->unset[1][l] = 0;
        deposit(m, s, 1u << l, 0, 8);
        if (m->worker->fault.kind) return;
        if (s->place.region != REGION_SHARED) return fault(m, FAULT_NO_MBARRIER, l, address_in(s, l), 0);
        if (count > MOST_ARRIVALS) return fault(m, FAULT_MBARRIER_COUNT, l, address_in(s, l), count);
        Mbarrier *barrier = known_mbarrier(m, s->low[l]);
        if (!barrier && m->mbarrier_count == MOST_MBARRIERS) return fault(m, FAULT_TOO_MANY_MBARRIERS, l, 0, MOST_MBARRIERS);
        if (!barrier) barrier = &m->mbarriers[m->mbarrier_count++];
        *barrier = (Mbarrier){.offset = s->low[l], .is_valid = 1, .expected = count, .pending = count};
    }
}

void mbarrier_invalidate(Machine *m, const u32 *o) {
    Staging *s = (Staging *)m->scratch;
    find_addresses(m, (const Access *)o, s);
    u32 left = m->mask;
    EACH_BIT(l, m->mask) {
        if (!(left >> l & 1)) continue;
        Mbarrier *barrier = mbarrier_at(m, s, l);
        if (!barrier) return;
        barrier->is_valid = 0;
        EACH_BIT(other, left) if (address_in(s, other) == address_in(s, l)) left &= ~(1u << other);
    }
}

// Every operation that changes a count. Operands after the access: MBARRIER_ bits, and the slots of the state's two
// words, the arrivals, and the bytes to expect. The state is the phase, and the arrivals that were pending.
void mbarrier_update(Machine *m, const u32 *o) {
    const Access *access = (const Access *)o;
    Staging *s = (Staging *)m->scratch;
    const u32 *v = VALUES(access);
    find_addresses(m, access, s);
    if (v[0] & MBARRIER_RELEASES) mark_time(m);
    EACH_BIT(l, m->mask) {
        Mbarrier *barrier = mbarrier_at(m, s, l);
        if (!barrier) return;
        u32 arrivals = SLOT(v[3])[l], bytes = SLOT(v[4])[l];
        if (arrivals > barrier->pending) return fault(m, FAULT_MBARRIER_COUNT, l, address_in(s, l), arrivals);
        SLOT(v[1])[l] = barrier->phase, SLOT(v[2])[l] = barrier->pending;
        if (m->unset) UNSET(v[1])[l] = UNSET(v[2])[l] = 0;
        barrier->bytes += v[0] & MBARRIER_COMPLETES ? -bytes : bytes;
        barrier->pending -= arrivals;
        if (v[0] & MBARRIER_DROPS) barrier->expected -= arrivals;
        join_clocks(m, barrier->gathered, m->seen[m->warp]);
        end_phase_if_complete(m, barrier);
    }
}

// Operands after the access: the slots of the result, and of a word whose lowest bit is the phase to have ended.
void mbarrier_wait(Machine *m, const u32 *o) {
    const Access *access = (const Access *)o;
    Staging *s = (Staging *)m->scratch;
    const u32 *v = VALUES(access);
    const Mbarrier *unfinished = 0;
    u32 waiting_lane = 0;
    find_addresses(m, access, s);
    warn_if_unset(m, WARN_UNSET_BRANCH, v[1], 0);
    EACH_BIT(l, m->mask) {
        Mbarrier *barrier = mbarrier_at(m, s, l);
        if (!barrier) return;
        u32 has_ended = (SLOT(v[1])[l] ^ barrier->phase) & 1;
        SLOT(v[0])[l] = has_ended;
        if (m->unset) UNSET(v[0])[l] = 0;
        if (has_ended) join_clocks(m, m->seen[m->warp], barrier->released);
        else if (!unfinished) unfinished = barrier, waiting_lane = l;
    }
    if (!unfinished || ++m->vain_waits < MOST_VAIN_WAITS) return;
    u64 address = address_in(s, waiting_lane);
    if (unfinished->pending) fault(m, FAULT_ARRIVALS_MISSING, waiting_lane, address, unfinished->pending);
    else if (unfinished->bytes > 0) fault(m, FAULT_BYTES_MISSING, waiting_lane, address, unfinished->bytes);
    else fault(m, FAULT_BYTES_UNEXPECTED, waiting_lane, address, -unfinished->bytes);
}

// Bulk copies. Their first operands are the source, the destination, and the slot of the size.

// `operation` is 0 to copy, or an ATOMIC_ kind; `type` is then the float type or 0.
static void copy_bulk(Machine *m, const Access *from, u32 lane, u32 agent, u32 operation, u32 type) {
    const Access *to = from + 1;
    Staging *s = (Staging *)m->scratch;
    u32 size = SLOT(VALUES(to)[0])[lane], step = operation ? to->element_bytes : CHUNK;
    find_addresses(m, from, s);
    u64 source = address_in(s, lane);
    find_addresses(m, to, s);
    u64 target = address_in(s, lane);
    if (size % CHUNK) return fault(m, FAULT_BULK_SIZE, lane, 0, size);
    if (target % CHUNK) return fault(m, FAULT_MISALIGNED, lane, target, CHUNK);
    m->agent = agent;
    for (u32 done = 0; done < size && !m->worker->fault.kind; done += step) {
        s->low[lane] = source + done, s->high[lane] = (source + done) >> 32;
        if (!fetch(m, s, 1u << lane, from->flags, step, done ? step : CHUNK)) break;
        s->low[lane] = target + done, s->high[lane] = (target + done) >> 32;
        if (operation) {
            Operand given = staged(m, s, lane);
            change_atomically(m, s, lane, to->flags, step, operation, type, given, (Operand){0});
        } else {
            deposit(m, s, 1u << lane, to->flags, step);
        }
    }
    m->agent = 0;
}

// Into shared memory. The mbarrier's access follows the size.
void bulk_load(Machine *m, const u32 *o) {
    const Access *from = (const Access *)o, *signal = (const Access *)(VALUES(from + 1) + 1);
    Staging *s = (Staging *)m->scratch;
    EACH_BIT(l, m->mask) {
        find_addresses(m, signal, s);
        Mbarrier *barrier = mbarrier_at(m, s, l);
        if (!barrier) return;
        u32 agent = FIRST_LOAD_AGENT + (barrier - m->mbarriers) % LOAD_AGENTS;
        copy_bulk(m, from, l, agent, 0, 0);
        barrier->gathered[agent] = ++m->time;
        barrier->bytes -= SLOT(VALUES(from + 1)[0])[l];
        end_phase_if_complete(m, barrier);
    }
}

// Out of shared memory. The operation and the type follow the size.
void bulk_store(Machine *m, const u32 *o) {
    const Access *from = (const Access *)o;
    const u32 *v = VALUES(from + 1);
    EACH_BIT(l, m->mask) copy_bulk(m, from, l, FIRST_STORE_AGENT + m->warp, v[1], v[2]);
}

void bulk_commit(Machine *m, const u32 *o) {
    m->time++;
    EACH_BIT(l, m->mask) {
        u32 *times = m->commit_times[m->warp][l];
        for (u32 age = KEPT_GROUPS - 1; age; age--) times[age] = times[age - 1];
        times[0] = m->time;
    }
}

// Operands: how many groups may still be on their way. What an earlier block committed is older than all that counts.
void bulk_wait(Machine *m, const u32 *o) {
    u32 *seen = &m->seen[m->warp][FIRST_STORE_AGENT + m->warp];
    EACH_BIT(l, m->mask) *seen = MAX(*seen, m->commit_times[m->warp][l][MIN(o[0], KEPT_GROUPS - 1)]);
}
