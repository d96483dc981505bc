// A decoder's first step. Each of 6x6 half-size tokens becomes 2x2 full-size ones, and the 10x10 that cover the
// window and its border pass through shared memory.
#pragma once
#include "swin.cuh"

// The half-size tokens by rows. Rows 36 to 47 only pad the product, and repeat the last token.
template <int K> FN Codes<3, K> load_below(const u8* input, Extent size, Window window) {
    return load_codes<3, K>([&](int row, int k) {
        int token = min(row, 35);
        return input + size.halved().offset(k, size.halved().mirrored(window.cell(token % 6 - 1, token / 6 - 1)));
    });
}

// [plane][10][10][32] codes, from one pixel above and left of the window.
struct Patch {
    u8* codes;
    Window window;
    FN u8* address(int plane, int2 at) const { return codes + 32 * (100 * plane + 10 * (at.y - window.y0 + 1) + at.x - window.x0 + 1); }
    FN bool holds(int2 at) const { return u32(at.x - window.x0 + 1) < 10 && u32(at.y - window.y0 + 1) < 10; }

    // Step k of u goes to plane(k) of its token's quarter(k), which counts 2x2 pixels by rows.
    template <int K, class Quarter, class Plane> FN void store(const Codes<3, K>& u, Quarter quarter, Plane plane) const {
        auto pixel = [&](int row, int k) {
            int2 cell = window.cell(row % 6 - 1, row / 6 - 1);
            return int2{2 * cell.x + (quarter(k) & 1), 2 * cell.y + (quarter(k) >> 1)};
        };
        store_codes(
            u, [&](int row, int k) { return address(plane(k), pixel(row, k)); },
            [&](int row, int k) { return row < 36 && holds(pixel(row, k)); });
    }

    // 16M of the block's tokens from row `top`, with the skip connection added.
    template <int M, int K> FN Values<M, 4 * K> tokens(int top, const u8* skip, Extent size) const {
        auto expanded = dequantize(load_codes<M, K>([&](int row, int k) { return address(k, window.token(top + row)); }));
        return add(expanded, dequantize(load_codes<M, K>([&](int row, int k) {
            return skip + size.offset(k, size.mirrored(window.token(top + row)));
        })));
    }
};
