// The call that replaces lines 18 to 19. Each build writes this header afresh and includes it first.
#ifndef SPLICE_CUT_product
#define SPLICE_CUT_product

#include <splice/probe.h>
#include <stdint.h>

#ifndef __device__
#define __device__ __attribute__((device))
#endif

// Where each value starts in `in` and `out`. A 64-bit value takes two words, low first.
enum {
    SPLICE_WORDS_IN = 12,
    SPLICE_WORDS_OUT = 4,
    SPLICE_IN_r1 = 0,  // %r1 .b32
    SPLICE_IN_r2 = 1,  // %r2 .b32
    SPLICE_IN_r3 = 2,  // %r3 .b32
    SPLICE_IN_r4 = 3,  // %r4 .b32
    SPLICE_IN_r5 = 4,  // %r5 .b32
    SPLICE_IN_r6 = 5,  // %r6 .b32
    SPLICE_IN_r7 = 6,  // %r7 .b32
    SPLICE_IN_r8 = 7,  // %r8 .b32
    SPLICE_IN_r9 = 8,  // %r9 .b32
    SPLICE_IN_r10 = 9,  // %r10 .b32
    SPLICE_IN_r11 = 10,  // %r11 .b32
    SPLICE_IN_r12 = 11,  // %r12 .b32
    SPLICE_OUT_r13 = 0,  // %r13 .b32
    SPLICE_OUT_r14 = 1,  // %r14 .b32
    SPLICE_OUT_r15 = 2,  // %r15 .b32
    SPLICE_OUT_r16 = 3,  // %r16 .b32
};

// The stages that the body can report, as in SPLICE_STAGE(p1, w0, w1, ...), each with its words.
// p1a, at line 18: %r1 %r2 %r3 %r4
struct splice_stage_p1a { static constexpr uint32_t words = 4, is_probed = 0; };
// p1b, at line 18: %r5 %r6 %r7 %r8
struct splice_stage_p1b { static constexpr uint32_t words = 4, is_probed = 0; };
// p1c, at line 18: %r9 %r10 %r11 %r12
struct splice_stage_p1c { static constexpr uint32_t words = 4, is_probed = 0; };
// p1, at line 19: %r13 %r14 %r15 %r16
struct splice_stage_p1 { static constexpr uint32_t words = 4, is_probed = 0; };

extern "C" __attribute__((device, always_inline)) void product(const uint32_t *in, uint32_t *out);

#endif
