"""Wrong bodies that one plain run of the launch would pass, and right ones that the further trials must leave alone."""

import re

import pytest

from tests.helpers import ROOT
from tests.verify.kernels import EXCHANGE, EXCHANGE_BODY, SCALE, SCALE_BODY, plant

slow = pytest.mark.slow
RECIPES = ROOT / "tests" / "data" / "verdicts"
PLACE = "auto place = (float *)(IN(rd4) | uint64_t(in[SPLICE_IN_rd4 + 1]) << 32);"
STORING = SCALE.replace("// scale>", "").replace("%f3;\n", "%f3;\n// scale>\n")


def said(ran):
    return " ".join(found["message"] for found in ran.json["differences"])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("skips-zeros", "noise"),
        ("next-warp", "global-race"),
        ("bare-barrier", "shared-race"),
        pytest.param("stray-zeros", "noise", marks=slow),
        pytest.param("negative-zero", "instead of 0x80000000", marks=slow),
        pytest.param("module-variable", "`state` holds", marks=slow),
        pytest.param("masked-race", "shared-race", marks=slow),
        pytest.param("past-out", "computes an index past", marks=slow),
    ],
)
def test_a_wrong_body_is_different(splice, name, expected):
    ran = splice("verify", RECIPES / name / "r.toml", "--json")
    assert ran.json["verdict"] == "different"
    assert expected in said(ran)


@slow
@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("nan-bits", "gfx1201"),
        ("wmma-sunk", "gfx1100"),
        ("zero-minus", "gfx1201"),
        ("two-widths", "gfx1201"),
        ("gfx12-k-order", "gfx1201"),
    ],
)
def test_a_right_body_is_identical(splice, name, target):
    assert splice("verify", RECIPES / name / "r.toml", "--target", target, "--json").json["verdict"] == "identical"


@slow
def test_a_lost_branch_warns_at_its_line(splice):
    ran = splice("verify", RECIPES / "lost-branch" / "r.toml", "--json")
    (warning,) = ran.json["warnings"]
    assert (ran.json["verdict"], warning["code"], warning["line"]) == ("identical", "lines-never-ran", 25)


def test_a_guard_that_never_holds_warns_too(splice, tmp_path):
    code = SCALE.replace("// scale>", "setp.eq.u32 %p1, %r4, 9;\n@%p1 neg.f32 %f3, %f3;\n// scale>")
    for n, expected in ((4, ["lines-never-ran"]), (9, [])):
        ran = splice("verify", plant(tmp_path, code, n=n, scale="ptx"), "--json")
        assert [warning["code"] for warning in ran.json["warnings"]] == expected


COUNTS_ON_THE_LAUNCH = {
    "an index": "ld.global.u32 %r5, [%rd4+4]; mad.wide.u32 %rd4, %r5, 8, %rd4;",
    "a flag": "WAIT: ld.volatile.global.u32 %r5, [%rd4+4]; setp.ne.u32 %p1, %r5, 0; @%p1 bra WAIT;",
    "the order": """WAIT: ld.volatile.global.u32 %r5, [%rd2+4]; setp.ne.u32 %p1, %r5, %r2; @%p1 bra WAIT;
        bar.sync 0; add.u32 %r5, %r2, 1; st.volatile.global.u32 [%rd2+4], %r5;""",
}


@pytest.mark.parametrize("code", COUNTS_ON_THE_LAUNCH.values(), ids=COUNTS_ON_THE_LAUNCH)
def test_a_kernel_may_count_on_zeros_and_on_the_order(splice, tmp_path, code):
    ran = splice("verify", plant(tmp_path, code + STORING, scale="ptx"), "--json")
    assert ran.json["verdict"] == "identical"
    assert any("holds zeros" in assumption for assumption in ran.json["assumptions"])


@slow
def test_such_a_kernel_still_gets_noise_where_it_only_writes(splice, tmp_path):
    code = COUNTS_ON_THE_LAUNCH["an index"] + STORING.replace(
        "mul.rn.f32 %f3, %f1, %f2", "max.f32 %f3, %f1, 0f00000000"
    )
    ran = splice("verify", plant(tmp_path, code, scale=PLACE + "if (FLOAT(f1) > 0) *place = FLOAT(f1);"), "--json")
    assert "noise" in said(ran)


@slow
def test_images_get_noise(splice, tmp_path):
    """The body's own store is wrong only where the pixel's value is zero."""
    code = """
    ld.param.u64 %rd5, [n_surface]; shl.b32 %r5, %r3, 2; mov.u32 %r7, 0;
    // <put
    max.f32 %f3, %f1, 0f00000000; mov.b32 %r6, %f3;
    sust.b.2d.b32.zero [%rd5, {%r5, %r7}], {%r6};
    // put>
    """
    recipe = plant(tmp_path, code, put="auto")
    kernel = tmp_path / "kernel.ptx"
    kernel.write_text(kernel.read_text().replace(".param .u32 n)", ".param .u32 n, .param .u64 n_surface)"))
    with (tmp_path / "launch.toml").open("a") as launch:
        launch.write('[[params]]\n0 = { surface = "it" }\n[images.it]\nwidth = 192\nheight = 1\nformat = "r32u"\n')
    assert splice("lift", recipe, "-o", "own").code == 0
    source = (tmp_path / "own" / "put.hip").read_text()
    lazy, count = re.subn(r"(?m)^( *)(.*store_raw.*;.*)$", r"\1if (int(in[SPLICE_IN_f1]) > 0) \2", source)
    assert count == 1
    (tmp_path / "put.hip").write_text(lazy)
    recipe.write_text(recipe.read_text().replace("body = 'auto'", "source = 'put.hip'"))
    assert re.search("`it` holds .* noise", said(splice("verify", recipe, "--json")))


@slow
@pytest.mark.parametrize(
    ("barrier", "verdict"),
    [
        ('__builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");', "different"),
        ("__builtin_amdgcn_s_waitcnt(0);", "identical"),
    ],
)
def test_what_must_come_before_a_barrier(splice, tmp_path, barrier, verdict):
    body = EXCHANGE_BODY.replace('__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");', barrier)
    ran = splice("verify", plant(tmp_path, EXCHANGE, swap=body), "--target", "gfx1100", "--json")
    assert ran.json["verdict"] == verdict


@slow
def test_extreme_registers_are_tried_beside_a_launch(splice, tmp_path):
    body = SCALE_BODY + "if (OUT(f3) == 0x7f800000) OUT(f3) = 0x7f7fffff;"
    ran = splice("verify", plant(tmp_path, SCALE, fill="min = 1.0, max = 2.0", scale=body), "--json")
    assert "made-up registers" in said(ran)


@slow
def test_a_body_may_count_on_which_threads_reach_it(splice, tmp_path):
    code = f"setp.ge.u32 %p1, %r1, 32;\n@%p1 ret;{SCALE}"
    body = SCALE_BODY + "OUT(f3) += __builtin_amdgcn_workitem_id_x() / 32;"
    ran = splice("verify", plant(tmp_path, code, scale=body), "--json")
    assert ran.json["verdict"] == "identical"
    assert any("alone" in comparison for comparison in ran.json["comparisons"])


@slow
def test_a_harmless_race_stays_harmless(splice, tmp_path):
    code = "st.shared.u32 [TILE], %r1; bar.sync 0;" + EXCHANGE
    assert splice("verify", plant(tmp_path, code, swap="auto"), "--json").json["verdict"] == "identical"


@slow
def test_a_lost_carry_in_an_address(splice, tmp_path):
    code = STORING.replace("st.global.f32 [%rd4]", "mad.wide.u32 %rd5, %r3, 8, %rd2; st.global.f32 [%rd5]")
    body = "*(float *)(IN(rd2) + 8 * IN(r3) | uint64_t(in[SPLICE_IN_rd2 + 1]) << 32) = FLOAT(f1) * FLOAT(f2);"
    assert re.search("out-of-bounds.*moved", said(splice("verify", plant(tmp_path, code, scale=body), "--json")))


@slow
def test_a_cut_that_stores_meets_extreme_values_too(splice, tmp_path):
    body = PLACE + "float product = FLOAT(f1) * FLOAT(f2); *place = product == 0 ? 0 : product;"
    assert "extreme values" in said(splice("verify", plant(tmp_path, STORING, scale=body), "--json"))


@slow
@pytest.mark.parametrize(
    ("index", "verdict"), [("SPLICE_IN_f1 + (THREAD & 1)", "identical"), ("SPLICE_IN_f1 + (THREAD & 3)", "different")]
)
def test_a_computed_index_into_in(splice, tmp_path, index, verdict):
    code = """
    // <pick
    mov.u32 %r5, %tid.x; and.b32 %r5, %r5, 1; setp.eq.u32 %p1, %r5, 0; selp.f32 %f3, %f1, %f2, %p1;
    // pick>
    st.global.f32 [%rd4], %f3;
    """
    ran = splice("verify", plant(tmp_path, code, pick=f"OUT(f3) = in[{index}];"), "--json")
    assert ran.json["verdict"] == verdict
    assert ("computes an index past" in said(ran)) == (verdict == "different")


@slow
def test_the_oracle_takes_two_nans_as_equal(splice, tmp_path):
    code = SCALE.replace("// scale>", "setp.eq.u32 %p1, %r1, 3; @%p1 mul.rn.f32 %f3, %f3, 0f7FC00000;\n// scale>")
    recipe = plant(tmp_path, code, scale=SCALE_BODY + "if (IN(r1) == 3) OUT(f3) = 0xffc00123;")
    line = (tmp_path / "kernel.ptx").read_text().split("\n").index("    st.global.f32 [%rd4], %f3;") + 1
    recipe.write_text(recipe.read_text() + f"[[stage]]\nname = 'made'\nline = {line}\nregisters = ['%f3']\n")
    assert splice("oracle", recipe, "--json").json["verdict"] == "identical"
    assert splice("oracle", recipe, "--numerics", "hopper", "--json").json["first_difference"]["stage"] == "made"
