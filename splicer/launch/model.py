"""What a launch consists of. Everything here can be built from Python as well as read from a file."""

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any, Protocol

from splicer.support.source import Span

# The `struct` code of each type that a parameter's field can have.
SCALAR_CODES = {
    **dict(zip(("u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64"), "BHIQbhiq", strict=True)),
    **{"f16": "e", "f32": "f", "f64": "d"},
}
FILL_BYTES = {**{name: struct.calcsize(code) for name, code in SCALAR_CODES.items()}, "bf16": 2, "e4m3": 1, "e5m2": 1}
NOT_CAPTURED = "not-captured"  # the code of the error for an entry that has no launch
FILTERS = ("point", "linear")
ADDRESS_MODES = ("clamp", "wrap", "mirror", "border")

_PIXEL_FORMAT = re.compile(r"(rgba|rg|r)(8|16|32)(f|u|i|unorm|snorm)")
_NO_SUCH_CHANNEL = (("8", "f"), ("32", "unorm"), ("32", "snorm"))
_FIRST_CUDA_FORMATS = {("unorm", 8): 192, ("unorm", 16): 195, ("snorm", 8): 198, ("snorm", 16): 201}


@dataclass(frozen=True)
class Fill:
    """Elements written over part of a buffer or image: normal, uniform, constant, or else random bits."""

    type: str
    seed: int = 0
    offset: int = 0  # bytes
    count: int | None = None  # elements; None fills to the end
    mean: float | None = None
    std: float | None = None
    min: float | None = None
    max: float | None = None
    value: float | None = None


@dataclass(frozen=True)
class Buffer:
    """`size` bytes: zeros, overlaid from the start by `data` or `file`, then by each fill in turn."""

    size: int
    data: bytes | None = field(default=None, repr=False)
    file: Path | None = None
    fills: tuple[Fill, ...] = ()

    @classmethod
    def of(cls, data: bytes) -> "Buffer":
        return cls(len(data), data)


@dataclass(frozen=True)
class PixelFormat:
    channels: int
    bits: int
    kind: str  # f, u, i, unorm or snorm

    @classmethod
    def named(cls, name: str) -> "PixelFormat | None":
        found = _PIXEL_FORMAT.fullmatch(name)
        if not found or (found[2], found[3]) in _NO_SUCH_CHANNEL:
            return None
        return cls(len(found[1]), int(found[2]), found[3])

    @property
    def size(self) -> int:
        return self.channels * self.bits // 8

    @property
    def is_normalized(self) -> bool:
        return self.kind in ("unorm", "snorm")

    @property
    def cuda_format(self) -> int | None:
        """The `CUarray_format` of a normalized format."""
        first = _FIRST_CUDA_FORMATS.get((self.kind, self.bits))
        return None if first is None else first + self.channels // 2


@dataclass(frozen=True)
class Redirect:
    """Linear memory that takes a surface's stores under d4r's runtime. Rows are `pitch` bytes apart."""

    buffer: str
    pitch: int
    offset: int = 0
    is_packed: bool = False  # its pixels are 10:10:10:2, not RGBA16F


@dataclass(frozen=True)
class Image:
    """A 2D image with tight rows, filled as a Buffer is. The same image can serve as a texture and as a surface."""

    width: int
    height: int
    format: str
    data: bytes | None = field(default=None, repr=False)
    file: Path | None = None
    fills: tuple[Fill, ...] = ()
    filter: str = "point"
    normalized: bool = False
    address: str = "clamp"
    # Two parts of ZLUDA's surface object. Without a `cuda_format`, it is the one that goes with `format`.
    cuda_format: int | None = None
    redirect: Redirect | None = None

    @property
    def pixel(self) -> PixelFormat:
        pixel = PixelFormat.named(self.format)
        if pixel is None:
            raise ValueError(f"{self.format!r} is not a pixel format")
        return pixel

    @property
    def size(self) -> int:
        return self.width * self.height * self.pixel.size


@dataclass(frozen=True)
class TenBitImage(Image):
    """An rgba32f image whose `file` has each pixel as one word of 10:10:10:2, as some versions of d4r dump it."""


@dataclass(frozen=True)
class Scalar:
    type: str
    value: float

    @property
    def data(self) -> bytes:
        return struct.pack("<" + SCALAR_CODES[self.type], self.value)


@dataclass(frozen=True)
class Pointer:
    buffer: str
    offset: int = 0


@dataclass(frozen=True)
class Texture:
    image: str


@dataclass(frozen=True)
class Surface:
    image: str


Field = Scalar | Pointer | Texture | Surface


class Launchable(Protocol):
    """What a launch must know of a kernel, in PTX or in machine code. Each parameter has a `size`."""

    @property
    def name(self) -> str: ...

    @property
    def parameter_offsets(self) -> Mapping[Any, int]: ...


class HasEntries(Protocol):
    def entry(self, name: str, *, named_at: Span | None = None) -> Launchable: ...


def field_size(item: Field) -> int:
    return len(item.data) if isinstance(item, Scalar) else 8


@dataclass(frozen=True)
class ParameterFile:
    """Where a parameter's bytes came from. They are among its fields, one `u8` each."""

    path: Path
    size: int


@dataclass(frozen=True)
class Launch:
    """`params` has one mapping for each kernel parameter, from a byte offset in it to what stands there."""

    entry: str
    grid: tuple[int, int, int] = (1, 1, 1)
    block: tuple[int, int, int] = (1, 1, 1)
    shared: int = 0
    buffers: Mapping[str, Buffer] = field(default_factory=dict)
    images: Mapping[str, Image] = field(default_factory=dict)
    params: tuple[Mapping[int, Field], ...] = ()
    path: Path | None = field(default=None, compare=False)
    # Where the file says "entry", "block", "shared", "params" and "params.INDEX.OFFSET", for errors found later.
    spans: Mapping[str, Span] = field(default_factory=dict, compare=False, repr=False)
    parameter_files: Mapping[int, ParameterFile] = field(default_factory=dict, compare=False)  # by index

    @property
    def memory(self) -> dict[str, Buffer | Image]:
        return {**self.buffers, **self.images}

    @property
    def block_count(self) -> int:
        return prod(self.grid)

    @property
    def warps(self) -> int:
        """Warps in one block."""
        return -(-prod(self.block) // 32)

    @property
    def files(self) -> list[Path]:
        """Every file that the launch is read from."""
        paths = [self.path, *(item.file for item in self.memory.values())]
        paths += [file.path for file in self.parameter_files.values()]
        return [path for path in paths if path]

    def block_at(self, index: int) -> tuple[int, int, int]:
        """The coordinates of a block, given its number. Blocks are numbered from 0, x fastest."""
        return index % self.grid[0], index // self.grid[0] % self.grid[1], index // (self.grid[0] * self.grid[1])


@dataclass(frozen=True)
class CapturedLaunch(Launch):
    """Allocation N is the buffer `alloc-N`, and the image at byte 88 of the arguments is `arg088`."""

    assumptions: tuple[str, ...] = ()
    number: int | None = None  # among all the launches of its run
