"""One entry built, with prepared weights if they pay, and its machine code verified on its launches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from splicer.api.build import Build, prepare
from splicer.api.check import Checked, plan_to_build
from splicer.api.jobs import Done, Worked, as_worked
from splicer.api.options import BuildOptions
from splicer.api.port.job import PortJob
from splicer.api.verify import Verified, VerifyOptions, judge
from splicer.install.builds import write_build
from splicer.launch import Launch
from splicer.launch.capture import load_launch
from splicer.plan import make_plan
from splicer.plan.block_shape import block_shape, check_given_launch
from splicer.port.blocks import spread_blocks
from splicer.port.launches import skipped_launch
from splicer.ptx import Module, read_module
from splicer.recipe import Recipe, read_recipe
from splicer.recipe.bodies import Generated
from splicer.recipe.template import Tolerance
from splicer.support.arithmetic import RELAXED
from splicer.support.errors import Diagnostic, Exit, SpliceError
from splicer.support.exhaustion import OutOfMemory
from splicer.support.outputs import sha256_of
from splicer.toolchain.process import ToolError
from splicer.verify.verdict import MACHINE

# A prep kernel that takes less of a launch's cycles than this cannot lose enough to be worth a second build.
_NEGLIGIBLE_PREP = 0.01
_IDLE_MATRIX_WORK = Diagnostic(
    "never-ran",
    "no block that ran reached the kernel's matrix work, so none of that was compared",
    hint="capture a frame in which the kernel does its work",
)


@dataclass(frozen=True)
class _LaunchVerdict:
    launch: Launch
    verified: Verified

    @property
    def has_passed(self) -> bool:
        verdict = self.verified.verdict
        return verdict.exit_code is Exit.DONE and verdict.level == MACHINE

    @property
    def blocks(self) -> int:
        chosen = self.verified.options.blocks
        return self.launch.block_count if chosen is None else len(chosen)

    @property
    def prep_cycles(self) -> int:
        cost = self.verified.verdict.cost
        return cost["prep_cycles"] if cost else 0

    @property
    def ran_wmma(self) -> bool:
        cost = self.verified.verdict.cost
        return bool(cost and cost["wmma_cycles"])

    @property
    def grid_cycles(self) -> int | None:
        """Of the whole launch, if the other blocks cost as much as those that ran."""
        cost = self.verified.verdict.cost
        return cost["cycles"] * self.launch.block_count // self.blocks + self.prep_cycles if cost else None

    def to_json(self) -> dict[str, Any]:
        launch = self.launch
        return {
            "launch": str(launch.path),
            "grid": list(launch.grid),
            "block": list(launch.block),
            "verdict": self.verified.verdict.name,
            "blocks_run": self.blocks,
            "blocks": launch.block_count,
            "grid_cycles": self.grid_cycles,
        }


@dataclass(frozen=True)
class _Attempt:
    """One build, on each launch up to the first that does not pass."""

    build: Build
    verdicts: list[_LaunchVerdict]
    forbids_prep: bool

    @property
    def has_passed(self) -> bool:
        return self.verdicts[-1].has_passed

    @property
    def differs(self) -> bool:
        return bool(self.verdicts[-1].verified.verdict.differences)

    @property
    def cycles(self) -> int:
        return sum(each.grid_cycles or 0 for each in self.verdicts)


def port_entry(job: PortJob) -> Worked:
    """A refusal is a result, and so is cached. A tool's crash or a lack of memory may not recur, and is raised."""
    try:
        recipe = _recipe(job)
        module = read_module(job.kernel.path)
        # A whole entry needs no ZLUDA, and would lose its prep kernel there.
        options = replace(job.options, ignores_zluda=any(cut.whole for cut in recipe.cuts))
        if not job.launches:
            plan = plan_to_build(make_plan(recipe, job.kernel, module, None), options)
            return Worked(Done(Exit.DONE, Checked(plan.require_safe()).to_json()))
        launches, skipped = _load_launches(job, recipe, module)
        attempts = _attempts(job, recipe, options, module, launches)
    except (ToolError, OutOfMemory):
        raise
    except SpliceError as error:
        return Worked(Done.failed(error))
    return _write(job, attempts, [*skipped, *_overridden(recipe, options)])


def _recipe(job: PortJob) -> Recipe:
    """With what port knows, wherever the recipe is silent."""
    recipe = job.draft.recipe(job.recipe) if job.draft else read_recipe(job.recipe)
    if recipe.block is None and len({launch.block for launch in job.launches}) > 1:
        recipe = replace(recipe, is_for_any_block=True)
    bodies = [cut.body for cut in recipe.cuts if isinstance(cut.body, Generated)]
    if recipe.tolerance is None and any((job.options.arithmetic or body.arithmetic) == RELAXED for body in bodies):
        recipe = replace(recipe, tolerance=Tolerance(ulps=None, psnr=job.psnr))
    return recipe


def _overridden(recipe: Recipe, options: BuildOptions) -> Iterator[Diagnostic]:
    for cut in recipe.cuts:
        if not isinstance(cut.body, Generated) or "arithmetic" not in cut.table:
            continue
        if options.arithmetic not in (None, cut.body.arithmetic):
            message = f"`--arithmetic {options.arithmetic}` replaces the recipe's `{cut.body.arithmetic}`"
            yield Diagnostic("overridden", message, cut.table.span("arithmetic"), "leave the flag out to keep that")


def _load_launches(job: PortJob, recipe: Recipe, module: Module) -> tuple[list[Launch], list[Diagnostic]]:
    """One that does not fit the kernel is skipped, if another has its block shape.

    The largest comes first, and of equals the latest, which has a history to read.
    """
    launches = []
    failures = []
    for captured in job.launches:
        try:
            launches.append(load_launch(captured.path, module))
        except SpliceError as error:
            failures.append((captured, error))
    skipped = []
    for captured, failure in failures:
        if all(launch.block != captured.block for launch in launches):
            raise failure
        skipped.append(skipped_launch(failure.diagnostic))
    entry = module.entry(job.kernel.entry)
    for launch in launches:
        check_given_launch(entry, recipe, launch)
        block_shape(entry, recipe, launch)  # a plan holds the recipe's `block` to the first launch alone
    return sorted(launches, key=lambda launch: launch.block_count)[::-1], skipped


def _attempts(
    job: PortJob, recipe: Recipe, options: BuildOptions, module: Module, launches: Sequence[Launch]
) -> list[_Attempt]:
    """The recipe's build, and one without prepared weights if that may do better."""
    build = prepare(make_plan(recipe, job.kernel, module, launches[0]), options)
    first = _Attempt(build, _verify(build, launches, job.folder), forbids_prep=False)
    if not _may_do_better_unprepared(first):
        return [first]
    (cut,) = recipe.cuts
    assert isinstance(cut.body, Generated)
    unprepared = replace(recipe, cuts=(replace(cut, body=replace(cut.body, prepares=False)),))
    build = prepare(make_plan(unprepared, job.kernel, module, launches[0]), options)
    return [first, _Attempt(build, _verify(build, launches, job.folder), forbids_prep=True)]


def _may_do_better_unprepared(attempt: _Attempt) -> bool:
    """A recipe's `prepare` wins. A kernel that writes to its own weights differs only for their being prepared."""
    build = attempt.build
    if not any(body.prep for body in build.bodies.values()) or "prepare" in build.plan.recipe.cuts[0].table:
        return False
    if not attempt.has_passed:
        return attempt.differs
    return sum(each.prep_cycles for each in attempt.verdicts) > _NEGLIGIBLE_PREP * attempt.cycles


def _verify(build: Build, launches: Sequence[Launch], folder: Path) -> list[_LaunchVerdict]:
    verdicts = []
    for launch in launches:
        launched = replace(build, linked=replace(build.linked, plan=replace(build.plan, launch=launch)))
        chosen = VerifyOptions(blocks=spread_blocks(launch.grid))
        verdict = judge(launched, chosen)
        verdict.outcomes = None  # they hold two copies of the launch's memory
        verdicts.append(_LaunchVerdict(launch, Verified(launched, chosen, verdict, folder)))
        if not verdicts[-1].has_passed:
            return verdicts
    if any(code.cost()["wmma"] for code in build.machine_code.values()) and not any(each.ran_wmma for each in verdicts):
        verdicts[-1].verified.verdict.doubts.append(_IDLE_MATRIX_WORK)
    return verdicts


def _write(job: PortJob, attempts: Sequence[_Attempt], warnings: list[Diagnostic]) -> Worked:
    """The cheapest build that passed, with its largest launch's verdict; or else the first, with the failing one."""
    passed = [attempt for attempt in attempts if attempt.has_passed]
    best = min(passed, key=lambda attempt: (attempt.cycles, not attempt.forbids_prep), default=attempts[0])
    verified = best.verdicts[0 if passed else -1].verified
    verified.verdict.warnings += warnings
    worked = as_worked(verified)
    backups = write_build(job.folder, worked.files, job.kernel.entry, verified.build.inputs)
    differing = [attempt.build.code_object for attempt in attempts if attempt.differs]
    result = {
        **worked.done.result,
        "launches": [each.to_json() for each in best.verdicts],
        "forbids_prep": best.forbids_prep,
        "differing_code": [sha256_of(code) for code in differing if code],
    }
    return Worked(replace(worked.done, result=result), worked.files, backups)
