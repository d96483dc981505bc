"""Whether a range can be replaced by a call, and the nearest range that can."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from splicer.analysis.flow import jump_targets
from splicer.analysis.liveness import CARRY
from splicer.analysis.ranges import Range
from splicer.ptx import Effect, Instruction, ScopeClose, ScopeOpen, Statement, Target, Variable
from splicer.support.errors import Diagnostic


@dataclass(frozen=True)
class Hazard:
    """A problem, and the positions that a range must also cover to be rid of it."""

    problem: Diagnostic
    start: int
    end: int


def hazards(cut: Range) -> list[Hazard]:
    return [*_split_scopes(cut), *_crossing_jumps(cut), *_crossing_carry(cut), *_split_calls(cut)]


def nearest_safe(cut: Range) -> Range:
    """The smallest range of whole lines that holds this one and has no hazard."""
    while True:
        wider = Range.of_lines(cut.kernel, *cut.lines)
        if wider == cut:
            found = hazards(cut)
            start = min([cut.start, *(hazard.start for hazard in found)])
            wider = replace(cut, start=start, end=max([cut.end, *(hazard.end for hazard in found)]))
        if wider == cut:
            return cut
        cut = wider


def split_statements(cut: Range, first: int, last: int) -> list[Diagnostic]:
    """The statements that lie partly outside the lines that were asked for."""
    return [
        Diagnostic(
            "splits-statement",
            f"the range holds only part of this statement, which covers lines {s.line} to {s.last_line}",
            s.span,
        )
        for s in dict.fromkeys([cut.statements[0], cut.statements[-1]])
        if s.line < first or s.last_line > last
    ]


def unknown_instructions(cut: Range) -> list[Diagnostic]:
    problems = []
    for form in cut.forms:
        if not form.is_known:
            first = next(instruction for instruction in cut.instructions if instruction.form is form)
            message = f"`{form}` is not an instruction whose effects are known"
            problems.append(Diagnostic("unknown-instruction", message, first.span, "choose a range that leaves it out"))
    return problems


def _hazard(code: str, message: str, at: Statement, other: Statement, remark: str) -> Hazard:
    first, last = sorted((at.position, other.position))
    return Hazard(Diagnostic(code, message, at.span, related=((other.span, remark),)), first, last + 1)


def _split_scopes(cut: Range) -> Iterator[Hazard]:
    statements = cut.kernel.statements
    for statement in cut.statements:
        if type(statement) is ScopeOpen and statement.closed_at >= cut.end:
            closing = statements[statement.closed_at]
            yield _hazard("splits-scope", "this scope is still open at the range's end", statement, closing, "closed")
        elif type(statement) is ScopeClose and statement.opened_at < cut.start:
            opening = statements[statement.opened_at]
            yield _hazard("splits-scope", "this closes a scope opened before the range", statement, opening, "opened")


def _crossing_jumps(cut: Range) -> Iterator[Hazard]:
    if not cut.instructions:
        return
    kernel = cut.kernel
    first = cut.instructions[0].position
    last = cut.instructions[-1].position
    kept = (*cut.labels_before_call, *cut.labels_after_call)
    for jump in (block.jump for block in kernel.flow.blocks if block.jump):
        if jump.position in cut and jump.form.effects & Effect.EXIT and not cut.runs_to_end:
            message = f"this `{jump.form}` ends the thread, which a called function cannot do for its caller"
            yield Hazard(Diagnostic("side-exit", message, jump.span), cut.start, len(kernel.statements))
        for target in jump_targets(kernel.body, jump):
            label = kernel.statements[target.position]
            if jump.position not in cut and first < target.position < last and target.position not in kept:
                yield _hazard("side-entry", "this branch jumps into the middle of the range", jump, label, "lands here")
            elif jump.position in cut and not cut.start <= target.position < cut.continuation:
                hazard = _hazard("side-exit", "this branch jumps out of the range", jump, label, "lands here")
                yield replace(hazard, end=hazard.end - 1) if target.position > jump.position else hazard


def _crossing_carry(cut: Range) -> Iterator[Hazard]:
    # A call neither passes the flag nor preserves it.
    kernel = cut.kernel
    for edge, name in ((cut.start, "start"), (cut.continuation, "end")):
        if not any(i.shape.form.opcode in ("addc", "subc", "madc") for i in kernel.body.instructions):
            return
        if CARRY not in kernel.liveness.before(edge):
            continue
        instructions = kernel.body.instructions
        setters = [i for i in instructions if i.position < edge and i.form.effects & Effect.CARRY_OUT]
        readers = [i for i in instructions if i.form.effects & Effect.CARRY_IN]
        reader = next((i for i in readers if i.position >= edge), readers[0])
        message = f"the carry flag that this reads is live across the range's {name}"
        hazard = _hazard("carry-flag", message, reader, setters[-1] if setters else reader, "set here")
        is_covered = hazard.start >= cut.start and hazard.end <= cut.end  # the flag comes round a loop
        yield replace(hazard, start=0, end=len(kernel.statements)) if is_covered else hazard


def _split_calls(cut: Range) -> Iterator[Hazard]:
    """A call's `.param` variables and prototype must be on the same side as their users.

    A jump table outside may serve a branch inside, since the body gets a copy.
    """
    statements = cut.kernel.statements
    for instruction in cut.kernel.body.instructions:
        if instruction.shape.form.opcode not in ("ld", "st", "call", "brx"):
            continue
        if instruction.shape.form.opcode == "brx" and instruction.position in cut:
            continue
        for position in _companions(instruction):
            if (position in cut) != (instruction.position in cut):
                message = "the range's edge falls between this and a declaration that cannot cross a call"
                yield _hazard("splits-call", message, instruction, statements[position], "declared here")


def _companions(instruction: Instruction) -> Iterator[int]:
    for atom in instruction.atoms:
        if type(atom) is Variable and atom.space == "param" and atom.declared_at >= 0:
            yield atom.declared_at
        elif type(atom) is Target:
            yield from (atom.position, atom.position + 1)
