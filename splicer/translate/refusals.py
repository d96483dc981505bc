"""Which instructions a generated body cannot hold, found without generating it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from splicer.analysis.calls import called_functions, named_functions
from splicer.analysis.flow import ends_block
from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.analysis.safety import hazards, nearest_safe, unknown_instructions
from splicer.analysis.uniformity import BlockShape, Uniformity
from splicer.analysis.windows import implied_variables, short_pointer_uses
from splicer.ptx import Effect, Function, Instruction, Special, Symbol, Variable
from splicer.ptx.matrices import matrix_form
from splicer.support.errors import Diagnostic
from splicer.translate.barrier_counts import setting_of
from splicer.translate.calls import addressed_formals
from splicer.translate.instructions import translate
from splicer.translate.rendezvous import split_meetings
from splicer.translate.thread import Setting, Thread, Untranslatable
from splicer.translate.walker import placeholder_address, scratch_graph

_MOST_TRIED = 8
_NAMES = frozenset([Special, Symbol, Variable])


def lifting_problems(cut: Range, uniformity: Callable[[], Uniformity], *, imitates: bool = False) -> list[Diagnostic]:
    """All that stands between a range and a generated body. Few ranges need the kernel's `uniformity` worked out."""
    shape = uniformity().shape if cut.effects & (Effect.BARRIER | Effect.CALL) else None
    return _unliftable(cut, shape, imitates, uniformity) or _whole_range_problems(cut, uniformity)


def _whole_range_problems(cut: Range, uniformity: Callable[[], Uniformity]) -> list[Diagnostic]:
    return split_meetings(cut, uniformity) or _unanchored(cut)


def _unanchored(cut: Range) -> list[Diagnostic]:
    """A 32-bit const or param address is completed from that of a variable, so the body must be given one."""
    for instruction in short_pointer_uses(cut):
        space = instruction.form.space
        if not any(variable.space == space for variable in implied_variables(cut)):
            reason = Untranslatable(f"its address has 32 bits, and no .{space} variable is seen to be its origin")
            return [_problem(instruction, reason, None)]
    return []


def unliftable(cut: Range, shape: BlockShape | None = None) -> list[Diagnostic]:
    """One problem for each form that has no translation. `shape` is the block's, if it is known."""
    return _unliftable(cut, shape, False, cache(lambda: Uniformity(cut.kernel, shape)))


def _unliftable(
    cut: Range, shape: BlockShape | None, imitates: bool, uniformity: Callable[[], Uniformity]
) -> list[Diagnostic]:
    refused = _refused(cut, setting_of(cut, shape, imitates=imitates))
    firsts = {instruction.form: instruction for instruction in reversed(refused)}
    rest = _largest_range_without(cut, [each.position for each in refused], uniformity) if refused else None
    in_order = sorted(firsts.values(), key=lambda instruction: instruction.position)
    return [_problem(instruction, refused[instruction], rest) for instruction in in_order]


def refusal(cut: Range, instruction: Instruction, reason: Untranslatable, uniformity: Uniformity) -> Diagnostic:
    """For an instruction that is refused only once its operands' values are known."""
    others = _refused(cut, setting_of(cut, uniformity.shape))
    positions = sorted({instruction.position, *(other.position for other in others)})
    return _problem(instruction, reason, _largest_range_without(cut, positions, lambda: uniformity))


def _problem(instruction: Instruction, reason: Untranslatable, rest: Range | None) -> Diagnostic:
    message = f"a generated body cannot hold `{instruction.form}`"
    if str(reason):
        message += f": {reason}"
    if reason.hint:
        hint = reason.hint
    elif rest:
        hint = "the nearest range that leaves it out is lines = [{}, {}]".format(*rest.lines)
    else:
        hint = "choose a range that leaves it out" if reason.is_beyond_amd else "write the body by hand"
    return Diagnostic("unsupported-instruction", message, instruction.span, hint)


def _refused(cut: Range, setting: Setting) -> dict[Instruction, Untranslatable]:
    formals = addressed_formals(cut.kernel.function)
    # Instructions of one shape, with the same special registers and names, stand or fall together.
    verdicts: dict[object, Untranslatable | None] = {}
    refused = {}
    for instruction in cut.instructions:
        key: object = instruction.shape
        for atom in instruction.atoms:
            if type(atom) in _NAMES:
                key = (key, atom)
        if instruction in setting.partial_barriers:
            key = instruction
        if key not in verdicts:
            verdicts[key] = None if _is_local_jump(cut, instruction) else _try(cut, instruction, setting, formals)
        if reason := verdicts[key]:
            refused[instruction] = reason
    return refused


def _is_local_jump(cut: Range, instruction: Instruction) -> bool:
    return ends_block(instruction) and (cut.kernel.function.is_entry or instruction.form.opcode != "exit")


def _try(cut: Range, instruction: Instruction, setting: Setting, formals: list[Variable]) -> Untranslatable | None:
    function = cut.kernel.function
    thread = Thread(scratch_graph(cut.kernel), setting=setting)
    thread.local_formals = formals
    for variable in (atom for atom in instruction.atoms if isinstance(atom, Variable)):
        is_own = function.is_entry or function.module.variables.get(variable.name) is variable
        is_array = variable.space in ("local", "shared") or variable in formals
        if is_array or (is_own and (variable.space != "param" or variable.declared_at < 0)):
            thread.addresses[variable] = placeholder_address(thread, variable)
    try:
        translate(thread, instruction)
    except Untranslatable as reason:
        return reason
    return _try_callees(function, instruction, setting) if instruction.form.opcode == "call" else None


def _try_callees(caller: Function, call: Instruction, setting: Setting) -> Untranslatable | None:
    callees = called_functions(caller.module, [call])
    for index, callee in enumerate(callees):  # callees come first, unless calls go round
        if not set(named_functions(caller.module, callee.body.instructions)) <= set(callees[:index]):
            return Untranslatable(f"`{callee.name}` is recursive")
    for callee in named_functions(caller.module, [call]):
        for instruction, reason in _refused(Range(Kernel(callee), 0, len(callee.body.statements)), setting).items():
            if instruction.form.opcode == "call" and named_functions(caller.module, [instruction]):
                return reason  # which names the function at the end of the chain
            why = f" ({reason})" if str(reason) else ""
            message = f"`{callee.name}` has `{instruction.form}` on line {instruction.line}{why}"
            return Untranslatable(message, hint=reason.hint, is_beyond_amd=reason.is_beyond_amd)
    return None


def _largest_range_without(cut: Range, positions: list[int], uniformity: Callable[[], Uniformity]) -> Range | None:
    """The safe stretch between those statements that keeps the most mma."""
    starts = [cut.start, *(position + 1 for position in positions)]
    ends = [*positions, cut.end]
    gaps = [replace(cut, start=start, end=end) for start, end in zip(starts, ends, strict=True) if start < end]
    gaps.sort(key=lambda gap: (gap.mma_count, len(gap.instructions)), reverse=True)
    for gap in gaps[:_MOST_TRIED]:
        for inner in filter(None, _ever_narrower(gap)):
            safe = nearest_safe(replace(gap, start=inner[0].position, end=inner[-1].position + 1))
            if not any(position in safe for position in positions) and _can_be_lifted(safe, uniformity):
                return safe
    return None


def _ever_narrower(gap: Range) -> Iterator[list[Instruction]]:
    """All of it; the blocks that hold its mma; the mma alone; its longest block."""
    yield gap.instructions
    blocks = [block.instructions for block in gap.flow.blocks]
    with_mma = [block for block in blocks if any(matrix_form(each.form) for each in block)]
    yield [each for block in with_mma for each in block if not ends_block(each)]
    yield [each for each in gap.instructions if matrix_form(each.form)]
    longest = max(blocks, key=len)
    jump_lines = {each.line for each in longest if ends_block(each)}  # a range is made of whole lines
    yield [each for each in longest if each.line not in jump_lines]


def _can_be_lifted(cut: Range, uniformity: Callable[[], Uniformity]) -> bool:
    """Widening may have taken in more than was looked at."""
    if hazards(cut) or unknown_instructions(cut) or _refused(cut, setting_of(cut, uniformity().shape)):
        return False
    return not _whole_range_problems(cut, uniformity)
