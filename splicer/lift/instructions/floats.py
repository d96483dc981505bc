"""Float arithmetic and comparison. Nothing is contracted: each instruction rounds once, as it says."""

from collections.abc import Callable

from splicer.lift.graph import Value
from splicer.lift.instructions.common import allow, call, combined, truth, write_predicates
from splicer.lift.thread import Thread, Unsupported
from splicer.ptx import Form, Instruction

Compute = Callable[[Thread, Form, str, list[Value]], Value]

SCALARS = ("f16", "bf16", "f32", "f64")
# Marks a result that cannot be subnormal, so that `.ftz` has nothing to do.
NORMAL = "normal"
_RELATIONS = {
    "eq": "A == B", "ne": "__builtin_islessgreater(A, B)", "lt": "A < B", "le": "A <= B", "gt": "A > B", "ge": "A >= B",
    "equ": "!__builtin_islessgreater(A, B)", "neu": "A != B",
    "ltu": "!(A >= B)", "leu": "!(A > B)", "gtu": "!(A <= B)", "geu": "!(A < B)",
    "num": "!__builtin_isunordered(A, B)", "nan": "__builtin_isunordered(A, B)",
}  # fmt: skip
_CLASSES = {"finite": 0x1F8, "infinite": 0x204, "number": 0x3FC, "notanumber": 0x3, "normal": 0x168, "subnormal": 0x90}
_ONES = {"f32": 0x3F800000, "f64": 0x3FF0000000000000}


def flushed(thread: Thread, name: str, value: Value) -> Value:
    is_large_constant = name == "f32" and (value.constant or 0) & 0x7F800000
    if value.node.data == NORMAL or is_large_constant:
        return value
    return thread.pure(call(f"flushed<{name}>", 1), [value], value.type, name=NORMAL)


def finished(thread: Thread, form: Form, name: str, value: Value) -> Value:
    """A result after `.sat`, `.relu` and `.satfinite`."""
    for modifier, function in (("sat", "saturated"), ("relu", "rectified"), ("satfinite", "finite")):
        if modifier in form:
            value = thread.pure(call(f"{function}<{name}>", 1), [value], value.type)
    return value


def relation(thread: Thread, form: Form, name: str, a: Value, b: Value, which: str | None = None) -> Value:
    a, b = (flushed(thread, name, x) if "ftz" in form else x for x in (a, b))
    text = _RELATIONS[which or str(form.pick(*_RELATIONS))]
    return thread.pure(
        text.replace("A", f"number<{name}>({{0}})").replace("B", f"number<{name}>({{1}})"), [a, b], "bool"
    )


def _rounded(function: str) -> Compute:
    def compute(thread: Thread, form: Form, name: str, sources: list[Value]) -> Value:
        is_directed = form.rounding not in (None, "rn")
        if is_directed and name == "f64":
            raise Unsupported("it rounds an f64 in a direction")
        options = f"{name}, {str(form.rounding).upper()}" if is_directed else name
        return thread.pure(call(f"{function}<{options}>", len(sources)), sources, sources[0].type)

    return compute


def _extreme(thread: Thread, form: Form, name: str, sources: list[Value]) -> Value:
    a, b = sources
    value = thread.pure(call(f"{form.opcode}<{name}>", 2), [a, b], a.type)
    return thread.pure(call(f"unless_nan<{name}>", 3), [value, a, b], a.type) if "NaN" in form else value


def _divide(thread: Thread, form: Form, name: str, sources: list[Value]) -> Value:
    if "approx" not in form and "full" not in form:
        return _rounded("div")(thread, form, name, sources)
    return thread.pure(call("div_approx" if "approx" in form else "div<f32>", 2), sources, "u32")


def _function(thread: Thread, form: Form, name: str, sources: list[Value]) -> Value:
    """rcp, sqrt and the rest. `.approx` is taken as correctly rounded, which is also how it is verified."""
    (x,), opcode = sources, form.opcode
    if name == "f64" and "ftz" in form:
        raise Unsupported("it looks at only the upper half of an f64")
    if opcode == "rcp":
        return _rounded("div")(thread, form, name, [thread.constant(_ONES[name], x.type), x])
    if opcode == "sqrt":
        return _rounded("sqrt")(thread, form, name, [x])
    if opcode != "tanh" and (name, opcode) != ("f16", "ex2") and name != "f32":
        raise Unsupported(f"its type is {name}")
    return thread.pure(call(f"tanh<{name}>" if opcode == "tanh" else opcode, 1), [x], x.type)


def _writing(compute: Compute, modifiers: str) -> Callable[[Thread, Instruction], None]:
    def one(thread: Thread, form: Form, name: str, sources: list[Value]) -> Value:
        if "ftz" not in form:
            return finished(thread, form, name, compute(thread, form, name, sources))
        if compute is _function and "approx" in form and name == "f32":  # AMD's instruction flushes by itself
            return thread.pure(call(f"{form.opcode}_ftz", 1), sources, "u32", name=NORMAL)
        result = compute(thread, form, name, [flushed(thread, name, source) for source in sources])
        return finished(thread, form, name, flushed(thread, name, result))

    def translate(thread: Thread, instruction: Instruction) -> None:
        form, sources = instruction.form, thread.sources(instruction)
        allow(form, modifiers)
        (name,) = form.types
        is_packed = name == "f16x2" and compute is not _function and set(form.modifiers) <= {"rn", name}
        if is_packed or name in SCALARS:
            result = one(thread, form, name, sources)
        else:
            halves = zip(*map(thread.halves, sources), strict=True)
            result = thread.join(*(one(thread, form, _element(name), list(half)) for half in halves))
        thread.write(instruction.operands[0], result)

    return translate


def _element(name: str) -> str:
    if name.removesuffix("x2") not in SCALARS:
        raise Unsupported(f"its type is {name}")
    return name.removesuffix("x2")


def _outcomes(thread: Thread, instruction: Instruction) -> tuple[list[Value], list[Value]]:
    form, (a, b, *others) = instruction.form, thread.sources(instruction)
    allow(form, "ftz and or xor " + " ".join(_RELATIONS))
    name = _element(form.types[-1])
    pairs = [(a, b)] if name == form.types[-1] else zip(thread.halves(a), thread.halves(b), strict=True)
    return [relation(thread, form, name, *pair) for pair in pairs], others


def _setp(thread: Thread, instruction: Instruction) -> None:
    write_predicates(thread, instruction, *_outcomes(thread, instruction))


def _set(thread: Thread, instruction: Instruction) -> None:
    form, (outcomes, others) = instruction.form, _outcomes(thread, instruction)
    each = form.types[0] if len(outcomes) == 1 else {"f16x2": "f16", "bf16x2": "bf16"}.get(form.types[0], "u16")
    results = [truth(thread, combined(thread, form, outcome, others), each) for outcome in outcomes]
    thread.write(instruction.operands[0], thread.join(*results) if results[1:] else results[0])


def _test(thread: Thread, instruction: Instruction) -> None:
    which, name = instruction.form.modifiers
    text = f"__builtin_isfpclass(number<{_element(name)}>({{0}}), {_CLASSES[which]:#x})"
    thread.write(instruction.operands[0], thread.pure(text, thread.sources(instruction), "bool"))


_ROUNDING = "rn rz rm rp ftz"
TRANSLATORS = {
    **{opcode: _writing(_rounded(opcode), f"{_ROUNDING} sat") for opcode in ("add", "sub", "mul")},
    **dict.fromkeys(["fma", "mad"], _writing(_rounded("fma"), f"{_ROUNDING} sat relu")),
    **{opcode: _writing(_rounded(opcode), "ftz") for opcode in ("neg", "abs")},
    **dict.fromkeys(["min", "max"], _writing(_extreme, "ftz NaN")),
    **dict.fromkeys(["rcp", "sqrt", "rsqrt", "ex2", "lg2", "tanh"], _writing(_function, f"{_ROUNDING} approx")),
    "div": _writing(_divide, f"{_ROUNDING} approx full"),
    "copysign": _writing(_rounded("copy_sign"), ""),
    "setp": _setp,
    "set": _set,
    "testp": _test,
}
