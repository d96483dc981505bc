// One WMMA on a whole wave's registers, as gfx11 or gfx12 does it.
//
// Lane 16h + i holds A's row i, and column i of B, C and D. On gfx11 both halves of the wave hold all of k, and element
// e of C is row 2e + h. On gfx12 each half holds half of k, and element e is row 8h + e.
#pragma once
#include "wmma_sums.h"

// `words` is the number of registers in A, and in B. C and D are both of `sum_type`: F32, F16, BF16 or S32.
// Of the flags, PRODUCT_SATURATES is the integer forms' clamp, and PRODUCT_UPPER is gfx11's choice of the half of each
// register that holds a 16-bit sum. The other half of D is then C's.
typedef struct { u32 generation, a_type, b_type, sum_type, words, flags; } WmmaForm;

// A factor as it came: [word][line], with the words in the order in which the hardware takes them.
typedef struct { _Alignas(64) u32 at[8][16]; } FactorWords;

typedef struct {
    Factor factor;
    FactorWords words;
    u32 recipe;
} KeptFactor;

typedef struct {
    FactorWords a, b;
    u32 tile[256], before[256];
} WmmaWork;

_Static_assert(sizeof(WmmaWork) <= sizeof((Machine *)0)->scratch, "the scratch area is too small");

enum { KEPT_FACTORS = 16 };  // of A, and as many of B
_Static_assert(2 * KEPT_FACTORS * sizeof(KeptFactor) <= sizeof((Machine *)0)->factors, "there is too little room for factors");

#define WORDS(slots, offset) ((u32 *)((slots) + (offset)))

INLINE int element_bits(int type) {
    return type == TF32 ? 32 : type == F16 || type == BF16 ? 16 : type == S4 || type == U4 ? 4 : 8;
}

// The low bits of a word, as an integer of 4 or 8 bits.
INLINE s32 small_integer(int type, u32 word) {
    int spare = 32 - element_bits(type);
    return type == S8 || type == S4 ? (s32)(word << spare) >> spare : (s32)(word << spare >> spare);
}

INLINE s32 add_integers(s32 products, s32 c, int saturates) {
    s64 total = (s64)products + c;
    return saturates ? MIN(MAX(total, -0x80000000ll), 0x7fffffff) : total;
}

// Factors

// The turn in which each k is taken. A WMMA takes its own in order; the others are for a translated `mma`.
enum { IN_ORDER, GFX11_WIDENED, GFX12_WIDENED, GFX12_HALVES };
static const u8 TURNS[4][16] = {
    {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
    {0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15},
    {0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15},
    {0, 1, 8, 9, 4, 5, 12, 13, 2, 3, 10, 11, 6, 7, 14, 15},
};

// How words become a factor. `least` is the exponent that subnormals count as.
typedef struct { u8 type, order, lines; s8 least; } Decoding;

INLINE void widen_factor(int type, Factor *f, const u32 (*words)[16], Decoding how) {
    u32 bits = element_bits(type), per_word = 32 / bits;
    for (u32 n = 0; n < how.lines; n += 8)
        UNROLLED for (u32 k = 0; k < 16; k++) {
            const u32 *from = &words[k / per_word][n];
            float *to = &f->value[TURNS[how.order][k]][n];
#pragma clang loop vectorize(assume_safety) vectorize_width(8) unroll(disable)
            for (u64 i = 0; i < 8; i++) to[i] = widen(type, from[i] >> k % per_word * bits);
        }
}

// Neighbouring products mostly share a factor, so each is kept, in a place that `place_of` gives for its first slot.
static const Factor *factor_of(Machine *m, int is_b, u32 place, const u32 (*words)[16], Decoding how) {
    KeptFactor *kept = (KeptFactor *)m->factors + is_b * KEPT_FACTORS + place % KEPT_FACTORS;
    u32 recipe = __builtin_bit_cast(u32, how), count = element_bits(how.type) / 2;
    Ints changes = recipe != kept->recipe;
    for (u32 word = 0; word < count; word++)
        for (u32 n = 0; n < how.lines; n += 8) {
            changes |= INTS(&kept->words.at[word][n]) ^ INTS(&words[word][n]);
            INTS(&kept->words.at[word][n]) = INTS(&words[word][n]);
        }
    if (!lanes_where(changes != 0)) return &kept->factor;
    kept->recipe = recipe;
    if (how.type == E4M3) widen_factor(E4M3, &kept->factor, words, how);
    else if (how.type == E5M2) widen_factor(E5M2, &kept->factor, words, how);
    else if (how.type == F16) widen_factor(F16, &kept->factor, words, how);
    else widen_factor(BF16, &kept->factor, words, how);
    measure_factor(&kept->factor, how.lines, how.least);
    return &kept->factor;
}

INLINE u32 place_of(u32 slot) { return slot * 0x9e3779b1u >> 28; }

// Registers

INLINE int has_packed_sums(const WmmaForm *form) { return form->generation == 12 && (form->sum_type == F16 || form->sum_type == BF16); }
INLINE u32 sum_words(const WmmaForm *form) { return has_packed_sums(form) ? 4 : 8; }
INLINE u32 words_of_line(const WmmaForm *form) { return form->generation == 11 ? form->words : 2 * form->words; }

// gfx12 takes two registers of the lower half-wave, the same two of the upper, and then the next two of each.
INLINE void gather_factor(FactorWords *to, const WmmaForm *form, const u8 *slots, const u32 *registers) {
    for (u32 r = 0; r < form->words; r++) {
        const u32 *from = WORDS(slots, registers[r]);
        u32 lower = form->generation == 11 ? r : r / 2 * 4 + r % 2;
        __builtin_memcpy(to->at[lower], from, 64);
        if (form->generation == 12) __builtin_memcpy(to->at[lower + MIN(form->words, 2)], from + 16, 64);
    }
}

INLINE u32 *tile_row(WmmaWork *w, const WmmaForm *form, u32 element, u32 half) {
    return w->tile + 16 * (form->generation == 11 ? 2 * element + half : 8 * half + element);
}

// Where in its register an element of a 16-bit C or D starts.
INLINE u32 sum_shift(const WmmaForm *form, u32 element) {
    return (has_packed_sums(form) ? element % 2 : form->flags & PRODUCT_UPPER) ? 16 : 0;
}

static void gather_wmma(WmmaWork *w, const WmmaForm *form, const u8 *slots, const u32 *a) {
    const u32 *b = a + form->words, *c = b + form->words;
    gather_factor(&w->a, form, slots, a);
    gather_factor(&w->b, form, slots, b);
    for (u32 e = 0; e < 8; e++)
        for (u32 h = 0; h < 2; h++) {
            const u32 *from = WORDS(slots, c[e >> has_packed_sums(form)]) + 16 * h;
            u32 *to = tile_row(w, form, e, h);
            if (form->sum_type == F32 || form->sum_type == S32) __builtin_memcpy(to, from, 64);
            else EACH(i, 16) to[i] = (u16)(from[i] >> sum_shift(form, e));
        }
}

static void scatter_wmma(WmmaWork *w, const WmmaForm *form, u8 *slots, const u32 *d) {
    const u32 *c = d + sum_words(form) + 2 * form->words;
    int is_short = form->sum_type == F16 || form->sum_type == BF16, is_packed = has_packed_sums(form);
    for (u32 e = 0; is_short && e < 8; e += 1 + is_packed)
        for (u32 h = 0; h < 2; h++) {
            u32 *row = tile_row(w, form, e, h), shift = sum_shift(form, e);
            if (is_packed) EACH(i, 16) row[i] = (u16)row[i] | tile_row(w, form, e + 1, h)[i] << 16;
            else EACH(i, 16) row[i] = blend(0xffffu << shift, row[i] << shift, WORDS(slots, c[e])[16 * h + i]);
        }
    for (u32 r = 0; r < sum_words(form); r++)
        for (u32 h = 0; h < 2; h++) __builtin_memcpy(WORDS(slots, d[r]) + 16 * h, tile_row(w, form, r << is_packed, h), 64);
}

// Products

// gfx12 clamps after each half-wave's share of k. gfx11 is taken to clamp once; nobody has published that.
static void integer_wmma(WmmaWork *w, const WmmaForm *form) {
    u32 bits = element_bits(form->a_type), *products = w->before;
    for (u32 first = 0; first < words_of_line(form); first += form->words) {
        EACH(i, 256) products[i] = 0;
        for (u32 word = first; word < first + form->words; word++)
            for (u32 shift = 0; shift < 32; shift += bits) {
                s32 of_b[16];
                EACH(n, 16) of_b[n] = small_integer(form->b_type, w->b.at[word][n] >> shift);
                for (u32 row = 0; row < 16; row++) {
                    s32 of_a = small_integer(form->a_type, w->a.at[word][row] >> shift);
                    EACH(n, 16) products[16 * row + n] += of_a * of_b[n];
                }
            }
        EACH(i, 256) w->tile[i] = add_integers(products[i], w->tile[i], form->flags & PRODUCT_SATURATES);
    }
}

// Between a 16-bit sum and the float that stands for it. A NaN keeps its sign and the top of its payload.
INLINE u32 widen_sum(int type, u32 x) {
    if (type == BF16) return x << 16;
    return is_nan(F16, x) ? x >> 15 << 31 | EXPONENT_FIELD | (x & 0x3ff) << 13 : float_bits(widen(F16, x));
}

INLINE u32 narrow_sum(int type, u32 x) {
    if (type == BF16) return x >> 16;
    return is_nan(F32, x) ? x >> 31 << 15 | 0x7c00 | (x >> 13 & 0x3ff) : narrow(F16, RN, as_float(x));
}

static void float_wmma(Machine *m, WmmaWork *w, const WmmaForm *form, const u32 *a) {
    Adder adder = {form->generation, 32 / element_bits(form->a_type), form->sum_type};
    Decoding of_a = {form->a_type, IN_ORDER, 16, 1 - bias(form->a_type)};
    Decoding of_b = {form->b_type, IN_ORDER, 16, 1 - bias(form->b_type)};
    const Factor *rows = factor_of(m, 0, place_of(a[0]), w->a.at, of_a);
    const Factor *columns = factor_of(m, 1, place_of(a[form->words]), w->b.at, of_b);
    if (form->sum_type != F32) EACH(i, 256) w->tile[i] = widen_sum(form->sum_type, w->tile[i]);
    wmma_tile(adder, rows, columns, (float *)w->tile, (float *)w->before, 16);
    if (form->sum_type != F32) EACH(i, 256) w->tile[i] = narrow_sum(form->sum_type, w->tile[i]);
}

// `d` holds the slots of D, A, B and C, which may overlap. Every lane is written, whichever are active.
OUTLINE void wave_wmma(Machine *m, const WmmaForm *form, const u32 *d) {
    WmmaWork *w = (WmmaWork *)m->scratch;
    const u32 *a = d + sum_words(form);
    gather_wmma(w, form, m->values, a);
    if (form->sum_type == S32) integer_wmma(w, form);
    else float_wmma(m, w, form, a);
    scatter_wmma(w, form, m->values, d);
}

// The same for unset bits: a result is unset if any of its row, its column or its C is.
OUTLINE void wave_wmma_unset(Machine *m, const WmmaForm *form, const u32 *d) {
    WmmaWork *w = (WmmaWork *)m->scratch;
    u32 in_row[16] = {0}, in_column[16] = {0};
    gather_wmma(w, form, m->unset, d + sum_words(form));
    for (u32 word = 0; word < words_of_line(form); word++)
        EACH(i, 16) in_row[i] |= w->a.at[word][i], in_column[i] |= w->b.at[word][i];
    for (u32 i = 0; i < 256; i++) w->tile[i] = w->tile[i] | in_row[i / 16] | in_column[i % 16] ? ALL : 0;
    scatter_wmma(w, form, m->unset, d);
}
