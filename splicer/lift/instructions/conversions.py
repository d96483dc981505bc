"""cvt, and the joining of FP8 codes, which gfx12 converts four to a word."""

import struct

from splicer.lift.graph import Value
from splicer.lift.instructions.common import allow, call, flag, integer_type
from splicer.lift.instructions.floats import NORMAL, SCALARS, finished, flushed
from splicer.lift.operations import Fold
from splicer.lift.thread import Thread, Unsupported
from splicer.ptx import TYPE_BITS, Form, Immediate, Instruction, is_integer, is_signed

_CODES = ("e4m3x2", "e5m2x2")


def convert(thread: Thread, instruction: Instruction) -> None:
    form, sources = instruction.form, thread.sources(instruction)
    allow(form, "r[nzmp]i? rna ftz sat satfinite relu pack")
    to, source = form.types[:2]
    if "pack" in form:
        result = _pack(thread, to, sources)
    elif to in _CODES or source in _CODES:
        result = _fp8(thread, form, sources)
    elif to.endswith("x2"):
        high, low = (_scalar(thread, form, to.removesuffix("x2"), source, value) for value in sources)
        result = thread.join(low, high)
    else:
        result = _scalar(thread, form, to, source, *sources)
    thread.write(instruction.operands[0], result, None if "pack" in form else to)


def join_codes(thread: Thread, low: Value, high: Value) -> Value:
    """`join`, but that two freshly encoded pairs become one conversion."""
    first, second = low.node, high.node
    if first.data != "encode" or first.text != second.text:
        return thread.join(low, high)
    text = call(first.text.partition("(")[0].replace("encode2", "encode4"), 2)
    codes = thread.pure(text, [*first.arguments, *second.arguments], "u32")
    return thread.pure("positive_nans({0})", [codes], "u32", name="positive_nans") if "e4m3" in text else codes


def with_any_nans(codes: Value) -> Value:
    """For a product, to which the sign of a NaN makes no difference."""
    return codes.node.arguments[0] if codes.node.data == "positive_nans" else codes


def _fp8(thread: Thread, form: Form, sources: list[Value]) -> Value:
    to, source = form.types
    options = f"{(to if to in _CODES else source).removesuffix('x2')}, {flag('relu' in form)}"
    if to == "f16x2":
        (codes,) = sources
        is_part = codes.node.data in ("high", "cut") and codes.node.arguments[0].bits == 32
        word = codes.node.arguments[0] if is_part else thread.resize(codes, 32)
        return thread.pure(call(f"decode2<{options}, {flag(is_part and codes.node.data == 'high')}>", 1), [word], "u32")
    if source == "f16x2":
        return thread.pure(call(f"encode2<{options}>", 1), sources, "u16", name="encode")
    if source != "f32":
        raise Unsupported(f"it converts {source} to {to}")
    return thread.pure(f"encode2<{options}>(number<f32>({{1}}), number<f32>({{0}}))", sources, "u16")


def _scalar(thread: Thread, form: Form, to: str, source: str, value: Value) -> Value:
    bits, result_type = TYPE_BITS[to], thread.type_of(to)
    mode = (form.rounding or "rn").removesuffix("i").upper()
    if is_integer(source) and is_integer(to):
        if "sat" not in form:
            return thread.resize(value, bits, is_signed=is_signed(source))
        return thread.pure(call(f"saturate<{integer_type(to)}, {integer_type(source)}>", 1), [value], result_type)
    if not all(is_integer(name) or name in (*SCALARS, "tf32") for name in (to, source)):
        raise Unsupported(f"it converts {source} to {to}")
    if "ftz" in form and source == "f32":
        value = flushed(thread, source, value)
    if is_integer(to):
        return thread.pure(call(f"to_integer<{integer_type(to)}, {source}, {mode}>", 1), [value], result_type)

    if is_integer(source):
        value = thread.pure(call(f"from_integer<{to}, {integer_type(source)}, {mode}>", 1), [value], result_type)
    elif to != source:
        text = call(f"convert<{to}, {source}{'' if mode == 'RN' else f', {mode}'}>", 1)
        name = NORMAL if (to, source) == ("f32", "f16") else None
        value = thread.pure(text, [value], result_type, fold=_to_half(value, to, source, mode), name=name)
    if (form.rounding or "").endswith("i"):
        value = thread.pure(call(f"to_whole<{to}, {mode}>", 1), [value], result_type)
    if "ftz" in form and to == "f32":
        value = flushed(thread, to, value)
    if to == "tf32" and form.pick("satfinite", "relu"):
        raise Unsupported("it clamps a tf32")
    return finished(thread, form, to, value)


def _to_half(value: Value, to: str, source: str, mode: str) -> Fold | None:
    """Kernels make their f16 constants by conversion, which the headers hide from LLVM."""
    if (to, mode) != ("f16", "RN") or source == "bf16" or value.constant is None:
        return None
    number = Immediate(value.constant, value.bits).number
    return (lambda _: int.from_bytes(struct.pack("<e", number), "little")) if abs(number) <= 65504 else None


def _pack(thread: Thread, to: str, sources: list[Value]) -> Value:
    a, b, *rest = sources
    bits = TYPE_BITS[to]
    least, most = (-(1 << bits - 1), (1 << bits - 1) - 1) if is_signed(to) else (0, (1 << bits) - 1)
    text = f"(s32({{0}}) < {least} ? {least} : s32({{0}}) > {most} ? {most} : {{0}}) & {(1 << bits) - 1}"
    packed = rest[0] if rest else thread.constant(0)
    for number in (a, b):
        packed = thread.binary("|", thread.shift_left(packed, bits), thread.pure(text, [number], "u32"))
    return packed
