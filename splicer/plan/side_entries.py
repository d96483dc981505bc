"""Branches into the middle of a cut whose body was written for d4r.

Such a body's arguments are fixed, and may be computed only after the branch, so the range cannot be widened to hold
it. The label moves to an edge of the call site instead. d4r always moves it past the call, which drops whatever the
range still does after the label. Here it goes there only if that is nothing, and otherwise in front of the call.
"""

from collections.abc import Iterator
from dataclasses import replace

from splicer.analysis.flow import reach
from splicer.analysis.liveness import CARRY
from splicer.analysis.ranges import Range
from splicer.plan.cut import Cut, Facts
from splicer.ptx import Effect, Instruction, Register
from splicer.recipe import CutSpec
from splicer.support.errors import Diagnostic

_HARMLESS = Effect.LOAD | Effect.BRANCH | Effect.EXIT | Effect.CARRY_IN | Effect.CARRY_OUT


def with_side_entries(cut: Range, spec: CutSpec, facts: Facts) -> Range:
    """The range, with each label that it is entered at sent to one side of the call."""
    recomputed = set()
    if spec.live_out is not None:
        unlisted = (register for register in cut.live_out if register.name not in spec.live_out)
        recomputed = {register for register in unlisted if facts.invariants.of(register, cut.continuation)}
    results = set(cut.live_out) - recomputed
    calling = []
    skipping = []
    for label in dict.fromkeys(label for _, label in cut.side_entries):
        if CARRY in cut.kernel.liveness.before(label):  # no call keeps it, so the branch stays a hazard
            continue
        if _first_work(cut, label, results):
            calling.append(label)
        else:
            skipping.append(label)
    return replace(cut, labels_before_call=tuple(calling), labels_after_call=tuple(skipping))


def side_entry_warnings(cut: Cut) -> Iterator[Diagnostic]:
    """The body must be written for these threads, which only `verify` can show."""
    span = cut.range
    definitions = span.kernel.definitions
    for jump, label in span.side_entries:
        work = _first_work(span, label, set(span.live_out) - cut.recomputed_out.keys())
        if label not in span.labels_before_call or work is None:
            continue
        message = f"threads that take this branch call `{cut.name}` too, since the range still has work for them"
        hint = f"the body must tell them by their ids, and start them at line {span.kernel.statements[label].line}"
        written = definitions.written_by_now(cut.live_in, jump.position)
        if unset := [register for register in cut.live_in if register not in written]:
            hint += f"; {len(unset)} of its arguments, from {unset[0]} on, hold no value for them"
        yield Diagnostic("side-entry-calls", message, jump.span, hint, ((work.span, "such as this"),))


def _first_work(cut: Range, label: int, results: set[Register]) -> Instruction | None:
    """What a thread that enters at the label would lose if it went past the call."""
    flow = cut.kernel.flow
    blocks = reach([flow.block_at(label)], lambda block: [after for after in block.successors if after.start in cut])
    for instruction in cut.instructions:
        is_work = instruction.form.effects & ~_HARMLESS or not results.isdisjoint(instruction.writes)
        if is_work and flow.block_at(instruction.position) in blocks:
            return instruction
    return None
