"""Which instructions a generated body cannot hold, found without generating it."""

from collections.abc import Callable
from dataclasses import replace

from splicer.analysis.calls import called_functions, named_functions
from splicer.analysis.flow import ends_block
from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.analysis.safety import nearest_safe
from splicer.analysis.uniformity import Uniformity
from splicer.analysis.windows import implied_variables, short_pointer_uses
from splicer.ptx import Function, Instruction, Special, Symbol, Variable
from splicer.ptx.matrices import matrix_form
from splicer.support.errors import Diagnostic
from splicer.translate.instructions import translate
from splicer.translate.rendezvous import split_meetings
from splicer.translate.thread import Thread, Untranslatable
from splicer.translate.walker import placeholder_address, scratch_graph

_MOST_TRIED = 8
_NAMES = frozenset([Special, Symbol, Variable])


def lifting_problems(cut: Range, uniformity: Callable[[], Uniformity]) -> list[Diagnostic]:
    """All that stands between a range and a generated body. Few ranges need the kernel's `uniformity` worked out."""
    return unliftable(cut) or split_meetings(cut, uniformity) or _unanchored(cut)


def _unanchored(cut: Range) -> list[Diagnostic]:
    """A 32-bit const or param address is completed from that of a variable, so the body must be given one."""
    for instruction in short_pointer_uses(cut):
        space = instruction.form.space
        if not any(variable.space == space for variable in implied_variables(cut)):
            reason = Untranslatable(f"its address has 32 bits, and no .{space} variable is seen to be its origin")
            return [_problem(instruction, reason, None)]
    return []


def unliftable(cut: Range) -> list[Diagnostic]:
    """One problem for each form that has no translation."""
    refused = _refused(cut)
    firsts = {instruction.form: instruction for instruction in reversed(refused)}
    rest = _largest_range_without(cut, [instruction.position for instruction in refused]) if refused else None
    return [_problem(instruction, refused[instruction], rest) for instruction in reversed(firsts.values())]


def refusal(cut: Range, instruction: Instruction, reason: Untranslatable) -> Diagnostic:
    """For an instruction that is refused only once its operands' values are known."""
    positions = sorted({instruction.position, *(i.position for i in _refused(cut))})
    return _problem(instruction, reason, _largest_range_without(cut, positions))


def _problem(instruction: Instruction, reason: Untranslatable, rest: Range | None) -> Diagnostic:
    message = f"a generated body cannot hold `{instruction.form}`"
    if str(reason):
        message += f": {reason}"
    hint = "the nearest range that leaves it out is lines = [{}, {}]".format(*rest.lines) if rest else None
    return Diagnostic("unsupported-instruction", message, instruction.span, hint or "write the body by hand")


def _refused(cut: Range) -> dict[Instruction, Untranslatable]:
    # Instructions of one shape, with the same special registers and names, stand or fall together.
    verdicts: dict[object, Untranslatable | None] = {}
    refused = {}
    for instruction in cut.instructions:
        key: object = instruction.shape
        if not _NAMES.isdisjoint(map(type, instruction.atoms)):
            key = (key, *(atom for atom in instruction.atoms if type(atom) in _NAMES))
        if key not in verdicts:
            verdicts[key] = None if _is_local_jump(cut, instruction) else _try(cut, instruction)
        if reason := verdicts[key]:
            refused[instruction] = reason
    return refused


def _is_local_jump(cut: Range, instruction: Instruction) -> bool:
    return ends_block(instruction) and (cut.kernel.function.is_entry or instruction.form.opcode != "exit")


def _try(cut: Range, instruction: Instruction) -> Untranslatable | None:
    function = cut.kernel.function
    thread = Thread(scratch_graph(cut.kernel))
    for variable in (atom for atom in instruction.atoms if isinstance(atom, Variable)):
        is_own = function.is_entry or function.module.variables.get(variable.name) is variable
        if variable.space == "local" or (is_own and (variable.space != "param" or variable.declared_at < 0)):
            thread.addresses[variable] = placeholder_address(thread, variable)
    try:
        translate(thread, instruction)
    except Untranslatable as reason:
        return reason
    return _try_callees(function, instruction) if instruction.form.opcode == "call" else None


def _try_callees(caller: Function, call: Instruction) -> Untranslatable | None:
    callees = called_functions(caller.module, [call])
    for index, callee in enumerate(callees):  # callees come first, unless calls go round
        if not set(named_functions(caller.module, callee.body.instructions)) <= set(callees[:index]):
            return Untranslatable(f"`{callee.name}` is recursive")
    for callee in named_functions(caller.module, [call]):
        for instruction, reason in _refused(Range(Kernel(callee), 0, len(callee.body.statements))).items():
            why = f" ({reason})" if str(reason) else ""
            return Untranslatable(f"`{callee.name}` has `{instruction.form}` on line {instruction.line}{why}")
    return None


def _largest_range_without(cut: Range, positions: list[int]) -> Range | None:
    """The safe stretch between those statements that keeps the most mma."""
    starts = [cut.start, *(position + 1 for position in positions)]
    ends = [*positions, cut.end]
    gaps = [replace(cut, start=start, end=end) for start, end in zip(starts, ends, strict=True) if start < end]
    gaps.sort(key=lambda gap: (gap.mma_count, len(gap.instructions)), reverse=True)
    for gap in gaps[:_MOST_TRIED]:
        mmas = [i for i in gap.instructions if matrix_form(i.form)]
        for inner in filter(None, (gap.instructions, mmas)):
            safe = nearest_safe(replace(gap, start=inner[0].position, end=inner[-1].position + 1))
            if not any(position in safe for position in positions):
                return safe
    return None
