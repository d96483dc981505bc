// RDNA's instructions that cross lanes. A scalar register holds its word in every lane.
#include "machine.h"

INLINE void broadcast(Machine *m, u32 to, u32 value, u32 unset) {
    u32 *words = SLOT(to);
    EACH_LANE words[l] = value;
    if (m->unset) EACH_LANE UNSET(to)[l] = unset;
}

// Operands: a scalar, and each lane's bit for it. Inactive lanes give 0.
void ballot(Machine *m, const u32 *o) {
    broadcast(m, o[0], nonzero_lanes(SLOT(o[1])) & m->mask, m->unset ? nonzero_lanes(UNSET(o[1])) & m->mask : 0);
}

INLINE void read_at(Machine *m, const u32 *o, u32 lane) { broadcast(m, o[0], SLOT(o[1])[lane], m->unset ? UNSET(o[1])[lane] : 0); }

// Operands: a scalar, a vector, and for the second the lane.
void read_first_lane(Machine *m, const u32 *o) { read_at(m, o, m->mask ? __builtin_ctz(m->mask) : 0); }
void read_one_lane(Machine *m, const u32 *o) { read_at(m, o, SLOT(o[2])[0] & 31); }

// Operands: a vector, a scalar, the lane.
void write_one_lane(Machine *m, const u32 *o) {
    u32 lane = SLOT(o[2])[0] & 31;
    SLOT(o[0])[lane] = SLOT(o[1])[0];
    if (m->unset) UNSET(o[0])[lane] = UNSET(o[1])[0];
}

// Operands: a spare slot for the result, the value, each lane's source (32 for none), the lanes that may be written,
// and EXCHANGE_ bits. The lanes that are not to be written become inactive, until the next OP_ALL_ACTIVE.
void exchange(Machine *m, const u32 *o) {
    const u32 *from = SLOT(o[1]), *sources = SLOT(o[2]);
    u32 *to = SLOT(o[0]), readable = o[4] & EXCHANGE_READS_INACTIVE ? ALL : m->mask, written = m->mask & o[3];
    u32 absent = 0, inactive = 0;
    for (int l = 0; l < 32; l++) to[l] = from[sources[l] & 31];
    EACH_LANE {
        u32 is_absent = sources[l] > 31, is_inactive = !is_absent & !(readable >> (sources[l] & 31) & 1);
        absent |= is_absent << (u32)l, inactive |= is_inactive << (u32)l;
        to[l] = is_absent | is_inactive ? 0 : to[l];
    }
    if (m->unset) {
        for (int l = 0; l < 32; l++)
            UNSET(o[0])[l] = UNSET(o[2])[l] ? ALL : (absent | inactive) >> l & 1 ? 0 : UNSET(o[1])[sources[l]];
        u32 readers = inactive & written;
        if (readers) warn(m, WARN_INACTIVE_LANE, __builtin_ctz(readers), 0, sources[__builtin_ctz(readers)]);
    }
    if (!(o[4] & EXCHANGE_GIVES_ZERO)) written &= ~(absent | inactive);
    if (written == m->mask) return;
    spread(m->narrowed_lanes, m->mask = written);
    m->lanes = m->narrowed_lanes;
}

// Operands: a spare slot for the result, the value, each lane's target. Of several senders, the highest wins.
void scatter(Machine *m, const u32 *o) {
    broadcast(m, o[0], 0, 0);
    EACH_BIT(l, m->mask) {
        SLOT(o[0])[SLOT(o[2])[l]] = SLOT(o[1])[l];
        if (m->unset) UNSET(o[0])[SLOT(o[2])[l]] = UNSET(o[1])[l];
    }
}

// Operands: the destination, the source, which of the two is indexed, the index, and the last register.
void move_relative(Machine *m, const u32 *o) {
    u64 slots[2] = {o[0], o[1]};
    slots[o[2]] += (u64)SLOT(o[3])[0] * sizeof(Slot);
    if (slots[o[2]] > o[4]) return fault(m, FAULT_BAD_REGISTER, __builtin_ctz(m->mask), SLOT(o[3])[0], 0);
    put(m, SLOT(slots[0]), SLOT(slots[1]));
    if (m->unset) put(m, UNSET(slots[0]), UNSET(slots[1]));
}
