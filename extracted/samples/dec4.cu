// Our stand-in for the denoiser's widest decoder layer, not NVIDIA's kernel: 160 channels, eight warps a window.
// Only its shape and first phase follow the real layer. One shared array carries, in turn, the expanded tokens,
// the normalised tokens and the heads' outputs, with a barrier on each side of every write.
#include "expand.cuh"
#include "pixels.cuh"

struct Params {
    Extent size;
    const u8* input;
    u64 unused_16;
    const u8* skip;
    u64 unused_32;
    const u8* weights;
    u8* tokens;
    u64 unused_56[3];
    u16 shift_x, shift_y;
    u64 reduced, coarse;
    u64 unused_104;
    u64 colour;
    u64 unused_120[2];
    float2 uv_scale;
};
static_assert(sizeof(Params) == 144);

constexpr int WARPS = 8, LOGITS = 10;
using Layout = BlockLayout<160, WARPS>;
constexpr int QUARTER = 160 * 160 + 2 * 160, BLOCK = 4 * QUARTER, WH = BLOCK + Layout::SIZE, BH = WH + 160 * 16;
static_assert(BH + 2 * LOGITS == 534804);

// The head's bias has only ten values, and the weight image ends with them.
FN Values<1, 2> load_head_bias(const u8* bias) {
    u32 low = load_word(bias + 4 * (lane() & 3)), high = (lane() & 3) == 0 ? load_word(bias + 16) : 0;
    return {low, low, high, high};
}

extern "C" __global__ void __launch_bounds__(32 * WARPS) cuda_dldn_engine_swin_dec4_kernel(Params p) {
    __shared__ __align__(16) u8 exchanged[WARPS * 64 * 32];
    Window window(p.shift_x, p.shift_y);
    Patch patch{exchanged, window};
    const u8* weights = p.weights + BLOCK;
    int warp = threadIdx.z;

    // Four warps expand, a quarter each. The others branch from here to the middle of the mma region.
    if (warp < 4) {
        auto u = quantize(linear<20>(load_below<5>(p.input, p.size, window), p.weights + QUARTER * warp));
        patch.store(u, [&](int) { return warp; }, [](int k) { return k; });
    }
    __syncthreads();

    // Warps w and w + 4 both carry the 16 tokens from `top`. Six warps normalise 16 of the 96 tokens each.
    int top = 16 * (warp & 3);
    Values<1, 20> residual = add(patch.tokens<1, 5>(top, p.skip, p.size), load_vector<1, 20>(weights + Layout::T0));
    Codes<1, 5> normal{};
    if (warp < 6) normal = quantize(normalize(patch.tokens<1, 5>(16 * warp, p.skip, p.size), weights + Layout::G0));
    __syncthreads();
    if (warp < 6) store_codes(normal, [&](int row, int k) { return exchanged + 32 * (96 * k + 16 * warp + row); });
    __syncthreads();

    // A head a warp.
    auto step = [&](int k) { return load_codes<6, 1>([&](int row, int) { return exchanged + 32 * (96 * k + row); }); };
    Codes<4, 1> mixed = attend<160>(step, weights + Layout::head(warp));
    __syncthreads();
    store_codes(mixed, [&](int row, int) { return exchanged + 32 * (64 * warp + row); });
    __syncthreads();
    EACH(h, WARPS) {
        auto head = load_codes<1, 1>([&](int row, int) { return exchanged + 32 * (64 * h + top + row); });
        residual = multiply(head, weights + Layout::head(h) + Layout::WO, residual);
    }

    // Of the two lines of pixels that a pair of warps carries, each writes one.
    int line = warp >> 2;
    Codes<1, 5> tokens = quantize(perceptron<WARPS>(residual, weights));
    store_codes(
        tokens, [&](int row, int k) { return p.tokens + p.size.offset(k, window.token(top + row)); },
        [&](int row, int) { return row >> 3 == line && p.size.holds(window.token(top + row)); });

    Pixel<2> logits = take_pixel<2>(multiply(tokens, p.weights + WH, load_head_bias(p.weights + BH)), 0);
    int2 at = window.token(top + pixel_row(0));
    if ((lane() & 3) == line && p.size.holds(at)) {
        store_colour(p.colour, at.x, at.y, blend(logits, at, p.size, p.reduced, p.uv_scale, p.coarse));
    }
}
