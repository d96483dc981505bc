// NVIDIA's mma and AMD's WMMA. Fragments are gathered into plain matrices, which both then step through alike.
#include "steps.h"

// The first operands of every routine here. The slots of D, A, B and C follow.
typedef struct { u32 a_type, b_type, c_type, d_type, a_words, flags; } Product;

#define WORDS(slots, offset) ((u32 *)((slots) + (offset)))

INLINE int element_bits(int type) {
    return type == TF32 ? 32 : type == F16 || type == BF16 ? 16 : type == S4 || type == U4 ? 4 : 8;
}

INLINE float element(int type, u32 word) {
    int spare = 32 - element_bits(type);
    if (type == S8 || type == S4) return (s32)(word << spare) >> spare;
    return type == U8 || type == U4 ? (s32)(word << spare >> spare) : widen(type, word);
}

// Each of A's rows is a run of words. B's words come a row for each word of k, so a word's elements go to several rows.
INLINE Span decode_as(int type, double *values, const u32 *words, u64 count, u64 b_columns) {
    u32 largest = 0, below_grain = ALL, bits = element_bits(type), per_word = 32 / bits;
    u64 width = b_columns ? b_columns : count;
    for (u64 k = 0; k * width < count; k++) {
#pragma clang loop vectorize(assume_safety) vectorize_width(8)
        for (u64 i = 0; i < width; i++) {
            u32 word = b_columns    ? words[k / per_word * width + i] >> k % per_word * bits
                       : bits == 8  ? ((const u8 *)words)[i]
                       : bits == 16 ? ((const u16 *)words)[i]
                                    : words[i / per_word] >> i % per_word * bits;
            float x = element(type, word);
            values[k * width + i] = x;
            u32 size = float_bits(x) & 0x7fffffff;
            size = size < 0x7f800000 ? size : 0;
            u32 lowest_bit = float_bits(as_float(size) - as_float(size & (size - 1)));  // or a little less
            largest = MAX(largest, size), below_grain = MIN(below_grain, lowest_bit - 1);
        }
    }
    return (Span){as_float(largest), as_float(below_grain + 1)};
}

// e4m3 is the common case. A table is the quickest way to its values, and all of them span only 18 bits.
#define E4M3_SIZE(c) ((c) == 127 ? __builtin_nan("") : ((c) < 8 ? (c) : (8 + (c) % 8) << ((c) - 8) / 8 % 16) / 512.0)
#define E4M3_1(c) ((c) < 128 ? E4M3_SIZE((c) % 128) : -E4M3_SIZE((c) % 128))
#define E4M3_4(c) E4M3_1(c), E4M3_1(c + 1), E4M3_1(c + 2), E4M3_1(c + 3)
#define E4M3_16(c) E4M3_4(c), E4M3_4(c + 4), E4M3_4(c + 8), E4M3_4(c + 12)
#define E4M3_64(c) E4M3_16(c), E4M3_16(c + 16), E4M3_16(c + 32), E4M3_16(c + 48)
static const double E4M3_VALUES[256] = {E4M3_64(0), E4M3_64(64), E4M3_64(128), E4M3_64(192)};

static Span decode_e4m3(double *values, const u8 *codes, u64 count, u64 b_columns) {
    for (u64 word = 0; word < count / 4; word += 8) {
        double *to = b_columns ? values + (word & -b_columns) * 4 + (word & (b_columns - 1)) : values + 4 * word;
        if (b_columns) _Pragma("unroll") for (u64 i = 0; i < 32; i++) to[i / 8 * b_columns + i % 8] = E4M3_VALUES[codes[4 * word + i % 8 * 4 + i / 8]];
        else _Pragma("unroll") for (u64 i = 0; i < 32; i++) to[i] = E4M3_VALUES[codes[4 * word + i]];
    }
    return (Span){448, 0x1p-9f};
}

INLINE Span decode_factor(int type, double *values, const u32 *words, u64 count, u64 b_columns) {
    switch (type) {
    case E4M3: return decode_e4m3(values, (const u8 *)words, count, b_columns);
    case F16: return decode_as(F16, values, words, count, b_columns);
    case BF16: return decode_as(BF16, values, words, count, b_columns);
    case E5M2: return decode_as(E5M2, values, words, count, b_columns);
    default: return decode_as(type, values, words, count, b_columns);
    }
}

// Neighbouring products mostly share their A, so it is kept, in a place chosen by its first slot.
typedef struct {
    _Alignas(64) double values[16 * 64];
    u32 words[128], type, count;
    Span span;
} Decoded;

enum { KEPT = 16 };
_Static_assert(KEPT * sizeof(Decoded) <= sizeof((Machine *)0)->kept, "there is too little room to keep operands");

INLINE void decode(Machine *m, Work *w, const Product *p, u32 a_slot, u32 words_of_k, u32 columns) {
    Decoded *a = (Decoded *)m->kept + a_slot * 0x9e3779b1u / (ALL / KEPT + 1);
    u32 count = 16 * words_of_k, changes = a->type != p->a_type || a->count != count;
    w->depth = words_of_k * 32 / element_bits(p->a_type), w->columns = columns;
    EACH(i, count) changes |= a->words[i] ^ w->a_words[i], a->words[i] = w->a_words[i];
    if (changes) a->span = decode_factor(p->a_type, a->values, a->words, 16 * w->depth, 0);
    a->type = p->a_type, a->count = count;
    w->a = a->values, w->a_span = a->span;
    w->b_span = decode_factor(p->b_type, w->b, w->b_words, columns * w->depth, columns);
}

// With the unset bits gathered in place of the values: a result is unset if its row, its column or its C is.
static void spread_unset(Work *w, u32 words_of_k, u32 columns) {
    u32 in_row[16] = {0}, in_column[16] = {0};
    for (u32 i = 0; i < 16 * words_of_k; i++) in_row[i / words_of_k] |= w->a_words[i];
    for (u32 i = 0; i < columns * words_of_k; i++) in_column[i % columns] |= w->b_words[i];
    for (u32 i = 0; i < 16 * columns; i++) w->tile_words[i] = w->tile_words[i] | in_row[i / columns] | in_column[i % columns] ? ALL : 0;
}

// The usual case, which needs no gathering. `slots` holds the results and then the inputs.
static int stays_set(Machine *m, const u32 *slots, u32 results, u32 inputs) {
    u32 any = 0;
    for (u32 i = 0; i < inputs; i++) EACH_LANE any |= UNSET(slots[results + i])[l];
    for (u32 i = 0; !any && i < results; i++) __builtin_memset(UNSET(slots[i]), 0, sizeof(Slot));
    return !any;
}

static int is_whole_warp(Machine *m) {
    if (m->mask != ALL) fault(m, FAULT_PARTIAL_WARP, __builtin_ctz(m->mask), m->mask, 0);
    return m->mask == ALL;
}

// NVIDIA's fragments. Lane 4g + t holds parts of row g or g + 8, or of B's column g.

static void gather_mma(Work *w, const Product *p, const u8 *slots, const u32 *a) {
    u64 words = p->a_words;
    const u32 *b = a + words, *c = b + words / 2;
    for (u64 r = 0; r < words; r++) {
        const u32 *from = WORDS(slots, a[r]);
        for (u64 g = 0; g < 8; g++) __builtin_memcpy(&w->a_words[(r % 2 * 8 + g) * 2 * words + r / 2 * 4], from + 4 * g, 16);
    }
    for (u64 r = 0; r < words / 2; r++) {
        const u32 *from = WORDS(slots, b[r]);
        u32 *to = w->b_words + 32 * r;
        EACH(g, 8) to[g] = from[4 * g], to[8 + g] = from[4 * g + 1], to[16 + g] = from[4 * g + 2], to[24 + g] = from[4 * g + 3];
    }
    for (u64 half = 0; half < 2; half++) {
        u32 *to = w->tile_words + 64 * half;
        if (p->c_type == F16) {
            const u16 *both = (const u16 *)WORDS(slots, c[half]);
            EACH(i, 64) to[i] = both[i];
        } else {
            const u32 *even = WORDS(slots, c[2 * half]), *odd = WORDS(slots, c[2 * half + 1]);
            EACH(l, 32) to[2 * l] = even[l], to[2 * l + 1] = odd[l];
        }
    }
}

static void scatter_mma(const Work *w, const Product *p, u8 *slots, const u32 *d) {
    for (u64 half = 0; half < 2; half++) {
        const u32 *from = w->tile_words + 64 * half;
        if (p->d_type == F16) {
            u16 *both = (u16 *)WORDS(slots, d[half]);
            EACH(i, 64) both[i] = from[i];
        } else {
            u32 *even = WORDS(slots, d[2 * half]), *odd = WORDS(slots, d[2 * half + 1]);
            EACH(l, 32) even[l] = from[2 * l], odd[l] = from[2 * l + 1];
        }
    }
}

static void integer_product(Work *w, int saturates) {
    multiply(w, 0, w->depth, 0);
    EACH(i, 128) {
        s64 total = (s64)(s32)w->sums[i] + (s32)w->tile_words[i];
        w->tile_words[i] = saturates ? MIN(MAX(total, -0x80000000ll), 0x7fffffff) : total;
    }
}

static void float_product(Work *w, const Product *p) {
    // Halves and products of e4m3 are multiples of 2^-24, and their sums stay below 2^24.
    int is_narrow = p->a_type == E4M3 && p->b_type == E4M3 && p->c_type == F16;
    if (p->c_type == F16) EACH(i, 128) w->tile[i] = widen(F16, w->tile_words[i]);
    else EACH(i, 128) w->tile[i] = as_float(w->tile_words[i]);
    if (p->flags & PRODUCT_HOPPER) hopper_product(w, p->a_type, p->c_type, p->d_type);
    else for (u32 k = 0; k < w->depth; k += 16) amd_step(w, k, MIN(w->depth, 16), is_narrow);
    if (p->d_type == F16) EACH(i, 128) w->tile_words[i] = narrow(F16, RN, w->tile[i]);
    else EACH(i, 128) w->tile_words[i] = narrow(F32, RN, w->tile[i]);
}

// Every m16n8 shape.
void mma(Machine *m, const u32 *o) {
    const Product *p = (const Product *)o;
    Work *w = (Work *)m->scratch;
    u32 d_words = p->d_type == F16 ? 2 : 4, c_words = p->c_type == F16 ? 2 : 4;
    const u32 *d = (const u32 *)(p + 1), *a = d + d_words;
    if (!is_whole_warp(m)) return;
    if (m->unset && !stays_set(m, d, d_words, p->a_words * 3 / 2 + c_words)) {
        gather_mma(w, p, m->unset, a);
        spread_unset(w, 2 * p->a_words, 8);
        scatter_mma(w, p, m->unset, d);
    }
    gather_mma(w, p, m->values, a);
    decode(m, w, p, a[0], 2 * p->a_words, 8);
    if (p->d_type == S32) integer_product(w, p->flags & PRODUCT_SATURATES);
    else float_product(w, p);
    scatter_mma(w, p, m->values, d);
}

// m8n8k4 on doubles is a chain of fused multiply-adds. Operands: two words each of d0, d1, a, b, c0 and c1.
void mma_f64(Machine *m, const u32 *o) {
    u64 results[2][32];
    if (!is_whole_warp(m)) return;
    if (m->unset && !stays_set(m, o, 4, 8)) for (int i = 0; i < 4; i++) put_all(m, UNSET(o[i]), ALL);
#define DOUBLE_AT(i, l) wide(SLOT(o[2 * (i)])[l], SLOT(o[2 * (i) + 1])[l])
    for (int i = 0; i < 2; i++)
        for (int l = 0; l < 32; l++) {
            results[i][l] = DOUBLE_AT(4 + i, l);
            for (int k = 0; k < 4; k++)
                results[i][l] = double_fma(RN, DOUBLE_AT(2, l / 4 * 4 + k), DOUBLE_AT(3, (l % 4 * 2 + i) * 4 + k), results[i][l]);
        }
    for (int i = 0; i < 4; i++) EACH_LANE SLOT(o[i])[l] = results[i / 2][l] >> i % 2 * 32;
}

// AMD's fragments. Lane 16h + i holds A's row i and column i of B, C and D. A step's sum is exact, so the order of k
// within it does not matter.

#define WMMA_ROW(i, h) (w->tile_words + 16 * (is_gfx11 ? 2 * (i) + (h) : 8 * (h) + (i)))

static void gather_wmma(Work *w, const u8 *slots, const u32 *a, u64 words, int is_gfx11) {
    const u32 *b = a + words, *c = b + words;
    u64 words_of_k = is_gfx11 ? words : 2 * words;
    for (u64 k = 0; k < words_of_k; k++) {
        u64 h = k >= words, r = k - h * words;
        const u32 *from = WORDS(slots, a[r]) + 16 * h;
        for (u64 row = 0; row < 16; row++) w->a_words[row * words_of_k + k] = from[row];
        __builtin_memcpy(w->b_words + 16 * k, WORDS(slots, b[r]) + 16 * h, 64);
    }
    for (int i = 0; i < 8; i++)
        for (int h = 0; h < 2; h++) __builtin_memcpy(WMMA_ROW(i, h), WORDS(slots, c[i]) + 16 * h, 64);
}

static void scatter_wmma(const Work *w, u8 *slots, const u32 *d, int is_gfx11) {
    for (int i = 0; i < 8; i++)
        for (int h = 0; h < 2; h++) __builtin_memcpy(WORDS(slots, d[i]) + 16 * h, WMMA_ROW(i, h), 64);
}

void wmma(Machine *m, const u32 *o) {
    const Product *p = (const Product *)o;
    Work *w = (Work *)m->scratch;
    const u32 *d = (const u32 *)(p + 1), *a = d + 8;
    u32 words_of_k = element_bits(p->a_type) / 2;
    int is_gfx11 = p->a_words == words_of_k;  // there, both halves of the wave hold all of k
    if (!is_whole_warp(m)) return;
    for (u32 r = 0; is_gfx11 && r < 2 * p->a_words; r++) {
        const u32 *words = SLOT(a[r]);
        u32 differing = 0;
        EACH(l, 16) differing |= words[l] != words[l + 16] ? 1u << (u32)l : 0;
        if (differing) return fault(m, FAULT_WMMA_HALVES, __builtin_ctz(differing), r / p->a_words, r % p->a_words);
    }
    if (m->unset && !stays_set(m, d, 8, 2 * p->a_words + 8)) {
        gather_wmma(w, m->unset, a, p->a_words, is_gfx11);
        spread_unset(w, words_of_k, 16);
        scatter_wmma(w, m->unset, d, is_gfx11);
    }
    gather_wmma(w, m->values, a, p->a_words, is_gfx11);
    decode(m, w, p, a[0], words_of_k, 16);
    __builtin_memcpy(w->tile, w->tile_words, sizeof w->tile);
    amd_step(w, 0, 16, 0);
    EACH(i, 256) w->tile_words[i] = narrow(F32, RN, w->tile[i]);
    scatter_wmma(w, m->values, d, is_gfx11);
}
