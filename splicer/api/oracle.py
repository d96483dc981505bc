"""`splice oracle`: probe the original and the splice alike, run both, and find the first stage that differs."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from splicer.api.build import BuildOptions, complete, default_folder
from splicer.api.check import load_plan, plan_to_build
from splicer.api.probed import ProbedPair, build_pair
from splicer.api.report import write_report
from splicer.emit.sources import SourceOptions, body_sources
from splicer.emit.spliced import splice_module
from splicer.launch import Launch
from splicer.launch.blocks import check_blocks
from splicer.launch.capture import LaunchSource
from splicer.link.linked import Linked, link
from splicer.oracle.borrowed_memory import check_place
from splicer.oracle.payload import ProbePayload
from splicer.oracle.pipeline import ProbedSubject, judge_pair, with_stage_types
from splicer.oracle.report import StageReport
from splicer.plan import Plan
from splicer.plan.probing import LOOP_VISITS, Probing, plan_probes
from splicer.ptx import Module
from splicer.run import CPU, DEVICES, check_choices
from splicer.support.errors import Diagnostic, Exit, Inconclusive, SpliceError
from splicer.support.files import PathLike
from splicer.support.outputs import told_on_failure, write_output, write_outputs
from splicer.verify.sides import Subject
from splicer.verify.verdict import Verdict

AMD = "amd"
NPZ_FILE = "stages.npz"
# A loop that runs longer than this is probed in full only when asked.
_MOST_VISITS_UNASKED = 4096


@dataclass(frozen=True)
class OracleOptions:
    """`stages` holds names or patterns. `device` is cpu, cuda, or amd to emit builds that write to the recipe's place.

    `visits` is how many of a thread's visits to a stage in a loop are kept; by default, all that a run makes.
    """

    stages: Sequence[str] = ()
    blocks: Sequence[int] | None = None
    device: str = CPU.name
    numerics: str = "amd"
    visits: int | None = None

    @property
    def is_rehearsal(self) -> bool:
        """Whether the builds are for an AMD GPU, so that the CPU only tries them."""
        return self.device == AMD

    def check(self, plan: Plan) -> Launch:
        check_choices(self.numerics, self.device, [AMD])
        if not self.is_rehearsal:
            DEVICES[self.device].require_runner(Module)
        if self.visits is not None and self.visits < 1:
            raise SpliceError("`--visits` must be at least 1")
        if any(cut.spec.template for cut in plan.cuts):
            message = "a template is a kernel of its own, with none of the original's stages"
            raise Inconclusive(message, code="no-stage", hint="`splice verify` compares its outputs")
        if plan.launch is None:
            hint = "name one in the recipe, or give a launch file or a replay capture with `--launch`"
            raise SpliceError("an oracle needs a launch, for its grid and its inputs", code="needs-launch", hint=hint)
        if self.is_rehearsal and plan.recipe.probe is None:
            hint = "add a [probe] table with `pointer`, `offset` and `size`"
            raise plan.recipe.table.error(None, "the recipe names no place for probes to write on an AMD GPU", hint)
        check_blocks(self.blocks, plan.launch)
        return plan.launch


@dataclass
class Oracle:
    """For an AMD GPU, `verdict` is of a rehearsal on the CPU. `stages` is None if the pair did not run."""

    pair: ProbedPair
    options: OracleOptions
    verdict: Verdict = field(default_factory=Verdict)
    stages: StageReport | None = None
    payloads: Sequence[ProbePayload] = ()
    folder: Path | None = None

    @property
    def exit_code(self) -> Exit:
        return Exit.DONE if self.options.is_rehearsal and not self.verdict.differences else self.verdict.exit_code

    def to_json(self) -> dict[str, Any]:
        probes = self.pair.probes
        plan = self.pair.probing.plan
        found = {**self.verdict.to_json(), **(self.stages.to_json() if self.stages else {"stages": []})}
        # Nothing has run on the AMD GPU yet, so there is no verdict on it.
        if self.options.is_rehearsal:
            found = {"ok": not self.exit_code, "verdict": None, "rehearsal": found, "warnings": found["warnings"]}
        return {
            **found,
            "recipe": str(plan.recipe.path),
            "kernel": plan.origin.to_json(),
            **probes.settings,
            "device": self.options.device,
            "numerics": self.options.numerics,
            "probed_blocks": probes.layout.block_count,
            "payload_bytes": probes.layout.size,
            "place": None if probes.place.is_own else asdict(probes.place),
            "folder": self.folder and str(self.folder),
        }


def oracle(
    recipe: PathLike,
    output: PathLike | None = None,
    build_options: BuildOptions | None = None,
    options: OracleOptions | None = None,
    *,
    launch: LaunchSource | None = None,
    entry: str | None = None,
    npz: PathLike | None = None,
    html: PathLike | None = None,
) -> Oracle:
    """With `output`, both probed builds are kept there. For an AMD GPU they always are, by default in build/."""
    options = options or OracleOptions()
    build_options = build_options or BuildOptions()
    plan = plan_to_build(load_plan(recipe, entry=entry, launch=launch), build_options).require_safe()
    launch = options.check(plan)
    spec = plan.recipe.probe if options.is_rehearsal else None
    plan = with_stage_types(plan)

    def probing_for(visits: int) -> Probing:
        return plan_probes(plan, launch, options.stages, options.blocks, spec, visits)

    probing = probing_for(options.visits or LOOP_VISITS)
    warnings = check_place(plan.kernel.module, launch, probing.place, spec.table.span("offset")) if spec else []
    bodies = body_sources(plan, SourceOptions(build_options.gpu, build_options.accuracy))
    with ThreadPoolExecutor(1) as pool:  # each compiler is a process of its own
        linking = pool.submit(link, plan, splice_module(plan), bodies, build_options.gpu)
        pair = build_pair(probing, build_options)
        plain = linking.result()
    found = _judge(pair, plain, launch, options)
    if options.visits is None and found.stages and 0 < found.stages.visits_needed <= _MOST_VISITS_UNASKED:
        found = _judge(build_pair(probing_for(found.stages.visits_needed), build_options), plain, launch, options)
    found.verdict.warnings += [*warnings, *probing.warnings]

    if output:
        found.folder = Path(output)
    elif spec:
        found.folder = default_folder(plan) / "oracle"
    backups: list[Diagnostic] = []
    with told_on_failure(backups):
        _write(found, npz, backups)
        if html:
            build = complete(plain, build_options)
            write_report(html, build, found.verdict, found.stages)
            backups += build.backups
    found.verdict.warnings += backups
    return found


def _judge(pair: ProbedPair, plain: Linked, launch: Launch, options: OracleOptions) -> Oracle:
    subject = Subject(plain, pair.options.accuracy)
    probed = ProbedSubject(subject, pair.sides, pair.probes, launch)
    device = CPU if options.is_rehearsal else DEVICES[options.device]
    judged = judge_pair(probed, device, options.numerics)
    return Oracle(pair, options, judged.verdict, judged.stages, judged.payloads)


def _write(found: Oracle, npz: PathLike | None, backups: list[Diagnostic]) -> None:
    """A rehearsal's payloads are not kept, so that nobody takes them for the GPU's."""
    has_run = not found.options.is_rehearsal
    inputs = found.pair.inputs
    if found.folder:
        try:
            found.pair.write(found.folder, found.payloads if has_run else ())
        finally:
            backups += found.pair.backups
        files = {NPZ_FILE: found.stages.npz()} if has_run and found.stages else {}
        backups += write_outputs(found.folder, files, inputs, removing=[NPZ_FILE])
    if npz and found.stages:
        backups += write_output(Path(npz), found.stages.npz(), inputs)
