// ---- Quantising. Codes are a tile as e4m3, and Quantised is a tile as a product takes it.
#include "product.glsl"

#define Codes uvec2

#if NATIVE_FP8

#define Quantised uvec2

uint encode4(f16vec4 x) {
    fe4m3vec4 codes;
    saturatedConvertEXT(codes, x);
    return pack32(floate4m3BitsToUintEXT(codes));
}

uint encode4_in_range(f16vec4 x) { return pack32(floate4m3BitsToUintEXT(fe4m3vec4(x))); }
f16vec4 decode4(uint codes) { return f16vec4(uintBitsToFloate4m3EXT(unpack8(codes))); }

Codes codes_of(Tile x) { return Codes(encode4(x.low), encode4(x.high)); }
Tile values_of(Codes codes) { return Tile(decode4(codes.x), decode4(codes.y)); }

// NVIDIA's conversion gives only the positive NaN.
Codes stored(Codes codes) { return codes & ~(((codes & 0x7f7f7f7fu) + 0x01010101u) & 0x80808080u); }

Quantised from_codes(Codes codes) { return codes; }
Quantised quantise(Tile x) { return codes_of(x); }
Quantised quantise_shares(Tile x) { return Quantised(encode4_in_range(x.low), encode4_in_range(x.high)); }
Operand operand(Quantised q) { return q; }

#else

#define Quantised uvec4  // halves, at 2^-8 of each code's value

// Two halves as two codes. Adding 2 rounds the subnormal range, and integers round the rest.
uint encode2(uint halves) {
    u16vec2 bits = unpack16(halves);
    u16vec2 magnitude = bits & 0x7fffus;
    u16vec2 limited = min(magnitude, u16vec2(0x5f00));
    u16vec2 small = min(limited, u16vec2(0x2400));
    u16vec2 excess = limited - small;
    u16vec2 code = float16BitsToUint16(uint16BitsToFloat16(small) + 2.0hf) - 0x4000us;
    code += (excess + 0x3fus + (excess >> 7us & 1us)) >> 7us;
    u16vec2 is_nan = u16vec2(i16vec2(magnitude + 0x3ffus) >> 15s);
    code = ((code | (bits >> 8us & 0x80us)) & ~is_nan) | (is_nan & 0x7fus);
    return uint(code.x) | uint(code.y) << 8;
}

// Two codes as two scaled halves. Only a NaN's magnitude carries into the exponent's top bit.
uint widen_scaled(uint codes) {
    uint spread = (codes & 0xff) << 8 | (codes & 0xff00) << 16;
    uint magnitude = spread >> 1 & 0x3f803f80u;
    return (spread & 0x80008000u) | magnitude | ((magnitude + 0x00800080u) & 0x40004000u);
}

// Encoding and widening with no codes between, for numbers from 0 to 448: taking a number's power of two from 2^-8 of
// it, and adding that back, leaves three fraction bits.
uint round_in_range(uint halves) {
    f16vec2 power = uint16BitsToFloat16(max(unpack16(halves & 0x7c007c00u), u16vec2(0x2400)));
    return packFloat2x16(fma(unpackFloat2x16(halves), f16vec2(0.00390625), -power) + power);
}

uint round_scaled(uint halves) {
    // The offset makes a NaN negative, so that it gets past the clamp.
    i16vec2 offset = i16vec2(unpack16((halves & 0x7fff7fffu) + 0x03ff03ffu));
    uint limited = pack32(u16vec2(min(offset, i16vec2(0x5f00 + 0x03ff)))) - 0x03ff03ffu;
    return round_in_range(limited) | (halves & 0x80008000u);
}

Quantised from_codes(Codes codes) {
    return Quantised(widen_scaled(codes.x), widen_scaled(codes.x >> 16), widen_scaled(codes.y), widen_scaled(codes.y >> 16));
}

Codes codes_of(Tile x) {
    uvec4 w = words_of(x);
    return Codes(encode2(w.x) | encode2(w.y) << 16, encode2(w.z) | encode2(w.w) << 16);
}

Tile values_of(Codes codes) { return times(tile_of(from_codes(codes)), 256.0hf); }
Codes stored(Codes codes) { return codes; }

Quantised quantise(Tile x) {
    uvec4 w = words_of(x);
    return Quantised(round_scaled(w.x), round_scaled(w.y), round_scaled(w.z), round_scaled(w.w));
}

Quantised quantise_shares(Tile x) {
    uvec4 w = words_of(x);
    return Quantised(round_in_range(w.x), round_in_range(w.y), round_in_range(w.z), round_in_range(w.w));
}

Operand operand(Quantised q) {
#if GENERATION == 11
    // Both half-waves need all 16 k, in ZLUDA's order, since a WMMA rounds as it goes.
    uvec4 lower = subgroupShuffle(q, lane_row());
    uvec4 upper = subgroupShuffle(q, lane_row() + 16);
    return Operand(uvec4(lower.xz, upper.xz), uvec4(lower.yw, upper.yw));
#else
    return q;
#endif
}

#endif
