"""The four rewrites: the statements that concern each, and what it does with one."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

from splicer.analysis.kernel import Kernel
from splicer.plan.rewrites.logic import logic_steps
from splicer.plan.rewrites.model import Expansion
from splicer.plan.rewrites.rounding import round_to_integer
from splicer.ptx import Form, Immediate, Instruction, Special, elements

WARP_ID = Special("%warpid")
# Shape, then the types of D, A, B and C.
_UPSTREAM_MMA = ("m16n8k16 f32 f16 f16 f32", "m16n8k16 f32 bf16 bf16 f32", "m16n8k32 s32 s8 s8 s32")
_FP8 = ("e4m3x2", "e5m2x2")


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
    """Whether stock ZLUDA is known to refuse it."""
    form = instruction.shape.form
    return _is_refused(form) or (form.opcode in ("mov", "cvt") and WARP_ID in instruction.atoms)


@cache
def _is_refused(form: Form) -> bool:
    match form.opcode, form.types:
        case "mma", types:
            shape = next((word for word in form.modifiers if word[0] == "m" and word[1:2].isdigit()), "")
            return " ".join([shape, *types]) not in _UPSTREAM_MMA
        case "cvt", (result, source) if result in _FP8 or source in _FP8:
            return source == "f16x2" or "relu" in form
        case "tex", types:
            return bool(form.pick("base", "level", "grad")) or types[:1] in (("f16",), ("f16x2",))
        case "ex2" | "tanh", types:
            return types == ("f16x2",)
    return form.opcode in ("sust", "suld", "suq", "tld4", "movmatrix", "lop3")


def _for_upstream(instruction: Instruction, kernel: Kernel) -> Ruling:
    form = instruction.form
    operands = instruction.operands
    if form.opcode in ("mov", "cvt") and WARP_ID in instruction.atoms:
        return Expansion("warp_id", {"form": form, "operands": operands, "special": WARP_ID})
    if form.opcode in ("ex2", "tanh") and len(operands) == 2:
        scalar = form.text.replace(".f16x2", ".f16")
        return Expansion("by_halves", {"form": scalar, "result": operands[0], "source": operands[1]})
    if form.opcode in ("lop3", "ex2", "tanh"):
        return _logic(instruction)
    return Use.HELPER


def _logic(instruction: Instruction) -> Ruling:
    operands = instruction.operands
    combine = instruction.form.pick("and", "or")
    if len(operands) != (6 if combine else 5) or not isinstance(table := operands[4], Immediate):
        return "its operands are not those of the ISA"
    results = elements(operands[0])
    values = {"result": results[0], "sources": operands[1:4], "steps": logic_steps(table.value & 0xFF)}
    return Expansion("logic", {**values, "test": combine and (combine, results[-1], operands[5])})


def _e4m3(instruction: Instruction, kernel: Kernel) -> Ruling:
    return Use.HELPER if "f16x2" in instruction.form.types else "it does not convert from or to f16x2"


def _is_rounded_add(instruction: Instruction) -> bool:
    return instruction.form.opcode == "add" and instruction.form.rounding == "rz"


# Where two concern one statement, the earlier has the first try.
RULES = {
    "surface-stores": Rule(lambda i: i.form.opcode == "sust", lambda instruction, kernel: Use.HELPER),
    "e4m3": Rule(lambda i: i.form.opcode == "cvt" and "e4m3x2" in i.form.types, _e4m3),
    "roundf": Rule(_is_rounded_add, round_to_integer, whole_module=True),
    "upstream": Rule(is_refused_upstream, _for_upstream, whole_module=True),
}
