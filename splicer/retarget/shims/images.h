// ROCm's image functions, over the objects that the CPU executor lays out (splicer/run/cpu/objects.py).
//
// Textures are read with `tex`, so both sides of a comparison share one filter. Surfaces are modelled here, as AMD's
// image unit: this code shares nothing with the executor's `sust`, which it is compared with. An NVIDIA GPU's handles
// are opaque, so there only textures work.

using texel = vec<float, 4>;
using place = vec<int, 2>;

#define TEXTURE(instruction, rest, ...)                                                                                \
  float r, g, b, a;                                                                                                    \
  if (is_null(object)) return 0;                                                                                       \
  asm volatile(instruction " {%0, %1, %2, %3}, [%4, {%5, %6}]" rest ";"                                                \
               : "=f"(r), "=f"(g), "=f"(b), "=f"(a)                                                                    \
               : "l"(object), __VA_ARGS__);                                                                            \
  return {r, g, b, a}

#ifdef ON_GPU

struct ImageObject;
INLINE bool is_null(const ImageObject *) { return false; }

#else

struct ImageObject {
  u64 pixels;
  u32 last_row_at_bit_14, unused[5], type, order, width, is_surface;

  u32 height() const { return (last_row_at_bit_14 >> 14) + 1; }
  u32 channels() const { return order == 1 ? 1 : order == 3 ? 2 : 4; }
  bool is_normalized() const { return type < 4; }
  bool is_half() const { return type == 14; }
  bool is_signed() const { return type < 2 || (type >= 8 && type <= 10); }
  u32 bytes() const { return is_normalized() ? 1 + type % 2 : type < 14 ? 1 << (type - 8) % 3 : is_half() ? 2 : 4; }
  u32 top() const { return ~0u >> (32 - 8 * bytes() + is_signed()); }
  bool holds(place at) const { return u32(at.x) < width && u32(at.y) < height(); }
  u64 address(place at, u32 channel) const { return pixels + ((u64(at.y) * width + at.x) * channels() + channel) * bytes(); }
};

INLINE bool is_null(const ImageObject *object) { return !object->pixels; }

template <class T> INLINE auto &memory(u64 address) { return *(__attribute__((address_space(1))) T *)address; }

OUTLINE float load_channel(const ImageObject *image, u64 address) {
  u32 bytes = image->bytes(), spare = 32 - 8 * bytes;
  u32 code = bytes == 1 ? memory<unsigned char>(address) : bytes == 2 ? memory<u16>(address) : memory<u32>(address);
  if (image->is_signed()) code = int(code << spare) >> spare;
  if (image->is_normalized()) return __builtin_fmaxf(float(int(code)) / float(image->top()), -1);
  if (!image->is_half()) return as<float>(code);
  bool is_nan = (code & 0x7fff) > 0x7c00;
  return is_nan ? as<float>(code >> 15 << 31 | 0x7f800000 | (code & 0x3ff) << 13) : float(as<half>(u16(code)));
}

// Integers saturate, normalized values round to nearest even, and halves toward zero. A NaN keeps its upper bits.
OUTLINE void store_channel(const ImageObject *image, u64 address, u32 word) {
  u32 bytes = image->bytes(), code = word;
  int top = image->top();
  float value = as<float>(word);
  bool is_nan = (word & 0x7fffffff) > 0x7f800000;
  if (image->is_half()) {
    u32 payload = word >> 13 & 0x3ff;
    code = is_nan ? word >> 31 << 15 | 0x7c00 | (payload ? payload : 0x200) : as<u16>(toward_zero(value));
  } else if (image->is_normalized()) {
    float clamped = is_nan ? 0 : __builtin_fminf(__builtin_fmaxf(value, image->is_signed() ? -1 : 0), 1);
    code = int(__builtin_rint(double(clamped) * top));
  } else if (bytes < 4 && image->is_signed()) {
    code = __builtin_elementwise_min(__builtin_elementwise_max(int(word), -top - 1), top);
  } else if (bytes < 4) {
    code = __builtin_elementwise_min(word, u32(top));
  }
  if (bytes == 1) memory<unsigned char>(address) = code;
  else if (bytes == 2) memory<u16>(address) = code;
  else memory<u32>(address) = code;
}

SHIM("__ockl_image_store_2D", void, const ImageObject *image, place at, texel words) {
#pragma unroll
  for (u32 i = 0; i < 4; i++)
    if (image->holds(at) && i < image->channels()) store_channel(image, image->address(at, i), as<u32>(float(words[i])));
}

SHIM("__ockl_image_channel_data_type_2D", int, const ImageObject *image) { return image->type; }
SHIM("__ockl_image_channel_order_2D", int, const ImageObject *image) { return image->order; }
SHIM("__ockl_image_width_2D", int, const ImageObject *image) { return image->width; }
SHIM("__ockl_image_height_2D", int, const ImageObject *image) { return image->height(); }

#endif

SHIM("__ockl_image_load_2D", texel, const ImageObject *object, place at) {
#ifndef ON_GPU
  if (object->is_surface) {
    texel words = 0;
#pragma unroll
    for (u32 i = 0; i < 4; i++)
      if (object->holds(at) && i < object->channels()) words[i] = load_channel(object, object->address(at, i));
    return words;
  }
#endif
  TEXTURE("tex.2d.v4.f32.s32", "", "r"(at.x), "r"(at.y));
}

SHIM("__ockl_image_sample_2D", texel, const ImageObject *object, const void *, float2 at) {
  TEXTURE("tex.2d.v4.f32.f32", "", "f"(at.x), "f"(at.y));
}

SHIM("__ockl_image_sample_lod_2D", texel, const ImageObject *object, const void *, float2 at, float level) {
  TEXTURE("tex.level.2d.v4.f32.f32", ", %7", "f"(at.x), "f"(at.y), "f"(level));
}

#define GATHER_SHIM(channel)                                                                                           \
  SHIM("__ockl_image_gather4" channel "_2D", texel, const ImageObject *object, const void *, float2 at) {              \
    TEXTURE("tld4." channel ".2d.v4.f32.f32", "", "f"(at.x), "f"(at.y));                                               \
  }

GATHER_SHIM("r")
GATHER_SHIM("g")
GATHER_SHIM("b")
GATHER_SHIM("a")
