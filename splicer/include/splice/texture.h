// `tex` and `tld4` on 2D textures, as d4r's ZLUDA translates them. Coordinates are passed as their bits.
#pragma once
#include "image.h"

namespace splice::image {

// CUDA reads zeros through the null handle, and DLSS passes it for absent inputs. AMD does so for a zero descriptor.
static __attribute__((device, aligned(32))) const uint32_t null_texture[32] = {};

SPLICE_FN Word *texture(uint64_t handle) { return handle ? (Word *)handle : (Word *)null_texture; }

// Zero outside the image, whatever the sampler's address mode.
SPLICE_FN Quad fetch(uint64_t handle, int32_t x, int32_t y) {
    return words_of(__ockl_image_load_2D(texture(handle), Place{x, y}));
}

SPLICE_FN Quad sample(uint64_t handle, uint32_t u, uint32_t v) {
    Word *object = texture(handle);
    return words_of(__ockl_image_sample_2D(object, object + SAMPLER, Point{float_of(u), float_of(v)}));
}

SPLICE_FN Quad sample_level(uint64_t handle, uint32_t u, uint32_t v, uint32_t level) {
    Word *object = texture(handle);
    Point at = {float_of(u), float_of(v)};
    return words_of(__ockl_image_sample_lod_2D(object, object + SAMPLER, at, float_of(level)));
}

// One channel of the four texels that a linear filter would read.
template <int Channel> SPLICE_FN Quad gather(uint64_t handle, uint32_t u, uint32_t v) {
    Word *object = texture(handle), *sampler = object + SAMPLER;
    Point at = {float_of(u), float_of(v)};
    if constexpr (Channel == 0) return words_of(__ockl_image_gather4r_2D(object, sampler, at));
    if constexpr (Channel == 1) return words_of(__ockl_image_gather4g_2D(object, sampler, at));
    if constexpr (Channel == 2) return words_of(__ockl_image_gather4b_2D(object, sampler, at));
    if constexpr (Channel == 3) return words_of(__ockl_image_gather4a_2D(object, sampler, at));
}

// A texel's word as f16, to nearest even.
SPLICE_FN u16 as_half(uint32_t word) { return SPLICE_AS(u16, narrowed(float_of(word))); }

}  // namespace splice::image
