"""cvt."""

from splicer.ir.graph import Value
from splicer.ir.ops import Type
from splicer.ir.ops.floats import Convert, DecodeTwo, EncodeTwo, Float
from splicer.ptx import TYPE_BITS, Form, Instruction, is_integer, is_signed
from splicer.translate.common import Translator, unsigned_if_untyped, wrong_count
from splicer.translate.floats import SCALARS, finished, flushed
from splicer.translate.thread import Thread, Untranslatable

_TF32_BITS = 0xFFFFE000
_CODES = ("e4m3x2", "e5m2x2")


def _convert(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    sources = thread.sources(instruction)
    to, source = form.types[:2]
    if "pack" in form:
        thread.write(instruction.operands[0], _pack(thread, to, source, sources))
        return
    takes_two = to.endswith("x2") and not source.endswith("x2")
    if len(sources) != (2 if takes_two else 1):
        raise wrong_count(instruction.operands)
    if to in _CODES or source in _CODES:
        result = _fp8(thread, form, to, source, sources)
    elif takes_two:
        high, low = (_scalar(thread, form, to.removesuffix("x2"), source, value) for value in sources)
        result = thread.join(low, high)
    else:
        result = _scalar(thread, form, to, source, sources[0])
    thread.write(instruction.operands[0], result, to)


def _fp8(thread: Thread, form: Form, to: str, source: str, sources: list[Value]) -> Value:
    is_relu = "relu" in form
    if to == "f16x2":
        codes = thread.resize(sources[0], Type.U32)
        return thread.apply(DecodeTwo(source.removesuffix("x2"), is_relu, is_upper=False), codes)
    if source not in ("f16x2", "f32"):
        raise Untranslatable(f"it converts {source} to {to}")
    return thread.apply(EncodeTwo(source, to.removesuffix("x2"), is_relu), *reversed(sources))


def _scalar(thread: Thread, form: Form, to: str, source: str, value: Value) -> Value:
    holder = thread.type_of(to)
    to, source = unsigned_if_untyped(to), unsigned_if_untyped(source)
    if is_integer(source) and is_integer(to):
        if "sat" in form:
            return thread.library("saturate", [to, source], [value], holder)
        return thread.resize(value, holder, is_signed=is_signed(source))
    if not all(is_integer(name) or name in (*SCALARS, "tf32") for name in (to, source)):
        raise Untranslatable(f"it converts {source} to {to}")

    asked = form.rounding or "rn"
    rounding = asked.removesuffix("i")
    if "ftz" in form and source == "f32":
        value = flushed(thread, source, value)
    if to != source:
        value = thread.apply(Convert(source, to, rounding), value)
    if is_integer(to):
        return value
    if asked.endswith("i"):
        value = thread.apply(Float("to_whole", to, rounding), value)
    if "ftz" in form and to == "f32":
        value = flushed(thread, to, value)
    if to == "tf32":
        return _clamped_tf32(thread, form, value)
    return finished(thread, form, to, value)


def _clamped_tf32(thread: Thread, form: Form, value: Value) -> Value:
    """As an f32, whose largest number and NaN then lose the bits that a tf32 lacks."""
    if not form.pick("satfinite", "relu"):
        return value
    return thread.binary("and", finished(thread, form, "f32", value), thread.constant(_TF32_BITS))


def _pack(thread: Thread, to: str, source: str, sources: list[Value]) -> Value:
    bits = TYPE_BITS[to]
    if source != "s32" or bits > 16:
        raise Untranslatable(f"it packs {source} as {to}")
    if len(sources) < 2:
        raise wrong_count(sources)
    lowest = -(1 << bits - 1) if is_signed(to) else 0
    least, most = thread.constant(lowest), thread.constant(lowest + (1 << bits) - 1)
    packed = sources[2] if sources[2:] else thread.constant(0)
    for number in sources[:2]:
        capped = thread.select(thread.compare("gt", number, most, is_signed=True), most, number)
        clamped = thread.select(thread.compare("lt", number, least, is_signed=True), least, capped)
        field = thread.binary("and", clamped, thread.constant((1 << bits) - 1))
        packed = thread.binary("or", thread.shift_left(packed, bits), field)
    return packed


TRANSLATORS = {
    "cvt": Translator(_convert, [2, 3, 4], r"\w+\.\w+(\.b32)?", "r[nzmp]i? rna ftz sat satfinite relu pack"),
}
