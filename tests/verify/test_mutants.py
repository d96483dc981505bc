"""The verdict against seeded mutants. With `-s`, this prints the counts and every survivor."""

from collections import Counter
from dataclasses import replace
from itertools import chain, islice, product
from random import Random

import numpy as np
import pytest

from splicer.api.build import prepare
from splicer.api.check import load_plan
from splicer.api.options import BuildOptions
from splicer.launch import Fill
from splicer.run import Options, execute
from splicer.run.rdna.code_object import parse_code_object
from splicer.verify.pipeline import verify
from splicer.verify.sides import Subject, runnable
from tests.helpers import write_recipe
from tests.verify.mutants import LAUNCH, MATRIX, SCALAR, of_bitcode, of_machine_code

KERNELS = {"scalar": (SCALAR, "f32"), "matrix": (MATRIX, "f16")}
OF_BITCODE = 15
OF_MACHINE_CODE = 45


def subject_of(folder, kernel, target):
    ptx, type_name = KERNELS[kernel]
    (folder / "launch.toml").write_text(LAUNCH.format(type=type_name))
    recipe = write_recipe(folder, ptx, "whole = true\nbody = 'auto'", launch="launch.toml")
    build = prepare(load_plan(recipe), BuildOptions(target))
    return Subject(build.linked, False, build.machine_code, build.code_object, build.warnings)


def judge(mutants):
    """Each with its verdict. One that the executor refuses, as for a register that the wave lacks, is no program."""
    for mutant in mutants:
        verdict = verify(mutant.subject, Options(step_limit=20_000))
        if verdict.differences or "unsupported" not in {doubt.code for doubt in verdict.doubts}:
            yield mutant, verdict.name


def agrees_on_other_inputs(mutant):
    """Apart from `verify`: plain runs on 24 other inputs, from tiny to large, over outputs of random bits."""
    linked = mutant.subject.linked
    launch = linked.plan.launch
    code = runnable(linked) if mutant.level == "bitcode" else parse_code_object(mutant.subject.code_object, "mutant")
    source, target = launch.buffers.values()
    for seed, std in product(range(100, 106), (0.001, 0.1, 1.0, 4.0)):
        buffers = {
            "in": replace(source, fills=(replace(source.fills[0], seed=seed, std=std),)),
            "out": replace(target, fills=(Fill("u8", seed),)),
        }
        other = replace(launch, buffers=buffers)
        options = Options(gpu=linked.gpu, straddles=seed % 2 == 0)
        expected, found = (execute(side, other, options) for side in (linked.plan.kernel.module, code))
        if not all(np.array_equal(expected.memory[name], found.memory[name]) for name in buffers):
            return False
    return True


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "target"), list(product(KERNELS, ("gfx1100", "gfx1201"))))
def test_a_mutant_is_caught_or_harmless(tmp_path, kernel, target):
    subject = subject_of(tmp_path, kernel, target)
    assert verify(subject, Options()).name == "identical"
    random = Random(f"{kernel} {target}")
    judged = chain(
        islice(judge(of_bitcode(subject, random)), OF_BITCODE),
        islice(judge(of_machine_code(subject, random)), OF_MACHINE_CODE),
    )
    counts = Counter()
    harmful = []
    for mutant, verdict in judged:
        counts[mutant.level, verdict] += 1
        if verdict != "different":
            print(f"{verdict}: {mutant.change}")
        if verdict == "identical" and not agrees_on_other_inputs(mutant):
            harmful.append(mutant.change)
    print(kernel, target, dict(counts))
    assert not harmful
    assert counts.total() == OF_BITCODE + OF_MACHINE_CODE
    assert counts["bitcode", "different"] + counts["machine", "different"] >= 0.75 * counts.total()
