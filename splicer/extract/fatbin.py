"""Finding the PTX payloads of fatbin containers in any stream of bytes, in one pass and little memory.

A container is a 16-byte header, then entries back to back; an entry is a header, then a payload. DLLs, ELF files and
archives hold containers unchanged, so their own structure need not be read.
"""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

from splicer.support import limits
from splicer.support.errors import SpliceError

_SIGNATURE = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # magic, version, header size
_CONTAINER = struct.Struct("<8xQ")
_ENTRY = struct.Struct("<HHIQI20xQ8xQ")
_ENTRY_VERSION = 0x0101
_SHORTEST_HEADER = 48  # such a header ends before the unpacked size
_PTX = 1
_CHUNK = limits.MIB


@dataclass(frozen=True)
class PackedModule:
    place: str  # for messages
    data: bytes
    flags: int
    packed_size: int  # without padding; 0 if not stated
    unpacked_size: int  # 0 if not stated


@dataclass(frozen=True)
class _EntryHeader:
    kind: int
    version: int
    header_size: int
    payload_size: int
    packed_size: int
    flags: int
    unpacked_size: int

    def fits(self, room: int) -> bool:
        return self.kind < 256 and _SHORTEST_HEADER <= self.header_size <= room - self.payload_size


class Scanner:
    """Reads forwards only, since seeking in a wheel's member means unpacking it again."""

    def __init__(self, stream: IO[bytes], size: int, name: str, advance: Callable[[int], None]) -> None:
        self.size = size
        self.name = name
        self.other_entries = 0  # machine code, mostly
        self._stream = stream
        self._advance = advance
        self._buffer = bytearray()
        self._offset = 0  # of the buffer's first byte

    def payloads(self) -> Iterator[PackedModule]:
        while self._find(_SIGNATURE):
            header = self.peek(_CONTAINER.size)
            if len(header) < _CONTAINER.size:
                raise cut_off(self.name, "a fatbin header")
            (size,) = _CONTAINER.unpack(header)
            first = self._entry(_CONTAINER.size)
            is_whole = self._offset + _CONTAINER.size + size <= self.size
            # The signature also occurs by itself, in programs that read or write fatbins.
            if not (first.fits(size) or (is_whole and size and first.version == _ENTRY_VERSION)):
                self._skip(len(_SIGNATURE))
            elif is_whole:
                self._skip(_CONTAINER.size)
                yield from self._container(self._offset + size)
            else:
                raise cut_off(self.name, f"the fatbin at byte {self._offset:,}")

    def peek(self, count: int) -> bytes:
        while len(self._buffer) < count and self._fill():
            pass
        return bytes(memoryview(self._buffer)[:count])

    def _container(self, end: int) -> Iterator[PackedModule]:
        while end - self._offset >= _SHORTEST_HEADER:
            entry = self._entry(0)
            place = f"{self.name}, the fatbin entry at byte {self._offset:,}"
            if not entry.fits(end - self._offset):
                raise damaged(place, "its sizes do not fit its container")
            self._skip(entry.header_size)
            if entry.kind == _PTX:
                limits.TEXT_BYTES.check(entry.payload_size, of=place)
                unpacked_size = entry.unpacked_size if entry.header_size >= _ENTRY.size else 0
                yield PackedModule(place, self.peek(entry.payload_size), entry.flags, entry.packed_size, unpacked_size)
            else:
                self.other_entries += 1
            self._skip(entry.payload_size)

    def _entry(self, at: int) -> _EntryHeader:
        return _EntryHeader(*_ENTRY.unpack_from(self.peek(at + _ENTRY.size).ljust(at + _ENTRY.size, b"\0"), at))

    def _find(self, needle: bytes) -> bool:
        while (at := self._buffer.find(needle)) < 0:
            self._skip(max(0, len(self._buffer) - len(needle)))
            if not self._fill():
                return False
        self._skip(at)
        return True

    def _skip(self, count: int) -> None:
        self._offset += count
        while count > len(self._buffer):
            count -= len(self._buffer)
            self._buffer.clear()
            if not self._fill():
                raise cut_off(self.name, "a fatbin")
        del self._buffer[:count]

    def _fill(self) -> bool:
        chunk = self._stream.read(_CHUNK)
        self._buffer += chunk
        self._advance(len(chunk))
        return bool(chunk)


def cut_off(name: str, part: str) -> SpliceError:
    return SpliceError(f"{name} is cut off: it ends inside {part}", code="cut-off", hint="copy or download it again")


def damaged(place: str, reason: str) -> SpliceError:
    return SpliceError(f"{place} is damaged: {reason}", code="damaged", hint="copy or download the file again")
