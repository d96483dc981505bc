"""The probes of textures and surfaces, lifted and run as machine code.

AMD's image unit is not NVIDIA's, so all are held to the `amd` numerics, and only a share to an H100's record.
"""

import numpy as np
import pytest

from splicer.api.build import prepare
from splicer.api.check import load_plan
from splicer.api.options import BuildOptions
from splicer.launch import Buffer, Launch, Pointer
from splicer.run import Options, execute, parse_code_object
from tests.helpers import write_recipe
from tests.lift.test_instructions import ROW, first_differences
from tests.run.hardware.forms import Probe
from tests.run.hardware.operands import THREADS
from tests.run.hardware.record import TRIALS
from tests.run.hardware.trials import kernel
from tests.run.test_hardware import agrees_with_record


def one_kernel(groups):
    """The grid's height chooses the group of probes, so that one build serves them all."""
    head = kernel([Probe("", (), ())]).rpartition("{")[0]
    parts = [head, ".reg .pred other; .reg .b32 height, row; mov.u32 height, %nctaid.y; mov.u32 row, %ctaid.y;"]
    parts.append("setp.ne.u32 other, row, 0; @other ret;")
    for height, probes in enumerate(groups, 1):
        body = kernel(probes).removeprefix(head).removesuffix("}\n")
        parts += [f"setp.ne.u32 other, height, {height}; @other bra after{height};", "{", body, "}", f"after{height}:"]
    return "\n".join([*parts, "ret;", "}", ""])


def launch_of(trial, height):
    rows = sum(len(probe.outputs) for probe in trial.probes)
    buffers = {"in": Buffer.of(trial.operands.astype("<u8").tobytes()), "out": Buffer(max(rows, 1) * ROW)}
    params = ({0: Pointer("in")}, {0: Pointer("out")}, {0: trial.handle("image")})
    return Launch("k", (THREADS // 32, height, 1), (32, 1, 1), 0, buffers, {"image": trial.image}, params)


@pytest.mark.slow
@pytest.mark.parametrize(("target", "fp8"), [("gfx1201", "native"), ("gfx1100", "widened")])
@pytest.mark.parametrize(("family", "share"), [("textures", 0.54), ("surfaces", 0.72)])
def test_lifted_image_forms_equal_the_executor(tmp_path, family, share, target, fp8):
    trials = TRIALS[family]()
    groups = list(dict.fromkeys(trial.probes for trial in trials))
    plan = load_plan(write_recipe(tmp_path, one_kernel(groups), "whole = true"))
    code = parse_code_object(prepare(plan, BuildOptions(target, fp8)).code_object, "k.hsaco")

    wrong = []
    as_recorded = []
    for trial in trials:
        launch = launch_of(trial, 1 + groups.index(trial.probes))
        # A store of part of a pixel rewrites all of it, so blocks that share a pixel must not run at once.
        ours, theirs = (execute(module, launch, Options(threads=1)).memory for module in (code, plan.kernel.module))
        our_rows, their_rows = (memory["out"].view("<u8").reshape(-1, THREADS) for memory in (ours, theirs))
        if results := [(trial, probe, kind) for probe in trial.probes for kind in probe.outputs]:
            wrong += [f"{trial.title}: {text}" for text in first_differences(results, our_rows, their_rows)]
        if not np.array_equal(ours["image"], theirs["image"]):
            wrong.append(f"{trial.name(trial.probes[0])}: {(ours['image'] != theirs['image']).sum()} bytes differ")
        start = 0
        for probe in trial.probes:
            found = our_rows[start : start + len(probe.outputs)] if probe.outputs else ours["image"]
            as_recorded.append(agrees_with_record(trial.name(probe), probe, found))
            start += len(probe.outputs)
    assert not wrong, "\n".join(wrong)
    assert np.mean(as_recorded) >= share
