"""What a verdict takes on trust, because no run on a CPU can show it, and which differences it excuses."""

from collections.abc import Iterator

from splicer.analysis.calls import called_functions
from splicer.analysis.kernel import Kernel
from splicer.launch.capture import launch_assumptions
from splicer.link.linked import Linked
from splicer.ptx import Form
from splicer.ptx.specials import CLOCKS
from splicer.retarget import Retargeted
from splicer.verify.sides import Subject
from splicer.verify.trial import kernel_forms
from splicer.verify.verdict import MACHINE, Verdict

_APPROXIMATE = tuple(f".{name}." for name in ("rcp", "rsq", "amdgcn.sqrt", "exp2", "log", "log2", "sin", "cos"))
_MIXED_FMA_NOTE = "which round once where the bitcode may round twice; retargeting cannot see that choice"


def assumptions(subject: Subject, bodies: Retargeted, numerics: str) -> list[str]:
    plan = subject.linked.plan
    return [
        *_of_arithmetic(kernel_forms(plan), bodies, numerics),
        *subject.linked.assumptions,
        *_of_clocks(plan.kernel),
        *launch_assumptions(plan.launch),
    ]


def assumptions_without_machine_code(verdict: Verdict, subject: Subject, bodies: Retargeted) -> Iterator[str]:
    """The code generator's choices, where no run has shown them."""
    if verdict.level == MACHINE:
        return
    yield "AMD's code generator keeps the bitcode's meaning"
    if bodies.fast_math:
        yield "the bitcode lets AMD's compiler fuse or reorder float operations; they ran as written"
    for name, code in subject.machine_code.items():
        if count := code.cost()["mixed_fma"]:
            yield f"the machine code of `{name}` has {count:,} v_fma_mix* instructions, {_MIXED_FMA_NOTE}"


def has_native_mma(linked: Linked) -> bool:
    """Whether an mma became AMD's WMMA, which rounds differently from NVIDIA's."""
    cuts = (*linked.plan.cuts, *linked.plan.helpers)
    return any(cut.range.mma_count for cut in cuts if cut.name in linked.bodies)


def excuse_hopper_rounding(verdict: Verdict, linked: Linked, numerics: str) -> None:
    if numerics == "hopper" and has_native_mma(linked):
        reason = "an H100 rounds mma differently from the body's WMMA, so under `hopper` this proves nothing"
        verdict.excuse("other-rounding", reason, "use `--numerics amd`, or inputs whose sums are all exact")


def _of_arithmetic(forms: set[Form], bodies: Retargeted, numerics: str) -> Iterator[str]:
    shimmed = bodies.shimmed
    if numerics == "amd":
        yield "ZLUDA translates the original as the `amd` numerics say, and a NaN's sign and payload do not matter"
    else:
        yield "the original ran as on an H100, which is not what ZLUDA makes of it on an AMD GPU"
    if any(map(is_approximate, forms)) or any(map(_is_approximate_shim, shimmed)):
        yield "each `.approx` instruction is the same function as AMD's; both were taken to be correctly rounded"
    if any("cvt.pk.fp8" in name or "cvt.pk.bf8" in name for name in shimmed):
        yield "AMD's FP8 conversion keeps the sign of a NaN; its ISA does not say which NaN it gives"


def _of_clocks(kernel: Kernel) -> Iterator[str]:
    if not any(clock in kernel.source.text for clock in CLOCKS):
        return
    instructions = list(kernel.body.instructions)
    for function in called_functions(kernel.module, instructions):
        instructions += function.body.instructions
    if any(str(atom) in CLOCKS for instruction in instructions for atom in instruction.atoms):
        yield "no result depends on the time; each clock moved on by a fixed step whenever a thread read it"


def _is_approximate_shim(name: str) -> bool:
    return any(part in name for part in _APPROXIMATE)


def is_approximate(form: Form) -> bool:
    return "approx" in form or "full" in form
