"""Textures and surfaces: 2D, and named by a handle."""

from collections.abc import Sequence

from splicer.ir.graph import Value
from splicer.ir.ops import Type
from splicer.ir.ops.floats import Convert
from splicer.ir.ops.memory import ImageExtent, SurfaceLoad, SurfaceStore, TextureRead
from splicer.ptx import TYPE_BITS, Address, Form, Instruction, Operand, Pair, Variable
from splicer.translate.common import Translator, chosen, items
from splicer.translate.thread import Thread, Untranslatable

_CHANNELS = ("r", "g", "b", "a")
_MOST_BYTES = 16


def _handle(thread: Thread, operand: Operand) -> Value:
    if not isinstance(operand, Address) or isinstance(operand.base, Variable) or operand.offset:
        raise Untranslatable("its image is not named by a handle in a register")
    return thread.read(operand.base, "u64")


def _pixel(thread: Thread, form: Form, operand: Operand, ptx_type: str) -> list[Value]:
    """The handle, x and y."""
    handle = _handle(thread, operand)
    if "2d" not in form:
        raise Untranslatable("only 2D images are translated")
    if not isinstance(operand, Address) or len(operand.rest) != 1:
        raise Untranslatable("it has a separate sampler")
    x, y, *_ = items(operand.rest[0], 2, 4)
    return [handle, thread.read(x, ptx_type), thread.read(y, ptx_type)]


def _texture(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    destination, source, *levels = instruction.operands
    result, coordinates = form.types
    arguments = _pixel(thread, form, source, coordinates)
    if len(levels) != (1 if "level" in form else 0) or isinstance(destination, Pair):
        raise Untranslatable("it has an offset, a depth to compare or a residency predicate")
    if form.opcode == "tld4":
        op = TextureRead("gather", _CHANNELS.index(chosen(form, _CHANNELS)))
    elif coordinates == "s32":  # an integer level is ignored, as ZLUDA's images have only one
        op = TextureRead("fetch")
    else:
        op = TextureRead("sample_level" if levels else "sample")
        arguments += [thread.read(level, "f32") for level in levels]
    values: Sequence[Value] = thread.look(op, *arguments)
    if result in ("f16", "f16x2"):
        values = [thread.apply(Convert("f32", "f16"), value) for value in values]
    if result == "f16x2":
        values = [thread.join(*values[:2]), thread.join(*values[2:])]
    for target, value in zip(items(destination, len(values)), values, strict=True):
        thread.write(target, value)


def _size(form: Form) -> int:
    """Bytes in one raw access."""
    size = TYPE_BITS[form.types[0]] * form.vector // 8
    if size > _MOST_BYTES:
        raise Untranslatable(f"it moves more than {_MOST_BYTES} bytes")
    return size


def _store(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    target, source = instruction.operands
    pixel = _pixel(thread, form, target, "s32")
    if "p" in form and form.types != ("b32",):
        raise Untranslatable("its values do not fit its type")
    values = [thread.read(item, form.types[0]) for item in items(source, form.vector)]
    while len(values) > 1 and values[0].bits < 32:
        values = [thread.join(low, high) for low, high in zip(values[::2], values[1::2], strict=True)]
    words: list[Value] = []
    for value in values:
        words += thread.words(value)
    size = 0 if "p" in form else _size(form)
    thread.effect(SurfaceStore(size, len(words), "clamp" in form), *pixel, *words)


def _load(thread: Thread, instruction: Instruction) -> None:
    form = instruction.form
    destination, source = instruction.operands
    holder = thread.type_of(form.types[0])
    words = thread.look(SurfaceLoad(_size(form), "clamp" in form), *_pixel(thread, form, source, "s32"))
    for index, target in enumerate(items(destination, form.vector)):
        word, shift = divmod(index * holder.bits, 32)
        if holder is Type.U64:
            thread.write(target, thread.join(words[word], words[word + 1]))
        else:
            thread.write(target, thread.resize(thread.shift_right(words[word], shift), holder))


def _query(thread: Thread, instruction: Instruction) -> None:
    destination, source = instruction.operands
    (extent,) = thread.look(ImageExtent(chosen(instruction.form, ["width", "height"])), _handle(thread, source))
    thread.write(destination, extent)


# Any geometry is let through, so that `_pixel` can give the reason for refusing it.
_GEOMETRY = "a?[12]d(ms)? 3d a?cube"
# `.trap` becomes `.zero`, as in ZLUDA: a kernel that works on NVIDIA never meets the difference.
_SURFACE = f"{_GEOMETRY} v2 v4 trap clamp zero"
_TEXELS = r"([usf]32|f16(x2)?)\.[sf]32"
_BYTES = "b(8|16|32|64)"
TRANSLATORS = {
    "tex": Translator(_texture, range(2, 7), _TEXELS, f"{_GEOMETRY} v2 v4 base level"),
    "tld4": Translator(_texture, range(2, 5), _TEXELS, f"{_GEOMETRY} v4 r g b a"),
    "sust": Translator(_store, [2], _BYTES, f"{_SURFACE} b p wb cg cs wt"),
    "suld": Translator(_load, [2], _BYTES, f"{_SURFACE} b ca cg cs cv"),
    **dict.fromkeys(["txq", "suq"], Translator(_query, [2], "b32", "width height")),
}
