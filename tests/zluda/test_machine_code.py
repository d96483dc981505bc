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
from splicer.run.rdna.code_object import parse_code_object
from tests.helpers import DATA, write_recipe
from tests.lift.test_instructions import ROW, differs, one_kernel
from tests.rewrites.support import planned, using
from tests.run.hardware import forms
from tests.run.hardware.operands import THREADS
from tests.run.hardware.trials import form_trials, kernel
from tests.zluda.support import ZOC, is_left_alone, needs_zoc
from tests.zluda.test_statements import all_rewritten

pytestmark = needs_zoc
TARGETS = ["gfx1201", "gfx1100"]


def both_sides(plan, target, launch):
    """The memory that the original leaves, and that its code object does."""
    build = prepare(plan, BuildOptions(target, zluda=ZOC))
    code = parse_code_object(build.code_object, "k.hsaco")
    return [execute(side, launch, Options(gpu=build.options.gpu)).memory for side in (plan.kernel.module, code)]


def unusual_demands(probe):
    instructions = parse_module(kernel([probe])).entry("k").body.instructions
    return {demand for i in instructions for demand in demands_of(i.form) if not demand.is_ieee}


def wrong_results(folder, probes, target):
    trials = form_trials(probes)
    results = [(trial, probe, kind) for trial in trials for probe in trial.probes for kind in probe.outputs]
    operands = np.concatenate([trial.operands for trial in trials]).astype("<u8")
    buffers = {"in": Buffer.of(operands.tobytes()), "out": Buffer(len(results) * ROW)}
    params = ({0: Pointer("in")}, {0: Pointer("out")}, {})
    launch = Launch("k", (THREADS // 32, 1, 1), (32, 1, 1), 0, buffers, params=params)
    plan = load_plan(write_recipe(folder, one_kernel(trials), more=using("upstream")), launch=launch)
    theirs, ours = (memory["out"].view("<u8").reshape(-1, THREADS) for memory in both_sides(plan, target, launch))
    wrong = []
    for (trial, probe, kind), our_row, their_row in zip(results, ours, theirs, strict=True):
        for thread in np.flatnonzero(differs(our_row, their_row, kind))[:1]:
            given = " ".join(f"{value:x}" for value in trial.operands[:4, thread])
            wrong.append(f"{probe.text[-90:]} {given} gave {our_row[thread]:x}, not {their_row[thread]:x}")
    return wrong


def left_to_zoc(families, demands):
    """AMD's own sine and cosine are coarser than the executor's, as `.approx` allows."""
    probes = dict.fromkeys(probe for family in families for probe in getattr(forms, family)())
    chosen = [probe for probe in probes if is_left_alone(probe) and unusual_demands(probe) == demands]
    return [probe for probe in chosen if not probe.text.startswith(("sin.", "cos."))]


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


@pytest.mark.parametrize("target", TARGETS)
def test_the_rewritten_statements_give_the_same_results(tmp_path, target):
    rows = np.random.default_rng(0).integers(0, 2**32, (32, 8), np.uint32)
    launch = Launch("k", (1, 1, 1), (32, 1, 1), 0, {"data": Buffer.of(rows.tobytes())}, params=({0: Pointer("data")},))
    theirs, ours = both_sides(planned(tmp_path, all_rewritten(), "e4m3"), target, launch)
    assert ours["data"].tobytes() == theirs["data"].tobytes() != rows.tobytes()


def test_a_parameter_lies_where_cuda_puts_it(tmp_path):
    build = prepare(planned(tmp_path, DATA / "zoc" / "ptr.ptx", "e4m3"), BuildOptions(zluda=ZOC))
    assert re.findall(r"\.offset: +(\d+)", build.translated.assembly)[:2] == ["0", "8"]
    assert build.translated.metadata("max_flat_workgroup_size") == build.to_json()["max_threads"] == 256
