"""The video instructions: arithmetic on chosen bytes and halves of words."""

from collections.abc import Sequence

from splicer.ir.graph import Value
from splicer.ir.ops import TYPE_OF_WIDTH, Type
from splicer.ptx import Form, Instruction, Modified, Operand, is_signed
from splicer.translate.common import Translator, chosen, wrong_count
from splicer.translate.thread import Thread, Untranslatable

_RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")
# The width and the number of the part that a scalar instruction's selector names.
_PARTS = {"": (32, 0), "h0": (16, 0), "h1": (16, 1), "b0": (8, 0), "b1": (8, 1), "b2": (8, 2), "b3": (8, 3)}
_SHIFTER_BITS = 34


def _selector(operand: Operand) -> str:
    return operand.selector if isinstance(operand, Modified) else ""


def _register(operand: Operand) -> Operand:
    return operand.inner if isinstance(operand, Modified) and operand.selector else operand


def _part(thread: Thread, word: Value, bits: int, index: int, ptx_type: str, holder: Type) -> Value:
    """As a signed number, in a `holder` that has room for any result."""
    part = thread.resize(thread.shift_right(word, bits * index), TYPE_OF_WIDTH[bits])
    return thread.resize(part, holder, is_signed=is_signed(ptx_type))


def _extreme(thread: Thread, operator: str, x: Value, y: Value) -> Value:
    return thread.select(thread.compare("lt" if operator == "min" else "gt", x, y, is_signed=True), x, y)


def _shifted(thread: Thread, form: Form, x: Value, y: Value) -> Value:
    count = thread.resize(y, Type.U32)
    if "clamp" in form:
        count = thread.select(thread.compare("lt", count, thread.constant(32)), count, thread.constant(32))
    else:
        count = thread.binary("and", count, thread.constant(31))
    if form.opcode == "vshr":
        return thread.library("shift_right", ["s64"], [x, count], Type.U64)
    spare = 64 - _SHIFTER_BITS
    moved = thread.library("shift_left", ["u64"], [x, count], Type.U64)
    return thread.shift_right(thread.shift_left(moved, spare), spare, is_signed=True)


def _exact(thread: Thread, form: Form, x: Value, y: Value) -> Value:
    match operator := form.opcode[1:].rstrip("24"):
        case "add" | "sub":
            return thread.binary(operator, x, y)
        case "min" | "max":
            return _extreme(thread, operator, x, y)
        case "absdiff":
            return thread.binary("sub", _extreme(thread, "max", x, y), _extreme(thread, "min", x, y))
        case "avrg":  # a half rounds away from zero
            total = thread.binary("add", x, y)
            is_positive = thread.compare("ge", total, thread.constant(0, x.type), is_signed=True)
            return thread.shift_right(
                thread.binary("add", total, thread.resize(is_positive, x.type)), 1, is_signed=True
            )
        case "set":
            return thread.resize(thread.compare(chosen(form, _RELATIONS), x, y, is_signed=True), x.type)
    return _shifted(thread, form, x, y)


def _result(thread: Thread, form: Form, x: Value, y: Value, bits: int) -> Value:
    value = _exact(thread, form, x, y)
    if "sat" not in form:
        return value
    least = -(1 << bits - 1) if is_signed(form.types[0]) else 0
    value = _extreme(thread, "max", value, thread.constant(least, x.type))
    return _extreme(thread, "min", value, thread.constant(least + (1 << bits) - 1, x.type))


def _on_one_part(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    target, *sources = instruction.operands
    second_step = form.pick("add", "min", "max")
    if _selector(target) or (form.opcode in ("vadd", "vsub") and form.pick("sat", "min", "max")):
        raise Untranslatable("an H100 does not do what the PTX ISA says for it, so it has no one right result")
    if second_step and len(sources) < 3:
        raise wrong_count(instruction.operands)
    parts = []
    for source, ptx_type in zip(sources[:2], form.types[-2:], strict=True):
        if _selector(source) not in _PARTS:
            raise Untranslatable(f"`{source}` names no byte or half")
        word = thread.read(_register(source), "b32")
        parts.append(_part(thread, word, *_PARTS[_selector(source)], ptx_type, Type.U64))
    value = _result(thread, form, parts[0], parts[1], 32)
    if second_step:
        is_c_signed = form.opcode != "vset" and is_signed(form.types[0])
        c = thread.resize(thread.read(sources[2], "b32"), Type.U64, is_signed=is_c_signed)
        value = thread.binary("add", value, c) if second_step == "add" else _extreme(thread, second_step, value, c)
    thread.write(target, thread.resize(value, Type.U32))


def _numbers(operand: Operand, default: range, limit: int) -> Sequence[int]:
    """Those that its selector names, from the right."""
    digits = _selector(operand)[1:]
    if not set(digits) <= set(map(str, range(limit))):
        raise Untranslatable(f"`{operand}` names a part that is not there")
    return [int(digit) for digit in reversed(digits)] or default


def _on_each_part(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    target, a, b, c = instruction.operands
    count = int(form.opcode[-1])
    bits = 32 // count
    words = [thread.read(_register(source), "b32") for source in (a, b)]
    picks = [_numbers(a, range(count), 2 * count), _numbers(b, range(count, 2 * count), 2 * count)]
    if any(len(pick) != count for pick in picks):
        raise Untranslatable(f"a selector does not name {count} parts")
    total = thread.read(c, "b32")
    for place in _numbers(target, range(count), count):
        parts = []
        for pick, ptx_type in zip(picks, form.types[-2:], strict=True):
            word, index = divmod(pick[place], count)
            parts.append(_part(thread, words[word], bits, index, ptx_type, Type.U32))
        value = _result(thread, form, parts[0], parts[1], bits)
        if "add" not in form:
            field = (1 << bits) - 1 << bits * place
            value = thread.binary("and", thread.shift_left(value, bits * place), thread.constant(field))
            total = thread.binary("and", total, thread.constant(~field))
        total = thread.binary("add", total, value)
    thread.write(_register(target), total)


_TWO_TYPES = r"[us]32\.[us]32"
_THREE_TYPES = rf"[us]32\.{_TWO_TYPES}"
_COMPARING = " ".join(_RELATIONS)
_SCALAR = ("vadd", "vsub", "vabsdiff", "vmin", "vmax")
TRANSLATORS = {
    **dict.fromkeys(_SCALAR, Translator(_on_one_part, [3, 4], _THREE_TYPES, "sat add min max")),
    **dict.fromkeys(["vshl", "vshr"], Translator(_on_one_part, [3, 4], _THREE_TYPES, "sat clamp wrap add min max")),
    "vset": Translator(_on_one_part, [3, 4], _TWO_TYPES, f"{_COMPARING} add min max"),
    **dict.fromkeys(["vset2", "vset4"], Translator(_on_each_part, [4], _TWO_TYPES, f"{_COMPARING} add")),
    **dict.fromkeys(
        [f"{opcode}{count}" for opcode in (*_SCALAR, "vavrg") for count in (2, 4)],
        Translator(_on_each_part, [4], _THREE_TYPES, "sat add"),
    ),
}
