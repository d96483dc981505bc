// Where a block's window lies, and which of its 96 tokens each lane holds.
#pragma once
#include <swin/tiles.h>

namespace swin {

constexpr int QUERY_TILES = 4, KEY_TILES = 6;
static_assert(WAVES == QUERY_TILES);

struct Point { int x, y; };
SPLICE_FN Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y}; }
SPLICE_FN Point halved(Point p) { return {p.x >> 1, p.y >> 1}; }

// The size of an image, or of a token buffer: [plane][y][x][32] codes.
struct Extent {
    int width, height;

    SPLICE_FN Extent halved() const { return {(width + 1) >> 1, (height + 1) >> 1}; }
    SPLICE_FN bool holds(Point p) const { return (u32(p.x) < u32(width)) & (u32(p.y) < u32(height)); }
    SPLICE_FN Point mirrored(Point p) const {
        auto mirror = [](int v, int n) { return __builtin_elementwise_min(__builtin_abs(v), 2 * n - 2 - __builtin_abs(v)); };
        return {mirror(p.x, width), mirror(p.y, height)};
    }
    // The lane's part of tile t of the token at p.
    SPLICE_FN auto &codes(u64 buffer, Point p, u32 t) const {
        Bytes<GLOBAL> plane = Bytes<GLOBAL>(buffer) + 32 * u64(t / 2 * width * height);
        return at<Codes>(plane + (32 * u32(p.y * width + p.x) + 8 * half_wave()) + 16 * (t % 2));
    }
};

// Tokens and pixels count from the window's origin.
struct Window {
    Extent size;
    Point origin;
    u32 wave = uniform(__builtin_amdgcn_workitem_id_z()) % WAVES;

    SPLICE_FN explicit Window(const Parameters &p)
        : size{int(p.width), int(p.height)},
          origin{int(8 * __builtin_amdgcn_workgroup_id_x() - p.shift_x), int(8 * __builtin_amdgcn_workgroup_id_y() - p.shift_y)} {}

    // Tokens are contracted in P V, so they too go by position: a tile is two lines of eight, one apart.
    static SPLICE_FN int along_line() { return (lane_position() >> 1 & 6) | (lane_position() & 1); }
    SPLICE_FN Point own_token() const { return {along_line(), int(4 * (wave / 2) + wave % 2 + (lane_position() & 2))}; }

    // Wave 0 also takes the row above and the left column, and wave 1 the row below and the right column.
    SPLICE_FN bool has_border() const { return wave < KEY_TILES - QUERY_TILES; }
    SPLICE_FN Point border_token() const {
        int edge = 9 * wave - 1;
        return lane_position() & 2 ? Point{edge, along_line()} : Point{along_line(), edge};
    }

    // The last step has a lane for each pixel, in the two waves that had no border.
    SPLICE_FN Point own_pixel() const { return {int(lane() % 8), int(4 * (wave % 2) + lane() / 8)}; }
};

}  // namespace swin
