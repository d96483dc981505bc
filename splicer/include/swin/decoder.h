// The decoder stage: patch expansion with the skip connection, the block, and the features, state and colour.
#pragma once
#include <swin/block.h>
#include <swin/pixels.h>

namespace swin {

// The expanded tokens of the window and its border, as [tile][10][10][16] codes.
struct Patch {
    static constexpr u32 BYTES = 100 * WIDTH;
    Bytes<SHARED> lds;

    SPLICE_FN auto &codes(Point token, int t) const {
        return at<Codes>(lds + 16 * (10 * token.y + token.x + 11) + 8 * half_wave() + 1600 * t);
    }
};

constexpr u32 LDS_BYTES = larger(BLOCK_LDS_BYTES, larger(Patch::BYTES, Handover<2>::BYTES));

// A wave takes the 5x5 tokens at one place in their 2x2, which all need the same quarter of the matrix.
SPLICE_FN void expand(const Parameters &p, const Window &window, Bytes<GLOBAL> weights, Patch patch) {
    Extent size = window.size.halved();
    Point first = {int(window.wave % 2) - 1, int(window.wave / 2) - 1}, corner = window.origin + first;
    u32 quarter = 2 * (corner.y & 1) + (corner.x & 1);
    EACH(part, 2) {
        u32 index = 16 * part + lane_row(), is_token = index < 25;
        index = is_token ? index : 24;
        Point cell = {int(index % 5), int(index / 5)}, below = size.mirrored(halved(corner) + cell);
        auto rows = array_of<INPUT_WIDTH / 32>([&](int k) {
            return step_of(array_of<2>([&](int i) { return from_codes(size.codes(p.input, below, 2 * k + i)); }));
        });
        auto expanded = array_of<TILES>([&](int i) {
            u32 t = quarter * TILES + i;
            return codes_of(product(rows, weights + packed::WE, t, seed_tile(weights + packed::BE, t)));
        });
        if (is_token) EACH(t, TILES) patch.codes(first + cell + cell, t) = expanded[t];
    }
}

SPLICE_FN f32 hyperbolic_tangent(f32 v) {
    f32 size = __builtin_fabsf(v), square = v * v, series = 0.01573968306183815f;
    for (f32 term : (f32[]){-0.05230396240949631f, 0.13315297663211823f, -0.33332768082618713f, 0})
        series = __builtin_fmaf(series, square, term);
    f32 large = __builtin_fmaf(__builtin_amdgcn_rcpf(__builtin_amdgcn_exp2f(size * 2.885390043258667f) + 1), -2, 1);
    return size < 0.6f ? __builtin_fmaf(series, v, v) : __builtin_copysignf(size >= 9.0109138f ? 1 : large, v);
}

SPLICE_FN Colour blend(const Parameters &p, const Window &window, const Array<f16, 24> &y, Point pixel) {
    auto weights = filter_weights(y);
    Colour filtered = {};
    EACH(i, 9) {
        Point place = tap(pixel, i, window.size);
        u32 u = image::bits_of((place.x + 0.5f) * p.scale_x), v = image::bits_of((place.y + 0.5f) * p.scale_y);
        Colour texel = colour_of(image::sample(p.reduced, u, v));
        EACH(c, 3) filtered[c] = __builtin_fmaf16(texel[c], weights[i], filtered[c]);
    }
    f16 gate = sigmoid(y[9]);
    Colour coarse = fetch(p.coarse, pixel), detail = fetch(p.detail, pixel);
    return array_of<3>([&](int c) -> f16 {
        f16 mixed = __builtin_fmaf16(coarse[c], 1 - gate, filtered[c] * gate);
        return detail[c] == detail[c] ? mixed + detail[c] : mixed;
    });
}

SPLICE_FN void write_pixel(const Parameters &p, const Window &window, const Array<f16, 32> &by_position, Point pixel) {
    auto y = array_of<24>([&](int channel) { return by_position[position_of(channel)]; });
    Tile features = PRESET == 'D' ? Tile{y[12], y[13], 0, y[18], y[19], y[20], y[21], 0}
                                  : Tile{y[12], y[13], y[18], y[19], y[20], y[21], y[22], y[23]};
    at<Codes>(Bytes<GLOBAL>(p.features) + 8 * (pixel.y * p.width + pixel.x)) = stored(codes_of(features));

    Quad state;
    EACH(c, 4) state[c] = image::bits_of(hyperbolic_tangent(widened(y[14 + c])));
    image::store_formatted(p.state, pixel.x, pixel.y, state);
    store_colour(p.colour, pixel, blend(p, window, y, pixel));
}

SPLICE_FN void stage(const Parameters &p, Bytes<SHARED> lds) {
    Window window(p);
    Bytes<GLOBAL> weights = packed_weights();
    Patch patch{lds};
    expand(p, window, weights, patch);
    block_barrier();
    auto input = [&](Point token) {
        return array_of<TILES>([&](int t) {
            return values_of(patch.codes(token, t)) + values_of(window.size.codes(p.skip, window.size.mirrored(window.origin + token), t));
        });
    };
    Row<WIDTH> y = block<true>(window, input, weights, lds);

    Handover<2> channels{window, lds};
    EACH(t, 2) channels.give(t, y[t]);
    block_barrier();
    Point pixel = window.origin + window.own_pixel();
    if (!window.has_border() && window.size.holds(pixel)) write_pixel(p, window, channels.take(), pixel);
}

}  // namespace swin
