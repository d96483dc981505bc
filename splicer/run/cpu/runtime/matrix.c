// NVIDIA's mma and AMD's WMMA. Under `amd` numerics an mma is the WMMAs that d4r's ZLUDA makes of it.
#include "steps.h"
#include "wmma.h"

// The first operands of `mma`. The slots of D, A, B and C follow.
typedef struct { u32 a_type, b_type, c_type, d_type, a_words, flags; } Product;

INLINE float element(int type, u32 word) {
    return type == S8 || type == S4 || type == U8 || type == U4 ? small_integer(type, word) : widen(type, word);
}

// Each of A's rows is a run of words. B's words come a row for each word of k, so a word's elements go to several rows.
INLINE void decode_as(int type, double *values, const u32 *words, u64 count, u64 b_columns) {
    u32 bits = element_bits(type), per_word = 32 / bits;
    u64 width = b_columns ? b_columns : count;
    for (u64 k = 0; k * width < count; k++) {
#pragma clang loop vectorize(assume_safety) vectorize_width(8)
        for (u64 i = 0; i < width; i++) {
            u32 word = b_columns    ? words[k / per_word * width + i] >> k % per_word * bits
                       : bits == 8  ? ((const u8 *)words)[i]
                       : bits == 16 ? ((const u16 *)words)[i]
                                    : words[i / per_word] >> i % per_word * bits;
            values[k * width + i] = element(type, word);
        }
    }
}

// e4m3 is the common case. A table is the quickest way to its values.
#define E4M3_SIZE(c) ((c) == 127 ? __builtin_nan("") : ((c) < 8 ? (c) : (8 + (c) % 8) << ((c) - 8) / 8 % 16) / 512.0)
#define E4M3_1(c) ((c) < 128 ? E4M3_SIZE((c) % 128) : -E4M3_SIZE((c) % 128))
#define E4M3_4(c) E4M3_1(c), E4M3_1(c + 1), E4M3_1(c + 2), E4M3_1(c + 3)
#define E4M3_16(c) E4M3_4(c), E4M3_4(c + 4), E4M3_4(c + 8), E4M3_4(c + 12)
#define E4M3_64(c) E4M3_16(c), E4M3_16(c + 16), E4M3_16(c + 32), E4M3_16(c + 48)
static const double E4M3_VALUES[256] = {E4M3_64(0), E4M3_64(64), E4M3_64(128), E4M3_64(192)};

static void decode_e4m3(double *values, const u8 *codes, u64 count, u64 b_columns) {
    for (u64 word = 0; word < count / 4; word += 8) {
        double *to = b_columns ? values + (word & -b_columns) * 4 + (word & (b_columns - 1)) : values + 4 * word;
        if (b_columns) _Pragma("unroll") for (u64 i = 0; i < 32; i++) to[i / 8 * b_columns + i % 8] = E4M3_VALUES[codes[4 * word + i % 8 * 4 + i / 8]];
        else _Pragma("unroll") for (u64 i = 0; i < 32; i++) to[i] = E4M3_VALUES[codes[4 * word + i]];
    }
}

INLINE void decode_factor(int type, double *values, const u32 *words, u64 count, u64 b_columns) {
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
} Decoded;

enum { KEPT = 16 };
_Static_assert(KEPT * sizeof(Decoded) <= sizeof((Machine *)0)->kept, "there is too little room to keep operands");

INLINE void decode(Machine *m, Work *w, const Product *p, u32 a_slot, u32 words_of_k, u32 columns) {
    Decoded *a = (Decoded *)m->kept + a_slot * 0x9e3779b1u / (ALL / KEPT + 1);
    u32 count = 16 * words_of_k, changes = a->type != p->a_type || a->count != count;
    w->depth = words_of_k * 32 / element_bits(p->a_type), w->columns = columns;
    EACH(i, count) changes |= a->words[i] ^ w->a_words[i], a->words[i] = w->a_words[i];
    if (changes) decode_factor(p->a_type, a->values, a->words, 16 * w->depth, 0);
    a->type = p->a_type, a->count = count;
    w->a = a->values;
    decode_factor(p->b_type, w->b, w->b_words, columns * w->depth, columns);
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

static void gather_factors(Work *w, const Product *p, const u8 *slots, const u32 *a) {
    u64 words = p->a_words;
    const u32 *b = a + words;
    for (u64 r = 0; r < words; r++) {
        const u32 *from = WORDS(slots, a[r]);
        for (u64 g = 0; g < 8; g++) __builtin_memcpy(&w->a_words[(r % 2 * 8 + g) * 2 * words + r / 2 * 4], from + 4 * g, 16);
    }
    for (u64 r = 0; r < words / 2; r++) {
        const u32 *from = WORDS(slots, b[r]);
        u32 *to = w->b_words + 32 * r;
        EACH(g, 8) to[g] = from[4 * g], to[8 + g] = from[4 * g + 1], to[16 + g] = from[4 * g + 2], to[24 + g] = from[4 * g + 3];
    }
}

static void gather_tile(Work *w, const Product *p, const u8 *slots, const u32 *c) {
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

static void decode_factors(Machine *m, Work *w, const Product *p, const u32 *a) {
    gather_factors(w, p, m->values, a);
    decode(m, w, p, a[0], 2 * p->a_words, 8);
}

static void integer_product(Machine *m, Work *w, const Product *p, const u32 *a) {
    decode_factors(m, w, p, a);
    multiply(w);
    EACH(i, 128) w->tile_words[i] = add_integers(w->sums[i], w->tile_words[i], p->flags & PRODUCT_SATURATES);
}

static void count_bits(Machine *m, Work *w, const Product *p, const u32 *a) {
    u32 words_of_k = 2 * p->a_words;
    gather_factors(w, p, m->values, a);
    for (u32 i = 0; i < 128; i++)
        for (u32 k = 0; k < words_of_k; k++) {
            u32 of_a = w->a_words[i / 8 * words_of_k + k], of_b = w->b_words[8 * k + i % 8];
            w->tile_words[i] += __builtin_popcount(p->flags & PRODUCT_XOR ? of_a ^ of_b : of_a & of_b);
        }
}

// Eight lines' words, from the register in which lane 4g + t holds word t of line g.
INLINE void transpose_into(u32 (*to)[16], u32 first_line, const u32 *from) {
    typedef u32 Register __attribute__((ext_vector_type(32), aligned(4)));
    Register all = *(const Register *)from;
#define WORD_OF_LINES(t) \
    INTS(&to[t][first_line]) = (Ints)__builtin_shufflevector(all, all, t, t + 4, t + 8, t + 12, t + 16, t + 20, t + 24, t + 28)
    WORD_OF_LINES(0), WORD_OF_LINES(1), WORD_OF_LINES(2), WORD_OF_LINES(3);
}

// FP8 that is widened to f16 has no subnormals left, but for e4m3 with an f16 accumulator. That is only shifted, to
// 2^-8 of its value, and C is scaled to match. Those sums never come near a float's limits, so the scale changes no bit.
INLINE Decoding decoding_of(const Product *p, u32 type, u32 lines) {
    int is_gfx11 = p->flags & PRODUCT_GFX11, is_fp8 = element_bits(type) == 8;
    if (!is_fp8) return (Decoding){type, is_gfx11 ? IN_ORDER : GFX12_HALVES, lines, 1 - bias(type)};
    if (p->flags & PRODUCT_NATIVE_FP8) return (Decoding){type, IN_ORDER, lines, 1 - bias(type)};
    return (Decoding){type, is_gfx11 ? GFX11_WIDENED : GFX12_WIDENED, lines, 1 - bias(p->d_type == F16 ? type : F16)};
}

// A WMMA for each 16 of k, with f32 sums. A depth of 8 is padded with +0.
static void product_by_wmma(Machine *m, Work *w, const Product *p, const u32 *a) {
    const u32 *b = a + p->a_words;
    int is_fp8 = element_bits(p->a_type) == 8;
    Adder adder = {p->flags & PRODUCT_GFX11 ? 11 : 12, is_fp8 && p->flags & PRODUCT_NATIVE_FP8 ? 4 : 2, F32};
    FactorWords rows, columns;
    if (p->a_words == 2) __builtin_memset(rows.at[4], 0, 256), __builtin_memset(columns.at[4], 0, 256);
    for (u32 r = 0; r < p->a_words; r++) transpose_into(rows.at + r / 2 * 4, r % 2 * 8, SLOT(a[r]));
    for (u32 r = 0; r < p->a_words / 2; r++) transpose_into(columns.at + r * 4, 0, SLOT(b[r]));
    for (u32 step = 0; step < (is_fp8 ? p->a_words / 2 : 1); step++) {
        const Factor *of_a = factor_of(m, 0, place_of(a[0]) + step, rows.at + 4 * step, decoding_of(p, p->a_type, 16));
        const Factor *of_b = factor_of(m, 1, place_of(b[0]) + step, columns.at + 4 * step, decoding_of(p, p->b_type, 8));
        wmma_tile(adder, of_a, of_b, w->tile, w->spare, 8);
    }
}

static void float_product(Machine *m, Work *w, const Product *p, const u32 *a) {
    int is_wmma = !(p->flags & PRODUCT_HOPPER) && p->a_type != TF32;
    if (p->c_type == F16) EACH(i, 128) w->tile[i] = widen(F16, w->tile_words[i]);
    else EACH(i, 128) w->tile[i] = as_float(w->tile_words[i]);
    if (is_wmma) {
        product_by_wmma(m, w, p, a);
    } else {
        decode_factors(m, w, p, a);
        if (p->flags & PRODUCT_HOPPER) hopper_product(w, p->a_type, p->c_type, p->d_type);
        else fused_product(w);
    }
    if (p->d_type == F16) EACH(i, 128) w->tile_words[i] = narrow(F16, RN, w->tile[i]);
    else if (is_wmma) EACH(i, 128) w->tile_words[i] = float_bits(w->tile[i]);
    else EACH(i, 128) w->tile_words[i] = narrow(F32, RN, w->tile[i]);
}

// Every m16n8 shape.
void mma(Machine *m, const u32 *o) {
    const Product *p = (const Product *)o;
    Work *w = (Work *)m->scratch;
    u32 d_words = p->d_type == F16 ? 2 : 4, c_words = p->c_type == F16 ? 2 : 4;
    const u32 *d = (const u32 *)(p + 1), *a = d + d_words, *c = a + p->a_words * 3 / 2;
    if (!is_whole_warp(m)) return;
    if (m->unset && !stays_set(m, d, d_words, p->a_words * 3 / 2 + c_words)) {
        gather_factors(w, p, m->unset, a);
        gather_tile(w, p, m->unset, c);
        spread_unset(w, 2 * p->a_words, 8);
        scatter_mma(w, p, m->unset, d);
    }
    gather_tile(w, p, m->values, c);
    if (p->a_type == B1) count_bits(m, w, p, a);
    else if (p->d_type == S32) integer_product(m, w, p, a);
    else float_product(m, w, p, a);
    scatter_mma(w, p, m->values, d);
}

// The first operands of `mma_f64`. The slots of D, A, B and C follow, two for each double.
typedef struct { u32 rows, depth, rounding, is_hopper; } DoubleProduct;

INLINE u64 double_at(const u8 *slots, const u32 *matrix, u32 element, u32 lane) {
    return wide(WORDS(slots, matrix[2 * element])[lane], WORDS(slots, matrix[2 * element + 1])[lane]);
}

// A chain of fused multiply-adds. Lane 4g + t holds k = t, t + 4, ... of rows g and g + 8, and of B's column g.
void mma_f64(Machine *m, const u32 *o) {
    const DoubleProduct *p = (const DoubleProduct *)o;
    u32 bands = p->rows / 8, of_b = p->depth / 4, of_a = bands * of_b, sums = 2 * bands;
    const u32 *d = (const u32 *)(p + 1), *a = d + 2 * sums, *b = a + 2 * of_a, *c = b + 2 * of_b;
    u64 results[4][32];
    if (!is_whole_warp(m)) return;
    int has_unset = m->unset && !stays_set(m, d, 2 * sums, 2 * (of_a + of_b + sums));
    for (int is_unset = 0; is_unset <= has_unset; is_unset++) {
        u8 *slots = is_unset ? m->unset : m->values;
        for (u32 i = 0; i < sums; i++)
            for (u32 l = 0; l < 32; l++) {
                u64 sum = double_at(slots, c, i, l);
                for (u32 k = 0; k < p->depth; k++) {
                    u64 x = double_at(slots, a, k / 4 * bands + i / 2, l / 4 * 4 + k % 4);
                    u64 y = double_at(slots, b, k / 4, (l % 4 * 2 + i % 2) * 4 + k % 4);
                    sum = is_unset ? -(u64)((x | y | sum) != 0) : double_fma(p->rounding | (p->is_hopper ? HOPPER : 0), x, y, sum);
                }
                results[i][l] = sum;
            }
        for (u32 i = 0; i < 2 * sums; i++) EACH_LANE WORDS(slots, d[i])[l] = results[i / 2][l] >> i % 2 * 32;
    }
}

// The first operands of `mma_fourfold`. A lane holds all four k of one line of a factor, or else one k of four lines.
typedef struct { u32 a_holds_line, b_holds_line, is_c_half, is_d_half; } Fourfold;

INLINE u32 half_at(const u8 *slots, const u32 *matrix, u32 element, u32 lane) {
    return (u16)(WORDS(slots, matrix[element / 2])[lane] >> element % 2 * 16);
}

// Lanes `first` to `first + 3` have lines 0 to 3, and the lanes 16 above them the rest.
INLINE u32 fourfold_factor(const u8 *slots, const u32 *matrix, int holds_line, u32 first, u32 line, u32 k) {
    return half_at(slots, matrix, holds_line ? k : line % 4, first + line / 4 * 16 + (holds_line ? line % 4 : k));
}

INLINE u32 fourfold_addend(const u8 *slots, const u32 *c, int is_half, u32 first, u32 row, u32 column) {
    if (is_half) return half_at(slots, c, column, first + row / 4 * 16 + row % 4);
    return WORDS(slots, c[(column & 5) | (row & 2)])[first + row / 4 * 16 + (column & 2) + (row & 1)];
}

// m8n8k4 on halves is four products. An H100 has no tensor instruction for it: it sums runs of k in f32, and
// adds each to C. A run is all four k, or two if D is f16.
void mma_fourfold(Machine *m, const u32 *o) {
    const Fourfold *p = (const Fourfold *)o;
    u32 d_words = p->is_d_half ? 4 : 8, results[8][32];
    const u32 *d = (const u32 *)(p + 1), *a = d + d_words, *b = a + 2, *c = b + 2;
    if (!is_whole_warp(m)) return;
    int has_unset = m->unset && !stays_set(m, d, d_words, p->is_c_half ? 8 : 12);
    for (int is_unset = 0; is_unset <= has_unset; is_unset++) {
        u8 *slots = is_unset ? m->unset : m->values;
        for (u32 i = 0; i < 8; i++)
            for (u32 l = 0; l < 32; l++) {
                u32 row = l / 16 * 4 + (p->is_d_half ? l % 4 : (i & 2) | (l & 1)), column = p->is_d_half ? i : (i & 5) | (l & 2);
                u32 addend = fourfold_addend(slots, c, p->is_c_half, l & 12, row, column), any = addend;
                float sum = p->is_c_half ? widen(F16, addend) : as_float(addend), run = -0.0f;
                for (u32 k = 0; k < 4; k++) {
                    u32 x = fourfold_factor(slots, a, p->a_holds_line, l & 12, row, k);
                    u32 y = fourfold_factor(slots, b, p->b_holds_line, l & 12, column, k);
                    run += widen(F16, x) * widen(F16, y);  // the product is exact
                    if (k == 3 || (k == 1 && p->is_d_half)) sum += run, run = -0.0f;
                    any |= x | y;
                }
                results[i][l] = is_unset ? -(any != 0) : p->is_d_half ? narrow(F16, RN, sum) : narrow(F32, RN, sum);
            }
        for (u32 i = 0; i < d_words; i++)
            EACH_LANE WORDS(slots, d[i])[l] = p->is_d_half ? (u16)results[2 * i][l] | results[2 * i + 1][l] << 16 : results[i][l];
    }
}

// The operands are a WmmaForm, and then the slots of D, A, B and C.
void wmma(Machine *m, const u32 *o) {
    const WmmaForm *form = (const WmmaForm *)o;
    const u32 *d = (const u32 *)(form + 1), *a = d + sum_words(form);
    if (!is_whole_warp(m)) return;
    for (u32 r = 0; form->generation == 11 && r < 2 * form->words; r++) {
        const u32 *words = SLOT(a[r]);
        u32 differing = lanes_where(INTS(words) != INTS(words + 16)) | lanes_where(INTS(words + 8) != INTS(words + 24)) << 8;
        if (differing) return fault(m, FAULT_WMMA_HALVES, __builtin_ctz(differing), r / form->words, r % form->words);
    }
    if (m->unset && !stays_set(m, d, sum_words(form), 2 * form->words + sum_words(form))) wave_wmma_unset(m, form, d);
    wave_wmma(m, form, d);
}
