"""Which instructions a generated body cannot hold, found without generating it."""

from dataclasses import replace

from splicer.analysis.flow import Flow, ends_block
from splicer.analysis.ranges import Range
from splicer.analysis.safety import nearest_safe
from splicer.lift.graph import Graph
from splicer.lift.instructions import translate
from splicer.lift.thread import Thread, Unsupported
from splicer.ptx import Instruction, Special, Symbol, Variable
from splicer.support.errors import Diagnostic

_MOST_TRIED = 8


def unliftable(cut: Range) -> list[Diagnostic]:
    """One problem for each form that has no translation."""
    refused = _refused(cut)
    firsts = {instruction.form: instruction for instruction in reversed(refused)}
    return [refusal(cut, instruction, refused[instruction]) for instruction in reversed(firsts.values())]


def refusal(cut: Range, instruction: Instruction, reason: Unsupported) -> Diagnostic:
    message = f"a generated body cannot hold `{instruction.form}`{': ' if str(reason) else ''}{reason}"
    rest = _largest_range_without(cut, sorted({instruction.position, *(i.position for i in _refused(cut))}))
    hint = "the nearest range that leaves it out is lines = [{}, {}]".format(*rest.lines) if rest else None
    return Diagnostic("unsupported-instruction", message, instruction.span, hint or "write the body by hand")


def _refused(cut: Range) -> dict[Instruction, Unsupported]:
    # Instructions of one shape, with the same special registers and kinds of names, stand or fall together.
    verdicts: dict[object, Unsupported | None] = {}
    refused = {}
    for instruction in cut.instructions:
        kinds = [
            a if type(a) is Special else type(a) for a in instruction.atoms if type(a) in (Special, Symbol, Variable)
        ]
        key = (instruction.shape, *kinds)
        if key not in verdicts:
            verdicts[key] = None if ends_block(instruction) else _try(cut, instruction)
        if reason := verdicts[key]:
            refused[instruction] = reason
    return refused


def _try(cut: Range, instruction: Instruction) -> Unsupported | None:
    thread = Thread(Graph(Flow(cut.kernel.body, 0, 0)), None)
    thread.addresses = {v: thread.source("0", "u64") for v in instruction.atoms if isinstance(v, Variable)}
    try:
        translate(thread, instruction)
    except Unsupported as reason:
        return reason
    return None


def _largest_range_without(cut: Range, positions: list[int]) -> Range | None:
    """The safe stretch between those statements that keeps the most mma."""
    starts, ends = [cut.start, *(position + 1 for position in positions)], [*positions, cut.end]
    gaps = [replace(cut, start=start, end=end) for start, end in zip(starts, ends, strict=True) if start < end]
    gaps.sort(key=lambda gap: (gap.mma_count, len(gap.instructions)), reverse=True)
    for gap in gaps[:_MOST_TRIED]:
        mmas = [i for i in gap.instructions if i.form.opcode == "mma"]
        for inner in (held for held in (gap.instructions, mmas) if held):
            safe = nearest_safe(replace(gap, start=inner[0].position, end=inner[-1].position + 1))
            if not any(position in safe for position in positions):
                return safe
    return None
