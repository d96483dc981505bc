"""Extract, choose each entry's recipe and launches, run the jobs, keep the recipes, install, write the page."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from splicer.api.jobs import Done
from splicer.api.options import BuildOptions
from splicer.api.pool import run_jobs
from splicer.api.port.extraction import extract_entries
from splicer.api.port.installing import install_passed
from splicer.api.port.job import PortJob
from splicer.api.port.launches import CaptureChoice, EntryLaunches, choose_from_capture
from splicer.api.port.results import Ported, PortedKernel
from splicer.launch.catalogue import NOT_CAPTURED
from splicer.port.recipes import Draft, WrittenRecipes, keep_recipes
from splicer.port.sampling import ChosenLaunch, skipped_launch
from splicer.port.survey import SurveyedEntry
from splicer.recipe import KernelFile
from splicer.report.network import network_page
from splicer.support.arithmetic import DEFAULT_PSNR, EXACT, RELAXED
from splicer.support.errors import Diagnostic, Exit, SpliceError, suggest
from splicer.support.files import PathLike, relative
from splicer.support.limits import MIB
from splicer.support.outputs import Inputs, read_record, write_output

PORTS = Path("ported")
_MOST_UNCAPTURED = 64  # that are checked all the same; a library has thousands
_WARPS_AS_LONG_AS_A_BUILD = 2000
# A job's memory, with its compilers': a base, and so much for each byte of PTX and of a launch.
_BASE_BYTES = 300 * MIB
_PER_TEXT_BYTE = 250
_PER_LAUNCH_BYTE = 8


@dataclass(frozen=True)
class PortOptions:
    """`entry` is a name or a pattern. `psnr`, in dB, is the tolerance of a relaxed recipe that states none."""

    output: PathLike | None = None
    entry: str | None = None
    member: str | None = None
    psnr: float = DEFAULT_PSNR
    workers: int | None = None


def port(
    binary: PathLike,
    capture: PathLike | None = None,
    to: PathLike | None = None,
    build_options: BuildOptions | None = None,
    options: PortOptions | None = None,
    *,
    progress: Callable[[Ported], None] = lambda ported: None,
) -> Ported:
    """What goes wrong for one kernel is in the result, not raised. `progress` is called whenever a job ends."""
    options = options or PortOptions()
    folder = Path(options.output) if options.output else PORTS / Path(binary).absolute().stem
    ported = Ported(
        binary=Path(binary),
        capture=None if capture is None else Path(capture),
        to=None if to is None else Path(to),
        folder=folder,
        options=build_options or BuildOptions(),
    )
    _check_request(ported, options)
    captured = choose_from_capture(ported.capture) if ported.capture else None
    entries, ported.warnings = extract_entries(ported.binary, ported.modules, options.member)
    _plan(ported, options, entries, captured)
    _run(ported, options.workers, progress)
    _keep_recipes(ported, entries)
    if ported.to:
        install_passed(ported, ported.to)
    ported.warnings += write_output(ported.page, network_page(ported.to_json()), Inputs([ported.binary]))
    return ported


def _check_request(ported: Ported, options: PortOptions) -> None:
    """What would fail every kernel alike, and only after minutes."""
    _ = ported.options.gpu, ported.options.zluda_path
    if not 0 <= options.psnr < math.inf:
        raise SpliceError(f"`--psnr` is {options.psnr}", code="usage", hint="give a finite number of dB, such as 40")
    if ported.to and ported.to.exists() and not ported.to.is_dir():
        message = f"cannot install to {ported.to}: it is not a folder"
        raise SpliceError(message, code="unwritable", hint="name d4r's folder of native kernels")


def _plan(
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


def _run(ported: Ported, workers: int | None, progress: Callable[[Ported], None]) -> None:
    """The longest jobs start first, so that no core is left alone with one at the end."""
    uncaptured = [kernel for kernel in ported.kernels if kernel.captured == 0 and kernel.is_pending]
    if len(uncaptured) > _MOST_UNCAPTURED:
        for kernel in uncaptured:
            kernel.done = Done(Exit.DONE, {})
    progress(ported)
    pending = [(kernel, kernel.job) for kernel in ported.kernels if kernel.job and kernel.is_pending]
    pending.sort(key=lambda pair: _effort(*pair), reverse=True)
    needs = [_memory(kernel, job) for kernel, job in pending]
    for index, done in run_jobs([job for _, job in pending], workers, needs):
        kernel, _ = pending[index]
        kernel.done = done
        progress(ported)


def _effort(kernel: PortedKernel, job: PortJob) -> float:
    if not job.launches:
        return 0
    return kernel.found.text_bytes * (1 + sum(launch.warps_run for launch in job.launches) / _WARPS_AS_LONG_AS_A_BUILD)


def _memory(kernel: PortedKernel, job: PortJob) -> int:
    launch_bytes = max((launch.memory_bytes for launch in job.launches), default=0)
    return _BASE_BYTES + _PER_TEXT_BYTE * kernel.found.text_bytes + _PER_LAUNCH_BYTE * launch_bytes


def _keep_recipes(ported: Ported, entries: Sequence[SurveyedEntry]) -> None:
    """A draft goes when its entry has left the binary, or has a recipe of the user's."""
    folder = ported.recipes
    texts = {}
    for kernel in ported.kernels:
        if kernel.job and kernel.job.draft:
            texts[kernel.job.recipe.name] = kernel.job.draft.text(forbids_prep=kernel.result.get("forbids_prep", False))
    current = {entry.name for entry in entries} - {kernel.found.name for kernel in ported.kernels if kernel.written}
    obsolete = [name for name in read_record(folder) if name.endswith(".toml") and name[:-5] not in current]
    ported.warnings += keep_recipes(folder, texts, obsolete)
