"""Textures and surfaces: 2D, and named by a handle. The code is in splice/texture.h and splice/surface.h."""

from collections.abc import Sequence

from splicer.lift.graph import Value
from splicer.lift.instructions.common import allow, call
from splicer.lift.thread import Thread, Unsupported
from splicer.ptx import TYPE_BITS, Address, Form, Instruction, Operand, Pair, Variable, elements

_QUAD = ["u32"] * 4
_SURFACE = "2d v2 v4 trap clamp zero"


def _handle(thread: Thread, operand: Operand) -> Value:
    if not isinstance(operand, Address) or isinstance(operand.base, Variable) or operand.offset:
        raise Unsupported("its image is not named by a handle in a register")
    return thread.read(operand.base, "u64")


def _place(thread: Thread, form: Form, operand: Operand, type_name: str) -> list[Value]:
    """The handle, x and y."""
    handle = _handle(thread, operand)
    if "2d" not in form:
        raise Unsupported("only 2D images are translated")
    if not isinstance(operand, Address) or len(operand.rest) != 1:
        raise Unsupported("it has a separate sampler")
    x, y, *_ = elements(operand.rest[0])
    return [handle, thread.read(x, type_name), thread.read(y, type_name)]


def _texture(thread: Thread, instruction: Instruction) -> None:
    form, (destination, source, *rest) = instruction.form, instruction.operands
    result, coordinates = form.types
    arguments = _place(thread, form, source, coordinates)
    allow(form, "2d v2 v4 base level" if form.opcode == "tex" else "2d v4 r g b a")
    if len(rest) != ("level" in form) or isinstance(destination, Pair):
        raise Unsupported("it has an offset, a depth to compare or a residency predicate")
    if form.opcode == "tld4":
        function = f"gather<{'rgba'.index(str(form.pick(*'rgba')))}>"
    elif coordinates == "s32":  # an integer level is ignored, as ZLUDA's images have only one
        function = "fetch"
    else:
        function = "sample_level" if rest else "sample"
        arguments += [thread.read(level, "f32") for level in rest]
    text = f"image::split({call(f'image::{function}', len(arguments))})"
    values: Sequence[Value] = thread.look(text, arguments, _QUAD, "image")
    if result in ("f16", "f16x2"):
        values = [thread.pure("image::as_half({0})", [value], "u16") for value in values]
    if result == "f16x2":
        values = [thread.join(*values[:2]), thread.join(*values[2:])]
    for target, value in zip(elements(destination), values, strict=True):
        thread.write(target, value)


def _size(form: Form) -> int:
    """Bytes in one raw access."""
    size = TYPE_BITS[form.types[0]] * form.vector // 8
    if size > 16:
        raise Unsupported("it moves more than 16 bytes")
    return size


def _coordinates(form: Form, size: int) -> str:
    """`.trap` becomes `.zero`, as in ZLUDA: a kernel that works on NVIDIA never meets the difference."""
    if "clamp" in form:
        return f"{{0}}, image::clamped_x<{size}>({{0}}, {{1}}), image::clamped_y({{0}}, {{2}})"
    return "{0}, {1}, {2}"


def _store(thread: Thread, instruction: Instruction) -> None:
    form, (target, source) = instruction.form, instruction.operands
    place = _place(thread, form, target, "s32")
    allow(form, f"{_SURFACE} b p wb cg cs wt")
    values = [thread.read(item, form.types[0]) for item in elements(source)]
    if len(values) != form.vector or ("p" in form and form.types != ("b32",)):
        raise Unsupported("its values do not fit its type")
    while len(values) > 1 and values[0].bits < 32:
        values = [thread.join(low, high) for low, high in zip(values[::2], values[1::2], strict=True)]
    words = [word for value in values for word in thread.words(value)]
    quad = ", ".join(f"{{{3 + index}}}" if index < len(words) else "0" for index in range(4))
    function, size = ("store_formatted", 0) if "p" in form else (f"store_raw<{_size(form)}>", _size(form))
    text = f"image::{function}({_coordinates(form, size)}, image::Quad{{{{{quad}}}}})"
    # A redirected surface is global memory.
    thread.effect(text, [*place, *words], spaces=["image", "global"])


def _load(thread: Thread, instruction: Instruction) -> None:
    form, (destination, source) = instruction.form, instruction.operands
    place, size, bits = _place(thread, form, source, "s32"), _size(form), TYPE_BITS[form.types[0]]
    allow(form, f"{_SURFACE} b ca cg cs cv")
    words = thread.look(f"image::split(image::load_raw({_coordinates(form, size)}, {size}))", place, _QUAD, "image")
    if bits == 64:
        values = [thread.join(*words[:2]), thread.join(*words[2:])]
    else:
        values = [thread.resize(thread.shift_right(words[at // 32], at % 32), bits) for at in range(0, 8 * size, bits)]
    for target, value in zip(elements(destination), values[: form.vector], strict=True):
        thread.write(target, value)


def _query(thread: Thread, instruction: Instruction) -> None:
    form, (destination, source) = instruction.form, instruction.operands
    allow(form, "width height")
    (extent,) = (modifier for modifier in form.modifiers if modifier not in form.types)
    (size,) = thread.look(f"image::{extent}({{0}})", [_handle(thread, source)], ["u32"], "image")
    thread.write(destination, size)


TRANSLATORS = {"tex": _texture, "tld4": _texture, "sust": _store, "suld": _load, "txq": _query, "suq": _query}
