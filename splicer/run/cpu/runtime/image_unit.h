// RDNA's image instructions on 2D images, over the objects of objects.py. The end of images.c includes this.

typedef struct {
    u32 mode;  // a TEXTURE_ constant; a store has none
    u32 channels;  // one bit for each that is read or written
    u32 descriptor, sampler;  // the first of eight slots and of four; 0 for no sampler
    u32 x, y, values[4];
} UnitAccess;

enum { SAMPLER_WORD = 12 };

static int has_words(Machine *m, u32 slot, const u32 *words, u32 count) {
    for (u32 i = 0; i < count; i++)
        if (SLOT(slot + i * sizeof(Slot))[0] != words[i]) return 0;
    return 1;
}

// A descriptor starts with the address of the pixels, and the region after theirs holds the image's objects. False
// after a fault, and for the null descriptor.
static int find_image(Machine *m, const UnitAccess *access, Image *image, u64 *handle) {
    u32 high = SLOT(access->descriptor + sizeof(Slot))[0], offset = SLOT(access->descriptor + 3 * sizeof(Slot))[0] & 128;
    if (has_words(m, access->descriptor, (u32[8]){0}, 8)) return 0;
    *handle = wide(offset, high + (1u << (REGION_SHIFT - 32)));
    const Region *region = region_at(m, *handle >> 32);
    const u32 *object = region && region->image ? (const u32 *)(region->data + offset) : 0;
    if (!object || !has_words(m, access->descriptor, object, 8) || (access->sampler && !has_words(m, access->sampler, object + SAMPLER_WORD, 4)))
        return fault(m, FAULT_BAD_DESCRIPTOR, __builtin_ctz(m->mask), 0, 0), 0;
    *image = *region->image;
    if (is_normalized(image) && ((const Surface *)object)->channel_type >= 8) image->kind = is_signed(image) ? PIXEL_I : PIXEL_U;
    warn_if_unset(m, WARN_UNSET_ADDRESS, access->x, *handle);
    warn_if_unset(m, WARN_UNSET_ADDRESS, access->y, *handle);
    return 1;
}

static Texel unit_texel(const Image *image, const UnitAccess *access, u32 x, u32 y) {
    if (access->mode == TEXTURE_FETCH) return image_fetch(image, x, y);
    if (access->mode == TEXTURE_GATHER) return image_gather(image, x, y, __builtin_ctz(access->channels));
    return image_sample(image, x, y, 0);
}

void unit_read(Machine *m, const u32 *o) {
    const UnitAccess *access = (const UnitAccess *)o;
    Image image;
    u64 handle;
    int is_there = find_image(m, access, &image, &handle);
    EACH_BIT(l, m->mask) {
        Texel texel = is_there ? unit_texel(&image, access, SLOT(access->x)[l], SLOT(access->y)[l]) : (Texel){0};
        const u32 *to = access->values;
        EACH_BIT(channel, access->mode == TEXTURE_GATHER ? 15 : access->channels) give(m, *to++, l, texel.channels[channel]);
    }
}

void unit_write(Machine *m, const u32 *o) {
    const UnitAccess *access = (const UnitAccess *)o;
    Image image;
    u64 handle;
    if (!find_image(m, access, &image, &handle)) return;
    EACH_BIT(l, m->mask) {
        u32 x = SLOT(access->x)[l], y = SLOT(access->y)[l];
        const u32 *from = access->values;
        for (u32 channel = 0; holds(&image, x, y) && channel < image.channels; channel++) {
            u32 word = 0;
            if (access->channels >> channel & 1) {
                if (m->unset && UNSET(*from)[l]) warn(m, WARN_UNSET_STORED, l, handle, 0);
                word = SLOT(*from++)[l];
            }
            set_code(&image, x, y, channel, unit_code_of(&image, word));
        }
    }
}
