"""The ways in which ZLUDA's translation of a correct splice goes wrong, found before it does."""

from collections.abc import Iterable, Iterator
from math import prod

from splicer.analysis.calls import called_functions
from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.plan.cut import Cut, surviving_instructions
from splicer.plan.kernel_modes import KernelModes
from splicer.plan.plan import Plan
from splicer.plan.rewrites import FLOAT_MODES
from splicer.ptx import Address, Effect, Instruction, Operand, Register, Symbol
from splicer.support.errors import Diagnostic
from splicer.translate.calls import PRINT

# What d4r's compiler is told to assume of a kernel without launch bounds.
IMPLICIT_THREADS = 256
# d4r redirects the output surface of any entry with such a name that it is given a code object for.
_OUTPUT_KERNELS = ("hiluma_engine_output", "rrlite_downsample_kernel")


def strict_fp_warnings(plan: Plan) -> Iterator[Diagnostic]:
    tried = {rewrite.spec.use for rewrite in plan.rewrites}
    for instruction in KernelModes(plan).strict_causes():
        form = instruction.form
        message = f"`{form}` stays in the PTX and puts ZLUDA's whole module in strict-FP mode"
        cures = ["roundf", FLOAT_MODES] if (form.opcode, form.rounding) == ("add", "rz") else [FLOAT_MODES]
        hint = "inlined float code is slower there; take it into a cut"
        if untried := [use for use in cures if use not in tried]:
            hint += f", or try the `{untried[0]}` rewrite"
        yield Diagnostic("strict-fp", message, instruction.span, hint)


def is_output_kernel(name: str) -> bool:
    return name.startswith(_OUTPUT_KERNELS)


def stale_output_problems(plan: Plan) -> Iterator[Diagnostic]:
    """ZLUDA's own surface store knows nothing of the redirect, and d4r no longer copies the surface that it fills."""
    kernel = plan.kernel
    if not is_output_kernel(kernel.name):
        return
    instructions = surviving_instructions(kernel, plan.cuts)
    for function in called_functions(kernel.module, instructions):
        instructions += function.body.instructions
    rewritten = {match.instruction for rewrite in plan.rewrites for match in rewrite.matches}
    stores = [i for i in instructions if i.form.opcode == "sust" and i not in rewritten]
    if stores:
        message = (
            f"d4r redirects the output of {kernel.name}, and ZLUDA's `{stores[0].form}` ignores that, "
            f"so the frame would go stale ({len(stores)} left to ZLUDA)"
        )
        is_tried = any(spec.use == "surface-stores" for spec in plan.recipe.rewrites)
        hint = "take the store into a cut" if is_tried else 'add [[rewrite]] use = "surface-stores"'
        yield Diagnostic("stale-output", message, stores[0].span, hint)


def added_thread_bound(plan: Plan) -> int | None:
    """The `.maxntid` to add to a kernel that has none. Only d4r's compiler can be told of the implicit one."""
    if plan.stated_threads:
        return None
    launched = prod(plan.facts.shape) if plan.facts.shape else 0
    if plan.recipe.max_threads or launched > IMPLICIT_THREADS:
        return plan.recipe.max_threads or launched
    return IMPLICIT_THREADS if plan.is_for_stock else None


def thread_bound(plan: Plan) -> int:
    return plan.stated_threads or added_thread_bound(plan) or IMPLICIT_THREADS


def registers_to_zero(plan: Plan) -> list[Register]:
    """Unset registers that LLVM would take as licence to delete code: those that cross a call or steer the kernel."""
    kernel = plan.kernel
    top = Range.whole(kernel).start
    unset = kernel.liveness.before(0) if kernel.statements else set()
    crossing: list[object] = []
    for cut in plan.cuts:
        crossing += [slot.value for slot in cut.signature.inputs]
    for call in plan.calls:
        crossing += call.inputs
    for cut in plan.cuts:
        if cut.range.labels_before_call:  # a thread that jumps there has not computed the arguments
            unset.update(cut.live_in)
    wanted = [r for r in crossing if isinstance(r, Register) and r in unset and r.declared_at < top]
    return list(dict.fromkeys([*wanted, *_steering_unwritten(kernel, surviving_instructions(plan.kernel, plan.cuts))]))


def trap_warnings(plan: Plan) -> Iterator[Diagnostic]:
    kernel = plan.kernel
    survivors = surviving_instructions(plan.kernel, plan.cuts)
    for register, reader in _steering_unwritten(kernel, survivors).items():
        message = f"nothing writes {register}, yet it reaches a branch or an address; the spliced kernel zeroes it"
        hint = "left unset, it would let ZLUDA fold the whole kernel to `unreachable`"
        yield Diagnostic("never-written", message, reader.span, hint)
    for cut in plan.cuts:
        if cut.spec.is_generated:
            yield from _lost_prints(cut)
    if plan.cuts and not plan.stated_threads and not plan.recipe.max_threads and not plan.facts.shape:
        message = (
            f"the entry has no launch bounds (.maxntid), so at most {IMPLICIT_THREADS} threads a block are assumed"
        )
        hint = "set `max_threads` under [kernel]; with no bound at all, ZLUDA allows only 96 VGPRs"
        yield Diagnostic("no-launch-bounds", message, kernel.function.header_span, hint)


def _lost_prints(cut: Cut) -> Iterator[Diagnostic]:
    if PRINT not in cut.range.kernel.module.functions:
        return
    instructions = list(cut.range.instructions)
    for function in cut.range.functions:
        instructions += function.body.instructions
    if call := next((each for each in instructions if Symbol(PRINT) in each.atoms), None):
        message = f"`{cut.name}` calls printf, which in a generated body prints nothing and returns 0"
        yield Diagnostic("lost-print", message, call.span, "`verify` compares memory, and not what is printed")


def _steering_unwritten(kernel: Kernel, survivors: Iterable[Instruction]) -> dict[Register, Instruction]:
    writers = kernel.definitions.writers
    readers: dict[Register, Instruction] = {}  # the first of each
    for instruction in reversed(list(survivors)):
        for register in instruction.reads:
            if register not in writers:
                readers[register] = instruction
    return {
        register: reader
        for register, reader in sorted(readers.items(), key=lambda item: item[1].position)
        if _steers(kernel, register)
    }


def _steers(kernel: Kernel, register: Register) -> bool:
    tainted = {register}
    for instruction in kernel.body.instructions:
        if tainted.isdisjoint(instruction.reads):
            continue
        addresses: list[Operand] = []
        for operand in instruction.operands:
            if isinstance(operand, Address):
                addresses += operand.leaves()
        if instruction.form.effects & Effect.BRANCH or not tainted.isdisjoint([instruction.guard, *addresses]):
            return True
        tainted.update(instruction.writes)
    return False
