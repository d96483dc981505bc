// The encoder stage: the block, the 2x2 merge, and the head with its filter and three surfaces.
#pragma once
#include <swin/block.h>
#include <swin/pixels.h>

namespace swin {

constexpr u32 CELLS_BYTES = 4 * STEPS * STEP_BYTES;
constexpr u32 LDS_BYTES = larger(BLOCK_LDS_BYTES, CELLS_BYTES + Handover<1>::BYTES);

// Row r is the cell (r % 4, r / 4), with its four tokens side by side. Each of two waves makes half of the columns.
SPLICE_FN void merge(const Parameters &p, const Window &window, Bytes<GLOBAL> weights, Bytes<SHARED> cells) {
    constexpr int tiles = MERGED_WIDTH / 32;
    Extent size = window.size.halved();
    Point cell = halved(window.origin) + Point{int(lane_row() % 4), int(lane_row() / 4)};
    auto tile = [&](int i) { return 2 * i + window.wave % 2; };
    auto columns = [&](int i, int k) { return load_step(weights + packed::WM + (tile(i) * 4 * STEPS + k) * STEP_BYTES); };
    Step first = load_step(cells);
    Running<tiles> merged(array_of<tiles>([&](int i) { return start(first, columns(i, 0), seed_tile(weights + packed::BM, tile(i))); }));
    LOOP(k, 4 * STEPS - 1) merged.add(load_step(cells + (k + 1) * STEP_BYTES), [&](int i) { return columns(i, k + 1); });
    auto codes = array_of<tiles>([&](int i) { return stored(codes_of(merged[i])); });
    if (size.holds(cell)) EACH(i, tiles) size.codes(p.merged, cell, tile(i)) = codes[i];
}

template <u32 Mask> SPLICE_FN f16 plus_neighbour(f16 value) {
    return value + SPLICE_AS(f16, u16(hardware_xor<Mask>(SPLICE_AS(u16, value))));
}

SPLICE_FN void split_colour(const Parameters &p, const Window &window, const Array<f16, 16> &logits) {
    Extent size = window.size;
    Point pixel = window.origin + window.own_pixel(), cell = halved(window.origin) + halved(window.own_pixel());
    auto weights = filter_weights(logits);
    auto taps = array_of<9>([&](int i) { return fetch(p.colour, tap(pixel, i, size)); });
    Colour detail, coarse, reduced;
    EACH(c, 3) {
        f16 chains[2] = {0, 0};
        EACH(i, 8) chains[i % 2] = __builtin_fmaf16(taps[i][c], weights[i], chains[i % 2]);
        f16 filtered = __builtin_fmaf16(taps[8][c], weights[8], chains[0] + chains[1]);
        detail[c] = sigmoid(logits[9 + c]) * filtered;
        coarse[c] = filtered - detail[c];
        reduced[c] = plus_neighbour<8>(plus_neighbour<1>(coarse[c] * f16(0.25)));
    }
    if (size.holds(pixel)) {
        store_colour(p.coarse, pixel, coarse);
        store_colour(p.detail, pixel, detail);
    }
    if (((lane() & 9) == 0) & size.halved().holds(cell)) store_colour(p.reduced, cell, reduced);
}

SPLICE_FN void stage(const Parameters &p, Bytes<SHARED> lds) {
    Window window(p);
    Point own = window.own_token(), pixel = window.origin + own;
    Bytes<GLOBAL> weights = packed_weights();
    auto input = [&](Point token) {
        return array_of<TILES>([&](int t) { return values_of(window.size.codes(p.input, window.size.mirrored(window.origin + token), t)); });
    };
    Row<WIDTH> y = block<false>(window, input, weights, lds);

    auto codes = array_of<TILES>([&](int t) { return codes_of(y[t]); });
    if (window.size.holds(pixel)) EACH(t, TILES) window.size.codes(p.tokens, pixel, t) = stored(codes[t]);
    Bytes<SHARED> quarter = lds + (2 * (own.y & 1) + (own.x & 1)) * STEPS * STEP_BYTES;
    EACH(t, TILES) store_half_step(quarter + t / 2 * STEP_BYTES, t % 2, from_codes(codes[t]), 4 * (own.y >> 1) + (own.x >> 1));

    Tokens tokens = array_of<STEPS>([&](int k) { return step_of({from_codes(codes[2 * k]), from_codes(codes[2 * k + 1])}); });
    Handover<1> logits{window, lds + CELLS_BYTES};
    logits.give(0, product(tokens, weights + packed::WH, 0, seed_tile(weights + packed::BH, 0)));
    block_barrier();
    if (window.has_border()) merge(p, window, weights, lds);
    else split_colour(p, window, logits.take());
}

}  // namespace swin
