"""The PTX that stands in for rewritten statements."""

from collections.abc import Iterator

from splicer.plan import Cut, Plan
from splicer.plan.rewrites import Call, Match
from splicer.ptx import Edit, Instruction, is_float
from splicer.support.templates import macros, render


def replacements(plan: Plan) -> dict[Instruction, str]:
    texts = {}
    for rewrite in plan.rewrites:
        for match in rewrite.matches:
            texts[match.instruction] = _replacement(match, rewrite.spec.use)
    return texts


def helper_declarations(plan: Plan) -> Iterator[Edit]:
    """Before the first function that calls any."""
    callers = []
    for rewrite in plan.rewrites:
        callers += [match.function for match in rewrite.matches if isinstance(match.replacement, Call)]
    at = min((function.span.start for function in callers), default=0)
    return (Edit(at, at, render("ptx/extern.ptx.j2", signature=helper.signature)) for helper in plan.helpers)


def rewrite_edits(plan: Plan, rewritten: dict[Instruction, str]) -> Iterator[Edit]:
    """For all but the statements that move into a PTX function with their cut."""
    moved: set[Instruction] = set()
    for cut in plan.cuts:
        if not cut.spec.body.is_native:
            moved.update(cut.range.instructions)
    return (Edit(old.start, old.end, text) for old, text in rewritten.items() if old not in moved)


def _replacement(match: Match, use: str) -> str:
    instruction = match.instruction
    new = match.replacement
    expansions = macros("ptx/expansions.ptx.j2")
    if isinstance(new, Call):
        inner = expansions.call(new.helper.signature, new.inputs, new.outputs, _handles_floats(new.helper))
    else:
        inner = getattr(expansions, new.macro)(**new.values)
    return str(expansions.scope(use, instruction, inner)).rstrip("\n")


def _handles_floats(helper: Cut) -> bool:
    """Whether its result may depend on the float modes. None depends on whether f32 subnormals are kept."""
    form = helper.range.instructions[0].form
    return any(map(is_float, form.types)) or form.opcode in ("sust", "suld")
