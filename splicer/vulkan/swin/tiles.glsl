// ---- Steps: 16 rows or columns by 32 k, the unit after which an accumulator is rounded
#include "fp8.glsl"

struct Step { Operand low, high; };

Step step_of(Quantised low, Quantised high) { return Step(operand(low), operand(high)); }
Step step_of(Tile low, Tile high) { return step_of(quantise(low), quantise(high)); }

// In memory a step is as the packed weights have it: 16-byte loads, side by side across the lanes.
#if NATIVE_FP8

#define RETURN_STEP(read, at) uvec4 words = read(at + 16 * lane()); return Step(words.xy, words.zw);

void share_half_step(uint at, uint part, Quantised q, uint row) { share(at + 16 * (16 * half_wave() + row) + 8 * part, q); }

#elif GENERATION == 11

#define RETURN_STEP(read, at) \
    uint own = at + 16 * lane_row(); \
    return Step(Operand(read(own), read(own + 256)), Operand(read(own + 512), read(own + 768)));

void share_half_step(uint at, uint part, Quantised q, uint row) {
    uint own = at + 16 * row + 8 * half_wave() + 512 * part;
    share(own, q.xz);
    share(own + 256, q.yw);
}

#else

#define RETURN_STEP(read, at) return Step(read(at + 16 * lane()), read(at + 16 * lane() + 512));

void share_half_step(uint at, uint part, Quantised q, uint row) { share(at + 16 * (16 * half_wave() + row) + 512 * part, q); }

#endif

Step weight_step(uint at) { RETURN_STEP(weight_words, at) }
Step shared_step(uint at) { RETURN_STEP(shared_words, at) }

// Widened operands leave the sums at 2^-16 of their value. Scaling is exact, so a driver may fuse it with a rounding.
const float SUM_SCALE = 65536.0;

Sums sums_of(Step rows, Step columns, Sums sums) { return wmma(rows.high, columns.high, wmma(rows.low, columns.low, sums)); }

// The first step of a product. A seed is zero, or a bias that the packing has made into sums.
Tile start(Step rows, Step columns, Sums seed) {
    Sums sums = sums_of(rows, columns, seed);
#if !NATIVE_FP8
    sums = Sums(sums.low * SUM_SCALE, sums.high * SUM_SCALE);
#endif
    return Tile(f16vec4(sums.low), f16vec4(sums.high));
}

Tile accumulate(Step rows, Step columns, Tile sum) {
    Sums sums = Sums(vec4(sum.low), vec4(sum.high));
#if MIX
    Sums products = sums_of(rows, columns, NO_SUMS);
    vec4 scale = vec4(NATIVE_FP8 != 0 ? 1.0 : SUM_SCALE);
    return Tile(f16vec4(fma(products.low, scale, sums.low)), f16vec4(fma(products.high, scale, sums.high)));
#else
#if !NATIVE_FP8
    sums = Sums(sums.low * (1.0 / SUM_SCALE), sums.high * (1.0 / SUM_SCALE));
#endif
    return start(rows, columns, sums);
#endif
}

// A tile that a loop adds products to. Scaled sums are rounded in place; plain ones would be packed on every trip.
#if NATIVE_FP8
struct Running { float16_t values[8]; };

Running running(Tile x) {
    Running y;
    EACH(i, 8) y.values[i] = element(x, i);
    return y;
}

Tile finished(Running y) {
    return Tile(f16vec4(y.values[0], y.values[1], y.values[2], y.values[3]),
                f16vec4(y.values[4], y.values[5], y.values[6], y.values[7]));
}
#else
#define Running Tile
Running running(Tile x) { return x; }
Tile finished(Running y) { return y; }
#endif

// Sets `sum` to tile t of rows x matrix, for a matrix of [tile][step]. GLSL has no function over arrays of any length.
#define PRODUCT(sum, rows, load, matrix, t, seed) { \
    uint first_ = (matrix) + (t) * rows.length() * STEP_BYTES; \
    sum = start(rows[0], load(first_), seed); \
    EACH(k_, rows.length() - 1) sum = accumulate(rows[k_ + 1], load(first_ + (k_ + 1) * STEP_BYTES), sum); \
}

Sums sums_at(uint low, uint high) { return Sums(uintBitsToFloat(weight_words(low)), uintBitsToFloat(weight_words(high))); }

// Tile t of a packed vector, as every row: of f16, or of sums.
Tile vector_tile(uint vector, uint t) { return tile_of(weight_words(vector + 32 * t + 16 * half_wave())); }

Sums seed_tile(uint vector, uint t) {
    uint at = vector + 64 * t + 32 * half_wave();
    return sums_at(at, at + 16);
}

// ---- A row's sum, added in the order of NVIDIA's fragments and shuffles

f16vec4 pair_sums(Tile x) { return f16vec4(x.low.xy + x.low.zw, x.high.xy + x.high.zw); }

float16_t finish_sum(f16vec4 even_tiles, f16vec4 odd_tiles) {
    f16vec4 quads = even_tiles + odd_tiles;
    f16vec2 sum = quads.xy + quads.zw;
    sum += unpackFloat2x16(subgroupShuffleXor(packFloat2x16(sum), 16));
    return sum.x + sum.y;
}

#define ROW_SUM(sum, tiles) { \
    f16vec4 parity_[2] = {pair_sums(tiles[0]), pair_sums(tiles[1])}; \
    EACH(t_, tiles.length() - 2) parity_[t_ % 2] += pair_sums(tiles[t_ + 2]); \
    sum = finish_sum(parity_[0], parity_[1]); \
}
