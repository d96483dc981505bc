"""Float arithmetic and comparison."""

from collections.abc import Callable

from splicer.ir.graph import Value
from splicer.ir.ops import Type
from splicer.ir.ops.floats import ARITY, Approximate, Convert, Float, FloatCompare, FloatTest, Flush, is_never_subnormal
from splicer.ptx import Form, Instruction
from splicer.translate.common import CONNECTIVES, Translator, chosen, combined, computing, truth, write_predicates
from splicer.translate.thread import Thread, Untranslatable

# Gives one result from one number of each source, in the format that is named.
Scalarwise = Callable[[Thread, Form, str, list[Value]], Value]

SCALARS = ("f16", "bf16", "f32", "f64")
_ANY = "b?f16(x2)?|f32|f64"
_RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan")
_KINDS = ("finite", "infinite", "number", "notanumber", "normal", "subnormal")
_ONES = {"f32": 0x3F800000, "f64": 0x3FF0000000000000}
_TURNS_IN_A_RADIAN = 0x3E22F983
_F32_EXPONENT = 0x7F800000


def flushed(thread: Thread, name: str, value: Value) -> Value:
    is_large_constant = name == "f32" and (value.constant or 0) & _F32_EXPONENT
    if is_large_constant or is_never_subnormal(value.op, name):
        return value
    return thread.apply(Flush(name), value)


def finished(thread: Thread, form: Form, name: str, value: Value) -> Value:
    """A result after `.sat`, `.relu` and `.satfinite`."""
    for modifier, operator in (("sat", "saturated"), ("relu", "rectified"), ("satfinite", "finite")):
        if modifier in form:
            value = thread.apply(Float(operator, name), value)
    return value


def compared(thread: Thread, form: Form, relation: str, name: str, a: Value, b: Value) -> Value:
    if "ftz" in form:
        a, b = flushed(thread, name, a), flushed(thread, name, b)
    return thread.apply(FloatCompare(relation, name), a, b)


def _rounded(thread: Thread, form: Form, operator: str, name: str, sources: list[Value]) -> Value:
    return thread.apply(Float(operator, name, form.rounding or "rn"), *sources)


def _extreme(thread: Thread, form: Form, name: str, sources: list[Value]) -> Value:
    if ("xorsign" in form) != ("abs" in form):
        raise Untranslatable("`.xorsign` and `.abs` go together")
    compared = [thread.apply(Float("abs", name), source) for source in sources] if "abs" in form else sources
    value = thread.apply(Float(form.opcode, name), *compared)
    if "xorsign" in form:
        value = thread.apply(Float("copy_sign", name), thread.binary("xor", *sources), value)
    return thread.apply(Float("unless_nan", name), value, *sources) if "NaN" in form else value


def _divide(thread: Thread, form: Form, name: str, sources: list[Value]) -> Value:
    if name != "f32" and form.pick("approx", "full"):
        raise Untranslatable(f"its type is {name}")
    if "approx" in form:
        return thread.apply(Approximate("div", name), *sources)
    return _rounded(thread, form, "div", name, sources)


def _function(thread: Thread, form: Form, name: str, sources: list[Value]) -> Value:
    """rcp, sqrt and the rest. `.approx` is taken as correctly rounded, which is also how it is verified."""
    (x,) = sources
    if name == "bf16" and form.opcode == "ex2":
        wide = thread.apply(Approximate("ex2", "f32"), thread.apply(Convert(name, "f32"), x))
        return thread.apply(Convert("f32", name), wide)
    if name == "f64" and form.opcode == "rsqrt":
        x = thread.apply(Float("sqrt", name), x)
    if form.opcode == "rcp" or (name == "f64" and form.opcode == "rsqrt"):
        return _rounded(thread, form, "div", name, [thread.constant(_ONES[name], x.type), x])
    if form.opcode == "sqrt":
        return _rounded(thread, form, "sqrt", name, [x])
    return thread.apply(Approximate(form.opcode, name), x)


def _sine(thread: Thread, form: Form, sources: list[Value]) -> Value:
    """AMD's instructions take turns. Only a subnormal angle gives a subnormal result."""
    turns = thread.apply(Float("mul", "f32"), *sources, thread.constant(_TURNS_IN_A_RADIAN))
    if "ftz" in form:
        turns = flushed(thread, "f32", turns)
    return thread.apply(Approximate(f"{form.opcode}_of_turns", "f32"), turns)


def _with_modifiers(thread: Thread, form: Form, compute: Scalarwise, name: str, sources: list[Value]) -> Value:
    if "ftz" not in form:
        return finished(thread, form, name, compute(thread, form, name, sources))
    if compute is _function and "approx" in form and name == "f64":
        return thread.library("coarse_reciprocal", [form.opcode == "rsqrt"], sources, Type.U64)
    if compute is _function and "approx" in form and name == "f32":  # AMD's instruction flushes by itself
        return thread.apply(Approximate(form.opcode, name, flushes=True), *sources)
    result = compute(thread, form, name, [flushed(thread, name, source) for source in sources])
    return finished(thread, form, name, flushed(thread, name, result))


def _elementwise(compute: Scalarwise, arity: int, types: str, modifiers: str) -> Translator:
    def whole(thread: Thread, form: Form, sources: list[Value]) -> Value:
        (name,) = form.types
        has_packed_instruction = name == "f16x2" and compute is not _function and set(form.modifiers) <= {"rn", name}
        if has_packed_instruction or name in SCALARS:
            return _with_modifiers(thread, form, compute, name, sources)
        results = []
        for halves in zip(*map(thread.halves, sources), strict=True):
            results.append(_with_modifiers(thread, form, compute, name.removesuffix("x2"), list(halves)))
        return thread.join(*results)

    return computing(whole, [1 + arity], types, modifiers)


def _arithmetic(operator: str, modifiers: str, types: str = _ANY) -> Translator:
    def compute(thread: Thread, form: Form, name: str, sources: list[Value]) -> Value:
        return _rounded(thread, form, operator, name, sources)

    return _elementwise(compute, ARITY[operator], types, modifiers)


def _outcomes(thread: Thread, form: Form, a: Value, b: Value) -> list[Value]:
    """One for a scalar, and two for a pair of halves."""
    relation = chosen(form, _RELATIONS)
    name = form.types[-1]
    if name in SCALARS:
        return [compared(thread, form, relation, name, a, b)]
    pairs = zip(thread.halves(a), thread.halves(b), strict=True)
    return [compared(thread, form, relation, name.removesuffix("x2"), *pair) for pair in pairs]


def _setp(thread: Thread, instruction: Instruction) -> None:
    a, b, *others = thread.sources(instruction)
    write_predicates(thread, instruction, _outcomes(thread, instruction.form, a, b), others)


def _set(thread: Thread, form: Form, sources: list[Value]) -> Value:
    a, b, *others = sources
    outcomes = [combined(thread, form, outcome, others) for outcome in _outcomes(thread, form, a, b)]
    if len(outcomes) == 1:
        return truth(thread, outcomes[0], form.types[0])
    each = {"f16x2": "f16", "bf16x2": "bf16"}.get(form.types[0], "u16")
    return thread.join(truth(thread, outcomes[0], each), truth(thread, outcomes[1], each))


def _test(thread: Thread, form: Form, sources: list[Value]) -> Value:
    return thread.apply(FloatTest(chosen(form, _KINDS), form.types[0]), *sources)


_ROUNDING = "rn rz rm rp ftz"
_COMPARING = " ".join(["ftz", *CONNECTIVES, *_RELATIONS])
TRANSLATORS = {
    **{opcode: _arithmetic(opcode, f"{_ROUNDING} sat") for opcode in ("add", "sub", "mul")},
    **dict.fromkeys(["fma", "mad"], _arithmetic("fma", f"{_ROUNDING} sat relu")),
    **{opcode: _arithmetic(opcode, "ftz") for opcode in ("neg", "abs")},
    **dict.fromkeys(["min", "max"], _elementwise(_extreme, 2, _ANY, "ftz NaN xorsign abs")),
    **dict.fromkeys(["rcp", "sqrt"], _elementwise(_function, 1, "f32|f64", f"{_ROUNDING} approx")),
    **dict.fromkeys(["sin", "cos"], computing(_sine, [2], "f32", "ftz approx")),
    "rsqrt": _elementwise(_function, 1, "f32|f64", "ftz approx"),
    "lg2": _elementwise(_function, 1, "f32", "ftz approx"),
    "ex2": _elementwise(_function, 1, "b?f16(x2)?|f32", "ftz approx"),
    "tanh": _elementwise(_function, 1, "b?f16(x2)?|f32", "approx"),
    "div": _elementwise(_divide, 2, "f32|f64", f"{_ROUNDING} approx full"),
    "copysign": _arithmetic("copy_sign", "", "f32|f64"),
    "setp": Translator(_setp, [3, 4], _ANY, _COMPARING),
    "set": computing(_set, [3, 4], rf"\w+\.({_ANY})", _COMPARING),
    "testp": computing(_test, [2], "f32|f64", " ".join(_KINDS)),
}
