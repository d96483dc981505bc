"""From the lines, phases or `whole` of a recipe's cut to a range of statements."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.analysis.safety import hazards, nearest_safe, split_statements, unknown_instructions
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.source import Span


@dataclass(frozen=True)
class Resolved:
    range: Range
    problems: list[Diagnostic]
    widened_from: tuple[int, int] | None = None


def resolve_range(
    kernel: Kernel,
    phases: tuple[int, int] | None,
    lines: tuple[int, int] | None,
    asked_at: Span | None,
    admit: Callable[[Range], Range] = lambda cut: cut,
) -> Resolved:
    """With neither phases nor lines, the whole entry. `admit` may open a range of lines to branches from outside."""
    if phases:
        return _of_phases(kernel, *phases, asked_at)
    cut = _of_lines(kernel, *lines, asked_at) if lines else Range.whole(kernel)
    if not cut.instructions:
        raise SpliceError("the range holds no instruction", asked_at, code="empty-range", hint="see `splice phases`")
    cut = admit(cut)
    problems = [*(split_statements(cut, *lines) if lines else []), *(hazard.problem for hazard in hazards(cut))]
    if problems:
        hint = "the nearest safe range is lines = [{}, {}]".format(
            *nearest_safe(Range(kernel, cut.start, cut.end)).lines
        )
        problems = [replace(problem, message=f"{problem.message}; {hint}", hint=None) for problem in problems]
        problems[0] = replace(problems[0], hint="use that range, or give `phases`, which widens by itself")
    return Resolved(cut, problems + unknown_instructions(cut))


def _of_phases(kernel: Kernel, first: int, last: int, asked_at: Span | None) -> Resolved:
    if last > len(kernel.phases):
        message = f"there is no phase {last}: {kernel.name} has {len(kernel.phases)}"
        raise SpliceError(message, asked_at, code="bad-range", hint="see `splice phases`")
    asked = Range.of_phases(kernel, first, last)
    cut = nearest_safe(asked)
    return Resolved(cut, unknown_instructions(cut), None if cut.lines == asked.lines else asked.lines)


def _of_lines(kernel: Kernel, first: int, last: int, asked_at: Span | None) -> Range:
    body = kernel.function.body_span or kernel.function.span
    opening = body.line
    closing = kernel.source.line_of(body.end)
    hint = f"its body lies between the braces on lines {opening} and {closing}"
    if first < opening or last > closing:
        message = f"lines {first} to {last} are not inside {kernel.name}"
        raise SpliceError(message, asked_at, code="bad-range", hint=hint)
    return Range.of_lines(kernel, first, last)
