// NVIDIA's mma and AMD's WMMA. Fragments are gathered into plain matrices, which both then step through alike.
#include "floats.h"

// The first operands of every routine here. The slots of D, A, B and C follow.
typedef struct { u32 a_type, b_type, c_type, d_type, a_words, flags; } Product;

typedef double Four __attribute__((ext_vector_type(4)));

// A factor: for each k, the 16 rows of A or the columns of B. Every value is a multiple of `grain`.
typedef struct {
    _Alignas(64) u32 words[8][16];
    double values[64][16];
    float largest, grain;
} Factor;

typedef struct {
    Factor a, b;
    _Alignas(64) double sums[16][16];  // by column, then row, as the next two are
    float tile[16][16], addend[16][16];
    u32 words[16][16];
    s32 a_exponents[16][16], b_exponents[16][16];
} Work;

_Static_assert(sizeof(Work) <= sizeof((Machine *)0)->scratch, "the scratch area is too small");

INLINE int element_bits(int type) {
    return type == TF32 ? 32 : type == F16 || type == BF16 ? 16 : type == S4 || type == U4 ? 4 : 8;
}

INLINE float element(int type, u32 word) {
    int spare = 32 - element_bits(type);
    if (type == S8 || type == S4) return (s32)(word << spare) >> spare;
    return type == U8 || type == U4 ? (s32)(word << spare >> spare) : widen(type, word);
}

INLINE void decode_as(Factor *f, int type, u32 word_rows, u64 width) {
    u32 largest = 0, below_grain = ALL, per_word = 32 / element_bits(type);
    for (u32 k = 0; k < word_rows * per_word; k++) {
        const u32 *words = f->words[k / per_word];
        u32 shift = k % per_word * element_bits(type);
#pragma clang loop vectorize(assume_safety) vectorize_width(8) unroll(disable)
        for (u64 i = 0; i < width; i++) {
            float x = element(type, words[i] >> shift);
            f->values[k][i] = x;
            if (type == E4M3) continue;
            u32 size = float_bits(x) & 0x7fffffff;
            size = size < 0x7f800000 ? size : 0;
            u32 lowest_bit = float_bits(as_float(size) - as_float(size & (size - 1)));  // or a little less
            largest = MAX(largest, size), below_grain = MIN(below_grain, lowest_bit - 1);
        }
    }
    f->largest = type == E4M3 ? 448 : as_float(largest);
    f->grain = type == E4M3 ? 0x1p-9f : as_float(below_grain + 1);
}

#define DECODE(type) case type: return width == 8 ? decode_as(f, type, word_rows, 8) : decode_as(f, type, word_rows, 16)

static void decode(Factor *f, int type, u32 word_rows, u32 width) {
    switch (type) {
        DECODE(E4M3); DECODE(F16);
    case E5M2: return decode_as(f, E5M2, word_rows, width);
    case BF16: return decode_as(f, BF16, word_rows, width);
    default: return decode_as(f, type, word_rows, width);
    }
}

// Sums that start from -0 keep the sign of zero that IEEE addition gives.
static void multiply(Work *w, u32 first, u32 depth, u32 columns, double start) {
#pragma clang fp contract(fast)  // the products are exact, so fusing changes nothing
    for (u32 n = 0; n < columns; n += 2) {
        Four sums[2][4];
#pragma unroll
        for (int i = 0; i < 8; i++) sums[i / 4][i % 4] = start;
        for (u64 k = first; k < first + depth; k++)
#pragma unroll
            for (int i = 0; i < 8; i++) sums[i / 4][i % 4] += ((const Four *)w->a.values[k])[i % 4] * w->b.values[k][n + i / 4];
        __builtin_memcpy(w->sums[n], sums, sizeof sums);
    }
}

OUTLINE float exact_element(const Work *w, u32 first, u32 depth, u32 n, u32 row) {
    ExactSum sum = {0};
    add_product(&sum, w->tile[n][row], 1);
    for (u32 k = first; k < first + depth; k++) add_product(&sum, w->a.values[k][row], w->b.values[k][n]);
    return odd_value(&sum);
}

// One step under `amd`: 16 exact products and the tile, rounded once. Missing products are +0.
//
// Doubles nearly always hold the products' sum exactly. When they may not, their error is bounded, and only an
// element whose rounding that error could change is summed again exactly.
static void amd_step(Work *w, u32 first, u32 depth, u32 columns) {
    double bound = 16.0 * w->a.largest * w->b.largest, *sums = w->sums[0];
    float *tile = w->tile[0];
    multiply(w, first, depth, columns, depth < 16 ? 0.0 : -0.0);
    if (bound <= 0x1p53 * w->a.grain * w->b.grain) {
        float *rounded = (float *)w->words;
        u64 lost = 0;
#pragma clang loop vectorize(assume_safety)
        for (u64 i = 0; i < 16 * columns; i++) {
            double total = sums[i] + tile[i];
            lost |= -(u64)(total - sums[i] != tile[i]) | -(u64)(total - tile[i] != sums[i]);
            rounded[i] = total;
        }
        if (!lost) return (void)__builtin_memcpy(tile, rounded, columns * sizeof w->tile[0]);
        for (u64 i = 0; i < 16 * columns; i++) tile[i] = odd_sum(sums[i], tile[i]);
        return;
    }
    for (u32 i = 0; i < 16 * columns; i++) {
        double total = sums[i] + tile[i], error = (bound + __builtin_fabs(total)) * 0x1p-48;
        int is_sure = !is_finite(total) || float_bits(total - error) == float_bits(total + error);
        float exact = is_sure ? total : exact_element(w, first, depth, i / 16, i % 16);
        tile[i] = exact == 0 && total == 0 && !float_bits(exact) ? total : exact;
    }
}

INLINE s32 exponent_of(double x, s32 least) { return x == 0 ? -4096 : MAX((s32)(double_bits(x) << 1 >> 53) - 1023, least); }

// One step of an H100's tensor core: each term is cut to 25 bits below the largest exponent, and then they are added.
static void hopper_step(Work *w, const u8 *ks, u32 depth, s32 least_exponent, int c_type, int d_type) {
    for (u32 k = 0; k < depth; k++)
        for (int i = 0; i < 16; i++) {
            w->a_exponents[k][i] = exponent_of(w->a.values[ks[k]][i], least_exponent);
            w->b_exponents[k][i] = exponent_of(w->b.values[ks[k]][i], least_exponent);
        }
    for (int n = 0; n < 8; n++) {
        s32 top[16];
        double scale[16], sum[16];
        for (int i = 0; i < 16; i++) top[i] = MAX(exponent_of(w->tile[n][i], 1 - bias(c_type)), -400);
        for (u32 k = 0; k < depth; k++)
            for (int i = 0; i < 16; i++) top[i] = MAX(top[i], w->a_exponents[k][i] + w->b_exponents[k][n]);
        for (int i = 0; i < 16; i++) scale[i] = power_of_two(25 - MIN(top[i], 400)), sum[i] = __builtin_trunc(w->tile[n][i] * scale[i]);
        for (u32 k = 0; k < depth; k++)
            for (int i = 0; i < 16; i++) sum[i] += __builtin_trunc(w->a.values[ks[k]][i] * w->b.values[ks[k]][n] * scale[i]);
        for (int i = 0; i < 16; i++) sum[i] /= scale[i];
        if (d_type == F16) for (int i = 0; i < 16; i++) w->tile[n][i] = widen(F16, narrow_double(F16, RN, sum[i])) + 0.0f;
        else for (int i = 0; i < 16; i++) w->tile[n][i] = to_float(__builtin_fabs(sum[i]) < 0x1p128 ? RZ : RN, sum[i]) + 0.0f;
    }
}

// An H100 runs FP8 as two f16 steps from zero, over the low and then the high half of each word, and adds C last.
static void hopper_product(Work *w, const Product *p, u32 depth) {
    u8 ks[16];
    if (element_bits(p->a_type) != 8) {
        for (u32 k = 0; k < depth; k++) ks[k] = k;
        return hopper_step(w, ks, depth, 1 - bias(p->a_type), p->c_type, p->d_type);
    }
    __builtin_memcpy(w->addend, w->tile, sizeof w->tile);
    __builtin_memset(w->tile, 0, sizeof w->tile);
    for (u32 half = 0; half < 2; half++) {
        for (u32 k = 0; k < depth / 2; k++) ks[k] = k / 2 * 4 + 2 * half + k % 2;
        hopper_step(w, ks, depth / 2, 1 - bias(F16), p->d_type, p->d_type);
    }
    for (int i = 0; i < 128; i++) ((float *)w->tile)[i] += ((float *)w->addend)[i];
}

// NVIDIA's fragments. Lane 4g + t holds parts of row g or g + 8, or of B's column g.

static void gather_factors(Work *w, const u8 *slots, const u32 *a, const u32 *b, u32 a_words) {
    for (u32 r = 0; r < a_words; r++)
#pragma unroll
        for (int l = 0; l < 32; l++) w->a.words[r / 2 * 4 + l % 4][r % 2 * 8 + l / 4] = ((const u32 *)(slots + a[r]))[l];
    for (u32 r = 0; r < a_words / 2; r++)
#pragma unroll
        for (int l = 0; l < 32; l++) w->b.words[r * 4 + l % 4][l / 4] = ((const u32 *)(slots + b[r]))[l];
}

#define CELL(i, l) w->words[2 * ((l) % 4) + (i) % 2][(i) / 2 * 8 + (l) / 4]

static void gather_tile(Work *w, const u8 *slots, const u32 *c, int type) {
    for (int i = 0; i < 4; i++) {
        const u32 *from = (const u32 *)(slots + c[type == F16 ? i / 2 : i]);
        u32 shift = type == F16 ? i % 2 * 16 : 0, bits = type == F16 ? 0xffff : ALL;
#pragma unroll
        for (int l = 0; l < 32; l++) CELL(i, l) = from[l] >> shift & bits;
    }
}

static void scatter_tile(const Work *w, u8 *slots, const u32 *d, int type) {
    for (int i = 0; i < 4; i += type == F16 ? 2 : 1) {
        u32 *to = (u32 *)(slots + d[type == F16 ? i / 2 : i]);
        if (type == F16) for (int l = 0; l < 32; l++) to[l] = (u16)CELL(i & 2, l) | CELL(i | 1, l) << 16;
        else for (int l = 0; l < 32; l++) to[l] = CELL(i, l);
    }
}

// With the unset bits gathered in place of the values: a result is unset if its row, its column or its C is.
static void spread_unset(Work *w, u32 word_rows, u32 columns) {
    u32 in_row[16] = {0}, in_column[16] = {0};
    for (u32 k = 0; k < word_rows; k++)
        for (int i = 0; i < 16; i++) in_row[i] |= w->a.words[k][i], in_column[i] |= w->b.words[k][i];
    for (u32 n = 0; n < columns; n++)
        for (int i = 0; i < 16; i++) w->words[n][i] = w->words[n][i] | in_row[i] | in_column[n] ? ALL : 0;
}

// The usual case, which needs no gathering. `slots` holds the results and then the inputs.
static int stays_set(Machine *m, const u32 *slots, u32 results, u32 inputs) {
    u32 any = 0;
    for (u32 i = 0; i < inputs; i++) EACH_LANE any |= UNSET(slots[results + i])[l];
    for (u32 i = 0; !any && i < results; i++) __builtin_memset(UNSET(slots[i]), 0, sizeof(Slot));
    return !any;
}

static void integer_product(Work *w, u32 depth, int saturates) {
    multiply(w, 0, depth, 8, 0);
    for (int i = 0; i < 128; i++) {
        s64 total = (s64)((double *)w->sums)[i] + ((s32 *)w->words)[i];
        ((s32 *)w->words)[i] = saturates ? MIN(MAX(total, -0x80000000ll), 0x7fffffff) : total;
    }
}

static void float_product(Work *w, const Product *p, u32 depth) {
    float *tile = w->tile[0];
    u32 *words = w->words[0];
    for (u64 i = 0; i < 128; i += 32) {
        if (p->c_type == F16) EACH_LANE tile[i + l] = widen(F16, words[i + l]);
        else EACH_LANE tile[i + l] = as_float(words[i + l]);
    }
    if (p->flags & PRODUCT_HOPPER) hopper_product(w, p, depth);
    else for (u32 k = 0; k < depth; k += 16) amd_step(w, k, MIN(depth, 16), 8);
    for (u64 i = 0; i < 128; i += 32) {
        if (p->d_type == F16) EACH_LANE words[i + l] = narrow(F16, RN, tile[i + l]);
        else EACH_LANE words[i + l] = narrow(F32, RN, tile[i + l]);
    }
}

static int is_whole_warp(Machine *m) {
    if (m->mask != ALL) fault(m, FAULT_PARTIAL_WARP, __builtin_ctz(m->mask), m->mask, 0);
    return m->mask == ALL;
}

// Every m16n8 shape.
void mma(Machine *m, const u32 *o) {
    const Product *p = (const Product *)o;
    Work *w = (Work *)m->scratch;
    u32 d_words = p->d_type == F16 ? 2 : 4, c_words = p->c_type == F16 ? 2 : 4, word_rows = 2 * p->a_words;
    const u32 *d = (const u32 *)(p + 1), *a = d + d_words, *b = a + p->a_words, *c = b + p->a_words / 2;
    if (!is_whole_warp(m)) return;
    if (m->unset && !stays_set(m, d, d_words, c + c_words - a)) {
        gather_factors(w, m->unset, a, b, p->a_words);
        gather_tile(w, m->unset, c, p->c_type);
        spread_unset(w, word_rows, 8);
        scatter_tile(w, m->unset, d, p->d_type);
    }
    gather_factors(w, m->values, a, b, p->a_words);
    gather_tile(w, m->values, c, p->c_type);
    decode(&w->a, p->a_type, word_rows, 16);
    decode(&w->b, p->b_type, word_rows, 8);
    u32 depth = word_rows * 32 / element_bits(p->a_type);
    if (p->d_type == S32) integer_product(w, depth, p->flags & PRODUCT_SATURATES);
    else float_product(w, p, depth);
    scatter_tile(w, m->values, d, p->d_type);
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

static void gather_wmma(Work *w, const u8 *slots, const u32 *a, u32 words, int is_gfx11) {
    const u32 *b = a + words, *c = b + words;
    for (u32 r = 0; r < words; r++)
        for (int h = 0; h < 2 - is_gfx11; h++) {
            __builtin_memcpy(w->a.words[h * words + r], slots + a[r] + 64 * h, 64);
            __builtin_memcpy(w->b.words[h * words + r], slots + b[r] + 64 * h, 64);
        }
    for (int i = 0; i < 8; i++)
        for (int h = 0; h < 2; h++)
            for (int n = 0; n < 16; n++) w->words[n][is_gfx11 ? 2 * i + h : 8 * h + i] = ((const u32 *)(slots + c[i]))[16 * h + n];
}

static void scatter_wmma(const Work *w, u8 *slots, const u32 *d, int is_gfx11) {
    for (int i = 0; i < 8; i++)
        for (int h = 0; h < 2; h++)
            for (int n = 0; n < 16; n++) ((u32 *)(slots + d[i]))[16 * h + n] = w->words[n][is_gfx11 ? 2 * i + h : 8 * h + i];
}

void wmma(Machine *m, const u32 *o) {
    const Product *p = (const Product *)o;
    Work *w = (Work *)m->scratch;
    const u32 *d = (const u32 *)(p + 1), *a = d + 8;
    u32 word_rows = element_bits(p->a_type) / 2;
    int is_gfx11 = p->a_words == word_rows;  // there, both halves of the wave hold all of k
    if (!is_whole_warp(m)) return;
    for (u32 r = 0; is_gfx11 && r < 2 * p->a_words; r++) {
        u32 differing = 0;
        for (u32 l = 0; l < 16; l++) differing |= SLOT(a[r])[l] != SLOT(a[r])[l + 16] ? 1u << l : 0;
        if (differing) return fault(m, FAULT_WMMA_HALVES, __builtin_ctz(differing), r / p->a_words, r % p->a_words);
    }
    if (m->unset && !stays_set(m, d, 8, 2 * p->a_words + 8)) {
        gather_wmma(w, m->unset, a, p->a_words, is_gfx11);
        spread_unset(w, word_rows, 16);
        scatter_wmma(w, m->unset, d, is_gfx11);
    }
    gather_wmma(w, m->values, a, p->a_words, is_gfx11);
    decode(&w->a, p->a_type, word_rows, 16);
    decode(&w->b, p->b_type, word_rows, 16);
    __builtin_memcpy(w->tile, w->words, sizeof w->tile);
    amd_step(w, 0, 16, 16);
    for (u64 i = 0; i < 256; i += 32) EACH_LANE ((u32 *)w->words)[i + l] = narrow(F32, RN, ((float *)w->tile)[i + l]);
    scatter_wmma(w, m->values, d, is_gfx11);
}
