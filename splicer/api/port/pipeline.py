"""Extract, choose each entry's recipe and launches, run the jobs, keep the recipes, install, write the page."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from splicer.api.options import BuildOptions
from splicer.api.port.captured import choose_from_capture
from splicer.api.port.extraction import extract_entries
from splicer.api.port.installing import install_passed
from splicer.api.port.options import PortOptions
from splicer.api.port.planning import plan_kernels
from splicer.api.port.results import Ported, PortedKernel
from splicer.api.port.scheduling import run_kernels
from splicer.port.drafts import Draft, keep_recipes
from splicer.port.survey import SurveyedEntry
from splicer.report.network import network_page
from splicer.support.errors import SpliceError
from splicer.support.files import PathLike, relative
from splicer.support.outputs import Inputs, read_record, write_output

PORTS = Path("ported")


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
    plan_kernels(ported, options, entries, captured)
    run_kernels(ported, options.workers, progress)
    _keep_recipes(ported, entries)
    if ported.to:
        install_passed(ported, ported.to)
    ported.keeps_page = ported.capture is None and ported.has_earlier_verdicts
    if not ported.keeps_page:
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


def _keep_recipes(ported: Ported, entries: Sequence[SurveyedEntry]) -> None:
    """A draft goes when its entry has left the binary, or has a recipe of the user's."""
    folder = ported.recipes
    texts = {}
    for kernel in ported.kernels:
        job = kernel.job
        if job and job.draft and not job.draft.knows_less_than(job.recipe):
            texts[job.recipe.name] = _draft_text(kernel, job.draft, folder)
    current = {entry.name for entry in entries} - {kernel.found.name for kernel in ported.kernels if kernel.written}
    obsolete = [name for name in read_record(folder) if name.endswith(".toml") and name[:-5] not in current]
    ported.warnings += keep_recipes(folder, texts, obsolete)


def _draft_text(kernel: PortedKernel, draft: Draft, folder: Path) -> str:
    """It names the launch that the verdict is of, so that `verify` and `oracle` find a difference again."""
    if launch := kernel.judged_launch:
        draft = replace(draft, launch=relative(launch, folder))
    return draft.text(forbids_prep=kernel.result.get("forbids_prep", False))
