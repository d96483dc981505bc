"""One launch of both sides, and every comparison of what they did."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from splicer.analysis.calls import called_functions
from splicer.launch import Buffer, Launch
from splicer.link.linked import Linked
from splicer.plan import Cut, Plan
from splicer.ptx import Effect, Form
from splicer.retarget import Retargeted
from splicer.run import CPU, Fault, Finding, Options, Outcome
from splicer.support.arithmetic import EXACT, RELAXED
from splicer.support.errors import Diagnostic
from splicer.verify.buffers import float_types, memory_differences, variable_pairs, weigh_outputs
from splicer.verify.findings import new_findings
from splicer.verify.live_outs import LiveOuts, judge_live_outs
from splicer.verify.nans import NanTracer, with_any_nans_of
from splicer.verify.sides import MachineSide, TrialSide, original_side, served_side, spliced_side
from splicer.verify.together import SpliceFault, run_together
from splicer.verify.verdict import Difference, Verdict

_WRITES = Effect.STORE | Effect.IMAGE_WRITE | Effect.CALL


@dataclass(frozen=True)
class Trial:
    """Both sides watch `cuts`. With `alone`, the rest of the kernel is gone and memory holds only inputs."""

    plan: Plan
    cuts: Sequence[Cut]
    original: TrialSide
    spliced: TrialSide | MachineSide
    launch: Launch
    options: Options
    alone: bool = False
    is_made_up: bool = False  # its inputs are ours, and it follows a trial on the user's
    arithmetic: str = EXACT

    @property
    def nans_are_equal(self) -> bool:
        """The `amd` numerics do not say which NaN comes out, and the verdict lists that among its assumptions."""
        return self.options.numerics == "amd" or self.is_made_up


@dataclass(frozen=True)
class TrialRuns:
    """Live-outs are too many to keep, so they were compared as the blocks ran."""

    original: Outcome
    spliced: Outcome
    live_outs: Sequence[LiveOuts]


def trial_of_launch(linked: Linked, bodies: Retargeted, launch: Launch, options: Options) -> Trial:
    plan = linked.plan
    checked = replace(options, device=CPU.name, checks=True, count_statements=True, gpu=linked.gpu)
    if linked.is_served:  # its threads are not the original's, so only memory can be compared
        return Trial(plan, (), original_side(plan, ()), served_side(bodies), launch, checked)
    watched = () if linked.arithmetic == RELAXED else plan.cuts  # relaxed live-outs differ by design
    original = original_side(plan, watched)
    spliced = spliced_side(linked, bodies, watched)
    return Trial(plan, watched, original, spliced, launch, checked, arithmetic=linked.arithmetic)


def run_both(verdict: Verdict, trial: Trial) -> TrialRuns | None:
    """None if either side faults, which the verdict then tells."""
    live_outs = [
        LiveOuts(cut, nans_are_equal=trial.nans_are_equal, guesses_types=trial.is_made_up) for cut in trial.cuts
    ]
    try:
        original, spliced = run_together(trial.original, trial.spliced, trial.launch, trial.options, live_outs)
    except SpliceFault as failed:
        add_fault(verdict, trial, failed.fault)
        return None
    except Fault as fault:
        verdict.doubts.append(_original_fault(trial, fault.diagnostic))
        return None
    return TrialRuns(original, spliced, live_outs)


def compare_runs(verdict: Verdict, trial: Trial, runs: TrialRuns) -> None:
    """Live-outs, then memory, then what the executor's checks found."""
    first = len(verdict.differences)
    judge_live_outs(verdict, runs.live_outs, runs.original, runs.spliced, alone=trial.alone)
    nans = NanTracer(trial.original.module, trial.launch, trial.options) if trial.nans_are_equal else None
    if not trial.alone:
        verdict.outcomes = runs.original, runs.spliced
        _compare_memory(verdict, trial, runs.original, runs.spliced, nans)
    if nans and len(verdict.differences) > first:
        verdict.differences[first] = nans.explained(verdict.differences[first])
    verdict.warnings += (finding.diagnostic for finding in runs.original.warnings)
    verdict.differences += new_warnings(trial, runs.original.warnings, runs.spliced.warnings)


def kernel_forms(plan: Plan) -> set[Form]:
    """Of the entry and of all that it calls; `nvcc -G` leaves even `atomicAdd` a function."""
    entry = plan.kernel.function
    forms: set[Form] = set()
    for function in (entry, *called_functions(entry.module, entry.body.instructions)):
        forms.update(instruction.shape.form for instruction in function.body.instructions)
    return forms


def _compare_memory(
    verdict: Verdict, trial: Trial, original: Outcome, spliced: Outcome, nans: NanTracer | None
) -> None:
    in_variables = _compare_variables(verdict, trial, original, spliced)
    weigh_outputs(verdict, trial.launch, original.memory, kernel_forms(trial.plan))
    found = nans.with_nans_of(original.memory, spliced.memory) if nans else spliced.memory
    # With every live-out right, only a cut that writes can be to blame.
    suspects = [] if verdict.differences else [cut for cut in trial.cuts if cut.range.effects & _WRITES]
    for difference in (*memory_differences(trial.launch, original.memory, found), *in_variables):
        verdict.differences.append(replace(difference, cut=_only(suspects)))


def _compare_variables(verdict: Verdict, trial: Trial, original: Outcome, spliced: Outcome) -> list[Difference]:
    differences: list[Difference] = []
    for name, initial, expected, found in variable_pairs(trial.plan.kernel.function, original, spliced):
        verdict.memory_bytes += initial.size
        verdict.written_bytes += int(np.count_nonzero(expected != initial))
        as_buffer = Launch(trial.launch.entry, buffers={name: Buffer(initial.size)})
        if trial.nans_are_equal:
            found = with_any_nans_of(expected, found, float_types(kernel_forms(trial.plan)))
        differences += memory_differences(as_buffer, {name: expected}, {name: found})
    return differences


def _original_fault(trial: Trial, fault: Diagnostic) -> Diagnostic:
    if fault.code == "limit":
        return fault
    hint = "it needs real inputs: give a launch file" if trial.alone else "check the launch with `splice run`"
    return Diagnostic("original-faults", f"the original itself fails: {fault.message}", fault.span, hint)


def add_fault(verdict: Verdict, trial: Trial, fault: Fault) -> None:
    diagnostic = fault.diagnostic
    if diagnostic.code in ("step-limit", "limit"):  # it may only be slow
        verdict.doubts.append(diagnostic)
        return
    width, height, _ = trial.launch.grid
    at = fault.block
    verdict.differences.append(
        Difference(
            "fault",
            f"only the splice fails, with {diagnostic.code}: {diagnostic.message}",
            diagnostic.span,
            cut=_cut_behind(trial, fault.function),
            block=at[0] + width * (at[1] + height * at[2]) if at else None,
            warp=fault.warp,
            lane=fault.lane,
        )
    )


def new_warnings(trial: Trial, original: Sequence[Finding], spliced: Sequence[Finding]) -> Iterator[Difference]:
    if isinstance(side := trial.spliced, MachineSide):
        # Its LDS has no names to match by, and the bitcode's trial has told the arrays apart.
        excused = {finding.diagnostic.code for finding in original if finding.races is None}
        excused |= side.excused_races
        spliced = [finding for finding in spliced if finding.diagnostic.code not in excused]
    for finding in new_findings(original, spliced):
        message = f"only the splice has {finding.diagnostic.code}: {finding.diagnostic.message}"
        cut = _cut_behind(trial, finding.function)
        yield Difference("warning", message, finding.diagnostic.span, cut, buffer=finding.subject or None)


def _cut_behind(trial: Trial, function: str | None) -> str | None:
    return _only([cut for cut in trial.cuts if cut.signature.symbol == function] or trial.cuts)


def _only(cuts: Sequence[Cut]) -> str | None:
    return cuts[0].name if len(cuts) == 1 else None
