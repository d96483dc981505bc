"""A shader against the original PTX on the CPU, and then a GPU against the CPU."""

from collections.abc import Iterator
from dataclasses import replace

from splicer.launch import Image, Launch
from splicer.launch.capture import launch_assumptions
from splicer.launch.contents import contents
from splicer.plan import Plan
from splicer.recipe.template import Tolerance
from splicer.run import ComputeShader, Fault, Options, Outcome, device_named, execute
from splicer.support.errors import Diagnostic, Inconclusive
from splicer.verify.buffers import memory_differences
from splicer.verify.disturbed import try_disturbed
from splicer.verify.nans import with_any_nans_of
from splicer.verify.sides import MachineSide, original_side
from splicer.verify.tolerance import apply_tolerance, measure
from splicer.verify.trial import Trial, compare_runs, run_both
from splicer.verify.verdict import Difference, Verdict
from splicer.vulkan import card
from splicer.vulkan.rounding import loose_roundings
from splicer.vulkan.shader import make_shader

# A GPU's exp2 and reciprocals are approximate. That moves a few colours a little, and seldom a token's code.
_ON_A_CARD = Tolerance(ulps=4, psnr=None)
_FEW = 0.01  # of an output's values


def judge_shader(plan: Plan, shader: ComputeShader, options: Options) -> Verdict:
    verdict = Verdict()
    with verdict.doubting_if_inconclusive():
        uses_card = device_named(options.device).is_hardware
        if uses_card:
            card.require_loader()  # say at once if there is none
        verdict.assumptions += [*_assumptions(shader, options.numerics), *launch_assumptions(plan.launch)]
        verdict.assumptions += [warning.message for warning in plan.warnings if warning.code == "sample-launch"]
        if loose := loose_roundings(shader.spirv):
            message = f"{shader.name} lets a driver drop or fuse roundings: it has {', '.join(loose)}"
            verdict.differences.append(Difference("warning", message, cut=plan.cuts[0].name))
        if plan.launch is None:
            raise Inconclusive("a shader can be judged only on a launch", hint="use `--launch`", code="needs-launch")
        _compare_with_original(verdict, plan, shader, plan.launch, options)
        if uses_card and not verdict.differences and not verdict.doubts:
            _confirm_on_card(verdict, plan, shader, plan.launch, options.device)
    return verdict


def _compare_with_original(
    verdict: Verdict, plan: Plan, shader: ComputeShader, launch: Launch, options: Options
) -> None:
    total = launch.block_count
    count = total if options.blocks is None else len(options.blocks)
    verdict.comparisons.append(f"{shader.name} against the original on the CPU, {count:,} of {total:,} blocks")
    if count < total:
        verdict.assumptions.append(f"the {total - count:,} blocks that were not chosen would agree too")
    checked = Options(options.numerics, checks=True, blocks=options.blocks, gpu=shader.gpu)
    trial = Trial(plan, (), original_side(plan, ()), MachineSide(shader), launch, checked)
    runs = run_both(verdict, trial)
    if runs is None:
        return
    first = len(verdict.differences)
    compare_runs(verdict, trial, runs)
    apply_tolerance(verdict, trial)
    is_hopper = options.numerics == "hopper"
    if not verdict.differences:
        try_disturbed(verdict, trial, runs, keeps_inputs=bool(verdict.distances) or is_hopper)
    if is_hopper:
        reason = "an H100 rounds mma differently from WMMA, so under `hopper` this proves nothing"
        verdict.excuse("other-rounding", reason, "use `--numerics amd`", start=first)


def _confirm_on_card(verdict: Verdict, plan: Plan, shader: ComputeShader, launch: Launch, device: str) -> None:
    name = shader.name
    try:
        try:
            on_card = execute(shader, launch, Options(device=device))
        except card.OtherLayout as other:
            message = f"{other.diagnostic.message}, so the GPU ran the same stage with products in shared memory"
            verdict.warnings.append(replace(other.diagnostic, message=message))
            _, shader = make_shader(plan.cuts[0].spec, shader.gpu, as_portable=True)
            name = f"the portable form of {name}"
            on_card = execute(shader, launch, Options(device=device))
    except Fault as fault:
        verdict.differences.append(Difference("fault", fault.diagnostic.message))
        return
    timing = f"the median of {card.TIMED_RUNS} dispatches took {on_card.seconds * 1e6:,.1f} microseconds"
    verdict.comparisons.append(f"{name} on {on_card.device} against itself on the CPU; {timing}")
    compare_card(verdict, launch, execute(shader, launch, Options(gpu=shader.gpu)), on_card)


def compare_card(verdict: Verdict, launch: Launch, on_cpu: Outcome, on_card: Outcome) -> None:
    """A few near colours are within tolerance, a few of anything else a doubt, and more a difference."""
    found = dict(on_card.memory)
    for name in launch.images:
        found[name] = with_any_nans_of(on_cpu.memory[name], found[name], {"f16"})
    for difference in memory_differences(launch, on_cpu.memory, found):
        name = str(difference.buffer)
        item = launch.memory[name]
        type_name = f"{item.pixel.kind}{item.pixel.bits}" if isinstance(item, Image) else "e4m3"
        distance = measure(name, type_name, contents(item), on_cpu.memory[name], found[name])
        message = f"on {on_card.device}, {distance or difference.message}"
        if distance is None or distance.differing > _FEW * distance.elements:
            verdict.differences.append(replace(difference, message=message))
        elif isinstance(item, Image) and distance.is_within(_ON_A_CARD):
            verdict.distances.append(replace(distance, output=f"{name} on {on_card.device}"))
            verdict.tolerance = verdict.tolerance or _ON_A_CARD
        else:
            reason = f"the CPU cannot match a GPU's approximate functions and matrix sums bit for bit: {message}"
            verdict.doubts.append(Diagnostic("inexact-on-gpu", reason, hint="verify it with `--device cpu`"))


def _assumptions(shader: ComputeShader, numerics: str) -> Iterator[str]:
    if numerics == "amd":
        yield "ZLUDA translates the original as the `amd` numerics say, and a NaN's sign and payload do not matter"
    else:
        yield "the original ran as on an H100, which is not what ZLUDA makes of it on an AMD GPU"
    yield "the engine binds the stage as its line in rr.txt says, with the weights that `splice pack` makes"
    yield "the driver honours NoContraction and the float modes; the SPIR-V ran, and not the driver's code"
    if not shader.template.is_portable:
        yield f"the driver lays a matrix out as RADV does on gfx{shader.gpu.generation}"
    yield f"a driver may sum a product in another way; here it was gfx{shader.gpu.generation}'s WMMA, in either order"
    yield "a driver may approximate exp2, division and inversesqrt; here they were correctly rounded"
    yield "a driver may flush f32 subnormals, and its texture filter and format conversions may differ from the model's"
    if not shader.template.is_exact:
        yield "a driver may fuse a `mix` step's sum with its rounding to f16; here it rounded twice"
