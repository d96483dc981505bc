"""Float arithmetic. The meanings are in splicer/run/cpu/runtime/floats.h and functions.h."""

from splicer.ptx import Form
from splicer.run.cpu.builder import Emit, Unsupported
from splicer.run.cpu.forms.registry import FLOATS, HALVES, handles, in_halves, per_lane, type_of, unset_by_half

_FLAGS = {"ftz": "FTZ", "sat": "SAT", "relu": "RELU", "satfinite": "SATFINITE", "NaN": "NAN_WINS", "xorsign": "XORSIGN"}
_INPUTS = {**dict.fromkeys(("add", "sub", "mul", "div", "quick_div", "min", "max"), 2), "fma": 3}


def mode_of(form: Form) -> str:
    return (form.rounding or "rn").removesuffix("i").upper()


def flags_of(form: Form) -> list[str]:
    return [flag for modifier, flag in _FLAGS.items() if modifier in form]


def element_of(type_name: str) -> str:
    """The C name of a float type's elements."""
    return type_name.removesuffix("x2").upper()


def _apply(form: Form, operation: str, numerics: str) -> Emit:
    type_name = type_of(form)
    inputs = _INPUTS.get(operation, 1)
    # The numerics differ only in some NaNs and at the edge of `.ftz`. Elsewhere they share their compiled loops.
    flushes = "ftz" in form and operation in ("mul", "fma", "div", "rcp")
    as_hopper = numerics == "hopper" and (type_name == "f64" or operation in ("abs", "neg") or flushes)
    how = " | ".join([mode_of(form), *flags_of(form)])
    if as_hopper:
        how += " | HOPPER"
    arguments = ", ".join(f"{{{name}}}" for name in "abc"[:inputs])
    if type_name == "f64":
        template = f"double_{operation}({how}, {arguments})"
    else:
        template = f"float_{operation}({element_of(type_name)}, {how}, {arguments})"
    if type_name.endswith("x2"):
        return per_lane(form, inputs, in_halves(template), unset_by_half(inputs))
    return per_lane(form, inputs, template.format(a="a", b="b", c="c"))


@handles("add sub mul fma mad", "f32 f64 rn rz rm rp ftz sat")
@handles("add sub mul fma", f"{HALVES} rn ftz sat relu")
@handles("div rcp sqrt", "f32 f64 rn rz rm rp ftz")
@handles("abs neg", f"{FLOATS} ftz")
@handles("min max", f"{FLOATS} ftz NaN xorsign abs")
@handles("sqrt", "f32 approx ftz")
@handles("ex2 tanh", f"f32 {HALVES} approx ftz")
@handles("div", "f32 full ftz")
def _arithmetic(form: Form, numerics: str) -> Emit:
    return _apply(form, "fma" if form.opcode == "mad" else form.opcode, numerics)


@handles("lg2", "f32 approx ftz")
def _logarithm(form: Form, numerics: str) -> Emit:
    """AMD's instruction takes no subnormal, so compilers scale one by 2^32 and subtract 32, which rounds again."""
    if numerics == "hopper" or "ftz" in form:
        return _apply(form, "lg2", numerics)
    how = f"{element_of('f32')}, RN"
    scaled = f"float_sub({how}, float_lg2({how}, float_mul({how}, a, 0x4f800000)), 0x42000000)"
    return per_lane(form, 1, f"(a & 0x7f800000 ? float_lg2({how}, a) : {scaled})")


@handles("sin cos", "f32 approx ftz")
def _sine(form: Form, numerics: str) -> Emit:
    """AMD's instructions take turns, so compilers first multiply by 1 / 2 pi, which rounds."""
    if numerics == "hopper":
        return _apply(form, form.opcode, numerics)
    how = ", ".join([element_of(type_of(form)), " | ".join(["RN", *flags_of(form)])])
    return per_lane(form, 1, f"float_{form.opcode}_turns({how}, float_mul({how}, a, 0x3e22f983))")


@handles("div", "f32 approx ftz")
def _quick_division(form: Form, numerics: str) -> Emit:
    return _apply(form, "quick_div", numerics)


@handles("rcp rsqrt", "f32 f64 approx ftz")
def _reciprocal(form: Form, numerics: str) -> Emit:
    is_coarse = type_of(form) == "f64" and "ftz" in form
    return _apply(form, f"coarse_{form.opcode}" if is_coarse else form.opcode, numerics)


@handles("copysign", "f32 f64")
def _copysign(form: Form, _: str) -> Emit:
    sign = "0x80000000" if type_of(form) == "f32" else "DOUBLE_SIGN"
    return per_lane(form, 2, f"(a & {sign}) | (b & ~{sign})")


@handles("testp", "finite infinite number notanumber normal subnormal f32 f64")
def _test(form: Form, _: str) -> Emit:
    size = "__builtin_fabsf(as_float(a))" if type_of(form) == "f32" else "__builtin_fabs(as_double(a))"
    is_subnormal = f"({size} > 0 && {size} < {'0x1p-126f' if 'f32' in form else '0x1p-1022'})"
    tests = {
        "finite": f"is_finite({size})",
        "infinite": f"{size} == __builtin_inf()",
        "number": f"{size} >= 0",
        "notanumber": f"!({size} >= 0)",
        "normal": f"is_finite({size}) && !{is_subnormal}",  # PTX counts zero as normal
        "subnormal": is_subnormal,
    }
    if form.modifiers[0] not in tests:
        raise Unsupported
    return per_lane(form, 1, tests[form.modifiers[0]])
