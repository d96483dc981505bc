"""Strict-FP is foreseen, our calls never cause it, and the kernel gets the modes and the bound that it needs."""

import re

import pytest

from splicer.api.check import load_plan, plan_to_build
from splicer.api.options import BuildOptions
from splicer.emit.spliced import splice_module
from splicer.plan import ZludaSetup, for_zluda
from splicer.plan.float_modes import ROUNDING_MODES, demands_of, disputed_modes
from splicer.plan.kernel_modes import KernelModes
from splicer.ptx import parse_module
from tests.helpers import DATA, HEADER, write_recipe
from tests.rewrites.support import planned
from tests.zluda.support import (
    ZOC,
    all_probes,
    functions_in,
    is_left_alone,
    needs_zoc,
    one_module,
    probe_kernel,
    translated,
)

D4R = ZludaSetup(is_named=True)
ACCURACY = ZludaSetup(is_named=True, accuracy=True)
STOCK = ZludaSetup(is_named=True, is_stock=True)
KERNEL = """.visible .entry k(.param .u64 p)
{{
.reg .b32 %r, %f; .reg .b64 %rd, %d;
ld.param.u64 %rd, [p]; ld.global.u32 %r, [%rd]; ld.global.b32 %f, [%rd+4]; ld.global.b64 %d, [%rd+8];
{inside}
st.global.u32 [%rd], %r; {after}
st.global.b32 [%rd+4], %f; st.global.b64 [%rd+8], %d;
ret;
}}
"""
INTEGERS, FLOATS = "add.u32 %r, %r, 1;", "mul.rn.f32 %r, %r, %r; mul.rn.f16x2 %r, %r, %r;"
FLUSHING, KEEPING = "mul.ftz.f32 %f, %f, %f;", "add.f32 %f, %f, %f;"
FOUR, EIGHT = ("{" + ", ".join(["%r"] * count) + "}" for count in (4, 8))
SURVIVORS = [
    "",
    FLUSHING,
    KEEPING,
    FLUSHING + KEEPING,
    FLUSHING + "cvt.rn.f16x2.f32 %f, %f, %f;",
    "rcp.approx.ftz.f32 %f, %f;" + KEEPING,
    "div.rn.ftz.f32 %f, %f, %f;",
    "add.rz.f32 %f, %f, %f;",
    "add.rn.ftz.f16x2 %f, %f, %f;",
    "fma.rn.f16x2 %f, %f, %f, %f; add.f64 %d, %d, %d;",
]


def plan_for(folder, setup, inside, after):
    recipe = write_recipe(folder, HEADER + KERNEL.format(inside=inside, after=after), "lines = [8, 8]")
    return for_zluda(load_plan(recipe), setup)


def strict_forms(plan):
    return [warning.span.text.split()[0] for warning in plan.warnings if warning.code == "strict-fp"]


def demands_in(ptx):
    instructions = parse_module(ptx).entry("k").body.instructions
    return {demand for instruction in instructions for demand in demands_of(instruction.form)}


@pytest.mark.parametrize("inside", [INTEGERS, FLOATS])
@pytest.mark.parametrize("after", SURVIVORS)
def test_a_call_starts_no_dispute_and_zoc_is_given_none(tmp_path, inside, after):
    own = demands_in(HEADER + KERNEL.format(inside="", after=after))
    if not disputed_modes(own) and ".rz" not in after:
        plan = plan_for(tmp_path, ACCURACY, inside, after)
        assert not disputed_modes(demands_in(splice_module(plan).text))
        assert not strict_forms(plan)
    plan = plan_for(tmp_path, STOCK, inside, after)
    assert not disputed_modes(demands_in(splice_module(plan).text))
    assert not strict_forms(plan)


def test_a_kernel_that_only_flushes_keeps_its_instructions_unless_a_body_needs_subnormals(tmp_path):
    assert "add.rn.f32" not in splice_module(load_plan(DATA / "zoc" / "ftz.toml")).text
    for setup in (ACCURACY, STOCK):
        assert plan_for(tmp_path, setup, INTEGERS, FLUSHING).rewrites == []
        (rewrite,) = plan_for(tmp_path, setup, FLOATS, FLUSHING).rewrites
        assert (rewrite.spec.use, rewrite.is_implied, len(rewrite.matches)) == ("float-modes", True, 1)
    assert plan_for(tmp_path, D4R, FLOATS, FLUSHING).rewrites == []


@pytest.mark.parametrize(
    ("statement", "request_"),
    [
        ("slct.b32.f32 %r, %r, 1, %f;", "add.rn.f32"),
        (f"wmma.mma.sync.aligned.row.col.m16n16k16.f16.f16 {FOUR}, {EIGHT}, {EIGHT}, {FOUR};", "add.rn.f16x2"),
    ],
    ids=["slct", "wmma"],
)
def test_a_helper_that_meets_subnormals_asks_that_they_be_kept(tmp_path, statement, request_):
    plan = planned(tmp_path, HEADER + KERNEL.format(inside=statement, after=""), "upstream")
    assert request_ in splice_module(plan).text


def test_accuracy_makes_a_mixture_strict(splice, tmp_path):
    assert strict_forms(plan_for(tmp_path, D4R, INTEGERS, FLUSHING + KEEPING)) == []
    assert strict_forms(plan_for(tmp_path, ACCURACY, INTEGERS, FLUSHING + KEEPING)) == ["mul.ftz.f32"]
    warnings = splice("check", "recipe.toml", "--accuracy", "--json").json["warnings"]
    (warning,) = (warning for warning in warnings if warning["code"] == "strict-fp")
    assert "`float-modes`" in warning["hint"]
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(recipe.read_text() + "[[rewrite]]\nuse = 'float-modes'\n")
    assert strict_forms(plan_to_build(load_plan(recipe), BuildOptions(accuracy=True))) == []


def test_code_that_cannot_run_asks_for_nothing(tmp_path):
    assert not strict_forms(plan_for(tmp_path, ACCURACY, INTEGERS, f"{KEEPING} bra ON; {FLUSHING} ON:"))


def test_a_directed_rounding_in_f64_becomes_a_helper(tmp_path):
    plan = plan_for(tmp_path, STOCK, FLOATS, "add.rz.f64 %d, %d, %d;")
    assert [rewrite.spec.use for rewrite in plan.rewrites] == ["float-modes"]
    assert not strict_forms(plan)


def test_what_no_helper_can_do_leaves_zoc_strict(tmp_path, no_f64_helper):
    assert strict_forms(plan_for(tmp_path, STOCK, FLOATS, "add.rz.f64 %d, %d, %d;")) == ["add.rz.f64"]


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        (D4R, "flushes every f32 subnormal, in the bodies too"),
        (ACCURACY, "as the PTX says"),
        (STOCK, "as the PTX says"),
    ],
)
def test_subnormals_are_spoken_of_even_without_ftz(tmp_path, setup, words):
    assert words in KernelModes(plan_for(tmp_path, setup, FLOATS, "")).subnormals()
    assert KernelModes(plan_for(tmp_path, setup, INTEGERS, "")).subnormals() is None


def test_stock_zluda_is_told_the_implicit_bound(tmp_path):
    assert ".maxntid" not in splice_module(plan_for(tmp_path, D4R, INTEGERS, "")).text
    assert ".maxntid 256, 1, 1" in splice_module(plan_for(tmp_path, STOCK, INTEGERS, "")).text


@needs_zoc
@pytest.mark.parametrize("setup", [ACCURACY, STOCK], ids=["as for --accuracy", "as for zoc"])
@pytest.mark.parametrize("inside", [INTEGERS, FLOATS])
def test_zoc_goes_strict_where_that_was_foreseen(tmp_path, no_f64_helper, setup, inside):
    for after in [*SURVIVORS, "add.rz.f64 %d, %d, %d;"]:
        if setup is ACCURACY and ".rz" in after:  # the fork's own rule
            continue
        plan = plan_for(tmp_path, setup, inside, after)
        ir = translated(tmp_path, splice_module(plan).text)
        assert ("strictfp" in ir) == bool(strict_forms(plan)), after
        if setup is STOCK and (inside == FLOATS or "add.f64" in after):
            assert '"denormal-fp-math"="ieee"' in ir, after


@needs_zoc
@pytest.mark.parametrize(
    "other",
    ["add.rn.f16x2 t2, t2, t2; add.rn.f32 t2, t2, t2;", "add.rn.ftz.f16x2 t2, t2, t2;", "add.ftz.f32 t2, t2, t2;"],
)
def test_each_form_asks_zoc_for_what_we_say(tmp_path, other):
    probes = [probe for probe in all_probes() if is_left_alone(probe) and re.search("f(16|32|64)", probe.text)]
    kernels = [probe_kernel([probe]).replace("mov.u32 t0,", f"{other} mov.u32 t0,") for probe in probes]
    functions = functions_in(translated(tmp_path, one_module(kernels)))
    wrong = []
    for index, (probe, text) in enumerate(zip(probes, kernels, strict=True)):
        demands = demands_in(text)
        is_directed = any(demand.mode in ROUNDING_MODES and not demand.is_ieee for demand in demands)
        if ("s.setreg" in functions[f"k{index}"]) != (is_directed or bool(disputed_modes(demands))):
            wrong.append(probe.text)
    assert len(probes) > 300
    assert wrong == []


@needs_zoc
def test_a_strict_kernel_with_approximations_still_links(splice, tmp_path, no_f64_helper):
    plan_for(tmp_path, STOCK, FLOATS, "add.rz.f64 %d, %d, %d; rcp.approx.ftz.f32 %f, %f; ex2.approx.ftz.f32 %f, %f;")
    report = splice("build", "recipe.toml", "--zluda", ZOC, "-o", "out", "--json").json
    assert "strict-fp" in [warning["code"] for warning in report["warnings"]]
    assert "v_rcp_f32" in (tmp_path / "out" / "spliced.ptx.s").read_text().replace("v_s_rcp", "v_rcp")
