"""A job for each entry, from its recipe and its launches."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from splicer.api.jobs import Done
from splicer.api.port.captured import CaptureChoice, EntryLaunches
from splicer.api.port.job import PortJob
from splicer.api.port.options import PortOptions
from splicer.api.port.results import Ported, PortedKernel
from splicer.launch.model import NOT_CAPTURED
from splicer.port.drafts import Draft
from splicer.port.launches import ChosenLaunch, skipped_launch
from splicer.port.recipes import WrittenRecipes
from splicer.port.survey import SurveyedEntry
from splicer.recipe import KernelFile
from splicer.support.arithmetic import EXACT, RELAXED
from splicer.support.errors import Diagnostic, SpliceError, suggest
from splicer.support.files import relative


def plan_kernels(
    ported: Ported, options: PortOptions, entries: Sequence[SurveyedEntry], captured: CaptureChoice | None
) -> None:
    recipes = WrittenRecipes(ported.recipes, entries)
    wanted = [entry for entry in entries if entry.mma or recipes.covers(entry)]
    chosen = [entry for entry in wanted if fnmatchcase(entry.entry, options.entry or "*")]
    if options.entry and not chosen:
        message = f"no entry with matrix work or a recipe matches `{options.entry}`"
        raise SpliceError(message, code="unknown-entry", hint=suggest(options.entry, {each.entry for each in wanted}))
    for entry in chosen:
        kernel = PortedKernel(entry, ported.modules / entry.file)
        ported.kernels.append(kernel)
        launches = _launches(kernel, captured)
        try:
            kernel.job = _job(kernel, ported, options, recipes, launches)
        except SpliceError as error:
            kernel.done = Done.failed(error)
    ported.warnings += recipes.warnings(chosen)
    ported.warnings += [skipped_launch(problem) for problem in captured.unreadable] if captured else []
    if not chosen:
        message = f"none of the {len(entries):,} entries of {ported.binary} has matrix work"
        ported.warnings.append(Diagnostic("nothing-to-port", message, hint="check that it is the network's library"))
    elif captured and not any(kernel.captured for kernel in ported.kernels):
        ported.warnings.append(captured.absence)


def _launches(kernel: PortedKernel, captured: CaptureChoice | None) -> list[ChosenLaunch]:
    """If there is none, the kernel's obstacle says why."""
    if captured is None:
        kernel.obstacle = Diagnostic(NOT_CAPTURED, "it can be lifted", hint="give `--capture` to verify it")
        return []
    absent = Diagnostic(NOT_CAPTURED, "the capture has no launch of it", hint=captured.absence.hint)
    launches = captured.by_entry.get(kernel.found.entry, EntryLaunches(0, [], [absent]))
    kernel.captured = launches.count
    if launches.chosen:
        kernel.warnings += launches.problems
    else:
        kernel.obstacle = launches.problems[0]
    return launches.chosen


def _job(
    kernel: PortedKernel, ported: Ported, options: PortOptions, recipes: WrittenRecipes, launches: list[ChosenLaunch]
) -> PortJob:
    found = kernel.found
    kernel.written = recipes.choose(found)
    kernel.recipe = kernel.written.path if kernel.written else ported.recipes / f"{found.name}.toml"
    if kernel.written and kernel.written.error:
        raise kernel.written.error
    return PortJob(
        kernel.recipe,
        KernelFile(kernel.module, found.entry),
        ported.builds / found.name,
        ported.options,
        draft=None if kernel.written else _draft(kernel, ported, options, launches),
        launches=tuple(launches),
        psnr=options.psnr,
    )


def _draft(kernel: PortedKernel, ported: Ported, options: PortOptions, launches: list[ChosenLaunch]) -> Draft:
    folder = ported.recipes
    arithmetic = ported.options.arithmetic or EXACT
    shapes = {launch.block for launch in launches}
    block: list[int] | str | None = None
    if shapes:
        block = "any" if len(shapes) > 1 else list(launches[0].block)
    return Draft(
        entry=kernel.found.entry,
        file=relative(kernel.module, folder),
        sha256=kernel.found.sha256,
        launch=relative(launches[-1].path, folder) if launches else None,
        block=block,
        arithmetic=arithmetic,
        psnr=options.psnr if arithmetic == RELAXED else None,
    )
