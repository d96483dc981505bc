// What the prep kernel is made of. The generated source lists each field's axes, which `splice pack` follows too.
#pragma once
#include <swin/tiles.h>

namespace swin {

// Conversions of one element.
SPLICE_FN u8 as_code(Bytes<GLOBAL> from, u32 i) { return from[i]; }
SPLICE_FN u16 as_widened(Bytes<GLOBAL> from, u32 i) {
    u8 code = from[i];
    return (code & 0x7f) == 0x7f ? code << 8 | 0x80 : widen_scaled<false>(code);  // the NaN that `splice pack` writes
}
SPLICE_FN u16 as_half(Bytes<GLOBAL> from, u32 i) { return at<u16>(from + 2 * i); }
SPLICE_FN f32 as_sum(Bytes<GLOBAL> from, u32 i) { return widened(at<f16>(from + 2 * i)) / (1 << SHIFT); }

template <u32 Count, u32 Stride> struct Axis {
    static constexpr u32 COUNT = Count;
    static SPLICE_FN u32 take(u32 &index) {
        u32 digit = index % Count;
        index /= Count;
        return digit * Stride;
    }
};

// A strided copy, by all the threads of the prep kernel. The axes come fastest first.
template <auto Convert, class... Axes> SPLICE_FN void pack(Bytes<GLOBAL> from, Bytes<GLOBAL> to) {
    u32 thread = __builtin_amdgcn_workgroup_id_x() * PREP_THREADS + __builtin_amdgcn_workitem_id_x();
#pragma nounroll
    for (u32 i = thread; i < (Axes::COUNT * ...); i += PREP_BLOCKS * PREP_THREADS) {
        u32 rest = i, source = 0;
        ((source += Axes::take(rest)), ...);
        auto element = Convert(from, source);
        at<decltype(element)>(to + i * sizeof(element)) = element;
    }
}

}  // namespace swin
