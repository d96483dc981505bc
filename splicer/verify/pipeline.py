"""From a linked splice to its verdict: retarget, try the bitcode, try the machine code, judge."""

from dataclasses import replace

from splicer.launch import Launch
from splicer.link.linked import Linked
from splicer.link.word_bounds import bounded_bitcode
from splicer.plan import Cut
from splicer.retarget import Retargeted, retarget
from splicer.run import Options, device_named
from splicer.support.arithmetic import EXACT
from splicer.support.errors import Inconclusive
from splicer.verify.assumptions import (
    assumptions,
    assumptions_without_machine_code,
    excuse_hopper_rounding,
    has_native_mma,
)
from splicer.verify.card_check import confirm_on_card
from splicer.verify.coverage import bodies_always_skipped, lines_never_run
from splicer.verify.disturbed import try_disturbed
from splicer.verify.gpu_check import compare_on_gpu
from splicer.verify.machine import try_machine_code
from splicer.verify.nans import blames_nan
from splicer.verify.prepared import check_prepared_weights
from splicer.verify.sides import Subject
from splicer.verify.tolerance import apply_tolerance
from splicer.verify.trial import Trial, TrialRuns, compare_runs, run_both, trial_of_launch
from splicer.verify.verdict import Difference, Verdict
from splicer.verify.without_launch import trial_alone, unseen_alone

_ALONE = "`{}` alone against its lines, on seeded random and extreme registers"


def verify(subject: Subject, options: Options) -> Verdict:
    """Trials run on the CPU, with the numerics and blocks of `options`. A GPU in `options` runs the splice as well."""
    verdict = Verdict()
    with verdict.doubting_if_inconclusive():
        bodies = retarget(subject.linked.bitcode)
        verdict.assumptions += assumptions(subject, bodies, options.numerics)
        _try_bitcode(verdict, subject.linked, bodies, options)
        _try_word_bounds(verdict, subject.linked, options)
        _name_unordered_atomics(verdict, subject.linked)
        excuse_hopper_rounding(verdict, subject.linked, options.numerics)
        try_machine_code(verdict, subject, bodies, options)
        verdict.assumptions += assumptions_without_machine_code(verdict, subject, bodies)
        _confirm_on_gpu(verdict, subject.linked, options)
    return verdict


def _try_bitcode(verdict: Verdict, linked: Linked, bodies: Retargeted, options: Options) -> None:
    if launch := linked.plan.launch:
        _try_launch(verdict, linked, bodies, launch, options)
    else:
        _try_cuts_alone(verdict, linked, bodies, options.numerics)


def _try(verdict: Verdict, trial: Trial) -> TrialRuns | None:
    if runs := run_both(verdict, trial):
        compare_runs(verdict, trial, runs)
        cuts = trial.cuts if trial.alone else trial.plan.cuts
        verdict.warnings += lines_never_run(cuts, trial.original.module, runs.original)
        verdict.doubts += bodies_always_skipped(cuts, trial.original.module, runs.original)
    return runs


def _name_unordered_atomics(verdict: Verdict, linked: Linked) -> None:
    first = next(iter(verdict.differences), None)
    for name, body in linked.bodies.items():
        if first and first.is_numeric and body.unordered_atomics:
            cause = f"the order in which lanes do the atomic on line {body.unordered_atomics[0]}, which PTX leaves open"
            remedy = f'`{name}` keeps the threads\' order with `body = "gather"`'
            verdict.differences[0] = replace(first, message=f"{first.message}; one possible cause is {cause}; {remedy}")
            return


def _try_word_bounds(verdict: Verdict, linked: Linked, options: Options) -> None:
    """The same trials on bodies that trap at an index past `in` or `out`. Other findings are no news."""
    bitcode = None if linked.is_served else bounded_bitcode(list(linked.bodies.values()), linked.gpu)
    if bitcode is None or any(map(_is_trap, verdict.differences)):
        return
    found = Verdict()
    _try_bitcode(found, linked, retarget(bitcode), options)
    verdict.comparisons.append("the same with a check on each computed index into `in` and `out`")
    for trap in filter(_is_trap, found.differences):
        who = f"`{trap.cut}`" if trap.cut else "a body"
        message = (
            f"{who} computes an index past `in` or `out`, in block {trap.block}, warp {trap.warp}, lane {trap.lane}"
        )
        verdict.differences.insert(0, replace(trap, message=message, span=None))


def _is_trap(difference: Difference) -> bool:
    return difference.kind == "fault" and "with trap:" in difference.message


def _confirm_on_gpu(verdict: Verdict, linked: Linked, options: Options) -> None:
    device = device_named(options.device)
    launch = linked.plan.launch
    if not device.is_hardware or launch is None or verdict.differences or verdict.doubts:
        return
    if device.runs_machine_code:
        confirm_on_card(verdict, launch, device, options)
    else:
        compare_on_gpu(verdict, linked, launch, device)


def _try_launch(verdict: Verdict, linked: Linked, bodies: Retargeted, launch: Launch, options: Options) -> None:
    total = launch.block_count
    count = total if options.blocks is None else len(options.blocks)
    verdict.comparisons.append(f"the splice against the original on the CPU, {count:,} of {total:,} blocks")
    if count < total:
        verdict.assumptions.append(f"the {total - count:,} blocks that were not chosen would agree too")
    trial = trial_of_launch(linked, bodies, launch, options)
    runs = _try(verdict, trial)
    apply_tolerance(verdict, trial)
    if runs:
        check_prepared_weights(verdict, linked, trial, runs.original)
    rounds_otherwise = options.numerics == "hopper" and has_native_mma(linked)
    is_inexact = bool(verdict.distances) or rounds_otherwise or linked.arithmetic != EXACT
    if runs and not verdict.differences:
        try_disturbed(verdict, trial, runs, keeps_inputs=is_inexact)
    if runs and not verdict.differences and not is_inexact and options.blocks is None:
        for cut in trial.cuts:
            _try_extreme_registers(verdict, linked, bodies, cut, options.numerics)


def _try_extreme_registers(verdict: Verdict, linked: Linked, bodies: Retargeted, cut: Cut, numerics: str) -> None:
    """Beside a launch, this can only add differences. A cut that cannot run alone has had the launch's extremes."""
    if cut.signature.is_scalar:  # such a body may load from memory what it is not passed, and there is none here
        return
    found = Verdict()
    with found.doubting_if_inconclusive():
        _try(found, trial_alone(linked, bodies, cut, numerics))
    differences = [difference for difference in found.differences if not blames_nan(difference)]
    if differences or (found.compared_bytes and not found.differences):
        verdict.comparisons.append(_ALONE.format(cut.name))
    for difference in differences:
        verdict.differences.append(replace(difference, message=f"on made-up registers, {difference.message}"))


def _try_cuts_alone(verdict: Verdict, linked: Linked, bodies: Retargeted, numerics: str) -> None:
    if linked.is_served:
        raise Inconclusive("a template can be judged only on a launch", hint="use `--launch`", code="needs-launch")
    if linked.arithmetic != EXACT:
        message = f"`{linked.arithmetic}` arithmetic can be judged only on a launch"
        raise Inconclusive(message, hint="use `--launch`", code="needs-launch")
    if not linked.plan.cuts:
        message = "with no cut and no launch, there is nothing to run"
        raise Inconclusive(message, hint="use `--launch`", code="needs-launch")
    verdict.assumptions.append("with no launch file, the code round the cuts did not run")
    for cut in linked.plan.cuts:
        with verdict.doubting_if_inconclusive():  # another cut may still turn out different
            _try(verdict, trial_alone(linked, bodies, cut, numerics))
            verdict.comparisons.append(_ALONE.format(cut.name))
            verdict.doubts += unseen_alone(cut)
