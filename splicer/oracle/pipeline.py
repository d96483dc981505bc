"""From a probed pair of builds to its verdict: run both sides, compare their stages and outputs, judge."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from splicer.launch import Launch
from splicer.link.linked import Linked
from splicer.oracle.payload import ProbePayload
from splicer.oracle.probe_file import ProbeFile
from splicer.oracle.report import StageReport, compare_payloads
from splicer.oracle.runs import ProbedRun, compare_outputs, run_side
from splicer.plan import Plan
from splicer.recipe.model import STAGE_TYPES
from splicer.retarget import Flavor, retarget
from splicer.run import CPU, Device, Fault, Options, execute
from splicer.support.errors import Diagnostic
from splicer.verify.assumptions import assumptions, excuse_hopper_rounding, has_native_mma
from splicer.verify.buffers import weigh_outputs
from splicer.verify.nans import NanTracer
from splicer.verify.register_types import float_type
from splicer.verify.sides import Subject, prep_launches, runnable
from splicer.verify.trial import kernel_forms
from splicer.verify.verdict import Difference, Verdict


@dataclass(frozen=True)
class ProbedSubject:
    """`plain` is the splice without probes. `sides` has the original and the splice with them."""

    plain: Subject
    sides: Sequence[Linked]
    probes: ProbeFile
    launch: Launch


@dataclass
class JudgedPair:
    """`stages` is None if the pair did not run."""

    verdict: Verdict = field(default_factory=Verdict)
    stages: StageReport | None = None
    payloads: Sequence[ProbePayload] = ()


def judge_pair(subject: ProbedSubject, device: Device, numerics: str) -> JudgedPair:
    judged = _try(subject, device, numerics)
    if not device.is_hardware:
        excuse_hopper_rounding(judged.verdict, subject.plain.linked, numerics)
    elif judged.verdict.differences and has_native_mma(subject.plain.linked):
        return _second_opinion(subject, judged)
    return judged


def with_stage_types(plan: Plan) -> Plan:
    """Listed registers are mostly plain bits, so what writes or reads them has to say which floats they hold."""
    stages = []
    for stage in plan.stages:
        is_known = stage.tiles or stage.type in STAGE_TYPES
        types = set() if is_known else {float_type(plan.kernel, r, stage.position) for r in stage.registers}
        stages.append(replace(stage, type=types.pop()) if len(types) == 1 else stage)
    typed = replace(plan)
    typed.stages = stages
    return typed


def _try(subject: ProbedSubject, device: Device, numerics: str) -> JudgedPair:
    judged = JudgedPair()
    with judged.verdict.doubting_if_inconclusive():
        bodies = retarget(subject.plain.linked.bitcode)
        judged.verdict.assumptions += assumptions(subject.plain, bodies, device.own_numerics or numerics)
        if runs := _run_both(judged.verdict, subject, device, numerics):
            _compare(judged, subject, _nan_tracer(subject, device, numerics), *runs)
    return judged


def _run_both(verdict: Verdict, subject: ProbedSubject, device: Device, numerics: str) -> list[ProbedRun] | None:
    """None if either side faults, which the verdict then tells."""
    flavor = Flavor.GPU if device.is_hardware else Flavor.CPU
    plain = subject.plain.linked
    options = _options(subject, device, numerics)
    launch = subject.launch
    unprobed = plain.plan.kernel.module, runnable(plain, flavor)
    runs: list[ProbedRun] = []
    try:
        for side, probed in enumerate(subject.sides):
            before = prep_launches(plain, unprobed[side], launch) if side else []
            outcome = execute(unprobed[side], launch, options, before=before)
            runs.append(run_side(verdict, subject.probes, side, outcome, runnable(probed, flavor), launch, options))
    except Fault as fault:
        _add_fault(verdict, fault, in_splice=bool(runs) and not device.is_hardware)
        return None
    return runs


def _nan_tracer(subject: ProbedSubject, device: Device, numerics: str) -> NanTracer | None:
    """None under numerics that say which NaN comes out."""
    if (device.own_numerics or numerics) != "amd":
        return None
    return NanTracer(subject.plain.linked.plan.kernel.module, subject.launch, _options(subject, device, numerics))


def _options(subject: ProbedSubject, device: Device, numerics: str) -> Options:
    blocks = list(chain.from_iterable(subject.probes.layout.blocks)) if device.can_choose_blocks else None
    return Options(numerics, device.name, blocks=blocks, gpu=subject.plain.linked.gpu)


def _compare(
    judged: JudgedPair, subject: ProbedSubject, nans: NanTracer | None, original: ProbedRun, spliced: ProbedRun
) -> None:
    verdict = judged.verdict
    layout = subject.probes.layout
    blocks = f"{layout.block_count:,} of {subject.launch.block_count:,} blocks"
    verdict.comparisons.append(f"both kernels on {original.device}, with and without probes in {blocks}")
    judged.payloads = [original.payload, spliced.payload]
    judged.stages = compare_payloads(layout, original.payload, spliced.payload, nans_are_equal=nans is not None)
    judged.stages.add_to(verdict)
    weigh_outputs(verdict, subject.launch, original.outputs, kernel_forms(subject.plain.linked.plan))
    compare_outputs(verdict, subject.launch, original, spliced, nans)


def _second_opinion(subject: ProbedSubject, on_gpu: JudgedPair) -> JudgedPair:
    """On a GPU the original has NVIDIA's mma and the splice AMD's, so only the CPU can tell a fault from that."""
    on_cpu = _try(subject, CPU, "amd")
    if on_cpu.verdict.differences:
        on_cpu.verdict.comparisons[:0] = on_gpu.verdict.comparisons
        return on_cpu
    reason = "the CPU finds no difference, and NVIDIA's mma rounds differently from the body's WMMA"
    on_gpu.verdict.excuse("other-rounding", reason, "use `--device cpu`, or inputs whose sums are all exact")
    return on_gpu


def _add_fault(verdict: Verdict, fault: Fault, *, in_splice: bool) -> None:
    problem = fault.diagnostic
    if in_splice and problem.code != "step-limit":
        message = f"only the splice fails, with {problem.code}: {problem.message}"
        verdict.differences.append(Difference("fault", message, problem.span, warp=fault.warp, lane=fault.lane))
    else:
        verdict.doubts.append(Diagnostic(problem.code, f"the run fails: {problem.message}", problem.span, problem.hint))
