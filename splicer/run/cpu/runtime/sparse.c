// The operands of `mma.sp`, rearranged for dense products.
//
// Of every four units of a row of A, two are kept. A unit is a half for 16-bit and 32-bit elements, and otherwise a byte.
// A's registers hold the kept units as a dense A of half the depth would, and two bits of metadata say where each belongs.
#include "machine.h"

// The first operands of both routines. `a_words` is also the number of B's registers.
typedef struct { u32 unit_bits, a_words, selector, metadata; } Sparsity;

// Of a line of A or B, the register's number (without A's choice of row), the lane's t and the unit's first bit.
typedef struct { u32 word, t, shift; } Place;

INLINE Place place_of(const Sparsity *s, u32 unit) {
    u32 bit = unit * s->unit_bits;
    return (Place){bit / 128, bit / 32 % 4, bit % 32};
}

// The two bits for a row's kept unit, from the values or from their unset bits.
INLINE u32 position_of(const Sparsity *s, const u8 *slots, u32 row, u32 kept) {
    const u32 *quad = (const u32 *)(slots + s->metadata) + row % 8 * 4;
    if (s->unit_bits == 8) return quad[s->selector * s->a_words + kept / 16 * 2 + row / 8] >> kept % 16 * 2 & 3;
    return quad[s->selector * s->a_words / 2 + kept / 8] >> (row / 8 * 16 + kept % 8 * 2) & 3;
}

// Copies a unit between two lanes. It is unset if the metadata that chose it is.
INLINE void move_unit(Machine *m, const Sparsity *s, u32 to, u32 to_lane, u32 to_shift, u32 from, u32 from_lane, u32 from_shift, int is_doubtful) {
    u32 mask = (1 << s->unit_bits) - 1;
    SLOT(to)[to_lane] |= (SLOT(from)[from_lane] >> from_shift & mask) << to_shift;
    if (m->unset) UNSET(to)[to_lane] |= (is_doubtful ? mask : UNSET(from)[from_lane] >> from_shift & mask) << to_shift;
}

static void clear(Machine *m, const u32 *slots, u32 count) {
    for (u32 r = 0; r < count; r++) {
        __builtin_memset(SLOT(slots[r]), 0, sizeof(Slot));
        if (m->unset) __builtin_memset(UNSET(slots[r]), 0, sizeof(Slot));
    }
}

// A with its zeros. The operands are a Sparsity, the slots of the dense A, which are twice as many, and those of A.
void expand_sparse(Machine *m, const u32 *o) {
    const Sparsity *s = (const Sparsity *)o;
    const u32 *dense = (const u32 *)(s + 1), *a = dense + 2 * s->a_words;
    clear(m, dense, 2 * s->a_words);
    for (u32 row = 0; row < 16; row++)
        for (u32 kept = 0; kept < 64 * s->a_words / s->unit_bits; kept++) {
            Place from = place_of(s, kept), to = place_of(s, kept / 2 * 4 + position_of(s, m->values, row, kept));
            u32 quad = row % 8 * 4, lower = row / 8;
            // PTX leaves two units in one place undefined. Here they give zero, as in a generated body.
            if (!(m->unset && position_of(s, m->unset, row, kept)) && position_of(s, m->values, row, kept) == position_of(s, m->values, row, kept ^ 1)) continue;
            move_unit(m, s, dense[2 * to.word + lower], quad + to.t, to.shift, a[2 * from.word + lower], quad + from.t, from.shift,
                      m->unset && position_of(s, m->unset, row, kept));
        }
}

// The half of B that one row of A meets. The operands are a Sparsity, the row, the slots of that half and those of B.
void select_for_row(Machine *m, const u32 *o) {
    const Sparsity *s = (const Sparsity *)o;
    const u32 *rest = (const u32 *)(s + 1), row = *rest, *chosen = rest + 1, *b = chosen + s->a_words / 2;
    clear(m, chosen, s->a_words / 2);
    for (u32 kept = 0; kept < 64 * s->a_words / s->unit_bits; kept++) {
        Place to = place_of(s, kept), from = place_of(s, kept / 2 * 4 + position_of(s, m->values, row, kept));
        for (u32 quad = 0; quad < 32; quad += 4)
            move_unit(m, s, chosen[to.word], quad + to.t, to.shift, b[from.word], quad + from.t, from.shift,
                      m->unset && position_of(s, m->unset, row, kept));
    }
}
