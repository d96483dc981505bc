"""Where a range, a run of phases or a line of the old build lies in the new one. Each raises Mismatch if in doubt."""

from collections.abc import Iterable, Sequence

from splicer.analysis.ranges import Range
from splicer.analysis.safety import nearest_safe
from splicer.ptx import Instruction, Label, Register, Statement
from splicer.rebase.alignment import Alignment, Mismatch
from splicer.rebase.value_names import always_copies, is_landmark


def phases_in_new(alignment: Alignment, first: int, last: int) -> tuple[int, int]:
    """The new build's phases that hold the same mma and no others."""
    mmas = [mma for phase in alignment.old.kernel.phases_numbered(first, last) for mma in phase.instructions]
    partners = _partners(alignment, mmas)
    kernel = alignment.new.kernel
    wanted = set(partners)
    numbers = [phase.index for phase in kernel.phases if not wanted.isdisjoint(phase.instructions)]
    bounds = min(numbers), max(numbers)
    _require_only([mma for phase in kernel.phases_numbered(*bounds) for mma in phase.instructions], partners)
    return bounds


def phase_in_new(alignment: Alignment, index: int) -> int:
    """A stage's words follow the order of its phase's mma, so that must hold too."""
    first, last = phases_in_new(alignment, index, index)
    mmas = alignment.old.kernel.phases_numbered(index, index)[0].instructions
    if first != last:
        raise Mismatch(f"the new build splits it into phases {first} to {last}", mmas[0])
    if _partners(alignment, mmas) != alignment.new.kernel.phases_numbered(first, first)[0].instructions:
        raise Mismatch("the new build has its mma in another order", mmas[0])
    return first


def range_in_new(alignment: Alignment, old: Range) -> Range:
    """The safe range that holds the same landmarks and no others, with what it can of the arithmetic at its ends."""
    work = [instruction for instruction in old.instructions if not always_copies(instruction)]
    if not work:
        raise Mismatch("it holds only copies, which have no identity of their own", old.instructions[0])
    marks = [instruction for instruction in work if is_landmark(instruction.form)] or work
    partners = _partners(alignment, marks)
    core = _spanning(alignment, partners)
    before = old.kernel.statements
    statements = alignment.new.kernel.statements
    head = before[old.start : marks[0].position]
    tail = before[marks[-1].position + 1 : old.end]
    start = core.start - _reach(alignment, old, head[::-1], statements[: core.start][::-1])
    end = core.end + _reach(alignment, old, tail, statements[core.end :])
    found = nearest_safe(Range(core.kernel, start, len(statements) if old.runs_to_end else end))
    _require_only([instruction for instruction in found.instructions if is_landmark(instruction.form)], partners)
    return found


def position_in_new(alignment: Alignment, position: int, registers: Sequence[Register]) -> int:
    """The end of the line that does what the one before `position` did, or of a later one that the registers need."""
    old = alignment.old.kernel.statements
    new = alignment.new.kernel.statements
    anchor = next((s for s in reversed(old[:position]) if isinstance(s, Instruction) and not always_copies(s)), None)
    if anchor is None:
        raise Mismatch("nothing is computed before it")
    origins = (origin for register in registers for origin in alignment.old.origins(register, position))
    made = (origin for origin in origins if isinstance(origin, tuple))
    makers = [alignment.partner[i] for i, _ in made if i.position < position and i in alignment.partner]
    (partner,) = _partners(alignment, [anchor])
    trailing = old[anchor.position + 1 : position]
    found = partner.position + 1 + _alike(trailing, new[partner.position + 1 :])
    if _has_label(trailing) != _has_label(new[partner.position + 1 : found]):
        raise Mismatch("it follows a label that the new build does not have there", anchor)
    found = max([found, *(maker.position + 1 for maker in makers)])
    line = new[found - 1].last_line
    return Range.of_lines(alignment.new.kernel, line, line).end


def _partners(alignment: Alignment, instructions: Sequence[Instruction]) -> list[Instruction]:
    for instruction in instructions:
        if instruction not in alignment.partner:
            raise Mismatch(f"the `{instruction.form}` on line {instruction.line} has no certain match", instruction)
    return [alignment.partner[instruction] for instruction in instructions]


def _spanning(alignment: Alignment, instructions: Sequence[Instruction]) -> Range:
    positions = [instruction.position for instruction in instructions]
    return Range(alignment.new.kernel, min(positions), max(positions) + 1)


def _require_only(found: Iterable[Instruction], expected: Iterable[Instruction]) -> None:
    known = set(expected)
    if extra := next((instruction for instruction in found if instruction not in known), None):
        raise Mismatch(f"in the new build it would also take the `{extra.form}` on line {extra.line}", extra)


def _reach(alignment: Alignment, old: Range, margin: Sequence[Statement], outwards: Sequence[Statement]) -> int:
    """How many of the statements beside the new landmarks belong with them, as `margin` did with the old."""
    taken = 0
    for count, statement in enumerate(outwards, 1):
        if isinstance(statement, Instruction):
            partner = alignment.partner.get(statement)
            if is_landmark(statement.form) or (partner and partner.position not in old):
                break
            taken = count if partner else taken
    # Past the last instruction that has an identity come copies, labels and braces.
    known = (count for count, s in enumerate(margin, 1) if isinstance(s, Instruction) and not always_copies(s))
    return taken + _alike(margin[max(known, default=0) :], outwards[taken:])


def _alike(old: Sequence[Statement], new: Sequence[Statement]) -> int:
    """How many statements at the start are of the same kinds, where `old` has no instructions but copies."""
    for count, (before, after) in enumerate(zip(old, new, strict=False)):
        if type(before) is not type(after) or (isinstance(after, Instruction) and not always_copies(after)):
            return count
    return min(len(old), len(new))


def _has_label(statements: Sequence[Statement]) -> bool:
    return any(isinstance(statement, Label) for statement in statements)
