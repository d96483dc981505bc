"""Code objects that came through the real zoc, run on the RDNA executor."""

import re

import numpy as np
import pytest

from splicer.api.build import prepare
from splicer.api.check import load_plan
from splicer.api.options import BuildOptions
from splicer.launch import Buffer, Launch, Pointer
from splicer.plan.float_modes import FLUSHED, Demand, FloatMode, demands_of
from splicer.ptx import parse_module
from splicer.run import Options, execute
from splicer.run.rdna.code_object import parse_code_object, read_code_object
from splicer.support.gpus import Gpu
from tests.helpers import DATA, write_recipe
from tests.lift.test_instructions import ROW, first_differences, one_kernel, rows_of
from tests.rewrites.support import kernel as rewrite_kernel
from tests.rewrites.support import planned, using
from tests.run.hardware import forms, fragments, teamwork
from tests.run.hardware.operands import THREADS
from tests.run.hardware.trials import Trial, form_trials, kernel
from tests.run.test_fragments import FAMILIES, launch_of
from tests.zluda.support import ZOC, is_left_alone, needs_zoc, probe_kernel, translated
from tests.zluda.test_statements import ROUNDED_TWICE, all_rewritten

pytestmark = needs_zoc
TARGETS = ["gfx1201", "gfx1100"]
NAN_LAUNCH = """entry = "k"
grid = [1, 1, 1]
block = [32, 1, 1]
buffers.data.file = "in"
params = [{ 0 = { buffer = "data" } }]
"""


def both_sides(plan, target, launch):
    """The memory that the original leaves, and that its code object does."""
    build = prepare(plan, BuildOptions(target, zluda=ZOC))
    code = parse_code_object(build.code_object, "k.hsaco")
    return [execute(side, launch, Options(gpu=build.options.gpu)).memory for side in (plan.kernel.module, code)]


def unusual_demands(probe):
    instructions = parse_module(kernel([probe])).entry("k").body.instructions
    return {demand for i in instructions for demand in demands_of(i.form) if not demand.is_ieee}


def launch_for(trials):
    """And the trial, probe and type of each row of results."""
    results = [(trial, probe, kind) for trial in trials for probe in trial.probes for kind in probe.outputs]
    operands = np.concatenate([trial.operands for trial in trials]).astype("<u8")
    buffers = {"in": Buffer.of(operands.tobytes()), "out": Buffer(len(results) * ROW)}
    params = ({0: Pointer("in")}, {0: Pointer("out")}, {})
    return Launch("k", (THREADS // 32, 1, 1), (32, 1, 1), 0, buffers, params=params), results


def rows_through_zoc(folder, trials, target):
    launch, _ = launch_for(trials)
    plan = load_plan(write_recipe(folder, one_kernel(trials), more=using("upstream")), launch=launch)
    return [memory["out"].view("<u8").reshape(-1, THREADS) for memory in both_sides(plan, target, launch)]


def wrong_results(folder, probes, target):
    trials = form_trials(probes)
    theirs, ours = rows_through_zoc(folder, trials, target)
    return first_differences(launch_for(trials)[1], ours, theirs)


def left_to_zoc(families, demands):
    probes = dict.fromkeys(probe for family in families for probe in getattr(forms, family)())
    return [probe for probe in probes if is_left_alone(probe) and unusual_demands(probe) == demands]


def is_replaced(folder, probe):
    return not is_left_alone(probe) and not planned(folder, kernel([probe]), "upstream").rewrites[0].left


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "family", ["integers", "bits", "floats", "approximations", "comparisons", "conversions", "across_lanes", "memory"]
)
def test_what_is_left_to_zoc_gives_the_executors_bits(tmp_path, family, target):
    probes = left_to_zoc([family], set())
    assert len(probes) >= 8
    assert wrong_results(tmp_path, probes, target) == []


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_a_kernel_that_only_flushes_gives_the_executors_bits(tmp_path, target):
    flush = Demand(FloatMode.F32_SUBNORMALS, FLUSHED)
    probes = left_to_zoc(["floats", "comparisons", "conversions"], {flush})
    probes = [probe for probe in probes if not re.match("div|rcp", probe.text)]  # these ask for both modes
    assert len(probes) > 30
    assert wrong_results(tmp_path, probes, target) == []
    assert [rewrite.spec.use for rewrite in load_plan(tmp_path / "recipe.toml").rewrites] == ["upstream"]


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("family", forms.FAMILIES)
def test_what_replaces_a_probe_gives_the_executors_bits(tmp_path, family, target):
    probes = [probe for probe in dict.fromkeys(family()) if is_replaced(tmp_path, probe)]
    assert probes
    assert wrong_results(tmp_path, probes, target) == []


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("family", FAMILIES)
def test_wmma_and_sparse_products_outside_a_cut_give_the_executors_bits(tmp_path, family, target):
    """Only the trials on whole numbers, since a NaN's bits are the hardware's affair."""
    for case in list(family())[:: 47 if family is fragments.moves else 23]:
        theirs, ours = both_sides(planned(tmp_path, case.text, "e4m3"), target, launch_of(case))
        exact = slice(2 * fragments.PART)
        assert theirs["out"][exact].any()
        assert ours["out"][exact].tobytes() == theirs["out"][exact].tobytes(), case.name


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ROUNDED_TWICE)
def test_zoc_rounds_a_bfloat_twice_and_its_helper_once(tmp_path, name, target):
    operands, once, twice = ROUNDED_TWICE[name]
    source = name.rpartition(".")[2]
    probe = forms.form(name, "bf16x2" if "x2" in name else "bf16", *[source] * len(operands))
    trials = [Trial((probe,), np.array(operands, "u8").repeat(THREADS).reshape(-1, THREADS))]
    translated(tmp_path, probe_kernel([probe]), ".asm", target)
    alone = rows_of(read_code_object(tmp_path / "zoc" / "given.elf"), launch_for(trials)[0], gpu=Gpu.named(target))
    theirs, ours = rows_through_zoc(tmp_path, trials, target)
    assert [set(rows.flat) for rows in (alone, theirs, ours)] == [{twice}, {once}, {once}]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("flush", forms.FTZ)
def test_zocs_sines_are_the_executors_on_any_angle(tmp_path, flush, target):
    probes = [forms.form(f"{name}.approx{flush}.f32", "f32", "f32") for name in ("sin", "cos")]
    assert all(map(is_left_alone, probes))
    assert wrong_results(tmp_path, probes, target) == []


def test_a_nan_has_other_bits_and_verify_says_that_they_do_not_count(splice, tmp_path):
    """As with any float instruction: the `amd` numerics have one NaN for each type, and machine code has many."""
    np.resize(np.array([0x7FF0000000000001, 0xFFF8000000000001, 0x3FF0020000000001], "<u8"), 32).tofile(tmp_path / "in")
    (tmp_path / "launch.toml").write_text(NAN_LAUNCH)
    lines = "ld.global.f64 %fd1, [%rd1]; cvt.rn.f16.f64 %h1, %fd1; st.global.b16 [%rd1], %h1;"
    ptx = rewrite_kernel(f"{lines} bar.sync 0;", stride=8)
    recipe = write_recipe(tmp_path, ptx, launch=tmp_path / "launch.toml", more=using("upstream"))
    ran = splice("verify", recipe, "--zluda", ZOC, "--json")
    assert (ran.json["verdict"], ran.json["level"]) == ("identical", "machine")
    assert any("a NaN's sign and payload do not matter" in text for text in ran.json["assumptions"])
    plan = load_plan(recipe)
    halves = [memory["data"].view("<u2")[:12:4].tolist() for memory in both_sides(plan, "gfx1201", plan.launch)]
    assert halves == [[0x7FFF, 0x7FFF, 0x3C01], [0x7E00, 0xFE00, 0x3C01]]


@pytest.mark.parametrize("name", ["ids", "elections"])
def test_warp_ids_and_elections_outside_a_cut(tmp_path, name):
    buffers = {"in": Buffer.of(teamwork.INPUT.tobytes()), "out": Buffer(teamwork.INPUT.nbytes)}
    params = ({0: Pointer("in")}, {0: Pointer("out")})
    launch = Launch("k", (1, 1, 1), (teamwork.THREADS, 1, 1), teamwork.DYNAMIC_SHARED, buffers, params=params)
    ptx = teamwork.KERNELS[name].replace("%clock", "%laneid")  # ZLUDA has no clock
    theirs, ours = both_sides(planned(tmp_path, ptx, "e4m3"), "gfx1201", launch)
    assert theirs["out"].any()
    assert ours["out"].tobytes() == theirs["out"].tobytes()


@pytest.mark.parametrize("target", TARGETS)
def test_the_rewritten_statements_give_the_same_results(tmp_path, target):
    rows = np.random.default_rng(0).integers(0, 2**32, (32, 8), np.uint32)
    launch = Launch("k", (1, 1, 1), (32, 1, 1), 0, {"data": Buffer.of(rows.tobytes())}, params=({0: Pointer("data")},))
    theirs, ours = both_sides(planned(tmp_path, all_rewritten(), "e4m3"), target, launch)
    assert ours["data"].tobytes() == theirs["data"].tobytes() != rows.tobytes()


@pytest.mark.parametrize(("words", "is_added"), [(8, False), (280, True)])
def test_scratch_for_what_lives_across_a_cut_is_named(tmp_path, words, is_added):
    loads, stores = (
        " ".join(access.format(f"%r{i + 2}", f"[%rd1+{4 * i}]") for i in range(words))
        for access in ("ld.volatile.global.u32 {0}, {1};", "st.volatile.global.u32 {1}, {0};")
    )
    ptx = rewrite_kernel(f"{loads}\nadd.u32 %r2, %r2, 1;\n{stores}", stride=2048)
    build = prepare(planned(tmp_path, ptx, "e4m3", cut="lines = [13, 13]"), BuildOptions(zluda=ZOC))
    assert build.machine_code["body"].cost()["scratch_bytes"] == 0
    assert ("added-scratch" in [warning.code for warning in build.warnings]) == is_added


def test_a_parameter_lies_where_cuda_puts_it(tmp_path):
    build = prepare(planned(tmp_path, DATA / "zoc" / "ptr.ptx", "e4m3"), BuildOptions(zluda=ZOC))
    assert re.findall(r"\.offset: +(\d+)", build.translated.assembly)[:2] == ["0", "8"]
    assert build.translated.metadata("max_flat_workgroup_size") == build.to_json()["max_threads"] == 256
