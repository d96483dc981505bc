// Lines 10 to 29 of tiny, lifted by splice.
// The number after a statement is the PTX line that it comes from, and a value is named after its register.
//
// Each lane plays the NVIDIA lane L::id(), so all 32 must be active, in blocks of 32 x 1 x 1.
// A pair x_t0, x_t1 holds register x and its partner in tile form, which splice/lanes.h explains.
#include <body.h>
#include <splice/all.h>

extern "C" __attribute__((device)) void body(const uint32_t *in, uint32_t *out) {
    using namespace splice;
    using L = RenamedLanes;
    wave_barrier();  // a lane may read what the one it plays has stored

    {
        u32 v = in[SPLICE_IN_input];  // 10
        u32 v_2 = in[SPLICE_IN_input + 1];  // 10
        u64 v_input = join(v, v_2);  // 10
        u64 rd1 = load<CONSTANT, u64>(v_input, 0);  // 10
        u32 lane = L::id();  // 10
        u32 v_3 = 4 * (lane & 1) + 96 * (lane >> 1 & 15);  // 15
        u64 v_4 = u64(v_3);  // 15
        u64 v_5 = rd1 + v_4;  // 15
        wave_barrier();
        u32 r1_t0 = load<GLOBAL, u32>(v_5, 0);  // 15
        u32 r1_t1 = load<GLOBAL, u32>(v_5, 48);  // 15
        Fp8Operand v_6 = fp8_operand<e4m3, f16>(r1_t0, r1_t1);  // 19
        u32 r3_t0 = load<GLOBAL, u32>(v_5, 8);  // 15
        u32 r3_t1 = load<GLOBAL, u32>(v_5, 56);  // 15
        Fp8Operand v_7 = fp8_operand<e4m3, f16>(r3_t0, r3_t1);  // 19
        u32 v_8 = 8 * (lane & 1) + 96 * (lane >> 1 & 15);  // 16
        u64 v_9 = u64(v_8);  // 16
        u64 v_10 = rd1 + v_9;  // 16
        auto [r5_t0, r6_t0] = load<GLOBAL, u32, 2, 8>(v_10, 16);  // 16
        auto [r5_t1, r6_t1] = load<GLOBAL, u32, 2, 8>(v_10, 64);  // 16
        Fp8Operand v_11 = fp8_operand<e4m3, f16>(r5_t0, r5_t1);  // 19
        Fp8Operand v_12 = fp8_operand<e4m3, f16>(r6_t0, r6_t1);  // 19
        u32 r9_t0 = load<GLOBAL, u32>(v_5, 32);  // 17
        u32 r9_t1 = load<GLOBAL, u32>(v_5, 80);  // 17
        u32 r11_t0 = load<GLOBAL, u32>(v_5, 40);  // 17
        u32 r11_t1 = load<GLOBAL, u32>(v_5, 88);  // 17

        // ---- Phase 1: 16 x 16 x 32, lines 18 to 19
        auto [r13_t0, r13_t1, r15_t0, r15_t1] = tile_k32<4, e4m3, e4m3>(v_6, v_7, v_11, v_12, {r9_t0, r9_t1, r11_t0, r11_t1});  // 19
        u32 v_13 = in[SPLICE_IN_output];  // 10
        u32 v_14 = in[SPLICE_IN_output + 1];  // 10
        u64 v_output = join(v_13, v_14);  // 10
        u64 rd2 = load<CONSTANT, u64>(v_output, 0);  // 11
        u32 v_15 = 16 * (lane & 31);  // 28
        u64 v_16 = u64(v_15);  // 28
        u64 v_17 = rd2 + v_16;  // 28
        auto [r13, r14] = from_tile<L>(r13_t0, r13_t1);  // 18
        u32 r17 = abs<f16x2>(r13);  // 20
        u32 v_18 = 48 * (lane & 31);  // 17
        u64 v_19 = u64(v_18);  // 17
        u64 v_20 = rd1 + v_19;  // 17
        auto [r1, r2, r3, r4] = load<GLOBAL, u32, 4, 16>(v_20, 0);  // 15
        SPLICE_STAGE_AS(L::id(), p1a, r1, r2, r3, r4);  // 18
        auto [r5, r6, r7, r8] = load<GLOBAL, u32, 4, 16>(v_20, 16);  // 16
        SPLICE_STAGE_AS(L::id(), p1b, r5, r6, r7, r8);  // 18
        auto [r9, r10, r11, r12] = load<GLOBAL, u32, 4, 16>(v_20, 32);  // 17
        SPLICE_STAGE_AS(L::id(), p1c, r9, r10, r11, r12);  // 18
        u32 r21 = add<f16x2>(r17, r9);  // 24
        u32 r18 = abs<f16x2>(r14);  // 21
        u32 r22 = add<f16x2>(r18, r10);  // 25
        auto [r15, r16] = from_tile<L>(r15_t0, r15_t1);  // 19
        SPLICE_STAGE_AS(L::id(), p1, r13, r14, r15, r16);  // 20
        u32 r19 = abs<f16x2>(r15);  // 22
        u32 r23 = add<f16x2>(r19, r11);  // 26
        u32 r20 = abs<f16x2>(r16);  // 23
        u32 r24 = add<f16x2>(r20, r12);  // 27
        wave_barrier();
        store<GLOBAL, u32>(v_17, 0, r21, r22, r23, r24);  // 28
    }
    wave_barrier();
}
