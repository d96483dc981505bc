"""The rewrites: the statements that concern each, and what it does with one."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from splicer.analysis.kernel import Kernel
from splicer.plan.float_modes import demands_of
from splicer.plan.rewrites.logic import logic_steps
from splicer.plan.rewrites.model import Expansion
from splicer.plan.rewrites.rounding import round_to_integer
from splicer.plan.rewrites.stock import objection_to, objection_to_meaning, takes_address_in_steps
from splicer.ptx import Immediate, Instruction, Offset, Special, elements, form_of

WARP_ID = Special("%warpid")
FLOAT_MODES = "float-modes"
UPSTREAM = "upstream"


class Use(Enum):
    HELPER = auto()


Ruling = Expansion | Use | str  # a string is the reason for leaving the statement


@dataclass(frozen=True)
class Rule:
    """What one function does to the whole module, as ZLUDA compiles it, a `whole_module` rule undoes in all."""

    concerns: Callable[[Instruction], bool]
    apply: Callable[[Instruction, Kernel], Ruling]
    whole_module: bool = False


def is_refused_upstream(instruction: Instruction) -> bool:
    """Whether stock ZLUDA refuses or mistranslates it."""
    return objection_to(instruction) is not None


def _for_upstream(instruction: Instruction, kernel: Kernel) -> Ruling:
    form, operands = instruction.form, instruction.operands
    if form.opcode in ("mov", "cvt") and WARP_ID in instruction.atoms:
        return Expansion("warp_id", {"form": form, "operands": operands, "special": WARP_ID})
    if form.opcode == "lop3":
        return _logic(instruction)
    if form.opcode in ("prefetch", "prefetchu"):
        return Expansion("nothing", {})
    if takes_address_in_steps(instruction):
        result, source = operands
        variable, offset = (source.base, source.offset) if isinstance(source, Offset) else (source, 0)
        return Expansion("address", {"form": form, "result": result, "variable": variable, "offset": offset})
    return _respelled(instruction) or Use.HELPER


def _respelled(instruction: Instruction) -> Expansion | None:
    """The statement in the standard spelling and without its cache hints, if that is all it takes."""
    form, operands = instruction.form, instruction.operands
    if form.opcode in ("ld", "st", "atom", "cp"):
        if "L2::cache_hint" in form:
            operands = operands[:-1]
        kept = [modifier for modifier in form.modifiers if not modifier.startswith(("L1::", "L2::"))]
        form = form_of(".".join([form.opcode, *kept]))
    if objection_to_meaning(instruction, form):
        return None
    return Expansion("respelled", {"form": form, "operands": operands}, float_form=form)


def _logic(instruction: Instruction) -> Ruling:
    operands, combine = instruction.operands, instruction.form.pick("and", "or")
    if len(operands) != (6 if combine else 5) or not isinstance(table := operands[4], Immediate):
        return "its operands are not those of the ISA"
    results = elements(operands[0])
    values = {"result": results[0], "sources": operands[1:4], "steps": logic_steps(table.value & 0xFF)}
    return Expansion("logic", {**values, "test": combine and (combine, results[-1], operands[5])})


def _e4m3(instruction: Instruction, kernel: Kernel) -> Ruling:
    return Use.HELPER if "f16x2" in instruction.form.types else "it does not convert from or to f16x2"


def _is_rounded_add(instruction: Instruction) -> bool:
    return instruction.form.opcode == "add" and instruction.form.rounding == "rz"


def _asks_for_other_mode(instruction: Instruction) -> bool:
    return not all(demand.is_ieee for demand in demands_of(instruction.form))


def _helper(instruction: Instruction, kernel: Kernel) -> Ruling:
    return Use.HELPER


# Where two concern one statement, the earlier has the first try.
RULES = {
    "surface-stores": Rule(lambda i: i.form.opcode == "sust", _helper),
    "e4m3": Rule(lambda i: i.form.opcode == "cvt" and "e4m3x2" in i.form.types, _e4m3),
    "roundf": Rule(_is_rounded_add, round_to_integer, whole_module=True),
    FLOAT_MODES: Rule(_asks_for_other_mode, _helper, whole_module=True),
    UPSTREAM: Rule(is_refused_upstream, _for_upstream, whole_module=True),
}
