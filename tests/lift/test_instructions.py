"""Every form that the lifter takes gives the executor's bits, on edge and random operands.

The forms are those on which the executor is compared with an H100. Their machine code is held to that record too.
"""

import numpy as np
import pytest

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.api.build import prepare
from splicer.api.check import load_plan
from splicer.api.options import BuildOptions
from splicer.launch import Buffer, Launch, Pointer
from splicer.numerics.formats import FORMATS, decode, is_nan
from splicer.ptx import parse_module
from splicer.retarget import merge, retarget
from splicer.run import Options, execute, parse_code_object
from splicer.translate.refusals import unliftable
from tests.helpers import write_recipe
from tests.run.hardware import forms
from tests.run.hardware.operands import THREADS
from tests.run.hardware.record import is_inexact
from tests.run.hardware.trials import form_trials, kernel
from tests.run.test_hardware import agrees_with_record

ROW = 8 * THREADS
slow = pytest.mark.slow
# The share of each family that has a translation. The rest is refused by name.
LIFTED = dict.fromkeys(["integers", "bits", "floats", "approximations", "comparisons", "conversions", "video"], 1)
LIFTED |= {"across_lanes": 1, "memory": 1, "wide_and_vectors": 1, "matrices": 0.4}
BITCODE_VARIES = ("conversions", "matrices")  # with the target


def is_liftable(probe):
    return not unliftable(Range.whole(Kernel(parse_module(kernel([probe])).entry("k"))))


def one_kernel(trials):
    """The trials one after another, each on its own rows of the two buffers."""
    head = kernel([forms.Probe("", (), ())]).rpartition("{")[0]
    parts = [head]
    for trial in trials:
        results = sum(len(probe.outputs) for probe in trial.probes)
        parts += ["{", kernel(trial.probes).removeprefix(head).removesuffix("ret;\n}\n"), "}"]
        parts.append(f"add.u64 from, from, {len(trial.operands) * ROW}; add.u64 to, to, {results * ROW};")
    return "\n".join([*parts, "ret;", "}", ""])


def differs(ours, theirs, kind):
    """Which NaN a float instruction gives is the hardware's affair, and LLVM does not preserve it either."""
    name = kind.removeprefix("mild ").removesuffix("x2").replace("tf32", "f32")
    if name not in FORMATS or name.startswith("e"):
        return ours != theirs
    ours, theirs = (row.view(FORMATS[name].dtype) for row in (ours, theirs))
    return ((ours != theirs) & ~(is_nan(ours, name) & is_nan(theirs, name))).reshape(THREADS, -1).any(axis=1)


def example(trial, probe, ours, theirs, thread):
    given = " ".join(f"{value:x}" for value in trial.operands[:4, thread])
    return f"{probe.text[-90:]} {given} gave {ours[thread]:x}, not {theirs[thread]:x}"


def first_differences(results, ours, theirs):
    wrong = []
    for (trial, probe, kind), our_row, their_row in zip(results, ours, theirs, strict=True):
        for thread in np.flatnonzero(differs(our_row, their_row, kind))[:1]:
            wrong.append(example(trial, probe, our_row, their_row, thread))
    return wrong


def unlike_the_record(trials, ours, hoppers):
    """The record has only digests of exact results, so the executor's `hopper` rows spell them out."""
    wrong = []
    start = 0
    for trial in trials:
        for probe in trial.probes:
            name = trial.name(probe)
            rows = slice(start, start + len(probe.outputs))
            start = rows.stop
            if "mma." in name and ".s32" not in name:  # AMD's cards round these in their own way
                continue
            if not agrees_with_record(name, probe, hoppers[rows]):
                wrong.append(f"{name} is not the record's even in the executor")
            elif is_inexact(name):
                if not agrees_with_record(name, probe, ours[rows]):
                    wrong.append(f"{name} is too far from the record")
            else:
                for our_row, row, kind in zip(ours[rows], hoppers[rows], probe.outputs, strict=True):
                    is_unlike = differs(our_row, row, kind) & ~is_the_vendors_affair(trial, probe, our_row, row)
                    wrong += [example(trial, probe, our_row, row, thread) for thread in np.flatnonzero(is_unlike)[:1]]
    return wrong


def is_the_vendors_affair(trial, probe, ours, theirs):
    """The threads in which `amd` numerics are known to differ: a NaN to an integer or tf32, and the edge of `.ftz`."""
    source, result = probe.inputs[0], probe.outputs[0]
    if probe.text.startswith("cvt") and source in FORMATS and (result[0] in "us" or ".rna." in probe.text):
        return is_nan(trial.operands[0].astype(FORMATS[source].dtype), source)
    if ".ftz" not in probe.text or result.removesuffix("x2") not in FORMATS:
        return np.zeros(THREADS, bool)
    name = result.removesuffix("x2")
    sizes = abs(decode(np.array([ours, theirs]).view(FORMATS[name].dtype), name))
    is_at_edge = (sizes.min(axis=0) == 0) & (sizes.max(axis=0) <= 2.0 ** (-14 if name == "f16" else -126))
    return (is_at_edge & sizes.any(axis=0)).reshape(THREADS, -1).any(axis=1)


def rows_of(module, launch, **options):
    return execute(module, launch, Options(**options)).memory["out"].view("<u8").reshape(-1, THREADS)


@pytest.mark.parametrize(
    ("family", "target", "fp8"),
    [
        ("across_lanes", "gfx1201", "native"),
        ("approximations", "gfx1201", "native"),
        *(pytest.param(name, "gfx1201", "native", marks=slow) for name in LIFTED if name[0] != "a"),
        *(pytest.param(name, "gfx1100", "widened", marks=slow) for name in LIFTED),
        pytest.param("matrices", "gfx1201", "widened", marks=slow),
    ],
)
def test_lifted_forms_equal_the_executor_and_the_h100(tmp_path, family, target, fp8):
    probes = list(dict.fromkeys(getattr(forms, family)()))
    trials = form_trials(filter(is_liftable, probes))
    results = [(trial, probe, kind) for trial in trials for probe in trial.probes for kind in probe.outputs]
    assert len({probe for _, probe, _ in results}) >= LIFTED[family] * len(probes)

    operands = np.concatenate([trial.operands for trial in trials]).astype("<u8")
    buffers = {"in": Buffer.of(operands.tobytes()), "out": Buffer(len(results) * ROW)}
    params = ({0: Pointer("in")}, {0: Pointer("out")}, {})
    launch = Launch("k", (THREADS // 32, 1, 1), (32, 1, 1), 0, buffers, params=params)
    plan = load_plan(write_recipe(tmp_path, one_kernel(trials), "whole = true"), launch=launch)
    build = prepare(plan, BuildOptions(target, fp8))
    gpu = build.linked.gpu
    theirs = rows_of(plan.kernel.module, launch, gpu=gpu)
    if target == "gfx1201" or family in BITCODE_VARIES:
        bitcode = merge(parse_module(build.spliced.text), retarget(build.bitcode))
        wrong = first_differences(results, rows_of(bitcode, launch, gpu=gpu), theirs)
        assert not wrong, "\n".join(["as bitcode:", *wrong])
    ours = rows_of(parse_code_object(build.code_object, "k.hsaco"), launch, gpu=gpu)
    wrong = first_differences(results, ours, theirs)
    wrong += unlike_the_record(trials, ours, rows_of(plan.kernel.module, launch, numerics="hopper"))
    assert not wrong, "\n".join(["as machine code:", *wrong])
    assert build.machine_code["body"].cost()["instructions"] > len(results)
