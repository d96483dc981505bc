"""The PTX modules of a file: a DLL, an ELF library, a fatbin, or a wheel that holds such files."""

import lzma
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO

from splicer.extract.fatbin import Scanner, cut_off, damaged
from splicer.extract.packing import packing_of, unpack
from splicer.support import limits
from splicer.support.errors import SpliceError, suggest

Progress = Callable[[int, int], None]  # bytes read, bytes in all

_ZIP_MAGIC = b"PK\x03\x04"
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)
_HEAD_BYTES = 1 << 16
_PE_SECTION_BYTES = 40


@dataclass(frozen=True)
class Found:
    data: bytes
    packing: str
    member: str | None


class Binary:
    """`member` is a pattern for the files of a wheel to read."""

    def __init__(self, path: Path, member: str | None = None, progress: Progress | None = None) -> None:
        self.path = path
        self._member = member
        self._progress = progress
        self._read = self._size = self._other_entries = 0
        self._looks_like_ptx = False

    def modules(self) -> Iterator[Found]:
        """In file order. Finding none is an error."""
        count = unpacked = 0
        try:
            with self.path.open("rb") as stream:
                for count, found in enumerate(self._in_file(stream), 1):
                    unpacked += len(found.data)
                    limits.UNPACKED_BYTES.check(unpacked, of=str(self.path))
                    limits.MODULES.check(count, of=str(self.path))
                    yield found
        except OSError as error:
            message = f"cannot read {self.path}: {error.strerror or error}"
            raise SpliceError(message, code="unreadable", hint="name a DLL, a library, a fatbin or a wheel") from None
        if not count:
            raise self._no_ptx()

    def _in_file(self, stream: IO[bytes]) -> Iterator[Found]:
        self._size = self.path.stat().st_size
        limits.BINARY_BYTES.check(self._size, of=str(self.path))
        head = stream.read(_HEAD_BYTES)
        stream.seek(0)
        self._looks_like_ptx = b".version" in head and b"\0" not in head.rstrip(b"\0")
        if head.startswith(_ZIP_MAGIC):
            yield from self._in_wheel(stream)
        elif self._member is None:
            yield from self._in_stream(stream, self._size, None)
        else:
            raise SpliceError(f"{self.path} is not a wheel, so it has no members", hint="leave out --member")

    def _in_wheel(self, stream: IO[bytes]) -> Iterator[Found]:
        try:
            with zipfile.ZipFile(stream) as wheel:
                members = self._chosen([member for member in wheel.infolist() if member.file_size])
                self._size = sum(member.file_size for member in members)
                limits.UNPACKED_BYTES.check(self._size, of=str(self.path))
                for member in members:
                    with wheel.open(member) as inner:
                        yield from self._in_stream(inner, member.file_size, member.filename)
        except _ZIP_FAULTS as error:
            raise damaged(str(self.path), f"it is cut off, or not a readable zip file ({error})") from None

    def _chosen(self, members: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
        if self._member is None:
            return members
        chosen = [member for member in members if fnmatchcase(member.filename, f"*{self._member}*")]
        if not chosen:
            hint = suggest(self._member, (PurePosixPath(member.filename).name for member in members))
            raise SpliceError(f"{self.path} has no member that matches `{self._member}`", hint=hint)
        return chosen

    def _in_stream(self, stream: IO[bytes], size: int, member: str | None) -> Iterator[Found]:
        name = f"{member} in {self.path}" if member else str(self.path)
        scanner = Scanner(stream, size, name, self._advance)
        if _stated_size(scanner.peek(_HEAD_BYTES)) > size:
            raise cut_off(name, "its sections")
        for payload in scanner.payloads():
            data = unpack(payload)
            if b".version" not in data:
                raise damaged(payload.place, "it holds no PTX text, or is packed in a way that is not known")
            yield Found(data, packing_of(payload), member)
        self._other_entries += scanner.other_entries

    def _advance(self, count: int) -> None:
        self._read += count
        if self._progress:
            self._progress(self._read, self._size)

    def _no_ptx(self) -> SpliceError:
        if not self._size:
            return SpliceError(f"{self.path} is empty", code="empty", hint="copy or download it again")
        if self._looks_like_ptx:
            return SpliceError(f"{self.path} is PTX already", code="no-ptx", hint="give it to `splice phases`")
        if self._other_entries:
            message = f"{self.path} holds no PTX: its fatbins have only compiled code ({self._other_entries:,} entries)"
            return SpliceError(message, code="no-ptx", hint="use a build that embeds PTX; ZLUDA needs that too")
        hint = "name a DLL, a library, a fatbin or a wheel with CUDA kernels in it"
        return SpliceError(f"{self.path} holds no PTX: no fatbin was found in it", code="no-ptx", hint=hint)


def _stated_size(head: bytes) -> int:
    """How long a PE or ELF file says it is, from its first bytes; 0 for any other kind of file.

    A file cut off between two fatbins would otherwise pass for whole.
    """
    with suppress(struct.error):
        if head.startswith(b"\x7fELF\x02\x01"):  # 64-bit, little-endian; the section table comes last
            table, entry_size, count = struct.unpack_from("<40xQ10xHH", head)
            return int(table + entry_size * count)
        if head.startswith(b"MZ"):
            return _pe_size(head)
    return 0


def _pe_size(head: bytes) -> int:
    (start,) = struct.unpack_from("<I", head, 0x3C)
    signature, count, optional_size = struct.unpack_from("<4s2xH12xH", head, start)
    if signature != b"PE\0\0":
        return 0
    table = start + 24 + optional_size
    sections = (struct.unpack_from("<16xII", head, table + _PE_SECTION_BYTES * index) for index in range(count))
    return max((offset + size for size, offset in sections if size), default=0)
