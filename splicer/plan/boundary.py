"""Whether a cut's boundary costs more than the cut saves.

Translation pays to move every word of every mma fragment between lanes. A cut saves that only for the fragments that
it makes and uses itself, and pays about the same for each word that crosses the call and differs between lanes.
"""

from collections.abc import Iterable, Iterator

from splicer.analysis.phases import Mma
from splicer.analysis.ranges import Range
from splicer.analysis.safety import nearest_safe
from splicer.plan.cut import Cut, Facts
from splicer.ptx import Instruction, Operand
from splicer.ptx.matrices import is_mma
from splicer.support.errors import Diagnostic


def boundary_warnings(cut: Cut) -> Iterator[Diagnostic]:
    if not cut.spec.body.is_native or not cut.range.mma_count or _pays(cut.facts, cut.range):
        return
    crossing = _crossing_words(cut.facts, cut.range)
    kept = _kept_words(cut.range)
    message = (
        f"the boundary of `{cut.name}` may cost more than the cut saves: {crossing} words change lanes at each call, "
        f"and only {kept} fragment words stay inside"
    )
    better = next((text for text, wider in _wider_ranges(cut.range) if _is_better(cut, wider)), None)
    key = "phases" if cut.spec.phases else "lines"
    yield Diagnostic("costly-boundary", message, cut.spec.table.span(key), better and f"a better range is {better}")


def _is_better(cut: Cut, wider: Range) -> bool:
    return _pays(cut.facts, wider) and not cut.facts.obstacles(wider, is_generated=cut.spec.is_generated)


def _pays(facts: Facts, cut: Range) -> bool:
    # A large cut's last few mma usually settle it, and spare the analyses that an exact count needs.
    crossing = {*cut.live_in, *cut.live_out}
    at_most = sum(register.words for register in (*cut.live_in, *cut.live_out))
    factors: set[Operand] = set()
    for mma in _mmas(reversed(cut.instructions)):
        factors |= {*mma.a, *mma.b} - crossing
        if len(factors) >= at_most:
            return True
    return _crossing_words(facts, cut) <= _kept_words(cut)


def _mmas(instructions: Iterable[Instruction]) -> Iterator[Mma]:
    return (Mma.of(instruction) for instruction in instructions if is_mma(instruction.form))


def _kept_words(cut: Range) -> int:
    factors: set[Operand] = set()
    sums_in: set[Operand] = set()
    sums_out: set[Operand] = set()
    for mma in _mmas(cut.instructions):
        factors.update(mma.a, mma.b)
        sums_in.update(mma.c)
        sums_out.update(mma.d)
    # A result that goes straight on to the next mma of its chain is never moved, even by translation.
    ends = sums_in ^ sums_out
    return len((factors | ends) - {*cut.live_in, *cut.live_out})


def _crossing_words(facts: Facts, cut: Range) -> int:
    words = 0
    for registers, position in ((cut.live_in, cut.instructions[0].position), (cut.live_out, cut.continuation)):
        for register in registers:
            if not facts.uniformity.is_uniform(register) and not facts.invariants.of(register, position):
                words += register.words
    return words


def _wider_ranges(cut: Range) -> Iterator[tuple[str, Range]]:
    count = len(cut.kernel.phases)
    held = [phase.index for phase in cut.phases]
    neighbours = (max(1, min(held) - 1), min(count, max(held) + 1))
    for first, last in dict.fromkeys([neighbours, (1, count)]):
        yield f"phases = [{first}, {last}]", nearest_safe(Range.of_phases(cut.kernel, first, last))
    yield "whole = true", Range.whole(cut.kernel)
