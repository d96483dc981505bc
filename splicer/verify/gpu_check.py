"""Running the spliced kernel on an NVIDIA GPU, against the same kernel on the CPU.

NVIDIA's mma rounds differently from AMD's WMMA, so the original is no reference there. What this shows is that the
CPU's verdict did not come from a fault in the executor or in its model of the shims.
"""

from dataclasses import replace

from splicer.launch import Launch
from splicer.link.linked import Linked
from splicer.plan.cut import surviving_instructions
from splicer.ptx import Form, is_float
from splicer.ptx.matrices import is_mma
from splicer.retarget import Flavor
from splicer.run import Device, Fault, Options, Outcome, execute
from splicer.support.errors import Diagnostic
from splicer.verify.assumptions import is_approximate
from splicer.verify.buffers import memory_differences
from splicer.verify.sides import prep_launches, runnable
from splicer.verify.verdict import Difference, Verdict

_HOPPER = ("H100", "H200", "H800", "GH200")


def compare_on_gpu(verdict: Verdict, linked: Linked, launch: Launch, gpu: Device) -> None:
    if linked.is_served:
        message = "a template stores through AMD's surface descriptors, which an NVIDIA GPU does not have"
        verdict.doubts.append(Diagnostic("template-on-gpu", message, hint="verify it with `--device cpu`"))
        return
    try:
        on_cpu = _run(linked, Flavor.GPU_TWIN, launch, Options(numerics="hopper"))
    except Fault as fault:
        if fault.diagnostic.code != "trap":
            raise
        message = (
            "a body crosses lanes while only part of a warp is active, which an NVIDIA GPU cannot do as AMD's does"
        )
        verdict.doubts.append(Diagnostic("partial-mask", message, hint="verify it with `--device cpu`"))
        return
    try:
        on_gpu = _run(linked, Flavor.GPU, launch, Options(device=gpu.name))
    except Fault as fault:
        verdict.differences.append(Difference("fault", fault.diagnostic.message))
        return
    verdict.comparisons.append(f"the splice on {on_gpu.device} against the splice on the CPU, not against the original")
    before = len(verdict.differences)
    for difference in memory_differences(launch, on_cpu.memory, on_gpu.memory):
        verdict.differences.append(replace(difference, message=f"on {on_gpu.device}, {difference.message}"))
    forms = {instruction.form for instruction in surviving_instructions(linked.plan.kernel, linked.plan.cuts)}
    if loose := sorted(str(form) for form in forms if _may_differ(form, on_gpu.device)):
        named = ", ".join(loose[:4])
        if len(loose) > 4:
            named += " and more"
        reason = f"the CPU cannot match the GPU's {named} bit for bit"
        verdict.excuse("inexact-on-gpu", reason, "verify it with `--device cpu`", start=before)


def _run(linked: Linked, flavor: Flavor, launch: Launch, options: Options) -> Outcome:
    module = runnable(linked, flavor)
    return execute(module, launch, options, before=prep_launches(linked, module, launch))


def _may_differ(form: Form, device: str) -> bool:
    has_floats = any(map(is_float, form.types))
    if is_mma(form):
        return has_floats and not any(name in device for name in _HOPPER)
    # NVIDIA's assembler may fuse a product and a sum that name no rounding.
    may_fuse = form.opcode == "mul" and has_floats and not form.rounding
    return is_approximate(form) or may_fuse or form.opcode in ("tex", "atom", "red")
