"""`splice oracle`: probe the original and the splice alike, run both, and find the first stage that differs."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from splicer.api.build import Build, BuildOptions, default_folder, prepare
from splicer.api.check import load_plan
from splicer.api.probed import ProbedPair, build_pair
from splicer.api.report import write_report
from splicer.launch import Launch
from splicer.launch.blocks import check_blocks
from splicer.launch.capture import LaunchSource, launch_assumptions
from splicer.oracle.borrowed_memory import check_place, thread_count
from splicer.oracle.payload import Payload
from splicer.oracle.report import StageReport, compare_payloads
from splicer.oracle.runs import compare_outputs, run_side
from splicer.plan import Plan
from splicer.plan.probes.probing import LOOP_VISITS, Probing, plan_probes
from splicer.ptx import Module
from splicer.recipe.model import STAGE_TYPES
from splicer.retarget import Flavor
from splicer.run import DEVICES, NUMERICS, Fault, Options
from splicer.support.errors import Diagnostic, Exit, Inconclusive, SpliceError, suggest
from splicer.support.files import PathLike
from splicer.support.outputs import told_on_failure, write_output, write_outputs
from splicer.verify.assumptions import assumptions
from splicer.verify.buffers import weigh_outputs
from splicer.verify.register_types import float_type
from splicer.verify.sides import Splice
from splicer.verify.trial import kernel_forms
from splicer.verify.verdict import Difference, Verdict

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
    device: str = "cpu"
    numerics: str = "amd"
    visits: int | None = None

    def check(self, plan: Plan) -> Launch:
        for what, value, choices in (("numerics", self.numerics, NUMERICS), ("device", self.device, (*DEVICES, AMD))):
            if value not in choices:
                raise SpliceError(f"unknown {what} `{value}`", hint=suggest(value, choices))
        if self.visits is not None and self.visits < 1:
            raise SpliceError("`--visits` must be at least 1")
        if any(cut.spec.template for cut in plan.cuts):
            message = "a template is a kernel of its own, with none of the original's stages"
            raise Inconclusive(message, code="no-stage", hint="`splice verify` compares its outputs")
        if plan.launch is None:
            hint = "name one in the recipe, or give a launch file or a replay capture with `--launch`"
            raise SpliceError("an oracle needs a launch, for its grid and its inputs", code="needs-launch", hint=hint)
        if self.device == AMD and plan.recipe.probe is None:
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
    payloads: Sequence[Payload] = ()
    folder: Path | None = None

    @property
    def exit_code(self) -> Exit:
        return Exit.DONE if self.options.device == AMD and not self.verdict.differences else self.verdict.exit_code

    def to_json(self) -> dict[str, Any]:
        probes, plan = self.pair.probes, self.pair.probing.plan
        found = {**self.verdict.to_json(), **(self.stages.to_json() if self.stages else {"stages": []})}
        # Nothing has run on the AMD GPU yet, so there is no verdict on it.
        if self.options.device == AMD:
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
    plan, options = load_plan(recipe, entry=entry, launch=launch).require_safe(), options or OracleOptions()
    build_options, launch = build_options or BuildOptions(), options.check(plan)
    spec = plan.recipe.probe if options.device == AMD else None
    plan = _with_stage_types(plan)

    def probing_for(visits: int) -> Probing:
        return plan_probes(plan, launch, options.stages, options.blocks, spec, visits)

    probing = probing_for(options.visits or LOOP_VISITS)
    warnings = check_place(plan.kernel.module, launch, probing.place, spec.table.span("offset")) if spec else []
    plain = prepare(plan, build_options)
    with ThreadPoolExecutor(1) as pool:  # each compiler is a process of its own
        compiled = pool.submit(lambda: plain.bitcode)
        pair = build_pair(probing, build_options)
        compiled.result()
    found = _judge(pair, plain, launch, options)
    if options.visits is None and found.stages and 0 < found.stages.visits_needed <= _MOST_VISITS_UNASKED:
        found = _judge(build_pair(probing_for(found.stages.visits_needed), build_options), plain, launch, options)
    found.verdict.warnings += [*warnings, *probing.warnings]

    found.folder = Path(output) if output else default_folder(plan) / "oracle" if spec else None
    backups = plain.backups
    with told_on_failure(backups):
        _write(found, npz, backups)
        if html:
            write_report(html, plain, found.verdict, found.stages)
    found.verdict.warnings += backups
    return found


def _with_stage_types(plan: Plan) -> Plan:
    """Listed registers are mostly plain bits, so what writes or reads them has to say which floats they hold."""
    stages = []
    for stage in plan.stages:
        is_known = stage.tiles or stage.type in STAGE_TYPES
        types = set() if is_known else {float_type(plan.kernel, r, stage.position) for r in stage.registers}
        stages.append(replace(stage, type=types.pop()) if len(types) == 1 else stage)
    typed = replace(plan)
    typed.stages = stages
    return typed


def _judge(pair: ProbedPair, plain: Build, launch: Launch, options: OracleOptions) -> Oracle:
    found = _run_pair(pair, plain, launch, options)
    plan, verdict = pair.probing.plan, found.verdict
    rounds_apart = any(cut.range.mma_count for cut in (*plan.cuts, *plan.helpers) if cut.name in plain.bodies)
    if rounds_apart and options.device == "cuda" and verdict.differences:
        # There the original has NVIDIA's mma and the splice AMD's, so only the CPU can tell a fault from that.
        on_cpu = _run_pair(pair, plain, launch, replace(options, device="cpu", numerics="amd"))
        on_cpu.verdict.comparisons[:0] = verdict.comparisons
        if on_cpu.verdict.differences:
            return on_cpu
        reason = "the CPU finds no difference, and NVIDIA's mma rounds differently from the body's WMMA"
        verdict.excuse("other-rounding", reason, "use `--device cpu`, or inputs whose sums are all exact")
    elif rounds_apart and options.numerics == "hopper":
        reason = "an H100 rounds mma differently from the body's WMMA, so under `hopper` this proves nothing"
        verdict.excuse("other-rounding", reason, "use `--numerics amd`, or inputs whose sums are all exact")
    return found


def _run_pair(pair: ProbedPair, plain: Build, launch: Launch, options: OracleOptions) -> Oracle:
    found, plan, layout = Oracle(pair, options), pair.probing.plan, pair.probes.layout
    verdict, original, on_gpu = found.verdict, plan.kernel.module, options.device == "cuda"
    blocks = [block for run in layout.blocks for block in run]
    run = (
        Options(device="cuda")
        if on_gpu
        else Options(options.numerics, blocks=blocks, threads=thread_count(original, launch))
    )
    flavor, runs = Flavor.GPU if on_gpu else Flavor.CPU, []
    try:
        numerics = "hopper" if on_gpu else options.numerics
        verdict.assumptions += assumptions(_splice(plain), {}, numerics, accuracy=plain.options.accuracy)
        verdict.assumptions += [*plain.assumptions, *launch_assumptions(launch)]
        unprobed: tuple[Module, Module] = original, _splice(plain).runnable(flavor)
        for side, build in enumerate(pair.builds):
            runs.append(
                run_side(verdict, pair.probes, side, (unprobed[side], _splice(build).runnable(flavor)), launch, run)
            )
    except Fault as fault:
        _add_fault(verdict, fault, in_splice=bool(runs) and not on_gpu)
        return found
    except Inconclusive as reason:
        verdict.doubts += reason.diagnostics
        return found
    verdict.comparisons.append(
        f"both kernels on {runs[0].device}, with and without probes in {len(blocks):,} of {launch.block_count:,} blocks"
    )
    found.payloads = [side.payload for side in runs]
    found.stages = compare_payloads(layout, *found.payloads)
    found.stages.add_to(verdict)
    weigh_outputs(verdict, launch, runs[0].outputs, kernel_forms(plan))
    compare_outputs(verdict, launch, *runs)
    return found


def _splice(build: Build) -> Splice:
    return Splice(build.plan, build.spliced, build.bitcode)


def _add_fault(verdict: Verdict, fault: Fault, *, in_splice: bool) -> None:
    problem = fault.diagnostic
    if in_splice and problem.code != "step-limit":
        message = f"only the splice fails, with {problem.code}: {problem.message}"
        verdict.differences.append(Difference("fault", message, problem.span, warp=fault.warp, lane=fault.lane))
    else:
        verdict.doubts.append(Diagnostic(problem.code, f"the run fails: {problem.message}", problem.span, problem.hint))


def _write(found: Oracle, npz: PathLike | None, backups: list[Diagnostic]) -> None:
    """A rehearsal's payloads are not kept, so that nobody takes them for the GPU's."""
    has_run, inputs = found.options.device != AMD, found.pair.inputs
    if found.folder:
        try:
            found.pair.write(found.folder, found.payloads if has_run else ())
        finally:
            backups += found.pair.backups
        files = {NPZ_FILE: found.stages.npz()} if has_run and found.stages else {}
        backups += write_outputs(found.folder, files, inputs, removing=[NPZ_FILE])
    if npz and found.stages:
        backups += write_output(Path(npz), found.stages.npz(), inputs)
