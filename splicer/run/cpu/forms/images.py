"""2D textures and surfaces, by handle. The routines are in splicer/run/cpu/runtime/images.c."""

from collections.abc import Sequence

from splicer.ptx import TYPE_BITS, Address, Form, Immediate, Instruction, Operand, Vector, elements
from splicer.ptx.types import type_words
from splicer.run.cpu.abi import SurfaceMode, TextureMode
from splicer.run.cpu.builder import Builder, Emit, Unsupported
from splicer.run.cpu.forms.matrix import destinations, sources
from splicer.run.cpu.forms.registry import (
    PerLane,
    choice,
    handles,
    memory_and_registers,
    must_be,
    operands_of,
    type_of,
    types_of,
)
from splicer.run.cpu.routines import Routine

_TEXTURE = Routine("images", "texture")
_SIZE = Routine("images", "image_size")
_PACK = PerLane([("b32", "halves(a, b)")], ["b32", "b32"])


def _access(
    builder: Builder, operand: Operand, coordinate_type: str, settings: Sequence[int], values: Sequence[int]
) -> list[int]:
    """The ImageAccess of images.c. `settings` are its mode, its channel and the bytes in each value."""
    address = must_be(operand, Address)
    if len(address.rest) > 1:
        raise Unsupported("a separate sampler")
    point = address.rest[0] if address.rest else Vector((Immediate(0), Immediate(0)))
    if len(elements(point)) == 4:  # a 2D image ignores the last two
        point = Vector(elements(point)[:2])
    place = [*builder.source(address.base, "u64"), *sources(builder, point, 2, coordinate_type)]
    return [*place, *settings, len(values), *values]


@handles("tex", "base level grad 2d v4 v2 u32 s32 f16 f16x2 f32")
@handles("tld4", "r g b a 2d v4 u32 s32 f32")
def _texture(form: Form, numerics: str) -> Emit:
    choice(form, "2d")
    result, coordinates = types_of(form, 2)
    mode = TextureMode.SAMPLE if "level" in form else TextureMode.SAMPLE_ROCM
    if numerics == "hopper":
        mode = TextureMode.SAMPLE_HOPPER
    channel = 0
    if form.opcode == "tld4":
        mode = TextureMode.GATHER if numerics == "hopper" else TextureMode.GATHER_ROCM
        channel = "rgba".index(choice(form, *"rgba"))
    elif coordinates == "s32":
        mode = TextureMode.FETCH_LEVEL if form.pick("level", "grad") and numerics == "hopper" else TextureMode.FETCH
    count = {None: 2, "level": 3, "grad": 4}[form.pick("level", "grad")]  # of one level, they choose nothing

    def emit(builder: Builder, instruction: Instruction) -> None:
        operands = operands_of(instruction, count, count + 2)
        if len(operands) > count or "|" in instruction.shape.pattern:
            raise Unsupported("an offset, a depth comparison or a residency predicate")
        slots = destinations(builder, operands[0], 2 if result == "f16x2" else 4)
        channels = builder.temporary(4) if result == "f16x2" else slots
        settings = (mode, channel, 2 if result.startswith("f16") else 4)
        builder.emit(_TEXTURE, _access(builder, operands[1], coordinates, settings, channels))
        for index, slot in enumerate(slots if result == "f16x2" else ()):
            builder.emit(_PACK.loop, (slot, *channels[2 * index : 2 * index + 2]), _PACK.track)

    return emit


@handles("suld", "b 2d v2 v4 b8 b16 b32 b64 trap clamp zero ca cg cs cv")
@handles("sust", "b p 2d v2 v4 b8 b16 b32 b64 trap clamp zero wb cg cs wt")
def _surface(form: Form, numerics: str) -> Emit:
    choice(form, "2d")
    type_name = type_of(form)
    is_store = form.opcode == "sust"
    action = "store_formatted" if "p" in form else "store" if is_store else "load"
    routine = Routine("images", f"zluda_surface_{action}" if numerics == "amd" else f"surface_{action}")
    settings = (SurfaceMode[choice(form, "trap", "clamp", "zero").upper()], 0, min(4, TYPE_BITS[type_name] // 8))
    if "p" in form and type_name != "b32":
        raise Unsupported

    def emit(builder: Builder, instruction: Instruction) -> None:
        address, registers = memory_and_registers(operands_of(instruction, 2), is_store)
        if is_store:
            values = sources(builder, registers, form.vector, type_name)
        else:
            values = destinations(builder, registers, form.vector, type_words(type_name))
        builder.emit(routine, _access(builder, address, "s32", settings, values))

    return emit


@handles("txq suq", "width height b32")
def _size(form: Form, _: str) -> Emit:
    settings = (0, choice(form, "width", "height") == "height", 4)

    def emit(builder: Builder, instruction: Instruction) -> None:
        to, image = operands_of(instruction, 2)
        builder.emit(_SIZE, _access(builder, image, "s32", settings, builder.destination(to, 1)))

    return emit
