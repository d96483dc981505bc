"""From a linked splice to its verdict: retarget, run both sides, compare, judge."""

from splicer.launch import Launch
from splicer.link.linked import Linked
from splicer.retarget import Retargeted, retarget
from splicer.run import Options, device_named
from splicer.support.errors import Inconclusive
from splicer.verify.assumptions import assumptions, excuse_hopper_rounding
from splicer.verify.gpu_check import compare_on_gpu
from splicer.verify.sides import Subject
from splicer.verify.tolerance import apply_tolerance
from splicer.verify.trial import Trial, compare_runs, run_both, trial_of_launch
from splicer.verify.verdict import Verdict
from splicer.verify.without_launch import trial_alone, unseen_alone


def verify(subject: Subject, options: Options) -> Verdict:
    """Trials run on the CPU, with the numerics and blocks of `options`. A GPU in `options` runs the splice as well."""
    verdict = Verdict()
    with verdict.doubting_if_inconclusive():
        bodies = retarget(subject.linked.bitcode)
        verdict.assumptions += assumptions(subject, bodies, options.numerics)
        _try_bitcode(verdict, subject.linked, bodies, options)
        _judge(verdict, subject.linked, options.numerics)
        _confirm_on_gpu(verdict, subject.linked, options)
    return verdict


def _try_bitcode(verdict: Verdict, linked: Linked, bodies: Retargeted, options: Options) -> None:
    if launch := linked.plan.launch:
        _try_launch(verdict, linked, bodies, launch, options)
    else:
        _try_cuts_alone(verdict, linked, bodies, options.numerics)


def _try(verdict: Verdict, trial: Trial) -> None:
    if runs := run_both(verdict, trial):
        compare_runs(verdict, trial, runs)


def _judge(verdict: Verdict, linked: Linked, numerics: str) -> None:
    """Withdraw the differences that the recipe allows, or that the numerics explain."""
    if template := linked.plan.recipe.template:
        apply_tolerance(verdict, linked.plan, template)
    excuse_hopper_rounding(verdict, linked, numerics)


def _confirm_on_gpu(verdict: Verdict, linked: Linked, options: Options) -> None:
    device = device_named(options.device)
    if device.is_hardware and linked.plan.launch and not verdict.differences and not verdict.doubts:
        compare_on_gpu(verdict, linked, linked.plan.launch, device)


def _try_launch(verdict: Verdict, linked: Linked, bodies: Retargeted, launch: Launch, options: Options) -> None:
    total = launch.block_count
    count = total if options.blocks is None else len(options.blocks)
    verdict.comparisons.append(f"the splice against the original on the CPU, {count:,} of {total:,} blocks")
    if count < total:
        verdict.assumptions.append(f"the {total - count:,} blocks that were not chosen would agree too")
    _try(verdict, trial_of_launch(linked, bodies, launch, options))


def _try_cuts_alone(verdict: Verdict, linked: Linked, bodies: Retargeted, numerics: str) -> None:
    if linked.is_served:
        raise Inconclusive("a template can be judged only on a launch", hint="use `--launch`", code="needs-launch")
    if not linked.plan.cuts:
        message = "with no cut and no launch, there is nothing to run"
        raise Inconclusive(message, hint="use `--launch`", code="needs-launch")
    verdict.assumptions.append("with no launch file, the code round the cuts did not run")
    for cut in linked.plan.cuts:
        with verdict.doubting_if_inconclusive():  # another cut may still turn out different
            _try(verdict, trial_alone(linked, bodies, cut, numerics))
            verdict.comparisons.append(f"`{cut.name}` alone against its lines, on seeded random and extreme registers")
            verdict.doubts += unseen_alone(cut)
