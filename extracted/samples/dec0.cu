// Our stand-in for the denoiser's last decoder layer, not NVIDIA's kernel: 32 channels, one warp a window.
// It follows preset E, or preset D when compiled with -DPRESET_D.
#include "expand.cuh"
#include "pixels.cuh"

struct Params {
    Extent size;
    const u8* input;
    u64 unused_16;
    const u8* skip;
    u64 unused_32;
    const u8* weights;
    u8* features;
    u64 unused_56[3];
    u16 shift_x, shift_y;
    u64 reduced, coarse, detail;
    u64 colour;
    u64 unused_120[2];
    float2 uv_scale;
    u64 state;
};
static_assert(sizeof(Params) == 152);

constexpr int WE = 0, BLOCK = 64 * 128 + 2 * 128;
static_assert(BLOCK + BlockLayout<32, 2>::SIZE == 47872);

FN float tanh32(float v) {
    float magnitude = abs32(v);
    if (magnitude < 0.6f) {
        float s = mul32(v, v);
        float p = fma32(0.01573968306183815f, s, -0.05230396240949631f);
        p = fma32(fma32(p, s, 0.13315297663211823f), s, -0.33332768082618713f);
        return fma32(fma32(p, s, 0), v, v);
    }
    float large = fma32(rcp32(add32(exp2_32(mul32(magnitude, 2.885390043258667f)), 1)), -2, 1);
    return copysignf(magnitude >= 9.0109138f ? 1 : large, v);
}

FN ushort4 features(const Pixel<3>& y) {
    u16 first = encode(y.pair[6]), second = encode(y.pair[9]), third = encode(y.pair[10]);
#ifdef PRESET_D
    return {first, u16(second << 8), u16(second >> 8 | third << 8), u16(third >> 8)};
#else
    return {first, second, third, encode(y.pair[11])};
#endif
}

extern "C" __global__ void __launch_bounds__(32) cuda_dldn_engine_swin_dec0_kernel(Params p) {
    __shared__ __align__(16) u8 expanded[100 * 32];
    Window window(p.shift_x, p.shift_y);
    Patch patch{expanded, window};
    auto u = quantize(linear<16>(load_below<2>(p.input, p.size, window), p.weights + WE));
    patch.store(u, [](int k) { return k; }, [](int) { return 0; });
    __syncthreads();
    Values<4, 4> block = swin_block(patch.tokens<6, 1>(0, p.skip, p.size), p.weights + BLOCK);

    EACH(part, 2) {
        int2 at = window.token(pixel_row(part));
        Pixel<3> y = take_pixel<3>(block, part);
        if (!p.size.holds(at)) continue;
        ((ushort4*)p.features)[at.y * p.size.width + at.x] = features(y);

        float state[4];
        EACH(c, 4) state[c] = tanh32(widen(y[14 + c]));
        store_formatted(p.state, at.x, at.y, state);

        Colour colour = blend(y, at, p.size, p.reduced, p.uv_scale, p.coarse), detail = fetch(p.detail, at.x, at.y);
        EACH(c, 3) if (!is_nan(detail.channel[c])) colour.channel[c] = add1(colour.channel[c], detail.channel[c]);
        store_colour(p.colour, at.x, at.y, colour);
    }
}
