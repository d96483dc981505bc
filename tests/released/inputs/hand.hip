#include <splice/all.h>

extern "C" __attribute__((device)) void product(const uint32_t *in, uint32_t *out) {
    using namespace splice;
    using L = RenamedLanes;
    auto pair = [&](int first, int second) { return to_tile<L>(L::enter(in[first]), L::enter(in[second])); };
    auto operand = [&](int first, int second) {
        auto [even, odd] = pair(first, second);
        return fp8_operand<e4m3, f16>(even, odd);
    };
    auto [c0, c1] = pair(SPLICE_IN_r9, SPLICE_IN_r10);
    auto [c2, c3] = pair(SPLICE_IN_r11, SPLICE_IN_r12);
    auto [d0, d1, d2, d3] = tile_k32<4>(operand(0, 1), operand(2, 3), operand(4, 6), operand(5, 7), {c0, c1, c2, c3});
    auto [upper0, lower0] = from_tile<L>(d0, d1);
    auto [upper1, lower1] = from_tile<L>(d2, d3);
    out[SPLICE_OUT_r13] = L::leave(upper0);
    out[SPLICE_OUT_r14] = L::leave(lower0);
    out[SPLICE_OUT_r15] = L::leave(upper1);
    out[SPLICE_OUT_r16] = L::leave(lower1);
}
