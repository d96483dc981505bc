"""Comparison and selection."""

from splicer.ptx import Form, is_float
from splicer.run.cpu.builder import Emit, Unsupported
from splicer.run.cpu.forms.floats import element_of
from splicer.run.cpu.forms.registry import (
    BITS,
    FLOATS,
    INTEGERS,
    PerLane,
    choice,
    handles,
    per_lane,
    type_of,
    types_of,
)

_TESTS = {
    "eq": "{x} == {y}",
    "ne": "({x} < {y}) | ({x} > {y})",
    **dict.fromkeys(("lt", "lo"), "{x} < {y}"),
    **dict.fromkeys(("le", "ls"), "{x} <= {y}"),
    **dict.fromkeys(("gt", "hi"), "{x} > {y}"),
    **dict.fromkeys(("ge", "hs"), "{x} >= {y}"),
    "equ": "!(({x} < {y}) | ({x} > {y}))",
    "neu": "{x} != {y}",
    "ltu": "!({x} >= {y})",
    "leu": "!({x} > {y})",
    "gtu": "!({x} <= {y})",
    "geu": "!({x} < {y})",
    "num": "!__builtin_isunordered({x}, {y})",
    "nan": "__builtin_isunordered({x}, {y})",
}
_COMBINATIONS = {"and": "&", "or": "|", "xor": "^"}
_MODIFIERS = " ".join([*_TESTS, *_COMBINATIONS, "ftz", BITS, INTEGERS, FLOATS])
_ONE = {"F16": "0x3c00", "BF16": "0x3f80", "F32": "0x3f800000"}


def _value(form: Form, type_name: str, word: str) -> str:
    if not is_float(type_name):
        return word
    if type_name == "f64":
        return f"as_double({word})"
    return f"operand({element_of(type_name)}, {'FTZ' if 'ftz' in form else 'RN'}, {word})"


def _tests(form: Form, type_name: str) -> list[str]:
    """One for each element of the type."""
    template = _TESTS[choice(form, *_TESTS)]
    shifts = ("", " >> 16") if type_name.endswith("x2") else ("",)
    tests = []
    for shift in shifts:
        x = _value(form, type_name, "a" + shift)
        y = _value(form, type_name, "b" + shift)
        tests.append(f"({template.format(x=x, y=y)})")
    return tests


def _combined(form: Form, tests: list[str], type_name: str) -> tuple[list[str], list[str]]:
    """The tests joined with the optional predicate, and the types of the inputs."""
    if combination := form.pick(*_COMBINATIONS):
        return [f"({test} {_COMBINATIONS[combination]} c)" for test in tests], [type_name, type_name, "pred"]
    return tests, [type_name, type_name]


@handles("setp", _MODIFIERS)
def _setp(form: Form, _: str) -> Emit:
    tests = _tests(form, type_of(form))
    tests, inputs = _combined(form, [*tests, f"!{tests[0]}"][:2], type_of(form))
    one = PerLane([("pred", tests[0])], inputs)
    two = PerLane([("pred", test) for test in tests], inputs)
    return lambda builder, instruction: (two if instruction.shape.written > 1 else one)(builder, instruction)


@handles("set", _MODIFIERS)
def _set(form: Form, _: str) -> Emit:
    result, source = types_of(form, 2)
    if result == "f64":
        raise Unsupported
    tests, inputs = _combined(form, _tests(form, source), source)
    values = [f"{test} ? {_ONE[element_of(result)] if is_float(result) else 'ALL'} : 0" for test in tests]
    return PerLane([(result, f"halves({', '.join(values)})" if len(values) == 2 else values[0])], inputs)


@handles("selp", f"{BITS} {INTEGERS} f32 f64")
def _selp(form: Form, _: str) -> Emit:
    return per_lane(form, 3, "c ? a : b", "uc ? ua | ub | (a ^ b) : c ? ua : ub")


@handles("slct", f"{BITS} {INTEGERS} f32 f64 ftz")
def _slct(form: Form, _: str) -> Emit:
    test = f"{_value(form, types_of(form, 2)[1], 'c')} >= 0"
    return per_lane(form, 3, f"{test} ? a : b", f"uc ? -1 : {test} ? ua : ub")
