"""How ZLUDA chooses a kernel's float modes.

PTX gives each instruction its own rounding and its own treatment of subnormals. An AMD wave has four modes, which hold
for all. ZLUDA collects what each instruction asks for. If all agree, the kernel starts in those modes, and flushes
subnormals if nothing asked. If any two differ, it switches as it runs, and compiles the whole module as strict-FP.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cache

from splicer.plan.cut import Cut
from splicer.ptx import TYPE_BITS, Form, is_float
from splicer.recipe.bodies import Generated

KEPT = "kept"
FLUSHED = "flushed"
NEAREST = "rn"


class FloatMode(Enum):
    F32_SUBNORMALS = "f32 subnormals"
    OTHER_SUBNORMALS = "f16 and f64 subnormals"
    F32_ROUNDING = "f32 rounding"
    OTHER_ROUNDING = "f16 and f64 rounding"


ROUNDING_MODES = frozenset([FloatMode.F32_ROUNDING, FloatMode.OTHER_ROUNDING])


@dataclass(frozen=True)
class Demand:
    mode: FloatMode
    value: str  # KEPT, FLUSHED, or a rounding modifier

    @property
    def is_ieee(self) -> bool:
        """Whether it asks for what bodies are compiled to expect."""
        return self.value in (KEPT, NEAREST)


_ARITHMETIC = ("add", "sub", "mul", "fma", "mad", "div")
_COMPARISONS = ("min", "max", "set", "setp")
_FUNCTIONS = ("rcp", "sqrt", "rsqrt", "ex2", "lg2")
_OTHERS = ("sin", "cos", "tanh", "cvt", "mma", "wmma", "atom", "red", "slct", "testp")
_COMPUTING = frozenset([*_ARITHMETIC, *_COMPARISONS, *_FUNCTIONS, *_OTHERS])


def ieee_demand(mode: FloatMode) -> Demand:
    return Demand(mode, NEAREST if mode in ROUNDING_MODES else KEPT)


def disputed_modes(demands: Iterable[Demand]) -> set[FloatMode]:
    """Those that a kernel with these demands would have to switch."""
    seen: dict[FloatMode, Demand] = {}
    return {demand.mode for demand in demands if seen.setdefault(demand.mode, demand) != demand}


@cache
def demands_of(form: Form) -> frozenset[Demand]:
    """What ZLUDA takes the form to ask for. That is less than its result depends on: see `modes_used`."""
    if not any(map(is_float, form.types)):
        return frozenset()
    if form.opcode == "cvt":
        return frozenset(_conversion_demands(form))
    operand_type = form.types[-1]
    subnormals, rounding = _modes_of(operand_type)
    written = Demand(subnormals, FLUSHED if "ftz" in form else KEPT)
    rounded = Demand(rounding, form.rounding or NEAREST)
    if form.opcode in ("div", "rcp") and form.rounding:  # its first steps run in IEEE modes, and its last as written
        return frozenset([written, rounded, ieee_demand(subnormals), ieee_demand(rounding)])
    if form.opcode in _FUNCTIONS and "approx" in form:  # AMD's instruction flushes in any mode
        return frozenset([] if "ftz" in form else [written])
    if form.opcode in _FUNCTIONS:
        return frozenset([written, rounded])
    if form.opcode in ("sin", "cos", "tanh"):
        return frozenset([written])
    found = [rounded] if form.opcode in _ARITHMETIC else []
    if form.opcode in (*_ARITHMETIC, *_COMPARISONS) and _may_have_ftz(form):
        found.append(written)
    return frozenset(found)


def _may_have_ftz(form: Form) -> bool:
    """ZLUDA learns of subnormals only from forms in which its parser knows `.ftz`."""
    operand_type = form.types[-1]
    if "ftz" in form or operand_type == "f32":
        return True
    if form.opcode in ("set", "setp") or (form.opcode, operand_type) == ("fma", "f16x2"):
        return False
    return operand_type in ("f16", "f16x2")


def _conversion_demands(form: Form) -> list[Demand]:
    result_type, source_type = form.types[0], form.types[-1]
    if not is_float(source_type):
        return [Demand(_modes_of(result_type)[1], form.rounding or NEAREST)]
    is_narrowing = is_float(result_type) and _element_bits(result_type) < _element_bits(source_type)
    found = []
    for name in filter(is_float, form.types):
        is_flushed = name == "f32" and "ftz" in form and not is_narrowing
        found.append(Demand(_modes_of(name)[0], FLUSHED if is_flushed else KEPT))
    if is_narrowing:
        found += [Demand(mode, form.rounding or NEAREST) for mode in ROUNDING_MODES]
    return found


def _element_bits(type_name: str) -> int:
    return TYPE_BITS[type_name] // 2 if type_name.endswith("x2") else TYPE_BITS[type_name]


def _modes_of(type_name: str) -> tuple[FloatMode, FloatMode]:
    if type_name == "f32":
        return FloatMode.F32_SUBNORMALS, FloatMode.F32_ROUNDING
    return FloatMode.OTHER_SUBNORMALS, FloatMode.OTHER_ROUNDING


@cache
def modes_used(form: Form) -> frozenset[FloatMode]:
    """The modes that must be IEEE's for native code to compute the form rightly. Such code does its own flushing."""
    if form.opcode in ("sust", "suld"):
        return ROUNDING_MODES | {FloatMode.OTHER_SUBNORMALS}
    floats = set(filter(is_float, form.types))
    if not floats or form.opcode not in (*_COMPUTING, "tex"):
        return frozenset()
    modes = set(ROUNDING_MODES)
    if floats != {"f32"} or form.opcode == "wmma":  # whose f16 factors go unsaid
        modes.add(FloatMode.OTHER_SUBNORMALS)
    # bf16 has f32's range, and is computed in it. To f16 and FP8, an f32 subnormal is zero anyway.
    meets_narrow_range = form.opcode in ("cvt", "tex") and not floats <= {"f32", "f64", "tf32", "bf16", "bf16x2"}
    if "ftz" not in form and not meets_narrow_range and floats & {"f32", "tf32", "bf16", "bf16x2"}:
        modes.add(FloatMode.F32_SUBNORMALS)
    return frozenset(modes)


def modes_of_body(cut: Cut) -> set[FloatMode]:
    """Those that its native body relies on. Nothing is known of one that the lifter did not write."""
    if not cut.spec.body.is_native:
        return set()
    if not isinstance(cut.spec.body, Generated):
        return set(FloatMode)
    modes: set[FloatMode] = set()
    for form in cut.range.forms:
        modes |= modes_used(form)
    for function in cut.range.functions:
        for instruction in function.body.instructions:
            modes |= modes_used(instruction.form)
    return modes
