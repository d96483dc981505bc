// Between a channel's bits in memory and the word that the image unit takes or gives for them.
//
// This code is inlined into strict-FP kernels, where AMD's back end fails on float comparisons, divisions and all
// conversions but from unsigned. So it works on bit patterns. No result depends on the denormal mode.
#pragma once
#include "image.h"


namespace splice::image {

enum Type : uint32_t { SNORM8, SNORM16, UNORM8, UNORM16, S8 = 8, S16, S32, U8, U16, U32, F16, F32 };
enum Order : uint32_t { R = 1, RG = 3, RGBA = 8 };
enum : uint32_t { SIGN = 0x80000000, INFINITE = 0x7f800000, ONE = 0x3f800000 };

// Both are 0 for what no CUDA array has: packed types, and other orders.
SPLICE_FN uint32_t channel_bytes(Type type) { return 0x4242142100002121ull >> 4 * (type & 15) & 7; }
SPLICE_FN uint32_t channel_count(Order order) { return order == RGBA ? 4 : order == RG ? 2 : order == R; }

// A subnormal is read as if it had a leading one, which is then taken off. For any other that gives the larger number.
SPLICE_FN uint32_t widen_half(uint32_t half) {
    uint32_t size = (half & 0x7fff) << 13, normal = size + (112 << 23);
    uint32_t finite = __builtin_elementwise_min(normal, bits_of(__builtin_fmaf(float_of(normal), 2, -0x1p-14f)));
    return finite | (size < 0x7c00 << 13 ? 0 : INFINITE) | (half & 0x8000) << 16;
}

// Only for a word that holds a half exactly, and only out of line.
SPLICE_FN uint32_t narrow_half(uint32_t word) {
    uint32_t size = word & ~SIGN, exponents = size < INFINITE ? 112 << 23 : 224 << 23;
    return (size < 113 << 23 ? uint32_t(float_of(size) * 0x1p24f) : (size - exponents) >> 13) | word >> 31 << 15;
}

// The lowest signed code stands for -1, like its neighbour, so the image unit cannot write it.
SPLICE_FN uint32_t normalize(int32_t code, uint32_t top) {
    uint32_t size = code < 0 ? -code : code;
    return bits_of(float(size < top ? size : top) * (1.0f / top)) | (code & SIGN);
}

// NaN becomes 0. The rest is clamped to [0, 1] or [-1, 1], scaled by `top`, and rounded half away from zero.
SPLICE_FN int32_t quantize(uint32_t word, uint32_t top, bool is_signed) {
    uint32_t size = is_signed ? word & ~SIGN : word;
    size = size > INFINITE ? 0 : size < ONE ? size : ONE;
    uint32_t sum = bits_of(float_of(size) * float(top) + 0.5f), code = (sum << 8 | SIGN) >> 8 >> (150 - (sum >> 23));
    return word & SIGN ? -code : code;
}

// The words that the image unit stores as these channels, which are `Bytes` wide.
template <int Bytes, int Count> SPLICE_FN void decode(uint32_t (&channels)[Count], Type type) {
    auto each = [&](auto convert) SPLICE_LAMBDA {
#pragma unroll
        for (int i = 0; i < Count; i++) channels[i] = convert(channels[i]);
    };
    if constexpr (Bytes == 1) {
        if (type == UNORM8) each([](uint32_t bits) SPLICE_LAMBDA { return normalize(bits, 255); });
        else if (type == SNORM8) each([](uint32_t bits) SPLICE_LAMBDA { return normalize(int8_t(bits), 127); });
        else if (type == S8) each([](uint32_t bits) SPLICE_LAMBDA { return int8_t(bits); });
    } else if constexpr (Bytes == 2) {
        if (type == F16) each([](uint32_t bits) SPLICE_LAMBDA { return widen_half(bits); });
        else if (type == UNORM16) each([](uint32_t bits) SPLICE_LAMBDA { return normalize(bits, 65535); });
        else if (type == SNORM16) each([](uint32_t bits) SPLICE_LAMBDA { return normalize(int16_t(bits), 32767); });
        else if (type == S16) each([](uint32_t bits) SPLICE_LAMBDA { return int16_t(bits); });
    }
}

SPLICE_FN uint32_t decoded(uint32_t bits, Type type) {
    uint32_t channel[] = {bits};
    decode<1>(channel, type);
    decode<2>(channel, type);
    return channel[0];
}

// The bits of a channel that the image unit loaded as `word`. Those above its width mean nothing.
SPLICE_FN uint32_t encoded(uint32_t word, Type type) {
    if (type > UNORM16) return type == F16 ? narrow_half(word) : word;
    bool is_signed = type < UNORM8;
    return quantize(word, (type & 1 ? 0xffff : 0xff) >> is_signed, is_signed);
}

}  // namespace splice::image
