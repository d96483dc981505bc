"""The video instructions: arithmetic on chosen bytes and halves of words."""

from collections.abc import Callable, Sequence
from functools import cache

from splicer.ptx import Form, Instruction, Modified
from splicer.run.cpu.builder import BadOperands, Builder, Emit, Unsupported
from splicer.run.cpu.forms.registry import PerLane, choice, handles, operands_of, types_of

_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPERATIONS = {
    "vadd": "({x} + {y})",
    "vsub": "({x} - {y})",
    "vabsdiff": "__builtin_llabs({x} - {y})",
    "vmin": "MIN({x}, {y})",
    "vmax": "MAX({x}, {y})",
    "vavrg": "(({x} + {y} + ({x} + {y} >= 0)) >> 1)",
    "vshl": "(({x} << {y}) << 30 >> 30)",  # the unit works in 34 bits
    "vshr": "({x} >> {y})",
}
_SECOND_STEPS = {"add": "{0} + {1}", "min": "MIN({0}, {1})", "max": "MAX({0}, {1})"}
_MODIFIERS = " ".join(["u32 s32 sat clamp wrap", *_COMPARISONS, *_SECOND_STEPS])
_SCALAR_PARTS = {"": (32, 0), "h0": (16, 0), "h1": (16, 16), **{f"b{index}": (8, 8 * index) for index in range(4)}}


def _types(form: Form) -> Sequence[str]:
    """Of d, a and b."""
    return ("u32", *types_of(form, 2)) if form.opcode.startswith("vset") else types_of(form, 3)


def _part(word: str, type_name: str, bits: int, shift: int) -> str:
    return f"(s64)({type_name[0]}{bits})({word} >> {shift})"


def _operation(form: Form, x: str, y: str, bits: int) -> str:
    if form.opcode.startswith("vset"):
        return f"(s64)({x} {_COMPARISONS[choice(form, *_COMPARISONS)]} {y})"
    if form.opcode in ("vshl", "vshr"):
        y = f"MIN({y}, 32)" if "clamp" in form else f"({y} & 31)"
    result = _OPERATIONS[form.opcode.rstrip("24")].format(x=x, y=y)
    least = -(1 << bits - 1) if form.types[0] == "s32" else 0
    return f"clamp({result}, {least}, {least + (1 << bits) - 1})" if "sat" in form else result


def _merged(value: str, bits: int, shift: int, into: str) -> str:
    return f"blend({(1 << bits) - 1 << shift}u, {value} << {shift}, {into})"


def _scalar(form: Form, selectors: Sequence[str]) -> str:
    if not _SCALAR_PARTS.keys() >= set(selectors):
        raise BadOperands("a selector is one of .b0 to .b3, .h0 and .h1")
    # For these an H100 does not do what the PTX ISA says, so there is no one right result.
    if selectors[0]:
        raise Unsupported("a selector on its destination")
    if form.opcode in ("vadd", "vsub") and form.pick("sat", "min", "max"):
        raise Unsupported
    d_type, a_type, b_type = _types(form)
    a, b = (_SCALAR_PARTS[selector] for selector in selectors[1:3])
    result = _operation(form, _part("a", a_type, *a), _part("b", b_type, *b), 32)
    if second := form.pick(*_SECOND_STEPS):
        return _SECOND_STEPS[second].format(result, _part("c", d_type, 32, 0))
    return result


def _simd(form: Form, selectors: Sequence[str]) -> str:
    count = int(form.opcode[-1])
    bits = 32 // count
    defaults = (range(count), range(count), range(count, 2 * count))
    if not all(selector[1:].isdecimal() for selector in selectors if selector):
        raise BadOperands("a selector is a letter and digits, such as .b3210")
    written, a, b = ([*map(int, text[:0:-1])] or [*default] for text, default in zip(selectors, defaults, strict=False))
    if len(a) != count or len(b) != count or max(a + b) >= 2 * count or max(written) >= count:
        raise BadOperands(f"a selector names {count} of the {2 * count} parts")
    _, a_type, b_type = _types(form)
    result = "c"
    for lane in written:
        x, y = (_part("wide(a, b)", name, bits, bits * parts[lane]) for name, parts in ((a_type, a), (b_type, b)))
        value = _operation(form, x, y, bits)
        result = f"{result} + {value}" if "add" in form else _merged(value, bits, bits * lane, result)
    return result


def _with_selectors(form: Form, expression: Callable[[Form, Sequence[str]], str]) -> Emit:
    @cache
    def lanes(selectors: tuple[str, ...]) -> PerLane:
        return PerLane([("b32", expression(form, selectors))], ["b32"] * (len(selectors) - 1))

    def emit(builder: Builder, instruction: Instruction) -> None:
        operands = operands_of(instruction, 3, 4)
        selectors = tuple(item.selector if isinstance(item, Modified) else "" for item in operands)
        if len(operands) == 3 and (expression is _simd or form.pick(*_SECOND_STEPS)):
            raise BadOperands("it takes 4, not 3")
        destination, *sources = (item.inner if isinstance(item, Modified) else item for item in operands)
        lanes(selectors).emit(builder, [destination], sources)

    return emit


@handles("vadd vsub vabsdiff vmin vmax vshl vshr vset", _MODIFIERS)
def _on_one_part(form: Form, _: str) -> Emit:
    return _with_selectors(form, _scalar)


@handles("vadd2 vsub2 vavrg2 vabsdiff2 vmin2 vmax2 vset2 vadd4 vsub4 vavrg4 vabsdiff4 vmin4 vmax4 vset4", _MODIFIERS)
def _on_each_part(form: Form, _: str) -> Emit:
    return _with_selectors(form, _simd)
