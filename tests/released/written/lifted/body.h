// The call that replaces lines 10 to 29. Each build writes this header afresh and includes it first.
#ifndef SPLICE_CUT_body
#define SPLICE_CUT_body

#include <splice/probe.h>
#include <stdint.h>

#ifndef __device__
#define __device__ __attribute__((device))
#endif

// Where each value starts in `in` and `out`. A 64-bit value takes two words, low first.
enum {
    SPLICE_WORDS_IN = 4,
    SPLICE_WORDS_OUT = 0,
    SPLICE_IN_input = 0,  // 64-bit address of .param input, 8 bytes
    SPLICE_IN_output = 2,  // 64-bit address of .param output, 8 bytes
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

extern "C" __attribute__((device, always_inline)) void body(const uint32_t *in, uint32_t *out);

#endif
