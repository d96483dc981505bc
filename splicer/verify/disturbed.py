"""The launch once more, with all that a right splice cannot depend on changed at once.

Bytes that nothing initialises hold noise, buffers move, random floats gain extreme values, and the last warp and block
go first. Both sides get the same, so a right splice still agrees. The original may count on zeros or on the order,
though. If it then faults or hangs, it is disturbed less.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Buffer, Image, Launch, Texture
from splicer.launch.contents import contents, is_uninitialised, noise
from splicer.ptx.matrices import is_mma
from splicer.run import Fault, execute
from splicer.support.exhaustion import OutOfMemory
from splicer.verify.buffers import Bytes
from splicer.verify.nans import blames_nan, may_differ_in_nans
from splicer.verify.seeded_values import scatter_extremes
from splicer.verify.tolerance import apply_tolerance
from splicer.verify.trial import Trial, TrialRuns, compare_runs, kernel_forms, run_both
from splicer.verify.verdict import Verdict

_STEPS_ON_ONE_THREAD = 5_000_000  # a smaller launch runs its blocks strictly in order
_SPARE_STEPS = 1_000_000


@dataclass(frozen=True)
class _Disturbance:
    has_extremes: bool = False
    spares_reads: bool = False  # no noise in what the original reads
    is_backwards: bool = True

    def __str__(self) -> str:
        parts = ["noise in uninitialised memory", "buffers moved"]
        if self.has_extremes:
            parts.append("extreme values among random floats")
        if self.is_backwards:
            parts.append("the last warp and block first")
        return "with " + ", ".join(parts[:-1]) + " and " + parts[-1]

    @property
    def assumptions(self) -> Iterator[str]:
        if self.spares_reads:
            yield "memory that the original reads, and the launch does not initialise, holds zeros"
        if not self.is_backwards:
            yield "warps and blocks start in order; the original fails in the opposite one"


_STRONG = (_Disturbance(has_extremes=True), _Disturbance())
_MILD = (_Disturbance(spares_reads=True), _Disturbance(spares_reads=True, is_backwards=False))


def try_disturbed(verdict: Verdict, trial: Trial, first: TrialRuns, *, keeps_inputs: bool) -> None:
    """`first` is of `trial` itself. `keeps_inputs` is for sides that agree only on the launch's own numbers."""
    steps = max(first.original.warp_instructions, first.spliced.warp_instructions)
    options = replace(
        trial.options,
        checks=False,
        global_races=True,
        count_statements=False,
        step_limit=min(trial.options.step_limit, 4 * steps + _SPARE_STEPS),
        threads=1 if steps < _STEPS_ON_ONE_THREAD else None,
    )
    original = replace(trial.original, watches=())
    spliced = replace(trial.spliced, watches=())
    plain = replace(trial, cuts=(), original=original, spliced=spliced, options=options, is_made_up=True)
    try:
        for disturbance in _MILD if keeps_inputs else (*_STRONG, *_MILD):
            if found := _attempt(plain, disturbance):
                _report(verdict, trial, disturbance, found)
                return
        verdict.assumptions.append(
            "uninitialised memory holds zeros, and warps start in order; the original needs that"
        )
    except OutOfMemory:
        verdict.assumptions.append(
            "uninitialised memory and the order of warps do not matter; no memory was left to try"
        )


def _attempt(plain: Trial, disturbance: _Disturbance) -> Verdict | None:
    """None if the disturbance proves too much for the original, so that nothing follows for the splice."""
    try:
        launch = _disturbed_launch(plain, disturbance)
    except Fault:
        return None
    options = replace(plain.options, is_backwards=disturbance.is_backwards, straddles=True)
    trial = replace(plain, launch=launch, options=options)
    found = Verdict()
    runs = run_both(found, trial)
    if runs and trial.options.threads != 1 and (runs.original.warnings or runs.spliced.warnings):
        trial = replace(trial, options=replace(trial.options, threads=1))  # a race's results must repeat
        runs = run_both(found, trial)
    if runs is None:
        return None if any(doubt.code == "original-faults" for doubt in found.doubts) else found
    compare_runs(found, trial, runs)
    if disturbance.has_extremes and _may_be_of_nans(found, runs):
        return None
    apply_tolerance(found, trial)
    found.doubts = []  # the first trial has weighed the launch
    return found


def _may_be_of_nans(found: Verdict, runs: TrialRuns) -> bool:
    """Extreme values make NaNs, and the sides need not share their bits."""
    if any(map(blames_nan, found.differences)):
        return True
    names = {difference.buffer for difference in found.differences} & runs.original.memory.keys()
    return any(may_differ_in_nans(runs.original.memory[name], runs.spliced.memory[name]) for name in names if name)


def _report(verdict: Verdict, trial: Trial, disturbance: _Disturbance, found: Verdict) -> None:
    verdict.comparisons.append(f"the same again, {disturbance}")
    verdict.assumptions += disturbance.assumptions
    verdict.doubts += found.doubts
    only_cut = trial.cuts[0].name if len(trial.cuts) == 1 else None
    for difference in found.differences:
        verdict.differences.append(
            replace(difference, message=f"{difference.message}; that was {disturbance}", cut=only_cut)
        )
    # The check cannot see that fences and atomics order two blocks.
    if not any(form.opcode in ("membar", "fence") or "acquire" in form for form in kernel_forms(trial.plan)):
        verdict.warnings += (warning for warning in found.warnings if warning.code == "global-race")


def _disturbed_launch(trial: Trial, disturbance: _Disturbance) -> Launch:
    launch = trial.launch
    spared = _what_is_read(trial) if disturbance.spares_reads else {}
    # In a chain of products, one huge value would turn every output into NaN.
    has_huge = not any(map(is_mma, kernel_forms(trial.plan)))
    made: dict[str, bytes] = {}
    for seed, (name, item) in enumerate(launch.memory.items()):
        data = _with_noise(item, seed, spared.get(name, np.False_))
        for fill in item.fills if disturbance.has_extremes else ():
            scatter_extremes(data, item, fill, has_huge=has_huge)
        made[name] = data.tobytes()
    buffers = {name: Buffer(item.size, made[name]) for name, item in launch.buffers.items()}
    images = {name: replace(item, data=made[name], file=None, fills=()) for name, item in launch.images.items()}
    return replace(launch, buffers=buffers, images=images)


def _with_noise(item: Buffer | Image, seed: int, is_spared: NDArray[np.bool_] | np.bool_) -> Bytes:
    data = contents(item)
    np.copyto(data, noise(item.size, seed), where=is_uninitialised(item) & ~is_spared)
    return data


def _what_is_read(trial: Trial) -> Mapping[str, NDArray[np.bool_] | np.bool_]:
    """By the original: each byte of a buffer, and an image as a whole."""
    launch = trial.launch
    words_read = execute(trial.original.module, launch, trial.options).words_read
    is_read: dict[str, NDArray[np.bool_] | np.bool_] = {}
    for name, buffer in launch.buffers.items():
        is_read[name] = np.repeat(words_read[name], 4)[: buffer.size]
    for parameter in launch.params:
        is_read |= {field.image: np.True_ for field in parameter.values() if isinstance(field, Texture)}
    if any(form.opcode == "suld" for form in kernel_forms(trial.plan)):
        is_read |= dict.fromkeys(launch.images, np.True_)
    return is_read
