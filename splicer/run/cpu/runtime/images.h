// 2D images as an H100 reads and writes them. A texel is four words: floats, or integers for an integer format.
#pragma once
#include "floats.h"
#include "integers.h"

typedef struct { u32 channels[4]; } Texel;

// The image that a handle stands for, whose two objects are 128 bytes apart. Null after a fault, and for the null
// handle, which reads as zeros and drops stores.
INLINE const Image *image_of(Machine *m, u32 lane, u64 handle) {
    if (!handle) return 0;
    const Region *region = region_at(m, handle >> 32);
    if (region && region->image && !((u32)handle & ~128u)) return region->image;
    return fault(m, FAULT_BAD_HANDLE, lane, handle, 0), (const Image *)0;
}

INLINE u32 pixel_bytes(const Image *image) { return image->channels * image->bits / 8; }
INLINE int holds(const Image *image, s64 x, s64 y) { return x >= 0 && y >= 0 && x < image->width && y < image->height; }
INLINE u8 *pixel_at(const Image *image, s64 x, s64 y) { return image->data + (y * image->width + x) * pixel_bytes(image); }
INLINE int is_signed(const Image *image) { return image->kind == PIXEL_I || image->kind == PIXEL_SNORM; }
INLINE int is_normalized(const Image *image) { return image->kind == PIXEL_UNORM || image->kind == PIXEL_SNORM; }
INLINE s64 top_code(const Image *image) { return ones(image->bits - is_signed(image)); }

// A channel's bits, sign-extended if it has a sign. Zero outside the image and for a channel that it lacks.
INLINE s32 code_at(const Image *image, s64 x, s64 y, u32 channel) {
    if (!holds(image, x, y) || channel >= image->channels) return 0;
    const u8 *pixel = pixel_at(image, x, y);
    if (image->bits == 8) return is_signed(image) ? (s8)pixel[channel] : pixel[channel];
    if (image->bits == 16) return is_signed(image) ? ((const s16 *)pixel)[channel] : ((const u16 *)pixel)[channel];
    return ((const s32 *)pixel)[channel];
}

INLINE void set_code(const Image *image, s64 x, s64 y, u32 channel, u32 code) {
    u8 *pixel = pixel_at(image, x, y);
    if (image->bits == 8) pixel[channel] = code;
    else if (image->bits == 16) ((u16 *)pixel)[channel] = code;
    else ((u32 *)pixel)[channel] = code;
}

INLINE u32 value_of(const Image *image, s32 code) {
    if (is_normalized(image)) return float_bits(MAX((float)code / top_code(image), -1));
    if (image->kind != PIXEL_F || image->bits == 32) return code;
    return is_nan(F16, code) ? (code & 0x8000) << 16 | 0x7f800000 | (code & 0x3ff) << 13 : float_bits(widen(F16, code));
}

OUTLINE Texel image_fetch(const Image *image, s64 x, s64 y) {
    Texel texel;
    for (u32 i = 0; i < 4; i++) texel.channels[i] = value_of(image, code_at(image, x, y, i));
    return texel;
}

// Wrapping and mirroring need normalized coordinates; without them both clamp.
INLINE s64 addressed(const Image *image, s64 i, s64 size) {
    if (image->address == ADDRESS_BORDER) return i;
    if (image->address == ADDRESS_CLAMP || !image->is_normalized) return clamp(i, 0, size - 1);
    s64 period = image->address == ADDRESS_WRAP ? size : 2 * size, place = (i % period + period) % period;
    return place < size ? place : period - 1 - place;
}

// A coordinate in texels. A normalized one keeps 21 fraction bits.
INLINE double in_texels(const Image *image, u32 coordinate, u32 size) {
    double x = is_nan(F32, coordinate) ? 0 : MIN(MAX(operand(F32, FTZ, coordinate), -0x1p30f), 0x1p30f);
    return image->is_normalized ? __builtin_floor(x * 0x1p21) * 0x1p-21 * size : x;
}

// The two texels that a linear filter reads along one axis, and the second one's weight in 256ths.
typedef struct { s64 at[2], weight; } Between;

INLINE Between between(const Image *image, u32 coordinate, u32 size) {
    double x = MIN(MAX(in_texels(image, coordinate, size), -0x1p50), 0x1p50);
    s64 fixed = (s64)__builtin_floor(x * 256 + 0.5) - 128;
    return (Between){{addressed(image, fixed >> 8, size), addressed(image, (fixed >> 8) + 1, size)}, fixed & 255};
}

// The result is rounded to the texel's own format, ties away from zero; 8-bit formats round to 16 bits. An H100 first
// cuts float texels to four bits below the last place of the largest, and takes the lowest snorm code at face value.
INLINE u32 filtered(const Image *image, const s32 codes[4], const s32 weights[4], int as_hopper) {
    int type = image->bits == 16 ? F16 : F32, top_exponent = 1 - bias(type);
    double values[4], sum = -0.0;
    for (int i = 0; i < 4; i++) {
        if (is_normalized(image)) values[i] = MAX(codes[i], -top_code(image) - as_hopper);
        else values[i] = operand(F32, FTZ, value_of(image, codes[i]));
        if (weights[i]) top_exponent = MAX(top_exponent, (int)(float_bits(values[i]) >> 23 & 0xff) - 127);
    }
    double unit = power_of_two(top_exponent - fraction_bits(type) - 4);
    for (int i = 0; i < 4; i++) {
        if (as_hopper && !is_normalized(image)) values[i] = __builtin_trunc(values[i] / unit) * unit;
        if (weights[i]) sum += weights[i] * values[i];
    }
    sum /= 256;
    if (is_normalized(image)) {
        double top = ones(16 - is_signed(image)), code = MAX(sum * top / top_code(image), -top);
        return float_bits((float)__builtin_floor(code + 0.5) / (float)top);
    }
    return image->bits == 16 ? value_of(image, narrow_double(F16, RNA, sum)) : narrow_double(F32, RNA | FTZ, sum);
}

// Unlike an H100, AMD's unit rounds a coordinate to 256ths of a texel before it takes the nearest texel.
INLINE s64 nearest_texel(const Image *image, u32 coordinate, u32 size, int as_hopper) {
    if (as_hopper) return addressed(image, __builtin_floor(in_texels(image, coordinate, size)), size);
    double x = is_nan(F32, coordinate) ? 0 : MIN(MAX(as_float(coordinate), -0x1p30f), 0x1p30f);
    return addressed(image, __builtin_floor((image->is_normalized ? x * size : x) + 0x1p-9), size);
}

// What ROCm's functions, and so ZLUDA's `tex` and `tld4`, do first to a coordinate if the filter is not linear.
INLINE u32 texel_start(const Image *image, u32 coordinate, u32 size) {
    float scale = image->is_normalized ? size : 1;
    return image->filter == FILTER_POINT ? float_bits(__builtin_floorf(as_float(coordinate) * scale) * (1 / scale)) : coordinate;
}

OUTLINE Texel image_sample(const Image *image, u32 u, u32 v, int as_hopper) {
    if (image->filter == FILTER_POINT)
        return image_fetch(image, nearest_texel(image, u, image->width, as_hopper), nearest_texel(image, v, image->height, as_hopper));
    Between x = between(image, u, image->width), y = between(image, v, image->height);
    s32 both = (x.weight * y.weight + 128) >> 8, codes[4];
    s32 weights[4] = {256 - x.weight - y.weight + both, x.weight - both, y.weight - both, both};
    Texel texel = {0};
    for (u32 channel = 0; channel < image->channels; channel++) {
        for (int i = 0; i < 4; i++) codes[i] = code_at(image, x.at[i % 2], y.at[i / 2], channel);
        texel.channels[channel] = filtered(image, codes, weights, as_hopper);
    }
    return texel;
}

// One channel of the four texels that a linear filter would read, anticlockwise from the lower left.
OUTLINE Texel image_gather(const Image *image, u32 u, u32 v, u32 channel) {
    Between x = between(image, u, image->width), y = between(image, v, image->height);
    Texel texel;
    for (int i = 0; i < 4; i++) {
        s32 code = code_at(image, x.at[i == 1 || i == 2], y.at[i < 2], channel);
        if (image->kind == PIXEL_F) code = image->bits == 16 ? finish(F16, RN, code) : finish(F32, FTZ, code);
        // It passes through the filter, so an 8-bit snorm is first widened to 16 bits.
        texel.channels[i] = is_normalized(image) ? filtered(image, (s32[4]){code}, (s32[4]){256}, 0) : value_of(image, code);
    }
    return texel;
}

// A normalized value is cut to four bits more than the code has, then scaled and rounded, ties toward zero.
INLINE u32 code_of(const Image *image, u32 value) {
    s64 top = top_code(image);
    if (image->kind == PIXEL_F && image->bits == 32) return value;
    if (image->kind == PIXEL_F && is_nan(F32, value)) return (value >> 16 & 0x8000) | 0x7c00 | MAX(value >> 13 & 0x3ff, 1);
    if (image->kind == PIXEL_F) return narrow(F16, RZ, as_float(value));
    if (image->kind == PIXEL_U) return MIN(value, top);
    if (image->kind == PIXEL_I) return clamp((s32)value, -top - 1, top);
    double x = is_nan(F32, value) ? 0 : MIN(MAX(as_float(value), -is_signed(image)), 1), steps = 16.0 * (top + 1);
    s32 size = __builtin_ceil(__builtin_floor(__builtin_fabs(x) * steps) / steps * top - 0.5);
    return x < 0 ? -size : size;
}

OUTLINE void image_store(const Image *image, s64 x, s64 y, Texel texel) {
    for (u32 i = 0; i < image->channels; i++) set_code(image, x, y, i, code_of(image, texel.channels[i]));
}
