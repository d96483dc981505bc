"""Whether a cut's lanes may be renamed."""

from dataclasses import dataclass

from splicer.analysis.ranges import Range
from splicer.analysis.uniformity import SHAPE_HINT, Uniformity
from splicer.numerics.wmma_kinds import takes_wmma
from splicer.plan.cut import Cut, Facts
from splicer.ptx import Effect, Instruction
from splicer.ptx.matrices import matrix_form
from splicer.recipe.bodies import Generated
from splicer.support.errors import Diagnostic

_WHOLE_WARPS = (64, 2, 2)  # stands for any block whose rows are whole warps


@dataclass(frozen=True)
class LaneChoice:
    """`name` is "renamed", "gathered", or "unchanged" for a body with no WMMA. `notes` warn of a fallback."""

    name: str
    notes: tuple[Diagnostic, ...] = ()


def choose_lanes(cut: Cut) -> LaneChoice:
    if not _has_wmma(cut.range):
        return LaneChoice("unchanged")
    if cut.spec.body == Generated(gathers=True):
        return LaneChoice("gathered")
    doubt = _doubt(cut.range, cut.facts.uniformity)
    if doubt is None:
        return LaneChoice("renamed")
    message = f"`{cut.name}` falls back to gathering fragments for each mma, which is slower"
    span = cut.range.instructions[0].span
    if lasting := lasting_doubt(cut.range, cut.facts):
        return LaneChoice("gathered", (Diagnostic("gathered", f"{message}: {lasting}", span),))
    message += ", only because the block's shape is unknown, so that a warp may be partial"
    return LaneChoice("gathered", (Diagnostic("gathered", message, span, SHAPE_HINT),))


def _has_wmma(cut: Range) -> bool:
    called = (instruction for function in cut.functions for instruction in function.body.instructions)
    forms = (matrix_form(instruction.form) for instruction in (*cut.instructions, *called))
    return any(form is not None and takes_wmma(form) for form in forms)


def lasting_doubt(cut: Range, facts: Facts) -> str | None:
    """Why lanes cannot be renamed, leaving aside what would pass if the block's shape were known."""
    doubt = _doubt(cut, facts.uniformity)
    if doubt and facts.shape is None:
        return _doubt(cut, Uniformity(facts.kernel, _WHOLE_WARPS))
    return doubt


def _doubt(cut: Range, uniformity: Uniformity) -> str | None:
    doubt = uniformity.doubt_about_full_warps(cut)
    return doubt or _shared_locals(cut) or _ids_in_callees(cut)


def _ids_in_callees(cut: Range) -> str | None:
    """A renamed lane gets its thread's id from another lane, which a call under divergence may lack."""
    for function in cut.functions:
        for instruction in function.body.instructions:
            if any(str(atom).startswith("%tid") for atom in instruction.atoms):
                return f"it calls `{function.name}`, which reads %tid"
    return None


def _shared_locals(cut: Range) -> str | None:
    """Local memory stays with the hardware lane, whichever thread that plays."""
    kernel = cut.kernel
    arrays = {variable for variable in kernel.body.variables if variable.space == "local"}
    if not arrays or not any(map(_may_touch_locals, cut.instructions)):
        return None
    outside = (instruction for instruction in kernel.body.instructions if instruction.position not in cut)
    is_shared = any(map(_may_touch_locals, outside))
    return "it shares local memory with the code that survives" if is_shared else None


def _may_touch_locals(instruction: Instruction) -> bool:
    form = instruction.form
    is_access = form.opcode in ("ld", "st") and form.space in ("local", "generic")
    return is_access or bool(form.effects & Effect.CALL)
