const int PIXEL_CHANNELS = 24;

#include "block.glsl"
#include "pixels.glsl"

// ---- The decoder stage: patch expansion with the skip connection, the block, and the features, state and colour

// The expanded tokens of the window and its border are shared, as [tile][10][10][16] codes.
uint patch_at(ivec2 token, int t) { return 16 * (10 * token.y + token.x + 11) + 8 * half_wave() + 1600 * t; }

Tile[TILES] input_token(ivec2 token) {
    ivec2 p = mirrored(size, origin + token);
    Tile x[TILES];
    EACH(t, TILES) {
        x[t] = plus(values_of(shared_pair(patch_at(token, t))), values_of(arena[codes_index(SKIP_PARAMETER, size, p, t)]));
    }
    return x;
}

Quantised input_tile(ivec2 p, int t) { return from_codes(arena[codes_index(INPUT_PARAMETER, half_size, p, t)]); }

// A wave takes the 5x5 tokens at one place in their 2x2, which all need the same quarter of the matrix.
void expand() {
    ivec2 first = ivec2(wave() % 2, wave() / 2) - 1;
    ivec2 corner = origin + first;
    uint quarter = 2 * (corner.y & 1) + (corner.x & 1);
    EACH(part, 2) {
        uint row = 16 * part + lane_row();
        uint index = min(row, 24);
        uint line = index * 13 >> 6;  // index / 5, without the slow multiplication that a driver would use
        ivec2 cell = ivec2(index - 5 * line, line);
        ivec2 below = mirrored(half_size, (corner >> 1) + cell);
        Step rows[INPUT_WIDTH / 32];
        EACH(k, rows.length()) rows[k] = step_of(input_tile(below, 2 * k), input_tile(below, 2 * k + 1));
        Codes expanded[TILES];
        EACH(i, TILES) {
            uint t = quarter * TILES + i;
            Tile sum;
            PRODUCT(sum, rows, weight_step, WE, t, seed_tile(BE, t))
            expanded[i] = codes_of(sum);
        }
        if (row < 25) EACH(t, TILES) share(patch_at(first + 2 * cell, t), expanded[t]);
    }
}

float hyperbolic_tangent(float v) {
    float magnitude = abs(v);
    float square = v * v;
    float series = fma(0.01573968306183815, square, -0.05230396240949631);
    series = fma(series, square, 0.13315297663211823);
    series = fma(series, square, -0.33332768082618713);
    series = fma(series, square, 0.0);
    float large = magnitude >= 9.0109138 ? 1.0 : fma(1.0 / (exp2(magnitude * 2.885390043258667) + 1.0), -2.0, 1.0);
    return magnitude < 0.6 ? fma(series, v, v) : v < 0.0 ? -large : large;
}

// Vulkan leaves a normalized store's rounding open, so it gets values that need none.
vec4 as_snorm8(vec4 v) {
    vec4 scaled = clamp(mix(v, vec4(0), isnan(v)), -1.0, 1.0) * 127.0;
    vec4 magnitude = floor(abs(scaled) + 0.5) * (1.0 / 127.0);
    return mix(magnitude, -magnitude, lessThan(scaled, vec4(0)));
}

f16vec3 blend(float16_t y[PIXEL_CHANNELS], ivec2 pixel) {
    float16_t shares[9] = filter_weights(y);
    vec2 scale = vec2(SCALE_X_PARAMETER, SCALE_Y_PARAMETER);
    f16vec3 filtered = f16vec3(0);
    EACH(i, 9) {
        f16vec3 texel = f16vec3(textureLod(reduced_texture, (vec2(tap(pixel, i)) + 0.5) * scale, 0));
        filtered = fma(texel, f16vec3(shares[i]), filtered);
    }
    float16_t gate = sigmoid(y[9]);
    f16vec3 coarse = f16vec3(texelFetch(coarse_texture, pixel, 0));
    f16vec3 detail = f16vec3(texelFetch(detail_texture, pixel, 0));
    f16vec3 mixed = fma(coarse, f16vec3(1.0hf - gate), filtered * gate);
    return mix(mixed + detail, mixed, isnan(detail));
}

int position_of(int channel) { return (channel & 1) | (channel & 14) << 1 | (channel & 16) >> 3; }

void write_pixel(ivec2 pixel) {
    Tile parts[4];
    EACH(i, 4) parts[i] = tile_of(shared_words(handover(own_pixel(), i)));
    float16_t y[PIXEL_CHANNELS];
    EACH(c, PIXEL_CHANNELS) y[c] = element(parts[position_of(c) / 8], position_of(c) % 8);

#if PRESET_D
    Tile features = Tile(f16vec4(y[12], y[13], 0, y[18]), f16vec4(y[19], y[20], y[21], 0));
#else
    Tile features = Tile(f16vec4(y[12], y[13], y[18], y[19]), f16vec4(y[20], y[21], y[22], y[23]));
#endif
    arena[FEATURES_PARAMETER / 8 + pixel.y * size.x + pixel.x] = stored(codes_of(features));

    vec4 state;
    EACH(c, 4) state[c] = hyperbolic_tangent(float(y[14 + c]));
    imageStore(state_image, pixel, as_snorm8(state));
    imageStore(colour_image, pixel, vec4(blend(y, pixel), ALPHA));
}

void main() {
    find_window();
    expand();
    barrier();
    Tile y[TILES] = block(true);
    EACH(t, 2) share(handover(own_token(), 2 * t + half_wave()), words_of(y[t]));
    barrier();
    ivec2 pixel = origin + own_pixel();
    if (!has_border() && holds(size, pixel)) write_pixel(pixel);
}
