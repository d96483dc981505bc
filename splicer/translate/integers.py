"""Integer arithmetic, logic and comparison."""

from splicer.analysis.liveness import CARRY
from splicer.ir.graph import Value
from splicer.ir.ops import Type
from splicer.ptx import Form, Instruction, is_signed
from splicer.translate.common import (
    CONNECTIVES,
    INTEGER,
    Compute,
    Translator,
    chosen,
    combined,
    computing,
    items,
    truth,
    unsigned_if_untyped,
    write_predicates,
)
from splicer.translate.thread import Thread, Untranslatable

_RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")
_UNSIGNED_RELATIONS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
# prmt's named modes, as the selectors that c = 0, 1, 2 and 3 stand for.
_BYTE_MODES = {
    "f4e": 0x6543_5432_4321_3210, "b4e": 0x0123_7012_6701_5670, "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210, "ecr": 0x3210_2210_1110_0000, "rc16": 0x3232_1010_3232_1010,
}  # fmt: skip


def _is_less(thread: Thread, form: Form, a: Value, b: Value) -> Value:
    return thread.compare("lt", a, b, is_signed=is_signed(form.types[0]))


def _library(name: str, *parameters: str, gives: Type | None = None) -> Compute:
    """Each parameter is "type", "unsigned" for that of the type's width, or a modifier to say the presence of."""

    def compute(thread: Thread, form: Form, sources: list[Value]) -> Value:
        types = {"type": unsigned_if_untyped(form.types[0]), "unsigned": f"u{sources[0].bits}"}
        given = [types.get(parameter) or parameter in form for parameter in parameters]
        return thread.library(name, given, sources, gives or sources[0].type)

    return compute


def _logic(thread: Thread, form: Form, sources: list[Value]) -> Value:
    return thread.binary(form.opcode, *sources)


def _invert(thread: Thread, form: Form, sources: list[Value]) -> Value:
    (value,) = sources
    return thread.invert(value) if form.opcode == "not" else thread.resize(thread.is_zero(value), value.type)


def _add(thread: Thread, form: Form, sources: list[Value]) -> Value:
    """add, sub and mad's addition, with any carry or saturation."""
    a, b = sources
    operator = "sub" if form.opcode.startswith("sub") else "add"
    if "sat" in form:
        if form.types != ("s32",) or "wide" in form:
            raise Untranslatable("only an s32 saturates")
        return thread.library(f"saturating_{operator}", [], [a, b], Type.U32)
    has_carry_in = form.opcode.endswith("c")
    if not has_carry_in and "cc" not in form:
        return thread.binary(operator, a, b)
    # The hardware subtracts by adding the complement, so its flag then means that nothing was borrowed.
    carry = thread.constant(0, Type.BOOL)
    if operator == "sub":
        b = thread.invert(b)
        carry = thread.constant(1, Type.BOOL)
    if has_carry_in:
        carry = thread.held(CARRY)
    total = thread.binary("add", thread.binary("add", a, b), thread.resize(carry, a.type))
    if "cc" in form:
        thread.write(CARRY, thread.select(carry, thread.compare("le", total, a), thread.compare("lt", total, a)))
    return total


def _multiply(thread: Thread, form: Form, sources: list[Value]) -> Value:
    a, b, *addend = sources
    name = unsigned_if_untyped(form.types[0])
    if form.opcode.endswith("24"):
        whole = thread.library("multiply24", [name], [a, b], Type.U64)
        product = thread.resize(thread.shift_right(whole, 16 if "hi" in form else 0), Type.U32)
    elif "wide" in form:
        wide = thread.type_of(form.operand_type(0))
        factors = [thread.resize(factor, wide, is_signed=is_signed(name)) for factor in (a, b)]
        product = thread.binary("mul", *factors)
    elif "hi" in form:
        product = thread.library("multiply_high", [name], [a, b], a.type)
    else:
        product = thread.binary("mul", a, b)
    return _add(thread, form, [product, *addend]) if addend else product


def _extreme(thread: Thread, form: Form, sources: list[Value]) -> Value:
    a, b = sources
    is_first = thread.compare("lt" if form.opcode == "min" else "gt", a, b, is_signed=is_signed(form.types[0]))
    value = thread.select(is_first, a, b)
    zero = thread.constant(0, a.type)
    return thread.select(_is_less(thread, form, value, zero), zero, value) if "relu" in form else value


def _negate(thread: Thread, form: Form, sources: list[Value]) -> Value:
    (a,) = sources
    zero = thread.constant(0, a.type)
    negated = thread.binary("sub", zero, a)
    return negated if form.opcode == "neg" else thread.select(_is_less(thread, form, a, zero), negated, a)


def _distance(thread: Thread, form: Form, sources: list[Value]) -> Value:
    a, b, c = sources
    distance = thread.select(_is_less(thread, form, a, b), thread.binary("sub", b, a), thread.binary("sub", a, b))
    return thread.binary("add", distance, c)


def _shift_left(thread: Thread, form: Form, sources: list[Value]) -> Value:
    value, count = sources
    if count.constant is None:
        return _library("shift_left", "unsigned")(thread, form, sources)
    return thread.shift_left(value, count.constant)


def _shift_right(thread: Thread, form: Form, sources: list[Value]) -> Value:
    value, count = sources
    if count.constant is None:
        return _library("shift_right", "type")(thread, form, sources)
    return thread.shift_right(value, count.constant, is_signed=is_signed(form.types[0]))


def _extract(thread: Thread, form: Form, sources: list[Value]) -> Value:
    value, start, length = sources
    if start.constant is None or length.constant is None or is_signed(form.types[0]):
        return _library("extract_field", "type")(thread, form, sources)
    mask = thread.constant((1 << (length.constant & 255)) - 1, value.type)
    return thread.binary("and", thread.shift_right(value, start.constant & 255), mask)


def _insert(thread: Thread, form: Form, sources: list[Value]) -> Value:
    field, into, start, length = sources
    if start.constant is None or length.constant is None:
        return _library("insert_field", "unsigned")(thread, form, sources)
    mask = ((1 << (length.constant & 255)) - 1) << (start.constant & 255)
    moved = thread.binary("and", thread.shift_left(field, start.constant & 255), thread.constant(mask, into.type))
    return thread.binary("add", moved, thread.binary("and", into, thread.constant(~mask, into.type)))


def _pick_bytes(thread: Thread, form: Form, sources: list[Value]) -> Value:
    a, b, selectors = sources
    if mode := form.pick(*_BYTE_MODES):
        choices = thread.constant(_BYTE_MODES[mode], Type.U64)
        count = thread.shift_left(thread.binary("and", selectors, thread.constant(3)), 4)
        selectors = thread.resize(thread.library("shift_right", ["u64"], [choices, count], Type.U64), Type.U32)
    return thread.library("pick_bytes", [], [a, b, selectors], Type.U32)


def _logic3(thread: Thread, instruction: Instruction) -> None:
    """With `.and` or `.or`, it also says whether the result is not zero, joined with a last predicate."""
    target, *inputs = instruction.operands[:4]
    table = thread.read(instruction.operands[4], "b32").constant
    if table is None:
        raise Untranslatable("its table is not a constant")
    result = thread.library("logic3", [table & 255], [thread.read(each, "b32") for each in inputs], Type.U32)
    others = [thread.read(each, "pred") for each in instruction.operands[5:]]
    outcome = combined(thread, instruction.form, thread.resize(result, Type.BOOL), others)
    for destination, value in zip(items(target, 1 + len(others)), (result, outcome), strict=False):
        thread.write(destination, value)


def _also_by_halves(compute: Compute) -> Compute:
    """For an instruction that has a 16x2 form."""

    def run(thread: Thread, form: Form, sources: list[Value]) -> Value:
        if not form.types[0].endswith("x2"):
            return compute(thread, form, sources)
        pairs = zip(*map(thread.halves, sources), strict=True)
        return thread.join(*(compute(thread, form, list(pair)) for pair in pairs))

    return run


def _dot(thread: Thread, form: Form, sources: list[Value]) -> Value:
    a, b, c = sources
    terms = 2 if form.opcode == "dp2a" else 4
    b = thread.shift_right(b, 16 if "hi" in form else 0)
    return thread.library("dot_product", [*form.types, terms], [a, b, c], Type.U32)


def _outcome(thread: Thread, form: Form, a: Value, b: Value) -> Value:
    relation = chosen(form, [*_RELATIONS, *_UNSIGNED_RELATIONS])
    if relation in _UNSIGNED_RELATIONS:
        return thread.compare(_UNSIGNED_RELATIONS[relation], a, b)
    return thread.compare(relation, a, b, is_signed=is_signed(form.types[-1]))


def _set(thread: Thread, form: Form, sources: list[Value]) -> Value:
    a, b, *others = sources
    return truth(thread, combined(thread, form, _outcome(thread, form, a, b), others), form.types[0])


def _setp(thread: Thread, instruction: Instruction) -> None:
    a, b, *others = thread.sources(instruction)
    write_predicates(thread, instruction, [_outcome(thread, instruction.form, a, b)], others)


_WORD = "[bus]32"
_LONG = "[bus](32|64)"
_OR_PAIRS = f"{INTEGER}|[us]16x2"
_PRODUCT = "lo hi wide sat cc"
_COMPARING = " ".join([*CONNECTIVES, *_RELATIONS, *_UNSIGNED_RELATIONS])
TRANSLATORS = {
    **dict.fromkeys(["sub", "addc", "subc"], computing(_add, [3], INTEGER, "sat cc")),
    **dict.fromkeys(["mad", "madc"], computing(_multiply, [4], INTEGER, _PRODUCT)),
    **dict.fromkeys(["min", "max"], computing(_also_by_halves(_extreme), [3], _OR_PAIRS, "relu")),
    **dict.fromkeys(["neg", "abs"], computing(_negate, [2], INTEGER)),
    **dict.fromkeys(["dp2a", "dp4a"], computing(_dot, [4], r"[us]32\.[us]32", "lo hi")),
    **dict.fromkeys(CONNECTIVES, computing(_logic, [3], f"pred|{INTEGER}")),
    **dict.fromkeys(["not", "cnot"], computing(_invert, [2], f"pred|{INTEGER}")),
    "add": computing(_also_by_halves(_add), [3], _OR_PAIRS, "sat cc"),
    "fns": computing(_library("find_set_bit"), [4], _WORD),
    "mul": computing(_multiply, [3], INTEGER, _PRODUCT),
    "mul24": computing(_multiply, [3], _WORD, "lo hi"),
    "mad24": computing(_multiply, [4], _WORD, "lo hi sat"),
    "sad": computing(_distance, [4], INTEGER),
    "div": computing(_library("divide", "type"), [3], INTEGER),
    "rem": computing(_library("remainder_of", "type"), [3], INTEGER),
    "shl": computing(_shift_left, [3], INTEGER),
    "shr": computing(_shift_right, [3], INTEGER),
    "popc": computing(_library("count_ones", gives=Type.U32), [2], _LONG),
    "clz": computing(_library("leading_zeros", "unsigned", gives=Type.U32), [2], _LONG),
    "bfind": computing(_library("find_top_bit", "type", "shiftamt", gives=Type.U32), [2], _LONG, "shiftamt"),
    "bmsk": computing(_library("bit_mask", "clamp"), [3], _WORD, "clamp wrap"),
    "szext": computing(_library("extend_field", "type", "clamp"), [3], _WORD, "clamp wrap"),
    "shf": computing(_library("funnel_shift", "l", "clamp"), [4], _WORD, "l r clamp wrap"),
    "brev": computing(_library("reverse_bits"), [2], _LONG),
    "bfe": computing(_extract, [4], _LONG),
    "bfi": computing(_insert, [5], _LONG),
    "prmt": computing(_pick_bytes, [4], _WORD, " ".join(_BYTE_MODES)),
    "lop3": Translator(_logic3, [5, 6], _WORD, "and or"),
    "set": computing(_set, [3, 4], rf"\w+\.{INTEGER}", _COMPARING),
    "setp": Translator(_setp, [3, 4], INTEGER, _COMPARING),
}
