// `sust` and `suld` on 2D surfaces. What lies outside the image is not stored, and loads as zero. Nothing lies
// inside the null handle's.
//
// The image unit moves whole pixels, as texels. A raw store that covers one or two pixels exactly goes straight to it.
// Any other reads each pixel, changes its bytes and writes it back.
#pragma once
#include "channels.h"

// Inlined into a large kernel, the general paths crash AMD's instruction selection.
#define SPLICE_IMAGE_OUTLINE static __attribute__((device, noinline, unused))

namespace splice::image {

enum : uint32_t { RGB10A2 = 80, FIRST_NORMALIZED = 192, NORMALIZED_FORMATS = 12 };
enum : uint32_t { REDIRECT_TAG = 0x5232, PACKED_REDIRECT_TAG = 0x5233 };

struct Surface {
    Word *object;

    SPLICE_FN Type type() const { return Type(__ockl_image_channel_data_type_2D(object)); }
    SPLICE_FN Order order() const { return Order(__ockl_image_channel_order_2D(object)); }
    SPLICE_FN uint32_t pixel_bytes() const { return channel_bytes(type()) * channel_count(order()); }

    SPLICE_FN Quad load(int32_t x, int32_t y) const {
        return words_of(__ockl_image_load_2D(object, Place{x, y}));
    }
    SPLICE_FN void store(int32_t x, int32_t y, Quad texel) const {
        __ockl_image_store_2D(object, Place{x, y}, __builtin_bit_cast(Texel, texel));
    }
    SPLICE_FN bool holds(uint32_t x, uint32_t y) const {
        return (x < uint32_t(__ockl_image_width_2D(object))) & (y < uint32_t(__ockl_image_height_2D(object)));
    }

    // d4r's runtime can send an output's stores to linear memory, whose pixels are RGBA16F or else packed as
    // 10:10:10:2. The tag's low half is the pitch in eights of bytes.
    SPLICE_FN bool has_tag(uint32_t tag) const { return object[REDIRECT] - (tag << 16) - 1 < 0xffff; }
    SPLICE_FN bool is_redirected() const { return has_tag(REDIRECT_TAG); }
    SPLICE_FN bool is_packed() const { return has_tag(PACKED_REDIRECT_TAG); }
    template <class T, int PixelBytes = 8> SPLICE_FN void redirect(uint32_t byte, uint32_t y, T value) const {
        uint64_t base = uint64_t(object[REDIRECT_BASE + 1]) << 32 | object[REDIRECT_BASE];
        uint64_t row = base + uint64_t(y) * ((object[REDIRECT] & 0xffff) * 8);
        if (holds(byte / PixelBytes, y)) *(__attribute__((address_space(1))) T *)(row + byte) = value;
    }
};

SPLICE_FN uint32_t byte_of(Quad words, uint32_t index) {
    uint32_t word = index < 8 ? (index < 4 ? words.x : words.y) : (index < 12 ? words.z : words.w);
    return word >> 8 * (index & 3) & 0xff;
}

// Writes those of `count` bytes, the first at byte `x` of the row, that fall in the pixel at `column`.
SPLICE_FN void patch_pixel(Surface surface, uint32_t column, uint32_t x, int32_t y, Quad bytes, uint32_t count) {
    Type type = surface.type();
    uint32_t size = channel_bytes(type), index = column * surface.pixel_bytes() - x;
    Quad texel = surface.load(column, y);
#pragma nounroll
    for (uint32_t channel = 0; channel < 4; channel++) {
        uint32_t old = encoded(texel.x, type), bits = 0;
#pragma nounroll
        for (uint32_t byte = 0; byte < size; byte++, index++)
            bits |= (index < count ? byte_of(bytes, index) : old >> 8 * byte & 0xff) << 8 * byte;
        texel = Quad{texel.y, texel.z, texel.w, decoded(bits, type)};
    }
    surface.store(column, y, texel);
}

SPLICE_IMAGE_OUTLINE void store_bytes(uint64_t handle, uint32_t x, int32_t y, Quad bytes, uint32_t count) {
    Surface surface = {(Word *)handle};
    if (surface.is_redirected()) {
#pragma nounroll
        for (uint32_t i = 0; i < count; i++) surface.redirect<uint8_t>(x + i, y, byte_of(bytes, i));
        return;
    }
    if (!surface.pixel_bytes()) return;
    // Lanes that share a pixel would undo each other's bytes, so neighbours take turns. Both sizes are powers of two.
    uint32_t shift = __builtin_ctz(surface.pixel_bytes()), last_turn = 2 * (((1 << shift) - 1) >> __builtin_ctz(count)) + 1;
#pragma nounroll
    for (uint32_t turn = 0; turn <= last_turn; turn++) {
        if ((x >> __builtin_ctz(count) & last_turn) == turn) {
#pragma nounroll
            for (uint32_t column = x >> shift; column <= (x + count - 1) >> shift; column++)
                patch_pixel(surface, column, x, y, bytes, count);
        }
        __builtin_amdgcn_wave_barrier();
    }
}

// Stores `Bytes` as one or two whole pixels with channels of `Size` bytes. False if they are not that.
template <int Bytes, int Size> SPLICE_FN bool store_pixels(Surface surface, uint32_t x, int32_t y, Quad bytes) {
    constexpr uint32_t count = Bytes / Size;
    if constexpr (count < 1 || count > 8) {
        return false;
    } else {
        uint32_t per_pixel = channel_count(surface.order());
        bool is_one = count <= 4 && per_pixel == count, is_two = count > 1 && 2 * per_pixel == count;
        if (!(is_one && x % Bytes == 0) && !(is_two && (x & (Bytes / 2 - 1)) == 0)) return false;
        uint32_t channels[count];
#pragma unroll
        for (uint32_t i = 0; i < count; i++) channels[i] = bytes[i * Size / 4] >> i * Size % 4 * 8 & ~0u >> (32 - 8 * Size);
        decode<Size>(channels, surface.type());
        // The image unit ignores the words beyond a pixel's channels.
        auto from = [&](uint32_t i) SPLICE_LAMBDA {
            return Quad{channels[i], channels[(i + 1) % count], channels[(i + 2) % count], channels[(i + 3) % count]};
        };
        uint32_t column = x >> (__builtin_ctz(Bytes) - is_two);
        surface.store(column, y, from(0));
        if (is_two) surface.store(column + 1, y, from(count / 2));
        return true;
    }
}

// `sust.b`: x counts bytes, and `bytes` holds them lowest first.
template <int Bytes> SPLICE_FN void store_raw(uint64_t handle, int32_t x, int32_t y, Quad bytes) {
    Surface surface = {(Word *)handle};
    // Raw bytes mean nothing as packed pixels. d4r drops them too, and asks for packing only where there are none.
    if (!handle || x < 0 || surface.is_packed()) return;
    if (surface.is_redirected()) {
        if constexpr (Bytes == 4)
            if (x % 4 == 0) return surface.redirect(x, y, uint32_t(bytes.x));
        if constexpr (Bytes == 8)
            if (x % 8 == 0) return surface.redirect(x, y, uint64_t(bytes.y) << 32 | bytes.x);
    } else {
        uint32_t size = channel_bytes(surface.type());
        if (size == 2 ? store_pixels<Bytes, 2>(surface, x, y, bytes)
            : size == 1 ? store_pixels<Bytes, 1>(surface, x, y, bytes)
                        : size == 4 && store_pixels<Bytes, 4>(surface, x, y, bytes))
            return;
    }
    store_bytes(handle, x, y, bytes, Bytes);
}

// code / top, correctly rounded, with no division.
SPLICE_FN uint32_t fraction(uint32_t code, uint32_t top) {
    float estimate = float(code) * (1.0f / top);
    return bits_of(__builtin_fmaf(__builtin_fmaf(estimate, -float(top), float(code)), 1.0f / top, estimate));
}

SPLICE_FN uint32_t halves_toward_zero(uint32_t low, uint32_t high) {
    return __builtin_bit_cast(uint32_t, __builtin_amdgcn_cvt_pkrtz(float_of(low), float_of(high)));
}

// What a blit makes of the RGBA16F pixel that a store would have left.
SPLICE_FN uint32_t packed(Quad texel) {
    uint32_t word = 0;
#pragma unroll
    for (int i = 0; i < 4; i++)
        word |= quantize(widen_half(halves_toward_zero(texel[i], 0)), i < 3 ? 1023 : 3, false) << 10 * i;
    return word;
}

// `sust.p`: x counts pixels. ZLUDA keeps a normalized CUDA format in an integer image, so the store must scale.
SPLICE_FN void store_formatted(uint64_t handle, int32_t x, int32_t y, Quad texel) {
    Surface surface = {(Word *)handle};
    if (!handle) return;
    uint32_t format = surface.object[CUDA_FORMAT];
    if (uint32_t index = format - FIRST_NORMALIZED; index < NORMALIZED_FORMATS) {
        bool is_signed = index >= 6;  // three formats each of unorm8, unorm16, snorm8 and snorm16
        uint32_t top = (0b111000111000 >> index & 1 ? 0xffff : 0xff) >> is_signed;
#pragma unroll
        for (int i = 0; i < 4; i++) texel[i] = quantize(texel[i], top, is_signed);
    } else if (format == RGB10A2) {
#pragma unroll
        for (int i = 0; i < 4; i++) texel[i] = fraction(quantize(texel[i], i < 3 ? 1023 : 3, false), i < 3 ? 1023 : 3);
    } else if (surface.is_redirected()) {
        uint64_t pixel = uint64_t(halves_toward_zero(texel.z, texel.w)) << 32 | halves_toward_zero(texel.x, texel.y);
        if (uint32_t(x) < 1 << 28) surface.redirect(8 * x, y, pixel);
        return;
    } else if (surface.is_packed()) {
        if (uint32_t(x) < 1 << 28) surface.redirect<uint32_t, 4>(4 * x, y, packed(texel));
        return;
    }
    surface.store(x, y, texel);
}

// `suld.b`
SPLICE_IMAGE_OUTLINE Quad load_raw(uint64_t handle, int32_t x, int32_t y, uint32_t count) {
    Surface surface = {(Word *)handle};
    Quad bytes = 0, texel = 0;
    if (!handle) return bytes;
    uint32_t pixel = surface.pixel_bytes(), size = channel_bytes(surface.type());
#pragma nounroll
    for (uint32_t i = 0; x >= 0 && pixel && i < count; i++) {
        uint32_t offset = (x + i) & (pixel - 1), channel = offset >> __builtin_ctz(size);
        if (i == 0 || offset == 0) texel = surface.load((x + i) >> __builtin_ctz(pixel), y);
        uint32_t word = channel < 2 ? (channel ? texel.y : texel.x) : (channel == 2 ? texel.z : texel.w);
        uint32_t byte = (encoded(word, surface.type()) >> 8 * (offset & (size - 1)) & 0xff) << 8 * (i & 3);
        bytes |= Quad{i / 4 == 0 ? byte : 0, i / 4 == 1 ? byte : 0, i / 4 == 2 ? byte : 0, i / 4 == 3 ? byte : 0};
    }
    return bytes;
}

// `.clamp`: the nearest place inside the image for an access of `Bytes`, or of one pixel if that is 0.
template <int Bytes> SPLICE_FN int32_t clamped_x(uint64_t handle, int32_t x) {
    if (!handle) return 0;
    int32_t last = width(handle) - 1;
    if constexpr (Bytes) last = (width(handle) * Surface{(Word *)handle}.pixel_bytes() / Bytes - 1) * Bytes;
    return x < 0 ? 0 : x < last ? x : last;
}

SPLICE_FN int32_t clamped_y(uint64_t handle, int32_t y) {
    int32_t last = height(handle) - 1;
    return y < 0 ? 0 : y < last ? y : last;
}

}  // namespace splice::image
