// ZLUDA's texture and surface objects, and the image functions of ROCm's device library.
//
// A handle is the address of an object in constant memory. A texel is four words: floats, or integers for an image
// of an integer type. The image unit converts between a texel and the bits of a pixel, and ignores what is outside.
#pragma once
#include <stdint.h>

#include "types.h"

namespace splice::image {

using Word = const __attribute__((address_space(4))) uint32_t;
using Quad = uint32_t __attribute__((ext_vector_type(4)));
using Texel = float __attribute__((ext_vector_type(4)));
using Place = int32_t __attribute__((ext_vector_type(2)));
using Point = float __attribute__((ext_vector_type(2)));

extern "C" {
__attribute__((device)) Texel __ockl_image_load_2D(Word *image, Place);
__attribute__((device)) void __ockl_image_store_2D(Word *image, Place, Texel);
__attribute__((device)) Texel __ockl_image_sample_2D(Word *image, Word *sampler, Point);
__attribute__((device)) Texel __ockl_image_sample_lod_2D(Word *image, Word *sampler, Point, float level);
__attribute__((device)) Texel __ockl_image_gather4r_2D(Word *image, Word *sampler, Point);
__attribute__((device)) Texel __ockl_image_gather4g_2D(Word *image, Word *sampler, Point);
__attribute__((device)) Texel __ockl_image_gather4b_2D(Word *image, Word *sampler, Point);
__attribute__((device)) Texel __ockl_image_gather4a_2D(Word *image, Word *sampler, Point);
__attribute__((device)) int __ockl_image_channel_data_type_2D(Word *image);
__attribute__((device)) int __ockl_image_channel_order_2D(Word *image);
__attribute__((device)) int __ockl_image_width_2D(Word *image);
__attribute__((device)) int __ockl_image_height_2D(Word *image);
}

// Quad of an object. The image descriptor is at 0, and only a surface has the last three.
enum { SAMPLER = 12, CUDA_FORMAT = 20, REDIRECT = 21, REDIRECT_BASE = 22 };

SPLICE_FN uint32_t bits_of(float value) { return __builtin_bit_cast(uint32_t, value); }
SPLICE_FN float float_of(uint32_t bits) { return __builtin_bit_cast(float, bits); }
SPLICE_FN Quad words_of(Texel texel) { return __builtin_bit_cast(Quad, texel); }
SPLICE_FN Words<4> split(Quad words) { return {words.x, words.y, words.z, words.w}; }

// The null handle has no object to read, and its size is zero.
SPLICE_FN uint32_t width(uint64_t handle) { return handle ? __ockl_image_width_2D((Word *)handle) : 0; }
SPLICE_FN uint32_t height(uint64_t handle) { return handle ? __ockl_image_height_2D((Word *)handle) : 0; }

}  // namespace splice::image
