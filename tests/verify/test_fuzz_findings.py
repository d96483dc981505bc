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
KERNELS = {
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
