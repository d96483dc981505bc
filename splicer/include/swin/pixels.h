// The stages' last step, one pixel a lane: a predicted 3x3 filter, and the images.
#pragma once
#include <splice/surface.h>
#include <splice/texture.h>
#include <swin/window.h>

namespace swin {

constexpr f32 LOG2_E = 1.4426950216293335f;
using Colour = Array<f16, 3>;

// The first 16 N positions of each token pass through LDS, from the two lanes that hold them to the pixel's own.
template <int N> struct Handover {
    static constexpr u32 BYTES = 64 * N * 2 * sizeof(Tile);
    const Window &window;
    Bytes<SHARED> lds;

    SPLICE_FN auto &part(Point token, u32 i) const { return at<Tile>(lds + sizeof(Tile) * (64 * i + 8 * token.y + token.x)); }
    SPLICE_FN void give(int t, Tile values) const { part(window.own_token(), 2 * t + half_wave()) = values; }
    SPLICE_FN Array<f16, 16 * N> take() const {
        auto parts = array_of<2 * N>([&](int i) -> Tile { return part(window.own_pixel(), i); });
        return array_of<16 * N>([&](int position) -> f16 { return parts[position / 8][position % 8]; });
    }
};

SPLICE_FN f16 sigmoid(f16 v) { return narrowed(__builtin_amdgcn_rcpf(__builtin_amdgcn_exp2f(widened(v) * -LOG2_E) + 1)); }

// The softmax of the first nine.
template <int N> SPLICE_FN Array<f16, 9> filter_weights(const Array<f16, N> &logits) {
    f16 largest = logits[0];
    EACH(i, 8) largest = __builtin_fmaxf16(largest, logits[i + 1]);
    auto e = array_of<9>([&](int i) { return __builtin_amdgcn_exp2f(widened(logits[i] - largest) * LOG2_E); });
    f16 factor = narrowed(__builtin_amdgcn_rcpf((e[0] + e[1]) + (e[2] + e[3]) + (e[4] + e[5]) + (e[6] + e[7]) + e[8]));
    return array_of<9>([&](int i) -> f16 { return narrowed(e[i]) * factor; });
}

// A pixel's 3x3 neighbours by rows, turned back at the image's edge.
SPLICE_FN Point tap(Point pixel, int i, Extent size) {
    auto inside = [](int v, int n) { return v < 0 ? 1 : v >= n ? n - 2 : v; };
    return {inside(pixel.x + i % 3 - 1, size.width), inside(pixel.y + i / 3 - 1, size.height)};
}

SPLICE_FN Colour colour_of(Quad texel) {
    return array_of<3>([&](int c) { return narrowed(image::float_of(texel[c])); });
}
SPLICE_FN Colour fetch(u64 texture, Point p) { return colour_of(image::fetch(texture, p.x, p.y)); }

SPLICE_FN void store_colour(u64 surface, Point p, Colour colour) {
    Codes pixel = SPLICE_AS(Codes, Vector<f16, 4>{colour[0], colour[1], colour[2], 1});
    image::store_raw<8>(surface, 8 * p.x, p.y, Quad{pixel.x, pixel.y, 0, 0});
}

}  // namespace swin
