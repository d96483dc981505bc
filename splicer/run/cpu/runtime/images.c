// PTX's texture and surface instructions.
#include "images.h"

// The operands of every routine here.
typedef struct {
    u32 handle, handle_high, x, y;
    u32 mode;  // a TEXTURE_ or SURFACE_ constant
    u32 channel, element_bytes, count, values[8];
} ImageAccess;

INLINE u64 handle_in(const Machine *m, const ImageAccess *access, u32 lane) {
    return wide(SLOT(access->handle)[lane], SLOT(access->handle_high)[lane]);
}

// The image of a lane, after checking what picks the texel.
static const Image *image_in(Machine *m, const ImageAccess *access, u32 l) {
    if (m->unset && UNSET(access->handle)[l] | UNSET(access->handle_high)[l] | UNSET(access->x)[l] | UNSET(access->y)[l])
        warn(m, WARN_UNSET_ADDRESS, l, handle_in(m, access, l), 0);
    return image_of(m, l, handle_in(m, access, l));
}

INLINE void give(Machine *m, u32 slot, u32 lane, u32 value) {
    SLOT(slot)[lane] = value;
    if (m->unset) UNSET(slot)[lane] = 0;
}

// As image_in, for a routine that reads. Where there is no image, the lane's results are zeros.
static const Image *image_to_read(Machine *m, const ImageAccess *access, u32 l) {
    const Image *image = image_in(m, access, l);
    for (u32 i = 0; !image && i < access->count; i++) give(m, access->values[i], l, 0);
    return image;
}

void texture(Machine *m, const u32 *o) {
    const ImageAccess *access = (const ImageAccess *)o;
    EACH_BIT(l, m->mask) {
        const Image *image = image_to_read(m, access, l);
        if (!image) continue;
        s32 x = SLOT(access->x)[l], y = SLOT(access->y)[l];
        if (access->mode == TEXTURE_SAMPLE_ROCM || access->mode == TEXTURE_GATHER_ROCM)
            x = texel_start(image, x, image->width), y = texel_start(image, y, image->height);
        Texel texel;
        switch (access->mode) {
        case TEXTURE_FETCH: texel = image_fetch(image, x, y); break;
        case TEXTURE_FETCH_LEVEL: texel = image_fetch(image, clamp(x, 0, image->width - 1), clamp(y, 0, image->height - 1)); break;
        case TEXTURE_SAMPLE_ROCM:
        case TEXTURE_SAMPLE: texel = image_sample(image, x, y, 0); break;
        case TEXTURE_SAMPLE_HOPPER: texel = image_sample(image, x, y, 1); break;
        default: texel = image_gather(image, x, y, access->channel);
        }
        for (int i = 0; i < 4; i++)
            give(m, access->values[i], l, access->element_bytes == 2 ? narrow(F16, RN, as_float(texel.channels[i])) : texel.channels[i]);
    }
}

// `channel` says what is asked: 0 for the width, 1 for the height.
void image_size(Machine *m, const u32 *o) {
    const ImageAccess *access = (const ImageAccess *)o;
    EACH_BIT(l, m->mask) {
        const Image *image = image_to_read(m, access, l);
        if (image) give(m, access->values[0], l, access->channel ? image->height : image->width);
    }
}

// Applies `.trap`, `.clamp` or `.zero` to an access of `size` units in a row of `width`. False if nothing is accessed.
static int confine(Machine *m, const ImageAccess *access, u32 l, const Image *image, s64 width, u32 size, s64 *x, s64 *y) {
    *x = (s32)SLOT(access->x)[l], *y = (s32)SLOT(access->y)[l];
    if (*x % size) return fault(m, FAULT_IMAGE_MISALIGNED, l, wide(*x, *y), size), 0;
    if (access->mode == SURFACE_CLAMP) *x = clamp(*x, 0, (width / size - 1) * size), *y = clamp(*y, 0, image->height - 1);
    if (*x >= 0 && *y >= 0 && *x + size <= width && *y < image->height) return 1;
    if (access->mode == SURFACE_TRAP) fault(m, FAULT_OUTSIDE_IMAGE, l, wide(*x, *y), 0);
    return 0;
}

static u8 *raw_bytes(Machine *m, const ImageAccess *access, u32 l, const Image *image) {
    s64 x, y, row_bytes = (s64)image->width * pixel_bytes(image);
    return confine(m, access, l, image, row_bytes, access->element_bytes * access->count, &x, &y) ? pixel_at(image, 0, y) + x : 0;
}

static void check_stored(Machine *m, const ImageAccess *access, u32 l, u32 count) {
    for (u32 i = 0; m->unset && i < count; i++)
        if (UNSET(access->values[i])[l] & ones(8 * access->element_bytes)) warn(m, WARN_UNSET_STORED, l, handle_in(m, access, l), 0);
}

void surface_load(Machine *m, const u32 *o) {
    const ImageAccess *access = (const ImageAccess *)o;
    EACH_BIT(l, m->mask) {
        const Image *image = image_to_read(m, access, l);
        if (!image) continue;
        const u8 *bytes = raw_bytes(m, access, l, image);
        for (u32 i = 0; i < access->count; i++) {
            u32 value = 0;
            for (u32 j = 0; bytes && j < access->element_bytes; j++) value |= (u32)*bytes++ << 8 * j;
            give(m, access->values[i], l, value);
        }
    }
}

void surface_store(Machine *m, const u32 *o) {
    const ImageAccess *access = (const ImageAccess *)o;
    EACH_BIT(l, m->mask) {
        const Image *image = image_in(m, access, l);
        u8 *bytes = image ? raw_bytes(m, access, l, image) : 0;
        if (!bytes) continue;
        check_stored(m, access, l, access->count);
        for (u32 i = 0; i < access->count; i++)
            for (u32 j = 0; j < access->element_bytes; j++) *bytes++ = SLOT(access->values[i])[l] >> 8 * j;
    }
}

void surface_store_formatted(Machine *m, const u32 *o) {
    const ImageAccess *access = (const ImageAccess *)o;
    EACH_BIT(l, m->mask) {
        const Image *image = image_in(m, access, l);
        s64 x, y;
        if (!image || !confine(m, access, l, image, image->width, 1, &x, &y)) continue;
        Texel texel = {0};
        for (u32 i = 0; i < access->count; i++) texel.channels[i] = SLOT(access->values[i])[l];
        check_stored(m, access, l, MIN(access->count, image->channels));
        image_store(image, x, y, texel);
    }
}

#include "zluda_surfaces.h"
#include "image_unit.h"
