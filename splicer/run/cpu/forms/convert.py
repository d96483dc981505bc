"""`cvt`, in all its kinds."""

from splicer.ptx import TYPE_BITS, Form, Instruction, is_float, is_signed
from splicer.run.cpu.builder import Builder, Emit, Unsupported
from splicer.run.cpu.forms.floats import element_of, flags_of, mode_of
from splicer.run.cpu.forms.moves import fill_register
from splicer.run.cpu.forms.registry import FLOATS, INTEGERS, PerLane, c_type, handles


def _limits(type_name: str) -> tuple[int, int]:
    count = 1 << TYPE_BITS[type_name]
    return (-count // 2, count // 2 - 1) if is_signed(type_name) else (0, count - 1)


def _between_integers(form: Form, to: str, source: str) -> PerLane:
    if "sat" not in form:
        return PerLane([(to, f"({to})a")], [source], [f"({to})ua"])
    value = "a"
    least, most = _limits(to)
    lowest, highest = _limits(source)
    if least > lowest:
        value = f"MAX({value}, ({source}){least})"
    if most < highest:
        value = f"MIN({value}, ({source}){most}ull)"
    return PerLane([(to, f"({to}){value}")], [source])


def _how(form: Form, type_name: str, mode: str = "RN", *more: str) -> str:
    """In a conversion, `.ftz` concerns f32 alone."""
    flags = [flag for flag in flags_of(form) if flag != "FTZ" or type_name == "f32"]
    return " | ".join([mode, *flags, *more])


def _value(form: Form, source: str, word: str) -> str:
    return f"as_double({word})" if source == "f64" else f"operand({element_of(source)}, {_how(form, source)}, {word})"


def _to_integer(form: Form, to: str, source: str, hopper: bool) -> str:
    bits = TYPE_BITS[to]
    if_nan = 1 << bits - 1 if hopper and (source == "f64" or bits == 64) else 0
    whole = f"whole({mode_of(form)}, {_value(form, source, 'a')})"
    return f"({c_type(to)})to_integer({bits}, {is_signed(to):d}, {if_nan}ull, {whole})"


def _from_integer(form: Form, to: str, source: str) -> str:
    mode = mode_of(form)
    value = (
        f"from_integer({mode if to == 'f64' else 'ODD'}, {is_signed(source):d}, a)" if TYPE_BITS[source] == 64 else "a"
    )
    if to == "f64":
        return f"double_result({_how(form, to)}, {value}, 0, 0, 0)"
    return f"narrow_double({element_of(to)}, {_how(form, to, mode)}, {value})"


def _between_floats(form: Form, to: str, source: str, word: str, hopper: bool) -> str:
    value = _value(form, source, word)
    mode = mode_of(form)
    numerics = ["HOPPER"] if hopper else []
    if form.rounding and form.rounding.endswith("i"):
        value = f"whole({mode}, {value})"
        mode = "RN"
    if to == source and len(form.modifiers) == 2 and TYPE_BITS[to] > 16:
        return "a"
    if hopper and to == "f16" and source == "f32":  # there `.ftz` has no effect
        value = "as_float(a)"
    if to == source == "f64":
        return f"double_result({_how(form, to, 'RN', *numerics)}, {value}, a, 0, 0)"
    if to == "f64":
        return f"to_double({element_of(source)}, {_how(form, source, 'RN', *numerics)}, a)"
    if source == "f64":
        return f"from_double({element_of(to)}, {_how(form, to, mode, *numerics)}, a)"
    if to == "tf32":
        return f"to_tf32({_how(form, to, mode, *numerics)}, a)"
    if (to, source) == ("f32", "bf16") and not flags_of(form):
        return "a << 16"
    return f"narrow({element_of(to)}, {_how(form, to, mode)}, {value})"


def _to_pair(form: Form, to: str, source: str) -> PerLane:
    half = TYPE_BITS[to] // 2
    source_half = TYPE_BITS[source] // 2
    if source == "f32":
        high, low = (_between_floats(form, to, source, word, False) for word in "ab")
        inputs = [source, source]
        unset = ("ua", "ub")
    elif source.endswith("x2"):
        high, low = (_between_floats(form, to, source, word, False) for word in (f"a >> {source_half}", "a"))
        inputs = [source]
        unset = (f"ua >> {source_half}", f"(u{source_half})ua")
    else:
        raise Unsupported
    ones = (1 << half) - 1
    tracked = f"({unset[0]} ? {ones << half}u : 0) | ({unset[1]} ? {ones} : 0)"
    return PerLane([(to, f"{high} << {half} | {low}")], inputs, [tracked])


@handles("cvt", f"u8 s8 {INTEGERS} {FLOATS} tf32 e4m3x2 e5m2x2 rn rz rm rp rna rni rzi rmi rpi ftz sat relu satfinite")
def _convert(form: Form, numerics: str) -> Emit:
    if len(form.types) != 2:
        raise Unsupported
    to, source = form.types
    if to.endswith("x2"):
        lanes = _to_pair(form, to, source)
    elif source.endswith("x2") or source == "tf32":
        raise Unsupported
    elif is_float(to) and is_float(source):
        lanes = PerLane([(to, _between_floats(form, to, source, "a", numerics == "hopper"))], [source])
    elif is_float(to):
        lanes = PerLane([(to, _from_integer(form, to, source))], [source])
    elif is_float(source):
        lanes = PerLane([(to, _to_integer(form, to, source, numerics == "hopper"))], [source])
    else:
        lanes = _between_integers(form, to, source)

    def emit(builder: Builder, instruction: Instruction) -> None:
        lanes(builder, instruction)
        for register in instruction.writes:
            fill_register(builder, register, to)

    return emit


@handles("cvt", "pack sat u16 s16 u8 s8 u4 s4 u2 s2 s32 b32")
def _pack(form: Form, _: str) -> Emit:
    if "pack" not in form or len(form.types) < 2:
        raise Unsupported
    bits = TYPE_BITS[form.types[0]]
    least, most = _limits(form.types[0])
    high, low = (f"(clamp({name}, {least}, {most}) & {(1 << bits) - 1})" for name in "ab")
    if bits == 16:
        return PerLane([("b32", f"halves({low}, {high})")], ["s32", "s32"])
    unset = f"uc << {2 * bits} | (ua | ub ? {(1 << 2 * bits) - 1} : 0)"
    return PerLane([("b32", f"c << {2 * bits} | {high} << {bits} | {low}")], ["s32", "s32", "b32"], [unset])
