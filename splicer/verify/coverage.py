"""The lines of a cut that no thread ran. A body could do anything in their place, and still agree."""

from collections.abc import Iterator, Sequence

from splicer.plan import Cut
from splicer.ptx import Instruction, Module
from splicer.run import Outcome
from splicer.support.errors import Diagnostic

_MOST_RANGES = 6


def lines_never_run(cuts: Sequence[Cut], module: Module, outcome: Outcome) -> Iterator[Diagnostic]:
    """`module` is the original as it ran, edited but with every line in its place."""
    for cut in cuts:
        first, last = cut.range.lines
        entry = module.entry(cut.range.kernel.name)
        instructions = [instruction for instruction in entry.body.instructions if first <= instruction.line <= last]
        has_run = [bool(outcome.effective_counts[entry.name][item.position]) for item in instructions]
        for callee in cut.range.functions:
            if callee.name in outcome.effective_counts:
                own = module.functions[callee.name].body.instructions
                instructions += own
                has_run += (bool(outcome.effective_counts[callee.name][item.position]) for item in own)
        if any(has_run) and not all(has_run):  # a cut that never ran at all is a doubt
            yield _warning(cut, instructions, has_run)


def bodies_always_skipped(cuts: Sequence[Cut], module: Module, outcome: Outcome) -> Iterator[Diagnostic]:
    """Threads that branch past a call are compared where the cut ends, though they show nothing of its body."""
    for cut in cuts:
        if not cut.range.labels_after_call:
            continue
        entry = module.entry(cut.range.kernel.name)
        counts = outcome.effective_counts[entry.name]
        first = cut.range.lines[0]
        label = cut.range.kernel.statements[min(cut.range.labels_after_call)]
        if not any(counts[item.position] for item in entry.body.instructions if first <= item.line < label.line):
            message = f"every thread branched past the call of `{cut.name}`, so its body never ran"
            yield Diagnostic("never-ran", message, label.span, "choose a launch that reaches it")


def _warning(cut: Cut, instructions: Sequence[Instruction], has_run: Sequence[bool]) -> Diagnostic:
    stretches: list[list[int]] = []
    for index, instruction in enumerate(instructions):
        if has_run[index]:
            continue
        if index and not has_run[index - 1] and instruction.line >= stretches[-1][-1]:
            stretches[-1].append(instruction.line)
        else:
            stretches.append([instruction.line])
    names = [str(lines[0]) if lines[0] == lines[-1] else f"{lines[0]}-{lines[-1]}" for lines in stretches]
    listed = ", ".join(names[:_MOST_RANGES]) + (" and more" if len(names) > _MOST_RANGES else "")
    noun = "line" if listed.isdigit() else "lines"
    message = (
        f"{has_run.count(False):,} of the {len(has_run):,} instructions of `{cut.name}` never ran, "
        f"so nothing was compared there: {noun} {listed}"
    )
    as_written = list(cut.range.instructions)
    for callee in cut.range.functions:
        as_written += callee.body.instructions
    span = next((item.span for item in as_written if item.line == stretches[0][0]), None)
    return Diagnostic("lines-never-ran", message, span, "choose a launch that reaches them")
