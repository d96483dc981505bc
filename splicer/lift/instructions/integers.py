"""Integer arithmetic, logic and comparison."""

import operator
from collections.abc import Callable

from splicer.analysis.liveness import CARRY
from splicer.lift.graph import Value
from splicer.lift.instructions.common import allow, call, combined, flag, integer_type, truth, write_predicates
from splicer.lift.operations import as_signed
from splicer.lift.thread import Thread, Unsupported
from splicer.ptx import Form, Instruction, is_signed

Compute = Callable[[Thread, Form, list[Value]], Value]

_COMPARISONS = {
    "eq": ("==", operator.eq), "ne": ("!=", operator.ne),
    "lt": ("<", operator.lt), "le": ("<=", operator.le), "gt": (">", operator.gt), "ge": (">=", operator.ge),
    "lo": ("<", operator.lt), "ls": ("<=", operator.le), "hi": (">", operator.gt), "hs": (">=", operator.ge),
}  # fmt: skip
# prmt's named modes, as the selectors that c = 0, 1, 2 and 3 stand for.
_BYTE_MODES = {
    "f4e": 0x6543_5432_4321_3210, "b4e": 0x0123_7012_6701_5670, "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210, "ecr": 0x3210_2210_1110_0000, "rc16": 0x3232_1010_3232_1010,
}  # fmt: skip


def compare(thread: Thread, relation: str, ptx_type: str, a: Value, b: Value) -> Value:
    sign, holds = _COMPARISONS[relation]
    if not is_signed(ptx_type) or relation in ("eq", "ne", "lo", "ls", "hi", "hs"):
        return thread.pure(f"{{0}} {sign} {{1}}", [a, b], "bool", fold=holds)
    text, bits = f"{ptx_type}({{0}}) {sign} {ptx_type}({{1}})", a.bits
    return thread.pure(text, [a, b], "bool", fold=lambda x, y: holds(as_signed(x, bits), as_signed(y, bits)))


def _helper(pattern: str, result: str | None = None) -> Compute:
    """A call into integer.h. In `pattern`, T is the form's type and U the unsigned type of its width."""

    def compute(thread: Thread, form: Form, sources: list[Value]) -> Value:
        function = pattern.replace("<T", f"<{integer_type(form.types[0])}").replace("<U", f"<{sources[0].type}")
        options = {"CLAMP": "clamp" in form, "LEFT": "l" in form, "AS_SHIFT": "shiftamt" in form}
        for name, is_set in options.items():
            function = function.replace(name, flag(is_set))
        return thread.pure(call(function, len(sources)), sources, result or sources[0].type)

    return compute


def _operator(sign: str) -> Compute:
    return lambda thread, form, sources: thread.binary(sign, *sources)


def _sum(thread: Thread, form: Form, a: Value, b: Value) -> Value:
    """add, sub and mad's addition, with any carry or saturation."""
    is_difference = form.opcode.startswith("sub")
    if "sat" in form:
        text = f"__builtin_elementwise_{'sub' if is_difference else 'add'}_sat(s32({{0}}), s32({{1}}))"
        return thread.pure(text, [a, b], "u32")
    has_carry_in = form.opcode.endswith("c")
    if not has_carry_in and "cc" not in form:
        return thread.binary("-" if is_difference else "+", a, b)
    # The hardware subtracts by adding the complement, so its flag then means that nothing was borrowed.
    carry = thread.held(CARRY) if has_carry_in else thread.constant(is_difference, "bool")
    b = thread.invert(b) if is_difference else b
    total = thread.binary("+", thread.binary("+", a, b), thread.resize(carry, a.bits))
    if "cc" in form:
        thread.write(CARRY, thread.pure("{2} ? {0} <= {1} : {0} < {1}", [total, a, carry], "bool"))
    return total


def _add(thread: Thread, form: Form, sources: list[Value]) -> Value:
    integer_type(form.types[0])
    return _sum(thread, form, *sources)


def _multiply(thread: Thread, form: Form, sources: list[Value]) -> Value:
    a, b, *addend = sources
    name = integer_type(form.types[0])
    if form.opcode.endswith("24"):
        product = thread.pure(f"multiply24<{name}>({{0}}, {{1}}) >> {16 if 'hi' in form else 0}", [a, b], "u32")
    elif "hi" in form:
        product = thread.pure(call(f"multiply_high<{name}>", 2), [a, b], a.type)
    else:
        bits = 2 * a.bits if "wide" in form else a.bits
        product = thread.binary("*", *(thread.resize(factor, bits, is_signed=is_signed(name)) for factor in (a, b)))
    return _sum(thread, form, product, addend[0]) if addend else product


def _extreme(thread: Thread, form: Form, sources: list[Value]) -> Value:
    name, (a, b) = integer_type(form.types[0]), sources
    is_first = compare(thread, "lt" if form.opcode == "min" else "gt", name, a, b)
    value = thread.select(is_first, a, b)
    zero = thread.constant(0, a.type)
    return thread.select(compare(thread, "lt", name, value, zero), zero, value) if "relu" in form else value


def _negate(thread: Thread, form: Form, sources: list[Value]) -> Value:
    (a,) = sources
    zero = thread.constant(0, a.type)
    negated = thread.binary("-", zero, a)
    is_negative = compare(thread, "lt", integer_type(form.types[0]), a, zero)
    return negated if form.opcode == "neg" else thread.select(is_negative, negated, a)


def _distance(thread: Thread, form: Form, sources: list[Value]) -> Value:
    a, b, c = sources
    is_less = compare(thread, "lt", integer_type(form.types[0]), a, b)
    return thread.binary("+", thread.select(is_less, thread.binary("-", b, a), thread.binary("-", a, b)), c)


def _shift(thread: Thread, form: Form, sources: list[Value]) -> Value:
    value, count = sources
    if count.constant is None:
        return _helper("shift_left<U>" if form.opcode == "shl" else "shift_right<T>")(thread, form, sources)
    if form.opcode == "shl":
        return thread.shift_left(value, count.constant)
    return thread.shift_right(value, count.constant, is_signed=is_signed(form.types[0]))


def _extract(thread: Thread, form: Form, sources: list[Value]) -> Value:
    value, start, length = sources
    if start.constant is None or length.constant is None or is_signed(form.types[0]):
        return _helper("extract_field<T>")(thread, form, sources)
    mask = thread.constant((1 << (length.constant & 255)) - 1, value.type)
    return thread.binary("&", thread.shift_right(value, start.constant & 255), mask)


def _insert(thread: Thread, form: Form, sources: list[Value]) -> Value:
    field, into, start, length = sources
    if start.constant is None or length.constant is None:
        return _helper("insert_field<U>")(thread, form, sources)
    mask = ((1 << (length.constant & 255)) - 1) << (start.constant & 255)
    moved = thread.binary("&", thread.shift_left(field, start.constant & 255), thread.constant(mask, into.type))
    return thread.binary("+", moved, thread.binary("&", into, thread.constant(~mask, into.type)))


def _pick_bytes(thread: Thread, form: Form, sources: list[Value]) -> Value:
    a, b, selectors = sources
    if mode := form.pick(*_BYTE_MODES):
        selectors = thread.pure(f"{_BYTE_MODES[mode]:#x}ull >> 16 * ({{0}} & 3)", [selectors], "u32")
    return thread.pure(call("pick_bytes", 3), [a, b, selectors], "u32")


def _logic3(thread: Thread, form: Form, sources: list[Value]) -> Value:
    *inputs, table = sources
    if table.constant is None:
        raise Unsupported("its table is not a constant")
    return thread.pure(call(f"logic3<{table.constant & 255}>", 3), inputs, "u32")


def _dot(thread: Thread, form: Form, sources: list[Value]) -> Value:
    a, b, c = sources
    function = f"dot_product<{', '.join(map(integer_type, form.types))}, {form.opcode[2]}>"
    return thread.pure(call(function, 3), [a, thread.shift_right(b, 16 if "hi" in form else 0), c], "u32")


def _reverse(thread: Thread, form: Form, sources: list[Value]) -> Value:
    return thread.pure(call(f"__builtin_bitreverse{sources[0].bits}", 1), sources, sources[0].type)


def _set(thread: Thread, form: Form, sources: list[Value]) -> Value:
    outcome = compare(thread, form.modifiers[0], integer_type(form.types[1]), *sources[:2])
    return truth(thread, combined(thread, form, outcome, sources[2:]), form.types[0])


def _setp(thread: Thread, instruction: Instruction) -> None:
    form, (a, b, *others) = instruction.form, thread.sources(instruction)
    allow(form, "and or xor " + " ".join(_COMPARISONS))
    outcome = compare(thread, str(form.pick(*_COMPARISONS)), integer_type(form.types[0]), a, b)
    write_predicates(thread, instruction, [outcome], others)


def _writing(compute: Compute, modifiers: str = "") -> Callable[[Thread, Instruction], None]:
    def translate(thread: Thread, instruction: Instruction) -> None:
        allow(instruction.form, modifiers)
        thread.write(instruction.operands[0], compute(thread, instruction.form, thread.sources(instruction)))

    return translate


TRANSLATORS = {
    **dict.fromkeys(["add", "sub", "addc", "subc"], _writing(_add, "sat cc")),
    **dict.fromkeys(["mul", "mad", "madc", "mul24", "mad24"], _writing(_multiply, "lo hi wide sat cc")),
    **dict.fromkeys(["min", "max"], _writing(_extreme, "relu")),
    **dict.fromkeys(["neg", "abs"], _writing(_negate)),
    **dict.fromkeys(["shl", "shr"], _writing(_shift)),
    **dict.fromkeys(["dp2a", "dp4a"], _writing(_dot, "lo hi")),
    "and": _writing(_operator("&")),
    "or": _writing(_operator("|")),
    "xor": _writing(_operator("^")),
    "not": _writing(lambda thread, form, sources: thread.invert(*sources)),
    "cnot": _writing(lambda thread, form, sources: thread.pure("!{0}", sources, sources[0].type)),
    "sad": _writing(_distance),
    "div": _writing(_helper("divide<T>")),
    "rem": _writing(_helper("remainder_of<T>")),
    "popc": _writing(_helper("__builtin_popcountll", "u32")),
    "clz": _writing(_helper("leading_zeros<U>", "u32")),
    "bfind": _writing(_helper("find_top_bit<T, AS_SHIFT>", "u32"), "shiftamt"),
    "bmsk": _writing(_helper("bit_mask<CLAMP>"), "clamp wrap"),
    "szext": _writing(_helper("extend_field<T, CLAMP>"), "clamp wrap"),
    "shf": _writing(_helper("funnel_shift<LEFT, CLAMP>"), "l r clamp wrap"),
    "brev": _writing(_reverse),
    "bfe": _writing(_extract),
    "bfi": _writing(_insert),
    "prmt": _writing(_pick_bytes, " ".join(_BYTE_MODES)),
    "lop3": _writing(_logic3),
    "set": _writing(_set, "and or xor " + " ".join(_COMPARISONS)),
    "setp": _setp,
}
