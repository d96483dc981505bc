const int PIXEL_CHANNELS = 16;

#include "block.glsl"
#include "pixels.glsl"

// ---- The encoder stage: the block, the 2x2 merge, and the head with its filter and three images

const uint CELLS_BYTES = 4 * STEPS * STEP_BYTES;

Tile[TILES] input_token(ivec2 token) {
    ivec2 p = mirrored(size, origin + token);
    Tile x[TILES];
    EACH(t, TILES) x[t] = values_of(arena[codes_index(INPUT_PARAMETER, size, p, t)]);
    return x;
}

// Each of two waves makes every other tile of the merged columns.
uint merged_tile(int i) { return 2 * i + wave() % 2; }
Step merge_columns(int i, int k) { return weight_step(WM + (merged_tile(i) * 4 * STEPS + k) * STEP_BYTES); }

// Row r is the cell (r % 4, r / 4), with its four tokens side by side.
void merge() {
    const int tiles = MERGED_WIDTH / 32;
    Tile merged[tiles];
    Step cells = shared_step(0);
    EACH(i, tiles) merged[i] = start(cells, merge_columns(i, 0), seed_tile(BM, merged_tile(i)));
    LOOP(k, 4 * STEPS - 1) {
        cells = shared_step((k + 1) * STEP_BYTES);
        EACH(i, tiles) merged[i] = accumulate(cells, merge_columns(i, k + 1), merged[i]);
    }
    ivec2 cell = (origin >> 1) + ivec2(lane_row() % 4, lane_row() / 4);
    if (!holds(half_size, cell)) return;
    EACH(i, tiles) arena[codes_index(MERGED_PARAMETER, half_size, cell, merged_tile(i))] = stored(codes_of(merged[i]));
}

float16_t plus_neighbour(float16_t value, const uint mask) {
    return value + unpackFloat2x16(subgroupShuffleXor(packFloat2x16(f16vec2(value, 0)), mask)).x;
}

void split_colour() {
    float16_t logits[PIXEL_CHANNELS];
    EACH(part, 2) {
        Tile x = tile_of(shared_words(CELLS_BYTES + handover(own_pixel(), part)));
        EACH(i, 8) logits[8 * part + i] = element(x, i);
    }
    ivec2 pixel = origin + own_pixel();
    float16_t shares[9] = filter_weights(logits);
    f16vec3 taps[9];
    EACH(i, 9) taps[i] = f16vec3(texelFetch(colour_texture, clamp(tap(pixel, i), ivec2(0), size - 1), 0));

    f16vec3 detail, coarse, reduced;
    EACH(c, 3) {
        float16_t chains[2] = {0.0hf, 0.0hf};
        EACH(i, 8) chains[i % 2] = fma(taps[i][c], shares[i], chains[i % 2]);
        float16_t filtered = fma(taps[8][c], shares[8], chains[0] + chains[1]);
        detail[c] = sigmoid(logits[9 + c]) * filtered;
        coarse[c] = filtered - detail[c];
        reduced[c] = plus_neighbour(plus_neighbour(coarse[c] * 0.25hf, 1), 8);
    }
    if (holds(size, pixel)) {
        imageStore(coarse_image, pixel, vec4(coarse, ALPHA));
        imageStore(detail_image, pixel, vec4(detail, ALPHA));
    }
    ivec2 cell = (origin >> 1) + (own_pixel() >> 1);
    if ((lane() & 9) == 0 && holds(half_size, cell)) imageStore(reduced_image, cell, vec4(reduced, ALPHA));
}

void main() {
    find_window();
    Tile y[TILES] = block(false);

    ivec2 own = own_token();
    Codes codes[TILES];
    EACH(t, TILES) codes[t] = codes_of(y[t]);
    if (holds(size, origin + own)) {
        EACH(t, TILES) arena[codes_index(TOKENS_PARAMETER, size, origin + own, t)] = stored(codes[t]);
    }
    uint quarter = (2 * (own.y & 1) + (own.x & 1)) * STEPS * STEP_BYTES;
    uint cell = 4 * (own.y >> 1) + (own.x >> 1);
    EACH(t, TILES) share_half_step(quarter + t / 2 * STEP_BYTES, t % 2, from_codes(codes[t]), cell);

    Step tokens[STEPS];
    EACH(k, STEPS) tokens[k] = step_of(from_codes(codes[2 * k]), from_codes(codes[2 * k + 1]));
    Tile logits;
    PRODUCT(logits, tokens, weight_step, WH, 0, seed_tile(BH, 0))
    share(CELLS_BYTES + handover(own, half_wave()), words_of(logits));
    barrier();
    if (has_border()) merge();
    else split_colour();
}
