"""One launch of both sides, and every comparison of what they did."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from splicer.analysis.calls import called_functions
from splicer.launch import Launch
from splicer.plan import Cut, Plan
from splicer.ptx import Effect, Form
from splicer.run import Fault, Finding, Options, Outcome
from splicer.support.errors import Diagnostic
from splicer.verify.buffers import memory_differences, weigh_outputs
from splicer.verify.live_outs import LiveOuts, judge_live_outs
from splicer.verify.nans import NanTracer
from splicer.verify.sides import Side, Splice, original_side, served_side, spliced_side
from splicer.verify.together import SpliceFault, run_together
from splicer.verify.verdict import Difference, Verdict

_WRITES = Effect.STORE | Effect.IMAGE_WRITE | Effect.CALL


@dataclass(frozen=True)
class Trial:
    """Both sides watch `cuts`. With `alone`, the rest of the kernel is gone and memory holds only inputs."""

    plan: Plan
    cuts: Sequence[Cut]
    original: Side
    spliced: Side
    launch: Launch
    alone: bool = False

    @classmethod
    def of_launch(cls, splice: Splice, launch: Launch) -> "Trial":
        plan = splice.plan
        if plan.recipe.template:  # its threads are not the original's, so only memory can be compared
            return cls(plan, (), original_side(plan, ()), served_side(splice), launch)
        return cls(plan, plan.cuts, original_side(plan, plan.cuts), spliced_side(splice, plan.cuts), launch)


def run_trial(verdict: Verdict, trial: Trial, options: Options) -> None:
    # Blocks that meet in atomics run one after another, so that both sides see one order.
    has_atomics = any(form.opcode in ("atom", "red") and form.space != "shared" for form in kernel_forms(trial.plan))
    options = replace(options, checks=True, threads=1 if has_atomics else options.threads)
    # The `amd` numerics do not say which NaN comes out, and the verdict lists that among its assumptions.
    nans_are_equal = options.numerics == "amd"
    live_outs = [LiveOuts(cut, nans_are_equal=nans_are_equal) for cut in trial.cuts]
    try:
        original, spliced = run_together(trial.original, trial.spliced, trial.launch, options, live_outs)
    except SpliceFault as failed:
        _add_fault(verdict, trial, failed.fault)
        return
    except Fault as fault:
        verdict.doubts.append(_original_fault(trial, fault.diagnostic))
        return
    first = len(verdict.differences)
    judge_live_outs(verdict, live_outs, original, spliced, alone=trial.alone)
    nans = NanTracer(trial.original.module, trial.launch, options) if nans_are_equal else None
    if not trial.alone:
        verdict.outcomes = original, spliced
        _compare_memory(verdict, trial, original, spliced, nans)
    if nans and len(verdict.differences) > first:
        verdict.differences[first] = nans.explained(verdict.differences[first])
    verdict.warnings += (finding.diagnostic for finding in original.warnings)
    verdict.differences += _new_warnings(trial, original.warnings, spliced.warnings)


def kernel_forms(plan: Plan) -> set[Form]:
    """Of the entry and of all that it calls; `nvcc -G` leaves even `atomicAdd` a function."""
    entry = plan.kernel.function
    functions = [entry, *called_functions(entry.module, entry.body.instructions)]
    return {instruction.shape.form for function in functions for instruction in function.body.instructions}


def _compare_memory(
    verdict: Verdict, trial: Trial, original: Outcome, spliced: Outcome, nans: NanTracer | None
) -> None:
    weigh_outputs(verdict, trial.launch, original.memory, kernel_forms(trial.plan))
    found = nans.with_nans_of(original.memory, spliced.memory) if nans else spliced.memory
    # With every live-out right, only a cut that writes can be to blame.
    suspects = [] if verdict.differences else [cut for cut in trial.cuts if cut.range.effects & _WRITES]
    for difference in memory_differences(trial.launch, original.memory, found):
        verdict.differences.append(replace(difference, cut=_only(suspects)))


def _original_fault(trial: Trial, fault: Diagnostic) -> Diagnostic:
    if fault.code == "limit":
        return fault
    hint = "it needs real inputs: give a launch file" if trial.alone else "check the launch with `splice run`"
    return Diagnostic("original-faults", f"the original itself fails: {fault.message}", fault.span, hint)


def _add_fault(verdict: Verdict, trial: Trial, fault: Fault) -> None:
    diagnostic = fault.diagnostic
    if diagnostic.code in ("step-limit", "limit"):  # it may only be slow
        verdict.doubts.append(diagnostic)
        return
    (width, height, _), at = trial.launch.grid, fault.block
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


def _new_warnings(trial: Trial, original: Sequence[Finding], spliced: Sequence[Finding]) -> Iterator[Difference]:
    known = {finding.identity for finding in original}
    for finding in spliced:
        code, subject = finding.identity
        # An array that a call site takes over from the cut gains a number after its name.
        if known.isdisjoint([(code, subject), (code, re.sub(r"_\d+$", "", subject))]):
            known.add(finding.identity)
            message = f"only the splice has {code}: {finding.diagnostic.message}"
            cut = _cut_behind(trial, finding.function)
            yield Difference("warning", message, finding.diagnostic.span, cut, buffer=subject or None)


def _cut_behind(trial: Trial, function: str | None) -> str | None:
    return _only([cut for cut in trial.cuts if cut.signature.symbol == function] or trial.cuts)


def _only(cuts: Sequence[Cut]) -> str | None:
    return cuts[0].name if len(cuts) == 1 else None
