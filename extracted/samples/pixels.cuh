// The layers' last step, one pixel a lane: a predicted 3x3 filter and its gates.
#pragma once
#include "swin.cuh"

constexpr float LOG2_E = 1.4426950216293335f;

// The first 8N channels of one token.
template <int N> struct Pixel {
    u32 pair[4 * N];
    FN u16 operator[](int channel) const { return half_of(pair[channel / 2], channel % 2); }
};

// Lane (g, t) takes row 32 part + 8t + g, which the four lanes of its quad held a quarter each.
// Where x has fewer rows than that, they repeat.
template <int N, int M, int Columns> FN Pixel<N> take_pixel(const Values<M, Columns>& x, int part) {
    Pixel<N> pixel;
    EACH(n, N) {
        u32* quad = pixel.pair + 4 * n;
        EACH(i, 4) quad[i] = x.pair[(2 * part + i / 2) % M][n][i % 2];
        EACH(i, 2) exchange(quad[2 * i], quad[2 * i + 1], 1);
        EACH(i, 2) exchange(quad[i], quad[i + 2], 2);
    }
    return pixel;
}

FN int pixel_row(int part) { return 32 * part + 8 * (lane() & 3) + (lane() >> 2); }

FN u16 sigmoid(u16 v) { return narrow(rcp32(add32(exp2_32(mul32(widen(v), -LOG2_E)), 1))); }

// The softmax of channels 0 to 8.
struct Filter {
    u16 weight[9];
    template <int N> FN explicit Filter(const Pixel<N>& logits) {
        u16 largest = logits[0];
        EACH(i, 8) largest = max1(largest, logits[i + 1]);
        float e[9];
        EACH(i, 9) e[i] = exp2_32(mul32(widen(sub1(logits[i], largest)), LOG2_E));
        float sum = add32(e[0], e[1]);
        EACH(i, 3) sum = add32(sum, add32(e[2 * i + 2], e[2 * i + 3]));
        u16 factor = narrow(rcp32(add32(sum, e[8])));
        EACH(i, 9) weight[i] = mul1(narrow(e[i]), factor);
    }
};

// Tap i of a pixel: its 3x3 neighbours by rows, turned back at the image's edge.
FN int2 tap(int2 at, int i, Extent size) {
    auto inside = [](int v, int n) { return v < 0 ? 1 : v >= n ? n - 2 : v; };
    return {inside(at.x + i % 3 - 1, size.width), inside(at.y + i / 3 - 1, size.height)};
}

// A decoder's colour: the filtered half-size texture, mixed with the full-size one by channel 9.
template <int N> FN Colour blend(const Pixel<N>& y, int2 at, Extent size, u64 reduced, float2 uv_scale, u64 coarse) {
    Filter filter(y);
    Colour filtered{};
    EACH(i, 9) {
        int2 t = tap(at, i, size);
        Colour texel = sample(reduced, mul32(t.x + 0.5f, uv_scale.x), mul32(t.y + 0.5f, uv_scale.y));
        EACH(c, 3) filtered.channel[c] = fma1(texel.channel[c], filter.weight[i], filtered.channel[c]);
    }
    u16 gate = sigmoid(y[9]), rest = sub1(narrow(1), gate);
    Colour colour = fetch(coarse, at.x, at.y);
    EACH(c, 3) colour.channel[c] = fma1(colour.channel[c], rest, mul1(filtered.channel[c], gate));
    return colour;
}
