// `sust` and `suld` under the `amd` numerics: what d4r's ZLUDA stores. docs/internals/executor.md lists how that
// differs from an H100. The end of images.c includes this.

// A surface object, from objects.py.
typedef struct { u32 descriptor[8], channel_type, rest[11], cuda_format, redirect; u64 redirect_base; } Surface;

static const Surface *surface_in(Machine *m, const ImageAccess *access, u32 l) {
    u64 handle = handle_in(m, access, l);
    return (const Surface *)(region_at(m, handle >> 32)->data + (u32)handle);
}

// An image of a signed normalized type has no way to hold its lowest code, so a pixel that is touched loses it.
INLINE int loses_lowest_code(const Surface *surface) { return surface->channel_type < 2; }

static void raise_lowest_codes(const Image *image, u8 *pixel) {
    for (u32 size = image->bits / 8, i = 0; i < image->channels; i++, pixel += size)
        if (pixel[size - 1] == 0x80 && (size == 1 || !pixel[0])) pixel[0] |= 1;
}

// Whether it is redirected to pixels of 10:10:10:2, which only formatted stores reach.
INLINE int is_packed(const Surface *surface) { return surface->redirect >> 16 == 0x5233; }

// Row `y` of the memory that the surface is redirected to, or null if it is not.
static u8 *redirected_row(Machine *m, const Surface *surface, s64 y) {
    if (surface->redirect >> 16 != 0x5232 && !is_packed(surface)) return 0;
    const Region *region = region_at(m, surface->redirect_base >> 32 & ~1u);
    return region->data + (u32)(surface->redirect_base - region->start) + y * 8 * (surface->redirect & 0xffff);
}

// `.zero` needs no alignment, and takes those of its bytes that lie inside.
static int confine_bytes(Machine *m, const ImageAccess *access, u32 l, const Image *image, s64 *x, s64 *y) {
    s64 row_bytes = (s64)image->width * pixel_bytes(image);
    if (access->mode != SURFACE_ZERO) return confine(m, access, l, image, row_bytes, access->element_bytes * access->count, x, y);
    *x = (s32)SLOT(access->x)[l], *y = (s32)SLOT(access->y)[l];
    return *x >= 0 && holds(image, 0, *y);
}

void zluda_surface_load(Machine *m, const u32 *o) {
    const ImageAccess *access = (const ImageAccess *)o;
    EACH_BIT(l, m->mask) {
        const Image *image = image_to_read(m, access, l);
        if (!image) continue;
        s64 x, y, size = pixel_bytes(image);
        int is_inside = confine_bytes(m, access, l, image, &x, &y);
        for (u32 i = 0; i < access->count; i++) {
            u32 value = 0;
            for (u32 j = 0; is_inside && j < access->element_bytes && x / size < image->width; j++, x++) {
                u8 pixel[16];
                for (u32 k = 0; k < 16; k++) pixel[k] = k < size ? pixel_at(image, x / size, y)[k] : 0;
                if (loses_lowest_code(surface_in(m, access, l))) raise_lowest_codes(image, pixel);
                value |= (u32)pixel[x % size] << 8 * j;
            }
            give(m, access->values[i], l, value);
        }
    }
}

void zluda_surface_store(Machine *m, const u32 *o) {
    const ImageAccess *access = (const ImageAccess *)o;
    EACH_BIT(l, m->mask) {
        const Image *image = image_in(m, access, l);
        s64 x, y;
        if (!image || !confine_bytes(m, access, l, image, &x, &y)) continue;
        const Surface *surface = surface_in(m, access, l);
        if (is_packed(surface)) continue;
        u8 *elsewhere = redirected_row(m, surface, y), *row = elsewhere ? elsewhere : pixel_at(image, 0, y);
        s64 size = elsewhere ? 8 : pixel_bytes(image), step = access->element_bytes;
        s64 end = MIN(x + step * access->count, image->width * size);
        int loses = !elsewhere && loses_lowest_code(surface);
        if (x < end) check_stored(m, access, l, access->count);
        for (s64 at = x / size * size; loses && at < end; at += size) raise_lowest_codes(image, row + at);
        for (s64 at = x; at < end; at++) row[at] = SLOT(access->values[(at - x) / step])[l] >> (at - x) % step * 8;
        for (s64 at = x / size * size; loses && at < end; at += size) raise_lowest_codes(image, row + at);
    }
}

INLINE float within_unit(u32 word, int has_sign) { return is_nan(F32, word) ? 0 : MIN(MAX(as_float(word), -has_sign), 1); }

// Both steps round to f32.
static float scaled_away_from_zero(float x, float scale) {
    volatile float product = __builtin_fabsf(x) * scale;
    return __builtin_copysignf(__builtin_floorf(product + 0.5f), x);
}

// The conversion that AMD's image unit makes on a store.
static u32 unit_code_of(const Image *image, u32 word) {
    if (is_normalized(image)) return (s32)__builtin_rint((double)within_unit(word, is_signed(image)) * top_code(image));
    if (image->kind != PIXEL_F || image->bits != 16 || !is_nan(F32, word)) return code_of(image, word);
    u32 payload = word >> 13 & 0x3ff;
    return (word >> 16 & 0x8000) | 0x7c00 | (payload ? payload : 0x200);
}

static u32 zluda_code_of(const Image *image, const Surface *surface, u32 channel, u32 word) {
    if (surface->cuda_format >= 192 && surface->cuda_format <= 203)
        return (s32)scaled_away_from_zero(within_unit(word, is_signed(image)), top_code(image));
    if (surface->cuda_format == 80) {
        float scale = channel == 3 ? 3 : 1023;
        word = float_bits(__builtin_fabsf(scaled_away_from_zero(within_unit(word, 0), scale)) / scale);
    }
    return unit_code_of(image, word);
}

// The value goes through a half, as it would on its way to the game's blit.
static void pack_channel(u32 *pixel, u32 channel, u32 word) {
    float half = widen(F16, narrow(F16, RZ, as_float(word)));
    u32 top = channel == 3 ? 3 : 1023, code = (u32)__builtin_fabsf(scaled_away_from_zero(within_unit(float_bits(half), 0), top));
    *pixel = (*pixel & ~(top << 10 * channel)) | code << 10 * channel;
}

void zluda_surface_store_formatted(Machine *m, const u32 *o) {
    const ImageAccess *access = (const ImageAccess *)o;
    EACH_BIT(l, m->mask) {
        const Image *image = image_in(m, access, l);
        s64 x, y;
        if (!image || !confine(m, access, l, image, image->width, 1, &x, &y)) continue;
        const Surface *surface = surface_in(m, access, l);
        int is_scaled = surface->cuda_format == 80 || (surface->cuda_format >= 192 && surface->cuda_format <= 203);
        u16 *halves = is_scaled ? 0 : (u16 *)redirected_row(m, surface, y);
        u32 channels = halves ? 4 : image->channels;
        check_stored(m, access, l, MIN(access->count, channels));
        for (u32 i = 0; i < channels; i++) {
            u32 word = i < access->count ? SLOT(access->values[i])[l] : 0;
            if (halves && is_packed(surface)) pack_channel((u32 *)halves + x, i, word);
            else if (halves) halves[4 * x + i] = narrow(F16, RZ, as_float(word));
            else set_code(image, x, y, i, zluda_code_of(image, surface, i, word));
        }
    }
}
