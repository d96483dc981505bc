"""Every form that the lifter takes gives the executor's bits, on edge and random operands.

The forms are those on which the executor is compared with an H100.
"""

import numpy as np
import pytest

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.api.build import prepare
from splicer.api.check import load_plan
from splicer.api.options import BuildOptions
from splicer.launch import Buffer, Launch, Pointer
from splicer.numerics.formats import FORMATS, is_nan
from splicer.ptx import parse_module
from splicer.retarget import merge, retarget
from splicer.run import execute
from splicer.translate.refusals import unliftable
from tests.helpers import write_recipe
from tests.run.hardware import forms
from tests.run.hardware.operands import THREADS
from tests.run.hardware.trials import form_trials, kernel

ROW = 8 * THREADS
slow = pytest.mark.slow
# The share of each family that has a translation. The rest is refused by name.
LIFTED = {"integers": 0.9, "bits": 0.9, "floats": 0.75, "approximations": 0.75, "comparisons": 1, "conversions": 0.98}
LIFTED |= {"across_lanes": 1, "memory": 0.95, "matrices": 0.4}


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


@pytest.mark.parametrize(
    ("family", "target", "fp8"),
    [
        ("across_lanes", "gfx1201", "native"),
        ("approximations", "gfx1201", "native"),
        *(pytest.param(name, "gfx1201", "native", marks=slow) for name in LIFTED if name[0] != "a"),
        *(pytest.param(name, "gfx1100", "widened", marks=slow) for name in ("conversions", "matrices")),
        pytest.param("matrices", "gfx1201", "widened", marks=slow),
    ],
)
def test_lifted_forms_equal_the_executor(tmp_path, family, target, fp8):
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
    modules = merge(parse_module(build.spliced.text), retarget(build.bitcode)), plan.kernel.module
    ours, theirs = (execute(module, launch).memory["out"].view("<u8").reshape(-1, THREADS) for module in modules)

    wrong = {}
    for (trial, probe, kind), our_row, their_row in zip(results, ours, theirs, strict=True):
        for thread in np.flatnonzero(differs(our_row, their_row, kind))[:1]:
            given = " ".join(f"{value:x}" for value in trial.operands[:4, thread])
            wrong[probe.text[-90:]] = f"{given} gave {our_row[thread]:x}, not {their_row[thread]:x}"
    assert not wrong, "\n".join(f"{text} {how}" for text, how in wrong.items())
    assert build.machine_code["body"].cost()["instructions"] > len(results)
