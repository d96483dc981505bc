import numpy as np
import pytest

from tests.helpers import assemble, write_recipe
from tests.rewrites.support import Sides, kernel, planned, using

PLAIN = "mov.f32 %f2, 0f3F000000; copysign.f32 %f3, %f1, %f2; add.rz.f32 %f4, %f1, %f3; cvt.rzi.f32.f32 %f5, %f4;"
SPELLINGS = {
    "nvcc": PLAIN,
    "ftz, swapped": "copysign.f32 %f3,%f1,0f3F000000;\nadd.ftz.rz.f32\n %f4, %f3,\n%f1;\ncvt.rzi.ftz.f32.f32 %f5, %f4;",
    "bit operations": "mov.b32 %r1, %f1; and.b32 %r2, %r1, -2147483648; or.b32 %r3, %r2, 1056964608; mov.b32 %f3, %r3;"
    "add.rz.f32 %f4, %f1, %f3; neg.f32 %f6, %f1; cvt.rzi.f32.f32 %f5, %f4;",
    "guarded, in place": "mov.f32 %f5, %f1; setp.ge.u32 %p1, %r0, 0; @%p1 copysign.f32 %f3, %f5, 0.5;"
    "@%p1 add.rz.f32 %f5, %f5, %f3; @%p1 cvt.rzi.f32.f32 %f5, %f5;",
    "across a branch": "copysign.f32 %f3, %f1, 0f3F000000; setp.lt.u32 %p1, %r0, 0; @%p1 bra done;"
    "add.rz.f32 %f4, %f1, %f3; cvt.rzi.f32.f32 %f5, %f4;\ndone:",
}
NOT_THE_IDIOM = {
    "another constant": (PLAIN.replace("0f3F000000", "0f3E800000"), "copysign"),
    "another value's sign": (PLAIN.replace("copysign.f32 %f3, %f1", "copysign.f32 %f3, %f7"), "copysign"),
    "x changes": (PLAIN.replace("add.rz", "neg.f32 %f1, %f1; add.rz"), "copysign"),
    "only the sign is guarded": (PLAIN.replace("copysign", "setp.eq.u32 %p1, %r0, 1; @%p1 copysign"), "copysign"),
    "the sum is stored": (PLAIN + "st.global.f32 [%rd1+8], %f4;", "without truncating"),
    "it is floored": (PLAIN.replace("rzi", "rmi"), "without truncating"),
    "it may be kept": (
        "copysign.f32 %f3, %f1, 0.5; add.rz.f32 %f5, %f1, %f3; setp.eq.u32 %p1, %r0, 1; @%p1 cvt.rzi.f32.f32 %f5, %f5;",
        "without truncating",
    ),
}


def rounding(text):
    return f"ld.global.f32 %f1, [%rd1];\n{text}\nst.global.f32 [%rd1+4], %f5;"


def awkward(dtype):
    """Halves and whole numbers of every size with their neighbours, then random bits."""
    sizes = np.concatenate([np.arange(0, 64, 0.5), *(2.0 ** np.arange(-149, 127) + step for step in (0, 0.5, -0.5, 1))])
    sizes = np.append(sizes, [np.inf, np.nan]).astype(dtype)
    near = np.concatenate([sizes, np.nextafter(sizes, dtype(0)), np.nextafter(sizes, dtype(np.inf))])
    noise = np.frombuffer(np.random.default_rng(0).bytes(8192 * near.itemsize), dtype)
    return np.concatenate([near, -near, noise])[:12288]


@np.errstate(all="ignore")
def half_away(x):
    return np.where(np.abs(x - np.trunc(x)) >= 0.5, np.trunc(x) + np.sign(x), np.trunc(x))


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=list(SPELLINGS))
def test_every_spelling_is_replaced_exactly(tmp_path, text):
    sides, x = Sides(planned(tmp_path, kernel(rounding(text), stride=8), "roundf")), awkward(np.float32)
    assert sides.plan.rewrites[0].to_json()["matched"] == 1
    assert not sides.plan.warnings
    assert ".rz." not in sides.build.spliced.text
    np.testing.assert_array_equal(sides.run_rows(np.stack([x, x], 1))[:, 1], half_away(x))
    (tmp_path / "spliced.ptx").write_text(sides.build.spliced.text)
    assemble(tmp_path / "spliced.ptx")


def test_doubles_and_integer_results(tmp_path):
    text = """ld.global.f64 %fd1, [%rd1]; mov.f64 %fd2, 0d3FE0000000000000; copysign.f64 %fd3, %fd1, %fd2;
        add.rz.f64 %fd4, %fd1, %fd3; cvt.rzi.f64.f64 %fd5, %fd4; cvt.rzi.s64.f64 %rd2, %fd4;
        st.global.f64 [%rd1], %fd5; st.global.u64 [%rd1+8], %rd2;"""
    sides, x = Sides(planned(tmp_path, kernel(text, stride=16), "roundf")), awkward(np.float64)
    assert len(sides.plan.rewrites[0].matches) == 1
    np.testing.assert_array_equal(sides.run_rows(np.stack([x, x], 1))[:, 0], half_away(x))


@pytest.mark.parametrize(("text", "reason"), NOT_THE_IDIOM.values(), ids=list(NOT_THE_IDIOM))
def test_what_is_not_the_idiom_is_left_and_still_forces_strict_fp(tmp_path, text, reason):
    plan = planned(tmp_path, kernel(rounding(text)), "roundf")
    (left,) = plan.rewrites[0].left
    assert not plan.rewrites[0].matches
    assert reason in left.reason
    assert [warning.line for warning in plan.warnings if warning.code == "strict-fp"] == [left.instruction.line]


def test_strict_fp_is_a_matter_of_the_whole_module(splice, tmp_path):
    other = ".entry other() {\n.reg .f32 %f<8>;\n" + PLAIN + "\nmul.rp.f32 %f6, %f5, %f5;\nret;\n}\n"
    ptx = kernel(rounding(PLAIN), before=other)

    def causes(rewrite):
        checked = splice("check", write_recipe(tmp_path, ptx, more=using(rewrite)), "--json").json
        return [w["message"].split("`")[1] for w in checked["warnings"] if w["code"] == "strict-fp"], checked

    assert causes("e4m3")[0] == ["add.rz.f32", "mul.rp.f32"]
    forms, checked = causes("roundf")
    assert forms == ["mul.rp.f32"]
    assert (checked["rewrites"][0]["matched"], checked["rewrites"][0]["elsewhere"]) == (1, 1)


def test_a_sum_that_crosses_a_cut_is_left(tmp_path):
    ptx = kernel(rounding(PLAIN.replace("cvt", "\ncvt")))
    line = ptx[: ptx.index("cvt")].count("\n") + 1
    (left,) = planned(tmp_path, ptx, "roundf", cut=f"lines = [{line}, {line}]\nbody = 'ptx'").rewrites[0].left
    assert "boundary" in left.reason
