"""The trials once more, on machine code: the code object that ships, or else one with our lifter in ZLUDA's place.

The bitcode has been tried by then. So what only these trials find is blamed on what made machine code of it.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from splicer.launch import Launch
from splicer.link.linked import Linked
from splicer.link.surviving import compile_surviving, imitates_barriers
from splicer.plan import Cut
from splicer.ptx import Edit
from splicer.retarget import Retargeted
from splicer.run import Fault, Options, Outcome, execute
from splicer.run.rdna.code_object import CodeObject, parse_code_object
from splicer.support.arithmetic import EXACT
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.exhaustion import OutOfMemory
from splicer.support.file_names import code_object_name
from splicer.support.gpus import TOO_MUCH_SHARED
from splicer.verify.buffers import float_types
from splicer.verify.disturbed import try_disturbed
from splicer.verify.live_outs import LiveOuts, judge_live_outs
from splicer.verify.nans import blames_nan, differ_in_nans_alone, may_differ_in_nans
from splicer.verify.sides import MachineSide, Subject, TrialSide
from splicer.verify.stored_live_outs import stored_visits, storing_edits, with_room_for_live_outs, without_addresses
from splicer.verify.tolerance import apply_tolerance
from splicer.verify.trial import Trial, TrialRuns, add_fault, compare_runs, kernel_forms, new_warnings
from splicer.verify.verdict import MACHINE, Difference, MachineRun, Verdict
from splicer.verify.without_launch import trial_alone

_ORDERED_ACCESS = re.compile(r"\b(?:ld|st)\S*\.(?:volatile|relaxed|acquire|release)\b")
_ATOMIC = re.compile(r"(?<![\w$%.])(?:atom|red)\.\S*")
_RACES = {"global": "global-race", "shared": "shared-race"}
_IN_ZLUDAS_PLACE = "ZLUDA's translation of the surviving PTX, which was not run, does what our lifter's did"
_LIFTED = "extra.bc as machine code, with the surviving PTX compiled by our own lifter in ZLUDA's place"
_IMITATED = "it imitates the mbarriers, named barriers and bulk copies there, which AMD lacks"
# Imitated barriers get this many steps for each of the original's, and some to spare.
_STEPS_FOR_EACH = 200
_SPARE_STEPS = 2_000_000


class _NoMachineCode(Exception):
    def __init__(self, reason: Diagnostic) -> None:
        self.reason = reason


def try_machine_code(verdict: Verdict, subject: Subject, bodies: Retargeted, options: Options) -> None:
    linked = subject.linked
    if launch := linked.plan.launch:
        _try_launch(verdict, subject, bodies, launch, options)
        return
    for cut in linked.plan.cuts:
        if verdict.calls[cut.name] or any(difference.cut == cut.name for difference in verdict.differences):
            with verdict.doubting_if_inconclusive():
                _try_alone(verdict, subject, trial_alone(linked, bodies, cut, options.numerics))


def _try_launch(verdict: Verdict, subject: Subject, bodies: Retargeted, launch: Launch, options: Options) -> None:
    linked = subject.linked
    checked = Options("amd", checks=True, blocks=options.blocks, step_limit=options.step_limit, gpu=linked.gpu)
    original = _original_outcome(verdict, linked, launch, checked, options.numerics)
    if original is None:
        return
    with _staying_at_bitcode_if_refused(verdict):
        is_shipped = subject.code_object is not None
        code = _shipped(subject) if is_shipped else _lifted(subject, launch)
        imitates = not is_shipped and imitates_barriers(linked.plan.kernel, launch.block)
        excused = _seeming_races(linked, bodies)
        if imitates:  # the race check cannot see what an imitation orders, and has had its say on the bitcode
            excused = frozenset(_RACES.values())
            steps = _STEPS_FOR_EACH * original.warp_instructions + _SPARE_STEPS
            checked = replace(checked, step_limit=min(checked.step_limit, steps))
        sides = TrialSide(linked.plan.kernel.module), MachineSide(code, excused)
        trial = Trial(linked.plan, (), *sides, launch, checked, arithmetic=linked.arithmetic)
        found = Verdict()
        found.comparisons.append(f"{f'{code.name}, the code that ships' if is_shipped else _LIFTED}, on the launch")
        if imitates:
            found.comparisons[0] += f"; {_IMITATED}"
        outcome = _run(found, trial, code, may_hang=imitates)
        verdict.machine_runs.append(MachineRun(code, is_shipped, outcome.cost if outcome else None))
        if outcome:
            runs = TrialRuns(original, outcome, ())
            flushes = code.entry(launch.entry).flushes_f32 and not linked.flushes_f32
            _compare_on_launch(found, trial, runs, is_first=not verdict.differences, flushes=flushes)
            if not verdict.differences and _may_be_of_nans(found, runs):
                found = _judge_nans(found, trial, runs, code, flushes=flushes)
        _merge(verdict, found, linked, linked.plan.cuts, options.numerics, is_shipped=is_shipped)
        if found.distances:
            verdict.distances = found.distances


def _try_alone(verdict: Verdict, subject: Subject, on_bitcode: Trial) -> None:
    """One cut, after the bitcode's trial of it alone. Machine code has no watches, so it stores its live-outs."""
    (cut,) = on_bitcode.cuts
    launch = with_room_for_live_outs(on_bitcode.launch, cut)
    options = replace(on_bitcode.options, numerics="amd", count_statements=False)
    try:
        original = execute(on_bitcode.original.module, launch, replace(options, watches=on_bitcode.original.watches))
    except Fault:  # the verdict has its doubt already
        return
    with _staying_at_bitcode_if_refused(verdict):
        code = _lifted(subject, launch, storing_edits(subject.linked, cut, on_bitcode.launch))
        trial = replace(on_bitcode, spliced=MachineSide(code), launch=launch, options=options)
        found = Verdict()
        found.comparisons.append(f"`{cut.name}` alone again, from {_LIFTED}")
        outcome = _run(found, trial, code)
        verdict.machine_runs.append(MachineRun(code, is_shipped=False, cost=outcome.cost if outcome else None))
        if outcome:
            live_outs = LiveOuts(cut, nans_are_equal=True)
            live_outs.add(
                without_addresses(cut, original.visits[0]), stored_visits(original.visits[0], launch, outcome)
            )
            judge_live_outs(found, [live_outs], original, outcome, alone=False)
            # The original may leave a live-out unset, and then does not store it.
            findings = [finding for finding in outcome.warnings if finding.diagnostic.code != "unset-stored"]
            found.differences += new_warnings(trial, original.warnings, findings)
        _merge(verdict, found, subject.linked, [cut], on_bitcode.options.numerics, is_shipped=False)


def _original_outcome(
    verdict: Verdict, linked: Linked, launch: Launch, options: Options, numerics: str
) -> Outcome | None:
    """Machine code rounds as AMD does, whatever the bitcode was run under. None if the original cannot be judged by."""
    if verdict.outcomes and numerics == options.numerics:
        return verdict.outcomes[0]
    if not verdict.outcomes and not verdict.differences:
        return None
    try:
        return execute(linked.plan.kernel.module, launch, options)
    except Fault:
        return None


def _seeming_races(linked: Linked, bodies: Retargeted) -> frozenset[str]:
    """Machine code need not mark an ordered access. And LLVM makes plain loads for atomics: to start a
    compare-and-swap loop, and in place of one that changes nothing."""
    ptx = linked.spliced.text + bodies.ptx
    if _ORDERED_ACCESS.search(ptx):
        return frozenset(_RACES.values())
    races: set[str] = set()
    for opcode in set(_ATOMIC.findall(ptx)):
        races.update([race for space, race in _RACES.items() if f".{space}" in opcode] or _RACES.values())
    return frozenset(races)


def _shipped(subject: Subject) -> CodeObject:
    _require_launchable(subject)
    assert subject.code_object is not None
    return parse_code_object(subject.code_object, code_object_name(subject.linked.plan.kernel.name))


def _lifted(subject: Subject, launch: Launch, edits: Sequence[Edit] = ()) -> CodeObject:
    _require_launchable(subject)
    if subject.linked.is_served:  # its build says why it has no code object
        raise _NoMachineCode(next(warning for warning in subject.warnings if warning.code == "missing-library"))
    try:
        data = compile_surviving(subject.linked, launch.block, edits)
    except OutOfMemory:
        raise
    except SpliceError as error:
        raise _NoMachineCode(error.diagnostic) from None
    return parse_code_object(data, "the lifted kernel")


def _require_launchable(subject: Subject) -> None:
    for warning in subject.warnings:
        if warning.code == TOO_MUCH_SHARED:
            raise _NoMachineCode(warning)


@contextmanager
def _staying_at_bitcode_if_refused(verdict: Verdict) -> Iterator[None]:
    try:
        yield
    except _NoMachineCode as refused:
        reason = refused.reason
        is_of_lifter = reason.span is not None and reason.code != TOO_MUCH_SHARED
        where = f"our lifter refuses line {reason.line} of the spliced PTX: " if is_of_lifter else ""
        hint = "give `--zluda`, and its code object is run" if is_of_lifter else reason.hint
        message = f"no machine code ran, so the verdict is of the bitcode alone: {where}{reason.message}"
        verdict.warnings.append(Diagnostic("bitcode-only", message, reason.span, hint))
        verdict.lacks_machine_code = True


def _run(found: Verdict, trial: Trial, code: CodeObject, *, may_hang: bool = False) -> Outcome | None:
    try:
        return execute(code, trial.launch, trial.options)
    except Fault as fault:
        if may_hang and fault.diagnostic.code == "step-limit":
            message = "the imitated barriers did not finish, as when lanes of one wave wait for each other"
            raise _NoMachineCode(Diagnostic("bitcode-only", message)) from None
        add_fault(found, trial, fault)
    except SpliceError as error:
        if error.diagnostic.code != TOO_MUCH_SHARED:
            raise
        raise _NoMachineCode(error.diagnostic) from None  # a body's own arrays and the entry's, together
    return None


def _compare_on_launch(found: Verdict, trial: Trial, runs: TrialRuns, *, is_first: bool, flushes: bool) -> None:
    """`is_first` is whether a difference would be news. Code that `flushes` subnormals is given no made-up ones."""
    compare_runs(found, trial, runs)
    apply_tolerance(found, trial)
    if is_first and not found.differences:
        try_disturbed(found, trial, runs, keeps_inputs=flushes or bool(found.distances) or trial.arithmetic != EXACT)
    if flushes:
        remark = "; this code object flushes f32 subnormals, which the original's run kept (see `--accuracy`)"
        found.differences = [replace(each, message=each.message + remark) for each in found.differences]


def _may_be_of_nans(found: Verdict, runs: TrialRuns) -> bool:
    if not found.differences or not all(difference.is_numeric for difference in found.differences):
        return False
    expected = runs.original.memory
    has_other_nans = any(may_differ_in_nans(expected[name], runs.spliced.memory[name]) for name in expected)
    return has_other_nans or any(map(blames_nan, found.differences))


def _judge_nans(found: Verdict, trial: Trial, runs: TrialRuns, code: CodeObject, *, flushes: bool) -> Verdict:
    """The hardware's NaNs are not those of `amd` numerics. Runs the code again with the latter, and tells by that."""
    trial = replace(trial, options=replace(trial.options, has_one_nan=True))
    again = Verdict(comparisons=[found.comparisons[0], "the same, with one NaN for each type"])
    if outcome := _run(again, trial, code):
        _compare_on_launch(again, trial, replace(runs, spliced=outcome), is_first=True, flushes=flushes)
    if again.differences:  # these are the ones to look at
        return again
    # Bits that are no NaN on both sides have gone through integer code, and that may be code of ours.
    if differ_in_nans_alone(runs.original.memory, runs.spliced.memory, float_types(kernel_forms(trial.plan))):
        return again
    remark = "; it agrees if arithmetic gives the PTX's NaNs in place of the hardware's"
    found.differences = [replace(each, message=each.message + remark) for each in found.differences]
    return found


def _merge(
    verdict: Verdict, found: Verdict, linked: Linked, cuts: Sequence[Cut], numerics: str, *, is_shipped: bool
) -> None:
    if numerics != "amd":
        reason = "the bitcode ran as on an H100, but under AMD's rounding the machine code differs from the original"
        if not verdict.differences:
            found.excuse("other-rounding", reason, "use `--numerics amd`")
    verdict.comparisons += found.comparisons
    assumed = found.assumptions if is_shipped else [_IN_ZLUDAS_PLACE, *found.assumptions]
    verdict.assumptions += [text for text in assumed if text not in verdict.assumptions]
    known = {doubt.code for doubt in verdict.doubts}
    verdict.doubts += [doubt for doubt in found.doubts if doubt.code not in known]

    names = {None, *(cut.name for cut in cuts)}
    if not found.differences or any(difference.cut in names for difference in verdict.differences):
        return
    for difference in found.differences:
        cause = _cause(linked, difference, is_shipped=is_shipped)
        message = f"the bitcode agrees and its machine code does not, {cause}: {difference.message}"
        verdict.differences.append(replace(difference, message=message, level=MACHINE))
    verdict.outcomes = found.outcomes or verdict.outcomes
    verdict.wrong_lanes |= found.wrong_lanes


def _cause(linked: Linked, difference: Difference, *, is_shipped: bool) -> str:
    if linked.arithmetic != EXACT and difference.is_numeric:
        return f"most likely because an f16 is infinite or NaN, which `{linked.arithmetic}` arithmetic rules out"
    if not is_shipped:
        return "so the code generator, or our lifter in ZLUDA's place, is to blame"
    if linked.is_translated:
        return "so ZLUDA's translation or the code generator is to blame"
    return "so the code generator is to blame"
