"""Where rewrites apply, and what is said of them."""

import numpy as np
import pytest

from tests.helpers import assemble, write_recipe
from tests.rewrites.support import Sides, kernel, planned, refused_forms, using

ENCODE = "cvt.rn.satfinite.e4m3x2.f16x2"
FUNCTIONS = f"""
.func (.param .b32 out) inner(.param .b32 in) {{
.reg .b32 a; .reg .b16 h; ld.param.b32 a, [in]; {ENCODE} h, a; cvt.u32.u16 a, h; st.param.b32 [out], a; ret;
}}
.func (.param .b32 out) outer(.param .b32 in) {{
.reg .b32 a; ld.param.b32 a, [in];
{{ .param .b32 x; .param .b32 y; st.param.b32 [x], a; call (y), inner, (x); ld.param.b32 a, [y]; }}
st.param.b32 [out], a; ret;
}}
.visible .entry prepass() {{ .reg .b32 a; .reg .b16 h; mov.b32 a, 0; {ENCODE} h, a; ret; }}
"""
PTX = kernel(
    f"""ld.global.v2.u32 {{%r1, %r2}}, [%rd1]; setp.lt.u32 %p1, %r0, 11; mov.b16 %h1, 7;
    @!%p1 cvt.e4m3x2.f16x2.satfinite.rn
        %h1 /* the codes */ ,
        %r1;
    {ENCODE} %h2, %r2; // the cut
    {{ .reg .v2 .b32 pair; mov.b32 pair.y, %r1; {ENCODE} %h3, pair.y; }} cvt.rn.satfinite.e4m3x2.f32 %h4, %r1, %r2;
    {{ .param .b32 x; .param .b32 y; st.param.b32 [x], %r2; call (y), outer, (x); ld.param.b32 %r3, [y]; }}
    st.global.v4.u16 [%rd1], {{%h1, %h2, %h3, %h4}}; st.global.u32 [%rd1+8], %r3;""",
    stride=16,
    before=FUNCTIONS,
)
CUT = "lines = [{0}, {0}]\n".format(PTX[: PTX.index("// the cut")].count("\n") + 1)


@pytest.mark.parametrize(
    ("cut", "matched", "in_cuts"), [("", 4, 0), (CUT + "body = 'ptx'", 4, 0), (CUT + "body = 'auto'", 3, 1)]
)
def test_rewrites_reach_all_that_zluda_still_translates(tmp_path, cut, matched, in_cuts):
    sides = Sides(planned(tmp_path, PTX, "e4m3", cut=cut))
    report, text = sides.plan.rewrites[0].to_json(), sides.build.spliced.text
    assert (report["matched"], report["in_cuts"], report["elsewhere"]) == (matched, in_cuts, 0)
    assert [left["form"] for left in report["left"]] == ["cvt.rn.satfinite.e4m3x2.f32"]
    assert text.count(ENCODE) == 1 and FUNCTIONS.splitlines()[-1] in text
    got = sides.run_rows(np.random.default_rng(0).integers(0, 2**16, (32, 8), np.uint16))
    assert (got[:11, 0] == 7).all() and (got[11:, 0] == got[11:, 2]).all()
    (tmp_path / "spliced.ptx").write_text(text)
    assemble(tmp_path / "spliced.ptx")


def test_upstream_takes_what_the_others_leave_in_every_entry(tmp_path):
    sides = Sides(planned(tmp_path, PTX, "upstream", "e4m3"))
    assert [(len(r.own), len(r.matches)) for r in sides.plan.rewrites] == [(1, 2), (4, 4)]
    assert not refused_forms(sides.build.spliced.text)


def test_check_and_build_say_what_matched_and_what_was_left(splice, tmp_path):
    recipe = write_recipe(tmp_path, PTX, more=using("e4m3") + "count = 4\n")
    for command in ("check", "build"):
        said = splice(command, recipe)
        assert said.code == 0
        assert "rewrite e4m3: 4 matched, 1 left" in said.text
        assert "does not convert from or to f16x2" in said.text
        assert splice(command, recipe, "--json").json["rewrites"][0]["matched"] == 4
    assert "splice: e4m3" in splice("diff", recipe).out


@pytest.mark.parametrize("count", [0, 3, 5])
def test_another_count_stops_the_build(splice, tmp_path, count):
    recipe = write_recipe(tmp_path, PTX, more=using("e4m3") + f"count = {count}\n")
    checked = splice("check", recipe, "--json")
    assert (checked.code, [problem["code"] for problem in checked.json["problems"]]) == (1, ["unexpected-count"])
    assert splice("build", recipe, "-o", "out").code == 1
    assert not (tmp_path / "out").exists()


def test_a_rewrite_is_named_once(splice, tmp_path):
    said = splice("check", write_recipe(tmp_path, PTX, more=using("e4m3", "e4m3")))
    assert (said.code, "twice" in said.text) == (2, True)


def test_an_unset_register_never_reaches_a_helper(tmp_path):
    text = "setp.eq.u32 %p1, %r0, 0; @%p1 mov.b16 %h1, 1; sust.b.2d.v2.b16.zero [%rd1, {0, %r0}], {%h1, %h2};"
    spliced = Sides(planned(tmp_path, kernel(text), "surface-stores")).build.spliced.text
    assert "%h2" not in spliced
    assert "mov.b16 %h1, 0;" in spliced


@pytest.mark.slow
@pytest.mark.parametrize("target", ["gfx1201", "gfx1100"])
@pytest.mark.parametrize("recipe", ["enc1-rewrites", "dec0-rewrites", "enc1-whole", "dec0-whole"])
def test_the_layers_are_identical_with_no_refused_form_left(splice, tmp_path, recipe, target):
    verdict = splice("verify", recipe, "--target", target, "-o", "out", "--json").json
    assert verdict["verdict"] == "identical"
    assert verdict["compared_bytes"]
    assert not refused_forms((tmp_path / "out" / "spliced.ptx").read_text())
