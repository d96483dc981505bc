// ---- Where a workgroup's window lies, and which of its 96 tokens each lane holds
#include "lanes.glsl"

const int QUERY_TILES = 4, KEY_TILES = 6;

ivec2 size, half_size, origin;

void find_window() {
    size = ivec2(WIDTH_PARAMETER, HEIGHT_PARAMETER);
    half_size = (size + 1) >> 1;
    origin = 8 * ivec2(gl_WorkGroupID.xy) - ivec2(SHIFT_X_PARAMETER, SHIFT_Y_PARAMETER);
}

uint wave() { return gl_SubgroupID; }
bool holds(ivec2 extent, ivec2 p) { return all(lessThan(uvec2(p), uvec2(extent))); }
ivec2 mirrored(ivec2 extent, ivec2 p) { return min(abs(p), 2 * extent - 2 - abs(p)); }

// Where in the arena the lane's part of tile t of the token at p is, for a buffer of [plane][y][x][32] codes.
uint codes_index(uint tokens, ivec2 extent, ivec2 p, uint t) {
    return tokens / 8 + 4 * uint((int(t / 2) * extent.y + p.y) * extent.x + p.x) + half_wave() + 2 * (t % 2);
}

// Tokens and pixels count from the origin. Tokens are contracted in P V, so they too go by position: a tile is two
// lines of eight, one apart.
int along_line() { return int((lane_position() >> 1 & 6) | (lane_position() & 1)); }
ivec2 own_token() { return ivec2(along_line(), 4 * (wave() / 2) + wave() % 2 + (lane_position() & 2)); }

// Wave 0 also takes the row above and the left column, and wave 1 the row below and the right column.
bool has_border() { return wave() < KEY_TILES - QUERY_TILES; }

ivec2 border_token() {
    int edge = 9 * int(wave()) - 1;
    return (lane_position() & 2) != 0 ? ivec2(edge, along_line()) : ivec2(along_line(), edge);
}

// The last step has a lane for each pixel, in the two waves that had no border.
ivec2 own_pixel() { return ivec2(lane() % 8, 4 * (wave() % 2) + lane() / 8); }
