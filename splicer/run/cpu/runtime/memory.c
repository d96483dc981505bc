// Loads, stores and atomics in every state space, with the checks on them.
//
// An address is a region's number and an offset in it. Local memory is the first slots of the warp, so a thread's
// consecutive words lie a whole slot apart.
#include "floats.h"
#include "races.h"

// The first operands of every routine here. The slots of its values follow.
typedef struct {
    u32 low, high, offset, offset_high;
    u32 region;  // 0 for a generic or global address
    u32 flags;   // ACCESS_ bits
    u32 element_bytes, count;
} Access;

#define VALUES(access) ((const u32 *)((access) + 1))

// The lanes of an access that lie in one region. The others repeat the first one's offset, so all can be read.
typedef struct {
    u8 *base, *unset;
    u32 mask, region, stride;
    u32 straddles;  // some lane's local access does not start at a word, so its bytes may lie in two slots
    Slot offsets;
} Place;

typedef struct {
    Slot low, high, words[16], unset[16];
    Place place;
} Staging;

typedef u32 __attribute__((may_alias, aligned(1))) Word;

// Addresses

static void find_addresses(Machine *m, const Access *access, Staging *s) {
    const u32 *low = SLOT(access->low), *high = SLOT(access->high);
    u32 offset = access->offset, offset_high = access->offset_high, window = access->region << (REGION_SHIFT - 32);
    EACH_LANE {
        s->low[l] = low[l] + offset;
        s->high[l] = window ? window : high[l] + offset_high + (s->low[l] < offset);
    }
    // Through a register, `ld.param` reads the kernel's parameters or a function's own, which are local.
    if (access->region == REGION_PARAM)
        EACH_LANE if (s->low[l] < PARAM_START) s->high[l] = REGION_LOCAL << (REGION_SHIFT - 32);
    if (m->unset) {
        u32 unset = (nonzero_lanes(UNSET(access->low)) | (window ? 0 : nonzero_lanes(UNSET(access->high)))) & m->mask;
        if (unset) warn(m, WARN_UNSET_ADDRESS, __builtin_ctz(unset), wide(s->low[__builtin_ctz(unset)], s->high[__builtin_ctz(unset)]), 0);
    }
}

// Takes the first of `lanes` and all others in its region, and checks `size` bytes at each. Null after a fault.
static Place *locate(Machine *m, Staging *s, u32 lanes, u32 flags, u32 size, u32 alignment) {
    Place *place = &s->place;
    u32 first = __builtin_ctz(lanes), high = s->high[first], low = s->low[first];
    u32 has_carried = high & 1;  // into the part of a buffer that lies past a multiple of 2^32
    const Region *region = region_at(m, high - has_carried);
    u32 index = high >> (REGION_SHIFT - 32), is_private = index == REGION_SHARED || index == REGION_LOCAL;
    if (!region || region->size < size || (flags & ACCESS_GLOBAL && is_private))
        return fault(m, FAULT_OUT_OF_BOUNDS, first, wide(low, high), size), (Place *)0;
    if (flags & ACCESS_WRITE && !region->is_writable) return fault(m, FAULT_READ_ONLY, first, wide(low, high), size), (Place *)0;
    if (flags & ACCESS_WRITE && index != REGION_LOCAL && lanes & m->bypassing)
        return fault(m, FAULT_BARRIER_BYPASSED, __builtin_ctz(lanes & m->bypassing), 0, m->bypassed_op), (Place *)0;
    if (flags & ACCESS_UNALIGNED) alignment = 1;
    u32 start = region->start, room = region->size - size, mask = 0, bad = 0;
    EACH_LANE {
        u32 bit = s->high[l] == high ? lanes & 1u << (u32)l : 0, offset = (bit ? s->low[l] : low) - start;
        if ((offset + start < start) != has_carried) offset = ALL;
        place->offsets[l] = offset;
        mask |= bit;
        bad |= offset > room || offset & (alignment - 1) ? bit : 0;
    }
    if (bad) {
        u32 l = __builtin_ctz(bad), is_outside = place->offsets[l] > room;
        fault(m, is_outside ? FAULT_OUT_OF_BOUNDS : FAULT_MISALIGNED, l, wide(s->low[l], high), is_outside ? size : alignment);
        return 0;
    }
    place->mask = mask, place->region = index, place->stride = 4, place->straddles = 0;
    place->base = region->data, place->unset = 0;
    if (index == REGION_SHARED) place->base = m->worker->shared, place->unset = m->worker->shared_unset;
    if (index == REGION_LOCAL) {
        place->base = m->values, place->unset = m->unset, place->stride = sizeof(Slot);
        if (size > alignment) EACH_LANE place->straddles |= place->offsets[l] & 3;
        EACH_LANE place->offsets[l] = (place->offsets[l] >> 2) * sizeof(Slot) + 4 * l + (place->offsets[l] & 3);
    }
    return place;
}

INLINE u32 read_word(const u8 *at, u32 size) { return size == 1 ? *at : size == 2 ? *(const u16 *)at : *(const Word *)at; }

INLINE void write_word(u8 *at, u32 size, u32 word) {
    if (size == 1) *at = word;
    else if (size == 2) *(u16 *)at = word;
    else *(Word *)at = word;
}

INLINE u32 place_of_byte(const Place *place, u32 lane, u32 byte) {
    u32 from_word = (place->offsets[lane] & 3) + byte;
    return (place->offsets[lane] & ~3u) + (from_word >> 2) * place->stride + (from_word & 3);
}

static void read_words(const Place *place, const u8 *base, u32 size, Slot *words, int keep_others) {
    if (place->straddles) {
        EACH_BIT(l, place->mask) for (u32 i = 0; i < size; i++)
            words[i / 4][l] = (i % 4 ? words[i / 4][l] : 0) | (u32)base[place_of_byte(place, l, i)] << i % 4 * 8;
        return;
    }
    for (u32 i = 0; 4 * i < size; i++, base += place->stride) {
        if (keep_others || size < 4) EACH_BIT(l, place->mask) words[i][l] = read_word(base + place->offsets[l], size);
        else for (int l = 0; l < 32; l++) words[i][l] = *(const Word *)(base + place->offsets[l]);
    }
}

static void write_words(const Place *place, u8 *base, u32 size, Slot *words) {
    if (place->straddles) {
        EACH_BIT(l, place->mask) for (u32 i = 0; i < size; i++) base[place_of_byte(place, l, i)] = words[i / 4][l] >> i % 4 * 8;
        return;
    }
    for (u32 i = 0; 4 * i < size; i++, base += place->stride)
        EACH_BIT(l, place->mask) write_word(base + place->offsets[l], size, words[i][l]);
}

INLINE int has_claims(const Machine *m, const Place *place) { return m->job->claims && m->job->claims[place->region]; }

// Reads `size` bytes for each of `lanes` into the staged words.
static int fetch(Machine *m, Staging *s, u32 lanes, u32 flags, u32 size, u32 alignment) {
    if (m->unset) __builtin_memset(s->unset, 0, (size + 3) / 4 * sizeof(Slot));
    for (u32 left = lanes; left; left &= ~s->place.mask) {
        const Place *place = locate(m, s, left, flags, size, alignment);
        if (!place) return 0;
        read_words(place, place->base, size, s->words, left != lanes);
        if (place->unset) read_words(place, place->unset, size, s->unset, 1);
        if (place->unset && place->region == REGION_SHARED)
            EACH_BIT(l, place->mask) note_shared(m, l, place->offsets[l], size, flags, 0);
        if (has_claims(m, place)) EACH_BIT(l, place->mask) note_global(m, l, place->region, place->offsets[l], size, flags, 0);
    }
    return 1;
}

// Unset bits may rest in shared and local memory, and are reported when they leave the block.
static void check_store(Machine *m, Staging *s, u32 flags, u32 size) {
    const Place *place = &s->place;
    if (place->unset) write_words(place, place->unset, size, s->unset);
    if (place->region != REGION_LOCAL) EACH_BIT(l, place->mask) {
        u32 stored[16], unset = 0;
        for (u32 i = 0; 4 * i < size; i++) stored[i] = s->words[i][l], unset |= s->unset[i][l];
        if (place->region == REGION_SHARED) note_shared(m, l, place->offsets[l], size, flags, (const u8 *)stored);
        else if (read_word((const u8 *)&unset, size)) warn(m, WARN_UNSET_STORED, l, wide(s->low[l], s->high[l]), 0);
    }
}

static void deposit(Machine *m, Staging *s, u32 lanes, u32 flags, u32 size) {
    for (; lanes; lanes &= ~s->place.mask) {
        const Place *place = locate(m, s, lanes, flags | ACCESS_WRITE, size, size);
        if (!place) return;
        if (m->unset) check_store(m, s, flags | ACCESS_WRITE, size);
        if (has_claims(m, place)) EACH_BIT(l, place->mask) {
            u32 stored[16];
            for (u32 i = 0; 4 * i < size; i++) stored[i] = s->words[i][l];
            note_global(m, l, place->region, place->offsets[l], size, flags, (const u8 *)stored);
        }
        write_words(place, place->base, size, s->words);
    }
}

// Memory is coherent here, so this only lets a bare barrier order what the warp has done so far.
void fence(Machine *m, const u32 *o) { mark_time(m); }

// Plain loads and stores

static void unpack(Machine *m, const Access *access, u8 *slots, Slot *words) {
    u32 bytes = access->element_bytes, spare = 32 - 8 * bytes, is_signed = access->flags & ACCESS_SIGNED;
    for (u32 i = 0; i < access->count; i++) {
        u32 *to = (u32 *)(slots + VALUES(access)[i]), *word = words[i * bytes / 4], up = spare - i * bytes % 4 * 8;
        const u32 *lanes = m->lanes;
        if (bytes == 4) put(m, to, word);
        else EACH_LANE to[l] = blend(lanes[l], is_signed ? (u32)((s32)(word[l] << up) >> spare) : word[l] << up >> spare, to[l]);
    }
}

static void pack(const Access *access, const u8 *slots, Slot *words) {
    u32 bytes = access->element_bytes, bits = ALL >> (32 - 8 * bytes);
    for (u32 i = 0; i < access->count; i++) {
        const u32 *from = (const u32 *)(slots + VALUES(access)[i]);
        u32 *word = words[i * bytes / 4], shift = i * bytes % 4 * 8;
        EACH_LANE word[l] = (shift ? word[l] : 0) | (from[l] & bits) << shift;
    }
}

void load(Machine *m, const u32 *o) {
    const Access *access = (const Access *)o;
    Staging *s = (Staging *)m->scratch;
    u32 size = access->element_bytes * access->count;
    find_addresses(m, access, s);
    if (!fetch(m, s, m->mask, access->flags, size, size)) return;
    unpack(m, access, m->values, s->words);
    if (m->unset) unpack(m, access, m->unset, s->unset);
}

void store(Machine *m, const u32 *o) {
    const Access *access = (const Access *)o;
    Staging *s = (Staging *)m->scratch;
    find_addresses(m, access, s);
    pack(access, m->values, s->words);
    if (m->unset) pack(access, m->unset, s->unset);
    deposit(m, s, m->mask, access->flags, access->element_bytes * access->count);
}

// RDNA's scalar load, of one address for all lanes. Compilers widen these, so bytes past the end are only unset.
void scalar_load(Machine *m, const u32 *o) {
    const Access *access = (const Access *)o;
    Staging *s = (Staging *)m->scratch;
    u32 active = m->mask, size = access->element_bytes * access->count;
    m->mask = 1;
    find_addresses(m, access, s);
    m->mask = active;
    const Place *place = locate(m, s, 1, access->flags, 1, access->element_bytes);
    if (!place) return;
    u64 inside = m->job->regions[place->region].size - place->offsets[0];
    if (has_claims(m, place)) note_global(m, 0, place->region, place->offsets[0], MIN(size, inside), access->flags, 0);
    for (u32 at = 0; at < size; at += 4) {
        u32 word = 0, unset = 0;
        for (u32 i = 0; i < access->element_bytes; i++) {
            if (at + i < inside) word |= (u32)place->base[place->offsets[0] + at + i] << 8 * i;
            else unset |= 0xffu << 8 * i;
        }
        EACH_LANE s->words[at / 4][l] = word, s->unset[at / 4][l] = unset;
    }
    unpack(m, access, m->values, s->words);
    if (m->unset) unpack(m, access, m->unset, s->unset);
}

// Operands: the source, the destination, and the slot that says how many bytes to read. The rest is zero.
void copy_async(Machine *m, const u32 *o) {
    const Access *from = (const Access *)o, *to = from + 1;
    Staging *s = (Staging *)m->scratch;
    const u32 *wanted = SLOT(VALUES(to)[0]);
    u32 size = 4 * to->count, whole = 0;
    Slot words[4] = {0};
    find_addresses(m, from, s);
    EACH_BIT(l, m->mask) {
        whole |= (u32)(wanted[l] >= size) << l;
        if (!wanted[l] || wanted[l] >= size) continue;
        const Place *place = locate(m, s, 1u << l, from->flags, wanted[l], size);
        if (!place) return;
        for (u32 i = 0; i < wanted[l]; i++) words[i / 4][l] |= (u32)place->base[place->offsets[l] + i] << i % 4 * 8;
    }
    if (!fetch(m, s, whole, from->flags, size, size)) return;
    EACH_BIT(l, m->mask & ~whole) for (u32 i = 0; i < to->count; i++) s->words[i][l] = words[i][l];
    find_addresses(m, to, s);
    deposit(m, s, m->mask, to->flags, size);
}

// Matrices of 8x8 halves. Lane 8i + r gives the address of row r of matrix i, and `count` is the number of matrices.

static void exchange_rows(const Access *access, u8 *slots, Slot *rows, int to_registers) {
    for (u32 i = 0; i < access->count; i++)
        for (u32 row = 0; row < 8; row++)
            for (u32 column = 0; column < 8; column++) {
                u16 *in_memory = (u16 *)&rows[column / 2][8 * i + row] + column % 2;
                u16 *held = (u16 *)(slots + VALUES(access)[i]) + (access->flags & ACCESS_TRANSPOSED ? 8 * column + row : 8 * row + column);
                if (to_registers) *held = *in_memory;
                else *in_memory = *held;
            }
}

static u32 row_lanes(Machine *m, const Access *access, Staging *s) {
    if (m->mask != ALL) return fault(m, FAULT_PARTIAL_WARP, __builtin_ctz(m->mask), m->mask, 0), 0;
    u32 lanes = m->mask = ALL >> (32 - 8 * access->count);
    find_addresses(m, access, s);
    m->mask = ALL;
    return lanes;
}

void load_matrix(Machine *m, const u32 *o) {
    const Access *access = (const Access *)o;
    Staging *s = (Staging *)m->scratch;
    if (!fetch(m, s, row_lanes(m, access, s), access->flags, 16, 16)) return;
    exchange_rows(access, m->values, s->words, 1);
    if (m->unset) exchange_rows(access, m->unset, s->unset, 1);
}

void store_matrix(Machine *m, const u32 *o) {
    const Access *access = (const Access *)o;
    Staging *s = (Staging *)m->scratch;
    exchange_rows(access, m->values, s->words, 0);
    if (m->unset) exchange_rows(access, m->unset, s->unset, 0);
    deposit(m, s, row_lanes(m, access, s), access->flags, 16);
}

// Atomics. A launch that has any outside shared memory runs on one thread, so they need no help from the host.

static u64 float_atomic(u32 operation, u32 type, u32 flags, int in_shared, u64 old, u64 b) {
    if (type == F64 && !(flags & ACCESS_HOPPER)) return double_add(RN, old, b);
    if (type == F64 && in_shared) return double_add(HOPPER, b, old);
    if (type == F64) return is_double_nan(b) ? b : is_double_nan(old) ? old : double_add(RN, old, b);
    if (type == F32) return in_shared || flags & ACCESS_KEEPS_SUBNORMALS ? float_add(F32, RN, old, b) : float_add(F32, FTZ, old, b);
    u32 result = 0;
    for (int shift = 0; shift < 32; shift += 16) {
        u32 x = (u16)(old >> shift), y = (u16)(b >> shift);
        result |= (operation == ATOMIC_ADD ? float_add(type, RN, x, y) : extreme(type, RN, operation == ATOMIC_MAX, x, y)) << shift;
    }
    return result;
}

static u64 integer_atomic(u32 operation, u64 sign, u64 old, u64 b, u64 c) {
    switch (operation) {
    case ATOMIC_ADD: return old + b;
    case ATOMIC_AND: return old & b;
    case ATOMIC_OR: return old | b;
    case ATOMIC_XOR: return old ^ b;
    case ATOMIC_MIN: return (old ^ sign) < (b ^ sign) ? old : b;
    case ATOMIC_MAX: return (old ^ sign) > (b ^ sign) ? old : b;
    case ATOMIC_INC: return old >= b ? 0 : old + 1;
    case ATOMIC_DEC: return !old || old > b ? b : old - 1;
    case ATOMIC_CAS: return old == b ? c : old;
    default: return b;
    }
}

typedef struct { u64 value, unset; } Operand;

INLINE Operand in_slots(const Machine *m, const u32 *slots, u32 lane) {
    u64 unset = m->unset ? wide(UNSET(slots[0])[lane], UNSET(slots[1])[lane]) : 0;
    return (Operand){wide(SLOT(slots[0])[lane], SLOT(slots[1])[lane]), unset};
}

INLINE Operand staged(const Machine *m, const Staging *s, u32 lane) {
    return (Operand){wide(s->words[0][lane], s->words[1][lane]), m->unset ? wide(s->unset[0][lane], s->unset[1][lane]) : 0};
}

// Logic keeps bits apart, so flags may be cleared and set in a word that nothing has initialised.
static u64 unset_after(u32 operation, u64 bits, Operand old, Operand b, Operand c) {
    switch (operation) {
    case ATOMIC_AND: return (old.unset & b.value) | b.unset;
    case ATOMIC_OR: return (old.unset & ~b.value) | b.unset;
    case ATOMIC_EXCH: return b.unset;
    default: return (old.unset | b.unset | c.unset) & bits ? bits : 0;
    }
}

// Returns what was there.
static Operand change_atomically(Machine *m, Staging *s, u32 lane, u32 flags, u32 size, u32 operation, u32 type, Operand b, Operand c) {
    u64 bits = ~0ull >> (64 - 8 * size), sign = flags & ACCESS_SIGNED ? bits / 2 + 1 : 0;
    if (!fetch(m, s, 1u << lane, flags, size, size)) return (Operand){0};
    Operand old = staged(m, s, lane);
    old.value &= bits, old.unset &= bits;
    u64 result = type ? float_atomic(operation, type, flags, s->place.region == REGION_SHARED, old.value, b.value & bits)
                      : integer_atomic(operation, sign, old.value, b.value & bits, c.value);
    u64 unset = unset_after(operation, bits, old, b, c);
    s->words[0][lane] = result, s->words[1][lane] = result >> 32;
    s->unset[0][lane] = unset, s->unset[1][lane] = unset >> 32;
    deposit(m, s, 1u << lane, flags, size);
    return old;
}

// Operands after the access: the operation, the float type or 0, and two words each of d, b and c.
void atomic(Machine *m, const u32 *o) {
    const Access *access = (const Access *)o;
    Staging *s = (Staging *)m->scratch;
    const u32 *v = VALUES(access) + 2;
    u32 operation = VALUES(access)[0], type = VALUES(access)[1], size = access->element_bytes * access->count;
    find_addresses(m, access, s);
    EACH_BIT(l, m->mask) {
        Operand old = change_atomically(m, s, l, access->flags, size, operation, type, in_slots(m, v + 2, l), in_slots(m, v + 4, l));
        if (m->worker->fault.kind) return;
        SLOT(v[0])[l] = old.value, SLOT(v[1])[l] = old.value >> 32;
        if (m->unset) UNSET(v[0])[l] = old.unset, UNSET(v[1])[l] = old.unset >> 32;
    }
}

// Of 128 bits. Operands after the access: whether it compares, and four words each of d, the expected and the new value.
void wide_atomic(Machine *m, const u32 *o) {
    const Access *access = (const Access *)o;
    Staging *s = (Staging *)m->scratch;
    const u32 *results = VALUES(access) + 1, *expected = results + 4, *given = results + 8;
    find_addresses(m, access, s);
    EACH_BIT(l, m->mask) {
        if (!fetch(m, s, 1u << l, access->flags, 16, 16)) return;
        int swaps = 1;
        for (int i = 0; VALUES(access)[0] && i < 4; i++) swaps &= s->words[i][l] == SLOT(expected[i])[l];
        for (int i = 0; i < 4; i++) {
            u32 old = s->words[i][l], was_unset = s->unset[i][l];
            if (swaps) s->words[i][l] = SLOT(given[i])[l];
            if (swaps && m->unset) s->unset[i][l] = UNSET(given[i])[l];
            SLOT(results[i])[l] = old;
            if (m->unset) UNSET(results[i])[l] = was_unset;
        }
        deposit(m, s, 1u << l, access->flags, 16);
    }
}

#include "mbarriers.h"
