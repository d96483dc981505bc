"""Whole kernels of `wmma` and `mma.sp`: their bytes, their cuts, their loops and their refusals."""

import re

import numpy as np
import pytest

from benchmarks.loops import measure, trip_of
from splicer.api.build import prepare
from splicer.api.check import load_plan
from splicer.api.options import BuildOptions
from splicer.launch import read_launch
from splicer.ptx import read_module
from splicer.run import Options, execute, parse_code_object
from tests.helpers import CASES, DATA, write_recipe
from tests.lift import kernels, wmma_kernels

slow = pytest.mark.slow
exhaustive = [slow, pytest.mark.exhaustive]
GEMM, TYPES, SPARSE_CASE = (CASES / "families" / name for name in ("wmma-gemm", "wmma-types", "sparse-f16"))
MIXED = DATA / "mixed"


def recipe_of(folder, case, cut):
    launch = case / "launch.toml"
    return write_recipe(folder, case / "kernel.ptx", cut, entry=read_launch(launch).entry, launch=launch)


def assert_verifies(splice, recipe, *options):
    ran = splice("verify", recipe, "-o", "out", "--json", *options)
    assert (ran.code, ran.json["verdict"]) == (0, "identical"), ran.text


def lines_of(case, first, last):
    """From the first line that has one text to the first that has the other."""
    lines = (case / "kernel.ptx").read_text().splitlines()
    return [next(number for number, line in enumerate(lines, 1) if text in line) for text in (first, last)]


@pytest.mark.parametrize(
    ("case", "cut"),
    [
        (MIXED, "phases = [1, 6]"),
        pytest.param(MIXED, "phases = [5, 5]", marks=slow),
        pytest.param(GEMM, "phases = [1, 1]", marks=slow),
        pytest.param(GEMM, f"lines = {lines_of(GEMM, 'wmma.load.b', 'wmma.mma')}", marks=slow),
        pytest.param(GEMM, f"lines = {lines_of(GEMM, 'wmma.load.a', 'wmma.load.b')}", marks=slow),
        pytest.param(GEMM, f"lines = {lines_of(GEMM, 'wmma.load.c', 'wmma.store')}", marks=slow),
        pytest.param(TYPES, "phases = [2, 9]", marks=slow),
        pytest.param(SPARSE_CASE, "phases = [1, 1]", marks=slow),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_fragments_cross_the_call(splice, tmp_path, case, cut):
    assert_verifies(splice, recipe_of(tmp_path, case, cut))


# Of the two that are left out, one gathers its bytes one by one, and the other rounds its sums to f16 at every step.
TIGHT = set(wmma_kernels.GEMMS) - {"direct_s8_turned", "staged_halves"}


@pytest.mark.parametrize("target", [pytest.param("gfx1201", marks=slow), pytest.param("gfx1100", marks=exhaustive)])
@pytest.mark.parametrize("entry", wmma_kernels.KERNELS)
def test_kernel_gives_its_bytes_and_keeps_its_loop_tight(tmp_path, entry, target):
    launch = wmma_kernels.launch_of(entry)
    plan = load_plan(write_recipe(tmp_path, wmma_kernels.PTX, "whole = true", entry=entry), launch=launch)
    build = prepare(plan, BuildOptions(target))
    options = Options(gpu=build.linked.gpu)
    code = parse_code_object(build.code_object, entry)
    expected = execute(read_module(wmma_kernels.PTX), launch, options).memory["d"]
    assert expected.any()
    np.testing.assert_array_equal(execute(code, launch, options).memory["d"], expected)
    if entry in TIGHT and target == "gfx1201":
        trip = trip_of(code, launch, options.gpu)
        assert trip.cycles <= 1.25 * trip.in_wmma


@slow
def test_the_multiply_adds_of_tf32_issue_in_pairs(tmp_path):
    launch = wmma_kernels.launch_of("strided_tf32")
    plan = load_plan(write_recipe(tmp_path, wmma_kernels.PTX, "whole = true", entry=launch.entry), launch=launch)
    code = prepare(plan, BuildOptions("gfx1201")).machine_code["body"]
    assert code.count("v_dual_fmac") > code.count("v_fma") and not code.cost()["scratch_bytes"]


@slow
def test_an_int8_loop_that_saturates_stays_tight():
    cycles, in_wmma, *_ = measure("int8-gemm", "gfx1201")
    assert cycles <= 1.25 * in_wmma


@slow
@pytest.mark.parametrize(
    ("phase", "shape", "place"), [(1, (16, 16), (9, 10)), (7, (32, 8), (25, 2)), (9, (8, 32), (2, 25))]
)
def test_the_oracle_names_the_row_and_column_of_a_wrong_element(splice, tmp_path, phase, shape, place):
    """The fault is in the seventh word of lane 5."""
    case = TYPES
    assert splice("lift", recipe_of(tmp_path, case, f"phases = [{phase}, {phase}]"), "-o", "lifted").code == 0
    body = tmp_path / "lifted" / "body.hip"
    seventh = re.findall(r"out\[SPLICE_OUT_\w+\] = ", body.read_text())[6]
    body.write_text(body.read_text().replace(seventh, f"{seventh}(hardware_lane() == 5) << 30 ^ "))
    ran = splice("oracle", "lifted/recipe.toml", "-o", "out", "--json")
    first = ran.json["first_difference"]
    assert (first["phase"], first["row"], first["column"]) == (phase, *place), shape


A = "{%r1, %r2, %r3, %r4}"
SPARSE = "mma.sp.sync.aligned.m16n8k32.row.col.f16.f16.f16.f16 {%r20, %r21}, " + f"{A}, {A}, " + "{%r20, %r21}, %r9"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"wmma.load.a.sync.aligned.row.m16n16k8.global.f16 {A}, [%rd1];", "PTX has no `wmma` of that shape"),
        ("wmma.load.a.sync.aligned.col.m8n8k32.global.s4 {%r1}, [%rd1];", "PTX has no `wmma` of that shape"),
        (f"wmma.load.a.sync.aligned.row.m16n16k16.global.f16 {A}, [%rd1];", "wrong number of registers"),
        (f"wmma.load.a.sync.aligned.row.m16n16k16.local.bf16 {A}, [%rd1];", "it has `.local`"),
        (f"{SPARSE}, 2;", "its selector must be a number below 2"),
        (f"{SPARSE.replace('k32', 'k64')}, 0;", "PTX has no `mma.sp` of that shape"),
    ],
)
def test_what_ptx_lacks_is_refused_by_line(splice, tmp_path, text, reason):
    recipe = kernels.recipe(tmp_path, text)
    checked = splice("check", recipe)
    assert checked.code and reason in " ".join(checked.text.split()) and "kernel.ptx:" in checked.text
    ran = splice("run", tmp_path / "kernel.ptx", "--launch", tmp_path / "k.launch.toml", "-o", "ran")
    assert ran.code and "kernel.ptx:" in ran.text
