"""`mov` with its packing and unpacking, and conversions between address spaces."""

from functools import cache

from splicer.ptx import TYPE_BITS, Form, Instruction, Operand, Register, Variable, Vector, is_signed
from splicer.ptx.types import type_words
from splicer.run.cpu.abi import REGION_SHIFT, Window
from splicer.run.cpu.builder import BadOperands, Builder, Emit
from splicer.run.cpu.forms.registry import (
    BITS,
    INTEGERS,
    PerLane,
    choice,
    handles,
    items_of,
    operands_of,
    type_of,
)
from splicer.run.cpu.memory import window_start

_SPACES = "global shared shared::cta shared::cluster local const param param::entry"
_SIGN = PerLane([("s32", "a >> 31")], ["s32"], ["ua >> 31"])


def fill_register(builder: Builder, register: Operand, type_name: str) -> None:
    """`ld` and `cvt` may write a register that is wider than their type. Its low word is already extended."""
    if type(register) is Register and register.bits == 64 and TYPE_BITS[type_name] < 64:
        low, high = builder.slots[register]
        builder.emit(_SIGN.loop, (high, low if is_signed(type_name) else builder.zero), _SIGN.track)


@cache
def _packing(whole: str, count: int) -> tuple[PerLane, PerLane]:
    bits = TYPE_BITS[whole] // count
    part = f"b{bits}"

    def joined(plane: str) -> str:
        return " | ".join(f"(u{bits * count}){plane}{x} << {bits * i}" for i, x in enumerate("abcd"[:count]))

    def split(plane: str) -> list[str]:
        return [f"(u{bits})({plane}a >> {bits * i})" for i in range(count)]

    pack = PerLane([(whole, joined(""))], [part] * count, [joined("u")])
    unpack = PerLane([(part, piece) for piece in split("")], [whole], split("u"))
    return pack, unpack


def _move_parts(builder: Builder, destination: Operand, source: Operand, whole: str, parts: Vector) -> None:
    count = len(parts.items)
    if count not in (2, 4) or TYPE_BITS[whole] < 8 * count:
        raise BadOperands(f"a {whole} cannot be split into {count}")
    bits = TYPE_BITS[whole] // count
    if bits < 32 and parts is source:
        _packing(whole, count)[0].emit(builder, [destination], parts.items)
    elif bits < 32:
        _packing(whole, count)[1].emit(builder, parts.items, [source])
    elif parts is source:
        words = builder.sources(parts.items, f"b{bits}")
        builder.copy(builder.destination(destination, len(words)), words)
    else:
        words = builder.destinations(parts.items, type_words(f"b{bits}"))
        builder.copy(words, builder.source(source, whole))


@handles("mov", f"pred {BITS} b128 {INTEGERS} f32 f64 v2 v4 v8")
def _move(form: Form, _: str) -> Emit:
    type_name = type_of(form)
    words = type_words(type_name)

    def emit(builder: Builder, instruction: Instruction) -> None:
        to, source = operands_of(instruction, 2)
        if form.vector > 1:
            sources = builder.sources(items_of(source, form.vector), type_name)
            builder.copy(builder.destinations(items_of(to, form.vector), words), sources)
        elif isinstance(source, Vector):
            _move_parts(builder, to, source, type_name, source)
        elif isinstance(to, Vector):
            _move_parts(builder, to, source, type_name, to)
        else:
            builder.copy(builder.destination(to, words), builder.source(source, type_name))

    return emit


@handles("cvta", f"to {_SPACES} u64")
def _convert_address(form: Form, _: str) -> Emit:
    window = Window.__members__.get(form.space.upper())

    def emit(builder: Builder, instruction: Instruction) -> None:
        to, source = operands_of(instruction, 2)
        low, high = builder.source(source, "u64")
        # A constant's or a parameter's own address is generic here already, so a round trip must leave it so.
        if window and not ("to" in form and window in (Window.CONST, Window.PARAM)):
            is_local = isinstance(source, Variable) and source in builder.layout.local
            high = builder.constant(0 if "to" in form else window_start(Window.LOCAL if is_local else window) >> 32)
        builder.copy(builder.destination(to, 2), (low, high))

    return emit


@handles("isspacep", _SPACES)
def _is_in_space(form: Form, _: str) -> Emit:
    choice(form, *_SPACES.split())
    window = f"a >> {REGION_SHIFT}"
    if form.space == "global":  # all that is nothing else, parameters and the null pointer too
        test = " && ".join(f"{window} != {other:d}" for other in (Window.SHARED, Window.LOCAL, Window.CONST))
    else:
        test = f"{window} == {Window[form.space.upper()]:d}"
    return PerLane([("pred", test)], ["u64"])
