"""`--html`: a build, and whatever is known of its correctness, as one page."""

import os
from dataclasses import replace
from math import ceil, prod
from pathlib import Path
from typing import Any
from urllib.parse import quote

from splicer.analysis.uniformity import WARP_LANES
from splicer.api.build import Build, link_plan
from splicer.api.diff import diff_spliced
from splicer.api.shaders import ShaderBuild
from splicer.install.builds import listed_files
from splicer.launch import Launch
from splicer.link.code_objects import generate
from splicer.link.line_table import ListedInstruction, list_shipped, list_surviving
from splicer.oracle.report import StageReport
from splicer.plan import Cut
from splicer.plan.exports import BLOCK_Z
from splicer.plan.traps import thread_bound
from splicer.recipe.bodies import Generated
from splicer.report.cycles import MachineView, executed_instructions, profile_cycles
from splicer.report.page import build_page, index_page
from splicer.run.rdna.lower import listing
from splicer.support import reads
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.files import PathLike
from splicer.support.outputs import Inputs, told_on_failure, write_output
from splicer.translate.refusals import unliftable
from splicer.verify.verdict import MachineRun, Verdict


def write_report(
    path: PathLike, build: Build | ShaderBuild, verdict: Verdict | None = None, stages: StageReport | None = None
) -> None:
    """Any backup that this makes is added to the build's."""
    _require_no_part_of_a_build(Path(path))
    plan = build.plan
    if isinstance(build, ShaderBuild):
        baselines = {build.stage: "a shader's machine code is its driver's"}
        page = build_page(plan, build.to_json(), baselines, None, (), verdict, stages, MachineView({}))
    else:
        costs = {cut.name: baseline(build, cut) for cut in plan.cuts}
        diff = diff_spliced(plan, build.spliced)
        machine = machine_view(build, verdict)
        page = build_page(plan, build.to_json(), costs, diff, build.spliced.edits, verdict, stages, machine)
    with told_on_failure(build.backups):
        build.backups.extend(write_output(Path(path), page, build.inputs.including(*reads.paths())))


def machine_view(build: Build, verdict: Verdict | None) -> MachineView:
    """Only a launch has one kernel behind its cycles, and so a profile."""
    plan = build.plan
    gpu = build.options.gpu
    launch = plan.launch
    threads = prod(launch.block) if launch else thread_bound(plan)
    block_waves = build.linked.exports.get(BLOCK_Z) or ceil(threads / WARP_LANES)
    dynamic = launch.shared if launch else 0
    cut_waves = {}
    for name, code in build.machine_code.items():
        counts = code.cost()
        cut_waves[name] = gpu.waves_per_simd(counts["vgprs"], counts["lds_bytes"] + dynamic, block_waves)
    run = verdict.machine_runs[0] if verdict and verdict.cost else None
    if launch is None or run is None or run.cost is None:
        return MachineView(cut_waves)
    kernel = run.code.entry(launch.entry)
    waves = gpu.waves_per_simd(kernel.vector_registers, kernel.shared_bytes + dynamic, block_waves)
    executed = executed_instructions(listing(run.code, kernel), run.cost, _listed(build, launch, run))
    return MachineView(cut_waves, waves, profile_cycles(plan.kernel, executed))


def _listed(build: Build, launch: Launch, run: MachineRun) -> list[ListedInstruction]:
    """Empty for ZLUDA's code, which we cannot compile again."""
    if not run.is_shipped:
        return list_surviving(build.linked, launch.block)
    if build.linked.is_translated:
        return []
    (code,) = build.machine_code.values()
    return list_shipped(build.linked, code)


def baseline(build: Build, cut: Cut) -> dict[str, int] | str:
    """The cost of the same cut with `body = "gather"`, or why it has none."""
    if not cut.spec.body.is_native:
        return "its body stays PTX, so it has no machine code of its own"
    if problems := unliftable(cut.range, cut.facts.shape):
        return problems[0].message
    spec = replace(cut.spec, body=Generated(gathers=True), live_in=None, live_out=None)
    gathered = Cut(spec, cut.facts, cut.range, cut.range.live_in, cut.range.live_out)
    plan = replace(build.plan, cuts=[gathered if other is cut else other for other in build.plan.cuts])
    try:
        return generate(link_plan(plan, build.options)).cuts[cut.name].cost()
    except SpliceError as error:
        return error.diagnostic.message


def write_index(path: Path, batch: dict[str, Any], pages: dict[str, Path], inputs: list[Path]) -> list[Diagnostic]:
    """The table of a batch. `pages` has, for a build's folder, the page that was written for it."""
    _require_no_part_of_a_build(path)
    links = {folder: _link(page, path) for folder, page in pages.items()}
    return write_output(path, index_page(batch, links), Inputs(inputs))


def _require_no_part_of_a_build(page: Path) -> None:
    """Such a file is ours, and so would be replaced without a backup."""
    if page.name in listed_files(page.parent):
        message = f"cannot write the page as {page}, which is part of the build in that folder"
        raise SpliceError(message, code="unwritable", hint="choose another name, such as report.html")


def _link(page: Path, index: Path) -> str:
    try:
        return quote(os.fsencode(Path(os.path.relpath(page, index.parent)).as_posix()))
    except ValueError:  # on another drive
        return page.absolute().as_uri()
