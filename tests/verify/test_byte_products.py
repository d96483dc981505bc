"""LLVM makes one `v_dot4` of products that are no dot product of bytes. Pins keep it from doing so."""

import pytest

from splicer.link.pins import with_pins
from splicer.support.gpus import Gpu
from splicer.toolchain.codegen import generate
from tests.verify.test_machine_code import recipe, unpinned  # noqa: F401

WORDS = '{ type = "u32", seed = 1 }'
LOAD = "ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%rd2];"
STORE = "st.global.u32 [%rd3], %r9;\n"


def masked(mask):
    return f"""and.b32 %r5, %r1, {mask}; and.b32 %r6, %r2, {mask}; shr.u32 %r7, %r1, 24; shr.u32 %r8, %r2, 24;"""


NO_DOT_PRODUCTS = {
    "ten bits": f"{masked(1023)} mad.lo.u32 %r9, %r5, %r6, %r3; mad.lo.u32 %r9, %r7, %r8, %r9;",
    "not added": f"{masked(255)} mul.lo.u32 %r9, %r5, %r6; xor.b32 %r9, %r9, %r3; mad.lo.u32 %r9, %r7, %r8, %r9;",
}
OTHERS = {
    "mixed signs": "dp4a.u32.s32 %r9, %r1, %r2, %r3; dp4a.s32.u32 %r9, %r1, %r2, %r9;",
    "short": """.reg .b16 h<6>; cvt.u16.u32 h0, %r1; cvt.u16.u32 h1, %r2; and.b16 h2, h0, 511; and.b16 h3, h1, 511;
        shr.u16 h0, h0, 8; shr.u16 h1, h1, 8; mul.lo.u16 h4, h2, h3; mad.lo.u16 h4, h0, h1, h4; cvt.u32.u16 %r9, h4;""",
    "bytes": """.reg .b16 h<6>; ld.global.v4.u8 {h0, h1, h2, h3}, [%rd2+16]; mul.lo.u16 h4, h0, h1;
        xor.b16 h4, h4, h0; mad.lo.u16 h4, h2, h3, h4; st.global.u8 [%rd3+4], h4; mov.u32 %r9, %r1;""",
}


def verdict_on(splice, folder, code):
    found = splice("verify", recipe(folder, f"{LOAD} {code} {STORE}", "whole = true", WORDS), "--json").json
    return found["verdict"], found["level"]


@pytest.mark.slow
@pytest.mark.parametrize("name", NO_DOT_PRODUCTS)
def test_only_a_pin_keeps_these_from_a_dot_product(splice, tmp_path, unpinned, name):  # noqa: F811
    assert verdict_on(splice, tmp_path, NO_DOT_PRODUCTS[name]) == ("identical", "machine")
    unpinned()
    assert verdict_on(splice, tmp_path, NO_DOT_PRODUCTS[name]) == ("different", "machine")


def test_a_product_in_eight_bits_is_pinned_too():
    lines = [
        "%v = load <8 x i8>, ptr addrspace(1) %p",
        *(f"%b{i} = extractelement <8 x i8> %v, i32 {i}" for i in range(6)),
    ]
    lines += ["%m = mul i8 %b0, %b4", "%n = mul i8 %b1, %b5", "%s = xor i8 %m, %b2", "%t = add i8 %s, %n"]
    body = "".join(f"  {line}\n" for line in [*lines, "store i8 %t, ptr addrspace(1) %p", "ret void"])
    ir = f"define void @f(ptr addrspace(1) %p) {{\n{body}}}\n"
    assert [generate(text, (), Gpu()).count("v_dot4") for text in (ir, with_pins(ir, Gpu()))] == [1, 0]


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHERS)
def test_products_of_other_widths_and_signs(splice, tmp_path, name):
    assert verdict_on(splice, tmp_path, OTHERS[name]) == ("identical", "machine")
