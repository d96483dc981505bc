"""The ways in which ZLUDA's translation of a correct splice goes wrong, found before it does."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from math import prod

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.plan.cut import surviving_instructions
from splicer.plan.plan import Plan
from splicer.ptx import Address, Effect, Form, Function, Instruction, Operand, Register, is_float
from splicer.support.errors import Diagnostic, SpliceError

# What d4r's compiler is told to assume of a kernel without launch bounds.
IMPLICIT_THREADS = 256
_DIRECTED_ROUNDING = re.compile(r"\.r[zmp]\b")


def forces_strict_fp(form: Form) -> bool:
    """A directed rounding mode makes ZLUDA compile the whole module as strict-FP."""
    return form.rounding in ("rz", "rm", "rp") and any(map(is_float, form.types))


def strict_fp_causes(plan: Plan) -> list[Instruction]:
    """For each form that forces strict-FP, the first use that is neither cut nor rewritten, in any function."""
    rewritten = {match.instruction for rewrite in plan.rewrites for match in rewrite.matches}
    others = (f for f in plan.kernel.module.functions.values() if f is not plan.kernel.function)
    first: dict[Form, Instruction] = {}
    for instruction in chain(surviving_instructions(plan.kernel, plan.cuts), *map(_instructions_if_rounding, others)):
        if forces_strict_fp(instruction.form) and instruction not in rewritten:
            first.setdefault(instruction.form, instruction)
    return list(first.values())


def _instructions_if_rounding(function: Function) -> list[Instruction]:
    """Another function is parsed only if its text has a rounding mode, and a fault in it is not the entry's."""
    try:
        return function.body.instructions if _DIRECTED_ROUNDING.search(function.span.text) else []
    except SpliceError:
        return []


def added_thread_bound(plan: Plan) -> int | None:
    """The `.maxntid` to add to a kernel that has none: the recipe's, or a launch's that the implicit one misses."""
    launched = prod(plan.facts.shape) if plan.facts.shape else 0
    wanted = plan.recipe.max_threads or (launched if launched > IMPLICIT_THREADS else None)
    return None if plan.stated_threads else wanted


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
    wanted = [r for r in crossing if isinstance(r, Register) and r in unset and r.declared_at < top]
    return list(dict.fromkeys([*wanted, *_steering_unwritten(kernel, surviving_instructions(plan.kernel, plan.cuts))]))


def trap_warnings(plan: Plan) -> Iterator[Diagnostic]:
    kernel = plan.kernel
    survivors = surviving_instructions(plan.kernel, plan.cuts)
    for register, reader in _steering_unwritten(kernel, survivors).items():
        message = f"nothing writes {register}, yet it reaches a branch or an address; the spliced kernel zeroes it"
        hint = "left unset, it would let ZLUDA fold the whole kernel to `unreachable`"
        yield Diagnostic("never-written", message, reader.span, hint)
    for instruction in strict_fp_causes(plan):
        message = f"`{instruction.form}` stays in the PTX and puts ZLUDA's whole module in strict-FP mode"
        is_tried = any(spec.use == "roundf" for spec in plan.recipe.rewrites)
        hint = "inlined float code is slower there; take it into a cut"
        hint += ", or try the `roundf` rewrite" if instruction.form.opcode == "add" and not is_tried else ""
        yield Diagnostic("strict-fp", message, instruction.span, hint)
    if plan.cuts and not plan.stated_threads and not plan.recipe.max_threads and not plan.facts.shape:
        message = (
            f"the entry has no launch bounds (.maxntid), so at most {IMPLICIT_THREADS} threads a block are assumed"
        )
        hint = "set `max_threads` under [kernel]; with no bound at all, ZLUDA allows only 96 VGPRs"
        yield Diagnostic("no-launch-bounds", message, kernel.function.header_span, hint)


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
