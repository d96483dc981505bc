// A wave's 16 rows of a matrix, and products of them. docs/swin-templates.md has the layout.
//
// Lane (h, r) holds row r. Columns go by position, their byte in a stored token: of tile t, a lane has positions
// 16t + 8h to 16t + 8h + 7. Those are also the k that it gives to a product, so a result is the next operand as it is.
#pragma once
#include <splice/all.h>

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)
#define LOOP(i, count) _Pragma("nounroll") for (int i = 0; i < (count); ++i)

namespace swin {
using namespace splice;

using Tile = Vector<f16, 8>;
using Quad = Vector<u32, 4>;
using Codes = Vector<u32, 2>;  // a tile as e4m3

template <class T, int N> struct Array {
    T items[N];
    SPLICE_FN T &operator[](int i) { return items[i]; }
    SPLICE_FN const T &operator[](int i) const { return items[i]; }
};
template <int N, class Make> SPLICE_FN auto array_of(Make make) {
    Array<decltype(make(0)), N> made;
    EACH(i, N) made[i] = make(i);
    return made;
}
template <int Columns> using Row = Array<Tile, Columns / 16>;
constexpr u32 larger(u32 a, u32 b) { return a > b ? a : b; }

template <Space S> using Bytes = __attribute__((address_space(S))) u8 *;
template <class T> SPLICE_FN auto &at(Bytes<GLOBAL> place) { return *(__attribute__((address_space(GLOBAL))) T *)place; }
template <class T> SPLICE_FN auto &at(Bytes<SHARED> place) { return *(__attribute__((address_space(SHARED))) T *)place; }

SPLICE_FN u32 lane() { return __builtin_amdgcn_workitem_id_x() & 31; }
SPLICE_FN u32 lane_row() { return lane() & 15; }
SPLICE_FN u32 half_wave() { return lane() >> 4; }

// The position in a result tile of the column that this lane gives to a product.
SPLICE_FN u32 lane_position() { return SPLICE_GENERATION == 11 ? lane_row() >> 1 | (lane() & 1) << 3 : lane_row(); }
constexpr int position_of(int channel) {
    return (channel & ~31) | (channel & 1) | (channel & 6) << 1 | (channel & 8) << 1 | (channel & 16) >> 3;
}

// For what LLVM would otherwise do one half at a time.
template <class Change> SPLICE_FN Tile by_pairs(Tile x, Change change) {
    Quad words = SPLICE_AS(Quad, x);
    EACH(i, 4) words[i] = SPLICE_AS(u32, change(SPLICE_AS(f16x2, u32(words[i]))));
    return SPLICE_AS(Tile, words);
}

// ---- Quantising

// What is known of the values, which saves clamping them.
enum Range { ANY, SMALL_IF_NEGATIVE, ZERO_TO_ONE };

SPLICE_FN Codes codes_of(Tile x) {
    Quad pairs = SPLICE_AS(Quad, x);
    return {encode4(pairs[0], pairs[1]), encode4(pairs[2], pairs[3])};
}
SPLICE_FN Codes stored(Codes codes) { return {positive_nans(codes[0]), positive_nans(codes[1])}; }
SPLICE_FN Tile values_of(Codes codes) {
    return SPLICE_AS(Tile, Quad{widen<e4m3, false>(codes[0]), widen<e4m3, true>(codes[0]),
                                widen<e4m3, false>(codes[1]), widen<e4m3, true>(codes[1])});
}

#if SPLICE_NATIVE_FP8

using Quantised = Codes;
extern "C" __attribute__((device, const)) f16x2 least_or_nan(f16x2, f16x2) __asm("llvm.minimum.v2f16");

SPLICE_FN Quantised from_codes(Codes codes) { return codes; }
SPLICE_FN Fp8Operand operand(Quantised q) { return {q}; }

template <Range Known> SPLICE_FN Quantised quantise(Tile x) {
    if (Known == ANY) return codes_of(x);
    if (Known == SMALL_IF_NEGATIVE) x = by_pairs(x, [](f16x2 pair) { return least_or_nan(pair, 448); });
    auto wide = array_of<8>([&](int i) { return widened(x[i]); });
    Codes codes;
    EACH(i, 2) {
        // The first conversion keeps half of a word. Giving it one that is about to die saves a move.
        u32 low = __builtin_amdgcn_cvt_pk_fp8_f32(wide[4 * i], wide[4 * i + 1], SPLICE_AS(u32, wide[4 * i]), false);
        codes[i] = __builtin_amdgcn_cvt_pk_fp8_f32(wide[4 * i + 2], wide[4 * i + 3], low, true);
    }
    return codes;
}

#else

using Quantised = Quad;  // f16 of 2^-8 the code's value

SPLICE_FN Quantised from_codes(Codes codes) {
    return {widen_scaled<false>(codes[0]), widen_scaled<true>(codes[0]), widen_scaled<false>(codes[1]), widen_scaled<true>(codes[1])};
}
SPLICE_FN Fp8Operand operand(Quantised q) { return widened_operand(q[0], q[1], q[2], q[3]); }

template <Range Known> SPLICE_FN Quantised quantise(Tile x) {
    Quad words = SPLICE_AS(Quad, x);
    EACH(i, 4) words[i] = round_scaled<Known == ZERO_TO_ONE>(words[i]);
    return words;
}

#endif

// ---- Steps: 16 rows or columns by 32 k, the unit after which an accumulator is rounded

using Share = Array<Quantised, 2>;  // a lane's part of a step
struct Step { Fp8Operand low, high; };
constexpr u32 STEP_BYTES = 32 * sizeof(Share);

template <Range Known = ANY> SPLICE_FN Share share_of(Tile low, Tile high) { return {quantise<Known>(low), quantise<Known>(high)}; }
SPLICE_FN Step step_of(Share share) { return {operand(share[0]), operand(share[1])}; }
template <Range Known = ANY, int Tiles> SPLICE_FN auto steps_of(const Array<Tile, Tiles> &x) {
    return array_of<Tiles / 2>([&](int k) { return step_of(share_of<Known>(x[2 * k], x[2 * k + 1])); });
}

// In memory a step is as the packed weights have it: 16-byte loads, side by side across the lanes.
template <class Place> SPLICE_FN Step load_step(Place step) {
#if SPLICE_NATIVE_FP8
    Quad words = at<Quad>(step + 16 * lane());
    return {{words.lo}, {words.hi}};
#elif SPLICE_GENERATION == 11
    auto part = [&](int i) -> Quad { return at<Quad>(step + 16 * lane_row() + 256 * i); };
    auto both = [&](int i) { return __builtin_shufflevector(part(i), part(i + 1), 0, 1, 2, 3, 4, 5, 6, 7); };
    return {{both(0)}, {both(2)}};
#else
    return {{at<Quad>(step + 16 * lane())}, {at<Quad>(step + 16 * lane() + 512)}};
#endif
}

SPLICE_FN void store_half_step(Bytes<SHARED> step, u32 half, Quantised q, u32 row = lane_row()) {
#if SPLICE_NATIVE_FP8
    at<Codes>(step + 16 * (16 * half_wave() + row) + 8 * half) = q;
#elif SPLICE_GENERATION == 11
    EACH(i, 2) at<Codes>(step + 16 * row + 8 * half_wave() + 512 * half + 256 * i) = i ? q.odd : q.even;
#else
    at<Quad>(step + 16 * (16 * half_wave() + row) + 512 * half) = q;
#endif
}

// ---- Products

// Nothing is scheduled across this. Left free, the compiler loads so far ahead that few waves fit on a SIMD.
SPLICE_FN void finish_here() { __builtin_amdgcn_sched_barrier(0); }

constexpr int SHIFT = SPLICE_NATIVE_FP8 ? 0 : 16;  // widened operands leave the sums at 2^-16 of their value

SPLICE_FN Sums sums_of(Step rows, Step columns, Sums sums) {
    return wmma_fp8(rows.high, columns.high, wmma_fp8(rows.low, columns.low, sums));
}

// The first step of a product. A seed is zero, or a bias that the packing has made into sums.
SPLICE_FN Tile start(Step rows, Step columns, Sums seed = 0) {
    return SPLICE_AS(Tile, from_sums<4, SHIFT>(sums_of(rows, columns, seed)));
}

SPLICE_FN Tile accumulate(Step rows, Step columns, Tile sum) {
    if constexpr (!MIX) return start(rows, columns, to_sums<SHIFT>(SPLICE_AS(Words<4>, sum)));
    // One v_fma_mix an element, in place of two conversions. A factor that LLVM knew to be 1 would make it an add.
    Sums products = sums_of(rows, columns, 0);
    EACH(i, 8) sum[i] = f16(__builtin_fmaf(products[i], fenced(1 << SHIFT), sum[i]));
    return sum;
}

// Tile t of rows x matrix, for a matrix of [tile][step].
template <int Steps, class Place> SPLICE_FN Tile product(const Array<Step, Steps> &rows, Place matrix, u32 t, Sums seed = 0) {
    Place tile = matrix + t * Steps * STEP_BYTES;
    Tile sum = start(rows[0], load_step(tile), seed);
    EACH(k, Steps - 1) sum = accumulate(rows[k + 1], load_step(tile + (k + 1) * STEP_BYTES), sum);
    return sum;
}

// Tiles that a loop adds products to. As separate halves they take twice the registers, but are not packed on every pass.
template <int Tiles> struct Running {
    f16 values[Tiles][8];

    SPLICE_FN explicit Running(const Array<Tile, Tiles> &first) { EACH(t, Tiles) set(t, first[t]); }
    template <class Columns> SPLICE_FN void add(Step rows, Columns columns) {
        EACH(t, Tiles) set(t, accumulate(rows, columns(t), (*this)[t]));
    }
    SPLICE_FN void set(int t, Tile x) { EACH(i, 8) values[t][i] = x[i]; }
    SPLICE_FN Tile operator[](int t) const {
        Tile x;
        EACH(i, 8) x[i] = values[t][i];
        return x;
    }
};

// Tile t of a packed vector, as every row: of f16, or of sums.
SPLICE_FN Tile vector_tile(Bytes<GLOBAL> vector, u32 t) { return at<Tile>(vector + 32 * t + 16 * half_wave()); }
SPLICE_FN Sums seed_tile(Bytes<GLOBAL> vector, u32 t) { return at<Sums>(vector + 64 * t + 32 * half_wave()); }

// In both halves of the result, added in the order of NVIDIA's fragments and shuffles.
template <int Tiles> SPLICE_FN f16x2 row_sum(const Array<Tile, Tiles> &x) {
    Vector<f16, 4> parity[2];
    EACH(t, Tiles) {
        Vector<f16, 4> pairs = x[t].s0145 + x[t].s2367;
        parity[t % 2] = t < 2 ? pairs : parity[t % 2] + pairs;
    }
    Vector<f16, 4> quads = parity[0] + parity[1];
    f16x2 sum = quads.lo + quads.hi;
    sum += SPLICE_AS(f16x2, hardware_xor<16>(SPLICE_AS(u32, sum)));
    return sum + sum.yx;
}

}  // namespace swin
