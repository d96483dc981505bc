"""Kernels that random PTX showed to be miscompiled, or wrongly called different, as machine code."""

import pytest

from tests.verify.kernels import plant

pytestmark = pytest.mark.slow

IN_HALF_A_WARP = """
    mov.u32 %r5, %laneid;
    setp.ge.u32 %p1, %r5, 16;
    @%p1 bra SKIP;
    {} %r6, %r1, 0xffff;
    st.global.u32 [%rd4], %r6;
SKIP:
    st.global.u32 [%rd4+4], %r5;
"""
CONSTANT_CODES = """
    { .reg .b16 low, high;
    mov.b32 %r5, 0x38b84000;
    prmt.b32 %r5, %r5, %r5, 0x2301;
    mov.b32 {low, high}, %r5;
    cvt.rn.f16x2.e4m3x2 %r6, high; }
    st.global.u32 [%rd4], %r6;
"""
# LLVM makes one access of each two neighbours, at byte 2 and at byte 6. The index keeps the array in memory.
HALVES_ACROSS_WORDS = """
    { .local .align 16 .b8 own[32];
    .reg .b16 a, b;
    mov.u64 %rd5, own;
    st.local.v4.u32 [own], {%r1, %r2, %r3, %r4};
    st.local.v4.u32 [own+16], {%r1, %r2, %r3, %r4};
    and.b32 %r5, %r1, 1;
    mad.wide.u32 %rd6, %r5, 8, %rd5;
    mov.b32 {a, b}, %f1;
    st.local.b16 [%rd6+2], a;
    st.local.b16 [%rd6+4], b;
    and.b32 %r5, %r1, 2;
    mad.wide.u32 %rd6, %r5, 2, %rd5;
    ld.local.b16 a, [%rd6+6];
    ld.local.b16 b, [%rd6+8];
    mov.b32 %r6, {a, b};
    ld.local.u32 %r7, [%rd6]; }
    st.global.v2.u32 [%rd4], {%r6, %r7};
"""
KERNELS = {
    "local-halves-across-words": HALVES_ACROSS_WORDS,
    "redux-of-some-lanes": IN_HALF_A_WARP.format("redux.sync.max.u32"),
    "match-of-some-lanes": IN_HALF_A_WARP.format("match.any.sync.b32"),
    "upper-codes-of-a-constant": CONSTANT_CODES,
    "codes-that-look-like-a-half": CONSTANT_CODES.replace("0x38b84000", "0x003c003c").replace(", high; }", ", low; }"),
    "atomic-that-changes-nothing": "red.global.add.u32 [%rd2], 0;\nred.global.add.u32 [%rd2], %r3;",
}


@pytest.mark.parametrize("name", KERNELS)
def test_the_machine_code_is_identical(splice, tmp_path, name):
    verdict = splice("verify", plant(tmp_path, f"// <part\n{KERNELS[name]}\n// part>", part="auto"), "--json").json
    assert (verdict["verdict"], verdict["level"]) == ("identical", "machine"), verdict.get("differences")
