// Our stand-in for the denoiser's second encoder layer, not NVIDIA's kernel: 64 channels, one warp a window.
#include "pixels.cuh"

struct Params {
    Extent size;
    const u8* input;
    u64 unused_16[3];
    const u8* weights;
    u8 *tokens, *merged;
    u64 unused_64[2];
    u16 shift_x, shift_y;
    u64 colour;
    u64 unused_96[2];
    u64 coarse, detail, reduced;
    u64 unused_136;
};
static_assert(sizeof(Params) == 144);

constexpr int WM = BlockLayout<64, 2>::SIZE, WH = WM + 256 * 96 + 2 * 96;
static_assert(WH + 64 * 16 + 2 * 16 == 96480);

// Each 2x2 cell's tokens side by side. Row 8h + g is the cell (g / 2, 2h + g % 2), whose tokens that lane
// and its neighbour already hold.
FN Codes<1, 8> join_cells(const Codes<4, 2>& tokens) {
    Codes<1, 8> cells;
    EACH(h, 2) EACH(dy, 2) EACH(k, 2) EACH(i, 2) {
        u32 left = tokens.word[2 * h][k][2 * i + dy], right = tokens.word[2 * h + 1][k][2 * i + dy];
        exchange(left, right, 4);
        cells.word[0][4 * dy + k][2 * i + h] = left;
        cells.word[0][4 * dy + 2 + k][2 * i + h] = right;
    }
    return cells;
}

FN Colour filter_colour(const Filter& filter, int2 at, Extent size, u64 texture) {
    Colour texels[9], filtered;
    EACH(i, 9) {
        int2 t = tap(at, i, size);
        texels[i] = fetch(texture, t.x, t.y);
    }
    EACH(c, 3) {
        u16 chain[2] = {0, 0};
        EACH(i, 8) chain[i % 2] = fma1(texels[i].channel[c], filter.weight[i], chain[i % 2]);
        filtered.channel[c] = fma1(texels[8].channel[c], filter.weight[8], add1(chain[0], chain[1]));
    }
    return filtered;
}

// The mean of a cell. The pixel to the side is four lanes away, the one above or below is in the next lane.
FN u16 cell_mean(u16 value) {
    u16 sum = mul1(value, narrow(0.25f));
    sum = add1(sum, butterfly(sum, 4));
    return add1(sum, butterfly(sum, 1));
}

extern "C" __global__ void __launch_bounds__(32) cuda_dldn_engine_swin_enc1_kernel(Params p) {
    Window window(p.shift_x, p.shift_y);
    Extent half = p.size.halved();
    auto x = dequantize(load_codes<6, 2>([&](int row, int k) {
        return p.input + p.size.offset(k, p.size.mirrored(window.token(row)));
    }));
    Codes<4, 2> tokens = quantize(swin_block(x, p.weights));
    store_codes(
        tokens, [&](int row, int k) { return p.tokens + p.size.offset(k, window.token(row)); },
        [&](int row, int) { return p.size.holds(window.token(row)); });

    auto cell = [&](int row) { return window.cell((row & 7) >> 1, 2 * (row >> 3) + (row & 1)); };
    store_codes(
        quantize(linear<12>(join_cells(tokens), p.weights + WM)),
        [&](int row, int k) { return p.merged + half.offset(k, cell(row)); },
        [&](int row, int) { return half.holds(cell(row)); });

    Values<4, 2> logits = linear<2>(tokens, p.weights + WH);
    EACH(part, 2) {
        int row = pixel_row(part);
        int2 at = window.token(row), below = window.cell((row & 7) >> 1, row >> 4);
        Pixel<2> l = take_pixel<2>(logits, part);
        Colour filtered = filter_colour(Filter(l), at, p.size, p.colour), detail, coarse, reduced;
        EACH(c, 3) {
            detail.channel[c] = mul1(sigmoid(l[9 + c]), filtered.channel[c]);
            coarse.channel[c] = sub1(filtered.channel[c], detail.channel[c]);
            reduced.channel[c] = cell_mean(coarse.channel[c]);
        }
        if (p.size.holds(at)) {
            store_colour(p.coarse, at.x, at.y, coarse);
            store_colour(p.detail, at.x, at.y, detail);
        }
        bool leads_cell = (row & 9) == 0;
        if (leads_cell && half.holds(below)) store_colour(p.reduced, below.x, below.y, reduced);
    }
}
