"""The names in d4r's launch-dump folders: after each launch, one file for each resource that an argument names."""

import re
from dataclasses import dataclass
from pathlib import Path

from splicer.launch.model import Image, PixelFormat
from splicer.support import limits
from splicer.support.errors import SpliceError
from splicer.support.files import list_folder

_NAME = re.compile(
    r"launch-(?P<launch>\d{1,10})-(?P<kernel>.+)-arg(?P<argument>\d{1,10})-"
    r"(?:buffer-base0x[0-9a-fA-F]{1,16}\+0x(?P<offset>[0-9a-fA-F]{1,16})"
    r"|(?P<kind>surface|texture)-(?P<width>\d{1,10})x(?P<height>\d{1,10})x(?P<channels>\d{1,2}))"
    r"-fmt(?P<format>-?\d{1,10})\.bin",
    re.ASCII,
)
# CUDA's CUarray_format. Each normalised type has three codes, for one, two and four channels.
_CHANNEL_TYPES = {1: "8u", 2: "16u", 3: "32u", 8: "8i", 9: "16i", 10: "32i", 16: "16f", 32: "32f"} | {
    192 + index: ("8unorm", "16unorm", "8snorm", "16snorm")[index // 3] for index in range(12)
}
_CHANNEL_NAMES = {1: "r", 2: "rg", 4: "rgba"}
TEN_BIT_FORMAT = 80  # 10:10:10:2, which ZLUDA keeps as four floats


@dataclass(frozen=True)
class DumpFile:
    """A buffer's file is its whole allocation, which `argument` points `offset` bytes into."""

    path: Path
    size: int
    launch: int
    kernel: str
    argument: int  # a byte offset in the launch's arguments
    kind: str  # buffer, surface or texture
    offset: int
    shape: tuple[int, int, int]  # an image's width, height and channels
    format: int

    @property
    def pixel_format(self) -> str | None:
        if self.format == TEN_BIT_FORMAT:
            return "rgba32f"
        channels = _CHANNEL_NAMES.get(self.shape[2])
        channel_type = _CHANNEL_TYPES.get(self.format)
        return channels + channel_type if channels and channel_type else None

    @property
    def pixels(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def is_packed(self) -> bool:
        """Some versions of d4r dump a 10:10:10:2 pixel as CUDA's one word, and others as ZLUDA's four floats."""
        return self.format == TEN_BIT_FORMAT and self.size == 4 * self.pixels

    @property
    def damage(self) -> str | None:
        """Why the file cannot be what its name says."""
        pixel = PixelFormat.named(self.pixel_format or "")
        if pixel and not self.is_packed and self.size != (size := self.pixels * pixel.size):
            return f"{self.path} holds {self.size:,} bytes, but an image of that shape takes {size:,}"
        if self.kind != "buffer" and (not self.pixels or self.size % self.pixels):
            return f"{self.path} holds {self.size:,} bytes, which make no image of that shape"
        if self.size == 0 or self.offset > self.size:
            return f"{self.path} is cut off at {self.size:,} bytes"
        return None


def format_code(image: Image) -> int:
    """The number that a dump's name has for an image."""
    pixel = image.pixel
    if image.cuda_format == TEN_BIT_FORMAT and image.format == "rgba32f":
        return TEN_BIT_FORMAT
    codes = {channel_type: code for code, channel_type in _CHANNEL_TYPES.items()}
    return pixel.cuda_format or codes[f"{pixel.bits}{pixel.kind}"]


def binary_files(folder: Path) -> dict[Path, int]:
    """The `.bin` files in a folder, with their sizes."""
    paths = [path for path in list_folder(folder) if path.suffix == ".bin"]
    limits.DUMP_FILES.check(len(paths), of=str(folder))
    try:
        return {path: path.stat().st_size for path in paths if not path.is_dir()}
    except (OSError, ValueError) as error:
        place = getattr(error, "filename", None) or folder
        reason = getattr(error, "strerror", None) or error
        raise SpliceError(f"cannot read {place}: {reason}", code="unreadable", hint="check the path") from None


def dump_file(path: Path, size: int) -> DumpFile | None:
    found = _NAME.fullmatch(path.name)
    if not found:
        return None
    width, height, channels = (int(found[key] or 0) for key in ("width", "height", "channels"))
    place = int(found["launch"]), found["kernel"], int(found["argument"]), found["kind"] or "buffer"
    return DumpFile(
        path, size, *place, int(found["offset"] or "0", 16), (width, height, channels), int(found["format"])
    )


def launches_in(files: dict[Path, int]) -> dict[str, list[list[DumpFile]]]:
    """Each kernel's launches in the order in which they ran, and each launch's files by argument."""
    named = (dumped for path, size in files.items() if (dumped := dump_file(path, size)))
    launches: dict[str, dict[int, list[DumpFile]]] = {}
    for dumped in sorted(named, key=lambda dumped: (dumped.launch, dumped.argument)):
        launches.setdefault(dumped.kernel, {}).setdefault(dumped.launch, []).append(dumped)
    return {kernel: list(numbered.values()) for kernel, numbered in launches.items()}
