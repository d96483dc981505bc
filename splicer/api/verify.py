"""`splice verify`: build a recipe, run the original and what ships on the same inputs, and compare."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from splicer import __version__
from splicer.api.build import Build, default_folder, prepare
from splicer.api.check import load_plan
from splicer.api.options import BuildOptions
from splicer.install.builds import VERDICT_FILE, as_json, listed_files
from splicer.launch import Launch
from splicer.launch.blocks import check_blocks
from splicer.launch.capture import LaunchSource, launch_assumptions
from splicer.launch.contents import contents
from splicer.run import DEVICES, NUMERICS, Options
from splicer.support.cache import digest
from splicer.support.errors import Inconclusive, SpliceError, suggest
from splicer.support.files import PathLike, encode
from splicer.support.gpus import TOO_MUCH_SHARED
from splicer.support.outputs import told_on_failure, write_outputs
from splicer.verify.assumptions import assumptions
from splicer.verify.gpu_check import compare_on_gpu
from splicer.verify.sides import Splice
from splicer.verify.tolerance import apply_tolerance
from splicer.verify.trial import Trial, run_trial
from splicer.verify.verdict import Verdict
from splicer.verify.without_launch import trial_alone, unseen_alone

_STEPS_ALONE = 5_000_000  # a made-up value may be a loop's count


@dataclass(frozen=True)
class VerifyOptions:
    """`blocks` chooses which blocks run, numbered from 0 with x fastest."""

    numerics: str = "amd"
    device: str = "cpu"
    blocks: Sequence[int] | None = None

    def check(self, launch: Launch | None) -> None:
        for what, value, choices in (("numerics", self.numerics, NUMERICS), ("device", self.device, DEVICES)):
            if value not in choices:
                raise SpliceError(f"unknown {what} `{value}`", hint=suggest(value, choices))
        if launch is None and (self.device != "cpu" or self.blocks is not None):
            raise SpliceError("`--device cuda` and `--blocks` need a launch file", hint="give one with `--launch`")
        if self.blocks is not None and self.device != "cpu":
            raise SpliceError("a GPU runs the whole grid", hint="leave out `--blocks`, or use `--device cpu`")
        if launch:
            check_blocks(self.blocks, launch)


@dataclass(frozen=True)
class Verified:
    build: Build
    options: VerifyOptions
    verdict: Verdict
    folder: Path

    def to_json(self) -> dict[str, Any]:
        plan, gpu, blocks = self.build.plan, self.build.options.gpu, self.options.blocks
        shipped = {"spliced.ptx": encode(self.build.spliced.text), "extra.bc": self.build.bitcode}
        unlaunchable = [warning for warning in self.build.warnings if warning.code == TOO_MUCH_SHARED]
        return {
            **self.verdict.to_json(),
            "warnings": [warning.to_json() for warning in (*unlaunchable, *self.verdict.warnings)],
            "recipe": str(plan.recipe.path),
            "kernel": plan.origin.to_json(),
            "launch": str(plan.launch.path) if plan.launch and plan.launch.path else None,
            "target": gpu.name,
            "fp8": gpu.fp8,
            "accuracy": self.build.options.accuracy,
            "numerics": self.options.numerics,
            "device": self.options.device,
            "blocks": None if blocks is None else list(blocks),
            # SHA-256 of all that ran. A verdict holds for these bytes and no others.
            "files": {name: hashlib.sha256(data).hexdigest() for name, data in shipped.items()},
            "inputs": {"original": plan.kernel.module.sha256, "launch": plan.launch and _launch_digest(plan.launch)},
            "version": __version__,
        }


def verify_recipe(
    recipe: PathLike,
    output: PathLike | None = None,
    build_options: BuildOptions | None = None,
    options: VerifyOptions | None = None,
    *,
    launch: LaunchSource | None = None,
    entry: str | None = None,
) -> Verified:
    """Build into `output` (build/RECIPE by default) and leave the verdict there. `launch` replaces the recipe's."""
    plan, options = load_plan(recipe, entry=entry, launch=launch), options or VerifyOptions()
    options.check(plan.launch)
    build, folder = prepare(plan, build_options or BuildOptions()), Path(output) if output else default_folder(plan)
    build.write(folder)
    with told_on_failure(build.backups):
        verified = Verified(build, options, judge(build, options), folder)
        files = {VERDICT_FILE: as_json(verified.to_json())}
        build.backups += write_outputs(folder, files, build.inputs, listed=listed_files)
    return verified


def judge(build: Build, options: VerifyOptions) -> Verdict:
    """The verdict on a build, which need not be on disk."""
    verdict, plan = Verdict(), build.plan
    splice = Splice(plan, build.spliced, build.bitcode)
    try:
        mixed_fma = {name: code.cost()["mixed_fma"] for name, code in build.machine_code.items()}
        verdict.assumptions += assumptions(splice, mixed_fma, options.numerics, accuracy=build.options.accuracy)
        verdict.assumptions += [*build.assumptions, *launch_assumptions(plan.launch)]
        if plan.launch:
            _run_launch(verdict, splice, plan.launch, options)
        else:
            _run_cuts_alone(verdict, splice, options)
        if plan.recipe.template:
            apply_tolerance(verdict, plan, plan.recipe.template)
        native = [cut for cut in (*plan.cuts, *plan.helpers) if cut.name in build.bodies]
        if options.numerics == "hopper" and any(cut.range.mma_count for cut in native):
            reason = "an H100 rounds mma differently from the body's WMMA, so under `hopper` this proves nothing"
            verdict.excuse("other-rounding", reason, "use `--numerics amd`, or inputs whose sums are all exact")
        if options.device == "cuda" and plan.launch and not verdict.differences and not verdict.doubts:
            compare_on_gpu(verdict, splice, plan.launch)
    except Inconclusive as reason:
        verdict.doubts += reason.diagnostics
    return verdict


def _run_launch(verdict: Verdict, splice: Splice, launch: Launch, options: VerifyOptions) -> None:
    count = launch.block_count if options.blocks is None else len(options.blocks)
    verdict.comparisons.append(
        f"the splice against the original on the CPU, {count:,} of {launch.block_count:,} blocks"
    )
    if count < launch.block_count:
        verdict.assumptions.append(f"the {launch.block_count - count:,} blocks that were not chosen would agree too")
    run_trial(verdict, Trial.of_launch(splice, launch), Options(options.numerics, blocks=options.blocks))


def _run_cuts_alone(verdict: Verdict, splice: Splice, options: VerifyOptions) -> None:
    if splice.plan.recipe.template:
        raise Inconclusive("a template can be judged only on a launch", hint="use `--launch`", code="needs-launch")
    if not splice.plan.cuts:
        raise Inconclusive(
            "with no cut and no launch, there is nothing to run", hint="use `--launch`", code="needs-launch"
        )
    verdict.assumptions.append("with no launch file, the code round the cuts did not run")
    for cut in splice.plan.cuts:
        try:
            run_trial(verdict, trial_alone(splice, cut), Options(options.numerics, step_limit=_STEPS_ALONE))
            verdict.comparisons.append(f"`{cut.name}` alone against its lines, on seeded random and extreme registers")
            verdict.doubts += unseen_alone(cut)
        except Inconclusive as reason:  # another cut may still turn out different
            verdict.doubts += reason.diagnostics


def _launch_digest(launch: Launch) -> str:
    """Of what the kernel sees, and not of where the files are."""
    images = {name: replace(image, data=None, file=None, fills=()) for name, image in launch.images.items()}
    setup = repr((launch.entry, launch.grid, launch.block, launch.shared, launch.params, list(launch.buffers), images))
    return digest(setup, *(hashlib.sha256(contents(item).data).digest() for item in launch.memory.values()))
