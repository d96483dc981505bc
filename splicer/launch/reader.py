"""Reading and checking a launch file."""

import math
import re
import struct
from collections.abc import Collection
from itertools import chain
from pathlib import Path

from splicer.launch.model import (
    ADDRESS_MODES,
    FILL_BYTES,
    FILTERS,
    SCALAR_CODES,
    Buffer,
    Field,
    Fill,
    Image,
    Launch,
    ParameterFile,
    PixelFormat,
    Pointer,
    Redirect,
    Scalar,
    Surface,
    Texture,
    field_size,
)
from splicer.support import limits
from splicer.support.errors import suggest
from splicer.support.files import read_bytes
from splicer.support.source import Span
from splicer.support.tables import Table, read_table

# Each name becomes a file, NAME.bin, so it must be a plain file name on every system.
_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))\w[\w.-]{0,99}", re.ASCII | re.IGNORECASE)
_DISTRIBUTIONS = (("mean", "std"), ("min", "max"), ("value",))


def read_launch(path: Path, *, named_at: Span | None = None) -> Launch:
    table = read_table(path, named_at=named_at)
    table.allow(("format", "entry", "grid", "block", "shared", "buffers", "images", "params"))
    if table.get("format", int, 1) != 1:
        raise table.error("format", "this launch format is not known", "this version reads `format = 1`")
    entry = table.require("entry", str)
    grid = table.extent("grid", limits.GRID_BLOCKS)
    block = table.extent("block", limits.BLOCK_THREADS)
    shared = _whole(table, "shared", 0, default=0)
    limits.SHARED_BYTES.check(shared, table.span("shared"))

    taken: set[str] = set()
    buffers = {name: _buffer(item) for name, item in _named(table.table("buffers"), taken)}
    images = {name: _image(item, buffers) for name, item in _named(table.table("images"), taken)}
    total = sum(buffer.size for buffer in buffers.values()) + sum(image.size for image in images.values())
    limits.BUFFER_BYTES.check(total, table.span("buffers" if buffers else "images"))

    spans = {key: table.span(key) for key in ("entry", "grid", "block", "shared", "params")}
    params = []
    files = {}
    for index, param in enumerate(table.tables("params")):
        fields = _fields(param, buffers, images)
        spans.update({f"params.{index}.{int(key)}": param.span(key) for key in param if key != "file"})
        file, _ = _file(param)
        if file:
            spans[f"params.{index}.file"] = param.span("file")
            data = read_bytes(file, limits.PARAMETER_BYTES, named_at=param.span("file"))
            files[index] = ParameterFile(file, len(data))
            fields = _laid_over(data, fields)
        params.append(fields)
    return Launch(entry, grid, block, shared, buffers, images, tuple(params), path, spans, files)


def _whole(table: Table, key: str, least: int, default: int | None = None) -> int:
    value = table.require(key, int) if default is None else table.get(key, int, default)
    if value < least:
        raise table.error(key, f"`{key}` is {value}", f"it must be at least {least}")
    return value


def _named(group: Table, taken: set[str]) -> list[tuple[str, Table]]:
    for name in group:
        if not _NAME.fullmatch(name):
            raise group.error(name, f"`{name}` cannot be a file's name", "use letters, digits, `_`, `-` and `.`")
        if name.lower() in taken:
            raise group.error(name, f"two buffers or images are named `{name}`", "names must differ in more than case")
        taken.add(name.lower())
    return [(name, group.table(name)) for name in group]


def _file(table: Table) -> tuple[Path | None, int]:
    if "file" not in table:
        return None, 0
    path = table.path(table.require("file", str))
    try:
        if path.is_file():
            return path, path.stat().st_size
    except OSError:
        pass
    raise table.error("file", f"cannot read {path}: there is no such file", "paths are relative to the launch file")


def _buffer(table: Table) -> Buffer:
    table.allow(("file", "size", "fill"))
    if "file" not in table and "size" not in table:
        raise table.error(None, f"the buffer {table.title} has no contents", "give it a `file` or a `size`")
    file, stored = _file(table)
    size = _whole(table, "size", 0, default=stored)
    limits.BUFFER_BYTES.check(size, table.span("size" if "size" in table else "file"))
    if stored > size:
        raise table.error("size", f"{file} holds {stored:,} bytes, more than `size`", "raise `size` or leave it out")
    return Buffer(size, None, file, _fills(table, size))


def _image(table: Table, buffers: dict[str, Buffer]) -> Image:
    table.allow(
        ("width", "height", "format", "file", "fill", "filter", "normalized", "address", "cuda_format", "redirect")
    )
    width = _whole(table, "width", 1)
    height = _whole(table, "height", 1)
    name = table.require("format", str)
    pixel = PixelFormat.named(name.strip().lower())
    if pixel is None:
        hint = "write r, rg or rgba, then one of 16f, 32f, 8u, 16u, 32u, 8i, 16i, 32i, 8unorm, 16unorm, 8snorm, 16snorm"
        raise table.error("format", f"unknown format `{name}`", hint)
    size = width * height * pixel.size
    limits.BUFFER_BYTES.check(size, table.span("width"))
    file, stored = _file(table)
    if file and stored != size:
        message = f"{file} holds {stored:,} bytes, but a {width}x{height} {name} image takes {size:,}"
        raise table.error("file", message, "check the size and the format; rows have no padding")
    sampling = table.choice("filter", FILTERS, "point"), table.get("normalized", bool, False)
    if sampling[0] == "linear" and pixel.kind in ("u", "i"):
        raise table.error("filter", "an integer image cannot be filtered", 'use `filter = "point"`')
    address = table.choice("address", ADDRESS_MODES, "clamp")
    redirect = _redirect(table.table("redirect"), width, height, buffers) if "redirect" in table else None
    surface = _cuda_format(table, pixel), redirect
    return Image(width, height, name, None, file, _fills(table, size), *sampling, address, *surface)


def _cuda_format(table: Table, pixel: PixelFormat) -> int | None:
    code = table.optional("cuda_format", int)
    holds_fractions = pixel.channels == 4 and pixel.kind in ("f", "unorm")
    if code is not None and code != pixel.cuda_format and not (0 <= code < 192 and (code != 80 or holds_fractions)):
        hint = "80 needs an rgba float or unorm format, and 192 to 203 their own normalized one"
        raise table.error("cuda_format", f"CUDA format {code} does not fit this image", hint)
    return code


def _redirect(table: Table, width: int, height: int, buffers: dict[str, Buffer]) -> Redirect:
    table.allow(("buffer", "pitch", "offset", "format"))
    name = table.require("buffer", str)
    if name not in buffers:
        raise table.error("buffer", f"there is no buffer `{name}`", suggest(name, buffers))
    is_packed = table.choice("format", ("rgba16f", "rgb10a2"), "rgba16f") == "rgb10a2"
    pixel_bytes = 4 if is_packed else 8
    row_bytes = pixel_bytes * width
    pitch = _whole(table, "pitch", row_bytes, default=row_bytes + row_bytes % 8)
    offset = _whole(table, "offset", 0, default=0)
    if pitch % 8 or offset % 8 or pitch >= 8 << 16:
        raise table.error(None, "a redirect's `pitch` and `offset` are multiples of 8, and its pitch is under 512 KiB")
    if (end := offset + pitch * (height - 1) + row_bytes) > buffers[name].size:
        message = f"the redirected image ends at byte {end:,} of `{name}`, which has {buffers[name].size:,}"
        raise table.error("buffer", message, f"a redirected pixel takes {pixel_bytes} bytes")
    return Redirect(name, pitch, offset, is_packed)


def _fills(table: Table, size: int) -> tuple[Fill, ...]:
    items = [table.table("fill")] if isinstance(table.values.get("fill"), dict) else table.tables("fill")
    return tuple(_fill(item, size) for item in items)


def _fill(table: Table, size: int) -> Fill:
    table.allow(("type", "seed", "offset", "count", *chain(*_DISTRIBUTIONS)))
    type_name = table.choice("type", FILL_BYTES)
    chosen = [keys for keys in _DISTRIBUTIONS if not set(keys).isdisjoint(table)]
    if len(chosen) > 1:
        raise table.error(None, "this fill has two distributions", "keep `mean` and `std`, `min` and `max`, or `value`")
    keys = [key for key in chosen[0] if key in table or key in ("min", "max")] if chosen else []
    exact = type_name[0] in "us" and "mean" not in table and "std" not in table
    numbers = {key: _number(table, key, type_name) if exact else table.require(key, float) for key in keys}
    if "value" not in numbers and not all(map(math.isfinite, numbers.values())):
        raise table.error(keys[0], "a random fill needs finite numbers", "use `value` for infinity or NaN")
    if numbers.get("std", 0) < 0 or numbers.get("min", 0) > numbers.get("max", 0):
        raise table.error(keys[-1], "this fill's range is empty", "`std` cannot be negative, nor `max` below `min`")
    offset = _whole(table, "offset", 0, default=0)
    count = _whole(table, "count", 0) if "count" in table else None
    end = offset + (1 if count is None else count) * FILL_BYTES[type_name]
    if end > size:
        raise table.error(None, f"this fill reaches byte {end:,} of {size:,}", "lower its `offset` or `count`")
    return Fill(type_name, table.get("seed", int, 0), offset, count, **numbers)


def _number(table: Table, key: str, type_name: str) -> float:
    value = table.require(key, float) if type_name[0] == "f" else table.require(key, int)
    try:
        _ = Scalar(type_name, value).data
    except (struct.error, OverflowError):
        raise table.error(key, f"{value} does not fit in {type_name}", "use a wider or a signed type") from None
    return value


def _fields(param: Table, buffers: dict[str, Buffer], images: Collection[str]) -> dict[int, Field]:
    offsets = [key for key in param if key != "file"]
    for key in offsets:
        if not re.fullmatch(r"[0-9]{1,9}", key):
            raise param.error(key, f"`{key}` is not a byte offset", 'write, for example, `8 = { buffer = "a" }`')
    fields = {}
    end = 0
    for key in sorted(offsets, key=int):
        if int(key) < end:
            raise param.error(key, f"the field at {key} overlaps the one before it", f"that one ends at byte {end}")
        fields[int(key)] = _field(param.table(key), buffers, images)
        end = int(key) + field_size(fields[int(key)])
    return fields


def _laid_over(data: bytes, fields: dict[int, Field]) -> dict[int, Field]:
    """A field replaces the bytes under it, such as a pointer that held only in the program that saved them."""
    kept: dict[int, Field] = {offset: Scalar("u8", byte) for offset, byte in enumerate(data)}
    for offset, field in fields.items():
        for covered in range(offset, offset + field_size(field)):
            kept.pop(covered, None)
    return dict(sorted((kept | fields).items()))


def _field(table: Table, buffers: dict[str, Buffer], images: Collection[str]) -> Field:
    kinds = ("buffer", "texture", "surface", *SCALAR_CODES)
    table.allow((*kinds, "offset") if "buffer" in table else kinds)
    given = [key for key in table if key != "offset"]
    if len(given) != 1:
        raise table.error(None, "a field holds exactly one value", suggest("?", kinds))
    kind = given[0]
    if kind in SCALAR_CODES:
        return Scalar(kind, _number(table, kind, kind))
    name = table.require(kind, str)
    what, known = ("buffer", buffers) if kind == "buffer" else ("image", images)
    if name not in known:
        raise table.error(kind, f"there is no {what} `{name}`", suggest(name, known))
    if kind != "buffer":
        return Texture(name) if kind == "texture" else Surface(name)
    offset = _whole(table, "offset", 0, default=0)
    if offset > buffers[name].size:
        raise table.error("offset", f"`{name}` has only {buffers[name].size:,} bytes", "lower the offset")
    return Pointer(name, offset)
