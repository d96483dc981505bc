// ---- Lanes, and the memory that they reach
//
// Lane (h, r) of a wave holds row r of 16. Columns go by position, their byte in a stored token: of tile t, a lane has
// positions 16t + 8h to 16t + 8h + 7. Those are also the k that it gives to a product, so a result is the next operand.

#define EACH(i, count) [[unroll]] for (int i = 0; i < (count); ++i)
#define LOOP(i, count) [[dont_unroll]] for (int i = 0; i < (count); ++i)

uint lane() { return gl_SubgroupInvocationID; }
uint lane_row() { return lane() & 15; }
uint half_wave() { return lane() >> 4; }

// The position in a result tile of the column that this lane gives to a product.
uint lane_position() { return GENERATION == 11 ? lane_row() >> 1 | (lane() & 1) << 3 : lane_row(); }

// Places are in bytes.
shared uint lds[LDS_BYTES / 4];

uvec4 weight_words(uint at) { return weights[at / 16]; }
uvec2 shared_pair(uint at) { return uvec2(lds[at / 4], lds[at / 4 + 1]); }
uvec4 shared_words(uint at) { return uvec4(shared_pair(at), shared_pair(at + 8)); }

void share(uint at, uvec2 words) {
    lds[at / 4] = words.x;
    lds[at / 4 + 1] = words.y;
}

void share(uint at, uvec4 words) {
    share(at, words.xy);
    share(at + 8, words.zw);
}

// ---- A lane's eight halves of a tile

struct Tile { f16vec4 low, high; };

uvec4 words_of(Tile x) {
    return uvec4(packFloat2x16(x.low.xy), packFloat2x16(x.low.zw), packFloat2x16(x.high.xy), packFloat2x16(x.high.zw));
}

Tile tile_of(uvec4 w) {
    return Tile(f16vec4(unpackFloat2x16(w.x), unpackFloat2x16(w.y)), f16vec4(unpackFloat2x16(w.z), unpackFloat2x16(w.w)));
}

float16_t element(Tile x, int i) { return i < 4 ? x.low[i & 3] : x.high[i & 3]; }
Tile plus(Tile a, Tile b) { return Tile(a.low + b.low, a.high + b.high); }
Tile times(Tile a, Tile b) { return Tile(a.low * b.low, a.high * b.high); }
Tile times(Tile a, float16_t b) { return Tile(a.low * b, a.high * b); }

// GLSL's min and max leave a NaN's result open. SPIR-V's NMin and NMax give the other operand, as PTX does.
spirv_instruction(set = "GLSL.std.450", id = 79) f16vec4 least(f16vec4 a, f16vec4 b);
spirv_instruction(set = "GLSL.std.450", id = 80) f16vec4 most(f16vec4 a, f16vec4 b);
spirv_instruction(set = "GLSL.std.450", id = 80) float16_t most(float16_t a, float16_t b);

f16vec4 clamped(f16vec4 x, float16_t limit) { return least(most(x, f16vec4(-limit)), f16vec4(limit)); }
